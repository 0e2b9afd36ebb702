//! Consuming a subscription: as a stream of deliveries, or with a handler.

mod acking;
mod dedupe;
mod delivery;
mod draining;
mod extending;
mod handler;
mod lease_table;
mod pulling;
mod session;
mod settings;

use std::sync::{Arc, Mutex};

pub use dedupe::{Dedupe, MemoryStore, SeenStore};
pub use delivery::{AckFuture, Deliveries, Delivery};
use futures::FutureExt;
use futures::channel::oneshot;
use futures::future::Shared;
pub use handler::{FromMessage, IntoReply, Json, Reply, RunStats};
use pubscope_model::SignedDuration;

use crate::runtime::{Callback, lock, warn};
use crate::{ClaimCheck, Client, Error};

/// Flow control and error handling for [`Client::subscriber_with`].
#[derive(Clone)]
pub struct SubscriberOptions {
    /// The maximum number of messages that are requested, buffered, being handled, or awaiting ack confirmation.
    pub max_outstanding: usize,
    /// Pulling pauses while the outstanding messages, with their claim-check payloads, total this many bytes.
    pub max_outstanding_bytes: usize,
    /// A message's lease is extended for this long at most.
    pub max_extension: SignedDuration,
    /// How long pulls may keep failing with `NOT_FOUND`, `PERMISSION_DENIED`, `UNAUTHENTICATED` or `UNIMPLEMENTED`
    /// before the subscriber ends with that error. An outage is retried without limit, except by [`Subscriber::drain`].
    pub recovery_timeout: SignedDuration,
    /// [`Subscriber::drain`] ends when no message has arrived for this long.
    pub idle_timeout: SignedDuration,
    /// Receives the errors that do not end the subscriber. By default they go to standard error or the console.
    pub on_error: Callback<Error, ()>,
    /// Makes a handler skip messages that it has handled before.
    pub dedupe: Option<Dedupe>,
    /// Replaces references to Cloud Storage with their payloads.
    pub claim_check: Option<ClaimCheck>,
}

impl Default for SubscriberOptions {
    fn default() -> Self {
        let on_error = Arc::new(|error| warn(&format!("pubscope-client: {error}")));
        Self {
            max_outstanding: 1_000,
            max_outstanding_bytes: 100_000_000,
            max_extension: SignedDuration::from_seconds(3_600),
            recovery_timeout: SignedDuration::from_seconds(60),
            idle_timeout: SignedDuration::from_seconds(5),
            on_error,
            dedupe: None,
            claim_check: None,
        }
    }
}

/// Consumes one subscription. It creates nothing; see [`Client::create_with_topic`] for that.
///
/// ```no_run
/// # use pubscope_client::{Client, Json, Reply};
/// # #[derive(serde::Deserialize)] struct Order { id: u64 }
/// # async fn example(client: Client) -> pubscope_client::Result<()> {
/// let subscriber = client.subscriber("orders-workers");
/// subscriber.run(async |Json(order): Json<Order>| {
///     println!("order {}", order.id);
///     Reply::Ack
/// }).await?;
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Subscriber {
    client: Client,
    subscription: Arc<str>,
    options: SubscriberOptions,
    /// Dropping the sender resolves `stop_receiver`.
    stop_sender: Arc<Mutex<Option<oneshot::Sender<()>>>>,
    stop_receiver: Shared<oneshot::Receiver<()>>,
}

impl Client {
    /// Returns a subscriber for `subscription`, with the default options.
    pub fn subscriber(&self, subscription: &str) -> Subscriber {
        self.subscriber_with(subscription, SubscriberOptions::default())
    }

    /// Returns a subscriber for `subscription`.
    pub fn subscriber_with(&self, subscription: &str, options: SubscriberOptions) -> Subscriber {
        let (stop_sender, stop_receiver) = oneshot::channel();
        Subscriber {
            client: self.clone(),
            subscription: subscription.into(),
            options,
            stop_sender: Arc::new(Mutex::new(Some(stop_sender))),
            stop_receiver: stop_receiver.shared(),
        }
    }
}

impl Subscriber {
    /// Shuts this subscriber and its clones down gracefully and permanently: pulling stops, buffered messages are
    /// nacked, handlers finish, and their acks are sent. Then `run` returns and streams end.
    pub fn stop(&self) {
        lock(&self.stop_sender).take();
    }
}
