//! Who would receive the republished messages.

use leptos::prelude::*;
use pubscope_dashboard_core::actions::{Destination, RedrivePlan};
use pubscope_formats::format::format_name_list;
use pubscope_model::get_resource_id;

use crate::widgets::Paragraph;

/// Returns a class and a text.
fn describe_destination(topic: &str, destination: &Destination) -> (&'static str, String) {
    let sources = format_name_list(destination.source_subscriptions.iter().map(|name| get_resource_id(name)));
    let mut route = if sources.is_empty() { String::new() } else { format!("From {sources}. ") };
    route += &format!("To the topic {}.", get_resource_id(topic));
    if destination.has_transforms {
        route += " Its message transforms will run on them again, and may drop some.";
    }
    let subscription_ids: Vec<&str> = destination.subscriptions.iter().map(|(name, _)| get_resource_id(name)).collect();
    match subscription_ids[..] {
        [] => (
            "banner warning",
            format!("{route} It has no subscription, so nobody would receive these. They will be left here."),
        ),
        [id] => ("", format!("{route} Its subscription {id} gets a copy.")),
        _ => (
            "banner warning",
            format!("{route} Each of its subscriptions gets a copy too: {}.", subscription_ids.join(", ")),
        ),
    }
}

#[component]
pub fn PlanSummary(plan: RedrivePlan) -> impl IntoView {
    let mut paragraphs: Vec<_> =
        plan.destinations.iter().map(|(topic, destination)| describe_destination(topic, destination)).collect();
    let deleted_sources = format_name_list(plan.deleted_source_subscriptions.iter().map(|name| get_resource_id(name)));
    if !deleted_sources.is_empty() {
        let text = format!("The source {deleted_sources}, or its topic, is gone. Name a topic for those messages.");
        paragraphs.push(("banner warning", text));
    }
    if paragraphs.is_empty() {
        paragraphs.push(("muted", "These are not known to be dead letters, so name the topic to send them to.".into()));
    }
    paragraphs.into_iter().map(|(class, text)| view! { <Paragraph class text /> }).collect_view()
}
