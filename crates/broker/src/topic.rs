//! The state of one topic: its subscriptions, snapshots, tails and retained messages.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use pubscope_inspection::READER_IDLE_TIMEOUT;
use pubscope_model::{SignedDuration, Timestamp, Topic};

use crate::id::InstanceId;
use crate::stored::MessageRef;
use crate::tail::Tail;

#[derive(Default)]
pub(crate) struct TopicState {
    pub id: InstanceId,
    pub config: Topic,
    pub subscriptions: BTreeSet<InstanceId>,
    pub snapshots: BTreeSet<String>,
    /// The messages within the topic's retention duration, oldest first.
    pub retained: VecDeque<MessageRef>,
    /// Keyed by reader id.
    pub tails: BTreeMap<u32, Tail>,
    /// The number of messages published while the topic had no subscription, snapshot or retention.
    pub discarded_count: u64,
    pub timer_deadline: Option<Timestamp>,
    /// No timer is set while a job removes the expired messages.
    pub has_expiry_job: bool,
}

impl TopicState {
    pub(crate) fn new(id: InstanceId, config: Topic) -> Self {
        Self { id, config, ..Self::default() }
    }

    pub(crate) fn get_retention(&self) -> SignedDuration {
        self.config.message_retention_duration.unwrap_or_default()
    }

    pub(crate) fn push_to_tails(&mut self, messages: &[MessageRef]) {
        for tail in self.tails.values_mut() {
            tail.push_messages(messages);
        }
    }

    pub(crate) fn remove_idle_tails(&mut self, now: Timestamp) {
        self.tails.retain(|_, tail| tail.last_read_time + READER_IDLE_TIMEOUT > now);
    }

    /// Returns how many of the first messages in `retained` are past their retention.
    pub(crate) fn count_expired(&self, now: Timestamp) -> usize {
        self.retained.partition_point(|message| message.get_publish_time() + self.get_retention() <= now)
    }

    pub(crate) fn get_next_deadline(&self) -> Option<Timestamp> {
        let tail_deadlines = self.tails.values().map(|tail| tail.last_read_time + READER_IDLE_TIMEOUT);
        let retention_deadline = self.retained.front().map(|message| message.get_publish_time() + self.get_retention());
        tail_deadlines.chain(retention_deadline).min()
    }
}
