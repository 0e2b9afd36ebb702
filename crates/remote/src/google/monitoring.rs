//! Reading Cloud Monitoring. Each series returned is billed, so none is read twice within a minute.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use bytes::Bytes;
use pubscope_client::runtime::{lock, now};
use pubscope_client::{Client, Error, Result};
use pubscope_model::{Attributes, Code, SignedDuration, Timestamp, route};
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::errors::format_error;

const REQUEST_TIMEOUT: SignedDuration = SignedDuration::from_seconds(50);
/// Points are cached for their alignment period, up to this limit.
const MAX_CACHE_TTL: SignedDuration = SignedDuration::from_seconds(300);
/// The cache key that stands for every resource in the project.
const ALL_IDS: &str = "";
/// `one_of` accepts at most 100 strings, and a filter at most 2,048 characters.
const MAX_IDS_PER_FILTER: usize = 100;
const MAX_ID_BYTES_PER_FILTER: usize = 1_600;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Metric {
    Backlog,
    BacklogBytes,
    OldestAge,
    Published,
    Sent,
    Acked,
    Filtered,
    Expired,
    FailedPushes,
    DeadLettered,
}

struct MetricQuery {
    /// Without the prefix `pubsub.googleapis.com/`.
    metric_type: &'static str,
    aligner: &'static str,
    reducer: &'static str,
    /// Appended to the filter.
    condition: &'static str,
}

