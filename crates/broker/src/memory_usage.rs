//! A subscription's memory usage and budget.

/// The memory of a message's entry in one subscription.
pub(crate) const PER_SUBSCRIPTION_OVERHEAD_BYTES: usize = 170;

/// The memory that one subscription, or all of them, use in addition to the messages.
#[derive(Clone, Copy, Default)]
pub(crate) struct MemoryUsage {
    pub queue_bytes: usize,
    /// The previous delivery attempts of unacked messages.
    pub attempt_bytes: usize,
    pub statistics_bytes: usize,
}

impl MemoryUsage {
    /// Updates a sum, one of whose terms changed from `old` to `new`.
    pub(crate) fn replace_term(&mut self, old: Self, new: Self) {
        self.queue_bytes = self.queue_bytes + new.queue_bytes - old.queue_bytes;
        self.attempt_bytes = self.attempt_bytes + new.attempt_bytes - old.attempt_bytes;
        self.statistics_bytes = self.statistics_bytes + new.statistics_bytes - old.statistics_bytes;
    }
}

/// A subscription's memory budget for one call.
#[derive(Clone, Copy, Default)]
pub(crate) struct MemoryAllowance {
    pub can_dead_letter: bool,
    pub max_attempt_bytes: usize,
    pub max_finished_log_bytes: usize,
}
