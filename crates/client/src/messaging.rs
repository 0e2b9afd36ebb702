//! Publishing and pulling, in requests that fit Pub/Sub's limits.

use pubscope_model::api::{PublishResponse, PullRequest, PullResponse};
use pubscope_model::{Message, ReceivedMessage, ResourceKind, limits};

use crate::client::serialize_json;
use crate::retry::{RetryLimit, RetryPolicy};
use crate::runtime::now;
use crate::{Client, Error, Result};

/// The bytes of a request that are reserved for what surrounds its items, the resource's name included.
const ENVELOPE_BYTES: usize = 1_000;
/// The bytes that are reserved for the field names and punctuation of one message.
const MESSAGE_OVERHEAD_BYTES: usize = 150;
/// JSON can escape one byte of text as `\u0000`.
const MAX_JSON_ESCAPE_BYTES: usize = 6;

/// Splits `items`, in order, into batches of at most `max_count` items and `max_bytes` bytes, in which each item
/// `is_compatible` with the first. An item larger than `max_bytes` forms its own batch.
pub(crate) fn split_into_batches<T>(
    mut items: &[T],
    max_count: usize,
    max_bytes: usize,
    get_size: fn(&T) -> usize,
    is_compatible: fn(&T, &T) -> bool,
) -> impl Iterator<Item = &[T]> {
    std::iter::from_fn(move || {
        let first = items.first()?;
        let mut total_bytes = ENVELOPE_BYTES;
        let fitting_items = items.iter().take(max_count).take_while(|item| {
            total_bytes += get_size(item);
            total_bytes <= max_bytes && is_compatible(first, item)
        });
        let (batch, remaining_items) = items.split_at(fitting_items.count().max(1));
        items = remaining_items;
        Some(batch)
    })
}

/// Returns an upper bound on the message's bytes in a request body.
pub(crate) fn estimate_encoded_size(message: &Message) -> usize {
    let base64_bytes = message.data.len().div_ceil(3) * 4;
    let text_bytes = message.get_size_bytes() - message.data.len() + message.attributes.len();
    base64_bytes + text_bytes * MAX_JSON_ESCAPE_BYTES + MESSAGE_OVERHEAD_BYTES
}

/// Splits `messages` into the requests that [`Client::publish`] sends. Google accepts one ordering key per request.
pub fn split_publish_batches(messages: &[Message]) -> impl Iterator<Item = &[Message]> {
    let has_same_key = |first: &Message, other: &Message| first.ordering_key == other.ordering_key;
    split_into_batches(
        messages,
        limits::MAX_PUBLISH_MESSAGES,
        limits::MAX_REST_BODY_BYTES,
        estimate_encoded_size,
        has_same_key,
    )
}

/// A publish request's JSON, without its closing brackets.
#[derive(Default)]
pub(crate) struct PublishBody {
    json: Vec<u8>,
    message_count: usize,
}

impl PublishBody {
    pub(crate) fn with_capacity(bytes: usize) -> Self {
        Self { json: Vec::with_capacity(bytes + ENVELOPE_BYTES), message_count: 0 }
    }

    pub(crate) fn get_size_bytes(&self) -> usize {
        self.json.len()
    }

