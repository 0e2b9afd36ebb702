//! The interval that a subscription's charts and tiles cover, and the totals over it.

use pubscope_formats::format;
use pubscope_inspection::{Capabilities, Counters, TimeSeries};
use pubscope_model::{SignedDuration, Timestamp};

/// A total whose latest sample is older than this shows its age.
const MAX_UNLABELED_AGE: SignedDuration = SignedDuration::from_seconds(4);

/// Charts and tiles share one, so that they agree.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct TimeWindow {
    pub start: Timestamp,
    pub end: Timestamp,
    /// The length that the user selected. The window is at least this long.
    pub length: SignedDuration,
    /// `start` is a multiple of this, and so must each step of a chart be.
    pub alignment: SignedDuration,
    stale_after: SignedDuration,
}

/// A counter's increase in the part of a window that was observed.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct CounterTotal {
    pub count: u64,
    pub observed_duration: SignedDuration,
    /// How long ago the observation ended.
    pub age: SignedDuration,
}

pub fn round_down(time: Timestamp, multiple: SignedDuration) -> Timestamp {
    let seconds = multiple.as_seconds().max(1);
    Timestamp::from_millis(time.as_seconds().div_euclid(seconds) * seconds * 1_000)
}

impl TimeWindow {
    /// The window reaches back `length` from the latest counters in `time_series`, which lag behind `now`.
    pub fn new(time_series: &TimeSeries, length: SignedDuration, now: Timestamp, capabilities: &Capabilities) -> Self {
        let end = time_series.get_latest_sample().map_or(now, |latest| latest.end_time.max(now));
        let last_counted_time =
            time_series.find_last_sample(|stats| !stats.counters_missing).map_or(end, |sample| sample.end_time);
        let alignment = TimeSeries::get_alignment(length).max(capabilities.resolution);
        let start = round_down(last_counted_time.max(end - capabilities.max_sample_age) - length, alignment);
        Self { start, end, length, alignment, stale_after: capabilities.max_sample_age }
    }

    /// `None` if the counters are unknown or stale.
    pub fn get_total(&self, time_series: &TimeSeries, get_counter: fn(&Counters) -> u64) -> Option<CounterTotal> {
        let last = time_series.find_last_sample(|stats| !stats.counters_missing)?;
        let age = Some(self.end - last.end_time).filter(|age| *age <= self.stale_after)?;
        let first =
            time_series.iter_samples_between(self.start, self.end).find(|sample| !sample.stats.counters_missing)?;
        let deltas = time_series.get_counter_deltas(self.start, self.end + self.alignment);
        let observed = (last.end_time - first.start_time.max(self.start)).min(self.length);
        Some(CounterTotal { count: get_counter(&deltas), observed_duration: observed, age })
    }
}

impl CounterTotal {
    /// `last 5 min`, or `last 1 h · 3 min ago`.
    pub fn format_interval(&self) -> String {
        let observed = format::format_seconds(self.observed_duration.as_seconds().unsigned_abs());
        if self.age > MAX_UNLABELED_AGE {
            format!("last {observed} · {} ago", format::format_seconds(self.age.as_seconds().unsigned_abs()))
        } else {
            format!("last {observed}")
        }
    }
}
