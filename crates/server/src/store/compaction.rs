//! Returns free space to the file system by copying the live rows to a new database, a slice at a time. Meanwhile
//! every change is applied to both databases.

use std::fs::File;
use std::time::Duration;

use pubscope_broker::JournalEntry;
use redb::{Database, Durability, ReadTransaction, ReadableDatabase, ReadableTable, WriteTransaction};

use super::reserve;
use super::tables::{self, ACK_STATES, ID_COUNTERS, MESSAGES, RESOURCES};

const MAX_SLICE_BYTES: usize = 2 << 20;
const MAX_SLICE_ROWS: usize = 5_000;
/// Freeing a large file at once would block the file system's journal, and with it every commit.
const TRUNCATE_STEP_BYTES: u64 = 16 << 20;
const TRUNCATE_STEP_DELAY: Duration = Duration::from_millis(5);

/// The first row that has not been copied.
#[derive(Clone, Copy)]
enum Cursor {
    Message(u64),
    AckState((u64, u64)),
    End,
}

pub(super) struct Compaction {
    target: Database,
    cursor: Cursor,
    /// Later messages reach the target as changes.
    last_message_number: u64,
}

impl Compaction {
    /// `target` is an empty database.
    pub(super) fn new(source: &Database, target: Database) -> Result<Self, tables::Error> {
        let source = source.begin_read()?;
        let last_message_number = source.open_table(MESSAGES)?.last()?.map_or(0, |(number, _)| number.value());
        Ok(Self { target, cursor: Cursor::Message(0), last_message_number })
    }

    pub(super) fn is_copied(&self) -> bool {
        matches!(self.cursor, Cursor::End)
    }

    /// Applies changes that were committed to the source.
    pub(super) fn apply_changes(&self, changes: &[JournalEntry]) -> Result<(), tables::Error> {
        let mut transaction = self.target.begin_write()?;
        transaction.set_durability(Durability::None)?;
        tables::apply_changes(&transaction, changes)?;
        Ok(transaction.commit()?)
    }

    /// Each slice is synced, so that no large flush is left for the end.
    pub(super) fn copy_slice(&mut self, source: &Database) -> Result<(), tables::Error> {
        let source = source.begin_read()?;
        let target = self.target.begin_write()?;
        self.cursor = match self.cursor {
            Cursor::Message(first_number) => self.copy_messages(&source, &target, first_number)?,
            Cursor::AckState(first_key) => copy_ack_states(&source, &target, first_key)?,
            Cursor::End => return Ok(()),
        };
        Ok(target.commit()?)
    }

    fn copy_messages(
        &self,
        source: &ReadTransaction,
        target: &WriteTransaction,
        first_number: u64,
    ) -> Result<Cursor, tables::Error> {
        let mut target_messages = target.open_table(MESSAGES)?;
        let mut copied_bytes = 0;
        for (index, row) in source.open_table(MESSAGES)?.range(first_number..=self.last_message_number)?.enumerate() {
            let (number, encoded) = row?;
            if index == MAX_SLICE_ROWS || copied_bytes >= MAX_SLICE_BYTES {
                return Ok(Cursor::Message(number.value()));
            }
            target_messages.insert(number.value(), encoded.value())?;
            copied_bytes += encoded.value().len();
        }
        Ok(Cursor::AckState((0, 0)))
    }

    /// Copies the small tables, adds `padding_count` padding rows and closes the target.
    pub(super) fn finish_copy(self, source: &Database, padding_count: u64) -> Result<(), tables::Error> {
        let source = source.begin_read()?;
        let target = tables::begin_transaction(&self.target)?;
        copy_resources_and_id_counters(&source, &target)?;
        reserve::write_padding(&target, 0, padding_count)?;
        target.commit()?;
        Ok(self.target.close()?)
    }
}

fn copy_ack_states(
    source: &ReadTransaction,
    target: &WriteTransaction,
    first_key: (u64, u64),
) -> Result<Cursor, tables::Error> {
    let mut target_ack_states = target.open_table(ACK_STATES)?;
    for (index, row) in source.open_table(ACK_STATES)?.range(first_key..)?.enumerate() {
        let (key, value) = row?;
        if index == MAX_SLICE_ROWS {
            return Ok(Cursor::AckState(key.value()));
        }
        target_ack_states.insert(key.value(), value.value())?;
    }
    Ok(Cursor::End)
}

fn copy_resources_and_id_counters(source: &ReadTransaction, target: &WriteTransaction) -> Result<(), tables::Error> {
    let mut target_resources = target.open_table(RESOURCES)?;
    for row in source.open_table(RESOURCES)?.iter()? {
        let (name, json) = row?;
        target_resources.insert(name.value(), json.value())?;
    }
    let mut target_id_counters = target.open_table(ID_COUNTERS)?;
    if let Some(id_counters) = source.open_table(ID_COUNTERS)?.get(())? {
        target_id_counters.insert((), id_counters.value())?;
    }
    Ok(())
}

/// Returns whether `file` still has a name, as a backup made with hard links does.
#[cfg(unix)]
fn has_other_links(file: &File) -> bool {
    !file.metadata().is_ok_and(|metadata| std::os::unix::fs::MetadataExt::nlink(&metadata) == 0)
}

#[cfg(not(unix))]
fn has_other_links(_file: &File) -> bool {
    true
}

/// Closes a database that has been replaced, and frees the blocks of its unlinked `file`, on another thread.
pub(super) fn dispose_in_background(database: Database, file: File) {
    std::thread::spawn(move || {
        drop(database);
        if has_other_links(&file) {
            return;
        }
        let mut length = file.metadata().map_or(0, |metadata| metadata.len());
        // After a failure, closing the file frees the rest.
        while length > TRUNCATE_STEP_BYTES && file.set_len(length - TRUNCATE_STEP_BYTES).is_ok() {
            length -= TRUNCATE_STEP_BYTES;
            std::thread::sleep(TRUNCATE_STEP_DELAY);
        }
    });
}
