//! Pulling as far as flow control allows, and recovering from failed pulls.

use futures::future::try_join;
use pubscope_model::{Code, ReceivedMessage, SignedDuration, Timestamp, limits};

use super::session::{RunMode, Session};
use super::settings::SubscriptionSettings;
use crate::messaging::PullMode;
use crate::retry::RetryPolicy;
use crate::runtime::{lock, now, sleep};
use crate::{Error, Result};

/// The delay after an empty response, for a server that does not hold a pull.
pub(super) const EMPTY_PULL_DELAY: SignedDuration = SignedDuration::from_millis(100);
/// The timeout of the immediate pull that distinguishes an idle subscription from an unresponsive endpoint.
const PROBE_TIMEOUT: SignedDuration = SignedDuration::from_seconds(10);

/// The consecutive failures of one pull loop.
#[derive(Default)]
pub(super) struct PullFailures {
    count: u32,
    /// When the current run of failures that are limited by `recovery_timeout` began.
    recovery_start_time: Option<Timestamp>,
}

impl PullFailures {
    /// Returns the backoff before the next pull, or `None` if `code` ends the subscriber.
    fn record_failure(
        &mut self,
        code: Code,
        mode: RunMode,
        recovery_timeout: SignedDuration,
        now: Timestamp,
    ) -> Option<SignedDuration> {
        use Code::*;
        let is_time_limited = match code {
            InvalidArgument | FailedPrecondition => return None,
            // These also occur briefly: after a creation, an IAM change, a token refresh, or a restart behind a proxy.
            NotFound | PermissionDenied | Unauthenticated | Unimplemented => true,
            _ => matches!(mode, RunMode::Drain { .. }),
        };
        self.count = self.count.saturating_add(1);
        let backoff = RetryPolicy::PULL.get_backoff(self.count);
        if !is_time_limited {
            self.recovery_start_time = None;
            return Some(backoff);
        }
        let deadline = *self.recovery_start_time.get_or_insert(now) + recovery_timeout;
        (now < deadline).then(|| backoff.min(deadline - now))
    }
}

impl Session {
    /// Returns when a drain is complete, or with an error that ends the subscriber.
    pub(super) async fn pull_messages(&self, mode: RunMode) -> Result<()> {
        self.load_settings().await;
        let max_outstanding = self.subscriber.options.max_outstanding;
        if let RunMode::Drain { .. } = mode {
            return self.run_drain_loop(mode).await;
        }
        if max_outstanding < 2 {
            return self.run_pull_loop(mode, 1).await;
        }
        // With two loops, one response is in flight while the other is being handled.
        let start_loop = || self.run_pull_loop(mode, max_outstanding / 2);
        try_join(start_loop(), start_loop()).await.map(drop)
    }

    async fn load_settings(&self) {
        match SubscriptionSettings::fetch(&self.subscriber.client, &self.subscriber.subscription).await {
            Ok(settings) => lock(&self.state).table.settings = settings,
            // The first sign of an unresponsive endpoint, a minute before a pull times out.
            Err(error @ Error::Timeout { .. }) => self.report_request_error(error),
            // The settings are optional, and any other cause that matters also fails the next pull.
            Err(_) => {}
        }
    }

    async fn run_pull_loop(&self, mode: RunMode, max_messages: usize) -> Result<()> {
        let max_messages = max_messages.min(limits::MAX_PULL_MESSAGES);
        let timeout = self.subscriber.client.timeout;
        let mut failures = PullFailures::default();
        let mut pull_mode = PullMode::Waiting;
        loop {
            let (max_count, pull_timeout) = match pull_mode {
                PullMode::Waiting => (max_messages, timeout),
                PullMode::Immediate => (1, timeout.min(PROBE_TIMEOUT)),
            };
            let requested_count = self.wait_until(|state| state.table.reserve_capacity(max_count)).await;
            match self.send_pull(requested_count, pull_mode, pull_timeout).await {
                Ok(messages) => {
                    let is_empty = messages.is_empty();
                    self.buffer_messages(requested_count, messages);
                    self.handle_recovery(&mut failures).await;
                    if is_empty {
                        sleep(EMPTY_PULL_DELAY).await;
                    }
                }
                // Google's emulator holds an idle pull for longer than the default timeout, so probe before reporting.
                Err(Error::Timeout { .. }) if pull_mode == PullMode::Waiting => {
                    pull_mode = PullMode::Immediate;
                    continue;
                }
                Err(error) => self.handle_pull_error(error, mode, &mut failures).await?,
            }
            pull_mode = PullMode::Waiting;
        }
    }

    /// Sends one pull for a reservation of `requested_count`. On failure the reservation is released.
    pub(super) async fn send_pull(
        &self,
        requested_count: usize,
        mode: PullMode,
        timeout: SignedDuration,
    ) -> Result<Vec<ReceivedMessage>> {
        let client = self.subscriber.client.without_retries().with_timeout(timeout);
        let result = client.request_messages(&self.subscriber.subscription, requested_count, mode).await;
        if result.is_err() {
            self.buffer_messages(requested_count, Vec::new());
        }
        result
    }

    pub(super) fn buffer_messages(&self, requested_count: usize, messages: Vec<ReceivedMessage>) {
        let state = &mut *lock(&self.state);
        state.table.buffer_messages(requested_count, messages, now());
        state.wake_all();
    }

    /// Reports `error` and sleeps until the next attempt, or returns it if it ends the subscriber.
    pub(super) async fn handle_pull_error(
        &self,
        error: Error,
        mode: RunMode,
        failures: &mut PullFailures,
    ) -> Result<()> {
        if error.code() == Code::NotFound {
            // The subscription may be recreated with other settings.
            lock(&self.state).table.settings = SubscriptionSettings::default();
        }
        let recovery_timeout = self.subscriber.options.recovery_timeout;
        let Some(backoff) = failures.record_failure(error.code(), mode, recovery_timeout, now()) else {
            return Err(error);
        };
        self.report_request_error(error);
        sleep(backoff).await;
        Ok(())
    }

    /// Resets `failures` after a successful pull, and loads the settings if the failures left them unknown.
    pub(super) async fn handle_recovery(&self, failures: &mut PullFailures) {
        let failure_count = std::mem::take(failures).count;
        if failure_count > 0 && !lock(&self.state).table.settings.is_known {
            self.load_settings().await;
        }
    }
}
