//! Which recent leases ended in an ack, so that an exactly-once subscription can confirm a repeated ack.

use std::collections::VecDeque;

/// One bit for each of the latest 131,072 leases.
const MAX_WORD_COUNT: usize = 2_048;
const WORD_BITS: u64 = u64::BITS as u64;

/// A sliding bitmap over lease numbers, which are consecutive within a subscription.
pub(crate) struct AckedLeases {
    words: VecDeque<u64>,
    /// The lease number of the first bit, divided by `WORD_BITS`.
    first_word_index: u64,
}

impl AckedLeases {
    pub(crate) fn new(first_lease_number: u64) -> Self {
        Self { words: VecDeque::new(), first_word_index: first_lease_number / WORD_BITS }
    }

    fn get_word_offset(&self, lease_number: u64) -> Option<usize> {
        (lease_number / WORD_BITS).checked_sub(self.first_word_index)?.try_into().ok()
    }

    pub(crate) fn insert(&mut self, lease_number: u64) {
        let Some(offset) = self.get_word_offset(lease_number) else { return };
        let evicted_count = (offset + 1).saturating_sub(MAX_WORD_COUNT);
        self.words.drain(..evicted_count.min(self.words.len()));
        self.first_word_index += evicted_count as u64;
        let offset = offset - evicted_count;
        if offset >= self.words.len() {
            self.words.resize(offset + 1, 0);
        }
        self.words[offset] |= 1 << (lease_number % WORD_BITS);
    }

    pub(crate) fn contains(&self, lease_number: u64) -> bool {
        let word = self.get_word_offset(lease_number).and_then(|offset| self.words.get(offset));
        word.is_some_and(|word| word >> (lease_number % WORD_BITS) & 1 == 1)
    }

    pub(crate) fn get_heap_bytes(&self) -> usize {
        self.words.capacity() * size_of::<u64>()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn stores_the_latest_acks_in_bounded_memory() {
        let mut acked = AckedLeases::new(1_000);
        for lease_number in (1_000..400_000).step_by(3) {
            acked.insert(lease_number);
        }
        assert!((300_000..400_000).all(|lease_number| acked.contains(lease_number) == (lease_number % 3 == 1)));
        assert!(!acked.contains(1_000));
        acked.insert(10_000_000);
        assert!(acked.contains(10_000_000) && !acked.contains(399_997));
        assert_eq!(acked.words.len(), MAX_WORD_COUNT);
    }
}
