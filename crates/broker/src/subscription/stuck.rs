//! Detects individual messages that make no progress, regardless of the rest of the subscription.

use pubscope_inspection::{StuckCause, StuckMessage};
use pubscope_model::{SignedDuration, Timestamp};

use super::SubscriptionState;
use crate::queue::{DeliveryState, QueueEntry};

/// Messages are delivered oldest first, so a stuck one is soon among the oldest.
const MAX_SCANNED_MESSAGES: usize = 200;
const MIN_FAILURE_COUNT: u32 = 3;
/// A message that fails a few times in quick succession may still succeed, or be dead-lettered.
const MIN_FAILING_AGE: SignedDuration = SignedDuration::from_seconds(10);
/// The minimum duration of a stuck lease, as a multiple of the ack deadline.
const MIN_LEASE_DEADLINE_MULTIPLE: i64 = 4;

impl SubscriptionState {
    pub(crate) fn find_stuck_message(&self, now: Timestamp) -> Option<StuckMessage> {
        let min_lease_duration = SignedDuration::from_seconds(self.config.ack_deadline_seconds.into())
            .saturating_mul(MIN_LEASE_DEADLINE_MULTIPLE);
        let check_entry = |entry: &QueueEntry| {
            let is_old = now - entry.message.get_publish_time() >= MIN_FAILING_AGE;
            let cause = match &entry.state {
                DeliveryState::AckedEarly => return None,
                DeliveryState::Leased(lease) if now - lease.start_time >= min_lease_duration => {
                    StuckCause::LongLease { lease_start: lease.start_time, consumer: lease.consumer.to_string() }
                }
                _ if entry.failure_count >= MIN_FAILURE_COUNT && is_old => {
                    StuckCause::RepeatedFailures { failure_count: entry.failure_count }
                }
                _ => return None,
            };
            Some(StuckMessage { message_id: entry.message.message_id.clone(), cause })
        };
        self.queue.get_entries().values().take(MAX_SCANNED_MESSAGES).find_map(check_entry)
    }

    /// How many messages would be dead-lettered if their next delivery failed.
    pub(crate) fn count_last_attempts(&self) -> u64 {
        let Some(policy) = &self.config.dead_letter_policy else { return 0 };
        let max_attempts = policy.max_delivery_attempts.unsigned_abs();
        let is_on_last_attempt = |entry: &&QueueEntry| {
            let in_flight_count = u32::from(matches!(entry.state, DeliveryState::Leased(_)));
            entry.failure_count + in_flight_count + 1 >= max_attempts
        };
        self.queue.get_entries().values().filter(is_on_last_attempt).count() as u64
    }
}
