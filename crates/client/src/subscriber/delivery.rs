//! The stream of deliveries, and settling each.

use std::ops::Deref;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use futures::channel::oneshot;
use futures::future::{Either, select};
use futures::{FutureExt, Stream};
use pubscope_model::{Code, Message, ReceivedMessage, Status};

use super::Subscriber;
use super::lease_table::{AckKind, LeaseId};
use super::session::{RunMode, Session};
use crate::runtime::{Task, lock, now};
use crate::{ClaimCheck, Error, Result};

/// A message whose lease is extended until it is settled. Dropping it nacks it.
pub struct Delivery {
    received: ReceivedMessage,
    lease_id: LeaseId,
    is_settled: bool,
    session: Arc<Session>,
}

/// Resolves when the server has responded to an ack or a nack, which is sent whether or not this is awaited. With
/// exactly-once delivery, success means that the message will not be redelivered.
pub struct AckFuture(oneshot::Receiver<Result<()>>);

impl Future for AckFuture {
    type Output = Result<()>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<Result<()>> {
        let result = ready!(self.0.poll_unpin(context));
        let create_cancelled_error =
            |_| Status::new(Code::Cancelled, "The runtime stopped before the server responded.");
        Poll::Ready(result.map_err(create_cancelled_error)?)
    }
}

impl Deref for Delivery {
    type Target = Message;

    fn deref(&self) -> &Message {
        &self.received.message
    }
}

impl Delivery {
    /// Returns the delivery attempt, counted from 1, or `None` unless the subscription has a dead-letter policy.
    pub fn get_delivery_attempt(&self) -> Option<u32> {
        self.received.delivery_attempt
    }

    /// Moves the payload out, so that a delivery that stays unsettled does not keep it in memory.
    pub fn take_data(&mut self) -> Bytes {
        std::mem::take(&mut self.received.message.data)
    }

    /// Queues an ack. Await the result for the server's confirmation.
    pub fn ack(mut self) -> AckFuture {
        self.settle_lease(AckKind::Ack)
    }

    /// Queues a nack, so that the message is redelivered.
    pub fn nack(mut self) -> AckFuture {
        self.settle_lease(AckKind::Nack)
    }

    /// Nacks the message, and reports `cause` to the subscriber's `on_error`.
    pub fn nack_with_error(self, cause: String) {
        self.session.report_error(Error::HandlerFailed { message_id: self.message_id.clone(), cause });
    }

    fn settle_lease(&mut self, kind: AckKind) -> AckFuture {
        let (result_sender, result_receiver) = oneshot::channel();
        self.is_settled = true;
        let state = &mut *lock(&self.session.state);
        if state.table.settle_lease(self.lease_id, kind, result_sender, now()) {
            state.wake_all();
        }
        AckFuture(result_receiver)
    }

    /// Removes the lease if it has ended since the dispatch, after which settling has no effect. Returns whether it
    /// did.
    pub(super) fn drop_if_lease_ended(&self) -> bool {
        let state = &mut *lock(&self.session.state);
        let has_ended = state.table.drop_if_ended(self.lease_id, now());
        if has_ended {
            state.wake_all();
        }
        has_ended
    }

    /// Replaces a claim-check reference with its payload. Returns `None` if the message was nacked or dropped instead.
    async fn download_payload(mut self) -> Option<Self> {
        let subscriber = &self.session.subscriber;
        let result = {
            let download = pin!(ClaimCheck::download_payload(subscriber.options.claim_check.as_ref(), &self));
            match select(download, subscriber.stop_receiver.clone()).await {
                Either::Left((result, _)) => result,
                Either::Right(_) => return None,
            }
        };
        match result {
            Ok(message) => {
                lock(&self.session.state).table.set_dispatched_size(self.lease_id, message.get_size_bytes());
                self.received.message = message;
                (!self.drop_if_lease_ended()).then_some(self)
            }
            Err(error) => {
                let message = format!("Message {} was nacked: {error}", self.message_id);
                self.session.report_error(Status::new(error.code(), message).into());
                None
            }
        }
    }
}

impl Drop for Delivery {
    fn drop(&mut self) {
        if !self.is_settled {
            self.settle_lease(AckKind::Nack);
        }
    }
}

/// Ends when the subscriber is stopped and every delivery is settled, or with an error that is not retried.
pub struct Deliveries {
    session: Arc<Session>,
    download: Option<Task<'static, Option<Delivery>>>,
}

impl Deliveries {
    pub(super) fn start(subscriber: &Subscriber, mode: RunMode) -> Self {
        Self { session: Session::start(subscriber, mode), download: None }
    }

    /// Stops pulling, and waits until every yielded delivery is settled and the server has responded.
    pub async fn close(self) {
        let session = self.session.clone();
        drop(self);
        session.wait_until(|state| state.is_finished.then_some(())).await;
    }

    fn poll_table(&self, context: &mut Context) -> Poll<Option<Result<Delivery>>> {
        let state = &mut *lock(&self.session.state);
        let next = state.table.dispatch_next(now());
        if state.table.set_consumer_waiting(next.is_none()) {
            state.wake_all();
        }
        match next {
            Some((lease_id, received)) => {
                Poll::Ready(Some(Ok(Delivery { received, lease_id, is_settled: false, session: self.session.clone() })))
            }
            None if state.is_finished || state.fatal_error.is_some() => Poll::Ready(state.fatal_error.take().map(Err)),
            None => {
                state.register_waker(context.waker());
                Poll::Pending
            }
        }
    }
}

impl Drop for Deliveries {
    fn drop(&mut self) {
        lock(&self.session.state).stop_pulling(now());
    }
}

impl Stream for Deliveries {
    type Item = Result<Delivery>;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<Option<Self::Item>> {
        loop {
            if let Some(download) = &mut self.download {
                let delivery = ready!(download.poll_unpin(context));
                self.download = None;
                if let Some(delivery) = delivery {
                    return Poll::Ready(Some(Ok(delivery)));
                }
            }
            match ready!(self.poll_table(context)) {
                Some(Ok(delivery)) if ClaimCheck::get_payload_size(&delivery).is_some() => {
                    self.download = Some(Box::pin(delivery.download_payload()));
                }
                item => return Poll::Ready(item),
            }
        }
    }
}

impl Subscriber {
    /// Starts pulling.
    ///
    /// ```no_run
    /// # use futures::TryStreamExt;
    /// # async fn example(client: pubscope_client::Client) -> pubscope_client::Result<()> {
    /// let mut messages = client.subscriber("orders-workers").messages();
    /// while let Some(message) = messages.try_next().await? {
    ///     println!("{:?}", message.data);
    ///     message.ack();
    /// }
    /// # Ok(()) }
    /// ```
    pub fn messages(&self) -> Deliveries {
        Deliveries::start(self, RunMode::Stream)
    }
}
