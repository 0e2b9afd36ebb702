//! Editing and publishing a draft.

use leptos::prelude::*;
use pubscope_dashboard_core::actions::{
    Job, PublishProgress, PublishReport, list_topic_subscriptions, publish_messages,
};
use pubscope_dashboard_core::draft::Draft;
use pubscope_dashboard_core::number_inputs::{NumberError, parse_publish_count, parse_rate};
use pubscope_dashboard_core::session::Session;

use super::draft_storage::DraftStorage;
use super::import_dialog::ImportDialog;
use super::published_outcome::PublishedOutcome;
use super::templates_dialog::TemplatesDialog;
use crate::browser::focus;
use crate::components::{ActivityStatus, MessageEditor};
use crate::state::{ActionOptions, ActionResult, ActionRunner, Permissions, use_project};
use crate::widgets::{Button, InputKind, Keyed, Menu, Modal, TextInput, Variant, load_on_demand};

pub const PUBLISH_PERMISSION: &str = "pubsub.topics.publish";

/// Loads one of `entries`, each a label and a draft, into `draft`.
#[component]
fn DraftMenu(title: &'static str, entries: Signal<Vec<(String, Draft)>>, draft: RwSignal<Draft>) -> impl IntoView {
    let render_menu = move |entries: Vec<(String, Draft)>| {
        let (items, drafts): (Vec<_>, Vec<_>) = entries.into_iter().unzip();
        let on_select = move |index: usize| draft.set(drafts[index].clone());
        (!items.is_empty()).then(|| view! { <Menu title items on_select /> })
    };
    view! { <Keyed key=move || entries.get() children=render_menu /> }
}

/// Reserves values of `{{counter}}` first, so that two tabs never use the same, and releases those that are not used.
async fn publish_draft(
    session: &Session,
    topic: &str,
    storage: &DraftStorage,
    draft: Draft,
    message_count: usize,
    job: &Job,
) -> PublishReport {
    let reserved_count = if draft.expands_placeholders { message_count as u64 } else { 0 };
    let mut counter = 0;
    storage.update_store(|store| counter = store.reserve_counter(reserved_count));
    let progress = PublishProgress::new(message_count);
    let create_message = |index| draft.build_message(counter + index as u64 + 1);
    let report = publish_messages(session, topic, &progress, &create_message, job).await;
    let used_count = reserved_count.min(progress.borrow().get_sent_end() as u64);
    storage.update_store(|store| {
        store.release_counter(counter + used_count..counter + reserved_count);
        if report.published_count > 0 {
            store.record_sent_draft(draft);
        }
    });
    report
}

#[component]
pub fn Publisher(
    topic: StoredValue<String>,
    permissions: Permissions,
    #[prop(into)] has_no_subscriptions: Signal<bool>,
) -> impl IntoView {
    let project = use_project();
    let modal: Modal = expect_context();
    let runner = ActionRunner::new();
    let denial_reason = permissions.require(PUBLISH_PERMISSION);
    let storage = DraftStorage::open(project, &topic.get_value());
    let store = storage.store;
    let draft = storage.bind_current_draft();
    let storage = StoredValue::new(storage);
    let count_text = RwSignal::new("1".to_owned());
    let rate_text = RwSignal::new(String::new());
    let last_message_id = RwSignal::new(None::<String>);

    let start_publishing = move || -> Result<(), NumberError> {
        let message_count = parse_publish_count(&count_text.get())?;
        let rate = parse_rate(&rate_text.get())?;
        let session = project.get_session();
        let topic = topic.get_value();
        let draft = draft.get();
        let storage = storage.get_value();
        last_message_id.set(None);
        runner.start(
            ActionOptions { rate, ..ActionOptions::new("Publishing", Some(message_count)) },
            |job| async move {
                let mut report = publish_draft(&session, &topic, &storage, draft, message_count, &job).await;
                if report.published_count > 0 && project.capabilities.has_history {
                    last_message_id.try_set(Some(report.last_id.clone()));
                }
                // What the page knows may be seconds old, so the server confirms it.
                report.was_discarded = report.published_count > 0
                    && has_no_subscriptions.try_get_untracked() == Some(true)
                    && list_topic_subscriptions(&session, &topic).await.is_ok_and(|names| names.is_empty());
                ActionResult::from_report(&report)
            },
        );
        Ok(())
    };
    let handle_publish = move |()| {
        if let Err(error) = start_publishing() {
            runner.show_result(ActionResult::failed(error));
        }
    };
    let handle_key = move |event: web_sys::KeyboardEvent| {
        let is_shortcut = event.key() == "Enter" && (event.ctrl_key() || event.meta_key());
        if is_shortcut && denial_reason.get().is_none() {
            event.prevent_default();
            if !event.repeat() {
                handle_publish(());
            }
        }
    };
    let open_import_dialog = move |()| {
        modal.open("Import messages", move || {
            load_on_demand!(
                files,
                |topic: StoredValue<String>, runner: ActionRunner| view! { <ImportDialog topic report_to=runner /> }
            )
        });
    };
    let open_templates_dialog = move |()| modal.open("Templates", move || view! { <TemplatesDialog storage draft /> });
    let sent_drafts = Signal::derive(move || {
        store.read().sent_drafts.iter().map(|sent| (sent.format_summary(), sent.clone())).collect()
    });
    let templates = Signal::derive(move || store.read().templates.clone());
    focus::focus_next_frame(".publisher textarea");
    view! {
        <section class="card stack publisher" aria-label="New message" on:keydown=handle_key>
            <MessageEditor draft />
            <div class="toolbar">
                <Button
                    label="Publish"
                    variant=Variant::Primary
                    tooltip="Ctrl+Enter"
                    in_palette=true
                    denial_reason
                    is_enabled=move || runner.is_idle()
                    on_click=handle_publish
                />
                <label class="inline">"Number of messages"<TextInput kind=InputKind::Number value=count_text /></label>
                <label class="inline">
                    "Per second"<TextInput kind=InputKind::Number placeholder="any" value=rate_text />
                </label>
                <div class="actions">
                    <DraftMenu title="Sent" entries=sent_drafts draft />
                    <Show when=move || !store.read().sent_drafts.is_empty()>
                        <Button
                            label="Clear sent"
                            tooltip="Forgets the sent messages of every topic in this browser"
                            in_palette=true
                            on_click=move |()| storage.get_value().clear_all_sent_drafts()
                        />
                    </Show>
                    <DraftMenu title="Templates" entries=templates draft />
                    <Button label="Save as template" in_palette=true on_click=open_templates_dialog />
                    <Button label="Import" in_palette=true denial_reason on_click=open_import_dialog />
                </div>
            </div>
            <ActivityStatus activity=runner.activity is_cancellable=true>
                <Keyed key=move || last_message_id.get() let:message_id>
                    {message_id.map(|message_id| view! { <PublishedOutcome message_id /> })}
                </Keyed>
            </ActivityStatus>
        </section>
    }
}
