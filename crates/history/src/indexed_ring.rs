//! A ring buffer whose indexes do not change when its first items are removed.

use std::collections::VecDeque;
use std::ops::Range;

/// The capacity grows by this fraction. Doubling would spend much of the history's limit on unused slots.
const GROWTH_DIVISOR: usize = 4;

pub(crate) struct IndexedRing<T> {
    start_index: u64,
    items: VecDeque<T>,
}

impl<T> Default for IndexedRing<T> {
    fn default() -> Self {
        Self { start_index: 0, items: VecDeque::new() }
    }
}

impl<T> IndexedRing<T> {
    pub(crate) fn get_indexes(&self) -> Range<u64> {
        self.start_index..self.start_index + self.items.len() as u64
    }

    pub(crate) fn get_items(&self) -> &VecDeque<T> {
        &self.items
    }

    pub(crate) fn get_heap_bytes(&self) -> usize {
        self.items.capacity() * size_of::<T>()
    }

    pub(crate) fn get(&self, index: u64) -> Option<&T> {
        self.items.get(index.checked_sub(self.start_index)? as usize)
    }

    pub(crate) fn get_mut(&mut self, index: u64) -> Option<&mut T> {
        self.items.get_mut(index.checked_sub(self.start_index)? as usize)
    }

    /// Returns the index of the first item for which `is_before` is false.
    pub(crate) fn find_partition_index(&self, is_before: impl FnMut(&T) -> bool) -> u64 {
        self.start_index + self.items.partition_point(is_before) as u64
    }

    /// Calls `combine` for each of `targets` that has an item. The first of `targets` is at `first_index`.
    pub(crate) fn combine_into<U>(&self, first_index: u64, targets: &mut [U], combine: impl Fn(&mut U, &T)) {
        let mut part_index = self.start_index;
        for part in <[&[T]; 2]>::from(self.items.as_slices()) {
            let items = part.get(first_index.saturating_sub(part_index) as usize..).unwrap_or_default();
            let targets = targets.get_mut(part_index.saturating_sub(first_index) as usize..).unwrap_or_default();
            for (target, item) in targets.iter_mut().zip(items) {
                combine(target, item);
            }
            part_index += part.len() as u64;
        }
    }

    fn reserve_slots(&mut self, count: usize) {
        if self.items.len() + count > self.items.capacity() {
            self.items.reserve_exact(count.max(self.items.len() / GROWTH_DIVISOR));
        }
    }

    pub(crate) fn push(&mut self, item: T) {
        self.reserve_slots(1);
        self.items.push_back(item);
    }

    /// Adds default items at either end until every one of `indexes` has an item.
    pub(crate) fn extend_to_cover(&mut self, indexes: Range<u64>)
    where
        T: Default,
    {
        if self.items.is_empty() {
            self.start_index = indexes.start;
        }
        let front_count = self.start_index.saturating_sub(indexes.start) as usize;
        let back_count = indexes.end.saturating_sub(self.get_indexes().end) as usize;
        self.reserve_slots(front_count + back_count);
        for _ in 0..front_count {
            self.items.push_front(T::default());
        }
        self.start_index -= front_count as u64;
        self.items.resize_with(self.items.len() + back_count, T::default);
    }

    /// Passes each item before `index` to `consume`. If that empties the ring, the next item is at `index`.
    pub(crate) fn remove_before(&mut self, index: u64, consume: impl FnMut(T)) {
        let count = (index.saturating_sub(self.start_index) as usize).min(self.items.len());
        self.items.drain(..count).for_each(consume);
        self.start_index = self.start_index.max(index);
        let length = self.items.len();
        if self.items.capacity() > length + 2 * length / GROWTH_DIVISOR {
            self.items.shrink_to(length + length / GROWTH_DIVISOR);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn indexes_survive_removal_and_extension_at_both_ends() {
        let mut ring = IndexedRing::default();
        for value in 0..10_u8 {
            ring.push(value);
        }
        ring.remove_before(7, drop);
        ring.extend_to_cover(5..11);
        assert_eq!(ring.get_indexes(), 5..11);
        for first_index in 0..14 {
            let mut targets = [None; 4];
            ring.combine_into(first_index, &mut targets, |target, item| *target = Some(*item));
            assert_eq!(targets, [0, 1, 2, 3].map(|offset| ring.get(first_index + offset).copied()));
        }
        assert_eq!(*ring.get_items(), [0, 0, 7, 8, 9, 0]);
    }
}
