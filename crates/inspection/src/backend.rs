//! The back ends, and what each can do.

use pubscope_model::SignedDuration;
use serde::{Deserialize, Serialize};

use crate::MetricValue;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Backend {
    Embedded,
    Emulator,
    Google,
}

/// What a back end can do, and what using it costs. Screens read this, and never test which back end they are on.
#[derive(Clone, Copy, Debug)]
pub struct Capabilities {
    /// The back end's name on screen.
    pub title: &'static str,

    /// The source of the backlog metrics, as shown on screen.
    pub backlog_source: &'static str,
    /// The source of the redelivery count, as shown on screen.
    pub redelivery_source: &'static str,
    /// The variant that every redelivery count has. Its number is unused.
    pub redelivery_certainty: MetricValue,
    /// Counts every consumer's deliveries and acks.
    pub counts_traffic: bool,
    /// Metrics come from a monitoring service: they are late, arrive separately, and each read is billed.
    pub has_external_metrics: bool,
    /// The interval between samples.
    pub resolution: SignedDuration,
    /// A latest sample older than this means that sampling has stopped.
    pub max_sample_age: SignedDuration,
    /// The charts' windows, shortest first.
    pub chart_windows: &'static [SignedDuration],
    pub default_chart_window: SignedDuration,
    pub polling: PollingPolicy,

    /// Implements `list_deliveries`, `lookup_ack_ids` and `reserve_messages`.
    pub supports_message_lookup: bool,
    /// Implements `query_history`, `get_trace` and `redeliver_message`.
    pub has_history: bool,
    /// Implements `list_requests`, `count_failed_requests` and `list_services`.
    pub has_request_log: bool,
    /// Implements `read_full_backlog`.
    pub can_read_full_backlog: bool,
    /// Implements `seek_with_undo`.
    pub has_undo_snapshots: bool,
    /// Browse, Tail and snapshots create resources that are billed, so each is confirmed first.
    pub has_billed_reads: bool,
    /// Refuses a snapshot of a subscription whose oldest message is almost 7 days old.
    pub limits_snapshot_age: bool,
    pub can_seek_ordered_to_time: bool,
    /// A seek has taken effect when its response arrives, and the metrics show it.
    pub has_synchronous_seek: bool,
    /// A pull with `returnImmediately` often returns nothing despite a backlog, so pulls have to wait.
    pub needs_blocking_pull: bool,
    /// No empty pull proves a subscription empty. A search for messages ends after receiving none for this long.
    pub pull_idle_timeout: SignedDuration,

    pub applies_filters: bool,
    pub can_dead_letter_ordered: bool,
    /// A nacked message stays ahead of the later ones with its ordering key.
    pub keeps_key_order_after_nack: bool,
    /// Runs transforms and ingestion, and signs pushes. Other back ends store those settings and ignore them.
    pub applies_all_settings: bool,

    /// Needs credentials, and checks IAM permissions.
    pub enforces_iam: bool,
    /// Clients reach it through `PUBSUB_EMULATOR_HOST`, and it accepts any project id.
    pub is_emulator_host: bool,
    /// Its messages may be real users' data. Destructive actions need the resource's id typed, the first pull is
    /// confirmed, and payloads stay out of the browser's persistent storage.
    pub holds_live_data: bool,
    /// Message ids have up to 17 digits.
    pub has_long_message_ids: bool,
}

/// How often a page sends each kind of request, and how long it waits for the response.
#[derive(Clone, Copy, Debug)]
pub struct PollingPolicy {
    /// The minimum interval between reads of the topic and subscription lists.
    pub catalog_interval: SignedDuration,
    pub catalog_timeout: SignedDuration,
    /// The interval between reads of any other resource or list.
    pub resource_interval: SignedDuration,
    /// The minimum interval between reads of the summaries.
    pub summaries_interval: SignedDuration,
    /// The pause after each read of the summaries, which also holds when scrolling requests another.
    pub summaries_cooldown: SignedDuration,
    /// Summaries older than this are drawn with their age.
    pub summaries_overdue_age: SignedDuration,
    /// The interval between reads of an open subscription's series.
    pub series_interval: SignedDuration,
    pub metrics_timeout: SignedDuration,
}

const fn convert_minutes(minutes: i64) -> SignedDuration {
    SignedDuration::from_seconds(60 * minutes)
}

