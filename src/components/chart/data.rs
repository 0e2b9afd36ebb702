//! The points that a chart draws, for its present width and window.

use leptos::prelude::*;
use pubscope_dashboard_core::chart::{Metric, Points, TimeBuckets, compute_axis_max};
use pubscope_dashboard_core::metrics::TimeWindow;
use pubscope_inspection::TimeSeries;
use pubscope_model::{SignedDuration, Timestamp};

use super::line::{LineStyle, find_max_value};
use crate::state::ProjectContext;

/// A rate needs longer buckets than a gauge, or it is all noise.
const PIXELS_PER_RATE_BUCKET: f64 = 2.5;

#[derive(Clone)]
pub struct ChartLine {
    pub name: String,
    pub style: LineStyle,
    pub time_series: RwSignal<TimeSeries>,
    pub metric: Metric,
    /// It is left out of the chart while it has no data.
    pub is_optional: bool,
}

impl ChartLine {
    pub(super) fn get_end_time(&self) -> Option<Timestamp> {
        self.time_series.with(|time_series| Some(time_series.get_latest_sample()?.end_time))
    }
}

#[derive(Clone, PartialEq)]
pub(super) struct PlottedLine {
    pub name: String,
    pub style: LineStyle,
    pub points: Points,
}

#[derive(Clone, PartialEq)]
pub(super) struct ChartData {
    pub buckets: TimeBuckets,
    pub axis_max: f64,
    pub lines: Vec<PlottedLine>,
}

impl ChartData {
    /// `width` is in pixels.
    pub fn compute(project: ProjectContext, lines: &[ChartLine], resolution: SignedDuration, width: f64) -> Self {
        let newest_line = lines.iter().max_by_key(|line| line.get_end_time());
        let window = newest_line.map_or_else(RwSignal::default, |line| line.time_series).with(|time_series| {
            TimeWindow::new(time_series, project.chart_window.get(), project.clock.get(), project.capabilities)
        });
        let start_time = lines.iter().map(|line| line.time_series.with(TimeSeries::get_start_time)).min();
        let has_rate = lines.iter().any(|line| matches!(line.metric, Metric::Rate(_)));
        let max_bucket_count = if has_rate { width / PIXELS_PER_RATE_BUCKET } else { width };
        let buckets = TimeBuckets::new(window, start_time.unwrap_or_default(), resolution, max_bucket_count);
        let mut data = Self { buckets, axis_max: 0.0, lines: Vec::new() };
        for line in lines {
            let points = line.time_series.with(|time_series| buckets.get_points(time_series, line.metric));
            if !line.is_optional || points.plotted.iter().any(Option::is_some) {
                data.lines.push(PlottedLine { name: line.name.clone(), style: line.style, points });
            }
        }
        data.axis_max = compute_axis_max(data.find_max_value());
        data
    }

    pub fn find_max_value(&self) -> f64 {
        self.lines.iter().map(|line| find_max_value(&line.points.plotted)).fold(0.0, f64::max)
    }

    /// Returns the index of the last bucket in which any line has a value.
    pub fn find_last_index(&self) -> Option<usize> {
        (0..self.buckets.count).rfind(|index| self.lines.iter().any(|line| line.points.plotted[*index].is_some()))
    }

    /// Returns each line's name with its value in the bucket `index`.
    pub fn format_values(&self, index: usize, format_value: fn(f64) -> String) -> Vec<String> {
        let format_line = |line: &PlottedLine| {
            let value = line.points.plotted.get(index).copied().flatten();
            format!("{} {}", line.name, value.map_or("no data".into(), format_value))
        };
        self.lines.iter().map(format_line).collect()
    }

    pub fn format_csv(&self) -> String {
        let names: Vec<&str> = self.lines.iter().map(|line| line.name.as_str()).collect();
        let columns: Vec<Points> = self.lines.iter().map(|line| line.points.clone()).collect();
        self.buckets.format_csv(&names, &columns)
    }
}
