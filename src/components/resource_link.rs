use leptos::prelude::*;
use pubscope_dashboard_core::route::format_resource_href;
use pubscope_model::ResourceName;

use crate::widgets::Link;

/// A link whose text is the resource's id. A placeholder for a name, such as `_deleted-topic_`, is plain text.
#[component]
pub fn ResourceLink(#[prop(into)] name: String) -> impl IntoView {
    match ResourceName::split(&name).map(|parts| parts.id.to_owned()) {
        Some(id) => view! { <Link href=format_resource_href(&name) text=id /> }.into_any(),
        None => view! { <span class="muted">{name}</span> }.into_any(),
    }
}
