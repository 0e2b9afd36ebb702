//! One run of a subscriber: the state that its tasks share, and its life cycle.

use std::pin::pin;
use std::sync::{Arc, Mutex};
use std::task::{Poll, Waker};

use futures::future::{Either, join, select};
use pubscope_model::{Code, SignedDuration, Timestamp};

use super::Subscriber;
use super::lease_table::LeaseTable;
use crate::Error;
use crate::runtime::{lock, now, spawn};

/// Failed requests with one status code are reported at most this often.
const ERROR_REPORT_INTERVAL: SignedDuration = SignedDuration::from_seconds(10);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum RunMode {
    /// The consumer polls a stream, and is responsible for the order in which it handles a key.
    Stream,
    Handler,
    /// A handler that ends after `limit` messages, or when the subscription is idle.
    Drain {
        limit: usize,
    },
}

#[derive(Default)]
pub(super) struct SessionState {
    pub table: LeaseTable,
    /// When pulling ended, or the consumer dropped the stream.
    pub stop_time: Option<Timestamp>,
    /// Whether pulling has ended and every message is settled.
    pub is_finished: bool,
    pub fatal_error: Option<Error>,
    /// Whether an ack has completed since this was last cleared.
    pub has_acked: bool,
    /// The status codes reported within the last [`ERROR_REPORT_INTERVAL`].
    recent_reports: Vec<(Code, Timestamp)>,
    wakers: Vec<Waker>,
}

impl SessionState {
    pub(super) fn wake_all(&mut self) {
        self.wakers.drain(..).for_each(Waker::wake);
    }

    pub(super) fn register_waker(&mut self, waker: &Waker) {
        if !self.wakers.iter().any(|registered| registered.will_wake(waker)) {
            self.wakers.push(waker.clone());
        }
    }

    pub(super) fn stop_pulling(&mut self, now: Timestamp) {
        self.stop_time.get_or_insert(now);
        self.wake_all();
    }

    /// Records a failed request. Returns whether to report it.
    fn record_request_error(&mut self, code: Code, now: Timestamp) -> bool {
        self.recent_reports.retain(|(_, report_time)| now - *report_time < ERROR_REPORT_INTERVAL);
        let is_new = self.recent_reports.iter().all(|(reported_code, _)| *reported_code != code);
        if is_new {
            self.recent_reports.push((code, now));
        }
        is_new
    }
}

pub(super) struct Session {
    pub subscriber: Subscriber,
    pub state: Mutex<SessionState>,
}

impl Session {
    /// Spawns the background work of `subscriber`.
    pub(super) fn start(subscriber: &Subscriber, mode: RunMode) -> Arc<Self> {
        let limit = match mode {
            RunMode::Drain { limit } => Some(limit),
            RunMode::Stream | RunMode::Handler => None,
        };
        let table = LeaseTable::new(&subscriber.options, mode != RunMode::Stream, limit);
        let state = Mutex::new(SessionState { table, ..SessionState::default() });
        let session = Arc::new(Self { subscriber: subscriber.clone(), state });
        spawn(session.clone().run_to_completion(mode));
        session
    }

    async fn run_to_completion(self: Arc<Self>, mode: RunMode) {
        {
            let pull_and_ack = pin!(join(self.pull_until_stopped(mode), self.run_ack_loop()));
            select(pull_and_ack, pin!(self.run_extension_loop())).await;
        }
        self.report_dropped_messages();
        let state = &mut *lock(&self.state);
        state.is_finished = true;
        state.wake_all();
    }

    /// Pulls until the subscriber is stopped, fails or is drained. Then nacks what is still buffered.
    async fn pull_until_stopped(&self, mode: RunMode) {
        let stream_dropped = pin!(self.wait_until(|state| state.stop_time));
        let stopped = select(self.subscriber.stop_receiver.clone(), stream_dropped);
        let fatal_error = match select(pin!(self.pull_messages(mode)), stopped).await {
            Either::Left((result, _)) => result.err(),
            Either::Right(_) => None,
        };
        let state = &mut *lock(&self.state);
        state.fatal_error = fatal_error;
        state.table.nack_buffered(None, now());
        state.stop_pulling(now());
    }

    /// Waits until `poll_state` returns a value.
    pub(super) async fn wait_until<T>(&self, mut poll_state: impl FnMut(&mut SessionState) -> Option<T>) -> T {
        std::future::poll_fn(|context| {
            let state = &mut *lock(&self.state);
            let Some(value) = poll_state(state) else {
                state.register_waker(context.waker());
                return Poll::Pending;
            };
            Poll::Ready(value)
        })
        .await
    }

    /// Calls `on_error`. The state must not be locked, because the callback may settle a message.
    pub(super) fn report_error(&self, error: Error) {
        (self.subscriber.options.on_error)(error);
    }

    /// Reports a failed request that will be retried, with a rate limit.
    pub(super) fn report_request_error(&self, error: Error) {
        let is_new = lock(&self.state).record_request_error(error.code(), now());
        if is_new {
            self.report_error(error);
        }
    }

    pub(super) fn report_dropped_messages(&self) {
        let message_count = lock(&self.state).table.take_dropped_count();
        if message_count > 0 {
            self.report_error(Error::LeasesLost { message_count });
        }
    }
}
