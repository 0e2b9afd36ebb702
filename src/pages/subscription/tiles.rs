//! A subscription's metrics, each with its source and its age.

use leptos::prelude::*;
use pubscope_dashboard_core::metrics::TimeWindow;
use pubscope_formats::format::{
    format_age, format_bytes, format_count, format_duration, format_integer, format_metric, format_seconds,
};
use pubscope_inspection::{Counters, MetricValue, PushOrExportResult, TimeSeries};
use pubscope_model::{DeliveryType, SignedDuration, limits};

use super::context::{SubscriptionContext, use_subscription};
use crate::components::ResourceLink;
use crate::widgets::{Button, Paragraph, Variant};

/// The broker keeps ack latencies for this long.
const LATENCY_WINDOW: SignedDuration = SignedDuration::from_seconds(300);

/// Its children are the note under the value.
#[component]
fn Tile(
    label: &'static str,
    #[prop(into)] value: Signal<String>,
    #[prop(optional, into)] is_alarming: Signal<bool>,
    children: Children,
) -> impl IntoView {
    view! {
        <div class="card tile">
            <span aria-hidden="true">{label}</span>
            <div role="group" aria-label=label class="value">
                <span class:alarm=move || is_alarming.get()>{move || value.get()}</span>
            </div>
            <small>{children()}</small>
        </div>
    }
}

/// A counter's increase over the charts' window.
#[derive(Clone, PartialEq)]
struct WindowTotal {
    count: MetricValue,
    /// The time that the count covers, in words.
    interval: String,
}

/// The count is as certain as `certainty`.
fn track_total(
    page: SubscriptionContext,
    get_counter: fn(&Counters) -> u64,
    certainty: MetricValue,
) -> Memo<WindowTotal> {
    let project = page.project;
    Memo::new(move |_| {
        let time_series = page.metrics.time_series.read();
        let window =
            TimeWindow::new(&time_series, project.chart_window.get(), project.clock.get(), project.capabilities);
        match window.get_total(&time_series, get_counter) {
            Some(total) => WindowTotal { count: certainty.with_value(total.count), interval: total.format_interval() },
            None => WindowTotal { count: MetricValue::Unknown, interval: "no recent data".into() },
        }
    })
}

fn format_backlog_note(page: SubscriptionContext) -> String {
    let capabilities = page.project.capabilities;
    let now = page.project.clock.get();
    let Some(sample) = page.get_current_sample() else {
        let time_series = page.metrics.time_series.read();
        return match time_series.find_last_sample(|stats| stats.backlog != MetricValue::Unknown) {
            Some(sample) => format!(
                "was {}, {}",
                format_metric(sample.stats.backlog, format_integer),
                format_age(sample.end_time, now)
            ),
            None => "no data".into(),
        };
    };
    let certainty = match sample.stats.backlog {
        _ if capabilities.has_external_metrics => capabilities.backlog_source,
        MetricValue::Exact(_) => "exact",
        MetricValue::LowerBound(_) => "a lower bound",
        MetricValue::Estimated(_) => "estimated",
        MetricValue::Unknown => "not counted",
    };
    let size = sample.stats.backlog_bytes.filter(|bytes| *bytes > 0).map(|bytes| format!(" · {}", format_bytes(bytes)));
    format!("{certainty} · {}{}", format_age(sample.end_time, now), size.unwrap_or_default())
}

#[component]
fn BacklogTile() -> impl IntoView {
    let page = use_subscription();
    let capabilities = page.project.capabilities;
    let format_manual_count = move || {
        let count = page.manual_count.get()?;
        let age = format_age(count.start_time, page.project.clock.get());
        Some(format!("counted at least {}, {age} ", format_integer(count.message_count as u64)))
    };
    let is_inexact =
        move || page.get_current_sample().is_some_and(|sample| !matches!(sample.stats.backlog, MetricValue::Exact(_)));
    view! {
        <Tile label="Backlog" value=move || format_metric(page.get_backlog(), format_integer)>
            {move || format_backlog_note(page)}
            <Show when=move || capabilities.has_external_metrics>
                <div>
                    {format_manual_count}
                    <Button
                        label="Count now"
                        variant=Variant::Quiet
                        denial_reason=page.consume_denial
                        on_click=move |()| page.request_count()
                    />
                </div>
            </Show>
            <Show when=move || capabilities.can_read_full_backlog && is_inexact()>
                <div>
                    <Button
                        label="Read full backlog"
                        variant=Variant::Quiet
                        denial_reason=page.consume_denial
                        is_enabled=move || page.messages.runner.is_idle()
                        on_click=move |()| page.request_full_read()
                    />
                </div>
            </Show>
        </Tile>
    }
}

