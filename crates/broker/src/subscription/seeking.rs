//! Rebuilds a subscription's queue for a seek, a slice at a time. Nothing is delivered until it is done.

use std::collections::VecDeque;

use pubscope_model::Timestamp;

use super::SubscriptionState;
use crate::acked_leases::AckedLeases;
use crate::event::MessageChange;
use crate::journal::AckState;
use crate::queue::MessageQueue;
use crate::seek_merge::{KeepRule, Transition, merge_seek};
use crate::slice_budget::{JobStatus, SliceBudget};
use crate::stored::MessageRef;

pub(crate) struct ActiveSeek {
    /// A `None` stands for an index entry of the old queue that was freed.
    transitions: Box<dyn Iterator<Item = Option<Transition<MessageRef>>> + Send>,
    /// The messages published since the seek began. They are enqueued last.
    pub new_messages: VecDeque<MessageRef>,
    /// The maximum number of messages that the subscription references during the seek, excluding `new_messages`.
    pub max_message_count: usize,
}

impl ActiveSeek {
    /// Returns the messages that are not in the new queue yet.
    pub(crate) fn into_messages(self) -> impl Iterator<Item = Option<MessageRef>> + Send {
        let pending = self.transitions.map(|transition| Some(transition?.message));
        pending.chain(self.new_messages.into_iter().map(Some))
    }
}

impl SubscriptionState {
    pub(crate) fn is_seeking(&self) -> bool {
        self.active_seek.is_some()
    }

    /// Returns the transition that a seek would apply to each message, without applying it.
    pub(crate) fn preview_transitions<'a>(
        &'a self,
        restored: impl Iterator<Item = &'a MessageRef>,
        keep_rule: KeepRule,
    ) -> impl Iterator<Item = Transition<&'a MessageRef>> {
        let unacked = self.queue.get_entries().values().map(|entry| (&entry.message, entry.failure_count));
        merge_seek(unacked, self.retained.values(), restored, keep_rule).map(|transition| Transition {
            is_unacked: transition.is_unacked && self.matches_filter(transition.message),
            ..transition
        })
    }

    /// Ends every lease, and discards the delivery attempts. `added_count` is the number of `restored` messages that
    /// the subscription does not reference yet. No other seek may be active.
    pub(crate) fn start_seek(&mut self, restored: Vec<MessageRef>, keep_rule: KeepRule, added_count: usize) {
        let max_message_count = self.count_referenced_messages() + added_count;
        let old_queue = std::mem::replace(&mut self.queue, MessageQueue::new(self.config.enable_message_ordering));
        let (old_entries, old_indexes) = old_queue.into_parts();
        let unacked = old_entries.map(|entry| (entry.message, entry.failure_count));
        let acked = std::mem::take(&mut self.retained).into_values();
        let transitions = merge_seek(unacked, acked, restored.into_iter(), keep_rule);
        let transitions = Box::new(transitions.map(Some).chain(old_indexes.map(|()| None)));
        self.active_seek = Some(ActiveSeek { transitions, new_messages: VecDeque::new(), max_message_count });
        self.acked_leases = AckedLeases::new(self.next_lease_number);
        self.first_valid_lease_number = self.next_lease_number;
    }

    pub(crate) fn continue_seek(&mut self, budget: &mut SliceBudget, now: Timestamp) -> JobStatus {
        while let Some(seek) = &mut self.active_seek {
            if !budget.try_spend() {
                return JobStatus::Unfinished;
            }
            if let Some(item) = seek.transitions.next() {
                if let Some(transition) = item {
                    self.apply_transition(transition, now);
                }
            } else if let Some(message) = seek.new_messages.pop_front() {
                self.queue.push(message, 0);
            } else {
                self.active_seek = None;
            }
        }
        JobStatus::Finished
    }

    fn apply_transition(&mut self, transition: Transition<MessageRef>, now: Timestamp) {
        let Transition { message, old_ack_state, is_unacked } = transition;
        let retains_acked = self.config.retain_acked_messages && !self.config.detached;
        let new_ack_state = if is_unacked && self.matches_filter(&message) {
            Some(AckState::UNDELIVERED)
        } else {
            (old_ack_state.is_some() && retains_acked).then_some(AckState::Acked)
        };
        if new_ack_state == Some(AckState::UNDELIVERED) {
            self.change_log.record_change(message.sequence_number, &MessageChange::Restored, now);
        } else if matches!(old_ack_state, Some(AckState::Unacked { .. })) {
            self.change_log.record_change(message.sequence_number, &MessageChange::Purged, now);
        }
        if new_ack_state != old_ack_state {
            self.record_ack_state(message.sequence_number, new_ack_state);
        }
        if let Some(ack_state) = new_ack_state {
            self.insert_message(message, ack_state);
        }
    }
}
