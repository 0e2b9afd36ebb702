//! Restoring the broker from a store, and journaling its resources.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use pubscope_model::{Message, ResourceKind, ResourceName, Timestamp};

use super::jobs::Job;
use super::schemas::SchemaRevision;
use super::snapshot::SnapshotState;
use super::{Broker, Timer};
use crate::Result;
use crate::id::InstanceId;
use crate::journal::{Journal, JournalEntry, PersistedState, Resource, ResourceRecord};
use crate::stored::{MemoryTracker, MessageRef};
use crate::subscription::SubscriptionState;
use crate::topic::TopicState;

impl Broker {
    /// Creates a broker from `persisted`. It journals every later change for [`Broker::take_journal`].
    pub fn restore(persisted: PersistedState, now: Timestamp) -> Result<Self> {
        let memory_tracker = Arc::new(MemoryTracker::with_freed_tracking());
        let last_publish_time =
            persisted.messages.values().next_back().map(Message::get_publish_time).unwrap_or_default();
        let messages: HashMap<u64, MessageRef> = persisted
            .messages
            .into_iter()
            .map(|(sequence_number, message)| (sequence_number, memory_tracker.store_message(sequence_number, message)))
            .collect();
        let iter_owned_messages = |id: InstanceId| {
            let ack_states = persisted.ack_states.range((id, 0)..=(id, u64::MAX));
            ack_states.filter_map(|((_, sequence_number), ack_state)| {
                Some((messages.get(sequence_number)?.clone(), *ack_state))
            })
        };
        let (last_id, last_sequence_number) = persisted.id_counters;
        let journal = Journal::new_enabled();
        let mut broker =
            Self { memory_tracker, last_id, last_sequence_number, last_publish_time, journal, ..Self::default() };
        // Topics are restored first, because subscriptions and snapshots attach to them.
        let mut records: Vec<_> = persisted.resources.into_iter().collect();
        records.sort_by_key(|(_, record)| !matches!(record.resource, Resource::Topic(..)));
        let owner_ids: HashSet<InstanceId> =
            records.iter().filter_map(|(_, record)| record.resource.get_id()).collect();
        for (name, ResourceRecord { resource, policy }) in records {
            if let Some(policy) = policy {
                broker.policies.insert(name.clone(), policy);
            }
            match resource {
                Resource::Topic(id, config) => {
                    let retained = iter_owned_messages(id).map(|(message, _)| message).collect();
                    let topic = TopicState { retained, timer_deadline: Some(now), ..TopicState::new(id, config) };
                    broker.topics.insert(name.clone(), topic);
                    broker.timers.insert((now, Timer::Topic(name)));
                }
                Resource::Subscription(id, config) => {
                    let mut subscription = SubscriptionState::new(id, *config, now);
                    for (message, ack_state) in iter_owned_messages(id) {
                        subscription.insert_message(message, ack_state);
                    }
                    broker.add_subscription(subscription, now);
                }
                Resource::Snapshot(id, config) => {
                    let messages = iter_owned_messages(id).map(|(message, _)| message).collect();
                    broker.add_snapshot(SnapshotState { id, config, messages });
                }
                Resource::Schema(revisions) => {
                    let revisions = revisions.into_iter().map(SchemaRevision::compile).collect::<Result<_>>()?;
                    broker.schemas.insert(name, revisions);
                }
            }
        }
        // A crash during a job leaves ack states with no owner or no message, and messages with no ack state.
        let is_orphan = |(owner_id, sequence_number): &(InstanceId, u64)| {
            !owner_ids.contains(owner_id) || !messages.contains_key(sequence_number)
        };
        let orphan_keys: Vec<(InstanceId, u64)> = persisted.ack_states.into_keys().filter(is_orphan).collect();
        let mut orphan_messages: Vec<MessageRef> =
            messages.into_values().filter(|message| Arc::strong_count(message) == 1).collect();
        orphan_messages.sort_unstable_by_key(|message| message.sequence_number);
        if !orphan_keys.is_empty() || !orphan_messages.is_empty() {
            let ack_state_removals = orphan_keys
                .into_iter()
                .map(|(owner_id, sequence_number)| Some(JournalEntry::AckState(owner_id, sequence_number, None)));
            // Dropping the last reference to a message journals it as freed.
            let message_releases = orphan_messages.into_iter().map(|_| None);
            broker.jobs.enqueue(Job::Drain(Box::new(ack_state_removals.chain(message_releases))));
        }
        Ok(broker)
    }

    /// Returns the journal entries since the last call. A store must write them in order and atomically.
    pub fn take_journal(&mut self) -> Vec<JournalEntry> {
        self.journal
            .extend(self.memory_tracker.take_freed_sequence_numbers().into_iter().map(JournalEntry::MessageFreed));
        if self.journal.has_entries() {
            self.journal.extend([JournalEntry::IdCounters(self.last_id, self.last_sequence_number)]);
        }
        self.journal.take_entries()
    }

    pub(super) fn build_resource_record(&self, name: &str) -> Option<ResourceRecord> {
        let resource = match ResourceName::split(name)?.kind {
            ResourceKind::Topic => {
                let topic = self.topics.get(name)?;
                Resource::Topic(topic.id, topic.config.clone())
            }
            ResourceKind::Subscription => {
                let subscription = self.get_subscription_state(name).ok()?;
                Resource::Subscription(subscription.id, Box::new(subscription.config.clone()))
            }
            ResourceKind::Snapshot => {
                let snapshot = self.snapshots.get(name)?;
                Resource::Snapshot(snapshot.id, snapshot.config.clone())
            }
            ResourceKind::Schema => {
                let revisions = self.schemas.get(name)?;
                Resource::Schema(revisions.iter().map(|revision| revision.schema.clone()).collect())
            }
        };
        Some(ResourceRecord { resource, policy: self.policies.get(name).cloned() })
    }

    /// Returns the size of the resource `name` as it is stored, or 0 if there is none.
    pub fn get_record_bytes(&self, name: &str) -> usize {
        self.build_resource_record(name)
            .and_then(|record| serde_json::to_vec(&record).ok())
            .map_or(0, |json| json.len())
    }

    pub(super) fn journal_resource(&mut self, name: &str) {
        if self.journal.is_enabled() {
            self.journal.extend([JournalEntry::Resource(name.into(), self.build_resource_record(name).map(Box::new))]);
        }
    }
}