#[component]
fn OldestAgeTile() -> impl IntoView {
    let page = use_subscription();
    let value = move || match page.get_current_sample() {
        Some(sample) if sample.stats.backlog == MetricValue::Exact(0) => "none".into(),
        Some(sample) => format_metric(sample.get_oldest_age(sample.end_time), format_seconds),
        None => format_metric(MetricValue::Unknown, format_seconds),
    };
    let format_note = move || {
        let retention =
            format_duration(page.config.read().message_retention_duration.unwrap_or(limits::DEFAULT_RETENTION));
        match page.get_current_sample() {
            Some(sample) => {
                format!("{} · retention {retention}", format_age(sample.end_time, page.project.clock.get()))
            }
            None => format!("retention {retention}"),
        }
    };
    view! { <Tile label="Oldest unacked" value>{format_note}</Tile> }
}

#[component]
fn RedeliveriesTile() -> impl IntoView {
    let page = use_subscription();
    let capabilities = page.project.capabilities;
    let total = track_total(page, |counters| counters.redelivered, capabilities.redelivery_certainty);
    view! {
        <Tile label="Redeliveries" value=move || format_metric(total.get().count, format_integer)>
            {move || format!("{} · {}", capabilities.redelivery_source, total.get().interval)}
        </Tile>
    }
}

#[component]
fn LatencyTile() -> impl IntoView {
    let SubscriptionContext { project, metrics, .. } = use_subscription();
    let value = move || match metrics.consumer_stats.read().latency {
        Some((p50, p99)) => format!("{} / {}", format_duration(p50), format_duration(p99)),
        None => {
            let observed_duration = project.clock.get() - metrics.time_series.with(TimeSeries::get_start_time);
            let seconds = observed_duration.min(LATENCY_WINDOW).as_seconds().max(1).unsigned_abs();
            format!("no acks in {}", format_seconds(seconds))
        }
    };
    view! {
        <Tile label="Publish to ack" value>
            "p50 / p99 · "
            <span title=move || metrics.consumer_stats.read().consumers.join("\n")>
                {move || format_count(metrics.consumer_stats.read().consumer_count, "consumer")}
            </span>
        </Tile>
    }
}

#[component]
fn DeadLetterTile() -> impl IntoView {
    let page = use_subscription();
    let certainty = MetricValue::new(0, page.project.capabilities.counts_traffic);
    let total = track_total(page, |counters| counters.dead_lettered, certainty);
    let value = move || format_metric(total.get().count, format_integer);
    let is_alarming = move || total.get().count.get_value() > Some(0);
    // The dead letters are in the topic's subscription, if it has one.
    let render_link = move || {
        let topic = page.config.read().get_dead_letter_topic()?.to_owned();
        let subscription =
            page.project.get_catalog().iter_topic_subscriptions(&topic).next().map(|config| config.name.clone());
        Some(view! { <ResourceLink name=subscription.unwrap_or(topic) /> })
    };
    view! { <Tile label="Dead-lettered" value is_alarming>{move || total.get().interval}" · in "{render_link}</Tile> }
}

#[component]
fn FilteredTile() -> impl IntoView {
    let total = track_total(use_subscription(), |counters| counters.filtered, MetricValue::Exact(0));
    let value = move || format_metric(total.get().count, format_integer);
    view! { <Tile label="Filtered out" value>{move || total.get().interval}</Tile> }
}

#[component]
fn LastAttemptTile(result: PushOrExportResult) -> impl IntoView {
    let clock = use_subscription().project.clock;
    let is_alarming = result.error.is_some();
    let value = match result.status {
        Some(status) => format!("HTTP {status}"),
        None if is_alarming => "failed".into(),
        None => "written".into(),
    };
    let error = result.error.map(|error| format!(" · {error}"));
    view! { <Tile label="Last attempt" value is_alarming>{move || format_age(result.time, clock.get())}{error}</Tile> }
}

#[component]
pub fn SubscriptionTiles() -> impl IntoView {
    let SubscriptionContext { project, config, metrics, .. } = use_subscription();
    let capabilities = project.capabilities;
    let get_last_result = move || {
        let is_pull = config.read().get_delivery_type() == DeliveryType::Pull;
        metrics.consumer_stats.read().last_push_result.clone().filter(|_| !is_pull)
    };
    view! {
        <div class="tiles">
            <BacklogTile />
            <OldestAgeTile />
            <RedeliveriesTile />
            <Show when=move || capabilities.supports_message_lookup><LatencyTile /></Show>
            <Show when=move || config.read().dead_letter_policy.is_some()><DeadLetterTile /></Show>
            <Show when=move || capabilities.applies_filters && !config.read().filter.is_empty()><FilteredTile /></Show>
            {move || get_last_result().map(|result| view! { <LastAttemptTile result /> })}
        </div>
        {move || metrics.warning.get().map(|text| view! { <Paragraph class="muted metric-warning" text /> })}
    }
}
