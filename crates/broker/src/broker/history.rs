//! Emitting the events of the history.

use std::sync::Arc;

use pubscope_inspection::PushResponse;
use pubscope_model::{DELETED_TOPIC, Timestamp};

use super::Broker;
use crate::event::{ChangedRange, CreatedSubscription, HistoryEvent, MessageChange, PublishedBatch};
use crate::id::InstanceId;
use crate::journal::StagedMessages;
use crate::stored::get_stored_bytes;

#[derive(Default)]
pub(super) struct EventLog {
    is_enabled: bool,
    events: Vec<HistoryEvent>,
    /// The `now` of the latest [`Broker::advance_time`], for the calls that take no time.
    pub current_time: Timestamp,
}

impl EventLog {
    pub(super) fn emit_event(&mut self, create_event: impl FnOnce(Timestamp) -> HistoryEvent) {
        if self.is_enabled {
            self.events.push(create_event(self.current_time));
        }
    }

    pub(super) fn emit_changes(&mut self, subscription_id: InstanceId, ranges: Vec<ChangedRange>) {
        self.events.extend(ranges.into_iter().map(|range| HistoryEvent::Changed(subscription_id, range)));
    }
}

impl Broker {
    /// Makes the broker emit events, which a driver must collect with [`Broker::take_history_events`].
    pub fn with_history(mut self) -> Self {
        self.event_log.is_enabled = true;
        for id in self.subscriptions.keys().copied().collect::<Vec<_>>() {
            self.emit_subscription_created(id);
        }
        self
    }

    /// Returns the events since the last call, in order.
    pub fn take_history_events(&mut self) -> Vec<HistoryEvent> {
        std::mem::take(&mut self.event_log.events)
    }

    /// Must precede the ack or the nack that `response` causes.
    pub fn record_push_response(&mut self, subscription_id: InstanceId, sequence_number: u64, response: PushResponse) {
        self.event_log.emit_event(|time| {
            let sequence_numbers = sequence_number..sequence_number + 1;
            let change = MessageChange::PushResponded(Arc::new(response));
            HistoryEvent::Changed(subscription_id, ChangedRange { sequence_numbers, change, time })
        });
    }

    pub(super) fn emit_subscription_created(&mut self, id: InstanceId) {
        let Some(subscription) = self.subscriptions.get_mut(&id) else { return };
        let config = &subscription.config;
        if config.detached || config.topic == DELETED_TOPIC {
            return;
        }
        subscription.change_log.is_enabled = self.event_log.is_enabled;
        self.event_log.emit_event(|_| {
            HistoryEvent::SubscriptionCreated(Box::new(CreatedSubscription {
                id,
                name: config.name.as_str().into(),
                topic: config.topic.clone(),
                filter: subscription.filter.clone(),
            }))
        });
    }

    pub(super) fn emit_published(&mut self, staged: &StagedMessages) {
        let Some(first) = staged.messages.first() else { return };
        self.event_log.emit_event(|_| {
            HistoryEvent::Published(Box::new(PublishedBatch {
                topic: staged.topic_name.clone(),
                origin: staged.origin.clone(),
                subscription_ids: staged.subscriptions.clone(),
                publish_time: first.get_publish_time(),
                first_sequence_number: first.sequence_number,
                messages: staged.messages.iter().map(|stored| stored.shared.clone()).collect(),
                byte_count: staged.messages.iter().map(|stored| get_stored_bytes(stored)).sum(),
            }))
        });
        // The topic may have been deleted after staging.
        if !self.topics.contains_key(&staged.topic_name) {
            self.event_log.emit_event(|_| HistoryEvent::TopicDeleted(staged.topic_name.clone()));
        }
    }
}
