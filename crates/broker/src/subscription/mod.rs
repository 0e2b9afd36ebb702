//! One subscription: its settings applied to its queue.

mod seeking;
mod stuck;

use std::collections::BTreeMap;

use pubscope_inspection::{
    Counters, DeliveryAttempt, DeliveryOutcome, MetricValue, PackedTimeSeries, SubscriptionStats,
};
use pubscope_model::filter::Filter;
use pubscope_model::{ReceivedMessage, SignedDuration, Subscription, Timestamp, limits};

use self::seeking::ActiveSeek;
use crate::ack_id::AckId;
use crate::acked_leases::AckedLeases;
use crate::consumer_stats::{FinishedMessage, StatsCollector};
use crate::delivery::{AckAction, PullOptions, PulledMessage};
use crate::event::{ChangeLog, MessageChange};
use crate::id::InstanceId;
use crate::journal::{AckState, WriteOutcome};
use crate::memory_usage::{MemoryAllowance, MemoryUsage, PER_SUBSCRIPTION_OVERHEAD_BYTES};
use crate::queue::{DeliveryState, Lease, MessageQueue, QueueEntry};
use crate::settings;
use crate::slice_budget::{JobStatus, SliceBudget};
use crate::stored::MessageRef;

/// The backoff of a message while its dead letter is being written. Resolving the write ends it.
const DEAD_LETTER_BACKOFF: SignedDuration = SignedDuration::from_days(365);

/// A deadline that has passed, with the sequence number of its message.
enum Expiry {
    Lease {
        sequence_number: u64,
        deadline: Timestamp,
    },
    /// The end of a dashboard's reservation, which may have replaced the dashboard's lease.
    Reservation(u64),
    Backoff(u64),
    Unacked(u64),
    Retained(u64),
}

pub(crate) struct SubscriptionState {
    pub id: InstanceId,
    pub config: Subscription,
    pub filter: Filter,
    pub queue: MessageQueue,
    /// Acked messages, if `retain_acked_messages` is set.
    retained: BTreeMap<u64, MessageRef>,
    counters: Counters,
    pub time_series: PackedTimeSeries,
    pub stats: StatsCollector,
    next_lease_number: u64,
    /// Lower lease numbers were issued before a seek or a restart, and are invalid.
    first_valid_lease_number: u64,
    acked_leases: AckedLeases,
    active_seek: Option<ActiveSeek>,
    /// Its contribution to the broker's total, as of its last mutation.
    pub counted_usage: MemoryUsage,
    /// No timer is set while a job processes its expired leases and messages.
    pub has_expiry_job: bool,
    pub last_activity_time: Timestamp,
    /// The deadline of its entry in the broker's timers.
    pub timer_deadline: Option<Timestamp>,
    /// Set by the broker before each call.
    allowance: MemoryAllowance,
    /// The messages that the broker must forward to the dead-letter topic, each with its delivery count.
    pub dead_letters: Vec<(MessageRef, u32)>,
    /// The changes that the broker must journal, by sequence number; `None` if the journal is disabled. An ack state of
    /// `None` means that the message was removed.
    pub ack_state_changes: Option<Vec<(u64, Option<AckState>)>>,
    pub change_log: ChangeLog,
}

impl SubscriptionState {
    /// `config` must already be validated.
    pub(crate) fn new(id: InstanceId, config: Subscription, now: Timestamp) -> Self {
        // Lease numbers start from the current time, so that an ack id from an earlier process matches no lease.
        let first_lease_number = now.as_micros().unsigned_abs() + 1;
        Self {
            id,
            filter: Filter::parse(&config.filter).unwrap_or(Filter::All(Vec::new())),
            queue: MessageQueue::new(config.enable_message_ordering),
            config,
            retained: BTreeMap::new(),
            counters: Counters::default(),
            time_series: PackedTimeSeries::new(now),
            stats: StatsCollector::default(),
            next_lease_number: first_lease_number,
            first_valid_lease_number: first_lease_number,
            acked_leases: AckedLeases::new(first_lease_number),
            active_seek: None,
            counted_usage: MemoryUsage::default(),
            has_expiry_job: false,
            last_activity_time: now,
            timer_deadline: None,
            allowance: MemoryAllowance::default(),
            dead_letters: Vec::new(),
            ack_state_changes: None,
            change_log: ChangeLog::default(),
        }
    }

    fn record_ack_state(&mut self, sequence_number: u64, ack_state: Option<AckState>) {
        if let Some(changes) = &mut self.ack_state_changes {
            changes.push((sequence_number, ack_state));
        }
    }

