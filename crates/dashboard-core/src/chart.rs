//! A chart's numbers and geometry. The cost is proportional to the chart's width, not to the time series.

use std::fmt::Write;

use pubscope_formats::files::format_csv_cell;
use pubscope_inspection::{Counters, Sample, TimeSeries};
use pubscope_model::{SignedDuration, Timestamp};

use crate::metrics::{TimeWindow, round_down};

/// A time series that is shorter than the window still fills the chart, down to this length.
const MIN_DISPLAYED_LENGTH: SignedDuration = SignedDuration::from_seconds(60);
/// A rate over less than this is noise.
const MIN_RATE_DURATION: SignedDuration = SignedDuration::from_seconds(1);
const MIN_STEP_PIXELS: i64 = 2;
/// The width and height of the coordinate system of [`build_svg_paths`].
const VIEW_BOX_SIZE: usize = 1_000;

#[derive(Clone, Copy)]
pub enum Metric {
    /// An instantaneous value. A step shows its maximum, so that a spike stays visible.
    Gauge(fn(&Sample, Timestamp) -> Option<u64>),
    /// A counter's increase per second.
    Rate(fn(&Counters) -> u64),
}

/// A window of time in equal steps. Steps are aligned to round times, so their values are stable as it advances.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct TimeBuckets {
    /// The first step counts nothing before this.
    pub window_start: Timestamp,
    pub end: Timestamp,
    pub step: SignedDuration,
    pub count: usize,
}

/// One line of a chart: a value for each step, where `None` is a gap.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Points {
    /// A rate is over the observed part of its step, so that the line does not dip at its ends.
    pub plotted: Vec<Option<f64>>,
    /// A rate is over its whole step, so that the rates times the step add up to `total`.
    pub exported: Vec<Option<f64>>,
    /// For a rate: the counter's increase over all steps.
    pub total: Option<u64>,
}

const ROUND_SECONDS: [i64; 17] =
    [1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1_800, 3_600, 7_200, 21_600, 43_200, 86_400];

/// Returns the first round duration that is at least `min_seconds`, and a multiple of `multiple_seconds`.
fn round_up_seconds(min_seconds: i64, multiple_seconds: i64) -> i64 {
    let is_suitable = |seconds: &i64| *seconds >= min_seconds && seconds % multiple_seconds == 0;
    ROUND_SECONDS.into_iter().find(is_suitable).unwrap_or(min_seconds)
}

impl TimeBuckets {
    /// Covers `window` from `series_start`. No step is shorter than `resolution` or `MIN_STEP_PIXELS`.
    pub fn new(window: TimeWindow, series_start: Timestamp, resolution: SignedDuration, width_pixels: f64) -> Self {
        let displayed_start = series_start.min(window.end - MIN_DISPLAYED_LENGTH).max(window.start);
        let displayed_length = (window.end - displayed_start).min(window.length);
        let min_seconds = displayed_length.as_seconds() / (width_pixels as i64 / MIN_STEP_PIXELS).max(1);
        let step = SignedDuration::from_seconds(round_up_seconds(
            min_seconds.max(resolution.as_seconds()),
            window.alignment.as_seconds(),
        ));
        let end = round_down(window.end, step) + step;
        let count = (end - round_down(displayed_start, step)).as_seconds() / step.as_seconds();
        Self { window_start: window.start, end, step, count: count.max(2) as usize }
    }

    pub fn get_bucket_start(&self, index: usize) -> Timestamp {
        self.end - self.step.saturating_mul((self.count - index) as i64)
    }

