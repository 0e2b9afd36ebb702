//! Applies the broker's events, and evicts messages to stay within a limit in bytes.

use std::collections::{BTreeMap, BinaryHeap};
use std::ops::Bound;
use std::sync::Arc;

use pubscope_broker::{CreatedSubscription, HistoryEvent, InstanceId, RedeliverySource};
use pubscope_inspection::{HistoryCoverage, MessageOrigin, PushResponse, RecordRedriveRequest, RedeliverRequest};
use pubscope_model::{ResourceKind, Timestamp};

use crate::event_queue::QueuedEvents;
use crate::subscription_log::SubscriptionLog;
use crate::topic_log::{Record, TopicLog, TopicLogId};

/// Eviction frees this fraction of the limit more than it must, because it visits every topic.
const EVICTION_MARGIN_DIVISOR: usize = 128;

#[derive(Default)]
pub struct Recorder {
    topics: BTreeMap<TopicLogId, TopicLog>,
    topic_ids: BTreeMap<Arc<str>, TopicLogId>,
    /// The topic of each subscription that is not removed.
    subscription_topic_ids: BTreeMap<InstanceId, TopicLogId>,
    last_topic_id: TopicLogId,
    last_sequence_number: u64,
    /// When recording started, or last restarted.
    start_time: Timestamp,
    /// The latest `last_eviction_time` of the logs that were dropped.
    dropped_eviction_time: Option<Timestamp>,
    used_bytes: usize,
    limit_bytes: usize,
    revision: u64,
}

impl Recorder {
    pub fn new(limit_bytes: usize, now: Timestamp) -> Self {
        // Revisions start from the current time, so that they differ from those of an earlier process.
        Self { limit_bytes, start_time: now, revision: now.as_micros().unsigned_abs(), ..Self::default() }
    }

    pub fn get_revision(&self) -> u64 {
        self.revision
    }

    pub(crate) fn get_last_sequence_number(&self) -> u64 {
        self.last_sequence_number
    }

    pub fn apply_queued_events(&mut self, queued: QueuedEvents) {
        if let Some(overflow_time) = queued.overflow_time {
            self.revision += 1;
            self.start_time = overflow_time;
            for id in self.topics.keys().copied().collect::<Vec<_>>() {
                self.update_topic(id, |topic| topic.evict_before(topic.records.get_indexes().end));
            }
        }
        self.apply_events(queued.events);
    }

    pub fn apply_events(&mut self, events: Vec<HistoryEvent>) {
        self.revision += u64::from(!events.is_empty());
        for event in events {
            self.apply_event(event);
            self.evict_to_limit();
        }
    }

    fn apply_event(&mut self, event: HistoryEvent) {
        match event {
            HistoryEvent::Published(batch) => {
                self.last_sequence_number = batch.first_sequence_number + batch.messages.len() as u64 - 1;
                let topic_id = self.get_or_create_topic(&batch.topic);
                self.update_topic(topic_id, |topic| topic.add_batch(*batch));
            }
            HistoryEvent::Changed(id, range) => {
                if let Some(&topic_id) = self.subscription_topic_ids.get(&id) {
                    self.update_topic(topic_id, |topic| topic.apply_change(id, &range));
                }
            }
            HistoryEvent::SubscriptionCreated(subscription) => {
                let CreatedSubscription { id, name, topic, filter } = *subscription;
                let topic_id = self.get_or_create_topic(&topic);
                self.subscription_topic_ids.insert(id, topic_id);
                self.update_topic(topic_id, |topic| {
                    topic.is_deleted = false;
                    topic.subscriptions.insert(id, SubscriptionLog::new(name, filter));
                });
            }
            HistoryEvent::SubscriptionRemoved(id, time) => {
                if let Some(topic_id) = self.subscription_topic_ids.remove(&id) {
                    self.update_topic(topic_id, |topic| topic.update_subscription(id, |log| log.handle_removal(time)));
                }
            }
            HistoryEvent::TopicDeleted(name) => {
                if let Some(&topic_id) = self.topic_ids.get(name.as_str()) {
                    self.update_topic(topic_id, TopicLog::handle_deletion);
                }
            }
            HistoryEvent::Reset(time) => {
                // A cached scan identifies a log by its id, so ids are not reused.
                let Self { revision, last_topic_id, .. } = *self;
                *self = Self { revision, last_topic_id, ..Self::new(self.limit_bytes, time) };
            }
        }
    }

    fn get_or_create_topic(&mut self, name: &str) -> TopicLogId {
        if let Some(id) = self.topic_ids.get(name) {
            return *id;
        }
        self.last_topic_id += 1;
        let topic = TopicLog::new(self.last_topic_id, name.into());
        self.topic_ids.insert(topic.name.clone(), topic.id);
        self.topics.insert(topic.id, topic);
        self.last_topic_id
    }

    /// Every change to a log goes through this function, which keeps `used_bytes` consistent.
    fn update_topic(&mut self, id: TopicLogId, update: impl FnOnce(&mut TopicLog)) {
        let Some(topic) = self.topics.get_mut(&id) else { return };
        self.used_bytes -= topic.get_used_bytes();
        update(topic);
        self.used_bytes += topic.get_used_bytes();
        if topic.is_obsolete() {
            self.dropped_eviction_time = self.dropped_eviction_time.max(topic.last_eviction_time);
            self.topic_ids.remove(&topic.name);
            self.topics.remove(&id);
        }
    }

