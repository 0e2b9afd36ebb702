//! The limits that Google documents for Pub/Sub.

use std::ops::RangeInclusive;

use crate::SignedDuration;

/// The maximum size of a message: its data, attributes and ordering key.
pub const MAX_MESSAGE_BYTES: usize = 10_000_000;
/// The maximum total size of the messages in a publish request.
pub const MAX_PUBLISH_BYTES: usize = 10_000_000;
/// The maximum number of messages in a publish request.
pub const MAX_PUBLISH_MESSAGES: usize = 1_000;
/// The maximum size of a REST request body on Google Cloud, after base64 encoding.
pub const MAX_REST_BODY_BYTES: usize = 10_485_760;

/// The maximum number of attributes on a message.
pub const MAX_ATTRIBUTE_COUNT: usize = 100;
/// The maximum size of an attribute's key.
pub const MAX_ATTRIBUTE_KEY_BYTES: usize = 256;
/// The maximum size of an attribute's value.
pub const MAX_ATTRIBUTE_VALUE_BYTES: usize = 1_024;
/// The maximum size of an ordering key.
pub const MAX_ORDERING_KEY_BYTES: usize = 1_024;

/// The maximum total size of the messages in a pull response.
pub const MAX_PULL_BYTES: usize = 10_000_000;
/// The maximum number of messages in a pull response.
pub const MAX_PULL_MESSAGES: usize = 1_000;
/// The maximum size of an `acknowledge` or `modifyAckDeadline` request.
pub const MAX_ACK_REQUEST_BYTES: usize = 524_288;
/// The maximum number of ack ids to send in an `acknowledge` or `modifyAckDeadline` request.
pub const MAX_ACK_IDS_PER_REQUEST: usize = 1_000;

/// The maximum size of a subscription's filter.
pub const MAX_FILTER_BYTES: usize = 256;
/// The maximum number of labels on a resource.
pub const MAX_LABEL_COUNT: usize = 64;
/// The maximum size of a schema's definition.
pub const MAX_SCHEMA_BYTES: usize = 300_000;
/// The maximum number of revisions of a schema.
pub const MAX_SCHEMA_REVISIONS: usize = 20;

/// The valid range of a subscription's `ackDeadlineSeconds`.
pub const ACK_DEADLINE_SECONDS: RangeInclusive<i32> = 10..=600;
/// The valid range of `deadLetterPolicy.maxDeliveryAttempts`.
pub const DELIVERY_ATTEMPTS: RangeInclusive<i32> = 5..=100;
/// The valid range of `retryPolicy.minimumBackoff` and `retryPolicy.maximumBackoff`.
pub const BACKOFF: RangeInclusive<SignedDuration> = SignedDuration::ZERO..=SignedDuration::from_seconds(600);
/// The valid range of `messageRetentionDuration`.
pub const RETENTION: RangeInclusive<SignedDuration> = SignedDuration::from_seconds(600)..=SignedDuration::from_days(31);
/// The `messageRetentionDuration` of a subscription that sets none.
pub const DEFAULT_RETENTION: SignedDuration = SignedDuration::from_days(7);
/// A snapshot expires this long after its oldest unacked message was published.
pub const SNAPSHOT_TTL: SignedDuration = SignedDuration::from_days(7);
/// A request to create a snapshot that would expire sooner than this is rejected.
pub const MIN_SNAPSHOT_TTL: SignedDuration = SignedDuration::from_seconds(3_600);
