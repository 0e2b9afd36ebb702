//! One push request, wrapped or not, as Google sends it.

use std::error::Error;
use std::sync::LazyLock;
use std::time::Duration;

use pubscope_broker::PulledMessage;
use pubscope_model::{DeliveryType, Message, Subscription};
use reqwest::header::{CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue};
use reqwest::{RequestBuilder, StatusCode};
use serde_json::json;

const ACK_STATUSES: [u16; 5] = [102, 200, 201, 202, 204];
/// An attribute must not change where a request goes or how it is framed.
const FRAMING_HEADERS: [&str; 6] = ["host", "content-length", "transfer-encoding", "connection", "upgrade", "expect"];
/// An idle connection uses a file descriptor but no delivery permit, so it is closed soon.
const IDLE_CONNECTION_TIMEOUT: Duration = Duration::from_secs(5);
const MAX_IDLE_CONNECTIONS_PER_HOST: usize = 16;
const MAX_RESPONSE_EXCERPT_BYTES: usize = 200;

/// Why a push failed. Its `Display` output is safe to log: it has neither the endpoint's URL nor its response body.
#[derive(Debug, thiserror::Error)]
pub(super) enum PushError {
    #[error("HTTP {status}")]
    Rejected { status: StatusCode, body_excerpt: String },
    #[error("No response within the ack deadline")]
    Timeout,
    #[error("{0}")]
    Transport(String),
    #[error("The subscription has no push endpoint")]
    NoEndpoint,
}

impl PushError {
    fn from_root_cause(error: &(dyn Error + 'static)) -> Self {
        let root_cause = std::iter::successors(Some(error), |&error| error.source()).last().unwrap_or(error);
        Self::Transport(root_cause.to_string())
    }

    pub(super) fn get_http_status(&self) -> Option<u16> {
        match self {
            Self::Rejected { status, .. } => Some(status.as_u16()),
            _ => None,
        }
    }

    /// Returns the start of the response body, or why there was no response.
    pub(super) fn format_excerpt(&self) -> String {
        match self {
            Self::Rejected { body_excerpt, .. } => body_excerpt.clone(),
            _ => self.to_string(),
        }
    }

    /// Returns the text for the dashboard.
    pub(super) fn format_with_response_body(&self) -> String {
        match self {
            Self::Rejected { body_excerpt, .. } if !body_excerpt.is_empty() => format!("{self} {body_excerpt}"),
            _ => self.to_string(),
        }
    }
}

fn create_client_builder() -> reqwest::ClientBuilder {
    reqwest::Client::builder()
        .redirect(reqwest::redirect::Policy::none())
        .user_agent("pubscope")
        .pool_idle_timeout(IDLE_CONNECTION_TIMEOUT)
        .pool_max_idle_per_host(MAX_IDLE_CONNECTIONS_PER_HOST)
}

static HTTP_CLIENT: LazyLock<reqwest::Result<reqwest::Client>> =
    LazyLock::new(|| create_client_builder().no_proxy().tls_certs_only([]).build());
static HTTPS_CLIENT: LazyLock<reqwest::Result<reqwest::Client>> = LazyLock::new(|| create_client_builder().build());

/// Returns the attributes and metadata of `message` as headers, without those that are not valid in HTTP.
fn build_metadata_headers(subscription: &str, message: &Message) -> HeaderMap {
    let mut headers = HeaderMap::new();
    let mut insert_header = |name: &str, value: &str| {
        if let Ok(name) = HeaderName::try_from(name)
            && let Ok(value) = HeaderValue::try_from(value)
            && !FRAMING_HEADERS.contains(&name.as_str())
        {
            headers.insert(name, value);
        }
    };
    for (key, value) in message.attributes.iter() {
        insert_header(key, value);
    }
    insert_header("x-goog-pubsub-subscription-name", subscription);
    insert_header("x-goog-pubsub-message-id", &message.message_id);
    insert_header("x-goog-pubsub-publish-time", &message.get_publish_time().to_string());
    if !message.ordering_key.is_empty() {
        insert_header("x-goog-pubsub-ordering-key", &message.ordering_key);
    }
    headers
}

fn add_message(mut request: RequestBuilder, config: &Subscription, received: &PulledMessage) -> RequestBuilder {
    let message = &received.message;
    let Some(no_wrapper) = config.push_config.as_ref().and_then(|push| push.no_wrapper.as_ref()) else {
        let mut body = json!({ "message": message, "subscription": config.name });
        body["message"]["message_id"] = json!(message.message_id);
        body["message"]["publish_time"] = json!(message.publish_time);
        if let Some(attempt) = received.delivery_attempt {
            body["deliveryAttempt"] = attempt.into();
        }
        return request.header(CONTENT_TYPE, "application/json").body(body.to_string());
    };
    if no_wrapper.write_metadata == Some(true) {
        request = request.headers(build_metadata_headers(&config.name, message));
    }
    request.body(message.data.clone())
}

/// Returns the HTTP status with which the endpoint acked the message.
pub(super) async fn send_push(config: &Subscription, received: &PulledMessage) -> Result<u16, PushError> {
    let DeliveryType::Push { endpoint } = config.get_delivery_type() else { return Err(PushError::NoEndpoint) };
    let client = if endpoint.starts_with("https:") { &*HTTPS_CLIENT } else { &*HTTP_CLIENT };
    let client = client.as_ref().map_err(|error| PushError::from_root_cause(error))?;
    let timeout = Duration::from_secs(config.ack_deadline_seconds.unsigned_abs().into());
    let request = add_message(client.post(endpoint).timeout(timeout), config, received);
    let mut response = match request.send().await {
        Ok(response) => response,
        Err(error) if error.is_timeout() => return Err(PushError::Timeout),
        Err(error) => return Err(PushError::from_root_cause(&error.without_url())),
    };
    let status = response.status();
    if ACK_STATUSES.contains(&status.as_u16()) {
        return Ok(status.as_u16());
    }
    let mut first_chunk = response.chunk().await.ok().flatten().unwrap_or_default();
    first_chunk.truncate(MAX_RESPONSE_EXCERPT_BYTES);
    Err(PushError::Rejected { status, body_excerpt: String::from_utf8_lossy(&first_chunk).trim().into() })
}
