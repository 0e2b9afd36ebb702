//! What happened to a message, with a mark that differs in shape as well as in colour.

use leptos::prelude::*;
use pubscope_dashboard_core::history::HistoryLocation;
use pubscope_dashboard_core::history::wording::Label;
use pubscope_dashboard_core::trace::Tone;

use crate::state::use_project;
use crate::widgets::Link;

pub fn get_tone_class(tone: Tone) -> &'static str {
    match tone {
        Tone::Neutral => "",
        Tone::Muted => "muted",
        Tone::Success => "good",
        Tone::Warning => "warning",
        Tone::Failure => "alarm",
    }
}

#[component]
pub fn OutcomeList(labels: Vec<Label>) -> impl IntoView {
    let render_label = |Label { tone, text }| {
        let tooltip = text.clone();
        view! { <span class=format!("outcome-mark {}", get_tone_class(tone)) title=tooltip>{text}</span>" " }
    };
    labels.into_iter().map(render_label).collect_view()
}

/// Opens the message, with its trace, on the History page.
#[component]
pub fn TraceLink(message_id: String, #[prop(optional)] class: &'static str) -> impl IntoView {
    let href = HistoryLocation::for_message(&message_id).format_href(&use_project().get_id());
    view! { <Link class href text="Trace" /> }
}
