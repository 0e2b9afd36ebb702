//! The home page: every subscription's health, and the map.

mod comparison;
mod failed_requests;
mod map;
mod services;

use leptos::prelude::*;
use pubscope_formats::format::format_count;

use self::comparison::ComparisonChart;
use self::failed_requests::FailedRequestsBanner;
use self::services::MapAndServices;
use crate::components::dialogs::{open_new_topic_dialog, open_topology_dialog};
use crate::components::{CatalogGate, ChartWindowSelect, HealthIndex, SubscriptionTable};
use crate::state::use_project;
use crate::widgets::{Button, Keyed, Variant, load_on_demand};

#[component]
fn ProjectSummary() -> impl IntoView {
    let project = use_project();
    let health_index = HealthIndex::new(project);
    let compared = RwSignal::new(Vec::<String>::new());
    let caption = move || {
        let catalog = project.get_catalog();
        let topics = format_count(catalog.topics().len(), "topic");
        let subscriptions = format_count(catalog.subscriptions().len(), "subscription");
        match health_index.count_unhealthy() {
            0 => format!("{topics} · {subscriptions}"),
            1 => format!("{topics} · {subscriptions} · 1 needs attention"),
            unhealthy_count => format!("{topics} · {subscriptions} · {unhealthy_count} need attention"),
        }
    };
    let render_comparison = |names: Vec<String>| {
        (!names.is_empty())
            .then(|| load_on_demand!(workbench, |names: Vec<String>| view! { <ComparisonChart names /> }))
    };
    let map = load_on_demand!(map, |health_index: HealthIndex| view! { <MapAndServices health_index /> });
    view! {
        <SubscriptionTable health_index caption compared />
        <Keyed key=move || compared.get() children=render_comparison />
        {map}
    }
}

#[component]
pub fn OverviewPage() -> impl IntoView {
    let project = use_project();
    let render_banner =
        |has_failures: bool| has_failures.then(|| load_on_demand!(map, || view! { <FailedRequestsBanner /> }));
    view! {
        <div class="title">
            <h1>{project.get_id()}</h1>
            <div class="actions">
                <ChartWindowSelect />
                <Button label="Import / export" in_palette=true on_click=move |()| open_topology_dialog(project) />
                <Button
                    label="New topic"
                    variant=Variant::Primary
                    denial_reason=project.require_write_access()
                    on_click=move |()| open_new_topic_dialog(project)
                />
            </div>
        </div>
        <Keyed key=move || project.failed_request_count.get() != 0 children=render_banner />
        <CatalogGate><ProjectSummary /></CatalogGate>
    }
}