impl Metric {
    fn get_query(self) -> MetricQuery {
        let gauge = |metric_type, reducer| MetricQuery { metric_type, aligner: "ALIGN_MAX", reducer, condition: "" };
        let counter = |metric_type, condition| MetricQuery {
            metric_type,
            aligner: "ALIGN_SUM",
            reducer: "REDUCE_SUM",
            condition,
        };
        match self {
            Self::Backlog => gauge("subscription/num_unacked_messages_by_region", "REDUCE_SUM"),
            Self::BacklogBytes => gauge("subscription/unacked_bytes_by_region", "REDUCE_SUM"),
            Self::OldestAge => gauge("subscription/oldest_unacked_message_age_by_region", "REDUCE_MAX"),
            Self::Published => counter("topic/message_sizes", ""),
            Self::Sent => counter("subscription/sent_message_count", ""),
            Self::Acked => counter("subscription/ack_message_count", r#" AND metric.labels.delivery_type!="filter""#),
            Self::Filtered => counter("subscription/ack_message_count", r#" AND metric.labels.delivery_type="filter""#),
            Self::Expired => counter("subscription/expired_ack_deadlines_count", ""),
            Self::FailedPushes => {
                counter("subscription/push_request_count", r#" AND metric.labels.response_class!="ack""#)
            }
            Self::DeadLettered => {
                counter("subscription/dead_letter_message_count", r#" AND metric.labels.response_code="success""#)
            }
        }
    }

    fn get_resource_type(self) -> &'static str {
        if self == Self::Published { "topic" } else { "subscription" }
    }
}

/// The interval from `now - window` to `now - lag`, with one point every `period`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct QueryRange {
    pub window: SignedDuration,
    pub lag: SignedDuration,
    pub period: SignedDuration,
}

/// Why the points of a read may be missing or too low.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum ReadError {
    PartialData,
    /// The request failed.
    Failed {
        error_message: String,
    },
}

impl ReadError {
    pub(super) fn format_warning(self) -> String {
        match self {
            Self::PartialData => "Cloud Monitoring gave partial data, so the metrics may be too low.".into(),
            Self::Failed { error_message } => error_message,
        }
    }
}

/// Values by the end of their period, in seconds.
pub(super) type Points = BTreeMap<i64, u64>;

#[derive(Default)]
struct CacheEntry {
    /// When each id, or `ALL_IDS`, was last fetched.
    fetch_times: BTreeMap<String, Timestamp>,
    points: BTreeMap<String, Points>,
    /// The error of each id's latest fetch.
    errors: BTreeMap<String, ReadError>,
}

type SharedCacheEntry = Arc<futures::lock::Mutex<CacheEntry>>;

pub(super) struct Monitoring {
    client: Client,
    /// By project id, metric and range.
    cache: Mutex<BTreeMap<(String, Metric, QueryRange), SharedCacheEntry>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ListTimeSeriesResponse {
    time_series: Vec<MonitoringSeries>,
    next_page_token: String,
    execution_errors: Vec<IgnoredAny>,
    unreachable: Vec<IgnoredAny>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct MonitoringSeries {
    resource: MonitoredResource,
    points: Vec<Point>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Point {
    interval: TimeInterval,
    value: TypedValue,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct MonitoredResource {
    labels: Attributes,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct TimeInterval {
    end_time: Timestamp,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct TypedValue {
    int64_value: String,
    distribution_value: Option<Distribution>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Distribution {
    count: String,
}

impl Point {
    /// Returns the end time in seconds, rounded to the nearest minute, and the value.
    fn into_entry(self) -> (i64, u64) {
        let end_seconds = (self.interval.end_time.as_seconds() + 30) / 60 * 60;
        let value = self.value.distribution_value.map_or(self.value.int64_value, |distribution| distribution.count);
        (end_seconds, value.parse().unwrap_or(0))
    }
}

/// Returns how many of the leading `ids` fit in one filter, at least 1.
fn get_filter_id_count(ids: &[&str]) -> usize {
    let mut byte_count = 0;
    let fits_in_filter = |id: &&&str| {
        // Two quotes and a comma.
        byte_count += id.len() + 3;
        byte_count < MAX_ID_BYTES_PER_FILTER
    };
    ids.iter().take(MAX_IDS_PER_FILTER).take_while(fits_in_filter).count().max(1)
}

fn build_filter(project: &str, metric: Metric, ids: Option<&[&str]>) -> String {
    let MetricQuery { metric_type, condition, .. } = metric.get_query();
    let resource_type = metric.get_resource_type();
    let quote = |text: &str| serde_json::Value::from(text).to_string();
    let mut filter = format!(r#"metric.type="pubsub.googleapis.com/{metric_type}""#);
    filter += &format!(r#" AND resource.type="pubsub_{resource_type}"{condition}"#);
    if let Some(ids) = ids {
        let quoted_ids: Vec<String> = ids.iter().copied().map(quote).collect();
        filter += &format!(" AND resource.labels.{resource_type}_id=one_of({})", quoted_ids.join(","));
    }
    // A metrics scope also includes other projects, whose series would be billed too.
    format!("{filter} AND project={}", quote(project))
}

fn format_read_error(error: &Error) -> String {
    let has_other_reason = match error {
        Error::Status(status) => status.info.as_ref().is_some_and(|info| info.reason != "IAM_PERMISSION_DENIED"),
        _ => false,
    };
    match error.code() {
        Code::PermissionDenied if !has_other_reason => {
            "Cloud Monitoring refused: the metrics need monitoring.timeSeries.list, which roles/monitoring.viewer has."
                .into()
        }
        _ => format!("Cloud Monitoring: {}", format_error(error)),
    }
}

impl Monitoring {
    pub(super) fn new(client: Client) -> Self {
        Self { client: client.with_timeout(REQUEST_TIMEOUT), cache: Mutex::default() }
    }

    /// Returns the points of `ids`, or of the whole project if `ids` is `None`, and the first error if there was one.
    /// After a failure the cached points are returned, and their timestamps show their age.
    pub(super) async fn read_points(
        &self,
        project: &str,
        metric: Metric,
        range: QueryRange,
        ids: Option<&[&str]>,
    ) -> (BTreeMap<String, Points>, Option<ReadError>) {
        let cache_entry = lock(&self.cache).entry((project.into(), metric, range)).or_default().clone();
        let cache_entry = &mut *cache_entry.lock().await;
        let start_time = now();
        let cache_ttl = range.period.min(MAX_CACHE_TTL);
        cache_entry.fetch_times.retain(|_, fetch_time| start_time - *fetch_time < cache_ttl);
        let cache_keys = ids.unwrap_or(&[ALL_IDS]);
        let mut stale_ids = cache_keys.to_vec();
        stale_ids.retain(|id| !cache_entry.fetch_times.contains_key(*id));
        while !stale_ids.is_empty() {
            let id_count = get_filter_id_count(&stale_ids);
            let batch: Vec<&str> = stale_ids.drain(..id_count).collect();
            let read_error = match self.fetch_points(project, metric, range, ids.map(|_| &batch[..])).await {
                Ok((points, is_partial)) => {
                    cache_entry.points.retain(|id, _| ids.is_some() && !batch.contains(&id.as_str()));
                    cache_entry.points.extend(points);
                    is_partial.then_some(ReadError::PartialData)
                }
                Err(error) => Some(ReadError::Failed { error_message: format_read_error(&error) }),
            };
            for id in batch {
                cache_entry.fetch_times.insert(id.into(), start_time);
                match &read_error {
                    Some(read_error) => cache_entry.errors.insert(id.into(), read_error.clone()),
                    None => cache_entry.errors.remove(id),
                };
            }
        }
        let requested_points =
            cache_entry.points.iter().filter(|(id, _)| ids.is_none_or(|ids| ids.contains(&id.as_str())));
        let points = requested_points.map(|(id, points)| (id.clone(), points.clone())).collect();
        let read_error = cache_keys.iter().find_map(|id| cache_entry.errors.get(*id)).cloned();
        (points, read_error)
    }

    /// Returns the points by resource id, and whether the data is partial.
    async fn fetch_points(
        &self,
        project: &str,
        metric: Metric,
        range: QueryRange,
        ids: Option<&[&str]>,
    ) -> Result<(BTreeMap<String, Points>, bool)> {
        let MetricQuery { aligner, reducer, .. } = metric.get_query();
        let id_label = format!("{}_id", metric.get_resource_type());
        // Periods count back from the end, so an end on a whole minute gives every metric the same times.
        let end_time = Timestamp::from_millis(self.client.get_server_time().as_seconds() / 60 * 60_000);
        let query = [
            ("filter", build_filter(project, metric, ids)),
            ("interval.startTime", (end_time - range.window).to_string()),
            ("interval.endTime", (end_time - range.lag).to_string()),
            ("aggregation.alignmentPeriod", range.period.to_string()),
            ("aggregation.perSeriesAligner", aligner.into()),
            ("aggregation.crossSeriesReducer", reducer.into()),
            ("aggregation.groupByFields", "resource.labels.project_id".into()),
            ("aggregation.groupByFields", format!("resource.labels.{id_label}")),
        ];
        let query: String =
            query.iter().map(|(name, value)| format!("&{name}={}", route::percent_encode(value))).collect();
        let first_page_path = format!("/v3/projects/{}/timeSeries?view=FULL{query}", route::percent_encode(project));
        let mut path = first_page_path.clone();
        let mut points_by_id = BTreeMap::<String, Points>::new();
        let mut is_partial = false;
        loop {
            let body = self.client.send_json_request("GET", &path, Bytes::new()).await?;
            let response: ListTimeSeriesResponse = self.client.parse_response(&body)?;
            is_partial |= !response.execution_errors.is_empty() || !response.unreachable.is_empty();
            for series in response.time_series {
                let Some(id) = series.resource.labels.get(&id_label) else { continue };
                let points = series.points.into_iter().map(Point::into_entry);
                points_by_id.entry(id.into()).or_default().extend(points);
            }
            if response.next_page_token.is_empty() {
                return Ok((points_by_id, is_partial));
            }
            path = format!("{first_page_path}&pageToken={}", route::percent_encode(&response.next_page_token));
        }
    }
}
