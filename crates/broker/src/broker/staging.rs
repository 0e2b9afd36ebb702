//! The two steps of accepting messages: staging assigns their ids and journals them, and fan-out makes them visible.
//!
//! With a store, fan-out waits until the write has succeeded. A rejected publish therefore has no effect, and no
//! consumer sees an id that could be assigned again after a crash.

use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;

use pubscope_model::{Message, Timestamp};

use super::Broker;
use crate::event::BatchOrigin;
use crate::id::InstanceId;
use crate::journal::{AckState, DeadLetterSource, JournalEntry, StagedMessages, WriteOutcome};
use crate::stored::MessageRef;
use crate::topic::TopicState;

#[derive(Default)]
pub(super) struct Staging {
    is_enabled: bool,
    /// Ordered by sequence number.
    queue: VecDeque<Arc<StagedMessages>>,
    /// The total length of the queue's `ack_state_keys`.
    pub ack_state_count: usize,
}

impl Broker {
    /// Makes published and dead-lettered messages wait for [`Broker::resolve_staged`]. They are journaled as
    /// [`JournalEntry::Staged`].
    pub fn with_staging(mut self) -> Self {
        self.staging.is_enabled = true;
        self
    }

    pub fn get_last_sequence_number(&self) -> u64 {
        self.last_sequence_number
    }

    /// Fans out or discards the staged messages up to `last_sequence_number`.
    pub fn resolve_staged_messages(&mut self, last_sequence_number: u64, outcome: WriteOutcome, now: Timestamp) {
        while let Some(staged) =
            self.staging.queue.pop_front_if(|staged| staged.get_last_sequence_number() <= last_sequence_number)
        {
            self.staging.ack_state_count -= staged.ack_state_keys.len();
            self.resolve_messages(&staged, outcome, now);
        }
    }

    pub(super) fn has_staged_dead_letter(&self, subscription_id: InstanceId, sequence_number: u64) -> bool {
        let mut originals = self.staging.queue.iter().flat_map(|staged| staged.iter_originals());
        originals.any(|(id, number, _)| id == subscription_id && number == sequence_number)
    }

    fn assign_id(&mut self, mut message: Message) -> MessageRef {
        self.last_sequence_number += 1;
        message.message_id = itoa::Buffer::new().format(self.last_sequence_number).into();
        message.publish_time = Some(self.last_publish_time);
        self.memory_tracker.store_message(self.last_sequence_number, message)
    }

    /// Accepts `messages` for the topic `topic_name`, and returns their ids.
    pub(super) fn stage_messages(
        &mut self,
        topic_name: &str,
        messages: Vec<Message>,
        origin: BatchOrigin,
        dead_letter_source: Option<DeadLetterSource>,
        now: Timestamp,
    ) -> Vec<String> {
        // Retention and seek require publish times to be monotonic in the ids, even if the system clock goes backwards.
        self.last_publish_time = self.last_publish_time.max(now);
        let messages: Vec<MessageRef> = messages.into_iter().map(|message| self.assign_id(message)).collect();
        let message_ids = messages.iter().map(|message| message.message_id.clone()).collect();
        let Some(topic) = self.topics.get(topic_name) else { return Vec::new() };
        let staged = StagedMessages {
            topic_name: topic_name.into(),
            topic_id: topic.id,
            is_retained_by_topic: topic.config.message_retention_duration.is_some(),
            subscriptions: topic.subscriptions.iter().copied().collect(),
            last_id: self.last_id,
            ack_state_keys: if self.journal.is_enabled() {
                self.list_ack_state_keys(topic, &messages)
            } else {
                Vec::new()
            },
            messages,
            origin,
            dead_letter_source,
        };
        if self.staging.is_enabled {
            let staged = Arc::new(staged);
            self.staging.ack_state_count += staged.ack_state_keys.len();
            self.staging.queue.push_back(staged.clone());
            self.journal.extend([JournalEntry::Staged(staged)]);
        } else {
            self.journal.extend(staged.iter_entries());
            self.resolve_messages(&staged, WriteOutcome::Written, now);
        }
        message_ids
    }

