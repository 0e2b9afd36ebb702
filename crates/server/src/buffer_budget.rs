//! Accounts for the bytes of the request or response bodies that are in memory.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// A budget is this fraction of the memory limit.
const MEMORY_LIMIT_DIVISOR: usize = 16;
/// Enough for one body of the maximum size.
const MIN_BUDGET_BYTES: usize = 20_000_000;

#[derive(Clone)]
pub(crate) struct BufferBudget {
    used_bytes: Arc<AtomicUsize>,
    max_bytes: usize,
}

/// One body's share of a budget, which is returned when this is dropped.
pub(crate) struct BufferCharge {
    budget: BufferBudget,
    bytes: AtomicUsize,
}

impl BufferBudget {
    pub(crate) fn new(memory_limit: usize) -> Self {
        Self { used_bytes: Arc::default(), max_bytes: (memory_limit / MEMORY_LIMIT_DIVISOR).max(MIN_BUDGET_BYTES) }
    }

    pub(crate) fn get_available_bytes(&self) -> usize {
        self.max_bytes.saturating_sub(self.used_bytes.load(Relaxed))
    }

    pub(crate) fn create_charge(&self) -> BufferCharge {
        BufferCharge { budget: self.clone(), bytes: AtomicUsize::new(0) }
    }
}

impl BufferCharge {
    /// Adds `bytes` even if that exceeds the budget, and returns this charge's total.
    pub(crate) fn add_bytes(&self, bytes: usize) -> usize {
        self.budget.used_bytes.fetch_add(bytes, Relaxed);
        self.bytes.fetch_add(bytes, Relaxed) + bytes
    }

    pub(crate) fn is_budget_exhausted(&self) -> bool {
        self.budget.get_available_bytes() == 0
    }
}

impl Drop for BufferCharge {
    fn drop(&mut self) {
        self.budget.used_bytes.fetch_sub(*self.bytes.get_mut(), Relaxed);
    }
}
