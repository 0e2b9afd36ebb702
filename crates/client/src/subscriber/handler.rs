//! Running a handler on each message.

use std::fmt::Display;
use std::panic::AssertUnwindSafe;
use std::sync::Mutex;

use futures::{FutureExt, StreamExt};
use pubscope_model::Message;
use serde::de::DeserializeOwned;

use super::session::RunMode;
use super::{Deliveries, Delivery, Subscriber};
use crate::Result;
use crate::runtime::lock;

/// A handler's decision about a message.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reply {
    /// Acks the message.
    Ack,
    /// Nacks the message, so that it is redelivered.
    Nack,
}

/// What a handler can return: a [`Reply`], `()` for an ack, or a `Result` whose error nacks and is reported.
pub trait IntoReply {
    /// Converts the handler's return value.
    ///
    /// # Errors
    ///
    /// The text of the handler's error. The message is nacked, and the text is reported to `on_error`.
    fn into_reply(self) -> Result<Reply, String>;
}

impl IntoReply for Reply {
    fn into_reply(self) -> Result<Reply, String> {
        Ok(self)
    }
}

impl IntoReply for () {
    fn into_reply(self) -> Result<Reply, String> {
        Ok(Reply::Ack)
    }
}

impl<T: IntoReply, E: Display> IntoReply for Result<T, E> {
    fn into_reply(self) -> Result<Reply, String> {
        self.map_err(|error| error.to_string())?.into_reply()
    }
}

/// What a handler can take: a [`Message`], a `String`, [`Json`], or a pair of those.
pub trait FromMessage: Sized {
    /// Builds the handler's argument from `delivery`.
    ///
    /// # Errors
    ///
    /// A description of why the payload does not decode. The message is nacked, and it is reported to `on_error`.
    fn decode(delivery: &Delivery) -> Result<Self, String>;
}

/// A payload that is parsed as JSON. A message that does not parse is nacked and reported.
pub struct Json<T>(pub T);

impl FromMessage for Message {
    fn decode(delivery: &Delivery) -> Result<Self, String> {
        Ok(Message::clone(delivery))
    }
}

impl FromMessage for String {
    fn decode(delivery: &Delivery) -> Result<Self, String> {
        str::from_utf8(&delivery.data).map(String::from).map_err(|_| "its payload is not UTF-8 text".into())
    }
}

impl<T: DeserializeOwned> FromMessage for Json<T> {
    fn decode(delivery: &Delivery) -> Result<Self, String> {
        serde_json::from_slice(&delivery.data).map(Json).map_err(|error| format!("its payload did not decode: {error}"))
    }
}

impl<A: FromMessage, B: FromMessage> FromMessage for (A, B) {
    fn decode(delivery: &Delivery) -> Result<Self, String> {
        Ok((A::decode(delivery)?, B::decode(delivery)?))
    }
}

/// The message counts of one run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct RunStats {
    /// Messages that the handler acked.
    pub acked: u64,
    /// Messages that were nacked, also after an error.
    pub nacked: u64,
    /// Acked without the handler, because it had handled them before.
    pub duplicates: u64,
}

/// The result of processing one delivery.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Outcome {
    Replied(Reply),
    /// The handler was skipped because it has processed this message before.
    Duplicate,
    /// The handler was skipped because the lease had ended.
    LeaseEnded,
}

/// The reason for nacking a delivery. The strings come from user-supplied traits and callbacks.
#[derive(Debug, thiserror::Error)]
pub(super) enum ProcessingError {
    /// [`FromMessage::decode`] failed.
    #[error("{0}")]
    Decode(String),
    /// The handler returned an error.
    #[error("{0}")]
    Handler(String),
    /// The handler or a dedupe callback panicked.
    #[error("the handler panicked")]
    Panic,
    /// The callback of `Dedupe::with_key` failed.
    #[error("{0}")]
    DedupeKey(String),
    /// `SeenStore::contains` failed.
    #[error("{0}")]
    DedupeStore(String),
}

