//! Repeating a read for as long as a component exists.

use futures::StreamExt;
use futures::channel::mpsc::{UnboundedSender, unbounded};
use futures::future::LocalBoxFuture;
use leptos::prelude::*;
use pubscope_client::runtime::with_timeout;
use pubscope_model::SignedDuration;

use crate::widgets::TaskScope;

const VISIBILITY_CHECK_INTERVAL: SignedDuration = SignedDuration::from_millis(300);

#[derive(Clone, Copy)]
pub struct PollHandle(StoredValue<UnboundedSender<()>>);

impl PollHandle {
    /// Ends the current delay, or else the one after the poll in progress.
    pub fn trigger_refresh(self) {
        self.0.try_with_value(|sender| sender.unbounded_send(()));
    }
}

/// Calls `poll_once` repeatedly while the tab is visible. It returns the delay before its next call.
pub fn start_polling<F: Future<Output = SignedDuration> + 'static>(poll_once: impl Fn() -> F + 'static) -> PollHandle {
    start_boxed_polling(Box::new(move || Box::pin(poll_once())))
}

fn start_boxed_polling(poll_once: Box<dyn Fn() -> LocalBoxFuture<'static, SignedDuration>>) -> PollHandle {
    let (sender, mut refresh_requests) = unbounded();
    TaskScope::new().spawn(async move {
        loop {
            let delay = if document().hidden() { VISIBILITY_CHECK_INTERVAL } else { poll_once().await };
            with_timeout(delay, refresh_requests.next()).await;
            while refresh_requests.try_recv().is_ok() {}
        }
    });
    PollHandle(StoredValue::new(sender))
}
