//! The latest items of a stream, limited in count and in bytes.

use std::collections::VecDeque;

/// The allocator's overhead for each block.
pub(crate) const ALLOCATION_OVERHEAD_BYTES: usize = 16;
/// The ring grows by at least this many items at a time, and otherwise by an eighth. Doubling would waste up to half.
const MIN_GROWTH_COUNT: usize = 4;

pub(crate) trait HeapSize {
    fn get_heap_bytes(&self) -> usize {
        0
    }
}

#[derive(Debug)]
pub(crate) struct SampleRing<T> {
    items: VecDeque<T>,
    item_heap_bytes: usize,
}

impl<T> Default for SampleRing<T> {
    fn default() -> Self {
        Self { items: VecDeque::new(), item_heap_bytes: 0 }
    }
}

impl<T: HeapSize> SampleRing<T> {
    /// Oldest first.
    pub(crate) fn get_items(&self) -> &VecDeque<T> {
        &self.items
    }

    /// Adds `item`, and evicts the oldest items to stay within `max_count` and `max_bytes`.
    pub(crate) fn push_item(&mut self, item: T, max_count: usize, max_bytes: usize) {
        self.item_heap_bytes += item.get_heap_bytes();
        while (self.items.len() >= max_count
            || self.item_heap_bytes + (self.items.len() + 1) * size_of::<T>() > max_bytes)
            && let Some(oldest) = self.items.pop_front()
        {
            self.item_heap_bytes -= oldest.get_heap_bytes();
        }
        let length = self.items.len();
        let growth_count = (length / 8).max(MIN_GROWTH_COUNT);
        if length == self.items.capacity() {
            self.items.reserve_exact(growth_count.min(max_count - length));
        } else if self.items.capacity() > length + 2 * growth_count {
            self.items.shrink_to(length + growth_count);
        }
        self.items.push_back(item);
    }

    pub(crate) fn get_heap_bytes(&self) -> usize {
        self.item_heap_bytes + self.items.capacity() * size_of::<T>()
    }
}
