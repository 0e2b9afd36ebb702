//! Converting Cloud Monitoring's points to samples.

use std::collections::{BTreeMap, BTreeSet};

use futures::future::join_all;
use pubscope_client::Result;
use pubscope_client::runtime::{lock, now};
use pubscope_inspection::{Counters, MetricValue, Sample, Series, SubscriptionStats, Summaries, TimeSeries};
use pubscope_model::{
    DeliveryType, ResourceKind, ResourceName, SignedDuration, Subscription, Timestamp, get_resource_id,
};

use super::GoogleCloudBackend;
use super::monitoring::{Metric, Points, QueryRange, ReadError};

const MINUTE: SignedDuration = SignedDuration::from_seconds(60);
const SETTINGS_CACHE_TTL: SignedDuration = SignedDuration::from_seconds(300);
const SETTINGS_RETRY_INTERVAL: SignedDuration = MINUTE;
const MAX_WINDOW: SignedDuration = SignedDuration::from_days(7);
/// Each range is slightly longer than what is shown, since a redelivery estimate needs the preceding minutes.
const DETAIL_RANGE: QueryRange =
    QueryRange { window: SignedDuration::from_seconds(3_900), lag: SignedDuration::ZERO, period: MINUTE };
const SUMMARY_RANGE: QueryRange =
    QueryRange { window: SignedDuration::from_seconds(2_400), lag: SignedDuration::ZERO, period: MINUTE };
const TREND_WINDOW: SignedDuration = SignedDuration::from_seconds(1_800);
/// Messages in flight make sent and acked differ from minute to minute, so they are compared over this window.
const ESTIMATE_WINDOW_SECONDS: i64 = 300;
/// A counter's point appears at most this long after its minute. Until then, a missing point does not mean zero.
const MAX_INGESTION_DELAY_SECONDS: i64 = 240;
const COUNTER_METRICS: [Metric; 7] = [
    Metric::Published,
    Metric::Filtered,
    Metric::Sent,
    Metric::Acked,
    Metric::Expired,
    Metric::FailedPushes,
    Metric::DeadLettered,
];

/// One subscription's points over one range.
#[derive(Default)]
struct SubscriptionPoints {
    points: BTreeMap<Metric, Points>,
    /// At least one counter was read. Monitoring has no series for a counter that is zero throughout.
    has_counters: bool,
    /// At least one counter could not be read.
    has_counter_error: bool,
    is_partial: bool,
}

impl SubscriptionPoints {
    fn add_metric(&mut self, metric: Metric, points: Option<Points>, read_error: &Option<ReadError>) {
        let is_partial = *read_error == Some(ReadError::PartialData);
        self.is_partial |= is_partial;
        // An empty series in a partial response may be missing rather than zero.
        self.has_counters |= COUNTER_METRICS.contains(&metric) && (read_error.is_none() || points.is_some());
        self.has_counter_error |= COUNTER_METRICS.contains(&metric) && read_error.is_some() && !is_partial;
        if let Some(points) = points {
            self.points.insert(metric, points);
        }
    }

    fn get_value(&self, metric: Metric, time: i64) -> Option<u64> {
        self.points.get(&metric)?.get(&time).copied()
    }

    /// Estimates the redeliveries in the period that ends at `time`, as the average of sent minus acked.
    fn estimate_redeliveries(&self, time: i64, period_seconds: i64) -> f64 {
        let window_seconds = ESTIMATE_WINDOW_SECONDS.max(period_seconds);
        let sum_window = |metric| -> u64 {
            let Some(points) = self.points.get(&metric) else { return 0 };
            points.range(time - window_seconds + 1..=time).map(|(_, count)| count).sum()
        };
        let unacked_count = sum_window(Metric::Sent).saturating_sub(sum_window(Metric::Acked));
        unacked_count as f64 * period_seconds as f64 / window_seconds as f64
    }

