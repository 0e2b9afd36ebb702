//! The gRPC codec. It writes delivered messages as Protobuf directly from the broker's type, because converting each to
//! the generated type would cost more than encoding it.

use std::marker::PhantomData;

use bytes::{Buf, BufMut};
use prost::encoding::{WireType, encode_key, encode_varint, encoded_len_varint, uint32};
use pubscope_broker::PulledMessage;
use pubscope_model::Message;
use tonic::codec::{DecodeBuf, Decoder, EncodeBuf, Encoder};

use super::convert::to_proto_timestamp;
use crate::grpc_status::to_grpc_status;
use crate::request_limits::FieldLimit;

/// The numbers of the fields in Google's `pubsub.proto`.
mod field {
    /// In both `PullResponse` and `StreamingPullResponse`.
    pub(super) const RECEIVED_MESSAGES: u32 = 1;

    pub(super) const ACK_ID: u32 = 1;
    pub(super) const MESSAGE: u32 = 2;
    pub(super) const DELIVERY_ATTEMPT: u32 = 3;

    pub(super) const DATA: u32 = 1;
    pub(super) const ATTRIBUTES: u32 = 2;
    pub(super) const MESSAGE_ID: u32 = 3;
    pub(super) const PUBLISH_TIME: u32 = 4;
    pub(super) const ORDERING_KEY: u32 = 5;

    pub(super) const KEY: u32 = 1;
    pub(super) const VALUE: u32 = 2;
}

/// Many gRPC clients reject a response over 4 MB by default.
pub(super) const MAX_RESPONSE_BYTES: usize = 3_000_000;
/// An estimate of the encoded size of a message's ids, publish time and field headers.
const MESSAGE_OVERHEAD_BYTES: usize = 100;

fn write_field_header(output: &mut Vec<u8>, field: u32, length: usize) {
    encode_key(field, WireType::LengthDelimited, output);
    encode_varint(length as u64, output);
}

fn write_string_field(output: &mut Vec<u8>, field: u32, text: &str) {
    write_field_header(output, field, text.len());
    output.extend_from_slice(text.as_bytes());
}

/// Returns the encoded size of a string field whose key takes one byte.
fn get_string_field_length(text: &str) -> usize {
    1 + encoded_len_varint(text.len() as u64) + text.len()
}

/// Writes a `PubsubMessage` up to the header of its `data` field. The caller appends the payload.
fn write_message_prefix(output: &mut Vec<u8>, message: &Message) {
    for (key, value) in message.attributes.iter() {
        write_field_header(output, field::ATTRIBUTES, get_string_field_length(key) + get_string_field_length(value));
        write_string_field(output, field::KEY, key);
        write_string_field(output, field::VALUE, value);
    }
    write_string_field(output, field::MESSAGE_ID, &message.message_id);
    if let Some(time) = message.publish_time {
        prost::encoding::message::encode(field::PUBLISH_TIME, &to_proto_timestamp(time), output);
    }
    if !message.ordering_key.is_empty() {
        write_string_field(output, field::ORDERING_KEY, &message.ordering_key);
    }
    if !message.data.is_empty() {
        write_field_header(output, field::DATA, message.data.len());
    }
}

fn write_received_messages(output: &mut impl BufMut, received: &[PulledMessage]) {
    // One reused buffer for each nesting level, filled from the innermost, since a header contains its field's length.
    let mut response_prefix = Vec::new();
    let mut received_prefix = Vec::new();
    let mut message_prefix = Vec::new();
    for PulledMessage { ack_id, message, delivery_attempt } in received {
        write_message_prefix(&mut message_prefix, message);
        write_string_field(&mut received_prefix, field::ACK_ID, ack_id);
        if let Some(attempt) = delivery_attempt {
            uint32::encode(field::DELIVERY_ATTEMPT, attempt, &mut received_prefix);
        }
        let message_length = message_prefix.len() + message.data.len();
        write_field_header(&mut received_prefix, field::MESSAGE, message_length);
        write_field_header(&mut response_prefix, field::RECEIVED_MESSAGES, received_prefix.len() + message_length);
        for prefix in [&mut response_prefix, &mut received_prefix, &mut message_prefix] {
            output.put_slice(prefix);
            prefix.clear();
        }
        output.put_slice(&message.data);
    }
}

/// A method's response: the messages that it delivers, if any, and its other fields.
pub(super) struct ResponseWithMessages<Resp> {
    pub received: Vec<PulledMessage>,
    pub other_fields: Resp,
}

impl<Resp> From<Resp> for ResponseWithMessages<Resp> {
    fn from(other_fields: Resp) -> Self {
        Self { received: Vec::new(), other_fields }
    }
}

