//! The parameters and results of pull and ack calls.

use std::sync::Arc;

use pubscope_inspection::DeliveryOutcome;
use pubscope_model::{ReceivedMessage, SignedDuration, Status, limits};

use crate::Result;
use crate::flow_control::OutstandingCounter;
use crate::stored::MessageRef;

const MAX_ACK_DEADLINE_SECONDS: i32 = *limits::ACK_DEADLINE_SECONDS.end();

pub type PulledMessage = ReceivedMessage<MessageRef>;

/// The parameters of a pull.
#[derive(Clone, Debug)]
pub struct PullOptions {
    pub max_messages: usize,
    /// The first message is delivered regardless of its size.
    pub max_bytes: usize,
    /// Overrides the subscription's ack deadline.
    pub ack_deadline: Option<SignedDuration>,
    pub consumer: Arc<str>,
    pub outstanding: Option<OutstandingCounter>,
}

impl PullOptions {
    pub fn new(max_messages: usize, consumer: Arc<str>) -> Self {
        Self {
            max_messages: max_messages.min(limits::MAX_PULL_MESSAGES),
            max_bytes: limits::MAX_PULL_BYTES,
            ack_deadline: None,
            consumer,
            outstanding: None,
        }
    }
}

/// The operation to apply to a lease.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AckAction {
    Ack,
    Extend(SignedDuration),
    Fail(DeliveryOutcome),
}

impl AckAction {
    /// Converts the `ackDeadlineSeconds` of a `modifyAckDeadline` request. 0 is a nack.
    pub fn from_ack_deadline_seconds(seconds: i32) -> Result<Self> {
        match seconds {
            0 => Ok(Self::Fail(DeliveryOutcome::Nacked)),
            1..=MAX_ACK_DEADLINE_SECONDS => Ok(Self::Extend(SignedDuration::from_seconds(seconds.into()))),
            _ => Err(Status::invalid_argument(format!(
                "ackDeadlineSeconds ({seconds}) must be 0 to {MAX_ACK_DEADLINE_SECONDS}."
            ))),
        }
    }
}

/// The ack ids that an exactly-once subscription rejected. Always empty for other subscriptions.
#[derive(Debug, Default, PartialEq)]
pub struct RejectedAckIds {
    /// Their leases have ended.
    pub stale: Vec<String>,
    /// An earlier message with their ordering key has to be acked first.
    pub unordered: Vec<String>,
}