    pub(crate) fn set_allowance(&mut self, allowance: MemoryAllowance) {
        self.allowance = allowance;
        self.queue.max_attempt_bytes = allowance.max_attempt_bytes;
    }

    /// Adds a message without journaling its ack state.
    pub(crate) fn insert_message(&mut self, message: MessageRef, ack_state: AckState) {
        match ack_state {
            AckState::Unacked { failure_count } => self.queue.push(message, failure_count),
            AckState::Acked => {
                self.retained.insert(message.sequence_number, message);
            }
        }
    }

    /// Makes a message that is not in the queue unacked again. No seek may be active.
    pub(crate) fn requeue_message(&mut self, message: MessageRef, now: Timestamp) {
        let sequence_number = message.sequence_number;
        self.retained.remove(&sequence_number);
        self.queue.insert(message);
        self.record_ack_state(sequence_number, Some(AckState::UNDELIVERED));
        self.change_log.record_change(sequence_number, &MessageChange::Restored, now);
    }

    fn record_lease_end(&mut self, sequence_number: u64, outcome: DeliveryOutcome, now: Timestamp) {
        self.change_log.record_change(sequence_number, &MessageChange::LeaseEnded(outcome), now);
    }

    /// Whether the subscription's filter matches `message`.
    pub(crate) fn matches_filter(&self, message: &MessageRef) -> bool {
        self.filter.matches(&message.attributes)
    }

    /// Returns the unacked message `message_id`. `publish_time` distinguishes it from a message that had the same id in
    /// an earlier process.
    pub(crate) fn find_entry(&self, message_id: &str, publish_time: Timestamp) -> Option<&QueueEntry> {
        let entry = self.queue.get_entries().get(message_id.parse().ok()?)?;
        (entry.message.get_publish_time() == publish_time).then_some(entry)
    }

    pub(crate) fn allocate_lease_number(&mut self) -> u64 {
        self.next_lease_number += 1;
        self.next_lease_number - 1
    }

    /// Adds published messages, whose ack states were journaled when they were staged.
    pub(crate) fn enqueue_messages(&mut self, messages: &[MessageRef]) {
        for message in messages {
            self.counters.published += 1;
            if !self.matches_filter(message) {
                self.counters.filtered += 1;
                let publish_time = message.get_publish_time();
                self.change_log.record_change(message.sequence_number, &MessageChange::Filtered, publish_time);
            } else if let Some(seek) = &mut self.active_seek {
                seek.new_messages.push_back(message.clone());
            } else {
                self.queue.push(message.clone(), 0);
            }
        }
    }

    pub(crate) fn pull(&mut self, options: &PullOptions, now: Timestamp) -> Vec<PulledMessage> {
        self.last_activity_time = now;
        self.stats.record_pull(&options.consumer, now);
        if self.is_seeking() {
            return Vec::new();
        }
        let default_ack_deadline = SignedDuration::from_seconds(self.config.ack_deadline_seconds.into());
        let deadline = now + options.ack_deadline.unwrap_or(default_ack_deadline);
        let mut received = Vec::with_capacity(options.max_messages.min(self.queue.get_entries().len()));
        let mut total_bytes = 0;
        let delivered = MessageChange::Delivered(options.consumer.clone());
        self.queue.lease_messages(|entry| {
            let message_bytes = entry.message.get_size_bytes();
            let exceeds_max_bytes = total_bytes + message_bytes > options.max_bytes && !received.is_empty();
            if received.len() >= options.max_messages || exceeds_max_bytes {
                return None;
            }
            total_bytes += message_bytes;
            if entry.failure_count > 0 || entry.last_outcome.is_some() {
                self.counters.redelivered += 1;
                if entry.last_outcome == Some(DeliveryOutcome::Expired) {
                    self.counters.redelivered_after_expiry += 1;
                }
                self.stats.record_redelivery(&entry.message.attributes, now);
            }
            let lease_number = self.next_lease_number;
            self.next_lease_number += 1;
            let sequence_number = entry.message.sequence_number;
            self.change_log.record_change(sequence_number, &delivered, now);
            received.push(ReceivedMessage {
                ack_id: AckId { subscription_id: self.id, sequence_number, lease_number }.encode(),
                message: entry.message.clone(),
                delivery_attempt: self.config.dead_letter_policy.as_ref().map(|_| entry.failure_count + 1),
            });
            Some(Lease {
                lease_number,
                start_time: now,
                deadline,
                consumer: options.consumer.clone(),
                _permit: options.outstanding.as_ref().map(|counter| counter.acquire_permit(message_bytes)),
            })
        });
        self.counters.delivered += received.len() as u64;
        received
    }

