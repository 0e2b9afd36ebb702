use leptos::prelude::*;
use pubscope_dashboard_core::chart::Metric;
use pubscope_model::get_resource_id;

use crate::components::{Chart, ChartLine, LineStyle};
use crate::state::{MetricsPoller, use_project};

const LINE_STYLES: [LineStyle; 6] =
    [LineStyle::Blue, LineStyle::Amber, LineStyle::Green, LineStyle::Red, LineStyle::Violet, LineStyle::Grey];

/// The backlogs of the subscriptions `names`, of which there is at least one, on one chart.
#[component]
pub fn ComparisonChart(names: Vec<String>) -> impl IntoView {
    let project = use_project();
    let pollers: Vec<MetricsPoller> = names.iter().map(|name| MetricsPoller::start(project, name.clone())).collect();
    let mut lines = Vec::new();
    for ((name, poller), style) in names.iter().zip(&pollers).zip(LINE_STYLES) {
        lines.push(ChartLine {
            name: get_resource_id(name).into(),
            style,
            time_series: poller.time_series,
            metric: Metric::Gauge(|sample, _| sample.stats.backlog.get_plottable_value()),
            is_optional: false,
        });
    }
    view! {
        <Chart title="Backlogs" source=project.capabilities.backlog_source lines resolution=pollers[0].resolution />
    }
}
