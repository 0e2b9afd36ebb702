//! Seeking to a time or to a snapshot.

use std::ops::Range;

use pubscope_model::api::SeekTarget;
use pubscope_model::{DELETED_TOPIC, Status, Timestamp};

use super::Broker;
use super::jobs::{Job, JobId};
use crate::Result;
use crate::id::InstanceId;
use crate::memory_usage::PER_SUBSCRIPTION_OVERHEAD_BYTES;
use crate::seek_merge::{KeepRule, Transition};
use crate::slice_budget::{JobStatus, SliceBudget};
use crate::stored::MessageRef;
use crate::subscription::SubscriptionState;

/// A valid seek that has not started.
pub(super) struct SeekPlan<'a> {
    subscription: &'a SubscriptionState,
    /// The messages of the topic or the snapshot that become unacked, in order. A ring buffer has two parts.
    restored: [&'a [MessageRef]; 2],
    keep_rule: KeepRule,
}

impl<'a> SeekPlan<'a> {
    pub(super) fn iter_transitions(&self) -> impl Iterator<Item = Transition<&'a MessageRef>> + use<'a> {
        self.subscription.preview_transitions(self.restored.into_iter().flatten(), self.keep_rule)
    }

    /// Returns how many messages the seek restores that the subscription does not reference yet.
    fn count_additions(&self) -> usize {
        if self.restored.iter().all(|part| part.is_empty()) {
            return 0;
        }
        self.iter_transitions().filter(|transition| transition.is_unacked && transition.old_ack_state.is_none()).count()
    }
}

/// A seek that is valid and fits in memory, so that starting it cannot fail.
pub(super) struct PreparedSeek {
    pub subscription_id: InstanceId,
    pub restored: Vec<MessageRef>,
    pub keep_rule: KeepRule,
    pub added_count: usize,
}

fn skip_older(messages: &[MessageRef], time: Timestamp) -> &[MessageRef] {
    &messages[messages.partition_point(|message| message.get_publish_time() < time)..]
}

impl Broker {
    pub fn seek(&mut self, name: &str, target: &SeekTarget, now: Timestamp) -> Result<()> {
        let seek = self.prepare_seek(name, target, now)?;
        self.start_seek(seek, 0..0, now);
        Ok(())
    }

    /// While this is true, a call that reads or replaces the whole backlog of the subscription `name` first finishes
    /// the seek in one slice. A driver avoids that by waiting.
    pub fn is_seeking(&self, name: &str) -> bool {
        self.get_subscription_state(name).is_ok_and(SubscriptionState::is_seeking)
    }

    /// Returns 0 if the subscription `name` does not exist.
    pub fn count_unacked_messages(&self, name: &str) -> usize {
        self.get_subscription_state(name).map_or(0, |subscription| subscription.queue.get_entries().len())
    }

    /// Returns how many messages a seek would restore that the subscription does not reference yet, or 0 if the seek is
    /// invalid.
    pub fn count_seek_additions(&self, name: &str, target: &SeekTarget) -> usize {
        self.plan_seek(name, target).map_or(0, |plan| plan.count_additions())
    }

    pub(super) fn plan_seek(&self, name: &str, target: &SeekTarget) -> Result<SeekPlan<'_>> {
        let subscription = self.get_subscription_state(name)?;
        if subscription.config.detached {
            return Err(Status::failed_precondition(format!("Cannot seek {name}: it is detached from its topic.")));
        }
        match target {
            SeekTarget::Time(time) => {
                let topic = self.topics.get(&subscription.config.topic);
                let retained = topic.map(|topic| topic.retained.as_slices()).unwrap_or_default();
                let restored = <[_; 2]>::from(retained).map(|part| skip_older(part, *time));
                Ok(SeekPlan { subscription, restored, keep_rule: KeepRule::PublishedSince(*time) })
            }
            SeekTarget::Snapshot(snapshot_name) => {
                let snapshot = self.get_snapshot_state(snapshot_name)?;
                if snapshot.config.topic != subscription.config.topic || snapshot.config.topic == DELETED_TOPIC {
                    return Err(Status::failed_precondition(format!(
                        "The topic of snapshot {snapshot_name} ({}) must exist and match the subscription's \
                         topic ({}).",
                        snapshot.config.topic, subscription.config.topic
                    )));
                }
                let keep_rule = if snapshot.is_undo() { KeepRule::Backlog } else { KeepRule::Nothing };
                Ok(SeekPlan { subscription, restored: [&snapshot.messages, &[]], keep_rule })
            }
        }
    }

    pub(super) fn prepare_seek(&mut self, name: &str, target: &SeekTarget, now: Timestamp) -> Result<PreparedSeek> {
        self.finish_active_seek(name, now);
        let plan = self.plan_seek(name, target)?;
        let seek = PreparedSeek {
            subscription_id: plan.subscription.id,
            restored: plan.restored.concat(),
            keep_rule: plan.keep_rule,
            added_count: plan.count_additions(),
        };
        // A purge must work at the memory limit.
        if seek.added_count > 0 {
            self.ensure_memory_available(PER_SUBSCRIPTION_OVERHEAD_BYTES * seek.added_count, now)?;
        }
        Ok(seek)
    }

    /// No message is moved until the jobs in `prerequisites` have finished.
    pub(super) fn start_seek(&mut self, seek: PreparedSeek, prerequisites: Range<JobId>, now: Timestamp) {
        let PreparedSeek { subscription_id, restored, keep_rule, added_count } = seek;
        self.with_subscription_mut(subscription_id, now, |state| state.start_seek(restored, keep_rule, added_count));
        self.start_job(Job::Seek { subscription_id, prerequisites }, now);
    }

    pub(super) fn continue_seek(&mut self, subscription_id: InstanceId, now: Timestamp) -> JobStatus {
        self.run_within_budget(subscription_id, now, |subscription, budget| subscription.continue_seek(budget, now))
    }

    pub(super) fn finish_active_seek(&mut self, name: &str, now: Timestamp) {
        if let Ok(id) = self.get_subscription_id(name)
            && self.is_seeking(name)
        {
            self.with_subscription_mut(id, now, |subscription| {
                subscription.continue_seek(&mut SliceBudget::unlimited(), now)
            });
        }
    }
}
