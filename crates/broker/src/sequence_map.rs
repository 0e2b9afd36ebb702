//! An ordered map keyed by sequence number. A backlog grows at one end and mostly shrinks at the other, so a ring
//! buffer needs half the memory of a B-tree and moves no elements.

use std::collections::VecDeque;

/// Up to this many unused slots are never reclaimed, because the cost would exceed the gain.
const MAX_UNUSED_SLOTS: usize = 64;

/// Frees the unused capacity of a ring buffer that is mostly empty.
pub(crate) fn shrink_if_sparse<T>(buffer: &mut VecDeque<T>) {
    if buffer.capacity() > 4 * buffer.len() + MAX_UNUSED_SLOTS {
        buffer.shrink_to(2 * buffer.len());
    }
}

#[derive(Debug)]
struct Slot<T> {
    key: u64,
    value: Option<T>,
}

#[derive(Debug)]
pub(crate) struct SequenceMap<T> {
    /// A removal leaves a tombstone (`None`) until the next compaction. The first slot is never a tombstone.
    slots: VecDeque<Slot<T>>,
    len: usize,
}

impl<T> Default for SequenceMap<T> {
    fn default() -> Self {
        Self { slots: VecDeque::new(), len: 0 }
    }
}

impl<T> SequenceMap<T> {
    pub(crate) fn len(&self) -> usize {
        self.len
    }

    fn find_index(&self, key: u64) -> Option<usize> {
        let contiguous_index = usize::try_from(key.checked_sub(self.slots.front()?.key)?).ok();
        contiguous_index
            .filter(|&index| self.slots.get(index).is_some_and(|slot| slot.key == key))
            .or_else(|| self.slots.binary_search_by_key(&key, |slot| slot.key).ok())
    }

    pub(crate) fn get(&self, key: u64) -> Option<&T> {
        self.slots[self.find_index(key)?].value.as_ref()
    }

    pub(crate) fn get_mut(&mut self, key: u64) -> Option<&mut T> {
        let index = self.find_index(key)?;
        self.slots[index].value.as_mut()
    }

    pub(crate) fn first(&self) -> Option<&T> {
        self.slots.front()?.value.as_ref()
    }

    pub(crate) fn values(&self) -> impl Iterator<Item = &T> + Clone {
        self.values_from(0)
    }

    pub(crate) fn into_values(self) -> impl Iterator<Item = T> {
        self.slots.into_iter().filter_map(|slot| slot.value)
    }

    pub(crate) fn values_from(&self, key: u64) -> impl Iterator<Item = &T> + Clone {
        self.slots.range(self.slots.partition_point(|slot| slot.key < key)..).filter_map(|slot| slot.value.as_ref())
    }

    /// `key` must be greater than every key pushed before it.
    pub(crate) fn push(&mut self, key: u64, value: T) {
        debug_assert!(self.slots.back().is_none_or(|last| last.key < key));
        self.slots.push_back(Slot { key, value: Some(value) });
        self.len += 1;
    }

    /// `key` must have no value. Unlike [`Self::push`], this takes time proportional to the length.
    pub(crate) fn insert(&mut self, key: u64, value: T) {
        match self.slots.binary_search_by_key(&key, |slot| slot.key) {
            Ok(index) => self.slots[index].value = Some(value),
            Err(index) => self.slots.insert(index, Slot { key, value: Some(value) }),
        }
        self.len += 1;
    }

    pub(crate) fn remove(&mut self, key: u64) -> Option<T> {
        let index = self.find_index(key)?;
        let value = self.slots[index].value.take()?;
        self.len -= 1;
        while self.slots.pop_front_if(|slot| slot.value.is_none()).is_some() {}
        if self.slots.len() > 2 * self.len + MAX_UNUSED_SLOTS {
            self.slots.retain(|slot| slot.value.is_some());
        }
        shrink_if_sparse(&mut self.slots);
        Some(value)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use proptest::prelude::*;
    use proptest::sample::Index;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(Config {
            cases: 64,
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..Config::default()
        })]

        #[test]
        fn matches_btree_map_and_frees_unused_capacity(
            rounds in prop::collection::vec(
                (1..4u64, 0..300usize, prop::collection::vec(any::<Index>(), 0..400)),
                1..6,
            ),
        ) {
            let mut map = SequenceMap::default();
            let mut tree = BTreeMap::new();
            let mut last_key = 0;
            for (step, count, removals) in rounds {
                for _ in 0..count {
                    last_key += step;
                    map.push(last_key, last_key);
                    tree.insert(last_key, last_key);
                }
                for removal in removals {
                    let probe_key = removal.index(last_key as usize + 2) as u64;
                    let key = tree.range(probe_key..).next().map_or(probe_key, |(key, _)| *key);
                    prop_assert_eq!(map.get(probe_key), tree.get(&probe_key));
                    prop_assert_eq!(map.remove(key), tree.remove(&key));
                    prop_assert_eq!(map.remove(key), None);
                    prop_assert_eq!((map.len(), map.first()), (tree.len(), tree.values().next()));
                    prop_assert!(map.values_from(probe_key).eq(tree.range(probe_key..).map(|(_, value)| value)));
                    prop_assert!(map.slots.len() <= 2 * map.len() + MAX_UNUSED_SLOTS);
                    prop_assert!(map.slots.capacity() <= 4 * map.slots.len() + MAX_UNUSED_SLOTS);
                }
            }
        }
    }
}
