//! Publishing in batches, in order where messages have ordering keys.

mod batches;

use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use futures::FutureExt;
use pubscope_model::{Code, Message, ResourceKind, SignedDuration, Status, limits};

use self::batches::{Batch, BatchLimits, Batches, PendingResult, PublishResult};
use crate::messaging::estimate_encoded_size;
use crate::runtime::{lock, now, sleep, spawn};
use crate::{ClaimCheck, Client, Error, Result};

/// A publisher that is this far beyond its flow control rejects messages, before it runs out of memory.
const MAX_QUEUED_BYTES: usize = 1 << 30;

/// Batching and flow control for [`Client::publisher_with`].
#[derive(Clone)]
pub struct PublisherOptions {
    /// A batch is sent when it has this many messages. The default and maximum is 1,000.
    pub max_messages: usize,
    /// A batch is sent when it has this many bytes. The default is 2 MB.
    pub max_bytes: usize,
    /// A batch is sent when it has waited this long. The default is 1 ms.
    pub max_delay: SignedDuration,
    /// The maximum number of concurrent requests. The default is 4.
    pub max_requests: usize,
    /// [`Publisher::ready`] waits while this many messages are unconfirmed. The default is 10,000.
    pub max_outstanding: usize,
    /// [`Publisher::ready`] waits while this many bytes are unconfirmed. The default is 100 MB.
    pub max_outstanding_bytes: usize,
    /// Stores large payloads in Cloud Storage, and publishes references to them.
    pub claim_check: Option<ClaimCheck>,
}

impl Default for PublisherOptions {
    fn default() -> Self {
        Self {
            max_messages: limits::MAX_PUBLISH_MESSAGES,
            max_bytes: 2_000_000,
            max_delay: SignedDuration::from_millis(1),
            max_requests: 4,
            max_outstanding: 10_000,
            max_outstanding_bytes: 100_000_000,
            claim_check: None,
        }
    }
}

/// Publishes to one topic. Clones share their batches.
///
/// ```no_run
/// # use pubscope_client::{Client, Message};
/// # async fn example(client: Client) -> pubscope_client::Result<()> {
/// let publisher = client.publisher("orders");
/// let id = publisher.publish(Message::new("one")).await?;
/// for order in 0..100_000 {
///     publisher.ready().await;
///     publisher.publish(Message::new(order.to_string()).with_ordering_key("customer-7"));
/// }
/// publisher.flush().await?;
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Publisher {
    state: Arc<PublisherState>,
}

struct PublisherState {
    client: Client,
    path: Result<String>,
    options: PublisherOptions,
    batches: Mutex<Batches>,
}

/// Resolves to the message's id. The message is sent whether or not this is awaited.
pub struct PublishFuture {
    batch_id: u64,
    index: usize,
    pending_result: PendingResult,
}

impl PublishFuture {
    /// Returns the id of the message's batch and its index in that batch. With [`PublishFuture::wait_for_batch_ids`],
    /// one future serves a whole batch.
    pub fn get_batch_position(&self) -> (u64, usize) {
        (self.batch_id, self.index)
    }

    /// Waits for the ids of all the messages in this message's batch.
    ///
    /// # Errors
    ///
    /// The error of the batch's publish, or `CANCELLED` if the runtime stopped before it was confirmed.
    pub async fn wait_for_batch_ids(self) -> Result<Arc<[String]>> {
        self.pending_result.await.unwrap_or_else(|_| Err(create_cancelled_error()))
    }
}

fn create_cancelled_error() -> Error {
    Status::new(Code::Cancelled, "The runtime stopped before the publish was confirmed.").into()
}

impl Future for PublishFuture {
    type Output = Result<String>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<Self::Output> {
        let batch_result = ready!(self.pending_result.poll_unpin(context)).map_err(|_| create_cancelled_error())?;
        let message_ids = batch_result?;
        Poll::Ready(message_ids.get(self.index).cloned().ok_or_else(create_cancelled_error))
    }
}

impl Client {
    /// Returns a batching publisher for `topic`, with the default options.
    pub fn publisher(&self, topic: &str) -> Publisher {
        self.publisher_with(topic, PublisherOptions::default())
    }

    /// Returns a batching publisher for `topic`. Options beyond Pub/Sub's limits are clamped.
    pub fn publisher_with(&self, topic: &str, mut options: PublisherOptions) -> Publisher {
        options.max_messages = options.max_messages.clamp(1, limits::MAX_PUBLISH_MESSAGES);
        options.max_bytes = options.max_bytes.min(limits::MAX_PUBLISH_BYTES);
        options.max_requests = options.max_requests.max(1);
        let path = self.build_resource_path(ResourceKind::Topic, topic, ":publish");
        let state = PublisherState { client: self.clone(), path, options, batches: Mutex::default() };
        Publisher { state: Arc::new(state) }
    }
}

