//! Acks, nacks and lease extensions, in requests that fit Pub/Sub's limits.

use pubscope_model::api::AckRequest;
use pubscope_model::{ErrorInfo, ResourceKind, SignedDuration, limits};

use crate::client::serialize_json;
use crate::messaging::split_into_batches;
use crate::retry::RetryPolicy;
use crate::runtime::{now, sleep};
use crate::{Client, Error, Result};

/// The timeout of one request. A lease can be as short as this, so a longer timeout is useless.
const REQUEST_TIMEOUT: SignedDuration = SignedDuration::from_seconds(10);
/// [`Client::send_ack_requests`] makes this many attempts whatever the client's retry settings are.
const MIN_ATTEMPTS: u32 = 8;
/// Two quotes and a comma.
const ACK_ID_OVERHEAD_BYTES: usize = 3;

/// What a failed request means for one of its ack ids.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum AckStatus {
    /// The error lists other ack ids only.
    Accepted,
    Retryable,
    /// The error lists this ack id as invalid, so its lease has ended.
    LeaseLost,
    /// The whole request failed with a code that is not retryable.
    Failed,
}

/// Returns the per-id causes of an error from an exactly-once subscription.
pub(crate) fn get_ack_id_failures(error: &Error) -> Option<&ErrorInfo> {
    let Error::Status(status) = error else { return None };
    status.info.as_deref().filter(|info| info.reason == ErrorInfo::ACK_ID_FAILURE)
}

pub(crate) fn get_ack_status(error: &Error, ack_id: &str) -> AckStatus {
    match get_ack_id_failures(error).map(|info| info.metadata.get(ack_id)) {
        Some(None) => AckStatus::Accepted,
        Some(Some(cause)) if cause.starts_with("TRANSIENT_") => AckStatus::Retryable,
        Some(Some(_)) => AckStatus::LeaseLost,
        None if RetryPolicy::ACK.is_retryable(error) => AckStatus::Retryable,
        None => AckStatus::Failed,
    }
}

pub(crate) fn split_ack_ids(ack_ids: &[String]) -> impl Iterator<Item = &[String]> {
    split_into_batches(
        ack_ids,
        limits::MAX_ACK_IDS_PER_REQUEST,
        limits::MAX_ACK_REQUEST_BYTES,
        |ack_id| ack_id.len() + ACK_ID_OVERHEAD_BYTES,
        |_, _| true,
    )
}

impl Client {
    /// Acks messages by their ack ids, in as many requests as the limits require.
    ///
    /// # Errors
    ///
    /// `NOT_FOUND` if the subscription does not exist. With exactly-once delivery, `INVALID_ARGUMENT` if a lease has
    /// ended.
    pub async fn acknowledge(&self, subscription: &str, ack_ids: &[String]) -> Result<()> {
        self.send_ack_batches(subscription, ack_ids, None).await
    }

    /// Sets the ack deadlines to `seconds` from now, at most 600.
    ///
    /// # Errors
    ///
    /// `INVALID_ARGUMENT` if `seconds` is not within 0 to 600. Otherwise as for [`Client::acknowledge`].
    pub async fn modify_ack_deadline(&self, subscription: &str, ack_ids: &[String], seconds: i32) -> Result<()> {
        self.send_ack_batches(subscription, ack_ids, Some(seconds)).await
    }

    /// Ends leases now, so that the messages are redelivered.
    ///
    /// # Errors
    ///
    /// As for [`Client::acknowledge`].
    pub async fn nack(&self, subscription: &str, ack_ids: &[String]) -> Result<()> {
        self.modify_ack_deadline(subscription, ack_ids, 0).await
    }

    /// Acks, or with `seconds` changes deadlines, and returns the ids that failed permanently. With exactly-once
    /// delivery the server lists each id that it rejects, and says which to retry. Those are retried until the retry
    /// timeout, and for at least 8 attempts (about 2 s), also after [`Client::without_retries`].
    pub async fn send_ack_requests(
        &self,
        subscription: &str,
        ack_ids: &[String],
        seconds: Option<i32>,
    ) -> Vec<(String, Error)> {
        let deadline = now() + self.retry_timeout;
        let mut failures = Vec::new();
        for mut pending_ids in split_ack_ids(ack_ids).map(<[String]>::to_vec).collect::<Vec<_>>() {
            for attempt in 1.. {
                let Err(error) = self.send_ack_request_once(subscription, &pending_ids, seconds).await else { break };
                let may_retry = attempt < MIN_ATTEMPTS || now() < deadline;
                for ack_id in std::mem::take(&mut pending_ids) {
                    match get_ack_status(&error, &ack_id) {
                        AckStatus::Accepted => {}
                        AckStatus::Retryable if may_retry => pending_ids.push(ack_id),
                        _ => failures.push((ack_id, error.clone())),
                    }
                }
                if pending_ids.is_empty() {
                    break;
                }
                sleep(RetryPolicy::ACK.get_backoff(attempt)).await;
            }
        }
        failures
    }

    /// Sends one batch from [`split_ack_ids`] once.
    pub(crate) async fn send_ack_request_once(
        &self,
        subscription: &str,
        ack_ids: &[String],
        seconds: Option<i32>,
    ) -> Result<()> {
        self.with_timeout(REQUEST_TIMEOUT).without_retries().send_ack_batches(subscription, ack_ids, seconds).await
    }

    async fn send_ack_batches(&self, subscription: &str, ack_ids: &[String], seconds: Option<i32>) -> Result<()> {
        let verb = if seconds.is_some() { ":modifyAckDeadline" } else { ":acknowledge" };
        let path = self.build_resource_path(ResourceKind::Subscription, subscription, verb)?;
        for ack_ids in split_ack_ids(ack_ids) {
            let body = serialize_json(&AckRequest { ack_ids, ack_deadline_seconds: seconds })?;
            self.send_with_retry(RetryPolicy::ACK, self.get_retry_deadline(now()), "POST", &path, body).await?;
        }
        Ok(())
    }
}
