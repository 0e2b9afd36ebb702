//! A subscription's metrics, each with its accuracy.

use pubscope_model::{SignedDuration, Timestamp, is_default};
use serde::{Deserialize, Serialize};

/// A metric's value and its accuracy.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum MetricValue {
    Exact(u64),
    LowerBound(u64),
    Estimated(u64),
    #[default]
    Unknown,
}

impl MetricValue {
    /// Returns `Exact` if `is_exact`, and otherwise `LowerBound`.
    pub fn new(value: u64, is_exact: bool) -> Self {
        if is_exact { Self::Exact(value) } else { Self::LowerBound(value) }
    }

    pub fn get_value(self) -> Option<u64> {
        match self {
            Self::Exact(value) | Self::LowerBound(value) | Self::Estimated(value) => Some(value),
            Self::Unknown => None,
        }
    }

    /// Returns the value unless it is a lower bound, which a chart line would misrepresent as the actual value.
    pub fn get_plottable_value(self) -> Option<u64> {
        match self {
            Self::Exact(value) | Self::Estimated(value) => Some(value),
            Self::LowerBound(_) | Self::Unknown => None,
        }
    }

    /// Returns `value` with the same accuracy as `self`.
    pub fn with_value(self, value: u64) -> Self {
        match self {
            Self::Exact(_) => Self::Exact(value),
            Self::LowerBound(_) => Self::LowerBound(value),
            Self::Estimated(_) => Self::Estimated(value),
            Self::Unknown => Self::Unknown,
        }
    }
}

