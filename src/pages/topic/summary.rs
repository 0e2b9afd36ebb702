//! A topic's publish rate and publishers, and its subscriptions' health.

use leptos::prelude::*;
use pubscope_dashboard_core::trace::wording::get_publisher_name;
use pubscope_formats::format::{format_count, format_decimal, format_integer, format_metric, format_name_list};
use pubscope_inspection::{HistoryPage, HistoryQuery, InspectionService};
use pubscope_model::{ResourceName, SignedDuration, Timestamp};

use crate::components::{HealthIndex, ResourceLink, get_health_class};
use crate::state::{ProjectContext, start_polling, use_project};
use crate::widgets::set_if_changed;

const RATE_WINDOW: SignedDuration = SignedDuration::from_seconds(10);
const POLL_INTERVAL: SignedDuration = SignedDuration::from_seconds(1);
/// The publishers are those of this many of the latest messages.
const SAMPLED_MESSAGES: usize = 20;
const MAX_LISTED_SUBSCRIPTIONS: usize = 30;

/// Returns `None` if History does not cover the window, which starts at `since`.
fn format_traffic(page: &HistoryPage, since: Timestamp) -> Option<String> {
    let coverage = page.coverage;
    if coverage.limit_bytes == 0 || (coverage.has_evicted && coverage.complete_since > since) {
        return None;
    }
    let mut publishers = Vec::new();
    for publisher in page.messages.iter().map(|recorded| get_publisher_name(&recorded.record.origin)) {
        if !publishers.contains(&publisher) {
            publishers.push(publisher);
        }
    }
    if publishers.is_empty() {
        return Some(format!("nothing in the last {} s", RATE_WINDOW.as_seconds()));
    }
    let rate = format_decimal(page.counts.all as f64 / RATE_WINDOW.as_seconds() as f64);
    Some(format!("{rate} / s · from {}", format_name_list(publishers.into_iter())))
}

fn poll_traffic(project: ProjectContext, topic: StoredValue<String>) -> RwSignal<Option<String>> {
    let traffic = RwSignal::new(None);
    let known_messages = StoredValue::new(Vec::new());
    start_polling(move || async move {
        let until = project.clock.get();
        let since = until - RATE_WINDOW;
        let query = HistoryQuery {
            project: project.get_id(),
            topic: Some(topic.get_value()),
            since: Some(since),
            until: Some(until),
            limit: SAMPLED_MESSAGES,
            known_messages: known_messages.get_value(),
            ..HistoryQuery::default()
        };
        let page = project.get_session().query_history(query).await.ok().flatten();
        let messages = page.iter().flat_map(|page| &page.messages).map(|recorded| &recorded.message);
        known_messages
            .set_value(messages.map(|message| (message.message_id.clone(), message.get_publish_time())).collect());
        set_if_changed(traffic, page.and_then(|page| format_traffic(&page, since)));
        POLL_INTERVAL
    });
    traffic
}

/// Metrics are shown for a subscription of the open project, where reading them is free.
fn has_metrics(project: ProjectContext, name: &str) -> bool {
    !project.capabilities.has_external_metrics
        && ResourceName::split(name).is_some_and(|name| name.project == project.get_id())
}

#[component]
fn SubscriptionHealthRow(name: String, health_index: HealthIndex) -> impl IntoView {
    let link = view! { <ResourceLink name=name.clone() /> };
    if !has_metrics(use_project(), &name) {
        return view! { <li>{link}</li> }.into_any();
    }
    let health = Memo::new(move |_| health_index.get_health(&name));
    view! {
        <li>
            {link}
            <span>{move || format!("backlog {}", format_metric(health.read().get_backlog(), format_integer))}</span>
            <span class=move || get_health_class(&health.read())>{move || health.read().get_health().get_label()}</span>
        </li>
    }
    .into_any()
}

/// `subscriptions` are the names of the topic's subscriptions in any project, once they are known.
#[component]
pub fn TopicSummary(topic: StoredValue<String>, subscriptions: Memo<Option<Vec<String>>>) -> impl IntoView {
    let project = use_project();
    let health_index = HealthIndex::new(project);
    let traffic = project.capabilities.has_history.then(|| poll_traffic(project, topic));
    let list_names = move || subscriptions.get().into_iter().flatten().take(MAX_LISTED_SUBSCRIPTIONS);
    Effect::new(move || {
        let names = list_names().filter(|name| has_metrics(project, name));
        set_if_changed(project.page_subscriptions, names.collect());
    });
    on_cleanup(move || _ = project.page_subscriptions.try_set(Vec::new()));
    let format_heading = move || match subscriptions.read().as_ref().map(Vec::len) {
        None => "Subscriptions".into(),
        Some(total_count @ ..=MAX_LISTED_SUBSCRIPTIONS) => {
            format!("Delivers to {}", format_count(total_count, "subscription"))
        }
        Some(total_count) => {
            format!(
                "Delivers to {}, of which {MAX_LISTED_SUBSCRIPTIONS} are listed",
                format_count(total_count, "subscription")
            )
        }
    };
    let render_traffic = |traffic: RwSignal<Option<String>>| {
        view! {
            <header>
                <h2>"Published"</h2>
                <span class="muted">{move || traffic.get().unwrap_or("unknown".into())}</span>
            </header>
        }
    };
    view! {
        <section class="card topic-summary" aria-label="Topic summary" tabindex="0">
            {traffic.map(render_traffic)}
            <h2>{format_heading}</h2>
            <ul>
                <For each=list_names key=String::clone let:name><SubscriptionHealthRow name health_index /></For>
            </ul>
        </section>
    }
}
