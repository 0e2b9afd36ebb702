//! The settings of a subscription that affect how it is consumed.

use bytes::Bytes;
use pubscope_model::{RawJsonObject, ResourceKind, SignedDuration, limits};

use crate::{AdminRequest, Client, Result};

pub(super) const MIN_ACK_DEADLINE: SignedDuration =
    SignedDuration::from_seconds(*limits::ACK_DEADLINE_SECONDS.start() as i64);
const MAX_ACK_DEADLINE: SignedDuration = SignedDuration::from_seconds(*limits::ACK_DEADLINE_SECONDS.end() as i64);
const REQUEST_TIMEOUT: SignedDuration = SignedDuration::from_seconds(5);

pub(super) struct SubscriptionSettings {
    /// False until they are read, which requires `pubsub.subscriptions.get`. The subscriber role lacks it.
    pub is_known: bool,
    pub may_be_ordered: bool,
    pub may_dead_letter: bool,
    pub is_exactly_once: bool,
    /// The longest that a lease lasts without an extension.
    pub ack_deadline: SignedDuration,
    /// Google's emulator still leases a message to a waiting pull that the client has cancelled.
    pub is_google_emulator: bool,
}

impl Default for SubscriptionSettings {
    /// The assumptions that are safe for any subscription.
    fn default() -> Self {
        Self {
            is_known: false,
            may_be_ordered: true,
            may_dead_letter: true,
            is_exactly_once: false,
            ack_deadline: MAX_ACK_DEADLINE,
            is_google_emulator: false,
        }
    }
}

impl SubscriptionSettings {
    pub(super) async fn fetch(client: &Client, subscription: &str) -> Result<Self> {
        let client = client.with_timeout(REQUEST_TIMEOUT);
        let config: RawJsonObject =
            client.fetch_one(ResourceKind::Subscription, subscription, AdminRequest::Get).await?;
        // The emulator omits `state`, and its health check at the root path returns "Ok".
        let is_google_emulator = config.get_raw("state").is_none()
            && client.send_json_request("GET", "/", Bytes::new()).await.is_ok_and(|body| body.trim_ascii() == b"Ok");
        Ok(Self {
            is_known: true,
            may_be_ordered: config.is_true("enableMessageOrdering"),
            may_dead_letter: config.get_raw("deadLetterPolicy").is_some(),
            is_exactly_once: config.is_true("enableExactlyOnceDelivery"),
            ack_deadline: SignedDuration::from_seconds(config.get_integer("ackDeadlineSeconds")).max(MIN_ACK_DEADLINE),
            is_google_emulator,
        })
    }
}