    /// Whether `ack_id` is the current lease of a message that has an unacked predecessor with the same ordering key.
    pub(crate) fn is_out_of_order_ack(&self, ack_id: AckId) -> bool {
        let Some(entry) = self.queue.get_entries().get(ack_id.sequence_number) else { return false };
        self.queue.has_unacked_predecessor(&entry.message)
            && matches!(&entry.state, DeliveryState::Leased(lease) if lease.lease_number == ack_id.lease_number)
    }

    /// Applies `action`, and returns whether `ack_id` is accepted under exactly-once delivery.
    pub(crate) fn apply_ack_action(&mut self, ack_id: AckId, action: AckAction, now: Timestamp) -> bool {
        let AckId { sequence_number, lease_number, .. } = ack_id;
        self.last_activity_time = now;
        let Some(entry) = self.queue.get_entries().get(sequence_number) else {
            return action == AckAction::Ack && self.acked_leases.contains(lease_number);
        };
        if matches!(entry.state, DeliveryState::Reserved { lease_number: reserved, .. } if reserved == lease_number) {
            match action {
                AckAction::Ack => {
                    self.ack_message(sequence_number, now);
                    self.record_acked_lease(lease_number);
                }
                AckAction::Extend(duration) => {
                    self.queue.reserve_message(sequence_number, lease_number, now + duration)
                }
                AckAction::Fail(outcome) => {
                    self.record_lease_end(sequence_number, outcome, now);
                    self.queue.end_backoff(sequence_number);
                }
            }
            return true;
        }
        let is_current_lease =
            matches!(&entry.state, DeliveryState::Leased(lease) if lease.lease_number == lease_number);
        let has_predecessor = self.queue.has_unacked_predecessor(&entry.message);
        match action {
            AckAction::Ack if lease_number == AckId::ANY_LEASE => self.ack_message(sequence_number, now),
            AckAction::Ack if is_current_lease => {
                if has_predecessor {
                    self.record_lease_end(sequence_number, DeliveryOutcome::Acked, now);
                    self.queue.ack_early(sequence_number, now)
                } else {
                    self.ack_message(sequence_number, now)
                }
                self.record_acked_lease(lease_number);
            }
            AckAction::Ack => {
                let last_expired =
                    entry.previous_attempts.iter().rfind(|attempt| attempt.outcome == DeliveryOutcome::Expired);
                if let Some(expired) = last_expired {
                    self.stats.record_late_ack(now - expired.start_time, now);
                }
                let was_issued = (self.first_valid_lease_number..self.next_lease_number).contains(&lease_number);
                if was_issued && !has_predecessor && !self.config.enable_exactly_once_delivery {
                    self.ack_message(sequence_number, now);
                }
                return self.acked_leases.contains(lease_number);
            }
            _ if !is_current_lease => return lease_number == AckId::ANY_LEASE,
            AckAction::Extend(duration) => self.queue.extend_lease(sequence_number, now + duration),
            AckAction::Fail(outcome) => self.fail_delivery(sequence_number, outcome, now),
        }
        true
    }

    fn record_acked_lease(&mut self, lease_number: u64) {
        if self.config.enable_exactly_once_delivery {
            self.acked_leases.insert(lease_number);
        }
    }

    fn ack_message(&mut self, sequence_number: u64, now: Timestamp) {
        if let Some(entry) = self.remove_message(sequence_number, now) {
            self.complete_ack(entry, now);
        }
    }

    fn complete_ack(&mut self, entry: QueueEntry, now: Timestamp) {
        self.counters.acked += 1;
        self.change_log.record_change(entry.message.sequence_number, &MessageChange::Acked, now);
        let last_attempt = entry.get_current_attempt(DeliveryOutcome::Acked, Some(now));
        let QueueEntry { message, failure_count, previous_attempts, .. } = entry;
        let first_attempt_attributes = (failure_count == 0).then_some(&message.attributes);
        self.stats.record_ack(now - message.get_publish_time(), first_attempt_attributes, now);
        self.record_finished(message.sequence_number, previous_attempts, last_attempt);
        if self.config.retain_acked_messages {
            self.record_ack_state(message.sequence_number, Some(AckState::Acked));
            self.insert_message(message, AckState::Acked);
        }
    }

