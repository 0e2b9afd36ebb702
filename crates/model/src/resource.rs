//! Topics, subscriptions, snapshots and schemas. Topics and subscriptions keep unmodelled fields through an edit.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::{
    Attributes, BigQueryConfig, BigtableConfig, CloudStorageConfig, ExpirationPolicy, PushConfig, ResourceKind,
    SignedDuration, Timestamp,
};

/// The value of a subscription's `topic` after the topic is deleted.
pub const DELETED_TOPIC: &str = "_deleted-topic_";
/// The value of a topic's `schemaSettings.schema` after the schema is deleted.
pub const DELETED_SCHEMA: &str = "_deleted-schema_";

/// The attributes that Pub/Sub adds to a message whose topic has a schema.
pub mod schema_attribute {
    /// The key for the schema's full name.
    pub const NAME: &str = "googclient_schemaname";
    /// The key for the payload's encoding: `JSON` or `BINARY`.
    pub const ENCODING: &str = "googclient_schemaencoding";
    /// The key for the id of the schema revision that validated the payload.
    pub const REVISION: &str = "googclient_schemarevisionid";
}

/// A topic, subscription, snapshot or schema.
pub trait Resource: Clone + Serialize + serde::de::DeserializeOwned {
    /// The kind of this resource type.
    const KIND: ResourceKind;

    /// Returns the full name, such as `projects/P/topics/T`.
    fn name(&self) -> &str;

    /// Returns the last segment of the name.
    fn id(&self) -> &str {
        crate::get_resource_id(self.name())
    }
}

macro_rules! impl_resource {
    ($($type:ident),*) => {$(
        impl Resource for $type {
            const KIND: ResourceKind = ResourceKind::$type;

            fn name(&self) -> &str {
                &self.name
            }
        }
    )*};
}
impl_resource!(Topic, Subscription, Snapshot, Schema);

/// Returns whether `value` equals its type's default, for use in `skip_serializing_if`.
pub fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// A resource that messages are published to.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Topic {
    /// The full name: `projects/PROJECT/topics/ID`.
    pub name: String,
    /// User-defined key-value metadata.
    #[serde(skip_serializing_if = "is_default")]
    pub labels: Attributes,
    /// How long the topic retains each published message, acked or not, for seeks.
    #[serde(skip_serializing_if = "is_default")]
    pub message_retention_duration: Option<SignedDuration>,
    /// The schema that published messages must conform to.
    #[serde(skip_serializing_if = "is_default")]
    pub schema_settings: Option<SchemaSettings>,
    /// The fields that this version does not model.
    #[serde(flatten)]
    pub extra_fields: Map<String, Value>,
}

impl Topic {
    /// Creates a topic with this `name` and default settings.
    pub fn new(name: impl Into<String>) -> Self {
        Self { name: name.into(), ..Self::default() }
    }
}

/// How a topic validates published messages against a schema.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct SchemaSettings {
    /// The schema's full name, or [`DELETED_SCHEMA`].
    pub schema: String,
    /// The encoding of the payloads: `JSON` or `BINARY`.
    #[serde(skip_serializing_if = "is_default")]
    pub encoding: String,
    /// The oldest revision to accept. Empty means no lower bound.
    #[serde(skip_serializing_if = "is_default")]
    pub first_revision_id: String,
    /// The newest revision to accept. Empty means no upper bound.
    #[serde(skip_serializing_if = "is_default")]
    pub last_revision_id: String,
}

