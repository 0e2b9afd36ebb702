//! Messages. A payload is opaque bytes, and is never re-encoded.

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::{Attributes, Status, Timestamp, base64, limits};

/// A Pub/Sub message: a payload, its attributes, and the metadata that the server assigns.
///
/// ```
/// use pubscope_model::Message;
///
/// let message = Message::new("hello").with_attribute("lang", "en").with_ordering_key("user-1");
/// assert_eq!(message.attributes.get("lang"), Some("en"));
/// assert_eq!(message.get_size_bytes(), 17);
/// assert!(message.validate().is_ok());
/// assert!(Message::new("").validate().is_err());
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Message {
    /// The payload. In JSON it is base64.
    #[serde(with = "base64", skip_serializing_if = "Bytes::is_empty")]
    pub data: Bytes,
    /// Key-value metadata, which a subscription's filter can match.
    #[serde(skip_serializing_if = "Attributes::is_empty")]
    pub attributes: Attributes,
    /// Messages with the same non-empty key are delivered in order, if the subscription enables ordering.
    #[serde(alias = "ordering_key", skip_serializing_if = "String::is_empty")]
    pub ordering_key: String,
    /// The id that the server assigns, unique within the topic. Empty before publishing.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub message_id: String,
    /// When the server accepted the message. `None` before publishing.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub publish_time: Option<Timestamp>,
}

impl Message {
    /// Creates a message with the payload `data`.
    pub fn new(data: impl Into<Bytes>) -> Self {
        Self { data: data.into(), ..Self::default() }
    }

    /// Sets the attribute `key` to `value`.
    pub fn with_attribute(mut self, key: impl Into<String>, value: impl Into<String>) -> Self {
        self.attributes.insert(key.into(), value.into());
        self
    }

    /// Sets the ordering key.
    pub fn with_ordering_key(mut self, key: impl Into<String>) -> Self {
        self.ordering_key = key.into();
        self
    }

    /// Returns the size that counts against Pub/Sub's limits: the data, the attributes and the ordering key.
    pub fn get_size_bytes(&self) -> usize {
        let attribute_bytes: usize = self.attributes.iter().map(|(key, value)| key.len() + value.len()).sum();
        self.data.len() + attribute_bytes + self.ordering_key.len()
    }

    /// Returns the publish time, or [`Timestamp::EPOCH`] if there is none.
    pub fn get_publish_time(&self) -> Timestamp {
        self.publish_time.unwrap_or_default()
    }

    /// Appends the same JSON that serde writes, but without scanning the base64 for characters to escape.
    pub fn write_json(&self, output: &mut Vec<u8>) {
        fn write_field(output: &mut Vec<u8>, prefix: &[u8], value: &impl Serialize) {
            output.extend_from_slice(prefix);
            // Serializing strings to a `Vec` can't fail.
            let _ = serde_json::to_writer(output, value);
        }
        let start = output.len();
        if !self.data.is_empty() {
            output.extend_from_slice(b",\"data\":\"");
            base64_simd::STANDARD.encode_append(&self.data, output);
            output.push(b'"');
        }
        if !self.attributes.is_empty() {
            write_field(output, b",\"attributes\":", &self.attributes);
        }
        if !self.ordering_key.is_empty() {
            write_field(output, b",\"orderingKey\":", &self.ordering_key);
        }
        if !self.message_id.is_empty() {
            write_field(output, b",\"messageId\":", &self.message_id);
        }
        if let Some(publish_time) = &self.publish_time {
            write_field(output, b",\"publishTime\":", publish_time);
        }
        // The opening brace overwrites the first field's comma.
        match output.get_mut(start) {
            Some(comma) => *comma = b'{',
            None => output.push(b'{'),
        }
        output.push(b'}');
    }

    /// Returns a copy without the id, the publish time and the attributes that the service added, which it would reject
    /// or misinterpret. The trace context is kept.
    pub fn copy_for_republish(&self) -> Self {
        let is_added_by_service = |key: &str| is_reserved_key(key) || key.starts_with(dead_letter::PREFIX);
        let kept_attributes =
            self.attributes.iter().filter(|(key, _)| !is_added_by_service(key) || TRACE_ATTRIBUTES.contains(key));
        Self {
            data: self.data.clone(),
            attributes: kept_attributes.map(|(key, value)| (key.to_owned(), value.to_owned())).collect(),
            ordering_key: self.ordering_key.clone(),
            ..Self::default()
        }
    }

