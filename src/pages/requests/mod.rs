//! The log of API calls, failed ones first.

mod details;
mod grid;

use std::sync::Arc;

use leptos::prelude::*;
use pubscope_client::runtime::with_timeout;
use pubscope_dashboard_core::request_log::matches_request_search;
use pubscope_formats::format::{format_count, format_integer};
use pubscope_inspection::{InspectionService, LoggedRequest, RequestLogPage, RequestLogQuery};
use pubscope_model::SignedDuration;

use self::details::RequestDetails;
use self::grid::RequestGrid;
use crate::state::{start_polling, use_project};
use crate::widgets::{InputKind, Paragraph, Placeholder, TextInput, set_if_changed};

const POLL_INTERVAL: SignedDuration = SignedDuration::from_seconds(1);

fn format_row_count(log: &RequestLogPage, match_count: usize) -> String {
    let mut text = format_count(log.requests.len(), "row");
    if match_count < log.requests.len() {
        text = format!("{} of {text}", format_integer(match_count as u64));
    }
    if log.evicted_count > 0 {
        text += &format!(" · {} evicted", format_integer(log.evicted_count));
    }
    text
}

#[component]
fn RequestLog() -> impl IntoView {
    let project = use_project();
    let log = RwSignal::new(None::<RequestLogPage>);
    start_polling(move || async move {
        let session = project.get_session();
        let query = RequestLogQuery { project: project.get_id(), is_alarms_only: false };
        let timeout = project.capabilities.polling.metrics_timeout;
        if let Some(Ok(page)) = with_timeout(timeout, session.list_requests(query)).await {
            set_if_changed(log, Some(page));
        }
        POLL_INTERVAL
    });
    let search = RwSignal::new(String::new());
    let requests = Memo::new(move |_| {
        let search = search.get();
        let log = log.read();
        let all_requests = log.iter().flat_map(|page| &page.requests);
        let matches = all_requests.filter(|request| matches_request_search(request, &search));
        Arc::new(matches.cloned().collect::<Vec<LoggedRequest>>())
    });
    let selected_id = RwSignal::new(None::<u64>);
    // Until the user selects a row, the first one is open.
    let open_index = Memo::new(move |_| {
        let selected_id = selected_id.get();
        requests.get().iter().position(|request| Some(request.id) == selected_id).unwrap_or(0)
    });
    let open_request = Memo::new(move |_| requests.get().get(open_index.get()).cloned());
    let get_row_count_text = move || log.read().as_ref().map(|log| format_row_count(log, requests.get().len()));
    let render_empty_notice = move || {
        let text = match log.read().as_ref() {
            None => "Loading…",
            Some(log) if log.requests.is_empty() => "No service has made a request in this project yet.",
            Some(_) if requests.get().is_empty() => "No request matches the search.",
            Some(_) => return None,
        };
        Some(view! { <Paragraph class="empty-notice" text /> })
    };
    let placeholder = "Search services, resources, statuses and rejected payloads";
    view! {
        <div class="workbench">
            <div class="card messages requests">
                <div class="toolbar">
                    <div class="search">
                        <TextInput kind=InputKind::Search aria_label="Search" placeholder value=search />
                        <span class="row-count muted">{get_row_count_text}</span>
                    </div>
                </div>
                <RequestGrid requests open_index selected_id />
                {render_empty_notice}
            </div>
            <section class="card details" aria-label="Request details" tabindex="0">
                {move || open_request.get().map(|request| view! { <RequestDetails request /> })}
            </section>
        </div>
    }
}

#[component]
pub fn RequestsPage() -> impl IntoView {
    let contents = if use_project().capabilities.has_request_log {
        view! { <RequestLog /> }.into_any()
    } else {
        let text = "Your services call this back end directly, so pubscope can't see their requests, their errors or \
                    their names. The embedded broker logs all three.";
        view! { <Placeholder text /> }.into_any()
    };
    view! {
        <div class="title"><h1>"Requests"</h1></div>
        {contents}
    }
}