    pub(crate) fn push(&mut self, message: &Message) {
        self.json.extend_from_slice(if self.message_count == 0 { b"{\"messages\":[" } else { b"," });
        message.write_json(&mut self.json);
        self.message_count += 1;
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum PullMode {
    /// The server holds the request until it has a message, or until its own timeout.
    Waiting,
    /// The server responds at once. Google Cloud then often returns nothing despite a backlog.
    Immediate,
}

impl Client {
    /// Publishes messages in order and returns their ids. Nothing is sent if any of them is invalid.
    ///
    /// # Errors
    ///
    /// `INVALID_ARGUMENT` if a message is empty or exceeds a limit, and `NOT_FOUND` if the topic does not exist.
    /// [`Error::PartlyPublished`] if a request fails after an earlier one succeeded.
    ///
    /// # Examples
    ///
    /// ```no_run
    /// # use pubscope_client::{Client, Message};
    /// # async fn example(client: Client) -> pubscope_client::Result<()> {
    /// let message = Message::new("hello").with_attribute("region", "eu");
    /// let message_ids = client.publish("orders", &[message]).await?;
    /// println!("published {message_ids:?}");
    /// # Ok(()) }
    /// ```
    pub async fn publish(&self, topic: &str, messages: &[Message]) -> Result<Vec<String>> {
        let path = self.build_resource_path(ResourceKind::Topic, topic, ":publish")?;
        messages.iter().try_for_each(Message::validate)?;
        let mut published_ids = Vec::with_capacity(messages.len());
        for batch in split_publish_batches(messages) {
            let mut body = PublishBody::with_capacity(batch.iter().map(estimate_encoded_size).sum());
            for message in batch {
                body.push(message);
            }
            match self.publish_body(&path, body, self.get_retry_deadline(now())).await {
                Ok(ids) => published_ids.extend(ids),
                Err(cause) if published_ids.is_empty() => return Err(cause),
                Err(cause) => return Err(Error::PartlyPublished { published_ids, cause: Box::new(cause) }),
            }
        }
        Ok(published_ids)
    }

    pub(crate) async fn publish_body(
        &self,
        path: &str,
        mut body: PublishBody,
        limit: RetryLimit,
    ) -> Result<Vec<String>> {
        body.json.extend_from_slice(b"]}");
        let response = self.send_with_retry(RetryPolicy::PUBLISH, limit, "POST", path, body.json.into()).await?;
        let ids = self.parse_response::<PublishResponse>(&response)?.message_ids;
        if ids.len() != body.message_count {
            let cause = format!("{} ids for {} messages", ids.len(), body.message_count);
            return Err(Error::UnexpectedResponse { endpoint: self.endpoint().into(), cause });
        }
        Ok(ids)
    }

    /// Leases up to `max_messages` with a long poll. An empty result does not mean an empty backlog.
    ///
    /// Google's emulator holds an idle pull for longer than the default timeout. So a pull that times out is followed
    /// by an immediate one, which fails if the endpoint does not respond at all. After [`Client::without_retries`]
    /// there is no second request, and a timeout returns no messages.
    ///
    /// # Errors
    ///
    /// `NOT_FOUND` if the subscription does not exist.
    ///
    /// # Examples
    ///
    /// ```no_run
    /// # use pubscope_client::Client;
    /// # async fn example(client: Client) -> pubscope_client::Result<()> {
    /// let mut ack_ids = Vec::new();
    /// for received in client.pull("orders-workers", 100).await? {
    ///     println!("{:?}", received.message.data);
    ///     ack_ids.push(received.ack_id);
    /// }
    /// client.acknowledge("orders-workers", &ack_ids).await?;
    /// # Ok(()) }
    /// ```
    pub async fn pull(&self, subscription: &str, max_messages: usize) -> Result<Vec<ReceivedMessage>> {
        match self.request_messages(subscription, max_messages, PullMode::Waiting).await {
            Err(Error::Timeout { .. }) if self.retries_enabled => {
                self.pull_immediately(subscription, max_messages).await
            }
            Err(Error::Timeout { .. }) => Ok(Vec::new()),
            result => result,
        }
    }

    /// Like [`Client::pull`], but never waits for messages.
    ///
    /// # Errors
    ///
    /// `NOT_FOUND` if the subscription does not exist.
    pub async fn pull_immediately(&self, subscription: &str, max_messages: usize) -> Result<Vec<ReceivedMessage>> {
        self.request_messages(subscription, max_messages, PullMode::Immediate).await
    }

    pub(crate) async fn request_messages(
        &self,
        subscription: &str,
        max_messages: usize,
        mode: PullMode,
    ) -> Result<Vec<ReceivedMessage>> {
        let request = PullRequest {
            max_messages: max_messages.min(limits::MAX_PULL_MESSAGES) as i32,
            return_immediately: mode == PullMode::Immediate,
        };
        let path = self.build_resource_path(ResourceKind::Subscription, subscription, ":pull")?;
        let response =
            self.send_with_limited_attempts(RetryPolicy::PULL, "POST", &path, serialize_json(&request)?).await?;
        Ok(self.parse_response::<PullResponse>(&response)?.received_messages)
    }
}