pub(super) struct Codec<Req, Resp> {
    field_limit: FieldLimit,
    types: PhantomData<fn(Req, Resp)>,
}

impl<Req, Resp> Codec<Req, Resp> {
    pub(super) fn new(field_limit: FieldLimit) -> Self {
        Self { field_limit, types: PhantomData }
    }
}

impl<Req, Resp> tonic::codec::Codec for Codec<Req, Resp>
where
    Req: prost::Message + Default + 'static,
    Resp: prost::Message + 'static,
{
    type Encode = ResponseWithMessages<Resp>;
    type Decode = Req;
    type Encoder = Self;
    type Decoder = Self;

    fn encoder(&mut self) -> Self {
        Self::new(self.field_limit)
    }

    fn decoder(&mut self) -> Self {
        Self::new(self.field_limit)
    }
}

impl<Req, Resp: prost::Message> Encoder for Codec<Req, Resp> {
    type Item = ResponseWithMessages<Resp>;
    type Error = tonic::Status;

    fn encode(&mut self, response: Self::Item, output: &mut EncodeBuf) -> tonic::Result<()> {
        let ResponseWithMessages { received, other_fields } = response;
        let estimate_bytes = |delivery: &PulledMessage| delivery.message.get_size_bytes() + MESSAGE_OVERHEAD_BYTES;
        output.reserve(received.iter().map(estimate_bytes).sum());
        write_received_messages(output, &received);
        other_fields.encode(output).map_err(|error| tonic::Status::internal(error.to_string()))
    }
}

impl<Req: prost::Message + Default, Resp> Decoder for Codec<Req, Resp> {
    type Item = Req;
    type Error = tonic::Status;

    /// Decodes from a slice, so that each payload is copied. If payloads shared the request's buffer, one unacked
    /// message would keep the whole buffer allocated.
    fn decode(&mut self, encoded: &mut DecodeBuf) -> tonic::Result<Option<Req>> {
        self.field_limit.check_request(encoded.chunk()).map_err(to_grpc_status)?;
        let request_message = Req::decode(encoded.chunk());
        encoded.advance(encoded.remaining());
        request_message.map(Some).map_err(|error| tonic::Status::internal(error.to_string()))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};
    use prost::Message as _;
    use pubscope_broker::{Broker, PullOptions};
    use pubscope_model::{Subscription, Timestamp, Topic};

    use super::*;
    use crate::grpc::convert::from_proto_message;
    use crate::grpc::proto;

    const TOPIC: &str = "projects/demo/topics/orders";
    const SUBSCRIPTION: &str = "projects/demo/subscriptions/workers";

    fn generate_message() -> impl Strategy<Value = Message> {
        let attributes = prop::collection::vec(("[a-f]{1,200}", "\\PC{0,100}"), 0..4);
        (prop_oneof![0..200usize, 16_300..16_400usize], attributes, "(\\PC{1,60})?")
            .prop_map(|(data_length, attributes, key)| Message {
                attributes: attributes.into_iter().collect(),
                ..Message::new(vec![0xff; data_length]).with_ordering_key(key)
            })
            .prop_filter("a message is not empty", |message| message.validate().is_ok())
    }

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

        #[test]
        fn the_generated_types_decode_the_written_messages(
            messages in prop::collection::vec(generate_message(), 1..5),
            attempt in prop::option::of(1..500u32),
            micros in 0..1i64 << 52,
        ) {
            let mut broker = Broker::default();
            let now = Timestamp::from_micros(micros);
            broker.create_topic(Topic::new(TOPIC)).unwrap();
            broker.create_subscription(Subscription::new(SUBSCRIPTION, TOPIC), now).unwrap();
            let message_count = broker.publish(TOPIC, messages, now).unwrap().len();
            let subscription_id = broker.get_subscription_id(SUBSCRIPTION).unwrap();
            let mut deliveries = broker.pull(subscription_id, &PullOptions::new(message_count, "test".into()), now);
            for delivery in &mut deliveries {
                delivery.delivery_attempt = attempt;
            }

            let mut encoded = Vec::new();
            write_received_messages(&mut encoded, &deliveries);
            let decoded = proto::PullResponse::decode(&encoded[..]).unwrap().received_messages;
            prop_assert_eq!(&decoded, &proto::StreamingPullResponse::decode(&encoded[..]).unwrap().received_messages);
            prop_assert_eq!(decoded.len(), message_count);
            for (actual, expected) in decoded.into_iter().zip(deliveries) {
                prop_assert_eq!(actual.ack_id, expected.ack_id);
                prop_assert_eq!(actual.delivery_attempt as u32, attempt.unwrap_or(0));
                prop_assert_eq!(&from_proto_message(actual.message.unwrap()), &**expected.message);
            }
        }
    }
}
