//! Counts the messages that one stream has leased, for its flow control.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

#[derive(Debug, Default)]
struct OutstandingTotals {
    message_count: AtomicUsize,
    byte_count: AtomicUsize,
}

#[derive(Clone, Debug, Default)]
pub struct OutstandingCounter {
    totals: Arc<OutstandingTotals>,
}

/// Counts one message as outstanding. It is dropped with the lease, however the lease ends.
#[derive(Debug)]
pub(crate) struct FlowControlPermit {
    totals: Arc<OutstandingTotals>,
    byte_count: usize,
}

impl OutstandingCounter {
    pub fn get_message_count(&self) -> usize {
        self.totals.message_count.load(Relaxed)
    }

    pub fn get_byte_count(&self) -> usize {
        self.totals.byte_count.load(Relaxed)
    }

    pub(crate) fn acquire_permit(&self, byte_count: usize) -> FlowControlPermit {
        self.totals.message_count.fetch_add(1, Relaxed);
        self.totals.byte_count.fetch_add(byte_count, Relaxed);
        FlowControlPermit { totals: self.totals.clone(), byte_count }
    }
}

impl Drop for FlowControlPermit {
    fn drop(&mut self) {
        self.totals.message_count.fetch_sub(1, Relaxed);
        self.totals.byte_count.fetch_sub(self.byte_count, Relaxed);
    }
}