/// A resource that queues a topic's messages and delivers them until they are acked.
///
/// ```
/// use pubscope_model::{DeliveryType, Subscription};
///
/// let mut subscription = Subscription::new("projects/shop/subscriptions/workers", "projects/shop/topics/orders")
///     .with_dead_letters("projects/shop/topics/orders-dead", 5);
/// assert_eq!(subscription.get_delivery_type(), DeliveryType::Pull);
/// assert!(subscription.validate().is_ok());
///
/// subscription.ack_deadline_seconds = 601;
/// assert_eq!(subscription.validate().unwrap_err().message, "ackDeadlineSeconds (601) must be 10 to 600.");
/// ```
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Subscription {
    /// The full name: `projects/PROJECT/subscriptions/ID`.
    pub name: String,
    /// The topic's full name, or [`DELETED_TOPIC`].
    pub topic: String,
    /// How long a delivery is leased before the message is redelivered. 0 selects the default, 10.
    #[serde(skip_serializing_if = "is_default")]
    pub ack_deadline_seconds: i32,
    /// Retains acked messages too, so that a seek can restore them.
    #[serde(skip_serializing_if = "is_default")]
    pub retain_acked_messages: bool,
    /// How long a message is retained after it is published. `None` selects the default, 7 days.
    #[serde(skip_serializing_if = "is_default")]
    pub message_retention_duration: Option<SignedDuration>,
    /// User-defined key-value metadata.
    #[serde(skip_serializing_if = "is_default")]
    pub labels: Attributes,
    /// Delivers the messages that share an ordering key in publish order.
    #[serde(skip_serializing_if = "is_default")]
    pub enable_message_ordering: bool,
    /// Guarantees no redelivery during a lease or after a successful ack.
    #[serde(skip_serializing_if = "is_default")]
    pub enable_exactly_once_delivery: bool,
    /// The text of a [`Filter`](crate::filter::Filter) that messages must match. Empty matches all.
    #[serde(skip_serializing_if = "is_default")]
    pub filter: String,
    /// When and where to forward a message that fails repeatedly.
    #[serde(skip_serializing_if = "is_default")]
    pub dead_letter_policy: Option<DeadLetterPolicy>,
    /// The backoff before a redelivery. `None` redelivers immediately.
    #[serde(skip_serializing_if = "is_default")]
    pub retry_policy: Option<RetryPolicy>,
    /// Whether the subscription was detached from its topic, and so receives no messages.
    #[serde(skip_serializing_if = "is_default")]
    pub detached: bool,
    /// When the subscription is deleted for inactivity. `None` selects the default, 31 days.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub expiration_policy: Option<ExpirationPolicy>,
    /// The settings of a push subscription.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub push_config: Option<PushConfig>,
    /// The settings of an export to BigQuery.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bigquery_config: Option<BigQueryConfig>,
    /// The settings of an export to Cloud Storage.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cloud_storage_config: Option<CloudStorageConfig>,
    /// The settings of an export to Bigtable.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bigtable_config: Option<BigtableConfig>,
    /// The fields that this version does not model.
    #[serde(flatten)]
    pub extra_fields: Map<String, Value>,
}

/// How a subscription delivers its messages.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DeliveryType<'a> {
    /// Subscribers request the messages.
    Pull,
    /// The server sends each message in an HTTP request.
    Push {
        /// The URL that receives the requests.
        endpoint: &'a str,
    },
    /// The server writes the messages to another service.
    Export {
        /// The service that is written to.
        service: ExportService,
        /// The table or bucket.
        destination: &'a str,
    },
}

/// A service that a subscription can write its messages to. It is displayed as the service's name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ExportService {
    /// Rows of a BigQuery table.
    BigQuery,
    /// Files in a Cloud Storage bucket.
    CloudStorage,
    /// Rows of a Bigtable table.
    Bigtable,
}

impl std::fmt::Display for ExportService {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str(match self {
            Self::BigQuery => "BigQuery",
            Self::CloudStorage => "Cloud Storage",
            Self::Bigtable => "Bigtable",
        })
    }
}

impl Subscription {
    /// Creates a pull subscription to `topic` with this `name` and default settings.
    pub fn new(name: impl Into<String>, topic: impl Into<String>) -> Self {
        Self { name: name.into(), topic: topic.into(), ..Self::default() }
    }

    /// Sets a dead-letter policy that forwards a message to `topic` after `max_delivery_attempts` failed deliveries.
    pub fn with_dead_letters(mut self, topic: impl Into<String>, max_delivery_attempts: i32) -> Self {
        self.dead_letter_policy = Some(DeadLetterPolicy { dead_letter_topic: topic.into(), max_delivery_attempts });
        self
    }

    /// Returns the dead-letter topic's name, if there is a dead-letter policy.
    pub fn get_dead_letter_topic(&self) -> Option<&str> {
        self.dead_letter_policy.as_ref().map(|policy| policy.dead_letter_topic.as_str())
    }

    /// Returns `expirationPolicy.ttl`: how long the subscription may be inactive before it is deleted.
    pub fn get_ttl(&self) -> Option<SignedDuration> {
        self.expiration_policy.as_ref()?.ttl
    }

