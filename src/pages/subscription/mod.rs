//! A subscription's page: its diagnostics, metrics, charts and messages.

mod charts;
mod context;
mod debounce;
mod pull_cost;
mod reading;
mod redrive;
mod seek;
mod tiles;
mod workbench;

use leptos::prelude::*;
use pubscope_dashboard_core::catalog::Catalog;
use pubscope_dashboard_core::diagnostics::{DiagnosticContext, SuggestedAction, discarded, missing_grants};
use pubscope_inspection::{InspectionService, Summary};
use pubscope_model::{DeliveryType, Resource, ResourceKind, Subscription};

use self::charts::SubscriptionCharts;
use self::context::{DELETE_PERMISSION, SubscriptionContext, use_subscription};
use self::redrive::open_redrive_dialog;
use self::seek::{open_purge_dialog, open_replay_dialog};
use self::tiles::SubscriptionTiles;
use self::workbench::SubscriptionWorkbench;
use crate::components::dialogs::{
    open_alert_dialog, open_delete_dialog, open_new_subscription_dialog, open_settings_dialog,
};
use crate::components::{
    ChartWindowSelect, DeleteButton, DiagnosticBanner, MissingPermissions, ResourceLink, ResourceLoader,
};
use crate::state::{Activities, open_resource, use_project};
use crate::widgets::{Button, ModalHost};

/// The settings dialog tests a filter on this many rows.
const MAX_FILTER_SAMPLES: usize = 10_000;

fn open_settings(page: SubscriptionContext) {
    let samples = page.messages.read_table(|table| {
        table.iter_matching().take(MAX_FILTER_SAMPLES).map(|row| row.message.attributes.clone()).collect()
    });
    open_settings_dialog(
        page.project,
        ResourceKind::Subscription,
        serde_json::json!(page.config.get_untracked()),
        samples,
    );
}

fn run_suggested_action(page: SubscriptionContext, action: SuggestedAction) {
    match action {
        SuggestedAction::Browse(search) => {
            page.messages.set_search(search);
            page.request_browse();
        }
        SuggestedAction::ShowMessage(message_id) => page.show_message(message_id),
        SuggestedAction::ReadFullBacklog => page.request_full_read(),
        SuggestedAction::Replay(snapshot) => open_replay_dialog(page, Some(snapshot)),
        SuggestedAction::Open(name) => open_resource(&name),
        SuggestedAction::Redrive => open_redrive_dialog(page),
        SuggestedAction::Settings => open_settings(page),
        SuggestedAction::Delete => open_delete_dialog(page.project, ResourceKind::Subscription, page.get_name()),
        SuggestedAction::Subscribe(topic) => open_new_subscription_dialog(page.project, Some(topic)),
        SuggestedAction::Copy(text) => page.project.copy_to_clipboard(text, "Copied.".into()),
    }
}

#[component]
fn SettingPills(config: Subscription) -> impl IntoView {
    let delivery = match config.get_delivery_type() {
        DeliveryType::Pull => "pull".into(),
        DeliveryType::Push { endpoint } => format!("push to {endpoint}"),
        DeliveryType::Export { service, destination } => format!("{service} {destination}"),
    };
    let labels = [
        Some(delivery),
        (config.ack_deadline_seconds > 0).then(|| format!("ack deadline {} s", config.ack_deadline_seconds)),
        config.enable_message_ordering.then(|| "ordered".into()),
        config.enable_exactly_once_delivery.then(|| "exactly once".into()),
        (!config.filter.is_empty()).then(|| format!("filter {}", config.filter)),
    ];
    let dead_letter_pill = config.dead_letter_policy.map(|policy| {
        view! {
            <div class="pill">
                <span>{format!("{} attempts → ", policy.max_delivery_attempts)}</span>
                <ResourceLink name=policy.dead_letter_topic />
            </div>
        }
    });
    // A user who may not read the settings has only the subscription's name.
    (!config.topic.is_empty()).then(|| {
        view! {
            <div class="muted"><span>"subscribes to "</span><ResourceLink name=config.topic /></div>
            {labels.into_iter().flatten().map(|label| view! { <span class="pill">{label}</span> }).collect_view()}
            {dead_letter_pill}
        }
    })
}