    /// Evicts from whichever topic uses the most, so that a busy topic never evicts a quiet one's messages.
    fn evict_to_limit(&mut self) {
        if self.used_bytes <= self.limit_bytes {
            return;
        }
        let target_bytes = self.limit_bytes - self.limit_bytes / EVICTION_MARGIN_DIVISOR;
        let get_heap_entry =
            |topic: &TopicLog| (topic.get_message_count() > 0).then(|| (topic.get_used_bytes(), topic.id));
        let mut largest_topics: BinaryHeap<_> = self.topics.values().filter_map(get_heap_entry).collect();
        while self.used_bytes > target_bytes
            && let Some((topic_bytes, id)) = largest_topics.pop()
        {
            let next_topic_bytes = largest_topics.peek().map_or(0, |(byte_count, _)| *byte_count);
            let evicted_bytes = (self.used_bytes - target_bytes).min(topic_bytes - next_topic_bytes);
            self.update_topic(id, |topic| topic.evict_bytes(evicted_bytes));
            largest_topics.extend(self.topics.get(&id).and_then(get_heap_entry));
        }
    }

    /// Ignores the copies that the history does not hold.
    pub fn record_redrive(&mut self, request: &RecordRedriveRequest) {
        self.revision += 1;
        let subscription: Arc<str> = request.subscription.as_str().into();
        for (source_id, copy_id) in &request.message_ids {
            if let (Ok(source_number), Ok(copy_number)) = (source_id.parse(), copy_id.parse())
                && source_number < copy_number
                && let Some((topic, ..)) = self.find_record(copy_number)
            {
                self.update_topic(topic.id, |topic| topic.mark_redriven(copy_number, &subscription, source_number));
            }
        }
        self.evict_to_limit();
    }

    pub fn find_redelivery_source(&self, request: &RedeliverRequest) -> Option<RedeliverySource> {
        let (topic, _, record) = self.find_record(request.message_id.parse().ok()?)?;
        let message = &record.message;
        (message.get_publish_time() == request.publish_time).then(|| RedeliverySource {
            topic: topic.name.clone(),
            sequence_number: record.sequence_number,
            message: message.clone(),
        })
    }

    /// Returns the response to the last push of the message that became the dead letter `message_id`.
    pub fn find_dead_letter_response(&self, message_id: &str) -> Option<PushResponse> {
        let get_record = |message_id: &str| {
            let (topic, index, record) = self.find_record(message_id.parse().ok()?)?;
            Some(topic.build_message(index, record, true, &Arc::clone).record)
        };
        let MessageOrigin::DeadLetter { subscription, source_message_id } = get_record(message_id)?.origin else {
            return None;
        };
        let mut source_records = get_record(&source_message_id)?.subscriptions.into_iter();
        source_records.find(|record| record.subscription == subscription)?.attempts.pop()?.push_response
    }

    /// Returns a record in any project, with its topic and its index there.
    pub(crate) fn find_record(&self, sequence_number: u64) -> Option<(&TopicLog, u64, &Record)> {
        self.iter_topics().find_map(|topic| {
            let (index, record) = topic.find_record(sequence_number)?;
            Some((topic, index, record))
        })
    }

    pub(crate) fn iter_topics(&self) -> impl Iterator<Item = &TopicLog> {
        self.topics.values()
    }

    pub(crate) fn get_topic(&self, id: TopicLogId) -> Option<&TopicLog> {
        self.topics.get(&id)
    }

    pub(crate) fn find_topic(&self, name: &str) -> Option<&TopicLog> {
        self.topics.get(self.topic_ids.get(name)?)
    }

    pub(crate) fn list_project_topics(&self, project: &str) -> Vec<&TopicLog> {
        let prefix = ResourceKind::Topic.format_name(project, "");
        let entries = self.topic_ids.range::<str, _>((Bound::Included(prefix.as_str()), Bound::Unbounded));
        entries.take_while(|(name, _)| name.starts_with(&prefix)).filter_map(|(_, id)| self.topics.get(id)).collect()
    }

    /// With `includes_dropped_logs`, the evictions from deleted topics that have no log any more count too.
    pub(crate) fn get_coverage(&self, topics: &[&TopicLog], includes_dropped_logs: bool) -> HistoryCoverage {
        let eviction_times = topics.iter().filter_map(|topic| topic.last_eviction_time);
        let eviction_time = eviction_times.chain(self.dropped_eviction_time.filter(|_| includes_dropped_logs)).max();
        HistoryCoverage {
            message_count: topics.iter().map(|topic| topic.get_message_count() as u64).sum(),
            complete_since: eviction_time.map_or(self.start_time, |time| time.max(self.start_time)),
            has_evicted: eviction_time.is_some(),
            used_bytes: self.used_bytes as u64,
            limit_bytes: self.limit_bytes as u64,
        }
    }
}
