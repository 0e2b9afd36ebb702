//! The broker's state, and the bookkeeping after every mutation: timers, metrics, notifications and the journal.

mod admin;
mod delivery;
mod history;
mod iam;
mod inspection;
mod jobs;
mod memory;
mod persistence;
mod redelivery;
mod reservation;
mod resource_lookup;
mod schemas;
mod seek;
mod snapshot;
mod staging;
mod undo;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use pubscope_model::{Code, ResourceKind, ResourceName, SignedDuration, Status, Timestamp};

use self::history::EventLog;
pub use self::jobs::JobId;
use self::jobs::{Job, Jobs};
use self::memory::MemoryAccount;
pub use self::redelivery::RedeliverySource;
use self::schemas::SchemaRevision;
use self::snapshot::SnapshotState;
use self::staging::Staging;
use crate::Result;
use crate::id::InstanceId;
use crate::journal::{Journal, JournalEntry};
use crate::sequence_map::shrink_if_sparse;
use crate::slice_budget::JobStatus;
use crate::stored::MemoryTracker;
use crate::subscription::SubscriptionState;
use crate::topic::TopicState;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Timer {
    Subscription(InstanceId),
    Topic(String),
    Snapshot(String),
}

#[derive(Default)]
pub struct Broker {
    topics: BTreeMap<String, TopicState>,
    subscription_ids: BTreeMap<String, InstanceId>,
    subscriptions: BTreeMap<InstanceId, SubscriptionState>,
    snapshots: BTreeMap<String, SnapshotState>,
    /// Each schema's revisions, oldest first.
    schemas: BTreeMap<String, Vec<SchemaRevision>>,
    /// IAM policies by resource name. They are stored, not enforced.
    policies: BTreeMap<String, serde_json::Value>,
    timers: BTreeSet<(Timestamp, Timer)>,
    last_id: InstanceId,
    last_sequence_number: u64,
    last_publish_time: Timestamp,
    memory_tracker: Arc<MemoryTracker>,
    memory: MemoryAccount,
    journal: Journal,
    event_log: EventLog,
    staging: Staging,
    jobs: Jobs,
    subscriptions_to_notify: BTreeSet<InstanceId>,
    reconfigured_subscriptions: BTreeSet<InstanceId>,
}

fn create_not_found_error(kind: ResourceKind, name: &str) -> Status {
    match ResourceName::parse(kind, name) {
        Ok(ResourceName { project, id, .. }) => Status::new(
            Code::NotFound,
            format!("There is no {} \"{id}\" in project \"{project}\".", kind.get_singular_name()),
        ),
        Err(status) => status,
    }
}

fn ensure_name_available<T>(resources: &BTreeMap<String, T>, kind: ResourceKind, name: &str) -> Result<()> {
    let ResourceName { id, .. } = ResourceName::parse(kind, name)?;
    if resources.contains_key(name) {
        return Err(Status::new(
            Code::AlreadyExists,
            format!("A {} named \"{id}\" already exists.", kind.get_singular_name()),
        ));
    }
    Ok(())
}

/// Reschedules the timer if `new_deadline` is earlier than `current_deadline`. Timers are never postponed, because
/// firing early is harmless.
fn set_timer(
    timers: &mut BTreeSet<(Timestamp, Timer)>,
    current_deadline: &mut Option<Timestamp>,
    new_deadline: Option<Timestamp>,
    create_timer: impl Fn() -> Timer,
) {
    let Some(new_deadline) = new_deadline else { return };
    if current_deadline.is_none_or(|deadline| new_deadline < deadline) {
        if let Some(old_deadline) = current_deadline.replace(new_deadline) {
            timers.remove(&(old_deadline, create_timer()));
        }
        timers.insert((new_deadline, create_timer()));
    }
}

impl Broker {
    pub fn get_next_deadline(&self) -> Option<Timestamp> {
        self.timers.first().map(|(deadline, _)| *deadline)
    }

    /// Returns the subscriptions that were updated, detached or deleted since the last call.
    pub fn take_reconfigured_subscriptions(&mut self) -> BTreeSet<InstanceId> {
        std::mem::take(&mut self.reconfigured_subscriptions)
    }

    /// Returns the subscriptions that changed since the last call and may have messages to deliver.
    pub fn take_subscriptions_to_notify(&mut self) -> BTreeSet<InstanceId> {
        std::mem::take(&mut self.subscriptions_to_notify)
    }

    /// Runs the timers that are due at `now`: ack deadlines, backoffs, message retention and resource expiration.
    pub fn advance_time(&mut self, now: Timestamp) {
        self.jobs.start_slice();
        self.event_log.current_time = now;
        while self.get_next_deadline().is_some_and(|deadline| deadline <= now) {
            match self.timers.pop_first().map(|(_, timer)| timer) {
                Some(Timer::Subscription(id)) => self.process_subscription_timer(id, now),
                Some(Timer::Topic(name)) => self.process_topic_timer(&name, now),
                Some(Timer::Snapshot(name)) => self.remove_snapshot(&name),
                None => {}
            }
        }
    }

