//! The message buffer of a dashboard that tails a topic. It is not a subscription, so no list call returns it.

use std::collections::VecDeque;

use pubscope_model::Timestamp;

use crate::stored::MessageRef;

const MAX_MESSAGES: usize = 100_000;
const MAX_BYTES: usize = 32_000_000;

/// A buffer that exceeds `MAX_MESSAGES` or `MAX_BYTES` drops its oldest messages.
#[derive(Default)]
pub(crate) struct Tail {
    messages: VecDeque<MessageRef>,
    byte_count: usize,
    /// Since the last call of `take_dropped_count`.
    dropped_count: u64,
    pub last_read_time: Timestamp,
}

impl Tail {
    pub(crate) fn get_messages(&self) -> &VecDeque<MessageRef> {
        &self.messages
    }

    pub(crate) fn push_messages(&mut self, messages: &[MessageRef]) {
        for message in messages {
            self.byte_count += message.get_size_bytes();
            self.messages.push_back(message.clone());
        }
        while self.messages.len() > MAX_MESSAGES || self.byte_count > MAX_BYTES {
            self.pop_message();
            self.dropped_count += 1;
        }
    }

    pub(crate) fn pop_message(&mut self) -> Option<MessageRef> {
        let message = self.messages.pop_front()?;
        self.byte_count -= message.get_size_bytes();
        Some(message)
    }

    /// Frees the buffer, and counts its messages as dropped.
    pub(crate) fn drop_messages(&mut self) {
        self.dropped_count += self.messages.len() as u64;
        self.messages = VecDeque::new();
        self.byte_count = 0;
    }

    pub(crate) fn take_dropped_count(&mut self) -> u64 {
        std::mem::take(&mut self.dropped_count)
    }
}
