//! Random traffic, restarts, windows and widths, from the broker's time series to the page's charts, tiles and CSV.

use pubscope_dashboard_core::chart::{Metric, TimeBuckets};
use pubscope_dashboard_core::metrics::TimeWindow;
use pubscope_inspection::{Backend, Counters, SubscriptionStats, TimeSeries};
use pubscope_model::{SignedDuration, Timestamp};

/// A broker's time series, the page's copy of it, and the actual events.
struct Simulation {
    now: Timestamp,
    broker_series: TimeSeries,
    page_series: TimeSeries,
    last_poll: Timestamp,
    /// The time and the size of each increment of the counter since the broker started.
    events: Vec<(Timestamp, u64)>,
    total: u64,
}

impl Simulation {
    fn new(now: Timestamp) -> Self {
        let page_series = TimeSeries::default();
        let last_poll = Timestamp::default();
        let broker_series = TimeSeries::default();
        let mut simulation = Self { now, broker_series, page_series, last_poll, events: Vec::new(), total: 0 };
        simulation.restart_broker();
        simulation
    }

    fn restart_broker(&mut self) {
        self.broker_series = TimeSeries::new(self.now);
        self.broker_series.record(self.now, SubscriptionStats::default());
        self.events.clear();
        self.total = 0;
    }

    fn add_traffic(&mut self, count: u64) {
        self.events.push((self.now, count));
        self.total += count;
        let counters = Counters { published: self.total, ..Counters::default() };
        self.broker_series.extend_last_sample(self.now);
        self.broker_series.record(self.now, SubscriptionStats { counters, ..SubscriptionStats::default() });
    }

    fn poll(&mut self) {
        self.broker_series.extend_last_sample(self.now);
        if !self.page_series.merge(&self.broker_series.get_series(self.now, self.last_poll)) {
            self.page_series.merge(&self.broker_series.get_series(self.now, Timestamp::default()));
        }
        self.last_poll = self.now;
    }

    fn check_totals(&self, length: SignedDuration, pixels: f64, seed: u64) {
        let capabilities = Backend::Embedded.get_capabilities();
        let window = TimeWindow::new(&self.page_series, length, self.now, capabilities);
        let expected: u64 = self.events.iter().filter(|(time, _)| *time >= window.start).map(|(_, count)| count).sum();
        let context = format!("seed {seed}, window {length}, {pixels} pixels");
        let excess = (self.now - length) - window.start;
        assert!(excess >= SignedDuration::ZERO && excess <= window.alignment, "the window, {context}");

        let tile = window.get_total(&self.page_series, |counters| counters.published).unwrap();
        assert_eq!(tile.count, expected, "the tile, {context}");
        assert_eq!(
            tile.observed_duration,
            length.min(self.now - self.broker_series.get_start_time()),
            "the label, {context}"
        );

        let buckets = TimeBuckets::new(window, self.page_series.get_start_time(), capabilities.resolution, pixels);
        let points = buckets.get_points(&self.page_series, Metric::Rate(|counters| counters.published));
        assert_eq!(points.total, Some(expected), "the chart, {context}");
        let step_before_start = (0..buckets.count)
            .rfind(|index| buckets.get_bucket_start(index + 1) <= self.broker_series.get_start_time());
        assert_eq!(step_before_start.and_then(|index| points.plotted[index]), None, "the line, {context}");

        let csv = buckets.format_csv(&["published"], &[points]);
        let rates = csv.lines().skip(1).filter_map(|line| line.split_once(',')?.1.parse::<f64>().ok());
        let csv_total = rates.sum::<f64>() * buckets.step.as_seconds() as f64;
        assert_eq!(csv_total.round() as u64, expected, "the CSV, {context}");
    }
}

#[test]
fn every_total_equals_the_counter_and_no_label_exceeds_the_observed_span() {
    let windows = Backend::Embedded.get_capabilities().chart_windows;
    for seed in 0..150 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let mut simulation = Simulation::new(Timestamp::from_millis(1_800_000_000_000 + rng.i64(0..100_000)));
        let max_delay_millis = rng.choice([5, 1_500, 20_000, 200_000]).unwrap();
        for _ in 0..300 {
            simulation.now = simulation.now + SignedDuration::from_millis(rng.i64(0..=max_delay_millis));
            match rng.u32(0..200) {
                0 => {
                    simulation.now = simulation.now + SignedDuration::from_millis(1);
                    simulation.restart_broker();
                }
                1..150 => simulation.add_traffic(rng.u64(1..200)),
                150..185 => simulation.poll(),
                _ => {
                    simulation.poll();
                    let length = *rng.choice(windows).unwrap();
                    simulation.check_totals(length, f64::from(rng.u32(40..2_000)), seed);
                }
            }
        }
    }
}
