//! The journal: the entries that a store must write so that the broker can be restored.
//!
//! Leases, counters and time series are not persisted: after a restart every unacked message is deliverable.

use std::collections::BTreeMap;
use std::sync::Arc;

use pubscope_model::{Message, Schema, Snapshot, Subscription, Topic};
use serde::{Deserialize, Serialize};

use crate::event::BatchOrigin;
use crate::id::InstanceId;
use crate::stored::MessageRef;

/// The state of a message in its owner, which is a subscription, a snapshot or a topic.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AckState {
    Unacked { failure_count: u32 },
    Acked,
}

impl AckState {
    pub const UNDELIVERED: Self = Self::Unacked { failure_count: 0 };
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ResourceRecord {
    pub(crate) resource: Resource,
    pub(crate) policy: Option<serde_json::Value>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Resource {
    Topic(InstanceId, Topic),
    Subscription(InstanceId, Box<Subscription>),
    Snapshot(InstanceId, Snapshot),
    Schema(Vec<Schema>),
}

impl Resource {
    pub(crate) fn get_id(&self) -> Option<InstanceId> {
        match self {
            Self::Topic(id, _) | Self::Subscription(id, _) | Self::Snapshot(id, _) => Some(*id),
            Self::Schema(_) => None,
        }
    }
}

#[derive(Debug)]
pub enum JournalEntry {
    /// A resource's new state by name, or `None` if it is deleted.
    Resource(String, Option<Box<ResourceRecord>>),
    Message(MessageRef),
    /// The message with this sequence number is no longer referenced.
    MessageFreed(u64),
    /// An owner's id, a sequence number, and the message's new state in that owner, or `None` if it was removed.
    AckState(InstanceId, u64, Option<AckState>),
    /// Messages that a store may reject. Only a broker [with staging](crate::Broker::with_staging) journals these.
    Staged(Arc<StagedMessages>),
    /// The last resource id and the last sequence number that were allocated.
    IdCounters(InstanceId, u64),
}

/// The contents of a store: the result of applying every [`JournalEntry`] so far.
#[derive(Clone, Debug, Default)]
pub struct PersistedState {
    pub resources: BTreeMap<String, ResourceRecord>,
    pub messages: BTreeMap<u64, Message>,
    /// Keyed by owner id and sequence number.
    pub ack_states: BTreeMap<(InstanceId, u64), AckState>,
    /// See [`JournalEntry::IdCounters`].
    pub id_counters: (InstanceId, u64),
}

#[derive(Default)]
pub(crate) struct Journal {
    /// `None` if the journal is disabled.
    entries: Option<Vec<JournalEntry>>,
}

impl Journal {
    pub(crate) fn new_enabled() -> Self {
        Self { entries: Some(Vec::new()) }
    }

    pub(crate) fn is_enabled(&self) -> bool {
        self.entries.is_some()
    }

    pub(crate) fn has_entries(&self) -> bool {
        self.entries.as_ref().is_some_and(|entries| !entries.is_empty())
    }

    pub(crate) fn take_entries(&mut self) -> Vec<JournalEntry> {
        self.entries.as_mut().map(std::mem::take).unwrap_or_default()
    }

    pub(crate) fn extend(&mut self, new_entries: impl IntoIterator<Item = JournalEntry>) {
        if let Some(entries) = &mut self.entries {
            entries.extend(new_entries);
        }
    }
}

/// Messages that have their ids, and that the store may still reject.
#[derive(Debug)]
pub struct StagedMessages {
    pub(crate) messages: Vec<MessageRef>,
    pub(crate) origin: BatchOrigin,
    pub(crate) topic_name: String,
    pub(crate) topic_id: InstanceId,
    pub(crate) is_retained_by_topic: bool,
    pub(crate) subscriptions: Vec<InstanceId>,
    /// The broker's `last_id` at staging. A snapshot with a higher id has no entries in `ack_state_keys`.
    pub(crate) last_id: InstanceId,
    /// The owner id and sequence number of each ack state to write. Empty if the journal is disabled.
    pub(crate) ack_state_keys: Vec<(InstanceId, u64)>,
    pub(crate) dead_letter_source: Option<DeadLetterSource>,
}

/// The originals of dead letters. Their subscription keeps them until the copies are written.
#[derive(Debug)]
pub(crate) struct DeadLetterSource {
    pub subscription_id: InstanceId,
    /// Each message's sequence number and failure count.
    pub messages: Vec<(u64, u32)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WriteOutcome {
    Written,
    Rejected,
}

impl StagedMessages {
    pub fn get_last_sequence_number(&self) -> u64 {
        self.messages.last().map_or(0, |message| message.sequence_number)
    }

    pub(crate) fn iter_originals(&self) -> impl Iterator<Item = (InstanceId, u64, u32)> {
        self.dead_letter_source.iter().flat_map(|source| {
            let messages = source.messages.iter();
            messages.map(|(sequence_number, failure_count)| (source.subscription_id, *sequence_number, *failure_count))
        })
    }

    /// Returns the journal entries that a store must write atomically.
    pub fn iter_entries(&self) -> impl Iterator<Item = JournalEntry> {
        let messages = self.messages.iter().cloned().map(JournalEntry::Message);
        let ack_states = self.ack_state_keys.iter().map(|(owner_id, sequence_number)| {
            JournalEntry::AckState(*owner_id, *sequence_number, Some(AckState::UNDELIVERED))
        });
        let originals = self
            .iter_originals()
            .map(|(owner_id, sequence_number, _)| JournalEntry::AckState(owner_id, sequence_number, None));
        messages.chain(ack_states).chain(originals)
    }

    /// Returns the entries that revert [`StagedMessages::iter_changes`]. They have no effect if those were not written.
    pub fn iter_undo_entries(&self) -> impl Iterator<Item = JournalEntry> {
        let originals = self.iter_originals();
        let originals = originals.map(|(owner_id, sequence_number, failure_count)| {
            JournalEntry::AckState(owner_id, sequence_number, Some(AckState::Unacked { failure_count }))
        });
        let ack_states = self
            .ack_state_keys
            .iter()
            .map(|(owner_id, sequence_number)| JournalEntry::AckState(*owner_id, *sequence_number, None));
        let messages = self.messages.iter().map(|message| JournalEntry::MessageFreed(message.sequence_number));
        originals.chain(ack_states).chain(messages)
    }
}
