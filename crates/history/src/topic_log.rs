//! The recorded messages of one topic, oldest first, with their outcomes on its subscriptions.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::Arc;

use pubscope_broker::{
    BatchOrigin, ChangedRange, InstanceId, MessageChange, PublishedBatch, SharedMessage, get_stored_bytes,
};
use pubscope_inspection::{MessageOrigin, MessageRecord, RecordedMessage};
use pubscope_model::{Bytes, Message, Timestamp};

use crate::indexed_ring::IndexedRing;
use crate::subscription_log::{Lifecycle, SubscriptionLog};
use crate::{ALLOCATION_OVERHEAD_BYTES, ServiceNameResolver};

/// An estimate of the memory of a log with its name, and of its entries in maps.
const LOG_OVERHEAD_BYTES: usize = 1_000;
/// The memory of an entry in `TopicLog::copies`, whose nodes may be half empty.
const COPY_ENTRY_BYTES: usize = 40;

/// Identifies a log. A topic that is deleted and created again continues its log.
pub(crate) type TopicLogId = u64;

enum Origin {
    Client(Arc<str>),
    DeadLetter { subscription: Arc<str>, source_number: u64 },
    Redrive { subscription: Arc<str>, source_number: u64 },
}

pub(crate) struct Record {
    pub sequence_number: u64,
    /// Its payload must own its allocation. A slice of a request's buffer would keep uncounted memory allocated.
    pub message: Arc<SharedMessage>,
    origin: Origin,
    /// The memory of `message`.
    pub message_bytes: usize,
}

impl Record {
    /// Returns the sequence number of the message that this one is a dead letter or a redriven copy of.
    pub(crate) fn get_source_number(&self) -> Option<u64> {
        match self.origin {
            Origin::Client(_) => None,
            Origin::DeadLetter { source_number, .. } | Origin::Redrive { source_number, .. } => Some(source_number),
        }
    }

    /// Counts the origin's name in full, although the records of one batch share it.
    fn get_heap_bytes(&self) -> usize {
        let origin_bytes = match &self.origin {
            Origin::Client(name) => name.len(),
            Origin::DeadLetter { subscription, .. } | Origin::Redrive { subscription, .. } => {
                subscription.len() + COPY_ENTRY_BYTES
            }
        };
        self.message_bytes + origin_bytes + ALLOCATION_OVERHEAD_BYTES
    }

    fn build_origin(&self, resolve_service_name: ServiceNameResolver) -> MessageOrigin {
        match &self.origin {
            Origin::Client(name) => MessageOrigin::Published { service: resolve_service_name(name) },
            Origin::DeadLetter { subscription, source_number } => MessageOrigin::DeadLetter {
                subscription: subscription.clone(),
                source_message_id: source_number.to_string(),
            },
            Origin::Redrive { subscription, source_number } => MessageOrigin::Redrive {
                subscription: subscription.clone(),
                source_message_id: source_number.to_string(),
            },
        }
    }
}

#[derive(Default)]
pub(crate) struct TopicLog {
    pub id: TopicLogId,
    pub name: Arc<str>,
    pub is_deleted: bool,
    /// Ordered by sequence number, and so by publish time.
    pub records: IndexedRing<Record>,
    pub subscriptions: BTreeMap<InstanceId, SubscriptionLog>,
    /// The source's sequence number and the record's own, for each record that has a source.
    copies: BTreeSet<(u64, u64)>,
    /// The publish time of the latest message that was evicted or not recorded.
    pub last_eviction_time: Option<Timestamp>,
    record_bytes: usize,
    subscription_bytes: usize,
}

impl TopicLog {
    pub(crate) fn new(id: TopicLogId, name: Arc<str>) -> Self {
        Self { id, name, ..Self::default() }
    }

    pub(crate) fn get_message_count(&self) -> usize {
        self.records.get_items().len()
    }

    pub(crate) fn is_obsolete(&self) -> bool {
        self.is_deleted && self.get_message_count() == 0 && self.subscriptions.is_empty()
    }

    /// Returns the memory that eviction can free.
    pub(crate) fn get_used_bytes(&self) -> usize {
        let overhead_bytes = if self.get_message_count() > 0 { LOG_OVERHEAD_BYTES } else { 0 };
        overhead_bytes + self.records.get_heap_bytes() + self.record_bytes + self.subscription_bytes
    }

    /// Returns the index of the first record whose sequence number is `sequence_number` or greater.
    pub(crate) fn find_lower_bound(&self, sequence_number: u64) -> u64 {
        self.records.find_partition_index(|record| record.sequence_number < sequence_number)
    }

    pub(crate) fn find_record(&self, sequence_number: u64) -> Option<(u64, &Record)> {
        let index = self.find_lower_bound(sequence_number);
        let record = self.records.get(index).filter(|record| record.sequence_number == sequence_number)?;
        Some((index, record))
    }

    /// Returns the sequence numbers of this topic's dead letters and redriven copies of the message `source_number`.
    pub(crate) fn iter_copies(&self, source_number: u64) -> impl Iterator<Item = u64> {
        self.copies.range((source_number, 0)..=(source_number, u64::MAX)).map(|(_, copy_number)| *copy_number)
    }

