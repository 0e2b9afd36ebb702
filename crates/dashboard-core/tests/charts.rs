//! Charts, and diagnostics whose durations are too long for a test with real traffic.

use pubscope_dashboard_core::catalog::Catalog;
use pubscope_dashboard_core::chart::{Metric, Points, TimeBuckets, build_svg_paths};
use pubscope_dashboard_core::diagnostics::{Diagnosis, DiagnosticContext};
use pubscope_dashboard_core::metrics::TimeWindow;
use pubscope_inspection::{Backend, Counters, MetricValue, SubscriptionStats, TimeSeries};
use pubscope_model::{SignedDuration, Subscription, Timestamp};

fn create_timestamp(seconds: i64) -> Timestamp {
    Timestamp::from_millis(seconds * 1_000)
}

#[test]
fn time_with_no_sample_is_a_gap_and_a_spike_stays_visible() {
    let mut time_series = TimeSeries::new(create_timestamp(0));
    for (second, backlog) in [(0, 1), (2, 9), (3, 1), (16, 0)] {
        time_series.record(
            create_timestamp(second),
            SubscriptionStats { backlog: MetricValue::Exact(backlog), ..SubscriptionStats::default() },
        );
    }
    let window = TimeWindow::new(
        &time_series,
        SignedDuration::from_seconds(20),
        create_timestamp(19),
        Backend::Embedded.get_capabilities(),
    );
    let buckets = TimeBuckets::new(window, create_timestamp(0), SignedDuration::from_seconds(1), 8.0);
    let buckets = TimeBuckets { count: 4, ..buckets };
    let values = buckets.get_points(&time_series, Metric::Gauge(|sample, _| sample.stats.backlog.get_value())).plotted;
    assert_eq!(values, [Some(9.0), None, None, Some(0.0)]);
    assert_eq!(build_svg_paths(&values, 10.0).0, "M 0,100h0.1M 1000,1000h0.1");
}

#[test]
fn a_constant_rate_sampled_each_minute_has_a_flat_trend() {
    let mut time_series = TimeSeries::new(create_timestamp(0));
    for minute in 0..=30 {
        let counters = Counters { redelivered: 60 * minute as u64, ..Counters::default() };
        time_series
            .record(create_timestamp(minute * 60), SubscriptionStats { counters, ..SubscriptionStats::default() });
        time_series.extend_last_sample(create_timestamp(minute * 60 + 59));
    }
    let summary = time_series.get_summary_with_trends(
        "s",
        SignedDuration::from_seconds(60),
        create_timestamp(1_859),
        SignedDuration::from_seconds(1_800),
    );
    assert_eq!(summary.unwrap().redelivery_trend, [Some(60); 30]);
}

#[test]
fn a_chart_exports_gaps_as_empty_cells_and_names_as_text() {
    let buckets = TimeBuckets {
        window_start: create_timestamp(0),
        end: create_timestamp(2),
        step: SignedDuration::from_seconds(1),
        count: 2,
    };
    let csv = buckets.format_csv(&["=a\"b"], &[Points { exported: vec![Some(1.5), None], ..Points::default() }]);
    assert_eq!(csv, "time,\"'=a\"\"b\"\r\n1970-01-01T00:00:00.000Z,1.5\r\n1970-01-01T00:00:01.000Z,\r\n");
}

#[test]
fn a_message_close_to_retention_is_found_only_from_fresh_metrics() {
    let subscription = Subscription {
        message_retention_duration: Some(SignedDuration::from_seconds(600)),
        ..Subscription::new("s", "t")
    };
    let diagnose = |sample_seconds: i64, now_seconds: i64| {
        let mut time_series = TimeSeries::new(create_timestamp(sample_seconds));
        time_series.record(
            create_timestamp(sample_seconds),
            SubscriptionStats {
                backlog: MetricValue::LowerBound(1),
                oldest_publish_time: Some(create_timestamp(0)),
                ..SubscriptionStats::default()
            },
        );
        let summary = time_series.get_summary("s", TimeSeries::MIN_RESOLUTION);
        let capabilities = Backend::Emulator.get_capabilities();
        let context = DiagnosticContext {
            subscription: &subscription,
            catalog: &Catalog::default(),
            summary: summary.as_ref(),
            capabilities,
            now: create_timestamp(now_seconds),
        };
        context.get_diagnostics().into_iter().map(|diagnostic| diagnostic.diagnosis).collect::<Vec<_>>()
    };
    assert_eq!(
        [diagnose(400, 400), diagnose(500, 500), diagnose(500, 590)],
        [vec![], vec![Diagnosis::NearRetention], vec![]]
    );
}
