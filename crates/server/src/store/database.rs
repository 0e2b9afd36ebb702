//! The open database, with its reserve and its compaction, and recovery from a failed write.

use std::time::{Duration, Instant};

use pubscope_broker::JournalEntry;
use redb::{CompactionMode, Database};

use super::compaction::{self, Compaction};
use super::directory::DataDirectory;
use super::reserve::Reserve;
use super::tables::{self, Error};
use crate::files;

/// Compaction starts once this many bytes, and `1 / MIN_GARBAGE_DIVISOR` of the peak size, have been freed.
const MIN_GARBAGE_BYTES: u64 = 4 << 20;
const MIN_GARBAGE_DIVISOR: u64 = 4;
/// It also waits for an interval of this length in which at most `MAX_IDLE_CHURN_BYTES` were written or freed.
pub(super) const IDLE_INTERVAL: Duration = Duration::from_secs(1);
const MAX_IDLE_CHURN_BYTES: u64 = 1 << 20;
/// Without disk space for a copy, a store up to this size is compacted in place, which cannot be done in slices.
const MAX_IN_PLACE_BYTES: u64 = 8 << 20;
const COMPACTION_RETRY_DELAY: Duration = Duration::from_secs(60);
/// A file takes up to this many times the bytes of its rows without having any garbage.
const MAX_FILE_OVERHEAD_FACTOR: u64 = 4;

pub(super) struct StoreDatabase {
    directory: DataDirectory,
    /// `None` after a failed write, when redb has to be opened again.
    database: Option<Database>,
    reserve: Reserve,
    compaction: Option<Compaction>,
    live_bytes: u64,
    /// The maximum of `live_bytes` since the last compaction.
    peak_bytes: u64,
    /// The bytes written or freed since `churn_start`.
    churn_bytes: u64,
    churn_start: Instant,
    compaction_retry_time: Instant,
}

impl StoreDatabase {
    /// `live_bytes` is the size of the stored messages and ack states.
    pub(super) fn open(directory: DataDirectory, live_bytes: u64) -> Result<Self, Error> {
        let database = directory.open_database()?;
        // The last run may have stopped before it compacted.
        let file_bytes = std::fs::metadata(directory.get_database_path())?.len();
        let garbage_bytes = file_bytes.saturating_sub(MAX_FILE_OVERHEAD_FACTOR * live_bytes);
        Ok(Self {
            reserve: Reserve::load(directory.get_reserve_path(), &database)?,
            directory,
            database: Some(database),
            compaction: None,
            live_bytes,
            peak_bytes: live_bytes + garbage_bytes,
            churn_bytes: 0,
            churn_start: Instant::now(),
            compaction_retry_time: Instant::now(),
        })
    }

    pub(super) fn get_directory(&self) -> &DataDirectory {
        &self.directory
    }

    pub(super) fn get_live_bytes(&self) -> u64 {
        self.live_bytes
    }

    pub(super) fn get_reserved_chunk_count(&self) -> u64 {
        self.reserve.get_chunk_count()
    }

    pub(super) fn is_compacting(&self) -> bool {
        self.compaction.is_some()
    }

    fn take_database(&mut self) -> Result<Database, Error> {
        if let Some(database) = self.database.take() {
            return Ok(database);
        }
        // A compaction's rename must be durable before anything is committed to the new file.
        self.directory.sync_entries()?;
        Ok(self.directory.open_database()?)
    }

    /// Runs `write`, and closes the database if it fails.
    fn with_database<T>(
        &mut self,
        write: impl FnOnce(&mut Database, &mut Reserve) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let mut database = self.take_database()?;
        let value = write(&mut database, &mut self.reserve)?;
        self.database = Some(database);
        Ok(value)
    }