    /// Appends the periods that end after the last sample.
    fn append_samples(&self, samples: &mut Vec<Sample>, period: SignedDuration, now: Timestamp) {
        let mut counters = samples.last().map(|last| last.stats.counters).unwrap_or_default();
        let mut redelivered = counters.redelivered as f64;
        let previous_end_time = samples.last().map_or(0, |last| last.end_time.as_seconds() + 1);
        let all_times = self.points.values().flat_map(Points::keys).copied();
        let times: BTreeSet<i64> = all_times.filter(|time| *time > previous_end_time).collect();
        let has_arrived = |time: &i64| {
            self.get_value(Metric::Sent, *time).is_some() && self.get_value(Metric::Acked, *time).is_some()
        };
        let last_arrived_time = times.iter().copied().rfind(has_arrived).unwrap_or(0);
        let counted_until = last_arrived_time.max(now.as_seconds() - MAX_INGESTION_DELAY_SECONDS);
        for time in times {
            let get_count = |metric| self.get_value(metric, time).unwrap_or(0);
            let is_counted = self.has_counters && !self.has_counter_error && time <= counted_until;
            if is_counted {
                redelivered += self.estimate_redeliveries(time, period.as_seconds());
                counters = Counters {
                    published: counters.published + get_count(Metric::Published),
                    delivered: counters.delivered + get_count(Metric::Sent),
                    acked: counters.acked + get_count(Metric::Acked),
                    nacked: counters.nacked + get_count(Metric::FailedPushes),
                    expired: counters.expired + get_count(Metric::Expired),
                    dead_lettered: counters.dead_lettered + get_count(Metric::DeadLettered),
                    redelivered: redelivered.round() as u64,
                    filtered: counters.filtered + get_count(Metric::Filtered),
                    redelivered_after_expiry: 0,
                };
            }
            let end_time = Timestamp::from_millis(time * 1_000);
            let backlog = self.get_value(Metric::Backlog, time);
            let oldest_age_seconds = self.get_value(Metric::OldestAge, time).filter(|_| backlog != Some(0));
            let stats = SubscriptionStats {
                backlog: backlog.map_or(MetricValue::Unknown, |backlog| MetricValue::new(backlog, !self.is_partial)),
                backlog_bytes: self.get_value(Metric::BacklogBytes, time),
                oldest_publish_time: oldest_age_seconds.map(|age| end_time - SignedDuration::from_seconds(age as i64)),
                leased_count: None,
                counters,
                counters_missing: !is_counted,
            };
            // The sample ends 1 ms before its period does, so that it falls in exactly one chart bucket.
            samples.push(Sample {
                start_time: end_time - period,
                end_time: end_time - SignedDuration::from_millis(1),
                stats,
            });
        }
    }
}

/// Returns the alignment period for a chart that spans `window`.
fn select_period(window: SignedDuration) -> SignedDuration {
    SignedDuration::from_seconds(match window.as_seconds() {
        ..=3_600 => 60,
        3_601..=21_600 => 300,
        21_601..=86_400 => 900,
        _ => 3_600,
    })
}

/// Returns the metrics that apply to a subscription with `settings`, each with the resource that reports it.
fn select_metrics<'a>(subscription: ResourceName<'a>, settings: &'a Subscription) -> Vec<(Metric, ResourceName<'a>)> {
    let common_metrics =
        [Metric::Backlog, Metric::BacklogBytes, Metric::OldestAge, Metric::Sent, Metric::Acked, Metric::Expired];
    let mut metrics = Vec::from(common_metrics.map(|metric| (metric, subscription)));
    if let Some(topic) = ResourceName::split(&settings.topic) {
        metrics.push((Metric::Published, topic));
    }
    if matches!(settings.get_delivery_type(), DeliveryType::Push { .. }) {
        metrics.push((Metric::FailedPushes, subscription));
    }
    if settings.dead_letter_policy.is_some() {
        metrics.push((Metric::DeadLettered, subscription));
    }
    if !settings.filter.is_empty() {
        metrics.push((Metric::Filtered, subscription));
    }
    metrics
}

