//! The tables of the stored format, version 1. `encoding.rs` defines the values of `RESOURCES` and `MESSAGES`.
//!
//! A crash may leave ack states whose owner or message is missing, and messages with no ack state. The broker ignores
//! and removes them.

use pubscope_broker::{AckState, JournalEntry, PersistedState};
use redb::{Database, ReadableDatabase, ReadableTable, Table, TableDefinition, WriteTransaction};

use super::encoding::{decode_message, decode_resource, encode_message, encode_resource};

pub(super) type Error = Box<dyn std::error::Error + Send + Sync>;

/// By full name, as JSON.
pub(super) const RESOURCES: TableDefinition<&str, &[u8]> = TableDefinition::new("resources");
/// By sequence number, as Protobuf.
pub(super) const MESSAGES: TableDefinition<u64, &[u8]> = TableDefinition::new("messages");
/// By owner (a subscription, snapshot or topic) and sequence number: the number of failed deliveries, or `ACKED`.
pub(super) const ACK_STATES: TableDefinition<(u64, u64), u32> = TableDefinition::new("marks");
/// The last id and the last message number assigned.
pub(super) const ID_COUNTERS: TableDefinition<(), (u64, u64)> = TableDefinition::new("counts");
/// Rows of zeros that reserve space. The table holds no state, and may be missing.
pub(super) const PADDING: TableDefinition<u64, &[u8]> = TableDefinition::new("padding");
const ACKED: u32 = u32::MAX;

/// The approximate size of a row of `ACK_STATES` in the file.
pub(crate) const ACK_STATE_ROW_BYTES: usize = 60;

/// The bytes of messages and ack states that a transaction added and removed.
#[derive(Clone, Copy, Default)]
pub(super) struct SizeChange {
    pub added_bytes: u64,
    pub removed_bytes: u64,
}

pub(super) fn read_state(database: &impl ReadableDatabase) -> Result<PersistedState, Error> {
    let transaction = database.begin_read()?;
    let mut state = PersistedState::default();
    for row in transaction.open_table(RESOURCES)?.iter()? {
        let (name, json) = row?;
        state.resources.insert(name.value().into(), decode_resource(json.value())?);
    }
    for row in transaction.open_table(MESSAGES)?.iter()? {
        let (number, encoded) = row?;
        state.messages.insert(number.value(), decode_message(encoded.value())?);
    }
    for row in transaction.open_table(ACK_STATES)?.iter()? {
        let (key, value) = row?;
        let ack_state = match value.value() {
            ACKED => AckState::Acked,
            failures => AckState::Unacked { failure_count: failures },
        };
        state.ack_states.insert(key.value(), ack_state);
    }
    if let Some(counters) = transaction.open_table(ID_COUNTERS)?.get(())? {
        state.id_counters = counters.value();
    }
    Ok(state)
}

/// Begins a two-phase commit. After a one-phase commit and a crash, redb treats a corrupted last transaction as an
/// unfinished one, and silently rolls it back.
pub(super) fn begin_transaction(database: &Database) -> Result<WriteTransaction, Error> {
    let mut transaction = database.begin_write()?;
    transaction.set_two_phase_commit(true);
    Ok(transaction)
}

struct OpenTables<'t> {
    resources: Table<'t, &'static str, &'static [u8]>,
    messages: Table<'t, u64, &'static [u8]>,
    ack_states: Table<'t, (u64, u64), u32>,
    id_counters: Table<'t, (), (u64, u64)>,
    size_change: SizeChange,
}

impl OpenTables<'_> {
    fn write_ack_state(&mut self, key: (u64, u64), ack_state: Option<AckState>) -> Result<(), Error> {
        let old_value = match ack_state {
            Some(AckState::Unacked { failure_count: failures }) => self.ack_states.insert(key, failures)?,
            Some(AckState::Acked) => self.ack_states.insert(key, ACKED)?,
            None => self.ack_states.remove(key)?,
        };
        match (old_value, ack_state) {
            (None, Some(_)) => self.size_change.added_bytes += ACK_STATE_ROW_BYTES as u64,
            (Some(_), None) => self.size_change.removed_bytes += ACK_STATE_ROW_BYTES as u64,
            _ => {}
        }
        Ok(())
    }

    fn apply_change(&mut self, change: &JournalEntry) -> Result<(), Error> {
        match change {
            JournalEntry::Resource(name, Some(record)) => {
                self.resources.insert(name.as_str(), encode_resource(record)?.as_slice())?;
            }
            JournalEntry::Resource(name, None) => {
                self.resources.remove(name.as_str())?;
            }
            JournalEntry::Message(message) => {
                let encoded = encode_message(message);
                self.messages.insert(message.sequence_number, encoded.as_slice())?;
                self.size_change.added_bytes += encoded.len() as u64;
            }
            JournalEntry::MessageFreed(number) => {
                let encoded = self.messages.remove(number)?;
                self.size_change.removed_bytes += encoded.map_or(0, |encoded| encoded.value().len() as u64);
            }
            JournalEntry::AckState(owner_id, number, ack_state) => {
                self.write_ack_state((*owner_id, *number), *ack_state)?
            }
            JournalEntry::IdCounters(last_id, last_number) => {
                self.id_counters.insert((), (*last_id, *last_number))?;
            }
            JournalEntry::Staged(staged) => {
                for change in staged.iter_entries() {
                    self.apply_change(&change)?;
                }
            }
        }
        Ok(())
    }
}

/// Applies `changes` in order, and creates any table that is missing.
pub(super) fn apply_changes(transaction: &WriteTransaction, changes: &[JournalEntry]) -> Result<SizeChange, Error> {
    let mut tables = OpenTables {
        resources: transaction.open_table(RESOURCES)?,
        messages: transaction.open_table(MESSAGES)?,
        ack_states: transaction.open_table(ACK_STATES)?,
        id_counters: transaction.open_table(ID_COUNTERS)?,
        size_change: SizeChange::default(),
    };
    for change in changes {
        tables.apply_change(change)?;
    }
    Ok(tables.size_change)
}

/// Writes all of `changes` or none.
pub(super) fn commit_changes(database: &Database, changes: &[JournalEntry]) -> Result<SizeChange, Error> {
    let transaction = begin_transaction(database)?;
    let size_change = apply_changes(&transaction, changes)?;
    transaction.commit()?;
    Ok(size_change)
}
