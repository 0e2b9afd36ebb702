//! The queue of changes and reservations for the writer thread.

use std::thread::JoinHandle;
use std::time::Duration;

use parking_lot::{Condvar, Mutex};
use pubscope_broker::{JournalEntry, Result};
use tokio::sync::oneshot;

#[derive(Default)]
pub(super) struct WriteBatch {
    pub changes: Vec<JournalEntry>,
    /// The calls that wait for their reservation.
    pub reservations: Vec<oneshot::Sender<Result<()>>>,
    /// The total size of the reservations that exist.
    pub reserved_chunk_count: u64,
    /// How many times changes were enqueued.
    pub sequence: u64,
    pub is_closing: bool,
}

#[derive(Default)]
pub(super) struct WriteQueue {
    batch: Mutex<WriteBatch>,
    batch_changed: Condvar,
    writer_thread: Mutex<Option<JoinHandle<()>>>,
}

impl WriteQueue {
    pub(super) fn read_batch<T>(&self, read: impl FnOnce(&WriteBatch) -> T) -> T {
        read(&self.batch.lock())
    }

    pub(super) fn update_batch(&self, update: impl FnOnce(&mut WriteBatch)) {
        update(&mut self.batch.lock());
        self.batch_changed.notify_one();
    }

    /// Waits up to `timeout` for work, and returns all that is queued.
    pub(super) fn take_batch(&self, timeout: Duration) -> WriteBatch {
        let mut batch = self.batch.lock();
        if batch.changes.is_empty() && batch.reservations.is_empty() && !batch.is_closing {
            self.batch_changed.wait_for(&mut batch, timeout);
        }
        let changes = std::mem::take(&mut batch.changes);
        let reservations = std::mem::take(&mut batch.reservations);
        WriteBatch { changes, reservations, ..*batch }
    }

    pub(super) fn set_writer_thread(&self, thread: JoinHandle<()>) {
        *self.writer_thread.lock() = Some(thread);
    }

    /// Lets the writer finish what is queued, and waits for it.
    pub(super) fn close(&self) {
        self.update_batch(|batch| batch.is_closing = true);
        if let Some(thread) = self.writer_thread.lock().take()
            && thread.join().is_err()
        {
            tracing::error!("The store's writer thread panicked");
        }
        self.batch.lock().reservations.clear();
    }
}
