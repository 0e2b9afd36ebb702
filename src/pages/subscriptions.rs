//! The list of subscriptions.

use leptos::prelude::*;
use pubscope_formats::format::format_count;
use pubscope_model::ResourceKind;

use crate::components::dialogs::open_new_subscription_dialog;
use crate::components::{CatalogGate, HealthIndex, ListTitle, SubscriptionTable};
use crate::state::use_project;

#[component]
pub fn SubscriptionsPage() -> impl IntoView {
    let project = use_project();
    let health_index = HealthIndex::new(project);
    let caption = move || format_count(project.get_catalog().subscriptions().len(), "subscription");
    view! {
        <ListTitle
            title="Subscriptions"
            kind=ResourceKind::Subscription
            open_create_dialog=|project| open_new_subscription_dialog(project, None)
        />
        <CatalogGate><SubscriptionTable health_index caption /></CatalogGate>
    }
}
