//! Delivering one message to one subscription again, with the same id.

use std::sync::Arc;

use pubscope_inspection::{RedeliverOutcome, RedeliverRequest};
use pubscope_model::{SignedDuration, Status, Timestamp};

use super::Broker;
use crate::Result;
use crate::journal::JournalEntry;
use crate::memory_usage::PER_SUBSCRIPTION_OVERHEAD_BYTES;
use crate::queue::DeliveryState;
use crate::stored::{SharedMessage, get_stored_bytes};
use crate::topic::TopicState;

/// A message as the history holds it.
#[derive(Clone, Debug)]
pub struct RedeliverySource {
    pub topic: Arc<str>,
    pub sequence_number: u64,
    pub message: Arc<SharedMessage>,
}

fn create_rejection(request: &RedeliverRequest, reason: &str) -> Status {
    let RedeliverRequest { subscription, message_id, .. } = request;
    Status::failed_precondition(format!("Cannot redeliver message {message_id:.40} to {subscription}: {reason}."))
}

impl Broker {
    /// `source` is the requested message, if the history holds it. A message that is unacked does not need it.
    pub fn redeliver_message(
        &mut self,
        request: &RedeliverRequest,
        source: Option<RedeliverySource>,
        now: Timestamp,
    ) -> Result<RedeliverOutcome> {
        self.finish_active_seek(&request.subscription, now);
        let subscription = self.get_subscription_state(&request.subscription)?;
        let id = subscription.id;
        let Some(entry) = subscription.find_entry(&request.message_id, request.publish_time) else {
            let source = source.ok_or_else(|| create_rejection(request, "the history no longer holds the message"))?;
            self.requeue_message(request, source, now)?;
            return Ok(RedeliverOutcome::Requeued);
        };
        let sequence_number = entry.message.sequence_number;
        match entry.state {
            DeliveryState::Waiting => Ok(RedeliverOutcome::AlreadyWaiting),
            DeliveryState::Leased(_) | DeliveryState::Reserved { .. } => Ok(RedeliverOutcome::Leased),
            DeliveryState::AckedEarly => {
                Err(create_rejection(request, "its ack waits for an earlier message with the same ordering key"))
            }
            DeliveryState::BackingOff(_) if self.has_staged_dead_letter(id, sequence_number) => {
                Err(create_rejection(request, "it is being forwarded to the dead-letter topic"))
            }
            DeliveryState::BackingOff(_) => {
                self.with_subscription_mut(id, now, |subscription| subscription.queue.end_backoff(sequence_number));
                Ok(RedeliverOutcome::BackoffEnded)
            }
        }
    }

    fn requeue_message(&mut self, request: &RedeliverRequest, source: RedeliverySource, now: Timestamp) -> Result<()> {
        let RedeliverySource { topic, sequence_number, message } = source;
        let subscription = self.get_subscription_state(&request.subscription)?;
        let id = subscription.id;
        let topic_retention = self.topics.get(&*topic).map_or(SignedDuration::ZERO, TopicState::get_retention);
        if subscription.config.detached {
            return Err(create_rejection(request, "the subscription is detached from its topic"));
        }
        if subscription.config.topic != *topic {
            let reason = format!("its topic is {topic}, and the subscription's is {}", subscription.config.topic);
            return Err(create_rejection(request, &reason));
        }
        if !subscription.filter.matches(&message.attributes) {
            return Err(create_rejection(request, "it does not match the subscription's filter"));
        }
        if message.get_publish_time() + subscription.get_retention().max(topic_retention) <= now {
            return Err(create_rejection(request, "it is older than the subscription's message retention duration"));
        }
        if subscription.queue.is_ordering_key_leased(&message.ordering_key) {
            return Err(create_rejection(request, "a message with the same ordering key is leased"));
        }
        self.ensure_memory_available(get_stored_bytes(&message) + PER_SUBSCRIPTION_OVERHEAD_BYTES, now)?;
        let stored = self.memory_tracker.store_shared_message(sequence_number, message);
        self.journal.extend([JournalEntry::Message(stored.clone())]);
        self.with_subscription_mut(id, now, |subscription| subscription.requeue_message(stored, now));
        Ok(())
    }
}