    pub(crate) fn add_batch(&mut self, batch: PublishedBatch) {
        self.is_deleted = false;
        if batch.messages.is_empty() {
            self.last_eviction_time = Some(batch.publish_time);
            return;
        }
        let first_index = self.records.get_indexes().end;
        for (offset, message) in batch.messages.into_iter().enumerate() {
            let sequence_number = batch.first_sequence_number + offset as u64;
            let origin = match &batch.origin {
                BatchOrigin::Client(name) => Origin::Client(name.clone()),
                BatchOrigin::DeadLetter { subscription, source_numbers } => {
                    let source_number = source_numbers[offset];
                    self.copies.insert((source_number, sequence_number));
                    Origin::DeadLetter { subscription: subscription.clone(), source_number }
                }
            };
            let record = Record { sequence_number, message_bytes: get_stored_bytes(&message), message, origin };
            self.record_bytes += record.get_heap_bytes();
            self.records.push(record);
        }
        let indexes = first_index..self.records.get_indexes().end;
        for id in batch.subscription_ids {
            self.update_subscription(id, |log| {
                log.apply_change(indexes.clone(), &MessageChange::Restored, batch.publish_time)
            });
        }
    }

    pub(crate) fn apply_change(&mut self, subscription_id: InstanceId, range: &ChangedRange) {
        let Range { start, end } = range.sequence_numbers;
        let indexes = self.find_lower_bound(start)..self.find_lower_bound(end);
        self.update_subscription(subscription_id, |log| log.apply_change(indexes, &range.change, range.time));
    }

    pub(crate) fn update_subscription(&mut self, id: InstanceId, update: impl FnOnce(&mut SubscriptionLog)) {
        let Some(log) = self.subscriptions.get_mut(&id) else { return };
        self.subscription_bytes -= log.get_used_bytes();
        update(log);
        self.subscription_bytes += log.get_used_bytes();
        if log.is_obsolete() {
            self.subscriptions.remove(&id);
        }
    }

    pub(crate) fn handle_deletion(&mut self) {
        self.is_deleted = true;
        for log in self.subscriptions.values_mut().filter(|log| log.lifecycle == Lifecycle::Attached) {
            log.lifecycle = Lifecycle::Orphaned;
        }
    }

    /// Has no effect unless a client published the message `copy_number` to this topic.
    pub(crate) fn mark_redriven(&mut self, copy_number: u64, subscription: &Arc<str>, source_number: u64) {
        let Some((index, _)) = self.find_record(copy_number) else { return };
        let Some(record) = self.records.get_mut(index).filter(|record| record.get_source_number().is_none()) else {
            return;
        };
        self.record_bytes -= record.get_heap_bytes();
        record.origin = Origin::Redrive { subscription: subscription.clone(), source_number };
        self.record_bytes += record.get_heap_bytes();
        self.copies.insert((source_number, copy_number));
    }

    /// Evicts the oldest messages that take about `target_bytes`, and at least one.
    pub(crate) fn evict_bytes(&mut self, target_bytes: usize) {
        let average_bytes = self.get_used_bytes() / self.get_message_count().max(1);
        let mut evicted_count = 0;
        let mut message_bytes = 0;
        for record in self.records.get_items() {
            evicted_count += 1;
            message_bytes += record.message_bytes;
            if message_bytes.max(evicted_count * average_bytes) >= target_bytes {
                break;
            }
        }
        self.evict_before(self.records.get_indexes().start + evicted_count as u64);
    }

    pub(crate) fn evict_before(&mut self, index: u64) {
        let last_evicted = index.checked_sub(1).and_then(|last_index| self.records.get(last_index));
        self.last_eviction_time =
            self.last_eviction_time.max(last_evicted.map(|record| record.message.get_publish_time()));
        self.records.remove_before(index, |record| {
            self.record_bytes -= record.get_heap_bytes();
            if let Some(source_number) = record.get_source_number() {
                self.copies.remove(&(source_number, record.sequence_number));
            }
        });
        for log in self.subscriptions.values_mut() {
            log.evict_before(index);
        }
        self.subscriptions.retain(|_, log| !log.is_obsolete());
        self.subscription_bytes = self.subscriptions.values().map(SubscriptionLog::get_used_bytes).sum();
    }

    /// `record` is the one at `index`.
    pub(crate) fn build_message(
        &self,
        index: u64,
        record: &Record,
        is_payload_omitted: bool,
        resolve_service_name: ServiceNameResolver,
    ) -> RecordedMessage {
        let mut subscriptions = Vec::new();
        let mut late_subscriptions = Vec::new();
        for log in self.subscriptions.values() {
            match log.build_record(index, &record.message, resolve_service_name) {
                Some(subscription) => subscriptions.push(subscription),
                None if log.lifecycle == Lifecycle::Attached => late_subscriptions.push(log.name.clone()),
                None => {}
            }
        }
        let mut message = Message::clone(&record.message);
        if is_payload_omitted {
            message.data = Bytes::new();
        }
        let origin = record.build_origin(resolve_service_name);
        let record = MessageRecord { topic: self.name.clone(), origin, subscriptions, late_subscriptions };
        RecordedMessage { message, is_payload_omitted, record }
    }
}
