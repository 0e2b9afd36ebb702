//! The open row of the request log.

use leptos::prelude::*;
use pubscope_dashboard_core::request_log::{format_likely_cause, get_status_name};
use pubscope_formats::format::{format_bytes, format_count, format_integer};
use pubscope_inspection::{FailureLevel, LoggedRequest, PayloadExcerpt, RequestFailure};

use crate::browser::time::{TimeFormat, format_local_time};
use crate::widgets::{DescriptionList, Paragraph};

#[component]
fn RejectedPayload(payload: PayloadExcerpt) -> impl IntoView {
    let note = match payload.omitted_bytes {
        0 if payload.text.is_empty() => "Empty body".into(),
        0 => String::new(),
        omitted_bytes => format!("… and {} more", format_bytes(omitted_bytes)),
    };
    view! { <pre class="excerpt">{payload.text}<span class="muted">{note}</span></pre> }
}

#[component]
fn FailureExplanation(failure: RequestFailure) -> impl IntoView {
    let note = match failure.level {
        FailureLevel::Routine => Some("This error is routine when a client sets up or removes its resources.".into()),
        _ => failure.likely_cause.map(|cause| format!("Likely cause: {}", format_likely_cause(&cause))),
    };
    view! {
        <Paragraph text=failure.message />
        {note.map(|text: String| view! { <Paragraph class="banner" text /> })}
    }
}

#[component]
fn RejectedPayloads(payloads: Vec<PayloadExcerpt>, omitted_count: u64) -> impl IntoView {
    let omission = (omitted_count > 0).then(|| format!("Not kept: {}.", format_count(omitted_count, "other payload")));
    view! {
        <h2>"Rejected payloads"</h2>
        {payloads.into_iter().map(|payload| view! { <RejectedPayload payload /> }).collect_view()}
        {omission.map(|text| view! { <Paragraph class="muted" text /> })}
    }
}

#[component]
pub fn RequestDetails(request: LoggedRequest) -> impl IntoView {
    let title = format!("{} · {}", request.method, get_status_name(&request));
    let entries = [
        ("Service", request.service.to_string()),
        ("Client", request.client.to_string()),
        ("Resource", request.resource),
        ("Calls", format_integer(request.call_count)),
        ("First", format_local_time(request.first_time, TimeFormat::DateTime)),
        ("Last", format_local_time(request.last_time, TimeFormat::DateTime)),
    ];
    let entries = entries.into_iter().map(|(term, value)| (term.to_owned(), value)).collect();
    let payloads = request.failure.as_ref().filter(|failure| !failure.payloads.is_empty()).map(|failure| {
        view! { <RejectedPayloads payloads=failure.payloads.clone() omitted_count=failure.omitted_payload_count /> }
    });
    view! {
        <h2>{title}</h2>
        {request.failure.map(|failure| view! { <FailureExplanation failure /> })}
        <DescriptionList entries />
        {payloads}
    }
}
