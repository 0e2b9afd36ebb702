//! Memory accounting, and enforcement of the memory limit.

use pubscope_model::{Code, SignedDuration, Status, Timestamp};

use super::Broker;
use crate::Result;
use crate::memory_usage::{MemoryAllowance, MemoryUsage, PER_SUBSCRIPTION_OVERHEAD_BYTES};

/// The memory of a message's entry in one snapshot.
pub(super) const SNAPSHOT_REFERENCE_BYTES: usize = 16;
/// Dead letters and snapshots may exceed the limit by this fraction of it, so that a backlog at the limit can still be
/// dead-lettered or snapshotted.
const OVERCOMMIT_DIVISOR: usize = 10;
/// Previous attempts of unacked messages are recorded while they use less than this fraction of the limit.
const ATTEMPT_BUDGET_DIVISOR: usize = 10;
/// Each subscription's minimum budget for previous attempts, regardless of the other subscriptions' usage.
const MIN_ATTEMPT_BUDGET_BYTES: usize = 8_000;
/// The subscriptions share this equally, for the deliveries of their acked and dead-lettered messages.
const FINISHED_LOG_TOTAL_BYTES: usize = 2_000_000;
const MIN_FINISHED_LOG_BYTES: usize = 4_000;
/// At the limit, samples are discarded if statistics take more than this fraction of it.
const MAX_STATISTICS_DIVISOR: usize = 4;
/// Reclaiming memory visits every topic and subscription.
const MIN_RECLAIM_INTERVAL: SignedDuration = SignedDuration::from_seconds(1);

pub(super) struct MemoryAccount {
    limit: usize,
    pub subscriptions: MemoryUsage,
    pub snapshot_message_count: usize,
    last_reclaim_time: Timestamp,
}

impl Default for MemoryAccount {
    fn default() -> Self {
        Self {
            limit: usize::MAX,
            subscriptions: MemoryUsage::default(),
            snapshot_message_count: 0,
            last_reclaim_time: Timestamp::EPOCH,
        }
    }
}

impl Broker {
    /// Rejects a publish or a seek that would raise [`Broker::get_memory_bytes`] above `limit_bytes`.
    pub fn with_memory_limit(mut self, limit_bytes: usize) -> Self {
        self.memory.limit = limit_bytes;
        self
    }

    /// Returns an estimate of the memory that messages, queues, snapshots and statistics take.
    pub fn get_memory_bytes(&self) -> usize {
        let MemoryUsage { queue_bytes, attempt_bytes, statistics_bytes } = self.memory.subscriptions;
        let snapshot_bytes = SNAPSHOT_REFERENCE_BYTES * self.memory.snapshot_message_count;
        let staged_bytes = PER_SUBSCRIPTION_OVERHEAD_BYTES * self.staging.ack_state_count;
        self.memory_tracker.get_byte_count()
            + queue_bytes
            + attempt_bytes
            + statistics_bytes
            + snapshot_bytes
            + staged_bytes
    }

    fn get_overcommit_limit(&self) -> usize {
        self.memory.limit.saturating_add(self.memory.limit / OVERCOMMIT_DIVISOR)
    }

    /// `usage` is the subscription's current memory usage.
    pub(super) fn get_memory_allowance(&self, usage: MemoryUsage) -> MemoryAllowance {
        let others_attempt_bytes = self.memory.subscriptions.attempt_bytes - usage.attempt_bytes;
        let attempt_budget = (self.memory.limit / ATTEMPT_BUDGET_DIVISOR).saturating_sub(others_attempt_bytes);
        let finished_log_share = FINISHED_LOG_TOTAL_BYTES / self.subscriptions.len().max(1);
        MemoryAllowance {
            can_dead_letter: self.get_memory_bytes() < self.get_overcommit_limit(),
            max_attempt_bytes: attempt_budget.max(MIN_ATTEMPT_BUDGET_BYTES),
            max_finished_log_bytes: finished_log_share.max(MIN_FINISHED_LOG_BYTES),
        }
    }

    /// Fails if `added_bytes` would exceed the limit, even after the memory used only for the dashboard is reclaimed.
    pub(super) fn ensure_memory_available(&mut self, added_bytes: usize, now: Timestamp) -> Result<()> {
        if self.get_memory_bytes() + added_bytes > self.memory.limit {
            self.reclaim_memory(now);
        }
        self.check_memory_limit(added_bytes, self.memory.limit)
    }

    pub(super) fn check_snapshot_memory(&self, message_count: usize) -> Result<()> {
        self.check_memory_limit(SNAPSHOT_REFERENCE_BYTES * message_count, self.get_overcommit_limit())
    }

    fn check_memory_limit(&self, added_bytes: usize, limit: usize) -> Result<()> {
        if self.get_memory_bytes() + added_bytes <= limit {
            return Ok(());
        }
        let advice = match self.snapshots.len() {
            0 => "Ack or purge a backlog, or raise --memory-limit.",
            _ => "Delete snapshots, which keep acked messages too; ack or purge a backlog; or raise --memory-limit.",
        };
        let limit_megabytes = self.memory.limit / 1_000_000;
        let message = format!("The request would exceed the broker's memory limit of {limit_megabytes} MB. {advice}");
        Err(Status::new(Code::ResourceExhausted, message))
    }

    fn reclaim_memory(&mut self, now: Timestamp) {
        // A dashboard that tails a topic must not cause a call to be rejected.
        for tail in self.topics.values_mut().flat_map(|topic| topic.tails.values_mut()) {
            tail.drop_messages();
        }
        let has_large_statistics =
            self.memory.subscriptions.statistics_bytes > self.memory.limit / MAX_STATISTICS_DIVISOR;
        if has_large_statistics && now - self.memory.last_reclaim_time >= MIN_RECLAIM_INTERVAL {
            self.memory.last_reclaim_time = now;
            // `with_subscription_mut` also drops the time series samples that are over an hour old.
            for id in self.subscriptions.keys().copied().collect::<Vec<_>>() {
                self.with_subscription_mut(id, now, |subscription| subscription.stats.discard_samples());
            }
        }
    }
}
