//! The parameters and results of the requests that support an action.

use std::hash::{DefaultHasher, Hash, Hasher};

use pubscope_model::{Message, ReceivedMessage, SignedDuration, Snapshot, Timestamp};
use serde::{Deserialize, Serialize};

use super::MetricValue;

/// The duration of a reservation that is not extended.
pub const RESERVATION_DURATION: SignedDuration = SignedDuration::from_seconds(60);

/// Marks a snapshot of the embedded broker that holds only the messages that one seek acked. It receives no later
/// message, and seeking to it restores those messages and acks none.
pub const UNDO_LABEL: &str = "pubscope-undo";
/// How long a snapshot with [`UNDO_LABEL`] exists before it expires.
pub const UNDO_TTL: SignedDuration = SignedDuration::from_seconds(3_600);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ReservationRequest {
    pub message_id: String,
    pub publish_time: Timestamp,
    /// The caller's own lease on the message, which the reservation replaces.
    pub ack_id: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Reservation {
    /// The ack id that acks, extends or releases the reservation. A release does not count as a delivery attempt.
    Reserved(String),
    NotFound,
    LeasedElsewhere,
    InBackoff,
}

/// How many messages a seek makes unacked again, and how many it acks.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct SeekEffect {
    pub restored: MetricValue,
    pub acked: MetricValue,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct SeekOutcome {
    pub effect: SeekEffect,
    /// `None` if no snapshot was requested, or the seek acked nothing.
    pub snapshot: Option<Snapshot>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ObservedDelivery {
    pub message_id: String,
    pub attempt: Option<u32>,
    pub fingerprint: Fingerprint,
}

impl From<&ReceivedMessage> for ObservedDelivery {
    fn from(received: &ReceivedMessage) -> Self {
        Self {
            message_id: received.message.message_id.clone(),
            attempt: received.delivery_attempt,
            fingerprint: Fingerprint::new(&received.message, received.message.get_publish_time()),
        }
    }
}

/// Matches a message to its dead-lettered copy, which has another id. Different messages may have equal fingerprints.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Fingerprint {
    publish_millis: i64,
    data_hash: u32,
}

impl Fingerprint {
    pub fn new(message: &Message, source_publish_time: Timestamp) -> Self {
        let mut hasher = DefaultHasher::new();
        // A slice would hash its length as a `usize`, which differs between the page and the binary.
        u8::hash_slice(&message.data, &mut hasher);
        Self { publish_millis: source_publish_time.as_millis(), data_hash: hasher.finish() as u32 }
    }
}

/// A role that Pub/Sub's service agent needs in order to forward dead letters, and is not granted directly.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct MissingGrant {
    pub role: String,
    /// The gcloud command that grants it.
    pub command: String,
    /// The groups that have a sufficient role. Their membership can't be read, so the agent may be in one.
    pub groups: Vec<String>,
}
