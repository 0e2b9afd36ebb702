//! An hour of one subscription's samples. A sample is added only on a change, and old ones are downsampled.

mod packed;

use std::collections::VecDeque;

pub use self::packed::PackedTimeSeries;
use pubscope_model::{SignedDuration, Timestamp};

use crate::{ConsumerStats, Counters, MetricValue, Sample, Series, SubscriptionStats, Summary, WindowDelta};

/// How long samples are kept: an hour, plus a margin for a window that ends before the present.
const RETENTION: SignedDuration = SignedDuration::from_seconds(3_720);
/// Samples up to this age are a second apart. Older ones are `DOWNSAMPLED_RESOLUTION_SECONDS` apart.
const FULL_RESOLUTION_RETENTION: SignedDuration = SignedDuration::from_seconds(960);
/// The longest window that fits in `FULL_RESOLUTION_RETENTION` with a margin.
const MAX_FULL_RESOLUTION_WINDOW: SignedDuration = SignedDuration::from_seconds(900);
const DOWNSAMPLED_RESOLUTION_SECONDS: i64 = 10;
const DOWNSAMPLE_INTERVAL: SignedDuration = SignedDuration::from_seconds(60);
/// Rates and diagnoses cover this duration, or `MIN_RECENT_INTERVALS` sampling intervals if that is longer.
const MIN_RECENT_WINDOW: SignedDuration = SignedDuration::from_seconds(30);
const MIN_RECENT_INTERVALS: i64 = 10;
/// How many of the latest samples [`TimeSeries::find_last_sample`] searches.
const MAX_LOOKBACK_SAMPLES: usize = 10;
const MAX_TREND_POINTS: i64 = 40;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct TimeSeries {
    start_time: Timestamp,
    last_downsample_time: Timestamp,
    samples: VecDeque<Sample>,
}

impl TimeSeries {
    /// The sampling interval on a back end that can be sampled at any time.
    pub const MIN_RESOLUTION: SignedDuration = SignedDuration::from_seconds(1);

    pub fn new(now: Timestamp) -> Self {
        Self { start_time: now, last_downsample_time: now, samples: VecDeque::new() }
    }

    pub fn get_start_time(&self) -> Timestamp {
        self.start_time
    }

    /// Returns the duration at whose multiples the counters are exact, throughout a recent window of length `window`.
    pub fn get_alignment(window: SignedDuration) -> SignedDuration {
        if window <= MAX_FULL_RESOLUTION_WINDOW {
            Self::MIN_RESOLUTION
        } else {
            SignedDuration::from_seconds(DOWNSAMPLED_RESOLUTION_SECONDS)
        }
    }

    pub fn get_latest_sample(&self) -> Option<&Sample> {
        self.samples.back()
    }

    /// Returns the latest recent sample that satisfies `predicate`. Cloud Monitoring's metrics arrive at different
    /// times, so the last sample may lack some.
    pub fn find_last_sample(&self, predicate: fn(&SubscriptionStats) -> bool) -> Option<&Sample> {
        self.samples.iter().rev().take(MAX_LOOKBACK_SAMPLES).find(|sample| predicate(&sample.stats))
    }

    /// Extends the latest sample to `now`. Without this call, the time until the next sample is a gap.
    pub fn extend_last_sample(&mut self, now: Timestamp) {
        if let Some(last) = self.samples.back_mut() {
            last.end_time = last.end_time.max(now);
        }
    }

    /// Records `stats` at `now`. They replace a sample that started in the same second.
    pub fn record(&mut self, now: Timestamp, stats: SubscriptionStats) {
        // The first sample is the baseline for the counters, so a change in the same second must not replace it.
        let is_baseline = |first: &Sample| first.start_time < now && first.stats.counters != stats.counters;
        let must_keep_last = self.samples.len() == 1 && self.samples.back().is_some_and(is_baseline);
        match self.samples.back_mut() {
            Some(last) if last.end_time >= now && last.stats == stats => {}
            Some(last) if last.start_time.as_seconds() >= now.as_seconds() && !must_keep_last => {
                last.end_time = last.end_time.max(now);
                last.stats = stats;
            }
            _ => self.samples.push_back(Sample { start_time: now, end_time: now, stats }),
        }
        self.downsample(now);
    }

    fn downsample(&mut self, now: Timestamp) {
        if now - self.last_downsample_time < DOWNSAMPLE_INTERVAL {
            return;
        }
        self.last_downsample_time = now;
        // One sample older than `RETENTION` is kept as the baseline for the counters.
        while self.samples.get(1).is_some_and(|second| second.start_time < now - RETENTION) {
            self.samples.pop_front();
        }
        let mut samples: Vec<Sample> = std::mem::take(&mut self.samples).into();
        samples.dedup_by(|later, earlier| {
            let is_same_bucket = later.start_time.as_seconds() / DOWNSAMPLED_RESOLUTION_SECONDS
                == earlier.start_time.as_seconds() / DOWNSAMPLED_RESOLUTION_SECONDS;
            let should_merge = is_same_bucket
                && later.start_time < now - FULL_RESOLUTION_RETENTION
                && earlier.end_time >= later.start_time;
            if should_merge {
                earlier.end_time = later.end_time;
                earlier.stats = later.stats;
            }
            should_merge
        });
        self.samples = samples.into();
    }

    /// Returns the samples that end at or after `since`, as input for [`TimeSeries::merge`].
    pub fn get_series(&self, now: Timestamp, since: Timestamp) -> Series {
        let start_index = self.samples.partition_point(|sample| sample.end_time < since);
        let samples = self.samples.range(start_index..).copied().collect();
        Series { now, start_time: self.start_time, samples, ..Series::default() }
    }

