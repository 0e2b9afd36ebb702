//! A publisher's batches, from open to confirmed. An ordering key has one batch in flight at a time. Nothing here reads
//! a clock or does I/O.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

use bytes::Bytes;
use futures::FutureExt;
use futures::channel::oneshot;
use futures::future::Shared;
use pubscope_model::{Message, Timestamp};

use super::PublishFuture;
use crate::messaging::PublishBody;
use crate::{Error, Result};

/// The message ids of one batch.
pub(super) type PublishResult = Result<Arc<[String]>>;
pub(super) type PendingResult = Shared<oneshot::Receiver<PublishResult>>;

#[derive(Clone, Copy)]
pub(super) struct BatchLimits {
    pub max_messages: usize,
    pub max_bytes: usize,
}

pub(super) struct Batch {
    id: u64,
    ordering_key: String,
    /// Written as each message is added, while its bytes are in the CPU cache.
    pub body: PublishBody,
    /// The claim-check references and payloads to upload before the publish.
    pub uploads: Vec<(Bytes, Bytes)>,
    /// The retry timeout counts from here: when the batch was opened, or the latest success before its first attempt.
    /// So the batches queued during an outage fail together, and a long queue on a working connection still retries.
    pub retry_start_time: Timestamp,
    message_count: usize,
    bytes: usize,
    result_sender: oneshot::Sender<PublishResult>,
    pending_result: PendingResult,
}

impl Batch {
    /// Returns the future of the next message that is added.
    fn create_publish_future(&self) -> PublishFuture {
        PublishFuture { batch_id: self.id, index: self.message_count, pending_result: self.pending_result.clone() }
    }
}

/// The batches of one ordering key, or of the messages without one.
#[derive(Default)]
struct OrderingKeyQueue {
    open_batch: Option<Batch>,
    /// Whether a batch is ready or in flight. Always false without a key.
    is_busy: bool,
    /// The closed batches that wait for the busy one.
    queued_batches: VecDeque<Batch>,
    pause_error: Option<Error>,
}

impl OrderingKeyQueue {
    fn close_batch(&mut self, ready_batches: &mut VecDeque<Batch>) {
        match self.open_batch.take() {
            Some(batch) if self.is_busy => self.queued_batches.push_back(batch),
            Some(batch) => {
                self.is_busy = !batch.ordering_key.is_empty();
                ready_batches.push_back(batch);
            }
            None => {}
        }
    }

    fn is_idle(&self) -> bool {
        !self.is_busy && self.open_batch.is_none() && self.pause_error.is_none()
    }
}

/// Counts the unconfirmed messages, and records failures.
#[derive(Default)]
pub(super) struct InFlightTracker {
    /// Batch ids and their results, oldest first.
    unconfirmed: VecDeque<(u64, PendingResult)>,
    last_batch_id: u64,
    /// The size of the last full batch, which the next will probably reach too.
    expected_bytes: usize,
    pub message_count: usize,
    pub bytes: usize,
    /// The first failure since the last flush.
    pub first_failure: Option<Error>,
}

impl InFlightTracker {
    pub(super) fn iter_unconfirmed(&self) -> impl Iterator<Item = PendingResult> {
        self.unconfirmed.iter().map(|(_, pending_result)| pending_result.clone())
    }

    fn open_batch(&mut self, ordering_key: &str, now: Timestamp) -> Batch {
        let (result_sender, result_receiver) = oneshot::channel();
        let pending_result = result_receiver.shared();
        self.last_batch_id += 1;
        self.unconfirmed.push_back((self.last_batch_id, pending_result.clone()));
        Batch {
            id: self.last_batch_id,
            ordering_key: ordering_key.into(),
            body: PublishBody::with_capacity(std::mem::take(&mut self.expected_bytes)),
            uploads: Vec::new(),
            retry_start_time: now,
            message_count: 0,
            bytes: 0,
            result_sender,
            pending_result,
        }
    }

    fn complete_batch(&mut self, batch: Batch, result: PublishResult) {
        self.message_count -= batch.message_count;
        self.bytes -= batch.bytes;
        if let Ok(index) = self.unconfirmed.binary_search_by_key(&batch.id, |(id, _)| *id) {
            self.unconfirmed.remove(index);
        }
        if self.first_failure.is_none() {
            self.first_failure = result.as_ref().err().cloned();
        }
        // The batch itself holds a receiver, so this cannot fail.
        let _ = batch.result_sender.send(result);
    }
}

#[derive(Default)]
pub(super) struct Batches {
    unkeyed: OrderingKeyQueue,
    keyed: HashMap<String, OrderingKeyQueue>,
    /// Closed batches that wait only for a free request slot.
    ready_batches: VecDeque<Batch>,
    request_count: usize,
    last_success_time: Timestamp,
    pub tracker: InFlightTracker,
    pub is_timer_set: bool,
}

