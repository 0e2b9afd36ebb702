//! Progress, rate limit and cancellation, for long-running actions.

use std::cell::Cell;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use pubscope_client::runtime::{now, sleep, with_timeout};
use pubscope_model::{SignedDuration, Timestamp};

const CANCELLATION_POLL_INTERVAL: SignedDuration = SignedDuration::from_millis(50);
const RATE_POLL_INTERVAL: SignedDuration = SignedDuration::from_millis(25);

/// Cancels a [`Job`].
#[derive(Clone, Default)]
pub struct Cancellation {
    is_cancelled: Arc<AtomicBool>,
}

impl Cancellation {
    /// The work stops after the requests that are in flight.
    pub fn cancel(&self) {
        self.is_cancelled.store(true, Ordering::Relaxed);
    }
}

#[derive(Clone)]
pub struct Job {
    /// In messages per second.
    rate: Option<f64>,
    start_time: Timestamp,
    completed_count: Rc<Cell<usize>>,
    cancellation: Cancellation,
    on_progress: Rc<dyn Fn(usize)>,
}

impl Default for Job {
    fn default() -> Self {
        Self::new(None, |_| ())
    }
}

impl Job {
    pub fn new(rate: Option<f64>, on_progress: impl Fn(usize) + 'static) -> Self {
        Self {
            rate: rate.filter(|rate| *rate > 0.0 && rate.is_finite()),
            start_time: now(),
            completed_count: Rc::default(),
            cancellation: Cancellation::default(),
            on_progress: Rc::new(on_progress),
        }
    }

    pub fn get_cancellation(&self) -> Cancellation {
        self.cancellation.clone()
    }

    pub fn is_cancelled(&self) -> bool {
        self.cancellation.is_cancelled.load(Ordering::Relaxed)
    }

    pub fn is_rate_limited(&self) -> bool {
        self.rate.is_some()
    }

    pub fn get_completed_count(&self) -> usize {
        self.completed_count.get()
    }

    pub fn add_progress(&self, count: usize) {
        self.completed_count.set(self.get_completed_count() + count);
        (self.on_progress)(self.get_completed_count());
    }

    /// Drops `work`, and returns `None`, soon after the job is cancelled. For work that is safe to abandon.
    pub async fn run_until_cancelled<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        let mut work = std::pin::pin!(work);
        while !self.is_cancelled() {
            if let Some(result) = with_timeout(CANCELLATION_POLL_INTERVAL, &mut work).await {
                return Some(result);
            }
        }
        None
    }

    /// Waits until the rate allows more messages, and returns how many. Returns `None` once cancelled.
    pub async fn acquire_rate_permits(&self) -> Option<usize> {
        while !self.is_cancelled() {
            let Some(rate) = self.rate else { return Some(usize::MAX) };
            let elapsed_seconds = (now() - self.start_time).as_millis() as f64 / 1e3;
            let due_count = (elapsed_seconds * rate + 1.0) as usize;
            if due_count > self.get_completed_count() {
                // After a stall, the burst is limited to one second of permits.
                let max_burst = (rate + 1.0) as usize;
                return Some((due_count - self.get_completed_count()).min(max_burst));
            }
            sleep(RATE_POLL_INTERVAL).await;
        }
        None
    }
}
