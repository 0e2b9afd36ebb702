//! Which failures are retried, after what backoff, and for how long. The codes and multipliers are those of Google's
//! `pubsub_grpc_service_config.json`.

use pubscope_model::Code::{self, *};
use pubscope_model::{SignedDuration, Timestamp};

use crate::runtime::{now, rng, sleep};
use crate::{Error, Result};

/// The attempt limit of admin calls and single pulls.
pub(crate) const MAX_ATTEMPTS: u32 = 5;
/// The total timeout of a publish or an ack, as in Google's clients.
pub(crate) const DEFAULT_RETRY_TIMEOUT: SignedDuration = SignedDuration::from_seconds(600);
/// A token callback that fails for longer than this is assumed to be broken.
const TOKEN_RETRY_TIMEOUT: SignedDuration = SignedDuration::from_seconds(60);
/// An attempt that starts close to the deadline still gets this long.
const MIN_ATTEMPT_TIMEOUT: SignedDuration = SignedDuration::from_seconds(5);
const INITIAL_BACKOFF_MILLIS: i64 = 100;
/// Google's limit is 60 s. A lower one shortens the delay between the end of an outage and the next attempt.
const MAX_BACKOFF_MILLIS: i64 = 10_000;
/// Every multiplier reaches the maximum backoff within this many attempts.
const MAX_BACKOFF_STEPS: u32 = 20;

const TRANSIENT_CODES: &[Code] =
    &[Aborted, Cancelled, Internal, ResourceExhausted, Unknown, Unavailable, DeadlineExceeded];

#[derive(Clone, Copy)]
pub(crate) struct RetryPolicy {
    multiplier_percent: i64,
    retryable_codes: &'static [Code],
}

impl RetryPolicy {
    pub(crate) const PUBLISH: Self = Self { multiplier_percent: 400, retryable_codes: TRANSIENT_CODES };
    /// Acks, nacks and lease extensions.
    pub(crate) const ACK: Self = Self { multiplier_percent: 130, retryable_codes: TRANSIENT_CODES };
    pub(crate) const PULL: Self =
        Self { multiplier_percent: 130, retryable_codes: &[Unknown, Aborted, Unavailable, Internal] };
    /// Gets, lists, creating a subscription, and seek.
    pub(crate) const IDEMPOTENT: Self =
        Self { multiplier_percent: 130, retryable_codes: &[Unknown, Aborted, Unavailable] };
    pub(crate) const OTHER: Self = Self { multiplier_percent: 130, retryable_codes: &[Unavailable] };

    pub(crate) fn is_retryable(self, error: &Error) -> bool {
        matches!(error, Error::TokenCallback { .. }) || self.retryable_codes.contains(&error.code())
    }

    /// Returns the backoff after `attempt`, counted from 1, with gRPC's jitter of 20%.
    pub(crate) fn get_backoff(self, attempt: u32) -> SignedDuration {
        let multiply = |millis: i64, _| (millis * self.multiplier_percent / 100).min(MAX_BACKOFF_MILLIS);
        let millis = (1..attempt.min(MAX_BACKOFF_STEPS)).fold(INITIAL_BACKOFF_MILLIS, multiply);
        SignedDuration::from_millis(millis * rng().i64(80..=120) / 100)
    }
}

/// When a call stops retrying.
#[derive(Clone, Copy)]
pub(crate) enum RetryLimit {
    /// After [`MAX_ATTEMPTS`].
    Attempts,
    /// When an attempt fails at or after this time.
    Deadline(Timestamp),
}

/// The retry state of one call.
pub(crate) struct RetrySchedule {
    policy: RetryPolicy,
    limit: RetryLimit,
    attempt_timeout: SignedDuration,
    /// The total timeout over all attempts, or `None` if retries are disabled.
    retry_timeout: Option<SignedDuration>,
    failure_count: u32,
    /// When the current run of token callback failures began.
    token_failure_time: Option<Timestamp>,
}

impl RetrySchedule {
    pub(crate) fn new(
        policy: RetryPolicy,
        limit: RetryLimit,
        attempt_timeout: SignedDuration,
        retry_timeout: Option<SignedDuration>,
    ) -> Self {
        Self { policy, limit, attempt_timeout, retry_timeout, failure_count: 0, token_failure_time: None }
    }

    /// Returns the backoff before the next attempt, or `None` if `error` is final.
    fn record_failure(&mut self, error: &Error, now: Timestamp) -> Option<SignedDuration> {
        self.failure_count += 1;
        self.token_failure_time = match error {
            Error::TokenCallback { .. } => self.token_failure_time.or(Some(now)),
            _ => None,
        };
        let is_token_broken = self.token_failure_time.is_some_and(|start| now - start >= TOKEN_RETRY_TIMEOUT);
        if is_token_broken || !self.policy.is_retryable(error) {
            return None;
        }
        let backoff = self.policy.get_backoff(self.failure_count);
        match self.limit {
            RetryLimit::Attempts => (self.failure_count < MAX_ATTEMPTS).then_some(backoff),
            RetryLimit::Deadline(deadline) => (now < deadline).then(|| backoff.min(deadline - now)),
        }
    }

    /// Returns the timeout of the next attempt: `attempt_timeout`, shortened to fit the total timeout.
    pub(crate) fn get_attempt_timeout(&self, now: Timestamp) -> SignedDuration {
        let (RetryLimit::Deadline(deadline), Some(retry_timeout)) = (self.limit, self.retry_timeout) else {
            return self.attempt_timeout;
        };
        // A batch that was queued past its deadline still gets one full attempt.
        let remaining_time = if self.failure_count == 0 { retry_timeout } else { deadline - now };
        self.attempt_timeout.min(remaining_time.max(MIN_ATTEMPT_TIMEOUT))
    }

    /// Sleeps until the next attempt is due, or returns `error` if it is final.
    pub(crate) async fn wait_for_retry(&mut self, error: Error) -> Result<()> {
        let backoff = match self.record_failure(&error, now()) {
            Some(backoff) if self.retry_timeout.is_some() => backoff,
            _ => return Err(error),
        };
        sleep(backoff).await;
        Ok(())
    }
}
