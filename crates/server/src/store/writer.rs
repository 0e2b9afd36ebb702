//! The writer thread. All changes that are queued during one commit go into the next.
//!
//! Only staged messages and reservations can be rejected, and the broker's state does not depend on those yet. Every
//! other change is already in memory, so it is retried until it is written, with the help of the reserve.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use pubscope_broker::{JournalEntry, Result};
use pubscope_model::{Code, Status};
use tokio::sync::{oneshot, watch};

use super::database::{IDLE_INTERVAL, StoreDatabase};
use super::queue::WriteQueue;
use super::reserve::BASE_CHUNK_COUNT;
use super::tables::Error;

/// The reserve grows or shrinks by at most this many chunks between two commits of changes.
const MAX_CHUNKS_PER_STEP: u64 = 64;
/// On a full disk a transaction starts with this many changes, so that it fits in the released reserve.
const INITIAL_CHANGES_WHEN_FULL: usize = 32;
/// The transaction may have one more change for each multiple of this many bytes that was freed.
const FREED_BYTES_PER_CHANGE: u64 = 16 << 10;
/// Recovery from a failed write reads the whole database. Additions are rejected for this multiple of its duration.
const RECOVERY_BACKOFF_FACTOR: u32 = 4;
/// The backoff ends early once this fraction of the store has been freed.
const BACKOFF_FREED_DIVISOR: u64 = 16;

/// The writer's state, as callers observe it.
#[derive(Default)]
pub(super) struct Progress {
    /// The queue's `sequence` up to which every change is on disk.
    pub committed_sequence: u64,
    /// Set while writes fail even after the reserve was released.
    pub write_error: Option<Status>,
    pub has_reserve: bool,
}

/// The state after a failed write, until the reserve is restored.
struct DiskFull {
    error: Status,
    retry_time: Instant,
    live_bytes: u64,
}

pub(super) struct Writer {
    database: StoreDatabase,
    queue: Arc<WriteQueue>,
    progress: watch::Sender<Progress>,
    /// Taken from the queue and not on disk yet, in order.
    changes: Vec<JournalEntry>,
    /// The calls that wait for the reserve to reach `target_chunk_count`.
    reservations: Vec<oneshot::Sender<Result<()>>>,
    target_chunk_count: u64,
    disk_full: Option<DiskFull>,
}

fn get_last_staged_number(changes: &[JournalEntry]) -> Option<u64> {
    changes.iter().rev().find_map(|change| match change {
        JournalEntry::Staged(staged) => Some(staged.get_last_sequence_number()),
        _ => None,
    })
}

/// Keeps only the last change to each ack state and to the id counters, which bounds `changes` while writes fail.
fn remove_superseded_changes(changes: &mut Vec<JournalEntry>) {
    let mut seen_ack_states = HashSet::new();
    let mut has_seen_id_counters = false;
    changes.reverse();
    changes.retain(|change| match change {
        JournalEntry::AckState(owner_id, number, _) => seen_ack_states.insert((*owner_id, *number)),
        JournalEntry::IdCounters(..) => !std::mem::replace(&mut has_seen_id_counters, true),
        _ => true,
    });
    changes.reverse();
}

impl Writer {
    pub(super) fn new(database: StoreDatabase, queue: Arc<WriteQueue>, progress: watch::Sender<Progress>) -> Self {
        Self {
            database,
            queue,
            progress,
            changes: Vec::new(),
            reservations: Vec::new(),
            target_chunk_count: BASE_CHUNK_COUNT,
            disk_full: None,
        }
    }

    pub(super) fn run_write_loop(mut self, resolve_staged: impl Fn(u64, Result<()>)) {
        loop {
            let has_background_work =
                self.database.is_compacting() || !self.reservations.is_empty() || self.has_excess_reserve();
            let batch = self.queue.take_batch(if has_background_work { Duration::ZERO } else { IDLE_INTERVAL });
            self.changes.extend(batch.changes);
            self.reservations.extend(batch.reservations);
            self.target_chunk_count = BASE_CHUNK_COUNT + batch.reserved_chunk_count;

            let last_staged_number = get_last_staged_number(&self.changes);
            let staged_result = if last_staged_number.is_some() { self.write_with_staged() } else { Ok(()) };
            let write_error = self.write_remaining().err();
            let is_written = write_error.is_none();
            // A caller that is rejected below must observe the failure on its next call.
            self.report_disk_state(write_error);
            if let Some(last_number) = last_staged_number {
                resolve_staged(last_number, staged_result);
            }
            if is_written {
                self.progress.send_modify(|progress| progress.committed_sequence = batch.sequence);
            }
            self.adjust_reserve();
            if batch.is_closing {
                self.database.cancel_compaction();
                return;
            }
            if is_written {
                self.database.advance_compaction();
            }
        }
    }

    fn report_disk_state(&self, write_error: Option<Status>) {
        let has_reserve = self.database.get_reserved_chunk_count() >= BASE_CHUNK_COUNT && self.disk_full.is_none();
        // Nothing waits for these fields to change.
        self.progress.send_if_modified(|progress| {
            progress.write_error = write_error;
            progress.has_reserve = has_reserve;
            false
        });
    }

