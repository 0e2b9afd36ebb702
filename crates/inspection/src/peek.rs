//! The results of a browse or a tail, which read messages without leasing them.

use std::sync::Arc;

use pubscope_model::{Message, Timestamp, is_default};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct MessagePage<M = Message> {
    pub messages: Vec<PeekedMessage<M>>,
    /// The cursor for the next page of a browse; `None` on the last page.
    pub next_cursor: Option<u64>,
    pub omission: Option<Omission>,
}

impl<M> Default for MessagePage<M> {
    fn default() -> Self {
        Self { messages: Vec::new(), next_cursor: None, omission: None }
    }
}

/// Why a browse or a tail may have omitted messages.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Omission {
    /// The subscription may contain messages that were published before its shadow was created.
    OlderThanShadow,
    /// The reader stopped at one of these limits.
    LimitReached { max_messages: u64, max_bytes: u64 },
    /// The back end never confirms the end of a backlog.
    EndUnconfirmed,
    /// Another consumer received some of the messages during a full read.
    CompetingConsumer,
    /// The tail was closed and recreated, so it missed the messages published in between.
    TailInterrupted,
    /// The tail's buffer overflowed since the previous page.
    TailOverflow { dropped_count: u64 },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PeekedMessage<M = Message> {
    pub message: M,
    /// The number of the current delivery attempt, or else of the next one. `None` if the back end can't determine it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub attempt: Option<u32>,
    /// The most recent deliveries, oldest first.
    #[serde(default, skip_serializing_if = "is_default")]
    pub deliveries: Vec<DeliveryAttempt>,
    /// The back end can't determine whether this message is still in the subscription's backlog.
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_uncertain: bool,
}

impl<M> From<M> for PeekedMessage<M> {
    fn from(message: M) -> Self {
        Self { message, attempt: None, deliveries: Vec::new(), is_uncertain: false }
    }
}

/// One delivery of a message.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct DeliveryAttempt {
    pub number: u32,
    pub start_time: Timestamp,
    /// When the delivery ended or, while it is leased, when the lease expires.
    pub end_time: Timestamp,
    pub consumer: Arc<str>,
    pub outcome: DeliveryOutcome,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum DeliveryOutcome {
    Leased,
    Acked,
    Nacked,
    Expired,
    /// The push failed with this HTTP status, or with `None` if there was no response.
    PushFailed(Option<u16>),
    /// The lease was revoked because an earlier message with the same ordering key failed.
    Revoked,
    /// The last attempt failed, and the message was forwarded to the dead-letter topic.
    DeadLettered,
}
