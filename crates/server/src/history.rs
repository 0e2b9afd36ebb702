//! Runs the recorder on blocking threads. A call of the broker locks only the event queue, and never the recorder.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::{Mutex, MutexGuard};
use pubscope_broker::{HistoryEvent, Result};
use pubscope_history::{EventQueue, Recorder, Scan, ScanCache, ScanStatus, ServiceNameResolver};
use pubscope_inspection::{HistoryPage, HistoryQuery, Trace, TraceRequest};
use pubscope_model::{Code, Status, Timestamp};
use tokio::sync::Notify;

const EVENT_QUEUE_LIMIT_BYTES: usize = 64_000_000;
/// Events accumulate for this long, so that many calls share the cost of waking a thread.
const BATCH_DELAY: Duration = Duration::from_millis(10);

/// The locks are taken in the order of the fields.
pub(crate) struct History {
    recorder: Mutex<Recorder>,
    scan_cache: Mutex<ScanCache>,
    event_queue: Mutex<EventQueue>,
    events_queued: Notify,
}

impl History {
    /// Creates a history, and starts the task that applies its events.
    pub(crate) fn spawn(limit_bytes: usize, now: Timestamp) -> Arc<Self> {
        let history = Arc::new(Self {
            recorder: Mutex::new(Recorder::new(limit_bytes, now)),
            scan_cache: Mutex::default(),
            event_queue: Mutex::new(EventQueue::new(EVENT_QUEUE_LIMIT_BYTES)),
            events_queued: Notify::new(),
        });
        tokio::spawn(history.clone().run_recording_loop());
        history
    }

    /// Must be called with the broker locked, so that events stay in order.
    pub(crate) fn enqueue_events(&self, events: Vec<HistoryEvent>, now: Timestamp) {
        if events.is_empty() {
            return;
        }
        let mut event_queue = self.event_queue.lock();
        if event_queue.is_empty() {
            self.events_queued.notify_one();
        }
        event_queue.push_events(events, now);
    }

    async fn run_recording_loop(self: Arc<Self>) {
        loop {
            self.events_queued.notified().await;
            tokio::time::sleep(BATCH_DELAY).await;
            let result = self.run_blocking(|history| {
                drop(history.lock_recorder());
                Ok(())
            });
            if let Err(error) = result.await {
                tracing::debug!(%error, "Failed to record events");
            }
        }
    }

    /// Runs `work` on a blocking thread, as the methods that lock the recorder require.
    pub(crate) async fn run_blocking<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&Self) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let history = self.clone();
        let result = tokio::task::spawn_blocking(move || work(&history)).await;
        result.map_err(|error| Status::new(Code::Internal, format!("The history's task failed: {error}.")))?
    }

    /// Applies the queued events first, so that the caller sees every call that has returned.
    pub(crate) fn lock_recorder(&self) -> MutexGuard<'_, Recorder> {
        let mut recorder = self.recorder.lock();
        let queued = self.event_queue.lock().take_events();
        recorder.apply_queued_events(queued);
        recorder
    }

    pub(crate) fn query_page(
        &self,
        query: &HistoryQuery,
        resolve_service_name: ServiceNameResolver,
    ) -> Result<Option<HistoryPage>> {
        let mut recorder = self.lock_recorder();
        if query.known_revision == Some(recorder.get_revision()) {
            return Ok(None);
        }
        let mut scan = self.scan_cache.lock().take_search_scan(&query.search)?;
        recorder.start_query(query, &mut scan);
        finish_scan(&mut recorder, &mut scan);
        let page = recorder.build_page(query, &scan, resolve_service_name);
        self.scan_cache.lock().insert_scan(scan);
        Ok(Some(page))
    }

    pub(crate) fn get_trace(&self, request: TraceRequest, resolve_service_name: ServiceNameResolver) -> Result<Trace> {
        let mut recorder = self.lock_recorder();
        let (plan, mut scan) = recorder.start_trace(request, &mut self.scan_cache.lock())?;
        finish_scan(&mut recorder, &mut scan);
        let trace = recorder.build_trace(&plan, &scan, resolve_service_name);
        self.scan_cache.lock().insert_scan(scan);
        Ok(trace)
    }
}

/// Yields the lock after each slice, so that recording and other queries continue during a long scan.
fn finish_scan(recorder: &mut MutexGuard<Recorder>, scan: &mut Scan) {
    while recorder.scan_slice(scan) == ScanStatus::Unfinished {
        MutexGuard::bump(recorder);
    }
}
