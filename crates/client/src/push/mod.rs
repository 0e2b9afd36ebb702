//! Receiving pushed messages: parsing the request, and verifying that Google sent it.
//!
//! ```no_run
//! # use pubscope_client::push::{self, Verifier};
//! # async fn example(headers: &[(&str, &str)], body: &[u8]) -> pubscope_client::Result<()> {
//! let verifier = Verifier::new("https://example.com/push", "pusher@my-project.iam.gserviceaccount.com");
//! verifier.verify(push::header(headers, "authorization")).await?;
//! let pushed = push::parse(headers, body)?;
//! # Ok(()) }
//! ```

mod verifier;

use bytes::Bytes;
use pubscope_model::{Message, Status};
use serde::Deserialize;
pub use verifier::Verifier;

use crate::Result;

/// The headers that HTTP, proxies and Google add to a push request. They are not message attributes.
const TRANSPORT_HEADERS: [&str; 15] = [
    "accept",
    "accept-encoding",
    "accept-language",
    "authorization",
    "connection",
    "content-length",
    "cookie",
    "forwarded",
    "from",
    "host",
    "traceparent",
    "transfer-encoding",
    "user-agent",
    "x-cloud-trace-context",
    "x-real-ip",
];
const TRANSPORT_HEADER_PREFIXES: [&str; 4] = ["cf-", "sec-", "x-forwarded-", "x-goog-"];

/// The contents of a push request.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Pushed {
    /// The delivered message.
    pub message: Message,
    /// The full name of the subscription.
    pub subscription: String,
    /// Counted from 1. It is sent only where the subscription has a dead-letter policy.
    pub delivery_attempt: Option<u32>,
}

/// Returns the value of the header `name`, in any ASCII case.
pub fn header<'a>(headers: &[(&str, &'a str)], name: &str) -> Option<&'a str> {
    headers.iter().find(|(header_name, _)| header_name.eq_ignore_ascii_case(name)).map(|(_, value)| *value)
}

/// Parses a wrapped request, or an unwrapped one that has its metadata in headers.
///
/// # Errors
///
/// `INVALID_ARGUMENT` if there is no `x-goog-pubsub-message-id` header and `body` is not a wrapped request.
pub fn parse(headers: &[(&str, &str)], body: &[u8]) -> Result<Pushed> {
    if header(headers, "x-goog-pubsub-message-id").is_some() {
        return Ok(parse_unwrapped(headers, body));
    }
    serde_json::from_slice(body).map_err(|error| {
        let message = format!(
            "This is not a wrapped push request ({error}). Without wrapper and metadata, parse it as unwrapped."
        );
        Status::invalid_argument(message).into()
    })
}

fn is_transport_header(name: &str) -> bool {
    TRANSPORT_HEADERS.contains(&name) || TRANSPORT_HEADER_PREFIXES.iter().any(|prefix| name.starts_with(prefix))
}

/// Parses a request whose body is the payload. With metadata, attributes arrive as headers, in lower case. The headers
/// that HTTP, proxies and Google add are omitted.
pub fn parse_unwrapped(headers: &[(&str, &str)], body: &[u8]) -> Pushed {
    let get_header_or_empty = |name| header(headers, name).unwrap_or_default().to_owned();
    let message_id = get_header_or_empty("x-goog-pubsub-message-id");
    let has_metadata = !message_id.is_empty();
    let lowercase_headers = headers.iter().map(|(name, value)| (name.to_ascii_lowercase(), (*value).to_owned()));
    let ordering_key = header(headers, "x-goog-pubsub-ordering-key").or_else(|| header(headers, "x-goog-ordering-key"));
    let message = Message {
        attributes: lowercase_headers.filter(|(name, _)| has_metadata && !is_transport_header(name)).collect(),
        ordering_key: ordering_key.unwrap_or_default().to_owned(),
        publish_time: get_header_or_empty("x-goog-pubsub-publish-time").parse().ok(),
        data: Bytes::copy_from_slice(body),
        message_id,
    };
    Pushed { message, subscription: get_header_or_empty("x-goog-pubsub-subscription-name"), delivery_attempt: None }
}
