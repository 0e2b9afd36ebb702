//! Finds the row under which each message of a trace is nested.

use pubscope_inspection::{MessageOrigin, RecordedMessage};
use pubscope_model::Timestamp;

use super::axis::get_attempt_end_time;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Parent {
    Root,
    Message {
        message_index: usize,
    },
    /// `attempt_index` is 0 for the row of a subscription that has no attempt.
    Delivery {
        message_index: usize,
        subscription_index: usize,
        attempt_index: usize,
    },
}

/// The parent of each message, by message index. A parent belongs to an earlier message, so there is no cycle.
pub(super) struct MessageParents(Vec<Parent>);

impl MessageParents {
    pub(super) fn new(messages: &[RecordedMessage]) -> Self {
        let parents = messages.iter().enumerate().map(|(index, recorded)| find_parent(recorded, &messages[..index]));
        Self(parents.map(|parent| parent.unwrap_or(Parent::Root)).collect())
    }

    pub(super) fn iter_child_indexes(&self, parent: Parent) -> impl Iterator<Item = usize> {
        (0..self.0.len()).filter(move |index| self.0[*index] == parent)
    }
}

fn find_parent(recorded: &RecordedMessage, earlier_messages: &[RecordedMessage]) -> Option<Parent> {
    let publish_time = recorded.message.get_publish_time();
    match &recorded.record.origin {
        MessageOrigin::Published { service } => find_enclosing_delivery(earlier_messages, service, publish_time),
        MessageOrigin::DeadLetter { subscription, source_message_id }
        | MessageOrigin::Redrive { subscription, source_message_id } => {
            find_source_row(earlier_messages, source_message_id, subscription, publish_time)
        }
    }
}

/// Returns the last row of `subscription` that started by `copy_time`, or else the source message's own row.
fn find_source_row(
    messages: &[RecordedMessage],
    source_message_id: &str,
    subscription: &str,
    copy_time: Timestamp,
) -> Option<Parent> {
    let message_index = messages.iter().position(|recorded| recorded.message.message_id == source_message_id)?;
    let records = &messages[message_index].record.subscriptions;
    let Some(subscription_index) = records.iter().position(|record| *record.subscription == *subscription) else {
        return Some(Parent::Message { message_index });
    };
    let attempts = &records[subscription_index].attempts;
    let attempt_index = attempts.iter().rposition(|attempt| attempt.delivery.start_time <= copy_time).unwrap_or(0);
    Some(Parent::Delivery { message_index, subscription_index, attempt_index })
}

/// Returns the delivery to `service` that was in progress at `publish_time`. Of several, any may have
/// caused the publish, so it returns none.
fn find_enclosing_delivery(messages: &[RecordedMessage], service: &str, publish_time: Timestamp) -> Option<Parent> {
    let mut candidates = Vec::new();
    for (message_index, recorded) in messages.iter().enumerate() {
        for (subscription_index, record) in recorded.record.subscriptions.iter().enumerate() {
            for (attempt_index, attempt) in record.attempts.iter().enumerate() {
                let delivery = &attempt.delivery;
                let has_ended = get_attempt_end_time(delivery, &record.state).is_some_and(|time| time < publish_time);
                if !has_ended && delivery.start_time <= publish_time && *delivery.consumer == *service {
                    candidates.push(Parent::Delivery { message_index, subscription_index, attempt_index });
                }
            }
        }
    }
    match candidates[..] {
        [parent] => Some(parent),
        _ => None,
    }
}
