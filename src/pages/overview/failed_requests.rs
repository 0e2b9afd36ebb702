//! The banner for requests that failed recently.

use leptos::prelude::*;
use pubscope_client::runtime::with_timeout;
use pubscope_dashboard_core::request_log::{format_explanation, format_resource_label};
use pubscope_dashboard_core::route::format_requests_href;
use pubscope_formats::format::format_count;
use pubscope_inspection::{InspectionService, LoggedRequest, RequestLogQuery};

use crate::state::{start_polling, use_project};
use crate::widgets::{Link, Paragraph, set_if_changed};

const MAX_LISTED_FAILURES: usize = 3;

fn format_failure(request: &LoggedRequest, project_id: &str) -> String {
    let resource = format_resource_label(&request.resource, project_id);
    format!("{} called {} on {resource}: {}", request.service, request.method, format_explanation(request))
}

#[component]
pub fn FailedRequestsBanner() -> impl IntoView {
    let project = use_project();
    let descriptions = RwSignal::new(Vec::<String>::new());
    start_polling(move || async move {
        let session = project.get_session();
        let policy = &project.capabilities.polling;
        let query = RequestLogQuery { project: project.get_id(), is_alarms_only: true };
        if let Some(Ok(page)) = with_timeout(policy.metrics_timeout, session.list_requests(query)).await {
            let listed_requests = page.requests.iter().take(MAX_LISTED_FAILURES);
            let mut lines: Vec<_> = listed_requests.map(|request| format_failure(request, &project.get_id())).collect();
            if page.requests.len() > lines.len() {
                lines.push(format!("and {}", format_count(page.requests.len() - lines.len(), "other error")));
            }
            set_if_changed(descriptions, lines);
        }
        policy.catalog_interval
    });
    view! {
        <section class="banner alarm failed-requests" aria-label="Failed requests">
            <p>
                <strong>{move || format_count(project.failed_request_count.get(), "request")}" failed. "</strong>
                <Link href=format_requests_href(&project.get_id()) text="Show the log" />
            </p>
            {move || descriptions.get().into_iter().map(|text| view! { <Paragraph text /> }).collect_view()}
        </section>
    }
}
