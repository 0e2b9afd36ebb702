//! The encoding of stored messages and resources, in format version 1. It uses none of the gRPC API's types, so a
//! change to that API cannot alter what is on disk.

use std::collections::BTreeMap;

use bytes::Bytes;
use prost::Message as _;
use prost::encoding::{WireType, encode_key, encode_varint, encoded_len_varint, key_len};
use pubscope_broker::ResourceRecord;
use pubscope_model::{Message, Timestamp};
use serde_json::Value;

const MICROS_PER_SECOND: i64 = 1_000_000;
const NANOS_PER_MICRO: i32 = 1_000;
/// An estimate of the encoded size of a message's id, publish time and field headers.
const MESSAGE_OVERHEAD_BYTES: usize = 100;

/// A row of the `messages` table. It is wire-compatible with Google's `PubsubMessage`.
#[derive(prost::Message)]
struct StoredMessage {
    #[prost(bytes = "bytes", tag = "1")]
    data: Bytes,
    #[prost(btree_map = "string, string", tag = "2")]
    attributes: BTreeMap<String, String>,
    #[prost(string, tag = "3")]
    message_id: String,
    #[prost(message, optional, tag = "4")]
    publish_time: Option<StoredTimestamp>,
    #[prost(string, tag = "5")]
    ordering_key: String,
}

/// The tags of [`StoredMessage`], and of an entry in its `attributes`.
mod tag {
    pub(super) const DATA: u32 = 1;
    pub(super) const ATTRIBUTES: u32 = 2;
    pub(super) const MESSAGE_ID: u32 = 3;
    pub(super) const PUBLISH_TIME: u32 = 4;
    pub(super) const ORDERING_KEY: u32 = 5;

    pub(super) const KEY: u32 = 1;
    pub(super) const VALUE: u32 = 2;
}

#[derive(prost::Message)]
struct StoredTimestamp {
    #[prost(int64, tag = "1")]
    seconds: i64,
    #[prost(int32, tag = "2")]
    nanos: i32,
}

impl From<Timestamp> for StoredTimestamp {
    fn from(time: Timestamp) -> Self {
        let subsecond_micros = time.as_micros().rem_euclid(MICROS_PER_SECOND) as i32;
        Self { seconds: time.as_seconds(), nanos: subsecond_micros * NANOS_PER_MICRO }
    }
}

impl From<StoredTimestamp> for Timestamp {
    fn from(time: StoredTimestamp) -> Self {
        let subsecond_micros = i64::from(time.nanos / NANOS_PER_MICRO);
        Self::from_micros(time.seconds.saturating_mul(MICROS_PER_SECOND).saturating_add(subsecond_micros))
    }
}

fn write_field_header(output: &mut Vec<u8>, tag: u32, length: usize) {
    encode_key(tag, WireType::LengthDelimited, output);
    encode_varint(length as u64, output);
}

fn write_field(output: &mut Vec<u8>, tag: u32, contents: &[u8]) {
    write_field_header(output, tag, contents.len());
    output.extend_from_slice(contents);
}

fn get_field_length(tag: u32, contents: &str) -> usize {
    key_len(tag) + encoded_len_varint(contents.len() as u64) + contents.len()
}

/// Encodes `message` as a [`StoredMessage`], with one copy of the payload. It writes from the borrowed fields, because
/// building that struct would allocate for each id, ordering key and attribute while the publisher waits.
pub(super) fn encode_message(message: &Message) -> Vec<u8> {
    let mut encoded = Vec::with_capacity(message.get_size_bytes() + MESSAGE_OVERHEAD_BYTES);
    for (key, value) in message.attributes.iter() {
        let entry_length = get_field_length(tag::KEY, key) + get_field_length(tag::VALUE, value);
        write_field_header(&mut encoded, tag::ATTRIBUTES, entry_length);
        write_field(&mut encoded, tag::KEY, key.as_bytes());
        write_field(&mut encoded, tag::VALUE, value.as_bytes());
    }
    write_field(&mut encoded, tag::MESSAGE_ID, message.message_id.as_bytes());
    if let Some(time) = message.publish_time {
        prost::encoding::message::encode(tag::PUBLISH_TIME, &StoredTimestamp::from(time), &mut encoded);
    }
    if !message.ordering_key.is_empty() {
        write_field(&mut encoded, tag::ORDERING_KEY, message.ordering_key.as_bytes());
    }
    if !message.data.is_empty() {
        write_field(&mut encoded, tag::DATA, &message.data);
    }
    encoded
}