const EMBEDDED: Capabilities = Capabilities {
    title: "Embedded broker",

    backlog_source: "broker counters",
    redelivery_source: "all consumers",
    redelivery_certainty: MetricValue::Exact(0),
    counts_traffic: true,
    has_external_metrics: false,
    resolution: SignedDuration::from_seconds(1),
    max_sample_age: SignedDuration::from_seconds(10),
    chart_windows: &[convert_minutes(1), convert_minutes(5), convert_minutes(15), convert_minutes(60)],
    default_chart_window: convert_minutes(5),
    polling: PollingPolicy {
        catalog_interval: SignedDuration::from_millis(1_500),
        catalog_timeout: SignedDuration::from_seconds(8),
        resource_interval: SignedDuration::from_seconds(2),
        summaries_interval: SignedDuration::from_millis(850),
        summaries_cooldown: SignedDuration::from_millis(150),
        summaries_overdue_age: SignedDuration::from_seconds(3),
        series_interval: SignedDuration::from_millis(450),
        metrics_timeout: SignedDuration::from_seconds(5),
    },

    supports_message_lookup: true,
    has_history: true,
    has_request_log: true,
    can_read_full_backlog: false,
    has_undo_snapshots: true,
    has_billed_reads: false,
    limits_snapshot_age: false,
    can_seek_ordered_to_time: true,
    has_synchronous_seek: true,
    needs_blocking_pull: false,
    pull_idle_timeout: SignedDuration::from_millis(400),

    applies_filters: true,
    can_dead_letter_ordered: true,
    keeps_key_order_after_nack: true,
    applies_all_settings: false,

    enforces_iam: false,
    is_emulator_host: true,
    holds_live_data: false,
    has_long_message_ids: false,
};

const EMULATOR: Capabilities = Capabilities {
    title: "Google's emulator",

    backlog_source: "counted by a temporary subscription",
    redelivery_source: "dashboard pulls and dead letters",
    redelivery_certainty: MetricValue::LowerBound(0),
    counts_traffic: false,
    max_sample_age: SignedDuration::from_seconds(45),

    supports_message_lookup: false,
    has_history: false,
    has_request_log: false,
    can_read_full_backlog: true,
    has_undo_snapshots: false,
    can_seek_ordered_to_time: false,

    applies_filters: false,
    can_dead_letter_ordered: false,
    keeps_key_order_after_nack: false,
    ..EMBEDDED
};

const GOOGLE: Capabilities = Capabilities {
    title: "Google Cloud",

    backlog_source: "Cloud Monitoring",
    redelivery_source: "estimate: sent − acked",
    redelivery_certainty: MetricValue::Estimated(0),
    has_external_metrics: true,
    resolution: SignedDuration::from_seconds(60),
    max_sample_age: SignedDuration::from_seconds(600),
    chart_windows: &[
        convert_minutes(60),
        convert_minutes(360),
        SignedDuration::from_days(1),
        SignedDuration::from_days(7),
    ],
    default_chart_window: convert_minutes(60),
    // Lists count against the admin quota, which the user's services share.
    polling: PollingPolicy {
        catalog_interval: SignedDuration::from_seconds(60),
        catalog_timeout: SignedDuration::from_seconds(20),
        resource_interval: SignedDuration::from_seconds(60),
        summaries_interval: SignedDuration::from_seconds(5),
        summaries_cooldown: SignedDuration::from_seconds(1),
        summaries_overdue_age: SignedDuration::from_seconds(15),
        series_interval: SignedDuration::from_seconds(5),
        metrics_timeout: SignedDuration::from_seconds(60),
    },

    supports_message_lookup: false,
    has_history: false,
    has_request_log: false,
    has_undo_snapshots: false,
    has_billed_reads: true,
    limits_snapshot_age: true,
    has_synchronous_seek: false,
    needs_blocking_pull: true,
    pull_idle_timeout: SignedDuration::from_seconds(15),

    applies_all_settings: true,

    enforces_iam: true,
    is_emulator_host: false,
    holds_live_data: true,
    has_long_message_ids: true,
    ..EMBEDDED
};

impl Backend {
    pub const fn get_capabilities(self) -> &'static Capabilities {
        match self {
            Self::Embedded => &EMBEDDED,
            Self::Emulator => &EMULATOR,
            Self::Google => &GOOGLE,
        }
    }
}

/// Describes the server that a page is connected to.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ServerInfo {
    pub backend: Backend,
    /// The host and port that the user's own services connect to.
    pub address: String,
    /// The projects known so far. The page opens the first.
    pub projects: Vec<String>,
    pub is_read_only: bool,
    /// False if the page is static files, and runs the back end's `InspectionService` itself.
    pub is_served_by_binary: bool,
}
