//! A published message, stored once and shared by all the subscriptions and snapshots that reference it.

use std::ops::Deref;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, PoisonError};

use pubscope_model::Message;
use serde::{Serialize, Serializer};

/// The memory of a message in addition to its own size.
const OVERHEAD_BYTES: usize = 262;
/// An attribute's slot in its vector, which grows by doubling from `MIN_ATTRIBUTE_SLOTS`.
const ATTRIBUTE_SLOT_BYTES: usize = size_of::<(String, String)>();
const MIN_ATTRIBUTE_SLOTS: usize = 4;
/// The allocator's overhead for an attribute's key and value.
const ATTRIBUTE_OVERHEAD_BYTES: usize = 24;

/// Returns the memory usage of `message` once it is stored.
pub fn get_stored_bytes(message: &Message) -> usize {
    let attribute_bytes = match message.attributes.len() {
        0 => 0,
        count => {
            ATTRIBUTE_SLOT_BYTES * count.next_power_of_two().max(MIN_ATTRIBUTE_SLOTS) + ATTRIBUTE_OVERHEAD_BYTES * count
        }
    };
    message.get_size_bytes() + OVERHEAD_BYTES + attribute_bytes
}

pub type MessageRef = Arc<StoredMessage>;

/// The content of a message, which the history shares. A reference to it neither counts against the broker's memory
/// limit nor keeps the message in the store.
#[derive(Debug)]
pub struct SharedMessage {
    message: Message,
    /// The number of [`StoredMessage`]s with this content, which a redelivery can raise above 1. It is maintained only
    /// in a persisted broker, with `MemoryTracker::freed_sequence_numbers` locked.
    owner_count: AtomicUsize,
}

impl Deref for SharedMessage {
    type Target = Message;

    fn deref(&self) -> &Message {
        &self.message
    }
}

#[derive(Debug)]
pub struct StoredMessage {
    /// The message id as an integer. It increases with publish time.
    pub sequence_number: u64,
    pub(crate) shared: Arc<SharedMessage>,
    memory_tracker: Arc<MemoryTracker>,
}

/// Counts the memory of the messages that are still referenced.
#[derive(Debug, Default)]
pub(crate) struct MemoryTracker {
    byte_count: AtomicUsize,
    /// The sequence numbers of the dropped messages. `None` if the broker is not persisted.
    freed_sequence_numbers: Option<Mutex<Vec<u64>>>,
}

impl MemoryTracker {
    pub(crate) fn with_freed_tracking() -> Self {
        Self { byte_count: AtomicUsize::new(0), freed_sequence_numbers: Some(Mutex::default()) }
    }

    pub(crate) fn get_byte_count(&self) -> usize {
        self.byte_count.load(Relaxed)
    }

    pub(crate) fn store_message(self: &Arc<Self>, sequence_number: u64, message: Message) -> MessageRef {
        self.byte_count.fetch_add(get_stored_bytes(&message), Relaxed);
        let shared = Arc::new(SharedMessage { message, owner_count: AtomicUsize::new(1) });
        Arc::new(StoredMessage { sequence_number, shared, memory_tracker: self.clone() })
    }

    /// Stores a message again, whether or not it was freed. It is freed when its last owner is dropped.
    pub(crate) fn store_shared_message(
        self: &Arc<Self>,
        sequence_number: u64,
        shared: Arc<SharedMessage>,
    ) -> MessageRef {
        self.byte_count.fetch_add(get_stored_bytes(&shared), Relaxed);
        if let Some(freed_sequence_numbers) = &self.freed_sequence_numbers {
            let mut freed_numbers = freed_sequence_numbers.lock().unwrap_or_else(PoisonError::into_inner);
            freed_numbers.retain(|freed_number| *freed_number != sequence_number);
            shared.owner_count.fetch_add(1, Relaxed);
        }
        Arc::new(StoredMessage { sequence_number, shared, memory_tracker: self.clone() })
    }

    pub(crate) fn take_freed_sequence_numbers(&self) -> Vec<u64> {
        let Some(freed_sequence_numbers) = &self.freed_sequence_numbers else { return Vec::new() };
        std::mem::take(&mut *freed_sequence_numbers.lock().unwrap_or_else(PoisonError::into_inner))
    }
}

impl Drop for StoredMessage {
    fn drop(&mut self) {
        self.memory_tracker.byte_count.fetch_sub(get_stored_bytes(&self.shared), Relaxed);
        if let Some(freed_sequence_numbers) = &self.memory_tracker.freed_sequence_numbers {
            let mut freed_numbers = freed_sequence_numbers.lock().unwrap_or_else(PoisonError::into_inner);
            if self.shared.owner_count.fetch_sub(1, Relaxed) == 1 {
                freed_numbers.push(self.sequence_number);
            }
        }
    }
}

impl Deref for StoredMessage {
    type Target = Message;

    fn deref(&self) -> &Message {
        &self.shared
    }
}

impl Serialize for StoredMessage {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.shared.message.serialize(serializer)
    }
}