impl Subscriber {
    /// Handles messages until [`Subscriber::stop`], up to `max_outstanding` at once, and those with one ordering key
    /// sequentially. If the handler fails or panics, or decoding fails, the message is nacked and reported.
    ///
    /// # Errors
    ///
    /// `INVALID_ARGUMENT` or `FAILED_PRECONDITION` from a pull, at once. `NOT_FOUND`, `PERMISSION_DENIED`,
    /// `UNAUTHENTICATED` or `UNIMPLEMENTED` once pulls have failed for the `recovery_timeout` option.
    pub async fn run<P: FromMessage, F: Future<Output: IntoReply>>(
        &self,
        handler: impl Fn(P) -> F,
    ) -> Result<RunStats> {
        self.run_handler(RunMode::Handler, handler).await
    }

    /// Like [`Subscriber::run`], for a job on a schedule: it ends after `limit` messages, or when none has arrived
    /// for the `idle_timeout` option.
    ///
    /// # Errors
    ///
    /// Those of [`Subscriber::run`], and that of an outage which lasts for the `recovery_timeout` option.
    pub async fn drain<P: FromMessage, F: Future<Output: IntoReply>>(
        &self,
        limit: usize,
        handler: impl Fn(P) -> F,
    ) -> Result<RunStats> {
        self.run_handler(RunMode::Drain { limit }, handler).await
    }

    async fn run_handler<P: FromMessage, F: Future<Output: IntoReply>>(
        &self,
        mode: RunMode,
        handler: impl Fn(P) -> F,
    ) -> Result<RunStats> {
        let run_result = Mutex::new(Ok(RunStats::default()));
        let handle_item = |item: Result<Delivery>| async {
            let delivery = match item {
                Ok(delivery) => delivery,
                Err(fatal_error) => {
                    *lock(&run_result) = Err(fatal_error);
                    return;
                }
            };
            let outcome = AssertUnwindSafe(self.call_handler(&delivery, &handler)).catch_unwind().await;
            let outcome = outcome.unwrap_or(Err(ProcessingError::Panic));
            if let Ok(stats) = &mut *lock(&run_result) {
                match outcome {
                    Ok(Outcome::Replied(Reply::Ack)) => stats.acked += 1,
                    Ok(Outcome::Replied(Reply::Nack)) | Err(_) => stats.nacked += 1,
                    Ok(Outcome::Duplicate) => stats.duplicates += 1,
                    Ok(Outcome::LeaseEnded) => {}
                }
            }
            match outcome {
                Ok(Outcome::Replied(Reply::Ack) | Outcome::Duplicate) => drop(delivery.ack()),
                Ok(Outcome::Replied(Reply::Nack)) => drop(delivery.nack()),
                Ok(Outcome::LeaseEnded) => drop(delivery),
                Err(error) => delivery.nack_with_error(error.to_string()),
            }
        };
        Deliveries::start(self, mode).for_each_concurrent(None, handle_item).await;
        lock(&run_result).clone()
    }

    async fn call_handler<P: FromMessage, F: Future<Output: IntoReply>>(
        &self,
        delivery: &Delivery,
        handler: &impl Fn(P) -> F,
    ) -> Result<Outcome, ProcessingError> {
        let handle = async {
            // The lease can end after the dispatch, during a dedupe lookup or while another handler blocks the thread.
            if delivery.drop_if_lease_ended() {
                return Ok(Outcome::LeaseEnded);
            }
            let reply_future = handler(P::decode(delivery).map_err(ProcessingError::Decode)?);
            let reply = reply_future.await.into_reply().map_err(ProcessingError::Handler)?;
            Ok(Outcome::Replied(reply))
        };
        match &self.options.dedupe {
            Some(dedupe) => dedupe.run_if_unseen(self, delivery, handle).await,
            None => handle.await,
        }
    }
}
