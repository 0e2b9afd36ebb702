//! An in-memory store that writes the broker's journal only on `flush_queue`.

use pubscope_broker::{JournalEntry, PersistedState, WriteOutcome};
use pubscope_model::Message;

#[derive(Default)]
pub struct FakeStore {
    pub persisted: PersistedState,
    pub queue: Vec<JournalEntry>,
}

impl FakeStore {
    /// Writes the queue, and returns the sequence number of the last staged message in it.
    pub fn flush_queue(&mut self, outcome: WriteOutcome) -> Option<u64> {
        let mut last_staged_number = None;
        for entry in std::mem::take(&mut self.queue) {
            if let JournalEntry::Staged(staged) = &entry {
                last_staged_number = Some(staged.get_last_sequence_number());
            }
            self.apply_entry(entry, outcome);
        }
        last_staged_number
    }

    fn apply_entry(&mut self, entry: JournalEntry, outcome: WriteOutcome) {
        let persisted = &mut self.persisted;
        match entry {
            JournalEntry::Resource(name, Some(record)) => {
                persisted.resources.insert(name, *record);
            }
            JournalEntry::Resource(name, None) => {
                persisted.resources.remove(&name);
            }
            JournalEntry::Message(stored) => {
                persisted.messages.insert(stored.sequence_number, Message::clone(&stored));
            }
            JournalEntry::MessageFreed(sequence_number) => {
                persisted.messages.remove(&sequence_number);
            }
            JournalEntry::AckState(owner_id, sequence_number, Some(ack_state)) => {
                persisted.ack_states.insert((owner_id, sequence_number), ack_state);
            }
            JournalEntry::AckState(owner_id, sequence_number, None) => {
                persisted.ack_states.remove(&(owner_id, sequence_number));
            }
            JournalEntry::IdCounters(last_id, last_sequence_number) => {
                persisted.id_counters = (last_id, last_sequence_number)
            }
            // A rejected write may have reached the disk, which is the harder case for the undo.
            JournalEntry::Staged(staged) => {
                let undo_entries = staged.iter_undo_entries().filter(|_| outcome == WriteOutcome::Rejected);
                for entry in staged.iter_entries().chain(undo_entries) {
                    self.apply_entry(entry, outcome);
                }
            }
        }
    }
}
