//! Sending a subscriber's acks and nacks.

use pubscope_model::{Code, SignedDuration, Timestamp};

use super::lease_table::{AckKind, PendingAck};
use super::session::{Session, SessionState};
use crate::acks::{AckStatus, get_ack_id_failures, get_ack_status, split_ack_ids};
use crate::retry::RetryPolicy;
use crate::runtime::{lock, now, sleep};

/// The lower bound on the retry timeout, for a client whose retries are off.
const MIN_RETRY_TIMEOUT: SignedDuration = SignedDuration::from_seconds(2);
/// After this long the lease has ended by itself, which has the effect of a nack.
const MAX_NACK_RETRY_TIMEOUT: SignedDuration = SignedDuration::from_seconds(60);
/// Limits how long an outage delays a shutdown. A message whose ack fails is redelivered.
const SHUTDOWN_RETRY_TIMEOUT: SignedDuration = SignedDuration::from_seconds(30);
/// The backoff after deferred acks stops growing after this many attempts.
const MAX_DEFERRED_BACKOFF_STEPS: u32 = 8;

/// The result of sending every pending ack or nack once. Later variants take precedence.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum SendOutcome {
    Complete,
    /// An exactly-once subscription deferred some ack ids, usually until an earlier message with their key is acked.
    Deferred,
    /// A whole request failed, and will be retried.
    RequestFailed,
}

fn get_queue(state: &mut SessionState, kind: AckKind) -> &mut Vec<PendingAck> {
    match kind {
        AckKind::Ack => &mut state.table.pending_acks,
        AckKind::Nack => &mut state.table.pending_nacks,
    }
}

fn get_pending_count(state: &SessionState) -> usize {
    state.table.pending_acks.len() + state.table.pending_nacks.len()
}

impl Session {
    /// Sends acks and nacks until pulling has stopped and every message is settled. Those that are queued during a
    /// request, and those to retry, share the next request.
    pub(super) async fn run_ack_loop(&self) {
        let mut failure_count = 0;
        loop {
            let has_work = self.wait_until(|state| match get_pending_count(state) {
                0 => (state.stop_time.is_some() && state.table.is_empty()).then_some(false),
                _ => Some(true),
            });
            if !has_work.await {
                return;
            }
            // Yield, so that handlers that finish together share a request.
            sleep(SignedDuration::ZERO).await;
            // Acks go first: a nack that overtook an ack with the same key would redeliver the acked message.
            let ack_outcome = self.send_pending(AckKind::Ack).await;
            let nack_outcome = self.send_pending(AckKind::Nack).await;
            match ack_outcome.max(nack_outcome) {
                SendOutcome::Complete => failure_count = 0,
                // The backoff stays short, because the ack that the server waits for can be queued at any time.
                SendOutcome::Deferred => {
                    failure_count = (failure_count + 1).min(MAX_DEFERRED_BACKOFF_STEPS);
                    sleep(RetryPolicy::ACK.get_backoff(failure_count)).await;
                }
                SendOutcome::RequestFailed => {
                    failure_count += 1;
                    sleep(RetryPolicy::ACK.get_backoff(failure_count)).await;
                }
            }
        }
    }

    /// Returns when an ack or a nack that was queued at `queue_time` stops being retried.
    fn get_retry_deadline(&self, kind: AckKind, queue_time: Timestamp, stop_time: Option<Timestamp>) -> Timestamp {
        let mut timeout = self.subscriber.client.retry_timeout.max(MIN_RETRY_TIMEOUT);
        if kind == AckKind::Nack {
            timeout = timeout.min(MAX_NACK_RETRY_TIMEOUT);
        }
        match stop_time {
            Some(stop_time) => (queue_time + timeout).min(stop_time.max(queue_time) + SHUTDOWN_RETRY_TIMEOUT),
            None => queue_time + timeout,
        }
    }

    async fn send_pending(&self, kind: AckKind) -> SendOutcome {
        let pending = std::mem::take(get_queue(&mut lock(&self.state), kind));
        let ack_ids: Vec<String> = pending.iter().map(|ack| ack.ack_id.clone()).collect();
        let mut pending = pending.into_iter();
        let mut outcome = SendOutcome::Complete;
        for ack_ids in split_ack_ids(&ack_ids).collect::<Vec<_>>() {
            let seconds = (kind == AckKind::Nack).then_some(0);
            let result =
                self.subscriber.client.send_ack_request_once(&self.subscriber.subscription, ack_ids, seconds).await;
            let batch = pending.by_ref().take(ack_ids.len());
            outcome = outcome.max(self.handle_ack_response(kind, batch, result.err(), now()));
        }
        outcome
    }

    /// Completes or requeues each ack or nack of one request.
    fn handle_ack_response(
        &self,
        kind: AckKind,
        batch: impl Iterator<Item = PendingAck>,
        error: Option<crate::Error>,
        now: Timestamp,
    ) -> SendOutcome {
        let mut has_retry = false;
        let mut has_final_failure = false;
        let mut state = lock(&self.state);
        for ack in batch {
            let status = error.as_ref().map_or(AckStatus::Accepted, |error| get_ack_status(error, &ack.ack_id));
            if status == AckStatus::Retryable && now < self.get_retry_deadline(kind, ack.queue_time, state.stop_time) {
                get_queue(&mut state, kind).push(ack);
                has_retry = true;
                continue;
            }
            let failure = error.as_ref().filter(|_| status != AckStatus::Accepted);
            has_final_failure |= failure.is_some();
            state.has_acked |= kind == AckKind::Ack;
            state.table.complete_acks(1);
            if let Some(result_sender) = ack.result_sender {
                // The receiver is gone unless the caller awaits the result.
                let _ = result_sender.send(failure.cloned().map_or(Ok(()), Err));
            }
        }
        state.wake_all();
        drop(state);

        let Some(error) = error else { return SendOutcome::Complete };
        let outcome = match get_ack_id_failures(&error) {
            _ if !has_retry => SendOutcome::Complete,
            Some(_) => SendOutcome::Deferred,
            None => SendOutcome::RequestFailed,
        };
        // A nack that is rejected as stale has had its intended effect.
        let is_stale_nack = kind == AckKind::Nack && error.code() == Code::InvalidArgument;
        if has_final_failure && !is_stale_nack {
            self.report_error(error);
        } else if outcome == SendOutcome::RequestFailed {
            self.report_request_error(error);
        }
        outcome
    }
}
