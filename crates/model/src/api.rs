//! The request and response bodies of the REST API.

use serde::{Deserialize, Serialize};

use crate::resource::is_default;
use crate::{Attributes, Bytes, Message, ReceivedMessage, Schema, Timestamp};

/// The request body of `publish`.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct PublishRequest<M = Vec<Message>> {
    /// The messages to publish, in order.
    pub messages: M,
}

/// The response body of `publish`.
#[derive(Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PublishResponse {
    /// The id of each published message, in the order of the request.
    pub message_ids: Vec<String>,
}

/// The request body of `pull`.
#[derive(Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PullRequest {
    /// The maximum number of messages to return.
    #[serde(alias = "max_messages")]
    pub max_messages: i32,
    /// Returns an empty response instead of waiting for a message.
    #[serde(alias = "return_immediately", skip_serializing_if = "is_default")]
    pub return_immediately: bool,
}

/// The response body of `pull`.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PullResponse<M = Message> {
    /// The messages that are now leased to the caller.
    #[serde(default = "Vec::new", skip_serializing_if = "Vec::is_empty")]
    pub received_messages: Vec<ReceivedMessage<M>>,
}

/// The request body of `acknowledge` and of `modifyAckDeadline`.
#[derive(Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct AckRequest<I = Vec<String>> {
    /// The ack ids of the deliveries.
    #[serde(alias = "ack_ids")]
    pub ack_ids: I,
    /// For `modifyAckDeadline`: the new deadline, in seconds from now. 0 is a nack.
    #[serde(alias = "ack_deadline_seconds", skip_serializing_if = "is_default")]
    pub ack_deadline_seconds: Option<i32>,
}

/// The position that a seek moves a subscription to.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum SeekTarget {
    /// Acks the messages published before this time, and restores the later ones that are still retained.
    Time(Timestamp),
    /// Restores the messages that were unacked in the snapshot with this name, and all published since.
    Snapshot(String),
}

/// The request body that creates a snapshot.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct CreateSnapshotRequest {
    /// The full name of the subscription whose backlog the snapshot retains.
    pub subscription: String,
    /// The snapshot's labels.
    #[serde(skip_serializing_if = "is_default")]
    pub labels: Attributes,
}

/// The request body of `commit`, `validate` and `validateMessage`.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct SchemaRequest {
    /// For `validateMessage`: the full name of an existing schema, as an alternative to `schema`.
    #[serde(skip_serializing_if = "is_default")]
    pub name: String,
    /// The schema to commit, to validate, or to validate `message` against.
    #[serde(skip_serializing_if = "is_default")]
    pub schema: Option<Schema>,
    /// For `validateMessage`: the payload to validate.
    #[serde(with = "crate::base64", skip_serializing_if = "is_default")]
    pub message: Bytes,
    /// For `validateMessage`: `JSON` or `BINARY`.
    #[serde(skip_serializing_if = "is_default")]
    pub encoding: String,
}

/// One page of the response to any list call.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Page<T> {
    /// The resources, or their names.
    #[serde(default = "Vec::new", alias = "topics", alias = "subscriptions", alias = "snapshots", alias = "schemas")]
    pub items: Vec<T>,
    /// The `pageToken` that requests the next page. Empty on the last page.
    #[serde(default)]
    pub next_page_token: String,
}