    fn record_finished(
        &mut self,
        sequence_number: u64,
        earlier_attempts: Vec<DeliveryAttempt>,
        last_attempt: Option<DeliveryAttempt>,
    ) {
        let message = FinishedMessage { sequence_number, earlier_attempts: earlier_attempts.into(), last_attempt };
        self.stats.record_finished(message, self.allowance.max_finished_log_bytes);
    }

    /// Removes a message, and completes the early acks that it blocked.
    fn remove_message(&mut self, sequence_number: u64, now: Timestamp) -> Option<QueueEntry> {
        let (entry, mut early_acked_follower) = self.queue.remove(sequence_number)?;
        self.record_ack_state(sequence_number, None);
        while let Some((follower, next)) =
            early_acked_follower.and_then(|sequence_number| self.queue.remove(sequence_number))
        {
            self.record_ack_state(follower.message.sequence_number, None);
            self.complete_ack(follower, now);
            early_acked_follower = next;
        }
        Some(entry)
    }

    fn fail_delivery(&mut self, sequence_number: u64, outcome: DeliveryOutcome, now: Timestamp) {
        let Some(entry) = self.queue.get_entries().get(sequence_number) else { return };
        let failure_count = entry.failure_count + 1;
        let max_attempts = self.config.dead_letter_policy.as_ref().map(|policy| policy.max_delivery_attempts);
        let is_last_attempt = max_attempts.is_some_and(|max| failure_count >= max.unsigned_abs());
        let backoff = if self.allowance.can_dead_letter && is_last_attempt {
            self.dead_letters.push((entry.message.clone(), failure_count));
            DEAD_LETTER_BACKOFF
        } else {
            settings::compute_backoff(&self.config, failure_count)
        };
        if outcome == DeliveryOutcome::Expired {
            self.counters.expired += 1;
        } else {
            self.counters.nacked += 1;
        }
        self.record_lease_end(sequence_number, outcome, now);
        for revoked_number in self.queue.fail_delivery(sequence_number, outcome, backoff, now) {
            self.record_lease_end(revoked_number, DeliveryOutcome::Revoked, now);
        }
        self.record_ack_state(sequence_number, Some(AckState::Unacked { failure_count }));
    }

    /// Removes a message whose dead letter was written, or redelivers one whose dead letter was rejected.
    pub(crate) fn resolve_dead_letter(
        &mut self,
        sequence_number: u64,
        failure_count: u32,
        copy_number: u64,
        outcome: WriteOutcome,
        now: Timestamp,
    ) {
        // A late ack or a seek may have changed the entry since the dead letter was staged.
        let is_unchanged = |entry: &QueueEntry| {
            entry.failure_count == failure_count && matches!(entry.state, DeliveryState::BackingOff(_))
        };
        if !self.queue.get_entries().get(sequence_number).is_some_and(is_unchanged) {
            return;
        }
        if outcome == WriteOutcome::Rejected {
            self.queue.restart_backoff(sequence_number, settings::compute_backoff(&self.config, failure_count), now);
        } else if let Some(QueueEntry { previous_attempts, .. }) = self.remove_message(sequence_number, now) {
            self.counters.dead_lettered += 1;
            self.change_log.record_change(sequence_number, &MessageChange::DeadLettered(copy_number), now);
            let last_attempt = previous_attempts.last().map(|attempt| DeliveryAttempt {
                start_time: attempt.end_time,
                outcome: DeliveryOutcome::DeadLettered,
                ..attempt.clone()
            });
            self.record_finished(sequence_number, previous_attempts, last_attempt);
        }
    }

    pub(crate) fn get_retention(&self) -> SignedDuration {
        self.config.message_retention_duration.unwrap_or(limits::DEFAULT_RETENTION)
    }

    fn get_oldest_unacked(&self) -> Option<&MessageRef> {
        self.queue.get_entries().first().map(|entry| &entry.message)
    }