    pub fn get_points(&self, time_series: &TimeSeries, metric: Metric) -> Points {
        let mut points = Points::default();
        for index in 0..self.count {
            let start = self.get_bucket_start(index).max(self.window_start);
            let end = self.get_bucket_start(index + 1).max(start);
            let iter_samples =
                || time_series.iter_samples_between(start, end).filter(|sample| sample.start_time < end && start < end);
            match metric {
                Metric::Gauge(get_value) => {
                    let last_instant = end - SignedDuration::from_millis(1);
                    let values =
                        iter_samples().filter_map(|sample| get_value(sample, sample.end_time.min(last_instant)));
                    let peak = values.max().map(|peak| peak as f64);
                    points.plotted.push(peak);
                    points.exported.push(peak);
                }
                Metric::Rate(get_counter) => {
                    let iter_counted = || iter_samples().filter(|sample| !sample.stats.counters_missing);
                    let Some((first, last)) = iter_counted().next().zip(iter_counted().next_back()) else {
                        points.plotted.push(None);
                        points.exported.push(None);
                        continue;
                    };
                    let count = get_counter(&time_series.get_counter_deltas(start, end));
                    *points.total.get_or_insert(0) += count;
                    let get_rate = |duration: SignedDuration| count as f64 * 1e3 / duration.as_millis() as f64;
                    let observed_end = (last.end_time + SignedDuration::from_millis(1)).min(end);
                    let observed_duration = observed_end - first.start_time.max(start);
                    let has_just_begun = index + 1 == self.count && observed_duration < MIN_RATE_DURATION;
                    points.plotted.push((!has_just_begun).then(|| get_rate(observed_duration.max(MIN_RATE_DURATION))));
                    points.exported.push(Some(get_rate(self.step)));
                }
            }
        }
        points
    }

    /// A column for each of `names`. A gap is an empty cell.
    pub fn format_csv(&self, names: &[&str], columns: &[Points]) -> String {
        let mut csv = String::from("time");
        csv.extend(names.iter().map(|name| format!(",\"{}\"", format_csv_cell(name).replace('"', "\"\""))));
        for index in 0..self.count {
            let _ = write!(csv, "\r\n{}", self.get_bucket_start(index));
            for column in columns {
                csv.push(',');
                if let Some(value) = column.exported[index] {
                    csv += &serde_json::Value::from(value).to_string();
                }
            }
        }
        csv + "\r\n"
    }

    /// Returns round local times for the axis, each with its offset as a fraction of the width.
    pub fn compute_ticks(&self, max_count: usize, utc_offset: SignedDuration) -> Vec<(Timestamp, f64)> {
        let start_seconds = self.get_bucket_start(0).as_seconds();
        let end_seconds = self.get_bucket_start(self.count - 1).as_seconds();
        let length_seconds = end_seconds - start_seconds;
        let interval_seconds = round_up_seconds(length_seconds / max_count.max(1) as i64, 1);
        let get_tick_index = |seconds: i64| (seconds + utc_offset.as_seconds()) / interval_seconds;
        let create_tick = |tick_index: i64| {
            let seconds = tick_index * interval_seconds - utc_offset.as_seconds();
            (Timestamp::from_millis(seconds * 1_000), (seconds - start_seconds) as f64 / length_seconds as f64)
        };
        (get_tick_index(start_seconds) + 1..=get_tick_index(end_seconds)).map(create_tick).collect()
    }
}

/// Returns a round axis maximum that is at least `max_value`, and whose half is round too.
pub fn compute_axis_max(max_value: f64) -> f64 {
    let mut scale = 1.0;
    loop {
        let candidates = [2.0, 4.0, 6.0, 10.0].map(|candidate| candidate * scale);
        match candidates.into_iter().find(|candidate| *candidate >= max_value) {
            Some(candidate) => return candidate,
            None if !max_value.is_finite() => return scale,
            None => scale *= 10.0,
        }
    }
}

/// Returns SVG paths for a line and the area under it, in a box 1,000 units wide and high. Gaps stay empty.
pub fn build_svg_paths(values: &[Option<f64>], axis_max: f64) -> (String, String) {
    let get_x = |index: usize| index * VIEW_BOX_SIZE / values.len().saturating_sub(1).max(1);
    let get_y = |value: f64| VIEW_BOX_SIZE as i64 - (value / axis_max * VIEW_BOX_SIZE as f64) as i64;
    let mut line = String::new();
    let mut area = String::new();
    let mut start_index = 0;
    for segment in values.split(Option::is_none) {
        let mut points = String::new();
        for (offset, value) in segment.iter().flatten().enumerate() {
            let _ = write!(points, " {},{}", get_x(start_index + offset), get_y(*value));
        }
        if !segment.is_empty() {
            // The trailing `h0.1` makes a single point visible.
            let _ = write!(line, "M{points}h0.1");
            let _ = write!(area, "M{},{VIEW_BOX_SIZE}{points}V{VIEW_BOX_SIZE}Z", get_x(start_index));
        }
        start_index += segment.len() + 1;
    }
    (line, area)
}
