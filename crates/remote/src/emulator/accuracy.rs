//! What a probe of a shadow proves about the source subscription.
//!
//! A snapshot records which messages the source has acked, so a probe returns every other message that the shadow
//! holds. That differs from the source's backlog in two ways:
//!
//! - It lacks the messages that were published before the shadow was created.
//! - If the source was deleted and recreated, it includes *phantoms*: the messages of the earlier subscription.
//!
//! The other evidence is `estimated_oldest_time`, a snapshot's expiry time minus seven days. It is the publish time of
//! one of the source's unacked messages, usually the oldest, or the current time if there is none.

use std::collections::HashSet;

use pubscope_model::{Message, Timestamp};
use serde::{Deserialize, Serialize};

pub(super) const MAX_REFERENCE_MESSAGES: usize = 100;

/// The fields of a message that a count needs.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct MessageInfo {
    /// The emulator's message ids are decimal numbers that increase with the publish time.
    pub id: u64,
    pub publish_time: Timestamp,
    pub size_bytes: usize,
}

impl From<&Message> for MessageInfo {
    fn from(message: &Message) -> Self {
        let id = message.message_id.parse().unwrap_or_default();
        Self { id, publish_time: message.get_publish_time(), size_bytes: message.get_size_bytes() }
    }
}

/// The result of reading a shadow once. All times are by the emulator's clock.
#[derive(Clone, Debug, Default)]
pub(super) struct Probe {
    /// A time no later than the snapshot.
    pub start_time: Timestamp,
    /// See the module documentation.
    pub estimated_oldest_time: Timestamp,
    /// In publish order.
    pub messages: Vec<MessageInfo>,
    /// The scan stopped before the end of the shadow.
    pub is_truncated: bool,
}

/// Whether the source holds a message that its shadow returns.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Membership {
    Certain,
    /// It is either a phantom, or a message whose nack moved the estimated oldest time past it.
    Uncertain,
    Phantom,
}

/// The evidence about one source subscription and its pair of shadows.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Shadow {
    /// The last part of the shadows' names.
    pub number: u64,
    /// The shadows hold every message that was published after this.
    created_at: Timestamp,
    /// The source is known to have existed since this time.
    exists_since: Timestamp,
    /// The start of the latest probe.
    verified_at: Timestamp,
    /// The publish time of the newest known phantom.
    newest_phantom_time: Option<Timestamp>,
    /// The oldest messages that the shadows hold. If the source has acked one, it existed when that was published.
    reference_messages: Vec<MessageInfo>,
    /// The source holds no message that the shadows lack.
    is_complete: bool,
}

/// What a probe proved.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct ProbeConclusion {
    pub is_source_empty: bool,
    /// The source was recreated since the previous probe that proved this.
    pub is_recreated: bool,
}

impl Shadow {
    pub(super) fn new(number: u64, created_at: Timestamp) -> Self {
        Self {
            number,
            created_at,
            exists_since: created_at,
            verified_at: Timestamp::EPOCH,
            newest_phantom_time: None,
            reference_messages: Vec::new(),
            is_complete: false,
        }
    }

    pub(super) fn is_complete(&self) -> bool {
        self.is_complete
    }

    pub(super) fn get_verified_time(&self) -> Timestamp {
        self.verified_at
    }

    pub(super) fn set_complete(&mut self, is_complete: bool) {
        self.is_complete = is_complete;
    }

    /// Whether the shadows may lack a message that was published at `publish_time`.
    pub(super) fn may_lack(&self, publish_time: Timestamp) -> bool {
        publish_time <= self.created_at
    }

    pub(super) fn needs_reference_messages(&self) -> bool {
        self.reference_messages.len() < MAX_REFERENCE_MESSAGES
    }

    pub(super) fn add_reference_messages(&mut self, messages: &[MessageInfo]) {
        for message in messages {
            if !self.needs_reference_messages() {
                return;
            }
            if self.get_membership(message.publish_time) != Membership::Phantom
                && !self.reference_messages.contains(message)
            {
                self.reference_messages.push(*message);
            }
        }
    }

