//! Who publishes and consumes, as a list and on the map.

use leptos::prelude::*;
use pubscope_client::runtime::with_timeout;
use pubscope_formats::format::{format_age, format_count, format_integer, format_metric, format_name_list};
use pubscope_inspection::{InspectionService, Service, ServiceList};
use pubscope_model::{Timestamp, get_resource_id};

use super::map::TopologyMap;
use crate::components::HealthIndex;
use crate::state::{start_polling, use_project};
use crate::widgets::{Paragraph, set_if_changed};

fn format_resource_list(verb: &str, names: &[String]) -> String {
    if names.is_empty() {
        return String::new();
    }
    format!("{verb} {}", format_name_list(names.iter().map(|name| get_resource_id(name))))
}

fn render_service(service: &Service, now: Timestamp) -> impl IntoView + use<> {
    let leases = if service.subscriptions.is_empty() {
        String::new()
    } else {
        format!("{} leased", format_metric(service.leased_count, format_integer))
    };
    let last_seen = service.last_seen_time.map(|time| format!("seen {}", format_age(time, now)));
    view! {
        <li>
            <b>{service.name.to_string()}</b>
            <span>{format_resource_list("consumes", &service.subscriptions)}</span>
            <span>{format_resource_list("publishes to", &service.topics)}</span>
            <span>{leases}</span>
            <span class="muted">{last_seen.unwrap_or_default()}</span>
        </li>
    }
}

#[component]
fn ServicesCard(service_list: RwSignal<ServiceList>) -> impl IntoView {
    let clock = use_project().clock;
    let render_services =
        move || service_list.read().services.iter().map(|service| render_service(service, clock.get())).collect_view();
    let render_omission = move || {
        let omitted_count = service_list.read().omitted_count;
        let text = format!("Not shown: {}.", format_count(omitted_count, "less recent service"));
        (omitted_count > 0).then(|| view! { <Paragraph class="muted" text /> })
    };
    view! {
        <section class="card services" aria-label="Services">
            <header><h2>"Services"</h2></header>
            <ul>{render_services}</ul>
            {render_omission}
        </section>
    }
}

#[component]
pub fn MapAndServices(health_index: HealthIndex) -> impl IntoView {
    let project = use_project();
    let service_list = RwSignal::new(ServiceList::default());
    if project.capabilities.has_request_log {
        start_polling(move || async move {
            let session = project.get_session();
            let policy = &project.capabilities.polling;
            let response = with_timeout(policy.metrics_timeout, session.list_services(project.get_id())).await;
            if let Some(Ok(current_list)) = response {
                set_if_changed(service_list, current_list);
            }
            policy.catalog_interval
        });
    }
    view! {
        <TopologyMap health_index service_list />
        <Show when=move || !service_list.read().services.is_empty()><ServicesCard service_list /></Show>
    }
}