    /// Returns the retention of the subscription's topic, which the server reports.
    pub fn get_topic_retention(&self) -> Option<SignedDuration> {
        self.extra_fields.get("topicMessageRetentionDuration")?.as_str()?.parse().ok()
    }

    /// Returns each push or export that is configured. A valid subscription has one at most.
    pub(crate) fn iter_delivery_types(&self) -> impl Iterator<Item = DeliveryType<'_>> {
        let endpoint = self.push_config.as_ref().and_then(|config| config.push_endpoint.as_deref());
        let push = endpoint.filter(|endpoint| !endpoint.is_empty()).map(|endpoint| DeliveryType::Push { endpoint });
        let bigquery_table = self.bigquery_config.as_ref().and_then(|config| config.table.as_deref());
        let bucket = self.cloud_storage_config.as_ref().and_then(|config| config.bucket.as_deref());
        let bigtable_table = self.bigtable_config.as_ref().and_then(|config| config.table.as_deref());
        let destinations = [
            (ExportService::BigQuery, bigquery_table),
            (ExportService::CloudStorage, bucket),
            (ExportService::Bigtable, bigtable_table),
        ];
        let exports = destinations.into_iter().filter_map(|(service, destination)| {
            let destination = destination.filter(|destination| !destination.is_empty())?;
            Some(DeliveryType::Export { service, destination })
        });
        push.into_iter().chain(exports)
    }

    /// Returns the `state` that the server reports for the export, such as `ACTIVE` or `PERMISSION_DENIED`.
    pub fn get_export_state(&self) -> Option<&str> {
        let DeliveryType::Export { service, .. } = self.get_delivery_type() else { return None };
        match service {
            ExportService::BigQuery => self.bigquery_config.as_ref()?.state.as_deref(),
            ExportService::CloudStorage => self.cloud_storage_config.as_ref()?.state.as_deref(),
            ExportService::Bigtable => self.bigtable_config.as_ref()?.state.as_deref(),
        }
    }

    /// Returns the configured push or export, or [`DeliveryType::Pull`] if there is none.
    pub fn get_delivery_type(&self) -> DeliveryType<'_> {
        self.iter_delivery_types().next().unwrap_or(DeliveryType::Pull)
    }
}

/// When and where a subscription forwards a message that fails repeatedly.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct DeadLetterPolicy {
    /// The full name of the topic that receives the message.
    pub dead_letter_topic: String,
    /// The number of failed deliveries after which the message is forwarded. 0 selects the default, 5.
    pub max_delivery_attempts: i32,
}

/// The bounds of the exponential backoff between a failed delivery and the next one.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct RetryPolicy {
    /// The shortest delay. `None` selects the default, 10 seconds.
    #[serde(skip_serializing_if = "is_default")]
    pub minimum_backoff: Option<SignedDuration>,
    /// The longest delay. `None` selects the default, 600 seconds.
    #[serde(skip_serializing_if = "is_default")]
    pub maximum_backoff: Option<SignedDuration>,
}

/// A subscription's ack state at one time, which a seek can restore.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Snapshot {
    /// The full name: `projects/PROJECT/snapshots/ID`.
    pub name: String,
    /// The full name of the topic whose messages the snapshot retains.
    pub topic: String,
    /// When the server deletes the snapshot.
    #[serde(skip_serializing_if = "is_default")]
    pub expire_time: Option<Timestamp>,
    /// User-defined key-value metadata.
    #[serde(skip_serializing_if = "is_default")]
    pub labels: Attributes,
}

/// One revision of an Avro or Protobuf schema.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Schema {
    /// The full name: `projects/PROJECT/schemas/ID`.
    #[serde(skip_serializing_if = "is_default")]
    pub name: String,
    /// `AVRO` or `PROTOCOL_BUFFER`.
    #[serde(rename = "type")]
    pub schema_type: String,
    /// The schema's source text.
    #[serde(skip_serializing_if = "is_default")]
    pub definition: String,
    /// The id of this revision. Set by the server.
    #[serde(skip_serializing_if = "is_default")]
    pub revision_id: String,
    /// When this revision was committed. Set by the server.
    #[serde(skip_serializing_if = "is_default")]
    pub revision_create_time: Option<Timestamp>,
}