    /// Checks the message against Google's rules for publishing.
    ///
    /// # Errors
    /// `INVALID_ARGUMENT` if the message is empty, exceeds one of the [`limits`], or has an empty or reserved attribute
    /// key.
    pub fn validate(&self) -> Result<(), Status> {
        let reject = |message: String| Err(Status::invalid_argument(message));
        let reject_length = |field: &str, length: usize, limit: usize| {
            reject(format!("{field} is {length} bytes long, and the limit is {limit}. Shorten it."))
        };
        if self.data.is_empty() && self.attributes.is_empty() {
            return reject("The message is empty. Give it a body or at least one attribute.".into());
        }
        if self.get_size_bytes() > limits::MAX_MESSAGE_BYTES {
            return reject(format!(
                "The message is {} bytes, over Pub/Sub's limit of 10 MB. Store the payload in Cloud Storage and \
                 publish its gs:// reference (the claim-check pattern).",
                self.get_size_bytes()
            ));
        }
        if self.ordering_key.len() > limits::MAX_ORDERING_KEY_BYTES {
            return reject_length("The ordering key", self.ordering_key.len(), limits::MAX_ORDERING_KEY_BYTES);
        }
        if self.attributes.len() > limits::MAX_ATTRIBUTE_COUNT {
            return reject(format!(
                "The message has {} attributes, and the limit is {}.",
                self.attributes.len(),
                limits::MAX_ATTRIBUTE_COUNT
            ));
        }
        for (key, value) in self.attributes.iter() {
            if key.is_empty() {
                return reject("An attribute has a value but no key. Give it a key or remove it.".into());
            } else if key.len() > limits::MAX_ATTRIBUTE_KEY_BYTES {
                let field = format!("The attribute key that starts with \"{key:.20}\"");
                return reject_length(&field, key.len(), limits::MAX_ATTRIBUTE_KEY_BYTES);
            } else if is_reserved_key(key) && !key.starts_with("googclient_") {
                // The prefix `googclient_` is exempt, because Google's clients publish `googclient_traceparent`.
                return reject(format!("Attribute \"{key}\": keys that start with \"goog\" are reserved. Rename it."));
            } else if value.len() > limits::MAX_ATTRIBUTE_VALUE_BYTES {
                let field = format!("The value of attribute \"{key}\"");
                return reject_length(&field, value.len(), limits::MAX_ATTRIBUTE_VALUE_BYTES);
            }
        }
        Ok(())
    }
}

/// The attributes in which Google's client libraries propagate a trace. A republished message continues that trace.
const TRACE_ATTRIBUTES: [&str; 4] =
    ["googclient_traceparent", "googclient_tracestate", "googclient_baggage", "googclient_OpenTelemetrySpanContext"];

fn is_reserved_key(key: &str) -> bool {
    key.as_bytes().get(..4).is_some_and(|start| start.eq_ignore_ascii_case(b"goog"))
}

/// One delivery of a message, as a pull returns it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ReceivedMessage<M = Message> {
    /// Identifies this delivery in `acknowledge` and `modifyAckDeadline`.
    pub ack_id: String,
    /// The delivered message.
    pub message: M,
    /// The number of this delivery, from 1. `None` unless the subscription has a dead-letter policy.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub delivery_attempt: Option<u32>,
}

/// The attributes that Pub/Sub adds when it forwards a message to a dead-letter topic.
pub mod dead_letter {
    use crate::{Message, ResourceKind};

    /// The prefix of all these attribute keys.
    pub const PREFIX: &str = "CloudPubSubDeadLetterSource";
    /// The key for the number of delivery attempts on the source subscription.
    pub const DELIVERY_COUNT: &str = "CloudPubSubDeadLetterSourceDeliveryCount";
    /// The key for the id of the source subscription.
    pub const SUBSCRIPTION: &str = "CloudPubSubDeadLetterSourceSubscription";
    /// The key for the project of the source subscription.
    pub const PROJECT: &str = "CloudPubSubDeadLetterSourceSubscriptionProject";
    /// The key for the time at which the original message was published.
    pub const PUBLISH_TIME: &str = "CloudPubSubDeadLetterSourceTopicPublishTime";

    /// Returns the full name of the subscription that dead-lettered `message`.
    pub fn get_source_subscription(message: &Message) -> Option<String> {
        let project = message.attributes.get(PROJECT)?;
        let subscription_id = message.attributes.get(SUBSCRIPTION)?;
        Some(ResourceKind::Subscription.format_name(project, subscription_id))
    }
}
