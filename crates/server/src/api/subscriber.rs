//! Pull options, consumer names and acks.

use std::sync::Arc;
use std::time::Duration;

use axum::http::header;
use axum::http::request::Parts;
use pubscope_broker::{AckAction, PullOptions, RejectedAckIds, Result};
use pubscope_model::Status;

use crate::broker_handle::BrokerHandle;
use crate::services::{ClientConnection, get_product_name};

/// How long a pull waits for messages, as on Google Cloud.
const PULL_TIMEOUT: Duration = Duration::from_secs(20);
/// A pull may return this many bytes of messages even if the response budget is exhausted.
pub(crate) const MIN_RESPONSE_BYTES: usize = 100_000;
const MAX_PRODUCT_NAME_BYTES: usize = 60;

/// The part of the peer's address that identifies a consumer.
#[derive(Clone, Copy)]
pub(crate) enum ConsumerAddress {
    Ip,
    /// For a protocol in which each process keeps one connection, so that the port distinguishes processes.
    IpAndPort,
}

/// Returns the consumer's name in statistics: the first product in its `User-Agent`, and its address.
pub(crate) fn format_consumer_name(request: &Parts, address: ConsumerAddress) -> Arc<str> {
    let product = get_product_name(request.headers.get(header::USER_AGENT));
    let product = &product[..product.floor_char_boundary(MAX_PRODUCT_NAME_BYTES)];
    let Some(Some(connection)) = request.extensions.get::<Option<Arc<ClientConnection>>>() else {
        return product.into();
    };
    let ip = connection.peer.ip().to_canonical();
    connection.get_client_name(product, || match address {
        ConsumerAddress::Ip => format!("{product} at {ip}"),
        ConsumerAddress::IpAndPort => format!("{product} at {ip}, port {}", connection.peer.port()),
    })
}

pub(crate) fn get_pull_timeout(return_immediately: bool) -> Duration {
    if return_immediately { Duration::ZERO } else { PULL_TIMEOUT }
}

/// Limits `max_bytes` to the available response budget, so a pull returns fewer messages while slow readers use it up.
pub(crate) fn build_pull_options(handle: &BrokerHandle, max_messages: i32, consumer: Arc<str>) -> Result<PullOptions> {
    let Ok(max_message_count @ 1..) = usize::try_from(max_messages) else {
        return Err(Status::invalid_argument(format!("maxMessages ({max_messages}) must be 1 or more.")));
    };
    let options = PullOptions::new(max_message_count, consumer);
    let available_bytes = handle.get_response_budget().get_available_bytes().max(MIN_RESPONSE_BYTES);
    Ok(PullOptions { max_bytes: options.max_bytes.min(available_bytes), ..options })
}

/// Applies `action` to `ack_ids`. Fails with the list of rejected ack ids if there are any.
pub(crate) async fn settle_ack_ids(
    handle: &BrokerHandle,
    subscription: &str,
    ack_ids: &[String],
    action: AckAction,
) -> Result<()> {
    let rejected = handle.settle(subscription, ack_ids, action).await?;
    if rejected != RejectedAckIds::default() {
        return Err(Status::from_rejected_ack_ids(rejected.stale, rejected.unordered));
    }
    Ok(())
}
