//! History: every recent message, and what happened to it on each subscription.

use std::sync::Arc;

use pubscope_model::{Message, Timestamp, is_default};
use serde::{Deserialize, Serialize};

use crate::DeliveryAttempt;

/// The maximum `limit` of a [`HistoryQuery`].
pub const MAX_HISTORY_PAGE_MESSAGES: usize = 10_000;

/// Selects recorded messages of one project. Resources are given by full name.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct HistoryQuery {
    pub project: String,
    pub topic: Option<String>,
    /// Selects the messages that this subscription received or filtered out. The outcome is then that subscription's.
    pub subscription: Option<String>,
    /// In the message table's search language.
    pub search: String,
    /// The earliest publish time.
    pub since: Option<Timestamp>,
    /// The latest publish time.
    pub until: Option<Timestamp>,
    pub outcome: Option<OutcomeFilter>,
    /// The maximum number of messages to return.
    pub limit: usize,
    /// The messages that the caller has already, by id and publish time. They are returned without their payloads.
    pub known_messages: Vec<(String, Timestamp)>,
    /// The `revision` of the caller's latest page of the same query.
    pub known_revision: Option<u64>,
}

/// A message matches if this holds on any of its subscriptions.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum OutcomeFilter {
    Unacked,
    /// Delivered more than once.
    Redelivered,
    DeadLettered,
    /// Discarded, filtered out, purged or expired, or lost with its subscription.
    NotDelivered,
}

/// How many messages match a query with each value of its `outcome`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct OutcomeCounts {
    pub all: u64,
    pub unacked: u64,
    pub redelivered: u64,
    pub dead_lettered: u64,
    pub not_delivered: u64,
}

impl OutcomeCounts {
    pub fn get_count(&self, outcome: Option<OutcomeFilter>) -> u64 {
        match outcome {
            None => self.all,
            Some(OutcomeFilter::Unacked) => self.unacked,
            Some(OutcomeFilter::Redelivered) => self.redelivered,
            Some(OutcomeFilter::DeadLettered) => self.dead_lettered,
            Some(OutcomeFilter::NotDelivered) => self.not_delivered,
        }
    }
}

