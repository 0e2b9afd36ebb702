//! The limit on the work of one job slice.

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum JobStatus {
    Finished,
    Unfinished,
}

/// How many more messages the current slice may handle.
#[derive(Clone, Copy)]
pub(crate) struct SliceBudget {
    remaining_count: usize,
}

impl SliceBudget {
    pub(crate) fn new(message_count: usize) -> Self {
        Self { remaining_count: message_count }
    }

    pub(crate) fn unlimited() -> Self {
        Self::new(usize::MAX)
    }

    /// Counts one message, or returns false if the budget is exhausted.
    pub(crate) fn try_spend(&mut self) -> bool {
        self.spend_up_to(1) == 1
    }

    /// Returns how many of `message_count` messages may be handled, and counts those.
    pub(crate) fn spend_up_to(&mut self, message_count: usize) -> usize {
        let allowed_count = message_count.min(self.remaining_count);
        self.remaining_count -= allowed_count;
        allowed_count
    }
}
