//! Converts between the generated Protobuf types and the model's types.

use pubscope_model::{Message, Timestamp};

use super::proto;

pub(super) fn to_proto_timestamp(time: Timestamp) -> prost_types::Timestamp {
    prost_types::Timestamp { seconds: time.as_seconds(), nanos: time.as_micros().rem_euclid(1_000_000) as i32 * 1_000 }
}

pub(super) fn from_proto_timestamp(time: &prost_types::Timestamp) -> Timestamp {
    Timestamp::from_micros(time.seconds.saturating_mul(1_000_000).saturating_add(i64::from(time.nanos / 1_000)))
}

pub(super) fn from_proto_message(message: proto::PubsubMessage) -> Message {
    Message {
        data: message.data,
        attributes: message.attributes.into_iter().collect(),
        message_id: message.message_id,
        publish_time: message.publish_time.as_ref().map(from_proto_timestamp),
        ordering_key: message.ordering_key,
    }
}