    fn process_subscription_timer(&mut self, id: InstanceId, now: Timestamp) {
        let Some(subscription) = self.subscriptions.get_mut(&id) else { return };
        subscription.timer_deadline = None;
        if subscription.get_expiration_time().is_some_and(|expiration_time| expiration_time <= now) {
            self.remove_subscription(id);
            return;
        }
        self.start_subscription_expiry(id, now);
    }

    fn start_subscription_expiry(&mut self, id: InstanceId, now: Timestamp) {
        if self.subscriptions.get(&id).is_some_and(|subscription| !subscription.has_expiry_job) {
            self.start_job(Job::ExpireSubscriptionMessages(id), now);
        }
    }

    fn expire_subscription_messages(&mut self, id: InstanceId, now: Timestamp) -> JobStatus {
        let topic = self.get_subscription_by_id(id).and_then(|config| self.topics.get(&config.topic));
        let topic_retention = topic.map_or(SignedDuration::ZERO, TopicState::get_retention);
        self.run_within_budget(id, now, |subscription, budget| {
            let status = subscription.expire_messages(topic_retention, now, budget);
            subscription.has_expiry_job = status == JobStatus::Unfinished;
            status
        })
    }

    /// Drops the topic's idle tails and expired messages, and sets its timer.
    fn process_topic_timer(&mut self, name: &str, now: Timestamp) {
        let Some(topic) = self.topics.get_mut(name) else { return };
        topic.timer_deadline.take_if(|deadline| *deadline <= now);
        if !topic.has_expiry_job && self.expire_topic_messages(name, now) == JobStatus::Unfinished {
            self.jobs.enqueue(Job::ExpireTopicMessages(name.into()));
        }
    }

    fn expire_topic_messages(&mut self, name: &str, now: Timestamp) -> JobStatus {
        let Some(topic) = self.topics.get_mut(name) else { return JobStatus::Finished };
        topic.remove_idle_tails(now);
        let expired_count = topic.count_expired(now);
        let removed_count = self.jobs.budget.spend_up_to(expired_count);
        let removed = topic.retained.drain(..removed_count);
        self.journal.extend(removed.map(|message| JournalEntry::AckState(topic.id, message.sequence_number, None)));
        topic.has_expiry_job = removed_count < expired_count;
        if topic.has_expiry_job {
            return JobStatus::Unfinished;
        }
        shrink_if_sparse(&mut topic.retained);
        let new_deadline = topic.get_next_deadline();
        set_timer(&mut self.timers, &mut topic.timer_deadline, new_deadline, || Timer::Topic(name.into()));
        JobStatus::Finished
    }

    fn allocate_id(&mut self) -> InstanceId {
        self.last_id += 1;
        self.last_id
    }

    pub fn get_subscription_id(&self, name: &str) -> Result<InstanceId> {
        self.subscription_ids.get(name).copied().ok_or_else(|| create_not_found_error(ResourceKind::Subscription, name))
    }

    fn get_subscription_state(&self, name: &str) -> Result<&SubscriptionState> {
        self.subscriptions
            .get(&self.get_subscription_id(name)?)
            .ok_or_else(|| create_not_found_error(ResourceKind::Subscription, name))
    }

    fn get_topic_state(&self, name: &str) -> Result<&TopicState> {
        self.topics.get(name).ok_or_else(|| create_not_found_error(ResourceKind::Topic, name))
    }

    /// Every mutation of a subscription's messages goes through this function, which then updates its metrics, memory
    /// usage, timer, journal entries and events. Returns `None` if the subscription does not exist.
    fn with_subscription_mut<T>(
        &mut self,
        id: InstanceId,
        now: Timestamp,
        mutate: impl FnOnce(&mut SubscriptionState) -> T,
    ) -> Option<T> {
        let old_usage = self.subscriptions.get(&id)?.counted_usage;
        let mut allowance = self.get_memory_allowance(old_usage);
        let subscription = self.subscriptions.get_mut(&id)?;
        allowance.can_dead_letter &=
            subscription.config.get_dead_letter_topic().is_some_and(|topic| self.topics.contains_key(topic));
        subscription.set_allowance(allowance);
        let result = mutate(subscription);
        subscription.record_metrics(now);
        subscription.counted_usage = subscription.get_memory_usage();
        self.memory.subscriptions.replace_term(old_usage, subscription.counted_usage);
        if subscription.queue.may_have_ready() && !subscription.is_seeking() {
            self.subscriptions_to_notify.insert(id);
        }
        let retention =
            self.topics.get(&subscription.config.topic).map_or(SignedDuration::ZERO, TopicState::get_retention);
        let new_deadline = subscription.get_next_deadline(retention).filter(|_| !subscription.has_expiry_job);
        set_timer(&mut self.timers, &mut subscription.timer_deadline, new_deadline, || Timer::Subscription(id));
        if let Some(changes) = &mut subscription.ack_state_changes {
            let create_entry = |(sequence_number, ack_state)| JournalEntry::AckState(id, sequence_number, ack_state);
            self.journal.extend(changes.drain(..).map(create_entry));
        }
        self.event_log.emit_changes(id, std::mem::take(&mut subscription.change_log.ranges));
        if !subscription.dead_letters.is_empty() {
            let dead_letters = std::mem::take(&mut subscription.dead_letters);
            let config = subscription.config.clone();
            self.forward_dead_letters(id, &config, dead_letters, now);
        }
        Some(result)
    }
}