impl GoogleCloudBackend {
    /// Fetches the backlog of every subscription, and the age and counters of `visible_subscriptions`.
    pub(super) async fn fetch_summaries(
        &self,
        project: &str,
        visible_subscriptions: &[String],
        include_all: bool,
        window: SignedDuration,
    ) -> Summaries {
        let ids: Vec<&str> = visible_subscriptions.iter().map(|name| get_resource_id(name)).collect();
        let mut queries = Vec::new();
        if window > SignedDuration::ZERO && !ids.is_empty() {
            for metric in [Metric::OldestAge, Metric::Sent, Metric::Acked, Metric::FailedPushes] {
                queries.push((metric, Some(&ids[..])));
            }
        }
        queries.push((Metric::Backlog, None));
        let read_metric = |(metric, ids)| async move {
            (metric, self.monitoring.read_points(project, metric, SUMMARY_RANGE, ids).await)
        };
        let mut points_by_subscription = BTreeMap::<String, SubscriptionPoints>::new();
        let mut warning = None;
        for (metric, (points_by_id, read_error)) in join_all(queries.into_iter().map(read_metric)).await {
            for (id, points) in points_by_id.into_iter().filter(|(id, _)| include_all || ids.contains(&id.as_str())) {
                points_by_subscription.entry(id).or_default().add_metric(metric, Some(points), &read_error);
            }
            // A counter that could not be read must not be reported as 0.
            for id in &ids {
                points_by_subscription.entry((*id).into()).or_default().add_metric(metric, None, &read_error);
            }
            warning = read_error.map(ReadError::format_warning).or(warning);
        }
        let server_time = self.pubsub.get_server_time();
        let summarize = |(id, subscription_points): (String, SubscriptionPoints)| {
            let mut series = Series { full_refresh_resolution: Some(MINUTE), ..Series::default() };
            subscription_points.append_samples(&mut series.samples, MINUTE, server_time);
            let mut time_series = TimeSeries::default();
            time_series.merge(&series);
            let name = ResourceKind::Subscription.format_name(project, &id);
            if ids.contains(&id.as_str()) {
                let end_time = time_series.get_latest_sample()?.end_time;
                time_series.get_summary_with_trends(&name, MINUTE, end_time, TREND_WINDOW)
            } else {
                time_series.get_summary(&name, MINUTE)
            }
        };
        let subscriptions = points_by_subscription.into_iter().filter_map(summarize).collect();
        Summaries { now: server_time, subscriptions, warning }
    }

    /// Returns the subscription's settings, which determine its metrics, from the cache if they have not expired.
    async fn fetch_settings(&self, name: &str) -> Option<Subscription> {
        let cache_entry = lock(&self.settings_cache).get(name).cloned();
        if let Some((fetch_time, settings)) = cache_entry {
            let cache_ttl = if settings.is_some() { SETTINGS_CACHE_TTL } else { SETTINGS_RETRY_INTERVAL };
            if now() - fetch_time < cache_ttl {
                return settings;
            }
        }
        let settings = self.pubsub.get::<Subscription>(name).await.ok();
        lock(&self.settings_cache).insert(name.into(), (now(), settings.clone()));
        settings
    }

    pub(super) async fn fetch_series(&self, name: &str, window: SignedDuration) -> Result<Series> {
        let subscription = ResourceName::parse(ResourceKind::Subscription, name)?;
        let settings = self.fetch_settings(name).await.unwrap_or_default();
        let requested_metrics = select_metrics(subscription, &settings);
        let period = select_period(window);
        let mut ranges = Vec::new();
        if period > MINUTE {
            ranges.push(QueryRange { window: window.min(MAX_WINDOW), lag: DETAIL_RANGE.window, period });
        }
        // The last hour is always read by the minute, since a coarse point would misstate the latest value and its age.
        ranges.push(DETAIL_RANGE);
        let mut series = Series { full_refresh_resolution: Some(period), ..Series::default() };
        for range in ranges {
            let read_metric = |(metric, resource): (Metric, ResourceName)| {
                let project = resource.project.to_owned();
                let id = resource.id.to_owned();
                async move { (metric, self.monitoring.read_points(&project, metric, range, Some(&[&id])).await) }
            };
            let reads: Vec<_> = requested_metrics.iter().copied().map(read_metric).collect();
            let mut subscription_points = SubscriptionPoints::default();
            for (metric, (points_by_id, read_error)) in join_all(reads).await {
                subscription_points.add_metric(metric, points_by_id.into_values().next(), &read_error);
                series.warning = series.warning.or(read_error.map(ReadError::format_warning));
            }
            series.now = self.pubsub.get_server_time();
            subscription_points.append_samples(&mut series.samples, range.period, series.now);
        }
        if series.samples.is_empty() {
            series.warning.get_or_insert(
                "Cloud Monitoring has no data for this subscription. A new one takes a few minutes to appear.".into(),
            );
        }
        Ok(series)
    }
}
