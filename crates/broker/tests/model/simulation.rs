//! Runs each step on the broker and on the model, and checks that they agree.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use proptest::sample::Index;
use pubscope_broker::{AckAction, Broker, PersistedState, PullOptions, RejectedAckIds, WriteOutcome};
use pubscope_history::{Recorder, ScanCache};
use pubscope_inspection::{DeliveryOutcome, HistoryQuery, MetricValue, RedeliverRequest, SubscriptionStats};
use pubscope_model::api::{CreateSnapshotRequest, SeekTarget};
use pubscope_model::{Message, SignedDuration, Subscription, Timestamp, Topic, dead_letter};
use serde_json::json;

use crate::history::{HistoryModel, Outcome, OutcomeState};
use crate::store::FakeStore;
use crate::subscription::*;

pub const TOPIC: &str = "projects/p/topics/orders";
const DEAD_LETTER_TOPIC: &str = "projects/p/topics/dead";
const DEAD_LETTER_SUBSCRIPTION: &str = "projects/p/subscriptions/dead";
const SNAPSHOT: &str = "projects/p/snapshots/saved";
/// Small enough that most seeks, deletions and expiries take several slices.
const SLICE_SIZE: usize = 3;
const HISTORY_LIMIT_BYTES: usize = 100_000_000;

#[derive(Clone, Debug)]
pub enum Step {
    Publish {
        ordering_key: &'static str,
        is_red: bool,
    },
    Pull(usize),
    Ack(Index),
    StaleAck(Index),
    Nack(Index),
    /// Redelivers one of the messages that the history holds.
    Redeliver(Index),
    /// Pulls and nacks several times, which drives messages to the dead-letter topic.
    FailRepeatedly,
    Wait(i64),
    CreateSnapshot,
    SeekToSnapshot,
    /// Seeks to this many seconds ago. With 0 it is a purge.
    SeekToTime(i64),
    /// Deletes the subscription and creates it again.
    Recreate,
    /// The store writes its queue, and accepts or rejects the staged messages in it.
    Flush(WriteOutcome),
    Restart,
    /// Restarts while the deletion of the subscription is unfinished, and creates it again.
    CrashDuringDelete,
}

/// A publish that the store has not resolved.
struct StagedPublish {
    sequence_number: u64,
    metadata: MessageMetadata,
    /// The indexes of the subscriptions that have existed since it was staged.
    subscriptions: BTreeSet<usize>,
}

pub struct Simulation {
    pub broker: Broker,
    pub store: FakeStore,
    pub now: Timestamp,
    pub models: Vec<SubscriptionModel>,
    staged_publishes: Vec<StagedPublish>,
    snapshot: Option<BTreeMap<u64, MessageMetadata>>,
    /// `None` if the topic has no retention.
    topic_retained: Option<BTreeMap<u64, MessageMetadata>>,
    /// The source subscription and the payload of each dead letter that is staged, and of each that was written.
    staged_dead_letters: Vec<(String, String)>,
    dead_letters: Vec<(String, String)>,
    payloads: BTreeMap<u64, String>,
    recorder: Recorder,
    /// The messages that were written since the last restart.
    recorded_messages: Vec<(u64, MessageMetadata)>,
    /// The index and the history of each subscription that was deleted, oldest first.
    deleted_histories: Vec<(usize, HistoryModel)>,
}

pub fn get_subscription_name(index: usize) -> String {
    format!("projects/p/subscriptions/workers-{index}")
}