#[component]
fn SubscriptionTitle() -> impl IntoView {
    let page = use_subscription();
    let denial_reason = page.consume_denial;
    let id = page.config.read().id().to_owned();
    view! {
        <div class="title">
            <h1>{id}</h1>
            {move || view! { <SettingPills config=page.config.get() /> }}
            <div class="actions">
                <ChartWindowSelect />
                <Button
                    label="Alert…"
                    in_palette=true
                    on_click=move |()| open_alert_dialog(page.project, page.get_name())
                />
                <Button
                    label="Replay…"
                    in_palette=true
                    denial_reason
                    on_click=move |()| open_replay_dialog(page, None)
                />
                <Button label="Purge…" in_palette=true denial_reason on_click=move |()| open_purge_dialog(page) />
                <Button label="Settings" in_palette=true on_click=move |()| open_settings(page) />
                <DeleteButton
                    kind=ResourceKind::Subscription
                    name=page.get_name()
                    denial_reason=page.permissions.require(DELETE_PERMISSION)
                />
            </div>
        </div>
    }
}

#[component]
fn SubscriptionDiagnostics() -> impl IntoView {
    let page = use_subscription();
    let SubscriptionContext { project, config, metrics, .. } = page;
    let grants_diagnostic = RwSignal::new(None);
    if project.capabilities.enforces_iam && config.read().dead_letter_policy.is_some() {
        page.task_scope.spawn(async move {
            let grants = project.get_session().list_missing_grants(page.get_name()).await.unwrap_or_default();
            grants_diagnostic.set(missing_grants::check(&grants));
        });
    }
    let diagnostics = Memo::new(move |_| {
        let consumer_stats = metrics.consumer_stats.get();
        let subscription = config.get();
        let discarded_diagnostic = discarded::check(&subscription.topic, consumer_stats.discarded_count);
        let summary = metrics.time_series.read().get_summary("", project.capabilities.resolution);
        let summary = summary.map(|summary| Summary { consumer_stats, ..summary });
        let context = DiagnosticContext {
            subscription: &subscription,
            catalog: &project.get_catalog(),
            summary: summary.as_ref(),
            capabilities: project.capabilities,
            now: project.clock.get(),
        };
        grants_diagnostic
            .get()
            .into_iter()
            .chain(context.get_diagnostics())
            .chain(discarded_diagnostic)
            .collect::<Vec<_>>()
    });
    let on_action = Callback::new(move |action| run_suggested_action(page, action));
    move || {
        diagnostics
            .get()
            .into_iter()
            .map(|diagnostic| view! { <DiagnosticBanner diagnostic on_action /> })
            .collect_view()
    }
}

#[component]
fn SubscriptionDetails(config: RwSignal<Subscription>) -> impl IntoView {
    let page = SubscriptionContext::start(use_project(), config);
    provide_context(page);
    provide_context(page.modal);
    let pending_action = expect_context::<Activities>().pending_action;
    Effect::new(move || {
        if let Some(pending) = pending_action.get().filter(|pending| pending.subscription == page.get_name()) {
            pending_action.set(None);
            untrack(|| run_suggested_action(page, pending.action));
        }
    });
    view! {
        <SubscriptionTitle />
        <MissingPermissions permissions=page.permissions />
        <SubscriptionDiagnostics />
        <SubscriptionTiles />
        <SubscriptionCharts />
        <SubscriptionWorkbench />
        <ModalHost modal=page.modal />
    }
}

#[component]
pub fn SubscriptionPage(name: String) -> impl IntoView {
    view! {
        <ResourceLoader name find_in_catalog=Catalog::get_subscription let:config>
            <SubscriptionDetails config />
        </ResourceLoader>
    }
}