/// What the history holds of the query's topics, whatever the search.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct HistoryCoverage {
    pub message_count: u64,
    /// Every message that was published after this is recorded.
    pub complete_since: Timestamp,
    /// Whether older messages were evicted to stay within `limit_bytes`.
    pub has_evicted: bool,
    /// Of the whole history, in all projects.
    pub used_bytes: u64,
    /// 0 if recording is off.
    pub limit_bytes: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct HistoryPage {
    /// Newest first. They may be fewer than the limit and the count if their payloads are large.
    pub messages: Vec<RecordedMessage>,
    pub counts: OutcomeCounts,
    pub coverage: HistoryCoverage,
    /// Changes whenever the history does, and differs after a restart.
    pub revision: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct RecordedMessage {
    pub message: Message,
    /// `message.data` was left out, because the caller has it or did not ask for it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_payload_omitted: bool,
    pub record: MessageRecord,
}

/// Where a message came from, and what happened to it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct MessageRecord {
    pub topic: Arc<str>,
    pub origin: MessageOrigin,
    /// One for each subscription that the topic had then. With none, the message was discarded.
    pub subscriptions: Vec<SubscriptionRecord>,
    /// The topic's subscriptions that were created after the message was published, and so did not receive it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub late_subscriptions: Vec<Arc<str>>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum MessageOrigin {
    Published {
        service: Arc<str>,
    },
    /// Forwarded by the dead-letter policy of `subscription`.
    DeadLetter {
        subscription: Arc<str>,
        source_message_id: String,
    },
    /// Republished by a redrive of `subscription`.
    Redrive {
        subscription: Arc<str>,
        source_message_id: String,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SubscriptionRecord {
    pub subscription: Arc<str>,
    pub state: MessageState,
    /// Oldest first. Of very many, the first few and the latest are kept.
    #[serde(default, skip_serializing_if = "is_default")]
    pub attempts: Vec<RecordedAttempt>,
    /// Including the attempts that are not kept.
    #[serde(default, skip_serializing_if = "is_default")]
    pub delivery_count: u32,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct RecordedAttempt {
    /// Its `consumer` is a service's name. While it is leased, its `end_time` is not the ack deadline but its start.
    pub delivery: DeliveryAttempt,
    /// The consumer's client library and address, or the push endpoint.
    pub client_name: Arc<str>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub push_response: Option<PushResponse>,
}

/// Returns `payment.js · grpc-node at 127.0.0.1`, or only `client_name` if it starts with `service_name`.
pub fn format_consumer(service_name: &str, client_name: &str) -> String {
    if client_name.starts_with(service_name) { client_name.into() } else { format!("{service_name} · {client_name}") }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PushResponse {
    /// `None` if the endpoint sent no response.
    pub status: Option<u16>,
    /// The start of the response body, or why there was no response.
    pub excerpt: Arc<str>,
}

/// A message's present state on one subscription.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum MessageState {
    /// `condition` is the part of the filter that the message failed, such as `attributes.country = "DE"`, and
    /// `attributes` are the keys that it reads, each with the message's value.
    Filtered {
        condition: String,
        attributes: Vec<(String, Option<String>)>,
    },
    /// Waiting, in backoff or leased: the latest attempt tells which.
    Unacked,
    Acked {
        time: Timestamp,
    },
    DeadLettered {
        time: Timestamp,
        dead_letter_message_id: String,
    },
    /// Acked by a seek.
    Purged {
        time: Timestamp,
    },
    /// Dropped at the end of the subscription's retention.
    Expired {
        time: Timestamp,
    },
    /// Unacked when the subscription was deleted or detached.
    SubscriptionRemoved {
        time: Timestamp,
    },
}

/// What joins the messages of a trace, besides dead-letter and redrive lineage, which always does.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum TraceLink {
    LineageOnly,
    /// The trace id in `traceparent` or `googclient_traceparent`.
    TraceId,
    /// The value of the attribute with this key.
    Attribute(String),
    /// The value at this path, such as `$.order.id`.
    JsonField(String),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct TraceRequest {
    pub project: String,
    pub message_id: String,
    /// If set, the message must have this publish time. An in-memory broker reuses ids after a restart.
    pub publish_time: Option<Timestamp>,
    /// `None` uses the first of the suggestions.
    pub link: Option<TraceLink>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Trace {
    pub link: TraceLink,
    /// The links that the requested message has a value for, the likeliest first. `LineageOnly` is among them.
    pub suggested_links: Vec<TraceLink>,
    /// Oldest first, without payloads.
    pub messages: Vec<RecordedMessage>,
    /// How many more messages share the link's value.
    pub omitted_count: u64,
}

impl Trace {
    pub fn find_publish_time(&self, message_id: &str) -> Option<Timestamp> {
        let recorded = self.messages.iter().find(|recorded| recorded.message.message_id == message_id)?;
        Some(recorded.message.get_publish_time())
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct DeadLetterResponsesRequest {
    pub project: String,
    /// The ids of the dead letters, not of their sources.
    pub message_ids: Vec<String>,
}

/// Names one message on one subscription.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct RedeliverRequest {
    pub subscription: String,
    pub message_id: String,
    /// A broker that restarts in memory reuses its ids.
    pub publish_time: Timestamp,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum RedeliverOutcome {
    /// The message was no longer in the subscription, and is now unacked again, with the same id.
    Requeued,
    /// The message was in retry backoff, which has now ended.
    BackoffEnded,
    /// The message is waiting for a consumer already.
    AlreadyWaiting,
    /// A consumer has it leased, so nothing changed.
    Leased,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct RecordRedriveRequest {
    pub subscription: String,
    /// The id of each redriven message, with the id of its copy.
    pub message_ids: Vec<(String, String)>,
}