impl Publisher {
    /// Queues a message at once, so that messages with one ordering key are sent in call order. Failed requests
    /// are retried until the client's retry timeout, so a message can arrive twice.
    pub fn publish(&self, mut message: Message) -> PublishFuture {
        let options = &self.state.options;
        let upload = self.state.prepare_message(&mut message);
        let limits = BatchLimits { max_messages: options.max_messages, max_bytes: options.max_bytes };
        let upload_bytes = match &upload {
            Ok(Some(payload)) => payload.len(),
            _ => 0,
        };
        let bytes = estimate_encoded_size(&message) + upload_bytes;
        let batches = &mut *lock(&self.state.batches);
        let publish_future = match upload {
            Err(error) => return batches.reject_message(&message.ordering_key, error),
            Ok(_) if batches.tracker.bytes + bytes > MAX_QUEUED_BYTES.max(options.max_outstanding_bytes) => {
                let error_message = "The publish queue exceeds 1 GB. Await ready() between publishes.";
                let error = Status::new(Code::ResourceExhausted, error_message);
                return batches.reject_message(&message.ordering_key, error.into());
            }
            Ok(upload) => batches.add_message(&message, upload, bytes, limits, now()),
        };
        let is_batch_open = publish_future.index + 1 < options.max_messages;
        if is_batch_open && !batches.is_timer_set {
            batches.is_timer_set = true;
            spawn(self.clone().send_after_delay());
        }
        self.dispatch_batches(batches);
        publish_future
    }

    /// Records a message that the caller could not build as a failed publish: `ordering_key` is paused, and
    /// [`Publisher::flush`] returns `error`.
    pub fn record_failure(&self, ordering_key: &str, error: Error) {
        lock(&self.state.batches).reject_message(ordering_key, error);
    }

    async fn send_after_delay(self) {
        sleep(self.state.options.max_delay).await;
        let batches = &mut *lock(&self.state.batches);
        batches.is_timer_set = false;
        batches.close_idle_batches(self.state.options.max_requests);
        self.dispatch_batches(batches);
    }

    fn dispatch_batches(&self, batches: &mut Batches) {
        while let Some(mut batch) = batches.start_request(self.state.options.max_requests) {
            let publisher = self.clone();
            spawn(async move {
                let result = publisher.state.send_batch(&mut batch).await;
                let batches = &mut *lock(&publisher.state.batches);
                batches.finish_request(batch, result, now());
                publisher.dispatch_batches(batches);
            });
        }
    }

    /// Whether [`Publisher::ready`] would return at once.
    pub fn has_capacity(&self) -> bool {
        let options = &self.state.options;
        let tracker = &lock(&self.state.batches).tracker;
        tracker.message_count < options.max_outstanding.max(1) && tracker.bytes < options.max_outstanding_bytes.max(1)
    }

    /// Flow control: waits until the unconfirmed messages are below `max_outstanding` and `max_outstanding_bytes`.
    pub async fn ready(&self) {
        while !self.has_capacity() {
            let Some(oldest_result) = lock(&self.state.batches).tracker.iter_unconfirmed().next() else { return };
            if oldest_result.await.is_err() {
                return;
            }
        }
    }

    /// Sends the open batches now, and waits until every message queued before this call has a result.
    ///
    /// # Errors
    ///
    /// The first failure since the last flush, so that a program which awaits no [`PublishFuture`] still detects it.
    /// `CANCELLED` if the runtime stopped first.
    pub async fn flush(&self) -> Result<()> {
        let unconfirmed: Vec<PendingResult> = {
            let batches = &mut *lock(&self.state.batches);
            batches.close_idle_batches(self.state.options.max_requests);
            self.dispatch_batches(batches);
            batches.tracker.iter_unconfirmed().collect()
        };
        for pending_result in unconfirmed {
            // The result of the batch itself is recorded in `first_failure`.
            let _ = pending_result.await.map_err(|_| create_cancelled_error())?;
        }
        lock(&self.state.batches).tracker.first_failure.take().map_or(Ok(()), Err)
    }

    /// Accepts messages with `ordering_key` again, after a failure has paused it.
    pub fn resume(&self, ordering_key: &str) {
        lock(&self.state.batches).resume_key(ordering_key);
    }
}

impl PublisherState {
    /// Validates `message`. Returns its payload if a claim check has replaced that with a reference.
    fn prepare_message(&self, message: &mut Message) -> Result<Option<Bytes>> {
        self.path.as_ref().map_err(Clone::clone)?;
        let claim_check =
            self.options.claim_check.as_ref().filter(|claim_check| claim_check.exceeds_threshold(message));
        let payload = claim_check.map(|claim_check| claim_check.replace_payload(message)).transpose()?;
        message.validate()?;
        Ok(payload)
    }

    async fn send_batch(&self, batch: &mut Batch) -> PublishResult {
        let limit = self.client.get_retry_deadline(batch.retry_start_time);
        if let Some(claim_check) = &self.options.claim_check {
            for (reference, payload) in &batch.uploads {
                claim_check.upload_payload(reference, payload.clone(), limit).await?;
            }
        }
        let path = self.path.as_ref().map_err(Clone::clone)?;
        let body = std::mem::take(&mut batch.body);
        let message_ids = self.client.publish_body(path, body, limit).await?;
        Ok(message_ids.into())
    }
}