    /// Ends the leases and backoffs that are due, and removes expired messages. `topic_retention` applies if it is
    /// longer than the subscription's.
    pub(crate) fn expire_messages(
        &mut self,
        topic_retention: SignedDuration,
        now: Timestamp,
        budget: &mut SliceBudget,
    ) -> JobStatus {
        let cutoff = now - self.get_retention().max(topic_retention);
        while let Some(expiry) = self.find_next_expiry(cutoff, now) {
            if !budget.try_spend() {
                return JobStatus::Unfinished;
            }
            match expiry {
                Expiry::Lease { sequence_number, deadline } => {
                    self.fail_delivery(sequence_number, DeliveryOutcome::Expired, deadline)
                }
                Expiry::Reservation(sequence_number) => {
                    self.record_lease_end(sequence_number, DeliveryOutcome::Expired, now);
                    self.queue.end_backoff(sequence_number);
                }
                Expiry::Backoff(sequence_number) => self.queue.end_backoff(sequence_number),
                Expiry::Unacked(sequence_number) => {
                    self.change_log.record_change(sequence_number, &MessageChange::RetentionExpired, now);
                    self.remove_message(sequence_number, now);
                }
                Expiry::Retained(sequence_number) => {
                    self.retained.remove(&sequence_number);
                    self.record_ack_state(sequence_number, None);
                }
            }
        }
        JobStatus::Finished
    }

    /// Messages published at or before `cutoff` are past their retention.
    fn find_next_expiry(&self, cutoff: Timestamp, now: Timestamp) -> Option<Expiry> {
        if let Some((deadline, sequence_number)) = self.queue.get_first_deadline()
            && deadline <= now
        {
            let entry = self.queue.get_entries().get(sequence_number);
            return Some(match entry.map(|entry| &entry.state) {
                Some(DeliveryState::Leased(_)) => Expiry::Lease { sequence_number, deadline },
                Some(DeliveryState::Reserved { .. }) => Expiry::Reservation(sequence_number),
                _ => Expiry::Backoff(sequence_number),
            });
        }
        if let Some(oldest) = self.get_oldest_unacked().filter(|message| message.get_publish_time() <= cutoff) {
            return Some(Expiry::Unacked(oldest.sequence_number));
        }
        let oldest = self.retained.values().next()?;
        (oldest.get_publish_time() <= cutoff || !self.config.retain_acked_messages)
            .then_some(Expiry::Retained(oldest.sequence_number))
    }

    pub(crate) fn get_expiration_time(&self) -> Option<Timestamp> {
        settings::get_positive_ttl(&self.config).map(|ttl| self.last_activity_time + ttl)
    }

    pub(crate) fn get_next_deadline(&self, topic_retention: SignedDuration) -> Option<Timestamp> {
        let retention = self.get_retention().max(topic_retention);
        let get_retention_deadline = |message: &MessageRef| message.get_publish_time() + retention;
        let deadlines = [
            self.get_oldest_unacked().map(get_retention_deadline),
            self.retained.values().next().map(get_retention_deadline),
            self.queue.get_first_deadline().map(|(deadline, _)| deadline),
            self.get_expiration_time(),
        ];
        deadlines.into_iter().flatten().min()
    }

    fn count_referenced_messages(&self) -> usize {
        let count = self.queue.get_entries().len() + self.retained.len();
        self.active_seek.as_ref().map_or(count, |seek| seek.max_message_count.max(count) + seek.new_messages.len())
    }

    pub(crate) fn get_memory_usage(&self) -> MemoryUsage {
        MemoryUsage {
            queue_bytes: PER_SUBSCRIPTION_OVERHEAD_BYTES * self.count_referenced_messages()
                + self.queue.get_key_queue_bytes()
                + self.acked_leases.get_heap_bytes(),
            attempt_bytes: self.queue.get_attempt_bytes(),
            statistics_bytes: self.time_series.get_heap_bytes() + self.stats.get_heap_bytes(),
        }
    }

    /// Returns all of its messages, for `Broker::release_messages`.
    pub(crate) fn into_messages(self) -> impl Iterator<Item = Option<MessageRef>> + Send {
        let (entries, indexes) = self.queue.into_parts();
        let messages = entries.map(|entry| entry.message).chain(self.retained.into_values()).map(Some);
        let seek_messages = self.active_seek.into_iter().flat_map(ActiveSeek::into_messages);
        messages.chain(indexes.map(|()| None)).chain(seek_messages)
    }

    pub(crate) fn record_metrics(&mut self, now: Timestamp) {
        self.time_series.extend_last_sample(now);
        // The queue is incomplete during a seek, so the last sample is extended until the seek ends.
        if self.is_seeking() {
            return;
        }
        let stats = SubscriptionStats {
            backlog: MetricValue::Exact(self.queue.get_entries().len() as u64),
            backlog_bytes: Some(self.queue.get_byte_count()),
            oldest_publish_time: self.get_oldest_unacked().map(|message| message.get_publish_time()),
            leased_count: Some(self.queue.get_leased_count()),
            counters: self.counters,
            counters_missing: false,
        };
        self.time_series.record(now, stats);
    }
}