    /// Commits all changes. If that fails, it replaces the staged messages with changes that undo them, since a failed
    /// commit may have reached the disk.
    fn write_with_staged(&mut self) -> Result<()> {
        let result = self.restore_reserve().and_then(|()| {
            self.database.commit_changes(&self.changes).map_err(|error| self.handle_write_error(&error))
        });
        let changes = std::mem::take(&mut self.changes);
        if result.is_err() {
            for change in changes {
                match change {
                    JournalEntry::Staged(staged) => self.changes.extend(staged.iter_undo_entries()),
                    other => self.changes.push(other),
                }
            }
        }
        result
    }

    /// Writes changes that cannot be rejected. After each failure it tries a smaller transaction.
    fn write_remaining(&mut self) -> Result<()> {
        let mut initial_count = INITIAL_CHANGES_WHEN_FULL;
        let mut written_count = 0;
        while written_count < self.changes.len() {
            let max_count = match self.disk_full {
                Some(_) if initial_count == 1 => 1,
                Some(_) => initial_count + (self.get_freed_bytes() / FREED_BYTES_PER_CHANGE) as usize,
                None => usize::MAX,
            };
            let count = max_count.min(self.changes.len() - written_count);
            let Err(error) = self.database.commit_changes(&self.changes[written_count..][..count]) else {
                written_count += count;
                continue;
            };
            let status = self.handle_write_error(&error);
            if max_count == 1 {
                self.changes.drain(..written_count);
                remove_superseded_changes(&mut self.changes);
                return Err(status);
            } else if max_count != usize::MAX {
                initial_count = 1;
            }
        }
        self.changes = Vec::new();
        Ok(())
    }

    /// Returns how many bytes were freed since the last failed write.
    fn get_freed_bytes(&self) -> u64 {
        let old_live_bytes = self.disk_full.as_ref().map_or(0, |disk_full| disk_full.live_bytes);
        old_live_bytes.saturating_sub(self.database.get_live_bytes())
    }

    /// Releases the reserve, and returns the status for the calls that are rejected.
    fn handle_write_error(&mut self, error: &Error) -> Status {
        let path = self.database.get_directory().get_database_path();
        tracing::error!(path = %path.display(), %error, "Failed to write to the store");
        let recovery_start = Instant::now();
        if let Err(error) = self.database.release_space() {
            tracing::error!(%error, "Failed to release the store's reserved space");
        }
        let advice = "Free some disk space, or ack, purge or delete messages. What was confirmed before is safe.";
        let status =
            Status::new(Code::ResourceExhausted, format!("Can't write to {}: {error}. {advice}", path.display()));
        self.disk_full = Some(DiskFull {
            error: status.clone(),
            retry_time: Instant::now() + RECOVERY_BACKOFF_FACTOR * recovery_start.elapsed(),
            live_bytes: self.database.get_live_bytes(),
        });
        status
    }

    /// Must succeed before anything is added to the store.
    fn restore_reserve(&mut self) -> Result<()> {
        let chunk_count = match &self.disk_full {
            None if self.database.get_reserved_chunk_count() >= BASE_CHUNK_COUNT => return Ok(()),
            None => BASE_CHUNK_COUNT,
            Some(DiskFull { error, retry_time, live_bytes }) => {
                if Instant::now() < *retry_time && self.get_freed_bytes() <= live_bytes / BACKOFF_FREED_DIVISOR {
                    return Err(error.clone());
                }
                // Calls in progress may rely on the space that was released.
                self.target_chunk_count
            }
        };
        self.resize_reserve(chunk_count)?;
        self.disk_full = None;
        Ok(())
    }

    fn resize_reserve(&mut self, chunk_count: u64) -> Result<()> {
        self.database.resize_reserve(chunk_count).map_err(|error| self.handle_write_error(&error))
    }

    fn has_excess_reserve(&self) -> bool {
        self.database.get_reserved_chunk_count() > self.target_chunk_count
    }

    /// Moves the reserve one step toward its target, and resolves the reservations once it is there or cannot grow.
    fn adjust_reserve(&mut self) {
        if self.reservations.is_empty() && !self.has_excess_reserve() {
            return;
        }
        let result = self.restore_reserve().and_then(|()| {
            let old_count = self.database.get_reserved_chunk_count();
            let min_count = old_count.saturating_sub(MAX_CHUNKS_PER_STEP);
            self.resize_reserve(self.target_chunk_count.clamp(min_count, old_count + MAX_CHUNKS_PER_STEP))
        });
        let write_error = self.progress.borrow().write_error.clone();
        self.report_disk_state(write_error);
        if result.is_err() || self.database.get_reserved_chunk_count() >= self.target_chunk_count {
            for sender in self.reservations.drain(..) {
                // The caller may have disconnected.
                let _ = sender.send(result.clone());
            }
        }
    }
}