    pub(super) fn commit_changes(&mut self, changes: &[JournalEntry]) -> Result<(), Error> {
        let size_change = self.with_database(|database, _| tables::commit_changes(database, changes))?;
        self.live_bytes = (self.live_bytes + size_change.added_bytes).saturating_sub(size_change.removed_bytes);
        self.peak_bytes = self.peak_bytes.max(self.live_bytes);
        self.churn_bytes += size_change.added_bytes + size_change.removed_bytes;
        if let Some(compaction) = &self.compaction
            && let Err(error) = compaction.apply_changes(changes)
        {
            self.handle_compaction_error(&error);
        }
        Ok(())
    }

    pub(super) fn resize_reserve(&mut self, chunk_count: u64) -> Result<(), Error> {
        self.reserve.resize_file(chunk_count)?;
        self.with_database(|database, reserve| reserve.resize_padding(database, chunk_count))
    }

    /// Frees all the space that holds no state, and reopens the database if a failed write closed it.
    pub(super) fn release_space(&mut self) -> Result<(), Error> {
        self.cancel_compaction();
        self.reserve.release_file()?;
        self.with_database(|database, reserve| reserve.release_padding(database))
    }

    pub(super) fn cancel_compaction(&mut self) {
        self.compaction = None;
        if let Err(error) = self.directory.remove_new_database() {
            tracing::warn!(%error, "Failed to remove an unfinished compaction");
        }
    }

    fn handle_compaction_error(&mut self, error: &Error) {
        tracing::warn!(%error, "Failed to compact the store");
        self.cancel_compaction();
        self.compaction_retry_time = Instant::now() + COMPACTION_RETRY_DELAY;
    }

    /// Starts a compaction if one is due, or does the next slice of the one in progress.
    pub(super) fn advance_compaction(&mut self) {
        let result = match self.compaction.take() {
            Some(compaction) if compaction.is_copied() => self.install_copy(compaction),
            Some(compaction) => self.copy_slice(compaction),
            None => self.start_compaction_if_due(),
        };
        if let Err(error) = result {
            self.handle_compaction_error(&error);
        }
    }

    fn start_compaction_if_due(&mut self) -> Result<(), Error> {
        if self.churn_start.elapsed() < IDLE_INTERVAL {
            return Ok(());
        }
        self.churn_start = Instant::now();
        let is_idle = std::mem::take(&mut self.churn_bytes) <= MAX_IDLE_CHURN_BYTES;
        let garbage_bytes = self.peak_bytes - self.live_bytes;
        let has_garbage = garbage_bytes > MIN_GARBAGE_BYTES.max(self.peak_bytes / MIN_GARBAGE_DIVISOR);
        if !is_idle || !has_garbage {
            return Ok(());
        }
        let Some(database) = &self.database else { return Ok(()) };
        if Instant::now() >= self.compaction_retry_time {
            tracing::info!(live_bytes = self.live_bytes, "Compaction started");
            self.compaction = Some(Compaction::new(database, self.directory.create_new_database()?)?);
        } else if self.live_bytes <= MAX_IN_PLACE_BYTES {
            self.peak_bytes = self.live_bytes;
            self.with_database(|database, _| Ok(database.compact(CompactionMode::Balanced)?))?;
        }
        Ok(())
    }

    fn copy_slice(&mut self, mut compaction: Compaction) -> Result<(), Error> {
        compaction.copy_slice(self.database.as_ref().ok_or("the database is closed")?)?;
        self.compaction = Some(compaction);
        Ok(())
    }

    fn install_copy(&mut self, compaction: Compaction) -> Result<(), Error> {
        let source = self.database.as_ref().ok_or("the database is closed")?;
        compaction.finish_copy(source, self.reserve.get_padding_count())?;
        if cfg!(windows) {
            // Windows may refuse to replace a file that is open.
            self.database = None;
            self.directory.install_new_database()?;
        } else {
            let old_file = files::open_private_file(&self.directory.get_database_path())?;
            self.directory.install_new_database()?;
            if let Some(old_database) = self.database.take() {
                compaction::dispose_in_background(old_database, old_file);
            }
        }
        self.peak_bytes = self.live_bytes;
        self.database = Some(self.take_database()?);
        tracing::info!(live_bytes = self.live_bytes, "Compaction finished");
        Ok(())
    }
}