    pub(super) fn get_membership(&self, publish_time: Timestamp) -> Membership {
        if self.newest_phantom_time.is_some_and(|newest_time| publish_time <= newest_time) {
            Membership::Phantom
        } else if publish_time < self.exists_since {
            Membership::Uncertain
        } else {
            Membership::Certain
        }
    }

    /// Updates the evidence. `oldest_unacked_time` is the publish time of the source's oldest unacked message, if a
    /// full read has just established it.
    pub(super) fn apply_probe(&mut self, probe: &Probe, oldest_unacked_time: Option<Timestamp>) -> ProbeConclusion {
        self.newest_phantom_time.take_if(|newest_time| probe.estimated_oldest_time <= *newest_time);
        let is_estimate_in_probe =
            probe.messages.iter().any(|message| message.publish_time == probe.estimated_oldest_time);
        if !is_estimate_in_probe && probe.estimated_oldest_time < self.created_at {
            self.is_complete = false;
        }
        // The estimate for a non-empty source is the publish time of a message, which the probe would include.
        let is_source_empty =
            !probe.is_truncated && !is_estimate_in_probe && !self.may_lack(probe.estimated_oldest_time);
        self.update_existence(probe);
        self.is_complete |= is_source_empty;

        let oldest_unacked_time = if is_source_empty { Some(probe.estimated_oldest_time) } else { oldest_unacked_time };
        let is_recreated = oldest_unacked_time.is_some_and(|oldest_publish_time| {
            self.mark_phantoms(probe, oldest_publish_time.min(probe.estimated_oldest_time))
        });
        self.add_reference_messages(&probe.messages);
        ProbeConclusion { is_source_empty, is_recreated }
    }

    fn update_existence(&mut self, probe: &Probe) {
        let unacked_ids: HashSet<u64> = probe.messages.iter().map(|message| message.id).collect();
        let last_scanned_id = probe.messages.last().map_or(0, |message| message.id);
        let is_acked = |reference: &&MessageInfo| {
            let is_scanned = !probe.is_truncated || reference.id < last_scanned_id;
            is_scanned && !unacked_ids.contains(&reference.id)
        };
        let acked_times = self.reference_messages.iter().filter(is_acked).map(|reference| reference.publish_time);
        let proven_time = acked_times.fold(probe.estimated_oldest_time, Timestamp::min);
        // A source that existed before the previous probe is the one that the previous probe saw.
        let is_same_source = proven_time < self.verified_at;
        self.exists_since = if is_same_source { self.exists_since.min(proven_time) } else { proven_time };
        self.verified_at = probe.start_time;
    }

    /// Marks the messages of `probe` that are older than `oldest_unacked_time` as phantoms. Returns whether any is new.
    fn mark_phantoms(&mut self, probe: &Probe, oldest_unacked_time: Timestamp) -> bool {
        let publish_times = probe.messages.iter().map(|message| message.publish_time);
        let newest_phantom_time = publish_times.filter(|time| *time < oldest_unacked_time).max();
        if newest_phantom_time <= self.newest_phantom_time {
            return false;
        }
        self.newest_phantom_time = newest_phantom_time;
        self.reference_messages.retain(|reference| Some(reference.publish_time) > newest_phantom_time);
        true
    }
}

#[cfg(test)]
mod tests {
    use super::Membership::{Certain, Phantom, Uncertain};
    use super::*;

    fn at_millis(millis: i64) -> Timestamp {
        Timestamp::from_millis(millis)
    }

    fn create_messages(publish_times: &[i64]) -> Vec<MessageInfo> {
        publish_times
            .iter()
            .map(|&time| MessageInfo { id: time as u64, publish_time: at_millis(time), size_bytes: 1 })
            .collect()
    }

    /// Applies a probe, and returns the membership of each of its messages.
    fn classify_messages(
        shadow: &mut Shadow,
        now: i64,
        estimated_oldest_time: i64,
        publish_times: &[i64],
    ) -> Vec<Membership> {
        let messages = create_messages(publish_times);
        shadow.apply_probe(
            &Probe {
                start_time: at_millis(now),
                estimated_oldest_time: at_millis(estimated_oldest_time),
                messages,
                is_truncated: false,
            },
            None,
        );
        publish_times.iter().map(|&time| shadow.get_membership(at_millis(time))).collect()
    }

