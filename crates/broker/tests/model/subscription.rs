//! A reference model of one subscription, written for clarity instead of speed.

use std::collections::{BTreeMap, BTreeSet};

use pubscope_inspection::{DeliveryOutcome, RedeliverOutcome};
use pubscope_model::{SignedDuration, Timestamp};

use crate::history::{HistoryModel, OutcomeState};

pub const ACK_DEADLINE: SignedDuration = SignedDuration::from_seconds(10);
pub const MIN_BACKOFF: SignedDuration = SignedDuration::from_seconds(2);
pub const MAX_BACKOFF: SignedDuration = SignedDuration::from_seconds(5);
pub const MAX_ATTEMPTS: u32 = 5;

#[derive(Clone, Copy, Debug, Default)]
pub struct Settings {
    pub is_ordered: bool,
    pub accepts_only_red: bool,
    pub has_retry_policy: bool,
    pub has_dead_letter_policy: bool,
    pub is_exactly_once: bool,
    pub retains_acked: bool,
}

#[derive(Clone, Copy, Debug)]
pub struct MessageMetadata {
    pub ordering_key: &'static str,
    pub is_red: bool,
    pub size: u64,
    pub publish_time: Timestamp,
}

#[derive(Clone, Debug, PartialEq)]
pub enum DeliveryState {
    /// Deliverable from this time on.
    Waiting(Timestamp),
    Leased {
        ack_id: String,
        deadline: Timestamp,
    },
    /// Acked before an earlier message with the same ordering key.
    AckedEarly,
    /// Its dead letter has not been written yet.
    DeadLettering,
}

#[derive(Clone, Debug)]
pub struct ModelEntry {
    pub metadata: MessageMetadata,
    pub state: DeliveryState,
    pub failure_count: u32,
}

#[derive(Default)]
pub struct SubscriptionModel {
    pub settings: Settings,
    pub unacked: BTreeMap<u64, ModelEntry>,
    pub retained: BTreeMap<u64, MessageMetadata>,
    /// The ack ids of leases that ended without an ack, since the last seek or restart.
    pub stale_ack_ids: Vec<(u64, String)>,
    /// The messages whose dead letters are staged.
    pub staged_dead_letters: Vec<u64>,
    pub delivered_count: u64,
    pub history: HistoryModel,
}

const READY: DeliveryState = DeliveryState::Waiting(Timestamp::EPOCH);

impl SubscriptionModel {
    pub fn matches_filter(&self, metadata: MessageMetadata) -> bool {
        metadata.is_red || !self.settings.accepts_only_red
    }

    pub fn receive_message(&mut self, sequence_number: u64, metadata: MessageMetadata) {
        if !self.matches_filter(metadata) {
            self.history.set_state(sequence_number, OutcomeState::Filtered);
        }
        self.add_message(sequence_number, metadata);
    }

    pub fn add_message(&mut self, sequence_number: u64, metadata: MessageMetadata) {
        if self.matches_filter(metadata) {
            self.history.set_state(sequence_number, OutcomeState::Unacked);
            self.retained.remove(&sequence_number);
            self.unacked.insert(sequence_number, ModelEntry { metadata, state: READY, failure_count: 0 });
        }
    }

    /// Returns the unacked messages that are ordered with `sequence_number`, itself included.
    pub fn list_key_group(&self, sequence_number: u64) -> Vec<u64> {
        let key = self.unacked[&sequence_number].metadata.ordering_key;
        if key.is_empty() || !self.settings.is_ordered {
            return vec![sequence_number];
        }
        self.unacked
            .iter()
            .filter(|(_, entry)| entry.metadata.ordering_key == key)
            .map(|(sequence_number, _)| *sequence_number)
            .collect()
    }

    pub fn is_first_of_key(&self, sequence_number: u64) -> bool {
        self.list_key_group(sequence_number)[0] == sequence_number
    }

    pub fn list_leased(&self) -> Vec<u64> {
        let leased = self.unacked.iter().filter(|(_, entry)| matches!(entry.state, DeliveryState::Leased { .. }));
        leased.map(|(sequence_number, _)| *sequence_number).collect()
    }

    pub fn is_ready(&self, sequence_number: u64, now: Timestamp) -> bool {
        matches!(self.unacked[&sequence_number].state, DeliveryState::Waiting(ready_time) if ready_time <= now)
    }

    /// Returns whether a new pull may start with `sequence_number`.
    pub fn is_deliverable(&self, sequence_number: u64, now: Timestamp) -> bool {
        let leased = self.list_leased();
        let has_outstanding_batch = self.list_key_group(sequence_number).iter().any(|other| leased.contains(other));
        self.is_ready(sequence_number, now) && self.is_first_of_key(sequence_number) && !has_outstanding_batch
    }

    /// Changes the state of `sequence_number`, and records the ack id of a lease that this ends.
    fn end_lease(&mut self, sequence_number: u64, state: DeliveryState) {
        if let DeliveryState::Leased { ack_id, .. } =
            std::mem::replace(&mut self.get_entry_mut(sequence_number).state, state)
        {
            self.stale_ack_ids.push((sequence_number, ack_id));
        }
    }

    pub fn get_entry_mut(&mut self, sequence_number: u64) -> &mut ModelEntry {
        self.unacked.get_mut(&sequence_number).expect("the message is unacked")
    }

    pub fn ack_message(&mut self, sequence_number: u64) {
        self.get_entry_mut(sequence_number).state = DeliveryState::AckedEarly;
        self.history.end_lease(sequence_number, DeliveryOutcome::Acked);
        self.complete_acks(self.list_key_group(sequence_number));
    }

