//! Disk space that is reserved while it is available, and released when a write fails. Deleting from a copy-on-write
//! database needs free space too, so without it a full store could not be emptied.
//!
//! It has two parts. A file of zeros is for a full file system. Padding rows are for a database file that cannot grow.

use std::io::{self, Read, Seek, SeekFrom};
use std::path::PathBuf;

use redb::{Database, ReadableDatabase, ReadableTableMetadata, TableError, WriteTransaction};

use super::tables::{self, PADDING};
use crate::files;

/// The unit in which space is reserved.
pub(super) const CHUNK_BYTES: u64 = 64 << 10;
/// The number of chunks that are always reserved.
pub(super) const BASE_CHUNK_COUNT: u64 = 8;
/// Smaller than a chunk by the page header, so that a row takes one chunk and not two.
const PADDING_ROW: &[u8] = &[0; CHUNK_BYTES as usize - 100];
/// The file is larger than the padding by this much, for the database's recovery after a failed write.
const EXTRA_FILE_BYTES: u64 = 1 << 20;

pub(super) struct Reserve {
    file_path: PathBuf,
    /// The number of padding rows.
    chunk_count: u64,
    has_file: bool,
}

pub(super) fn write_padding(
    transaction: &WriteTransaction,
    old_count: u64,
    new_count: u64,
) -> Result<(), tables::Error> {
    let mut padding = transaction.open_table(PADDING)?;
    for index in old_count..new_count {
        padding.insert(index, PADDING_ROW)?;
    }
    for index in new_count..old_count {
        padding.remove(index)?;
    }
    Ok(())
}

impl Reserve {
    pub(super) fn load(file_path: PathBuf, database: &Database) -> Result<Self, tables::Error> {
        let chunk_count = match database.begin_read()?.open_table(PADDING) {
            Ok(padding) => padding.len()?,
            Err(TableError::TableDoesNotExist(_)) => 0,
            Err(error) => return Err(error.into()),
        };
        Ok(Self { file_path, chunk_count, has_file: false })
    }

    pub(super) fn get_padding_count(&self) -> u64 {
        self.chunk_count
    }

    /// Returns the number of chunks that both parts hold.
    pub(super) fn get_chunk_count(&self) -> u64 {
        if self.has_file { self.chunk_count } else { 0 }
    }

    /// Resizes the file. A failure leaves the database usable, so this comes before [`Reserve::resize_padding`].
    pub(super) fn resize_file(&mut self, chunk_count: u64) -> io::Result<()> {
        let new_length = chunk_count * CHUNK_BYTES + EXTRA_FILE_BYTES;
        let mut file = files::open_private_file(&self.file_path)?;
        let old_length = file.seek(SeekFrom::End(0))?;
        if new_length > old_length {
            // Extending it with `set_len` would allocate no blocks.
            io::copy(&mut io::repeat(0).take(new_length - old_length), &mut file)?;
            file.sync_data()?;
        } else {
            file.set_len(new_length)?;
        }
        self.has_file = true;
        Ok(())
    }

    pub(super) fn resize_padding(&mut self, database: &Database, chunk_count: u64) -> Result<(), tables::Error> {
        if chunk_count != self.chunk_count {
            let transaction = tables::begin_transaction(database)?;
            write_padding(&transaction, self.chunk_count, chunk_count)?;
            transaction.commit()?;
            self.chunk_count = chunk_count;
        }
        Ok(())
    }

    pub(super) fn release_file(&mut self) -> io::Result<()> {
        self.has_file = false;
        files::remove_file_if_present(&self.file_path)
    }

    pub(super) fn release_padding(&mut self, database: &Database) -> Result<(), tables::Error> {
        let transaction = tables::begin_transaction(database)?;
        if transaction.delete_table(PADDING)? {
            transaction.commit()?;
        }
        self.chunk_count = 0;
        Ok(())
    }
}
