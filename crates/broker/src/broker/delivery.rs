//! Publish, pull, ack and ack deadline modification.

use std::sync::Arc;

use pubscope_inspection::PushOrExportResult;
use pubscope_model::{
    DeliveryType, Message, ResourceKind, ResourceName, Status, Subscription, Timestamp, dead_letter, limits,
};

use super::{Broker, create_not_found_error};
use crate::Result;
use crate::ack_id::AckId;
use crate::delivery::{AckAction, PullOptions, PulledMessage, RejectedAckIds};
use crate::event::BatchOrigin;
use crate::id::InstanceId;
use crate::journal::DeadLetterSource;
use crate::memory_usage::PER_SUBSCRIPTION_OVERHEAD_BYTES;
use crate::stored::{MessageRef, get_stored_bytes};

impl Broker {
    /// Like [`Broker::publish_as`], for a publisher that has no name.
    pub fn publish(&mut self, topic: &str, messages: Vec<Message>, now: Timestamp) -> Result<Vec<String>> {
        self.publish_as("client".into(), topic, messages, now)
    }

    /// Publishes all of the messages or none, and returns their ids. `publisher` is the client's name in the history.
    pub fn publish_as(
        &mut self,
        publisher: Arc<str>,
        topic: &str,
        mut messages: Vec<Message>,
        now: Timestamp,
    ) -> Result<Vec<String>> {
        let subscription_count = self.get_topic_state(topic)?.subscriptions.len();
        if !(1..=limits::MAX_PUBLISH_MESSAGES).contains(&messages.len()) {
            return Err(Status::invalid_argument(format!(
                "The number of messages ({}) must be 1 to {}.",
                messages.len(),
                limits::MAX_PUBLISH_MESSAGES
            )));
        }
        for message in &messages {
            message.validate()?;
        }
        let total_bytes: usize = messages.iter().map(Message::get_size_bytes).sum();
        if total_bytes > limits::MAX_PUBLISH_BYTES {
            return Err(Status::invalid_argument(format!(
                "The total size of messages ({total_bytes} bytes) exceeds the limit of {} bytes.",
                limits::MAX_PUBLISH_BYTES
            )));
        }
        let stored_bytes: usize = messages.iter().map(get_stored_bytes).sum();
        let queue_bytes = PER_SUBSCRIPTION_OVERHEAD_BYTES * subscription_count * messages.len();
        self.ensure_memory_available(stored_bytes + queue_bytes, now)?;
        if let Some(settings) = &self.get_topic_state(topic)?.config.schema_settings {
            for message in &mut messages {
                self.enforce_schema(settings, message)?;
            }
        }
        Ok(self.stage_messages(topic, messages, BatchOrigin::Client(publisher), None, now))
    }

    pub(super) fn forward_dead_letters(
        &mut self,
        subscription_id: InstanceId,
        source: &Subscription,
        dead_letters: Vec<(MessageRef, u32)>,
        now: Timestamp,
    ) {
        let Some(topic) = source.get_dead_letter_topic() else { return };
        let Some(name) = ResourceName::split(&source.name) else { return };
        let create_dead_letter = |(original, delivery_count): (MessageRef, u32)| {
            let publish_time = original.get_publish_time().to_string().replace('Z', "+00:00");
            Message::clone(&original)
                .with_attribute(dead_letter::DELIVERY_COUNT, delivery_count.to_string())
                .with_attribute(dead_letter::SUBSCRIPTION, name.id)
                .with_attribute(dead_letter::PROJECT, name.project)
                .with_attribute(dead_letter::PUBLISH_TIME, publish_time)
        };
        let messages =
            dead_letters.iter().map(|(message, failure_count)| (message.sequence_number, *failure_count)).collect();
        let originals = DeadLetterSource { subscription_id, messages };
        let source_numbers = dead_letters.iter().map(|(message, _)| message.sequence_number).collect();
        let origin = BatchOrigin::DeadLetter { subscription: source.name.as_str().into(), source_numbers };
        let copies = dead_letters.into_iter().map(create_dead_letter).collect();
        self.stage_messages(topic, copies, origin, Some(originals), now);
    }

    /// Returns the subscription `name`, or an error if it is detached or its delivery type is not pull.
    pub fn get_pull_subscription(&self, name: &str) -> Result<(InstanceId, &Subscription)> {
        let state = self.get_subscription_state(name)?;
        let reason = match state.config.get_delivery_type() {
            _ if state.config.detached => "is detached from its topic",
            DeliveryType::Push { .. } => "is a push subscription",
            DeliveryType::Export { .. } => "is an export subscription",
            DeliveryType::Pull => return Ok((state.id, &state.config)),
        };
        Err(Status::failed_precondition(format!("Cannot pull from {name}: it {reason}.")))
    }

    /// Leases the deliverable messages, for a client or for the server's own pushes and exports.
    pub fn pull(&mut self, subscription_id: InstanceId, options: &PullOptions, now: Timestamp) -> Vec<PulledMessage> {
        self.with_subscription_mut(subscription_id, now, |subscription| subscription.pull(options, now))
            .unwrap_or_default()
    }

    /// Acks, extends or fails leases. Changes nothing if any of `ack_ids` is invalid for this subscription.
    pub fn apply_ack_action(
        &mut self,
        name: &str,
        ack_ids: &[impl AsRef<str>],
        action: AckAction,
        now: Timestamp,
    ) -> Result<RejectedAckIds> {
        let id = self.get_subscription_id(name)?;
        if ack_ids.is_empty() {
            return Err(Status::invalid_argument("ackIds must not be empty."));
        }
        let parse_ack_id = |text: &str| {
            let ack_id = text.parse::<AckId>().ok().filter(|ack_id| ack_id.subscription_id == id);
            ack_id.ok_or_else(|| {
                Status::invalid_argument(format!("Ack id \"{text:.60}\" is invalid for subscription {name}."))
            })
        };
        let mut parsed_ids = ack_ids.iter().map(|text| parse_ack_id(text.as_ref())).collect::<Result<Vec<_>>>()?;
        // The order of `ack_ids` is not significant, so messages with the same ordering key are acked in publish order.
        parsed_ids.sort_unstable_by_key(|ack_id| ack_id.sequence_number);
        let rejected = self.with_subscription_mut(id, now, |subscription| {
            let is_exactly_once = subscription.config.enable_exactly_once_delivery;
            let mut rejected = RejectedAckIds::default();
            for ack_id in parsed_ids {
                if is_exactly_once && action == AckAction::Ack && subscription.is_out_of_order_ack(ack_id) {
                    rejected.unordered.push(ack_id.encode());
                    continue;
                }
                let is_accepted = subscription.apply_ack_action(ack_id, action, now);
                if is_exactly_once && !is_accepted {
                    rejected.stale.push(ack_id.encode());
                }
            }
            rejected
        });
        rejected.ok_or_else(|| create_not_found_error(ResourceKind::Subscription, name))
    }

    pub fn record_push_result(&mut self, subscription_id: InstanceId, push_result: PushOrExportResult) {
        if let Some(subscription) = self.subscriptions.get_mut(&subscription_id) {
            subscription.stats.last_push_result = Some(push_result);
        }
    }

    /// Must be called when the consumer's last stream closes.
    pub fn remove_consumer(&mut self, subscription_id: InstanceId, consumer: &str) {
        if let Some(subscription) = self.subscriptions.get_mut(&subscription_id) {
            subscription.stats.remove_consumer(consumer);
        }
    }
}
