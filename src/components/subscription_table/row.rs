use leptos::prelude::*;
use pubscope_dashboard_core::diagnostics::{Diagnosis, Severity, SuggestedAction};
use pubscope_dashboard_core::overview::{Health, SubscriptionHealth};
use pubscope_formats::format::{format_age, format_decimal, format_integer, format_metric, format_seconds};
use pubscope_inspection::MetricValue;
use pubscope_model::{ResourceKind, SignedDuration, get_resource_id};

use super::health_index::HealthIndex;
use crate::components::chart::{LineStyle, Sparkline};
use crate::components::delete_button::DeleteButton;
use crate::components::resource_link::ResourceLink;
use crate::state::{Activities, PendingAction, use_project};
use crate::widgets::{Button, Cell, Variant};

const MAX_COMPARED_SUBSCRIPTIONS: usize = 6;
/// Older metrics are shown with their age.
const MAX_CURRENT_AGE: SignedDuration = SignedDuration::from_seconds(4);

/// Starts `action` on the subscription's own page.
#[component]
fn ActionButton(label: &'static str, name: StoredValue<String>, action: SuggestedAction) -> impl IntoView {
    let activities: Activities = expect_context();
    let on_click =
        move |()| activities.request_action(PendingAction { subscription: name.get_value(), action: action.clone() });
    (!use_project().is_read_only).then(|| view! { <Button label variant=Variant::Quiet on_click /> })
}

pub fn get_health_class(health: &SubscriptionHealth) -> &'static str {
    match (health.get_severity(), health.get_health()) {
        (None, Health::Healthy | Health::Diagnosed(Diagnosis::Draining)) => "health good",
        (None, _) => "health muted",
        (Some(Severity::Critical), _) => "health alarm",
        (Some(_), _) => "health warning",
    }
}

#[component]
fn MetricCells(name: StoredValue<String>, health: SubscriptionHealth, age: Option<String>) -> impl IntoView {
    let capabilities = use_project().capabilities;
    let backlog = health.get_backlog();
    let is_inexact = health.summary.is_some() && !health.is_stale && !matches!(backlog, MetricValue::Exact(_));
    let full_read_button = (is_inexact && capabilities.can_read_full_backlog)
        .then(|| view! { <ActionButton label="Read full backlog" name action=SuggestedAction::ReadFullBacklog /> });
    let oldest_age = match backlog {
        MetricValue::Exact(0) => "–".into(),
        _ => format_metric(health.get_oldest_age(), format_seconds),
    };
    let redelivery_rate = match (health.get_redelivery_rate().map(format_decimal), capabilities.redelivery_certainty) {
        (None, _) => "unknown".into(),
        (Some(rate), MetricValue::LowerBound(_)) => format!("≥ {rate}"),
        (Some(rate), MetricValue::Estimated(_)) => format!("≈ {rate}"),
        (Some(rate), _) => rate,
    };
    let health_class = get_health_class(&health);
    let health_label = health.get_health().get_label();
    let can_redrive =
        health.diagnostic.as_ref().is_some_and(|diagnostic| diagnostic.suggested_action == SuggestedAction::Redrive);
    let redrive_button =
        can_redrive.then(|| view! { <ActionButton label="Redrive" name action=SuggestedAction::Redrive /> });
    let description = health.diagnostic.map(|diagnostic| diagnostic.description);
    let (backlog_trend, redelivery_trend) =
        health.summary.map(|summary| (summary.backlog_trend, summary.redelivery_trend)).unwrap_or_default();
    view! {
        <Cell class="number">
            {age.map(|age| view! { <span class="age">{age}</span> })}
            <span>{format_metric(backlog, format_integer)}</span>
            {full_read_button}
        </Cell>
        <Cell class="wide-only"><Sparkline values=backlog_trend style=LineStyle::Blue /></Cell>
        <Cell class="number optional">{oldest_age}</Cell>
        <Cell class="number optional">{redelivery_rate}</Cell>
        <Cell class="wide-only"><Sparkline values=redelivery_trend style=LineStyle::Amber /></Cell>
        <Cell class="health-cell">
            <span class=health_class title=description>{health_label}</span>
            {redrive_button}
        </Cell>
    }
}

#[component]
fn CompareCheckbox(name: StoredValue<String>, compared: RwSignal<Vec<String>>) -> impl IntoView {
    let is_checked = move || compared.read().contains(&name.get_value());
    let toggle_subscription = move |_| {
        compared.update(|names| match names.iter().position(|other| *other == name.get_value()) {
            Some(index) => drop(names.remove(index)),
            None => names.push(name.get_value()),
        })
    };
    let is_at_limit = move || !is_checked() && compared.read().len() >= MAX_COMPARED_SUBSCRIPTIONS;
    let aria_label = format!("Chart {}", get_resource_id(&name.get_value()));
    view! {
        <input
            type="checkbox"
            aria-label=aria_label
            prop:checked=is_checked
            disabled=is_at_limit
            on:change=toggle_subscription
        />
    }
}

#[component]
pub fn SubscriptionRow(
    name: String,
    health_index: HealthIndex,
    compared: Option<RwSignal<Vec<String>>>,
) -> impl IntoView {
    let project = use_project();
    let name = StoredValue::new(name);
    // The age is part of the memo, so that it keeps counting when nothing else changes.
    let health_and_age = Memo::new(move |_| {
        let health = health_index.get_health(&name.get_value());
        let now = project.clock.get_untracked();
        let sample_time = health.summary.as_ref().map(|summary| summary.latest.end_time);
        let age = sample_time.filter(|time| now - *time > MAX_CURRENT_AGE).map(|time| format_age(time, now));
        (health, age)
    });
    let render_metrics = move || {
        let (health, age) = health_and_age.get();
        view! { <MetricCells name health age /> }
    };
    let render_topic = move || {
        let catalog = project.get_catalog();
        let topic = catalog.get_subscription(&name.get_value()).map(|subscription| subscription.topic.clone());
        view! { <ResourceLink name=topic.unwrap_or_default() /> }
    };
    let control = match compared {
        Some(compared) => view! { <CompareCheckbox name compared /> }.into_any(),
        None => {
            view! { <DeleteButton kind=ResourceKind::Subscription name=name.get_value() is_in_row=true /> }.into_any()
        }
    };
    view! {
        <div role="row" class="row">
            <Cell class="name"><ResourceLink name=name.get_value() /></Cell>
            <Cell class="optional plain-link">{render_topic}</Cell>
            {render_metrics}
            <Cell class="end">{control}</Cell>
        </div>
    }
}