pub(super) fn decode_message(encoded: &[u8]) -> Result<Message, prost::DecodeError> {
    let stored = StoredMessage::decode(encoded)?;
    Ok(Message {
        data: stored.data,
        attributes: stored.attributes.into_iter().collect(),
        message_id: stored.message_id,
        publish_time: stored.publish_time.map(Timestamp::from),
        ordering_key: stored.ordering_key,
    })
}

pub(super) fn encode_resource(record: &ResourceRecord) -> serde_json::Result<Vec<u8>> {
    serde_json::to_vec(record)
}

/// Drops a subscription's `bigtableConfig` if it is not an object. Format version 1 allows such a value, which has no
/// effect, but `Subscription` rejects it.
pub(super) fn decode_resource(encoded: &[u8]) -> serde_json::Result<ResourceRecord> {
    let mut record: Value = serde_json::from_slice(encoded)?;
    // A subscription is stored as `[id, settings]`.
    if let Some(Value::Object(settings)) = record.pointer_mut("/resource/subscription/1")
        && settings.get("bigtableConfig").is_some_and(|config| !config.is_object())
    {
        settings.remove("bigtableConfig");
    }
    serde_json::from_value(record)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};
    use serde_json::json;

    use super::*;

    #[test]
    fn a_message_has_the_bytes_of_format_version_1() {
        let message = Message {
            message_id: "42".into(),
            publish_time: Some(Timestamp::from_micros(300_000_002)),
            ..Message::new(vec![0x00, 0xff]).with_attribute("a", "b").with_attribute("c", "").with_ordering_key("key")
        };
        let fields: [&[u8]; 6] = [
            b"\x12\x06\x0a\x01a\x12\x01b",       // attribute a=b
            b"\x12\x05\x0a\x01c\x12\x00",        // attribute c, empty
            b"\x1a\x0242",                       // message_id
            b"\x22\x06\x08\xac\x02\x10\xd0\x0f", // publish_time: 300 s and 2,000 ns
            b"\x2a\x03key",                      // ordering_key
            b"\x0a\x02\x00\xff",                 // data
        ];
        let expected_bytes = fields.concat();
        assert_eq!(encode_message(&message), expected_bytes);
        assert_eq!(decode_message(&expected_bytes).unwrap(), message);
    }

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

        #[test]
        fn a_message_round_trips(
            data_length in prop_oneof![0..200usize, 16_300..16_400usize],
            attributes in prop::collection::vec(("[a-f]{1,200}", "\\PC{0,100}"), 0..4),
            ordering_key in "(\\PC{1,60})?",
            message_number in any::<u64>(),
            micros in 0..1i64 << 52,
        ) {
            let message = Message {
                data: vec![0xff; data_length].into(),
                attributes: attributes.into_iter().collect(),
                ordering_key,
                message_id: message_number.to_string(),
                publish_time: Some(Timestamp::from_micros(micros)),
            };
            prop_assert_eq!(decode_message(&encode_message(&message)).unwrap(), message);
        }
    }

    fn build_subscription_record(bigtable_config: Option<Value>) -> Value {
        let mut settings = json!({ "name": "projects/p/subscriptions/s", "topic": "projects/p/topics/t" });
        if let Some(config) = bigtable_config {
            settings["bigtableConfig"] = config;
        }
        json!({ "resource": { "subscription": [7, settings] }, "policy": null })
    }

    fn round_trip_record(record: &Value) -> Value {
        let decoded = decode_resource(record.to_string().as_bytes()).unwrap();
        serde_json::from_slice(&encode_resource(&decoded).unwrap()).unwrap()
    }

    #[test]
    fn a_bigtable_config_that_is_not_an_object_is_dropped() {
        for config in [json!(5), json!("x"), json!(true), json!([1])] {
            assert_eq!(round_trip_record(&build_subscription_record(Some(config))), build_subscription_record(None));
        }
    }

    #[test]
    fn a_bigtable_config_object_is_preserved() {
        let record = build_subscription_record(Some(json!({ "table": "projects/p/instances/i/tables/t" })));
        assert_eq!(round_trip_record(&record), record);
    }
}
