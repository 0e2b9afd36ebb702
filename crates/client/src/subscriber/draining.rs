//! The pull loop of a bounded run, and the conditions that end it.

use std::collections::HashSet;

use pubscope_model::{ReceivedMessage, SignedDuration, Timestamp, limits};

use super::pulling::{EMPTY_PULL_DELAY, PullFailures};
use super::session::{RunMode, Session};
use crate::messaging::PullMode;
use crate::runtime::{lock, now, sleep};
use crate::{Error, Result};

/// A drain ends after this many consecutive responses that hold only redeliveries, with no ack in between.
const MAX_REPEATED_PULLS: u32 = 5;
/// On Google's emulator an empty immediate pull is reliable, so a drain only allows for nacks in flight.
const EMULATOR_IDLE_TIMEOUT: SignedDuration = SignedDuration::from_millis(250);

/// Detects a drain that makes no progress because every remaining message fails.
#[derive(Default)]
struct RepeatDetector {
    seen_message_ids: HashSet<String>,
    repeated_pull_count: u32,
}

impl RepeatDetector {
    fn record_pull(&mut self, messages: &[ReceivedMessage], has_acked: bool) {
        let mut has_progressed = has_acked;
        for received in messages {
            has_progressed |= self.seen_message_ids.insert(received.message.message_id.clone());
        }
        self.repeated_pull_count = if has_progressed { 0 } else { self.repeated_pull_count + 1 };
    }
}

impl Session {
    /// Uses immediate pulls while they return messages, so that no large response is cancelled by the idle timeout.
    /// After an empty one, which proves nothing on Google Cloud, it uses waiting pulls until the idle timeout.
    pub(super) async fn run_drain_loop(&self, mode: RunMode) -> Result<()> {
        let mut failures = PullFailures::default();
        let mut repeats = RepeatDetector::default();
        let mut idle_deadline: Option<Timestamp> = None;
        while let Some(requested_count) = self.reserve_within_limit().await {
            let is_emulator = lock(&self.state).table.settings.is_google_emulator;
            let client_timeout = self.subscriber.client.timeout;
            let (pull_mode, timeout) = match idle_deadline {
                Some(deadline) if !is_emulator => (PullMode::Waiting, client_timeout.min(deadline - now())),
                _ => (PullMode::Immediate, client_timeout),
            };
            let messages = match self.send_pull(requested_count, pull_mode, timeout).await {
                Ok(messages) => Some(messages),
                Err(Error::Timeout { .. }) if pull_mode == PullMode::Waiting => None,
                Err(error) => {
                    idle_deadline = None;
                    self.handle_pull_error(error, mode, &mut failures).await?;
                    continue;
                }
            };
            let has_messages = messages.as_ref().is_some_and(|messages| !messages.is_empty());
            if let Some(messages) = messages {
                if has_messages {
                    repeats.record_pull(&messages, std::mem::take(&mut lock(&self.state).has_acked));
                }
                self.buffer_messages(requested_count, messages);
            }
            // An empty immediate pull is not a recovery. Otherwise waiting pulls that always fail would loop forever.
            if has_messages || idle_deadline.is_some() {
                self.handle_recovery(&mut failures).await;
            }

            if has_messages {
                idle_deadline = None;
                if repeats.repeated_pull_count == MAX_REPEATED_PULLS {
                    if !self.wait_for_ack().await {
                        break;
                    }
                    repeats.repeated_pull_count = 0;
                }
            } else if self.may_block_ordering_keys() {
                self.wait_until_settled().await;
                idle_deadline = None;
            } else {
                let idle_timeout =
                    if is_emulator { EMULATOR_IDLE_TIMEOUT } else { self.subscriber.options.idle_timeout };
                let deadline = *idle_deadline.get_or_insert(now() + idle_timeout);
                if pull_mode == PullMode::Waiting || is_emulator {
                    sleep(EMPTY_PULL_DELAY).await;
                }
                if now() >= deadline {
                    break;
                }
            }
        }
        self.wait_until_settled().await;
        Ok(())
    }

    /// Waits for capacity and reserves it. Returns `None` when the run has reached its limit.
    async fn reserve_within_limit(&self) -> Option<usize> {
        let reservation = self.wait_until(|state| match state.table.remaining_limit {
            // A buffered message can still be nacked or dropped, and then does not count towards the limit.
            Some(0) => (state.table.get_outstanding_count() == 0).then_some(None),
            limit => state.table.reserve_capacity(limit.unwrap_or(usize::MAX).min(limits::MAX_PULL_MESSAGES)).map(Some),
        });
        reservation.await
    }

    /// Whether the server may be withholding messages until those that are outstanding are settled.
    fn may_block_ordering_keys(&self) -> bool {
        let table = &lock(&self.state).table;
        table.settings.may_be_ordered && table.get_outstanding_count() > 0
    }

    /// Waits for an ack, which may unblock an ordering key. Returns false if every message is settled without one.
    async fn wait_for_ack(&self) -> bool {
        let has_acked = self.wait_until(|state| {
            (state.has_acked || state.table.get_outstanding_count() == 0).then_some(state.has_acked)
        });
        has_acked.await
    }

    async fn wait_until_settled(&self) {
        self.wait_until(|state| (state.table.get_outstanding_count() == 0).then_some(())).await;
    }
}
