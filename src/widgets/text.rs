use leptos::prelude::*;

#[component]
pub fn Paragraph(#[prop(optional)] class: &'static str, #[prop(into)] text: String) -> impl IntoView {
    view! { <p class=class>{text}</p> }
}

/// Its text is also its tooltip, since a table truncates a long name.
#[component]
pub fn Link(#[prop(optional)] class: &'static str, href: String, #[prop(into)] text: String) -> impl IntoView {
    let title = text.clone();
    view! { <a class=class href=href title=title>{text}</a> }
}

/// Stands in for a page's contents.
#[component]
pub fn Placeholder(text: &'static str) -> impl IntoView {
    view! { <Paragraph class="card empty-notice" text /> }
}

/// A gcloud command in backticks is set as code. Other backticks may be the user's, and stay.
#[component]
pub fn ErrorBanner(#[prop(into)] message: String) -> impl IntoView {
    let parts = message.split_once("`gcloud ").and_then(|(before, rest)| Some((before, rest.split_once('`')?)));
    let (before, command, after) = match parts {
        Some((before, (arguments, after))) => (before, Some(format!("gcloud {arguments}")), after),
        None => (message.as_str(), None, ""),
    };
    view! {
        <p class="banner alarm" role="alert">
            {before.to_owned()}
            {command.map(|command| view! { <span class="command">{command}</span> })}
            {after.to_owned()}
        </p>
    }
}

/// Terms, each with its value.
#[component]
pub fn DescriptionList(entries: Vec<(String, String)>, #[prop(optional)] value_class: &'static str) -> impl IntoView {
    let render_entry = move |(term, value)| {
        view! {
            <dt>{term}</dt>
            <dd><span class=value_class>{value}</span></dd>
        }
    };
    view! { <dl class="facts">{entries.into_iter().map(render_entry).collect_view()}</dl> }
}