    fn create_complete_shadow() -> Shadow {
        let mut shadow = Shadow::new(1, at_millis(100));
        classify_messages(&mut shadow, 110, 110, &[]);
        assert!(shadow.is_complete());
        shadow
    }

    #[test]
    fn a_backlog_older_than_the_shadow_is_incomplete_until_it_is_empty() {
        let mut shadow = Shadow::new(1, at_millis(100));
        assert_eq!(classify_messages(&mut shadow, 130, 50, &[120, 121]), [Certain, Certain]);
        assert!(!shadow.is_complete());
        classify_messages(&mut shadow, 135, 120, &[120, 121]);
        assert!(!shadow.is_complete(), "a nack moves the estimate past an older message");
        classify_messages(&mut shadow, 140, 140, &[]);
        assert!(shadow.is_complete());
    }

    #[test]
    fn a_message_that_is_nacked_between_two_probes_is_uncertain_and_not_hidden() {
        let mut shadow = create_complete_shadow();
        assert_eq!(classify_messages(&mut shadow, 200, 150, &[120, 150]), [Uncertain, Certain]);
        assert_eq!(classify_messages(&mut shadow, 300, 150, &[120, 150]), [Uncertain, Certain]);
        assert_eq!(classify_messages(&mut shadow, 400, 120, &[120, 150]), [Certain, Certain]);
    }

    #[test]
    fn a_message_that_an_earlier_probe_confirmed_stays_certain() {
        let mut shadow = create_complete_shadow();
        classify_messages(&mut shadow, 200, 120, &[120, 150]);
        assert_eq!(classify_messages(&mut shadow, 300, 150, &[120, 150]), [Certain, Certain]);
        assert_eq!(classify_messages(&mut shadow, 400, 350, &[120, 350]), [Certain, Certain], "150 is acked");
    }

    #[test]
    fn an_older_acked_message_proves_that_the_source_existed() {
        let mut shadow = create_complete_shadow();
        shadow.add_reference_messages(&create_messages(&[115]));
        assert_eq!(classify_messages(&mut shadow, 200, 150, &[120, 150]), [Certain, Certain]);
    }

    #[test]
    fn the_messages_of_a_recreated_source_are_uncertain_until_it_is_empty() {
        let mut shadow = create_complete_shadow();
        classify_messages(&mut shadow, 200, 120, &[120, 150]);
        assert_eq!(classify_messages(&mut shadow, 300, 250, &[120, 150, 250]), [Uncertain, Uncertain, Certain]);
        assert_eq!(classify_messages(&mut shadow, 400, 400, &[120, 150]), [Phantom, Phantom]);
        assert_eq!(classify_messages(&mut shadow, 500, 450, &[120, 150, 450]), [Phantom, Phantom, Certain]);
    }

    #[test]
    fn a_full_read_resolves_the_uncertain_messages() {
        let mut shadow = create_complete_shadow();
        let messages = create_messages(&[120, 250]);
        let probe =
            Probe { start_time: at_millis(300), estimated_oldest_time: at_millis(250), messages, is_truncated: false };
        assert!(shadow.apply_probe(&probe, Some(at_millis(250))).is_recreated);
        assert_eq!([120, 250].map(|time| shadow.get_membership(at_millis(time))), [Phantom, Certain]);
    }

    #[test]
    fn a_truncated_probe_does_not_prove_the_source_empty() {
        let mut shadow = Shadow::new(1, at_millis(100));
        let messages = create_messages(&[120]);
        let probe =
            Probe { start_time: at_millis(300), estimated_oldest_time: at_millis(250), messages, is_truncated: true };
        assert_eq!(shadow.apply_probe(&probe, None), ProbeConclusion::default());
    }

    #[test]
    fn a_replay_to_before_the_shadow_ends_completeness() {
        let mut shadow = create_complete_shadow();
        classify_messages(&mut shadow, 200, 50, &[120]);
        assert!(!shadow.is_complete());
    }
}