macro_rules! define_counters {
    ($($(#[$doc:meta])* $field:ident,)*) => {
        /// Totals since a subscription was first observed. A back end that does not observe all traffic counts only
        /// `redelivered` and `dead_lettered`, as lower bounds.
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
        #[serde(default, rename_all = "camelCase")]
        pub struct Counters {
            $($(#[$doc])* #[serde(skip_serializing_if = "is_default")] pub $field: u64,)*
        }

        impl Counters {
            pub(crate) const COUNT: usize = [$(stringify!($field)),*].len();

            pub(crate) fn to_array(self) -> [u64; Self::COUNT] {
                [$(self.$field),*]
            }

            pub(crate) fn from_array([$($field),*]: [u64; Self::COUNT]) -> Self {
                Self { $($field),* }
            }

            /// Returns the increase of each counter since `earlier`, or 0 where it decreased.
            pub fn get_increase_since(&self, earlier: &Self) -> Self {
                Self { $($field: self.$field.saturating_sub(earlier.$field),)* }
            }
        }
    };
}

define_counters! {
    published,
    /// Published, but dropped by the subscription's filter.
    filtered,
    delivered,
    acked,
    /// Failed pushes count as nacks.
    nacked,
    expired,
    redelivered,
    /// The part of `redelivered` that followed an expired ack deadline.
    redelivered_after_expiry,
    dead_lettered,
}

/// A subscription's state at one moment.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SubscriptionStats {
    /// The number of unacked messages, leased or not. `backlog_bytes` and `oldest_publish_time` have the same accuracy.
    pub backlog: MetricValue,
    pub backlog_bytes: Option<u64>,
    /// The publish time of the oldest unacked message, or of any unacked message if `backlog` is unknown.
    pub oldest_publish_time: Option<Timestamp>,
    pub leased_count: Option<u64>,
    pub counters: Counters,
    /// Whether the counters are unknown for this time. If so, `counters` repeats the last known values.
    #[serde(default, skip_serializing_if = "is_default")]
    pub counters_missing: bool,
}

impl SubscriptionStats {
    /// Returns whether `backlog` or `oldest_publish_time` is known.
    pub fn describes_backlog(&self) -> bool {
        self.backlog != MetricValue::Unknown || self.oldest_publish_time.is_some()
    }
}

/// The stats that applied from `start_time` to `end_time`. Time that no sample covers is a gap.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Sample {
    pub start_time: Timestamp,
    pub end_time: Timestamp,
    pub stats: SubscriptionStats,
}

impl Sample {
    /// Returns the age of the oldest unacked message at `time`, in seconds; 0 if the backlog is empty.
    pub fn get_oldest_age(&self, time: Timestamp) -> MetricValue {
        let get_age = |oldest: Timestamp| (time - oldest).as_seconds().max(0).unsigned_abs();
        match (self.stats.oldest_publish_time, self.stats.backlog) {
            (Some(oldest), MetricValue::Unknown) => MetricValue::LowerBound(get_age(oldest)),
            (Some(oldest), backlog) => backlog.with_value(get_age(oldest)),
            (None, backlog) if backlog.get_value() == Some(0) => backlog,
            _ => MetricValue::Unknown,
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Summaries {
    pub now: Timestamp,
    /// Omits the subscriptions that have no sample yet.
    pub subscriptions: Vec<Summary>,
    /// Why metrics are missing.
    pub warning: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Summary {
    pub name: String,
    pub latest: Sample,
    pub recent: WindowDelta,
    /// Evenly spaced over the window; `None` is a gap.
    #[serde(default, skip_serializing_if = "is_default")]
    pub backlog_trend: Vec<Option<u64>>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub redelivery_trend: Vec<Option<u64>>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub consumer_stats: ConsumerStats,
}

/// The changes during the `seconds` that end with the latest sample.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct WindowDelta {
    pub seconds: u32,
    /// `None` where the counters are not known.
    pub counter_deltas: Option<Counters>,
    /// The change in the backlog. `None` unless it is exact at both ends of the window.
    pub backlog_delta: Option<i64>,
}

impl WindowDelta {
    /// Returns `count` per second of this window.
    pub fn get_rate(&self, count: u64) -> f64 {
        count as f64 / f64::from(self.seconds.max(1))
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Series {
    pub now: Timestamp,
    /// When counting began. A different value means that the counters were reset to 0.
    pub start_time: Timestamp,
    pub samples: Vec<Sample>,
    /// Set if this series replaces all earlier ones: the interval between its oldest samples.
    pub full_refresh_resolution: Option<SignedDuration>,
    /// Why the latest metric is not exact, and how to make it exact.
    pub warning: Option<String>,
    pub consumer_stats: ConsumerStats,
    /// At some time during this request, no message that was published before this had a lease.
    pub min_leased_publish_time: Option<Timestamp>,
}

/// The stats that only the embedded broker can observe. A [`Summary`] omits `latency`, the consumers,
/// `correlated_attribute` and `discarded_count`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ConsumerStats {
    /// The p50 and p99 of the time from publish to ack, over the latest 1,000 acks of the last five minutes.
    #[serde(skip_serializing_if = "is_default")]
    pub latency: Option<(SignedDuration, SignedDuration)>,
    /// The number of consumers that have a stream open, or that pulled in the last minute.
    #[serde(skip_serializing_if = "is_default")]
    pub consumer_count: usize,
    /// The names of the first few of those consumers.
    #[serde(skip_serializing_if = "is_default")]
    pub consumers: Vec<String>,
    /// When a consumer last requested messages, whether or not it received any.
    #[serde(skip_serializing_if = "is_default")]
    pub last_pull_time: Option<Timestamp>,
    #[serde(skip_serializing_if = "is_default")]
    pub stuck_message: Option<StuckMessage>,
    /// How many messages the topic discarded because it had no subscription.
    #[serde(skip_serializing_if = "is_default")]
    pub discarded_count: u64,
    /// The longest time from delivery to ack, among the last minute's acks that came after their lease expired.
    #[serde(skip_serializing_if = "is_default")]
    pub slowest_late_ack: Option<SignedDuration>,
    #[serde(skip_serializing_if = "is_default")]
    pub correlated_attribute: Option<CorrelatedAttribute>,
    #[serde(skip_serializing_if = "is_default")]
    pub blocked_key: Option<BlockedKey>,
    #[serde(skip_serializing_if = "is_default")]
    pub last_push_result: Option<PushOrExportResult>,
}

/// An attribute value that redelivered messages share, and that most other messages lack.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct CorrelatedAttribute {
    pub key: String,
    pub value: String,
    pub percent: u32,
}

/// The oldest message that fails repeatedly, or that one consumer has leased for many ack deadlines.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct StuckMessage {
    pub message_id: String,
    pub cause: StuckCause,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum StuckCause {
    RepeatedFailures { failure_count: u32 },
    LongLease { lease_start: Timestamp, consumer: String },
}

/// An ordering key whose first message fails repeatedly.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct BlockedKey {
    pub key: String,
    pub message_id: String,
    pub blocked_message_count: u64,
}

/// The result of the latest push or export.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PushOrExportResult {
    pub time: Timestamp,
    pub status: Option<u16>,
    pub error: Option<String>,
}
