//! Which charts a subscription has on each back end, and which lines.

use leptos::prelude::*;
use pubscope_dashboard_core::chart::Metric;
use pubscope_formats::format::format_seconds;
use pubscope_inspection::MetricValue;

use super::context::use_subscription;
use crate::components::LineStyle::{Amber, Blue, Green, Grey, GreyDashed, Red, Violet};
use crate::components::{Chart, ChartLine};

/// A longer age is rounded down to minutes.
const MAX_AGE_IN_SECONDS: f64 = 600.0;

fn get_lower_bound(metric_value: MetricValue) -> Option<u64> {
    match metric_value {
        MetricValue::LowerBound(value) => Some(value),
        _ => None,
    }
}

fn format_age(seconds: f64) -> String {
    if seconds < MAX_AGE_IN_SECONDS {
        format!("{} s", seconds as u64)
    } else {
        format_seconds(seconds as u64 / 60 * 60)
    }
}

#[component]
pub fn SubscriptionCharts() -> impl IntoView {
    let page = use_subscription();
    let capabilities = page.project.capabilities;
    let resolution = page.metrics.resolution;
    let time_series = page.metrics.time_series;
    let create_line =
        |name: &str, style, metric| ChartLine { name: name.into(), style, time_series, metric, is_optional: false };
    let create_lower_bound_line =
        |metric| ChartLine { is_optional: true, ..create_line("at least", GreyDashed, metric) };

    let mut backlog_lines = vec![
        create_line("unacked", Blue, Metric::Gauge(|sample, _| sample.stats.backlog.get_plottable_value())),
        create_lower_bound_line(Metric::Gauge(|sample, _| get_lower_bound(sample.stats.backlog))),
    ];
    if capabilities.supports_message_lookup {
        backlog_lines.push(create_line("leased", Green, Metric::Gauge(|sample, _| sample.stats.leased_count)));
    }
    let age_lines = vec![
        create_line(
            "oldest unacked",
            Violet,
            Metric::Gauge(|sample, time| sample.get_oldest_age(time).get_plottable_value()),
        ),
        create_lower_bound_line(Metric::Gauge(|sample, time| get_lower_bound(sample.get_oldest_age(time)))),
    ];
    let mut traffic_lines = Vec::new();
    // The published count is the topic's metric, and a user who may not read the settings does not know the topic.
    if !page.config.read().topic.is_empty() {
        traffic_lines.push(create_line("published", Blue, Metric::Rate(|deltas| deltas.published)));
    }
    traffic_lines.push(create_line("acked", Green, Metric::Rate(|deltas| deltas.acked)));
    if capabilities.has_external_metrics {
        traffic_lines.push(create_line("sent", Grey, Metric::Rate(|deltas| deltas.delivered)));
    }
    // These lines add up to the Redeliveries tile.
    let redelivery_lines = match capabilities.redelivery_certainty {
        MetricValue::Exact(_) => vec![
            create_line(
                "after nack",
                Amber,
                Metric::Rate(|deltas| deltas.redelivered - deltas.redelivered_after_expiry),
            ),
            create_line("after expiry", Red, Metric::Rate(|deltas| deltas.redelivered_after_expiry)),
        ],
        MetricValue::Estimated(_) => vec![create_line("estimate", Amber, Metric::Rate(|deltas| deltas.redelivered))],
        _ => vec![create_line("at least", Amber, Metric::Rate(|deltas| deltas.redelivered))],
    };
    let failure_lines = vec![
        create_line("expired", Red, Metric::Rate(|deltas| deltas.expired)),
        create_line("failed pushes", Violet, Metric::Rate(|deltas| deltas.nacked)),
    ];
    let traffic_chart = capabilities
        .counts_traffic
        .then(|| view! { <Chart title="Throughput" source="per second" lines=traffic_lines resolution /> });
    let failure_chart = capabilities
        .has_external_metrics
        .then(|| view! { <Chart title="Failed deliveries" source="per second" lines=failure_lines resolution /> });
    view! {
        <div class="charts">
            <Chart title="Backlog" source=capabilities.backlog_source lines=backlog_lines resolution />
            <Chart
                title="Oldest age"
                source=capabilities.backlog_source
                lines=age_lines
                resolution
                format_value=format_age
            />
            {traffic_chart}
            <Chart title="Redeliveries" source="per second" lines=redelivery_lines resolution />
            {failure_chart}
        </div>
    }
}
