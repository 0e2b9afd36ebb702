//! The events from which a recorder builds the history of each message.

use std::ops::Range;
use std::sync::Arc;

use pubscope_inspection::{DeliveryOutcome, PushResponse};
use pubscope_model::Timestamp;
use pubscope_model::filter::Filter;

use crate::id::InstanceId;
use crate::stored::SharedMessage;

#[derive(Debug)]
pub enum HistoryEvent {
    /// Messages became visible. With a store, that is after they were written.
    Published(Box<PublishedBatch>),
    Changed(InstanceId, ChangedRange),
    SubscriptionCreated(Box<CreatedSubscription>),
    /// The subscription was deleted or detached, or it expired.
    SubscriptionRemoved(InstanceId, Timestamp),
    TopicDeleted(String),
    Reset(Timestamp),
}

#[derive(Debug)]
pub struct PublishedBatch {
    pub topic: String,
    pub origin: BatchOrigin,
    pub subscription_ids: Vec<InstanceId>,
    pub publish_time: Timestamp,
    /// The sequence numbers of `messages` are consecutive.
    pub first_sequence_number: u64,
    pub messages: Vec<Arc<SharedMessage>>,
    /// An estimate of the memory that `messages` take.
    pub byte_count: usize,
}

#[derive(Clone, Debug)]
pub enum BatchOrigin {
    /// The name of the client that published the batch.
    Client(Arc<str>),
    /// `source_numbers` has the sequence number of each message's original.
    DeadLetter { subscription: Arc<str>, source_numbers: Vec<u64> },
}

#[derive(Debug)]
pub struct CreatedSubscription {
    pub id: InstanceId,
    pub name: Arc<str>,
    pub topic: String,
    pub filter: Filter,
}

/// One change to messages with consecutive sequence numbers, so that a typical pull or ack is a single event.
#[derive(Debug)]
pub struct ChangedRange {
    pub sequence_numbers: Range<u64>,
    pub change: MessageChange,
    pub time: Timestamp,
}

/// What happened to a message on one subscription.
#[derive(Clone, Debug, PartialEq)]
pub enum MessageChange {
    Filtered,
    /// Leased to the consumer with this name.
    Delivered(Arc<str>),
    PushResponded(Arc<PushResponse>),
    /// The lease ended, and the message is still unacked. [`DeliveryOutcome::Acked`] is an ack that waits for an
    /// earlier message with the same ordering key.
    LeaseEnded(DeliveryOutcome),
    Acked,
    /// Forwarded as the message with this sequence number.
    DeadLettered(u64),
    RetentionExpired,
    Purged,
    /// Unacked and not leased, after a seek or a redelivery.
    Restored,
}

/// The changes to one subscription's messages since the broker last collected them.
#[derive(Default)]
pub(crate) struct ChangeLog {
    pub is_enabled: bool,
    pub ranges: Vec<ChangedRange>,
}

impl ChangeLog {
    pub(crate) fn record_change(&mut self, sequence_number: u64, change: &MessageChange, time: Timestamp) {
        if !self.is_enabled {
            return;
        }
        if let Some(last) = self.ranges.last_mut()
            && last.sequence_numbers.end == sequence_number
            && last.time == time
            && last.change == *change
        {
            last.sequence_numbers.end += 1;
            return;
        }
        let sequence_numbers = sequence_number..sequence_number + 1;
        self.ranges.push(ChangedRange { sequence_numbers, change: change.clone(), time });
    }
}
