//! What happened to one message on one subscription.

use std::sync::Arc;

use pubscope_broker::MessageChange;
use pubscope_inspection::{
    DeliveryAttempt, DeliveryOutcome, MessageState, OutcomeFilter, PushResponse, RecordedAttempt, SubscriptionRecord,
};
use pubscope_model::Timestamp;

use crate::{ALLOCATION_OVERHEAD_BYTES, ServiceNameResolver};

/// Of more attempts than `MAX_ATTEMPTS`, this many first ones and the latest are kept.
const KEPT_FIRST_ATTEMPTS: usize = 3;
const MAX_ATTEMPTS: usize = 12;

/// A bit for each [`OutcomeFilter`] that an outcome matches, and [`PRESENT_FLAG`].
pub(crate) type OutcomeFlags = u8;
/// The subscription received the message or filtered it out.
pub(crate) const PRESENT_FLAG: OutcomeFlags = 1;

pub(crate) fn get_filter_flag(filter: Option<OutcomeFilter>) -> OutcomeFlags {
    match filter {
        None => PRESENT_FLAG,
        Some(OutcomeFilter::Unacked) => 1 << 1,
        Some(OutcomeFilter::Redelivered) => 1 << 2,
        Some(OutcomeFilter::DeadLettered) => 1 << 3,
        Some(OutcomeFilter::NotDelivered) => 1 << 4,
    }
}

#[derive(Clone, Copy, Default, PartialEq)]
enum State {
    /// The message was published before the subscription was created.
    #[default]
    Absent,
    Filtered,
    Unacked,
    Acked(Timestamp),
    DeadLettered {
        time: Timestamp,
        copy_number: u64,
    },
    Purged(Timestamp),
    Expired(Timestamp),
    SubscriptionRemoved(Timestamp),
}

struct Attempt {
    delivery: DeliveryAttempt,
    push_response: Option<Arc<PushResponse>>,
}

impl Attempt {
    /// Counts the consumer's name in full, although the attempts of one pull share it.
    fn get_heap_bytes(&self) -> usize {
        let response_bytes = self
            .push_response
            .as_ref()
            .map_or(0, |response| size_of::<PushResponse>() + response.excerpt.len() + 2 * ALLOCATION_OVERHEAD_BYTES);
        self.delivery.consumer.len() + ALLOCATION_OVERHEAD_BYTES + response_bytes
    }
}

#[derive(Default)]
pub(crate) struct Outcome {
    state: State,
    /// Stored inline, so that a message that is delivered once needs no allocation.
    latest_attempt: Option<Attempt>,
    earlier_attempts: Vec<Attempt>,
}

impl Outcome {
    pub(crate) fn apply_change(&mut self, change: &MessageChange, time: Timestamp) {
        match change {
            MessageChange::Filtered => self.state = State::Filtered,
            MessageChange::Delivered(consumer) => self.start_attempt(consumer, time),
            MessageChange::PushResponded(response) => {
                if let Some(attempt) = &mut self.latest_attempt {
                    attempt.push_response = Some(response.clone());
                }
            }
            // This also revokes an ack that waited for an earlier message.
            MessageChange::LeaseEnded(DeliveryOutcome::Revoked) => self.end_attempt(DeliveryOutcome::Revoked, time),
            MessageChange::LeaseEnded(outcome) => self.end_lease(*outcome, time),
            MessageChange::Acked => {
                self.end_lease(DeliveryOutcome::Acked, time);
                self.state = State::Acked(time);
            }
            MessageChange::DeadLettered(copy_number) => {
                self.state = State::DeadLettered { time, copy_number: *copy_number }
            }
            MessageChange::RetentionExpired => self.revoke_lease_and_set_state(State::Expired(time), time),
            MessageChange::Purged => self.revoke_lease_and_set_state(State::Purged(time), time),
            MessageChange::Restored => self.revoke_lease_and_set_state(State::Unacked, time),
        }
    }

    pub(crate) fn handle_subscription_removal(&mut self, time: Timestamp) {
        if self.state == State::Unacked {
            self.revoke_lease_and_set_state(State::SubscriptionRemoved(time), time);
        }
    }