impl Batches {
    /// Adds a message whose size for flow control is `bytes`.
    pub(super) fn add_message(
        &mut self,
        message: &Message,
        upload: Option<Bytes>,
        bytes: usize,
        limits: BatchLimits,
        now: Timestamp,
    ) -> PublishFuture {
        let key = &message.ordering_key;
        let queue = if key.is_empty() { &mut self.unkeyed } else { self.keyed.entry(key.clone()).or_default() };
        if let Some(error) = queue.pause_error.clone() {
            return self.reject_message("", error);
        }
        if let Some(full_batch) = queue.open_batch.as_ref().filter(|batch| batch.bytes + bytes > limits.max_bytes) {
            self.tracker.expected_bytes = full_batch.body.get_size_bytes();
            queue.close_batch(&mut self.ready_batches);
        }
        let batch = queue.open_batch.get_or_insert_with(|| self.tracker.open_batch(key, now));
        let publish_future = batch.create_publish_future();
        batch.body.push(message);
        if let Some(payload) = upload {
            batch.uploads.push((message.data.clone(), payload));
        }
        batch.message_count += 1;
        batch.bytes += bytes;
        self.tracker.message_count += 1;
        self.tracker.bytes += bytes;
        if batch.message_count >= limits.max_messages {
            self.tracker.expected_bytes = batch.body.get_size_bytes();
            queue.close_batch(&mut self.ready_batches);
        }
        publish_future
    }

    /// Fails one message and pauses its key. Earlier messages with that key are still sent.
    pub(super) fn reject_message(&mut self, key: &str, error: Error) -> PublishFuture {
        if !key.is_empty() {
            let queue = self.keyed.entry(key.into()).or_default();
            queue.pause_error.get_or_insert_with(|| create_pause_error(key, error.clone()));
        }
        // This batch is never sent, so its start time is unused.
        let batch = self.tracker.open_batch("", Timestamp::EPOCH);
        let publish_future = batch.create_publish_future();
        self.tracker.complete_batch(batch, Err(error));
        publish_future
    }

    /// Closes the batches that can be sent now. A batch stays open while its key is busy or, without a key, while
    /// `max_requests` are in use.
    pub(super) fn close_idle_batches(&mut self, max_requests: usize) {
        if self.request_count + self.ready_batches.len() < max_requests {
            self.unkeyed.close_batch(&mut self.ready_batches);
        }
        for queue in self.keyed.values_mut().filter(|queue| !queue.is_busy) {
            queue.close_batch(&mut self.ready_batches);
        }
    }

    /// Returns the next batch to send, if fewer than `max_requests` are in flight.
    pub(super) fn start_request(&mut self, max_requests: usize) -> Option<Batch> {
        let mut batch = self.ready_batches.pop_front_if(|_| self.request_count < max_requests)?;
        batch.retry_start_time = batch.retry_start_time.max(self.last_success_time);
        self.request_count += 1;
        Some(batch)
    }

    pub(super) fn finish_request(&mut self, batch: Batch, result: PublishResult, now: Timestamp) {
        let key = batch.ordering_key.clone();
        let failure = result.as_ref().err().cloned();
        if failure.is_none() {
            self.last_success_time = now;
        }
        self.request_count -= 1;
        self.tracker.complete_batch(batch, result);
        self.unkeyed.close_batch(&mut self.ready_batches);
        let Some(queue) = self.keyed.get_mut(&key) else { return };
        if let Some(cause) = failure {
            let pause_error = queue.pause_error.insert(create_pause_error(&key, cause));
            while let Some(later_batch) = queue.queued_batches.pop_front().or_else(|| queue.open_batch.take()) {
                self.tracker.complete_batch(later_batch, Err(pause_error.clone()));
            }
        }
        match queue.queued_batches.pop_front() {
            Some(next_batch) => self.ready_batches.push_back(next_batch),
            None => {
                queue.is_busy = false;
                queue.close_batch(&mut self.ready_batches);
                self.remove_key_if_idle(&key);
            }
        }
    }

    pub(super) fn resume_key(&mut self, key: &str) {
        if let Some(queue) = self.keyed.get_mut(key) {
            queue.pause_error = None;
        }
        self.remove_key_if_idle(key);
    }

    fn remove_key_if_idle(&mut self, key: &str) {
        if self.keyed.get(key).is_some_and(OrderingKeyQueue::is_idle) {
            self.keyed.remove(key);
        }
    }
}

fn create_pause_error(key: &str, cause: Error) -> Error {
    Error::OrderingKeyPaused { key: key.into(), cause: Box::new(cause) }
}
