//! A topic's page: its subscriptions, the publisher and the tail.

mod draft_storage;
mod import_dialog;
mod published_outcome;
mod publisher;
mod summary;
mod tail;
mod templates_dialog;

use leptos::prelude::*;
use pubscope_dashboard_core::actions::list_topic_subscriptions;
use pubscope_dashboard_core::catalog::Catalog;
use pubscope_dashboard_core::diagnostics::{SuggestedAction, discarded, ignored_settings, no_subscription};
use pubscope_formats::format::format_duration;
use pubscope_inspection::{InspectionService, MetricValue};
use pubscope_model::{ResourceKind, Topic, get_resource_id};

use self::publisher::{PUBLISH_PERMISSION, Publisher};
use self::summary::TopicSummary;
use self::tail::TopicTail;
use crate::components::dialogs::{open_new_subscription_dialog, open_settings_dialog};
use crate::components::{DeleteButton, DiagnosticBanner, MissingPermissions, ResourceLink, ResourceLoader};
use crate::state::{Permissions, ProjectContext, start_polling, use_project};
use crate::widgets::{Button, Modal, ModalHost, set_if_changed};

const ATTACH_PERMISSION: &str = "pubsub.topics.attachSubscription";
const DELETE_PERMISSION: &str = "pubsub.topics.delete";
const PERMISSIONS: [&str; 4] = [PUBLISH_PERMISSION, ATTACH_PERMISSION, "pubsub.topics.update", DELETE_PERMISSION];

#[derive(Clone, PartialEq)]
struct TopicFanOut {
    /// The names of the user's subscriptions to the topic, in any project.
    subscriptions: Vec<String>,
    /// How many messages the topic discarded because it had no subscription.
    discarded_count: MetricValue,
}

/// The signal is `None` until the first response.
fn poll_fan_out(project: ProjectContext, name: StoredValue<String>) -> RwSignal<Option<TopicFanOut>> {
    let fan_out = RwSignal::new(None);
    let poll = start_polling(move || async move {
        let session = project.get_session();
        if let Ok(subscriptions) = list_topic_subscriptions(&session, &name.get_value()).await {
            let discarded_count = session.count_discarded(name.get_value()).await.unwrap_or_default();
            set_if_changed(fan_out, Some(TopicFanOut { subscriptions, discarded_count }));
        }
        project.capabilities.polling.resource_interval
    });
    Effect::watch(move || project.catalog.track(), move |_, _, _| poll.trigger_refresh(), false);
    fan_out
}

#[component]
fn SettingPills(topic: Topic) -> impl IntoView {
    let render_schema = |name: String| view! { <div class="pill"><span>"schema "</span><ResourceLink name /></div> };
    let render_retention =
        |duration| view! { <span class="pill">{format!("retention {}", format_duration(duration))}</span> };
    view! {
        {topic.schema_settings.map(|settings| render_schema(settings.schema))}
        {topic.message_retention_duration.map(render_retention)}
    }
}

#[component]
fn TopicDetails(topic: RwSignal<Topic>) -> impl IntoView {
    let project = use_project();
    let modal = Modal::new();
    provide_context(modal);
    let name = StoredValue::new(topic.read().name.clone());
    let permissions = Permissions::fetch(project, ResourceKind::Topic, name.get_value(), &PERMISSIONS);
    let fan_out = poll_fan_out(project, name);
    let open_settings = move |()| {
        open_settings_dialog(project, ResourceKind::Topic, serde_json::json!(topic.get_untracked()), Vec::new())
    };
    let add_subscription = move |()| open_new_subscription_dialog(project, Some(name.get_value()));
    let on_action =
        Callback::new(
            move |action| if action == SuggestedAction::Settings { open_settings(()) } else { add_subscription(()) },
        );
    let render_diagnostics = move || {
        let topic = topic.get();
        let delivery_diagnostic = fan_out.get().and_then(|TopicFanOut { subscriptions, discarded_count }| {
            no_subscription::check(&topic, subscriptions.len(), discarded_count)
                .or_else(|| discarded::check(&topic.name, discarded_count.get_value()?))
        });
        let diagnostics =
            delivery_diagnostic.into_iter().chain(ignored_settings::check_topic(&topic, project.capabilities));
        diagnostics.map(|diagnostic| view! { <DiagnosticBanner diagnostic on_action /> }).collect_view()
    };
    let subscriptions = Memo::new(move |_| fan_out.get().map(|fan_out| fan_out.subscriptions));
    let has_no_subscriptions = move || fan_out.read().as_ref().is_some_and(|fan_out| fan_out.subscriptions.is_empty());
    view! {
        <div class="title">
            <h1>{get_resource_id(&name.get_value()).to_owned()}</h1>
            <span class="muted">"topic"</span>
            {move || view! { <SettingPills topic=topic.get() /> }}
            <div class="actions">
                <Button
                    label="New subscription"
                    denial_reason=permissions.require(ATTACH_PERMISSION)
                    on_click=add_subscription
                />
                <Button label="Settings" in_palette=true on_click=open_settings />
                <DeleteButton
                    kind=ResourceKind::Topic
                    name=name.get_value()
                    denial_reason=permissions.require(DELETE_PERMISSION)
                />
            </div>
        </div>
        <MissingPermissions permissions />
        {render_diagnostics}
        <div class="topic-top">
            <Publisher topic=name permissions has_no_subscriptions />
            <TopicSummary topic=name subscriptions />
        </div>
        <TopicTail topic=name />
        <ModalHost modal />
    }
}

#[component]
pub fn TopicPage(name: String) -> impl IntoView {
    view! {
        <ResourceLoader name find_in_catalog=Catalog::get_topic let:topic>
            <TopicDetails topic />
        </ResourceLoader>
    }
}