    fn revoke_lease_and_set_state(&mut self, state: State, time: Timestamp) {
        self.end_lease(DeliveryOutcome::Revoked, time);
        self.state = state;
    }

    fn start_attempt(&mut self, consumer: &Arc<str>, time: Timestamp) {
        let delivery = DeliveryAttempt {
            number: self.get_delivery_count().saturating_add(1),
            start_time: time,
            end_time: time,
            consumer: consumer.clone(),
            outcome: DeliveryOutcome::Leased,
        };
        let Some(previous) = self.latest_attempt.replace(Attempt { delivery, push_response: None }) else { return };
        if self.earlier_attempts.len() + 1 == MAX_ATTEMPTS {
            self.earlier_attempts.remove(KEPT_FIRST_ATTEMPTS);
        }
        self.earlier_attempts.reserve_exact(1);
        self.earlier_attempts.push(previous);
    }

    fn end_lease(&mut self, outcome: DeliveryOutcome, time: Timestamp) {
        if self.latest_attempt.as_ref().is_some_and(|attempt| attempt.delivery.outcome == DeliveryOutcome::Leased) {
            self.end_attempt(outcome, time);
        }
    }

    fn end_attempt(&mut self, outcome: DeliveryOutcome, time: Timestamp) {
        if let Some(attempt) = &mut self.latest_attempt {
            attempt.delivery.outcome = outcome;
            attempt.delivery.end_time = time;
        }
    }

    fn get_delivery_count(&self) -> u32 {
        self.latest_attempt.as_ref().map_or(0, |attempt| attempt.delivery.number)
    }

    fn iter_attempts(&self) -> impl Iterator<Item = &Attempt> {
        self.earlier_attempts.iter().chain(&self.latest_attempt)
    }

    pub(crate) fn get_heap_bytes(&self) -> usize {
        let attempt_bytes: usize = self.iter_attempts().map(Attempt::get_heap_bytes).sum();
        attempt_bytes + self.earlier_attempts.capacity() * size_of::<Attempt>()
    }

    pub(crate) fn get_flags(&self) -> OutcomeFlags {
        let state_filter = match self.state {
            State::Absent => return 0,
            State::Acked(_) => None,
            State::Unacked => Some(OutcomeFilter::Unacked),
            State::DeadLettered { .. } => Some(OutcomeFilter::DeadLettered),
            State::Filtered | State::Purged(_) | State::Expired(_) | State::SubscriptionRemoved(_) => {
                Some(OutcomeFilter::NotDelivered)
            }
        };
        let redelivery_filter = (self.get_delivery_count() > 1).then_some(OutcomeFilter::Redelivered);
        PRESENT_FLAG | get_filter_flag(state_filter) | get_filter_flag(redelivery_filter)
    }

    /// Returns `None` if the subscription never had the message.
    pub(crate) fn build_record(
        &self,
        subscription: &Arc<str>,
        build_filtered_state: impl FnOnce() -> MessageState,
        resolve_service_name: ServiceNameResolver,
    ) -> Option<SubscriptionRecord> {
        let state = match self.state {
            State::Absent => return None,
            State::Filtered => build_filtered_state(),
            State::Unacked => MessageState::Unacked,
            State::Acked(time) => MessageState::Acked { time },
            State::DeadLettered { time, copy_number } => {
                MessageState::DeadLettered { time, dead_letter_message_id: copy_number.to_string() }
            }
            State::Purged(time) => MessageState::Purged { time },
            State::Expired(time) => MessageState::Expired { time },
            State::SubscriptionRemoved(time) => MessageState::SubscriptionRemoved { time },
        };
        let build_attempt = |Attempt { delivery, push_response }: &Attempt| RecordedAttempt {
            delivery: DeliveryAttempt { consumer: resolve_service_name(&delivery.consumer), ..*delivery },
            client_name: delivery.consumer.clone(),
            push_response: push_response.as_deref().cloned(),
        };
        Some(SubscriptionRecord {
            subscription: subscription.clone(),
            state,
            attempts: self.iter_attempts().map(build_attempt).collect(),
            delivery_count: self.get_delivery_count(),
        })
    }
}