    /// Merges in the newer samples of `series`. If its `start_time` differs, discards the existing samples and returns
    /// false.
    pub fn merge(&mut self, series: &Series) -> bool {
        let is_same_series = self.start_time == series.start_time;
        if series.full_refresh_resolution.is_some() {
            *self = Self { samples: series.samples.iter().copied().collect(), ..Self::new(series.start_time) };
            return is_same_series;
        }
        if !is_same_series {
            *self = Self::new(series.start_time);
        }
        if let Some(first) = series.samples.first() {
            let kept_count = self.samples.partition_point(|sample| sample.start_time < first.start_time);
            self.samples.truncate(kept_count);
            self.samples.extend(&series.samples);
        }
        self.downsample(series.now);
        is_same_series
    }

    /// Iterates over the samples that overlap `from..=to`.
    pub fn iter_samples_between(&self, from: Timestamp, to: Timestamp) -> impl DoubleEndedIterator<Item = &Sample> {
        let start_index = self.samples.partition_point(|sample| sample.end_time < from);
        let end_index = self.samples.partition_point(|sample| sample.start_time <= to);
        self.samples.range(start_index.min(end_index)..end_index)
    }

    /// Returns the last sample that starts at or before `time`.
    fn find_sample_at(&self, time: Timestamp) -> Option<&Sample> {
        let sample_count = self.samples.partition_point(|sample| sample.start_time <= time);
        self.samples.get(sample_count.checked_sub(1)?)
    }

    /// Returns the increase of the counters after `from`, up to and including `to`.
    fn get_counter_deltas_after(&self, from: Timestamp, to: Timestamp) -> Counters {
        let get_counters_at = |time| self.find_sample_at(time).map(|sample| sample.stats.counters).unwrap_or_default();
        get_counters_at(to).get_increase_since(&get_counters_at(from))
    }

    /// Returns the increase of the counters in `start..end`.
    pub fn get_counter_deltas(&self, start: Timestamp, end: Timestamp) -> Counters {
        let get_counters_before = |time| {
            let sample_count = self.samples.partition_point(|sample| sample.start_time < time);
            let last_index = sample_count.checked_sub(1);
            last_index.map(|index| self.samples[index].stats.counters).unwrap_or_default()
        };
        get_counters_before(end).get_increase_since(&get_counters_before(start))
    }

    fn get_window_delta(&self, latest: &Sample, window: SignedDuration) -> WindowDelta {
        let from = latest.end_time - window;
        let earlier = self.find_sample_at(from).or(self.samples.front()).unwrap_or(latest);
        let backlog_delta = match (earlier.stats.backlog, latest.stats.backlog) {
            (MetricValue::Exact(old_count), MetricValue::Exact(new_count)) => Some(new_count as i64 - old_count as i64),
            _ => None,
        };
        let start_time = if earlier.end_time < from { earlier.end_time } else { from.max(earlier.start_time) };
        let duration = latest.end_time - start_time;
        let last_with_counters = self.find_last_sample(|stats| !stats.counters_missing);
        let counter_deltas = last_with_counters
            .filter(|sample| sample.end_time > from)
            .map(|sample| self.get_counter_deltas_after(sample.end_time - duration, sample.end_time));
        WindowDelta { seconds: duration.as_seconds() as u32, counter_deltas, backlog_delta }
    }

    /// Returns the latest sample and the recent changes. `resolution` is the sampling interval.
    pub fn get_summary(&self, name: &str, resolution: SignedDuration) -> Option<Summary> {
        let latest = self.find_last_sample(SubscriptionStats::describes_backlog).or(self.get_latest_sample())?;
        let recent_window = MIN_RECENT_WINDOW.max(resolution.saturating_mul(MIN_RECENT_INTERVALS));
        Some(Summary {
            name: name.into(),
            latest: *latest,
            recent: self.get_window_delta(latest, recent_window),
            backlog_trend: Vec::new(),
            redelivery_trend: Vec::new(),
            consumer_stats: ConsumerStats::default(),
        })
    }

    /// Returns a summary with trends over `window`, or over all samples if they cover less.
    pub fn get_summary_with_trends(
        &self,
        name: &str,
        resolution: SignedDuration,
        now: Timestamp,
        window: SignedDuration,
    ) -> Option<Summary> {
        let recorded_duration = now - self.samples.front()?.start_time;
        let window_seconds = window.min(recorded_duration).as_seconds().max(MAX_TREND_POINTS);
        // The step is a multiple of `resolution`. Otherwise the trend of a constant rate would oscillate.
        let intervals_per_step = (window_seconds - 1) / (MAX_TREND_POINTS * resolution.as_seconds()) + 1;
        let step = resolution.saturating_mul(intervals_per_step);
        let point_count = (window_seconds - 1) / step.as_seconds() + 1;
        let buckets = (0..point_count)
            .rev()
            .map(|steps_ago| (now - step.saturating_mul(steps_ago + 1), now - step.saturating_mul(steps_ago)));
        let get_peak_backlog = |(from, to)| {
            self.iter_samples_between(from, to).filter_map(|sample| sample.stats.backlog.get_plottable_value()).max()
        };
        let count_redeliveries = |(from, to)| {
            let has_counters = self.iter_samples_between(from, to).any(|sample| !sample.stats.counters_missing);
            has_counters.then(|| self.get_counter_deltas_after(from, to).redelivered)
        };
        Some(Summary {
            backlog_trend: buckets.clone().map(get_peak_backlog).collect(),
            redelivery_trend: buckets.map(count_redeliveries).collect(),
            ..self.get_summary(name, resolution)?
        })
    }
}