    fn complete_acks(&mut self, key_group: Vec<u64>) {
        for sequence_number in key_group {
            if self.unacked[&sequence_number].state != DeliveryState::AckedEarly {
                return;
            }
            let entry = self.unacked.remove(&sequence_number).unwrap();
            self.history.set_state(sequence_number, OutcomeState::Acked);
            if self.settings.retains_acked {
                self.retained.insert(sequence_number, entry.metadata);
            }
        }
    }

    fn get_backoff(&self, failure_count: u32) -> SignedDuration {
        match failure_count {
            _ if !self.settings.has_retry_policy => SignedDuration::ZERO,
            1 => MIN_BACKOFF,
            2 => MIN_BACKOFF.saturating_mul(2),
            _ => MAX_BACKOFF,
        }
    }

    pub fn fail_message(&mut self, sequence_number: u64, outcome: DeliveryOutcome, now: Timestamp) {
        self.history.end_attempt(sequence_number, outcome);
        self.get_entry_mut(sequence_number).failure_count += 1;
        let failure_count = self.unacked[&sequence_number].failure_count;
        if self.settings.has_dead_letter_policy && failure_count >= MAX_ATTEMPTS {
            self.end_lease(sequence_number, DeliveryState::DeadLettering);
            self.staged_dead_letters.push(sequence_number);
        } else {
            self.end_lease(sequence_number, DeliveryState::Waiting(now + self.get_backoff(failure_count)));
        }
        for follower in self.list_key_group(sequence_number).into_iter().filter(|other| *other > sequence_number) {
            if matches!(self.unacked[&follower].state, DeliveryState::Leased { .. } | DeliveryState::AckedEarly) {
                self.end_lease(follower, READY);
                self.history.end_attempt(follower, DeliveryOutcome::Revoked);
            }
        }
    }

    pub fn expire_leases(&mut self, now: Timestamp) {
        loop {
            let deadlines = self.unacked.iter().filter_map(|(sequence_number, entry)| match entry.state {
                DeliveryState::Leased { deadline, .. } if deadline <= now => Some((deadline, *sequence_number)),
                _ => None,
            });
            let Some((deadline, sequence_number)) = deadlines.min() else { return };
            self.fail_message(sequence_number, DeliveryOutcome::Expired, deadline);
        }
    }

    pub fn resolve_dead_letters(&mut self, is_written: bool, now: Timestamp) {
        for sequence_number in std::mem::take(&mut self.staged_dead_letters) {
            let Some(entry) =
                self.unacked.get(&sequence_number).filter(|entry| entry.state == DeliveryState::DeadLettering)
            else {
                continue;
            };
            if is_written {
                let mut key_group = self.list_key_group(sequence_number);
                key_group.retain(|other| *other != sequence_number);
                self.unacked.remove(&sequence_number);
                self.history.set_state(sequence_number, OutcomeState::DeadLettered);
                self.complete_acks(key_group);
            } else {
                self.get_entry_mut(sequence_number).state =
                    DeliveryState::Waiting(now + self.get_backoff(entry.failure_count));
            }
        }
    }

    /// Returns the unacked and the retained messages.
    pub fn list_all_messages(&self) -> BTreeMap<u64, MessageMetadata> {
        self.unacked
            .iter()
            .map(|(sequence_number, entry)| (*sequence_number, entry.metadata))
            .chain(self.retained.clone())
            .collect()
    }

    pub fn seek_to(&mut self, unacked: BTreeMap<u64, MessageMetadata>) {
        if self.settings.retains_acked {
            self.retained = self.list_all_messages();
        }
        self.remove_backlog(OutcomeState::Purged);
        self.stale_ack_ids.clear();
        for (sequence_number, metadata) in unacked {
            self.add_message(sequence_number, metadata);
        }
    }

    pub fn remove_backlog(&mut self, state: OutcomeState) {
        for sequence_number in std::mem::take(&mut self.unacked).into_keys() {
            self.history.set_state(sequence_number, state);
        }
    }

    /// Returns `None` if the broker must refuse.
    pub fn redeliver_message(
        &mut self,
        sequence_number: u64,
        metadata: MessageMetadata,
        now: Timestamp,
    ) -> Option<RedeliverOutcome> {
        let Some(entry) = self.unacked.get_mut(&sequence_number) else {
            let has_same_key = |other: &u64| self.unacked[other].metadata.ordering_key == metadata.ordering_key;
            let is_ordered = self.settings.is_ordered && !metadata.ordering_key.is_empty();
            if !self.matches_filter(metadata) || (is_ordered && self.list_leased().iter().any(has_same_key)) {
                return None;
            }
            self.add_message(sequence_number, metadata);
            return Some(RedeliverOutcome::Requeued);
        };
        match entry.state {
            DeliveryState::Waiting(ready_time) if ready_time <= now => Some(RedeliverOutcome::AlreadyWaiting),
            DeliveryState::Waiting(_) => {
                entry.state = READY;
                Some(RedeliverOutcome::BackoffEnded)
            }
            DeliveryState::Leased { .. } => Some(RedeliverOutcome::Leased),
            DeliveryState::AckedEarly | DeliveryState::DeadLettering => None,
        }
    }

    pub fn handle_restart(&mut self) {
        for entry in self.unacked.values_mut() {
            entry.state = READY;
        }
        self.stale_ack_ids.clear();
        self.delivered_count = 0;
    }

    /// Returns each unacked message's sequence number and next delivery attempt.
    pub fn list_attempts(&self) -> BTreeSet<(u64, u32)> {
        self.unacked.iter().map(|(sequence_number, entry)| (*sequence_number, entry.failure_count + 1)).collect()
    }
}
