//! Keeps the broker's state in a data directory.

mod compaction;
mod database;
mod directory;
mod encoding;
mod queue;
mod reserve;
mod tables;
mod writer;

use std::fs::File;
use std::path::Path;
use std::sync::Arc;

use parking_lot::Mutex;
use pubscope_broker::{Broker, JournalEntry, Result};
use pubscope_model::{Code, Message, Status, Timestamp};
use tokio::sync::{oneshot, watch};

use self::database::StoreDatabase;
use self::directory::DataDirectory;
pub use self::directory::OpenError;
use self::queue::WriteQueue;
pub(crate) use self::tables::ACK_STATE_ROW_BYTES;
use self::writer::{Progress, Writer};
use crate::files;

/// With more changes than this in the queue, calls that need not wait for the disk do so anyway.
const MAX_QUEUED_CHANGES: usize = 10_000;

pub struct Store {
    queue: Arc<WriteQueue>,
    progress: watch::Receiver<Progress>,
    /// `None` once it runs on its thread.
    idle_writer: Mutex<Option<Writer>>,
    /// `None` once the store is closed.
    lock_file: Mutex<Option<File>>,
}

/// Disk space that stays reserved for one call until this is dropped.
pub struct Reservation {
    queue: Arc<WriteQueue>,
    chunk_count: u64,
}

impl Drop for Reservation {
    fn drop(&mut self) {
        if self.chunk_count > 0 {
            self.queue.update_batch(|batch| batch.reserved_chunk_count -= self.chunk_count);
        }
    }
}

pub(crate) fn create_stopping_error() -> Status {
    Status::new(Code::Unavailable, "pubscope is stopping.")
}

impl Store {
    /// Returns the store in the directory `path`, and the broker that it holds as of `now`.
    pub fn open(path: &Path, now: Timestamp) -> std::result::Result<(Self, Broker), OpenError> {
        let directory = DataDirectory::new(path);
        let lock_file = directory.acquire_lock()?;
        // These hold no state, and recovery on a full disk needs their space.
        files::remove_file_if_present(&directory.get_reserve_path())
            .and_then(|()| directory.remove_new_database())
            .map_err(|error| directory.create_io_error(error))?;
        let state = directory.load_state()?;
        let message_bytes: usize = state.messages.values().map(Message::get_size_bytes).sum();
        let live_bytes = message_bytes + ACK_STATE_ROW_BYTES * state.ack_states.len();
        let broker = Broker::restore(state, now).map_err(|error| directory.create_damage_error(error))?;
        directory.restrict_permissions();
        let database = StoreDatabase::open(directory.clone(), live_bytes as u64)
            .map_err(|error| directory.create_io_error(error))?;
        let queue = Arc::new(WriteQueue::default());
        let (progress_sender, progress) = watch::channel(Progress::default());
        let writer = Writer::new(database, queue.clone(), progress_sender);
        let store =
            Self { queue, progress, idle_writer: Mutex::new(Some(writer)), lock_file: Mutex::new(Some(lock_file)) };
        Ok((store, broker))
    }

    /// Starts the writer thread. It calls `resolve_staged` with the number of the last staged message of each commit,
    /// and with whether the staged messages up to that one were written.
    pub(crate) fn start_writer(&self, resolve_staged: impl Fn(u64, Result<()>) + Send + 'static) {
        if let Some(writer) = self.idle_writer.lock().take() {
            let thread = std::thread::spawn(move || writer.run_write_loop(resolve_staged));
            self.queue.set_writer_thread(thread);
        }
    }

    pub(crate) fn enqueue_changes(&self, changes: Vec<JournalEntry>) {
        if !changes.is_empty() {
            self.queue.update_batch(|batch| {
                batch.changes.extend(changes);
                batch.sequence += 1;
            });
        }
    }

    pub(crate) fn is_congested(&self) -> bool {
        self.queue.read_batch(|batch| batch.changes.len() > MAX_QUEUED_CHANGES)
    }

    /// Fails while nothing at all can be written. A full disk alone does not cause that.
    pub(crate) fn check_writable(&self) -> Result<()> {
        if self.progress.has_changed().is_err() {
            return Err(create_stopping_error());
        }
        self.progress.borrow().write_error.clone().map_or(Ok(()), Err)
    }

    /// Fails if the disk has less than `bytes` of free space.
    pub(crate) async fn reserve_space(&self, bytes: usize) -> Result<Reservation> {
        self.check_writable()?;
        // The base reserve covers the remainder.
        let chunk_count = bytes as u64 / reserve::CHUNK_BYTES;
        let reservation = Reservation { queue: self.queue.clone(), chunk_count };
        if chunk_count == 0 && self.progress.borrow().has_reserve {
            return Ok(reservation);
        }
        let (sender, receiver) = oneshot::channel();
        self.queue.update_batch(|batch| {
            batch.reserved_chunk_count += chunk_count;
            batch.reservations.push(sender);
        });
        receiver.await.map_err(|_| create_stopping_error())??;
        Ok(reservation)
    }

    /// Waits until all that is queued now is on disk, however long the disk fails.
    pub(crate) async fn wait_until_durable(&self) -> Result<()> {
        let sequence = self.queue.read_batch(|batch| batch.sequence);
        let mut progress = self.progress.clone();
        let result = progress.wait_for(|progress| progress.committed_sequence >= sequence).await;
        result.map(drop).map_err(|_| create_stopping_error())
    }

    /// Writes what is queued, and unlocks the directory.
    pub fn close(&self) {
        self.queue.close();
        *self.idle_writer.lock() = None;
        *self.lock_file.lock() = None;
    }
}