fn build_config(index: usize, settings: Settings) -> Subscription {
    let retry_policy = json!({ "minimumBackoff": MIN_BACKOFF, "maximumBackoff": MAX_BACKOFF });
    let dead_letter_policy = json!({ "deadLetterTopic": DEAD_LETTER_TOPIC, "maxDeliveryAttempts": MAX_ATTEMPTS });
    let config = json!({
        "name": get_subscription_name(index),
        "topic": TOPIC,
        "ackDeadlineSeconds": ACK_DEADLINE.as_seconds(),
        "enableMessageOrdering": settings.is_ordered,
        "enableExactlyOnceDelivery": settings.is_exactly_once,
        "retainAckedMessages": settings.retains_acked,
        "filter": if settings.accepts_only_red { r#"attributes.color = "red""# } else { "" },
        "retryPolicy": settings.has_retry_policy.then_some(retry_policy),
        "deadLetterPolicy": settings.has_dead_letter_policy.then_some(dead_letter_policy),
    });
    serde_json::from_value(config).unwrap()
}

fn restore_broker(persisted: PersistedState, now: Timestamp) -> Broker {
    Broker::restore(persisted, now).unwrap().with_staging().with_slice_size(SLICE_SIZE).with_history()
}

/// Returns each unacked message with its next delivery attempt.
fn browse_backlog(broker: &Broker, subscription: &str) -> Vec<(Message, u32)> {
    broker
        .browse_backlog(subscription, None)
        .unwrap()
        .messages
        .into_iter()
        .map(|peeked| (Message::clone(&peeked.message), peeked.attempt.unwrap()))
        .collect()
}

impl Simulation {
    pub fn new(all_settings: &[Settings], has_topic_retention: bool) -> Self {
        let now = Timestamp::from_millis(1_800_000_000_000);
        let mut broker = restore_broker(PersistedState::default(), now);
        let message_retention_duration = has_topic_retention.then_some(SignedDuration::from_days(1));
        broker.create_topic(Topic { message_retention_duration, ..Topic::new(TOPIC) }).unwrap();
        broker.create_topic(Topic::new(DEAD_LETTER_TOPIC)).unwrap();
        broker.create_subscription(Subscription::new(DEAD_LETTER_SUBSCRIPTION, DEAD_LETTER_TOPIC), now).unwrap();
        for (index, settings) in all_settings.iter().enumerate() {
            broker.create_subscription(build_config(index, *settings), now).unwrap();
        }
        Self {
            broker,
            store: FakeStore::default(),
            now,
            models: all_settings.iter().map(|&settings| SubscriptionModel { settings, ..Default::default() }).collect(),
            staged_publishes: Vec::new(),
            snapshot: None,
            topic_retained: has_topic_retention.then(BTreeMap::new),
            staged_dead_letters: Vec::new(),
            dead_letters: Vec::new(),
            payloads: BTreeMap::new(),
            recorder: Recorder::new(HISTORY_LIMIT_BYTES, now),
            recorded_messages: Vec::new(),
            deleted_histories: Vec::new(),
        }
    }

    /// Runs `step` on the subscription at `index`. With `is_contended`, a publish comes between the slices of its job.
    pub fn run_step(&mut self, index: usize, step: Step, is_contended: bool) {
        let elapsed = match step {
            Step::Wait(seconds) => SignedDuration::from_seconds(seconds),
            _ => SignedDuration::from_millis(1),
        };
        self.advance_clock(elapsed);
        let leased = self.models[index].list_leased();
        match step {
            Step::Publish { ordering_key, is_red } => self.publish_message(ordering_key, is_red),
            Step::Pull(max_messages) => {
                self.pull_messages(index, max_messages);
            }
            Step::Ack(choice) if !leased.is_empty() => self.ack_message(index, *choice.get(&leased)),
            Step::Nack(choice) if !leased.is_empty() => self.nack_message(index, *choice.get(&leased)),
            Step::StaleAck(choice) if !self.models[index].stale_ack_ids.is_empty() => {
                self.send_stale_ack(index, choice)
            }
            Step::Redeliver(choice) if !self.recorded_messages.is_empty() => self.redeliver_message(index, choice),
            Step::FailRepeatedly => self.fail_repeatedly(index),
            Step::CreateSnapshot => self.create_snapshot(index),
            Step::SeekToSnapshot if self.snapshot.is_some() => {
                self.broker
                    .seek(&get_subscription_name(index), &SeekTarget::Snapshot(SNAPSHOT.into()), self.now)
                    .unwrap();
                self.models[index].seek_to(self.snapshot.clone().unwrap());
            }
            Step::SeekToTime(seconds) => self.seek_to_time(index, self.now - SignedDuration::from_seconds(seconds)),
            Step::Recreate => self.recreate_subscription(index, |_| {}),
            Step::CrashDuringDelete => self.recreate_subscription(index, Self::restart_broker),
            Step::Flush(outcome) => self.flush_store(outcome),
            Step::Restart => self.restart_broker(),
            _ => {}
        }
        if is_contended && self.broker.has_jobs() {
            self.publish_message("a", true);
            self.flush_store(WriteOutcome::Written);
        }
        self.finish_jobs();
    }

    fn finish_jobs(&mut self) {
        while self.broker.has_jobs() {
            self.broker.run_job_slice(self.now);
        }
    }

    fn advance_clock(&mut self, duration: SignedDuration) {
        self.now = self.now + duration;
        self.broker.advance_time(self.now);
        self.finish_jobs();
        for index in 0..self.models.len() {
            self.record_failures(index, |model, now| model.expire_leases(now));
        }
    }

    /// Runs `fail` on a model, and records the dead letters that this stages.
    fn record_failures(&mut self, index: usize, fail: impl FnOnce(&mut SubscriptionModel, Timestamp)) {
        let old_count = self.models[index].staged_dead_letters.len();
        fail(&mut self.models[index], self.now);
        for sequence_number in &self.models[index].staged_dead_letters[old_count..] {
            self.staged_dead_letters.push((get_subscription_name(index), self.payloads[sequence_number].clone()));
        }
    }

    fn publish_message(&mut self, ordering_key: &'static str, is_red: bool) {
        let payload = format!("payload {}", self.payloads.len());
        let color = if is_red { "red" } else { "blue" };
        let message = Message::new(payload.clone()).with_ordering_key(ordering_key).with_attribute("color", color);
        let metadata =
            MessageMetadata { ordering_key, is_red, size: message.get_size_bytes() as u64, publish_time: self.now };
        let sequence_number = self.broker.publish(TOPIC, vec![message], self.now).unwrap()[0].parse().unwrap();
        assert_eq!(
            self.payloads.insert(sequence_number, payload),
            None,
            "message id {sequence_number} was assigned twice"
        );
        self.staged_publishes.push(StagedPublish {
            sequence_number,
            metadata,
            subscriptions: (0..self.models.len()).collect(),
        });
    }

    pub fn pull_messages(&mut self, index: usize, max_messages: usize) -> usize {
        let id = self.broker.get_subscription_id(&get_subscription_name(index)).unwrap();
        let batch = self.broker.pull(id, &PullOptions::new(max_messages, "test".into()), self.now);
        let model = &mut self.models[index];
        let mut batch_numbers = Vec::new();
        for received in &batch {
            let sequence_number = received.message.sequence_number;
            assert!(
                model.unacked.contains_key(&sequence_number),
                "{sequence_number} is acked, filtered, rejected or not yet written"
            );
            assert_eq!(received.message.data, self.payloads[&sequence_number]);
            let earlier: Vec<u64> =
                model.list_key_group(sequence_number).into_iter().filter(|other| *other < sequence_number).collect();
            let continues_batch = !earlier.is_empty() && earlier.iter().all(|other| batch_numbers.contains(other));
            assert!(model.is_ready(sequence_number, self.now), "{sequence_number} is leased, acked or in backoff");
            assert!(
                continues_batch || model.is_deliverable(sequence_number, self.now),
                "{sequence_number} is out of order"
            );
            let has_attempt = model.settings.has_dead_letter_policy;
            let entry = model.get_entry_mut(sequence_number);
            assert_eq!(received.delivery_attempt, has_attempt.then_some(entry.failure_count + 1));
            entry.state = DeliveryState::Leased { ack_id: received.ack_id.clone(), deadline: self.now + ACK_DEADLINE };
            model.history.start_attempt(sequence_number);
            batch_numbers.push(sequence_number);
        }
        let has_deliverable =
            model.unacked.keys().any(|sequence_number| model.is_deliverable(*sequence_number, self.now));
        assert!(batch.len() == max_messages || !has_deliverable, "a deliverable message was not delivered");
        model.delivered_count += batch.len() as u64;
        batch.len()
    }

    fn get_ack_id(&self, index: usize, sequence_number: u64) -> String {
        let DeliveryState::Leased { ack_id, .. } = &self.models[index].unacked[&sequence_number].state else {
            panic!("not leased")
        };
        ack_id.clone()
    }

    fn apply_ack_action(&mut self, index: usize, ack_id: &str, action: AckAction) -> RejectedAckIds {
        self.broker.apply_ack_action(&get_subscription_name(index), &[ack_id], action, self.now).unwrap()
    }

    pub fn ack_message(&mut self, index: usize, sequence_number: u64) {
        let ack_id = self.get_ack_id(index, sequence_number);
        let rejected = self.apply_ack_action(index, &ack_id, AckAction::Ack);
        let model = &mut self.models[index];
        if model.settings.is_exactly_once && !model.is_first_of_key(sequence_number) {
            assert_eq!(rejected, RejectedAckIds { unordered: vec![ack_id], stale: Vec::new() });
            return;
        }
        model.ack_message(sequence_number);
        assert_eq!(rejected, RejectedAckIds::default());
        if model.settings.is_exactly_once {
            assert_eq!(
                self.apply_ack_action(index, &ack_id, AckAction::Ack),
                RejectedAckIds::default(),
                "a repeated ack succeeds"
            );
        }
    }

    /// A stale ack is rejected with exactly-once delivery. Otherwise it is applied, unless it would violate key order.
    fn send_stale_ack(&mut self, index: usize, choice: Index) {
        let (sequence_number, ack_id) = choice.get(&self.models[index].stale_ack_ids).clone();
        let rejected = self.apply_ack_action(index, &ack_id, AckAction::Ack);
        let model = &mut self.models[index];
        let expected_stale = if model.settings.is_exactly_once { vec![ack_id] } else { Vec::new() };
        assert_eq!(rejected.stale, expected_stale);
        if !model.settings.is_exactly_once
            && model.unacked.contains_key(&sequence_number)
            && model.is_first_of_key(sequence_number)
        {
            model.ack_message(sequence_number);
        }
    }

    fn nack_message(&mut self, index: usize, sequence_number: u64) {
        let ack_id = self.get_ack_id(index, sequence_number);
        assert_eq!(
            self.apply_ack_action(index, &ack_id, AckAction::Fail(DeliveryOutcome::Nacked)),
            RejectedAckIds::default()
        );
        self.record_failures(index, |model, now| model.fail_message(sequence_number, DeliveryOutcome::Nacked, now));
    }

    fn redeliver_message(&mut self, index: usize, choice: Index) {
        let (sequence_number, metadata) = *choice.get(&self.recorded_messages);
        let request = RedeliverRequest {
            subscription: get_subscription_name(index),
            message_id: sequence_number.to_string(),
            publish_time: metadata.publish_time,
        };
        let source = self.recorder.find_redelivery_source(&request);
        let outcome = self.broker.redeliver_message(&request, source, self.now).ok();
        assert_eq!(outcome, self.models[index].redeliver_message(sequence_number, metadata, self.now));
    }

    fn fail_repeatedly(&mut self, index: usize) {
        for _ in 0..MAX_ATTEMPTS {
            self.advance_clock(MAX_BACKOFF);
            self.pull_messages(index, 10);
            while let Some(sequence_number) = self.models[index].list_leased().first() {
                self.nack_message(index, *sequence_number);
            }
        }
    }

    fn create_snapshot(&mut self, index: usize) {
        let unacked = self.models[index]
            .unacked
            .iter()
            .map(|(sequence_number, entry)| (*sequence_number, entry.metadata))
            .collect();
        let had_snapshot = self.snapshot.replace(unacked).is_some();
        let was_deleted = self.broker.delete_snapshot(SNAPSHOT).is_ok();
        assert_eq!(was_deleted, had_snapshot);
        let request = CreateSnapshotRequest { subscription: get_subscription_name(index), ..Default::default() };
        self.broker.create_snapshot(SNAPSHOT, request, self.now).unwrap();
    }

    fn seek_to_time(&mut self, index: usize, time: Timestamp) {
        self.broker.seek(&get_subscription_name(index), &SeekTarget::Time(time), self.now).unwrap();
        let mut unacked = self.models[index].list_all_messages();
        unacked.extend(self.topic_retained.clone().unwrap_or_default());
        unacked.retain(|_, metadata| metadata.publish_time >= time);
        self.models[index].seek_to(unacked);
    }

    fn recreate_subscription(&mut self, index: usize, run_after_delete: impl FnOnce(&mut Self)) {
        self.broker.delete_subscription(&get_subscription_name(index)).unwrap();
        let settings = self.models[index].settings;
        let mut deleted =
            std::mem::replace(&mut self.models[index], SubscriptionModel { settings, ..Default::default() });
        deleted.remove_backlog(OutcomeState::SubscriptionRemoved);
        self.deleted_histories.push((index, deleted.history));
        for staged in &mut self.staged_publishes {
            staged.subscriptions.remove(&index);
        }
        run_after_delete(self);
        self.broker.create_subscription(build_config(index, settings), self.now).unwrap();
    }

    pub fn flush_store(&mut self, outcome: WriteOutcome) {
        self.store.queue.extend(self.broker.take_journal());
        if let Some(last_sequence_number) = self.store.flush_queue(outcome) {
            self.broker.resolve_staged_messages(last_sequence_number, outcome, self.now);
        }
        self.store.queue.extend(self.broker.take_journal());
        self.store.flush_queue(outcome);

        let is_written = outcome == WriteOutcome::Written;
        for StagedPublish { sequence_number, metadata, subscriptions } in
            self.staged_publishes.drain(..).filter(|_| is_written)
        {
            for index in subscriptions {
                self.models[index].receive_message(sequence_number, metadata);
            }
            self.recorded_messages.push((sequence_number, metadata));
            for messages in self.snapshot.iter_mut().chain(&mut self.topic_retained) {
                messages.insert(sequence_number, metadata);
            }
        }
        for model in &mut self.models {
            model.resolve_dead_letters(is_written, self.now);
        }
        self.dead_letters.extend(self.staged_dead_letters.drain(..).filter(|_| is_written));
    }

    fn restart_broker(&mut self) {
        self.flush_store(WriteOutcome::Written);
        self.broker = restore_broker(self.store.persisted.clone(), self.now);
        self.recorder = Recorder::new(HISTORY_LIMIT_BYTES, self.now);
        self.recorded_messages.clear();
        for model in &mut self.models {
            model.handle_restart();
        }
    }

    pub fn get_stats(&mut self, subscription: &str) -> SubscriptionStats {
        let series = self.broker.get_series(subscription, self.now, self.now).unwrap();
        series.samples.last().unwrap().stats
    }

    /// Checks each subscription's metrics and backlog, and the dead letters.
    pub fn check_state(&mut self) {
        for index in 0..self.models.len() {
            let name = get_subscription_name(index);
            let stats = self.get_stats(&name);
            let model = &self.models[index];
            assert_eq!(stats.backlog, MetricValue::Exact(model.unacked.len() as u64));
            assert_eq!(stats.backlog_bytes, Some(model.unacked.values().map(|entry| entry.metadata.size).sum()));
            assert_eq!(stats.leased_count, Some(model.list_leased().len() as u64));
            assert_eq!(stats.counters.delivered, model.delivered_count);
            let backlog = browse_backlog(&self.broker, &name).into_iter();
            let attempts = backlog.map(|(message, attempt)| (message.message_id.parse().unwrap(), attempt));
            assert_eq!(attempts.collect::<BTreeSet<_>>(), model.list_attempts());
        }
        let describe_dead_letter = |(message, _): (Message, u32)| {
            (dead_letter::get_source_subscription(&message).unwrap(), String::from_utf8(message.data.into()).unwrap())
        };
        let backlog = browse_backlog(&self.broker, DEAD_LETTER_SUBSCRIPTION);
        let mut dead_letters: Vec<_> = backlog.into_iter().map(describe_dead_letter).collect();
        dead_letters.sort();
        self.dead_letters.sort();
        assert_eq!(dead_letters, self.dead_letters);
    }

    /// Checks that the history has exactly the written messages, each with the model's outcome on each subscription.
    pub fn check_history(&mut self) {
        self.recorder.apply_events(self.broker.take_history_events());
        let query = HistoryQuery { topic: Some(TOPIC.into()), limit: usize::MAX, ..HistoryQuery::default() };
        let mut scan = ScanCache::default().take_search_scan("").unwrap();
        self.recorder.start_query(&query, &mut scan);
        let page = self.recorder.build_page(&query, &scan, &Arc::clone);
        assert_eq!(page.messages.len(), self.recorded_messages.len());
        for (recorded, (sequence_number, _)) in page.messages.iter().rev().zip(&self.recorded_messages) {
            assert_eq!(recorded.message.data, self.payloads[sequence_number]);
            for (index, model) in self.models.iter().enumerate() {
                let name = get_subscription_name(index);
                let records = recorded.record.subscriptions.iter().filter(|record| *record.subscription == name);
                let deleted = self.deleted_histories.iter().filter(|(deleted_index, _)| *deleted_index == index);
                let histories = deleted.map(|(_, history)| history).chain([&model.history]);
                let expected: Vec<_> = histories.filter_map(|history| history.get_outcome(*sequence_number)).collect();
                assert_eq!(records.map(Outcome::from).collect::<Vec<_>>(), expected, "{sequence_number} on {name}");
                let is_late = recorded.record.late_subscriptions.contains(&name.into());
                assert_eq!(is_late, model.history.get_outcome(*sequence_number).is_none());
            }
        }
    }

    /// Deletes every resource, and flushes the store.
    pub fn delete_all_resources(&mut self) {
        self.broker.reset();
        self.finish_jobs();
        self.flush_store(WriteOutcome::Written);
    }
}
