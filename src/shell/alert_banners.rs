use leptos::prelude::*;
use pubscope_dashboard_core::alerts::Alert;
use pubscope_dashboard_core::route::format_resource_href;
use pubscope_model::ResourceName;

use crate::components::dialogs::open_alert_dialog;
use crate::state::{AlertContext, use_project};
use crate::widgets::{Button, Link, Paragraph, Variant};

#[component]
fn AlertBanner(alert: Alert) -> impl IntoView {
    let project = use_project();
    let Alert { subscription, text, .. } = alert;
    let title = match ResourceName::split(&subscription) {
        Some(name) if name.project != project.get_id() => format!("Alert in {}. ", name.project),
        _ => "Alert. ".into(),
    };
    let href = format_resource_href(&subscription);
    let on_click = move |()| open_alert_dialog(project, subscription.clone());
    view! {
        <p class="banner alarm">
            <strong>{title}</strong>
            {text}". "<Link href text="Open it" />" · "<Button label="Change it" variant=Variant::Quiet on_click />
        </p>
    }
}

/// The alerts that are raised, and those that cleared recently.
#[component]
pub fn AlertBanners() -> impl IntoView {
    let state = expect_context::<AlertContext>().state;
    let render_cleared =
        |(alert, _): (Alert, _)| view! { <Paragraph class="banner" text=format!("{}.", alert.text) /> };
    view! {
        <div class="alerts" aria-live="polite">
            {move || state.get().raised.into_iter().map(|alert| view! { <AlertBanner alert /> }).collect_view()}
            {move || state.get().cleared.into_iter().map(render_cleared).collect_view()}
        </div>
    }
}