    fn list_ack_state_keys(&self, topic: &TopicState, messages: &[MessageRef]) -> Vec<(InstanceId, u64)> {
        let mut ack_state_keys = Vec::new();
        let snapshots = topic.snapshots.iter().filter_map(|name| self.snapshots.get(name));
        let snapshot_ids = snapshots.filter(|snapshot| !snapshot.is_undo()).map(|snapshot| snapshot.id);
        let retaining_topic_id = topic.config.message_retention_duration.map(|_| topic.id);
        for owner_id in snapshot_ids.chain(retaining_topic_id) {
            ack_state_keys.extend(messages.iter().map(|message| (owner_id, message.sequence_number)));
        }
        for subscription in topic.subscriptions.iter().filter_map(|id| self.subscriptions.get(id)) {
            let matching = messages.iter().filter(|message| subscription.matches_filter(message));
            ack_state_keys.extend(matching.map(|message| (subscription.id, message.sequence_number)));
        }
        ack_state_keys
    }

    fn resolve_messages(&mut self, staged: &StagedMessages, outcome: WriteOutcome, now: Timestamp) {
        if outcome == WriteOutcome::Written {
            self.emit_published(staged);
            self.fan_out(staged, now);
        }
        if let Some(source) = &staged.dead_letter_source {
            self.with_subscription_mut(source.subscription_id, now, |subscription| {
                for ((sequence_number, failure_count), copy) in source.messages.iter().zip(&staged.messages) {
                    let copy_number = copy.sequence_number;
                    subscription.resolve_dead_letter(*sequence_number, *failure_count, copy_number, outcome, now);
                }
            });
        }
    }

    fn fan_out(&mut self, staged: &StagedMessages, now: Timestamp) {
        let mut owner_ids = self.add_to_topic_and_snapshots(staged, now);
        for id in &staged.subscriptions {
            if self.get_subscription_by_id(*id).is_some_and(|config| !config.detached) {
                self.with_subscription_mut(*id, now, |subscription| subscription.enqueue_messages(&staged.messages));
                owner_ids.insert(*id);
            }
        }
        // The other owners were deleted or detached after staging.
        let stale_keys = staged.ack_state_keys.iter().filter(|(owner_id, _)| !owner_ids.contains(owner_id));
        self.journal.extend(
            stale_keys.map(|(owner_id, sequence_number)| JournalEntry::AckState(*owner_id, *sequence_number, None)),
        );
    }

    /// Returns the ids of the topic and snapshots that now reference the messages.
    fn add_to_topic_and_snapshots(&mut self, staged: &StagedMessages, now: Timestamp) -> BTreeSet<InstanceId> {
        let mut owner_ids = BTreeSet::new();
        let Some(topic) = self.topics.get_mut(&staged.topic_name).filter(|topic| topic.id == staged.topic_id) else {
            return owner_ids;
        };
        topic.push_to_tails(&staged.messages);
        for name in &topic.snapshots {
            let Some(snapshot) = self.snapshots.get_mut(name).filter(|snapshot| !snapshot.is_undo()) else { continue };
            snapshot.messages.extend_from_slice(&staged.messages);
            self.memory.snapshot_message_count += staged.messages.len();
            owner_ids.insert(snapshot.id);
            if snapshot.id > staged.last_id {
                let sequence_numbers = staged.messages.iter().map(|message| message.sequence_number);
                self.journal.extend(sequence_numbers.map(|sequence_number| {
                    JournalEntry::AckState(snapshot.id, sequence_number, Some(AckState::UNDELIVERED))
                }));
            }
        }
        if staged.is_retained_by_topic {
            topic.retained.extend(staged.messages.iter().cloned());
            owner_ids.insert(topic.id);
            self.process_topic_timer(&staged.topic_name, now);
        } else if staged.subscriptions.is_empty() && owner_ids.is_empty() {
            topic.discarded_count += staged.messages.len() as u64;
        }
        owner_ids
    }
}
