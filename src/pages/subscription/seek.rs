//! The dialogs for Purge and Replay.

use leptos::prelude::*;
use pubscope_client::SeekTarget;
use pubscope_client::runtime::now;
use pubscope_dashboard_core::actions::wording::format_seek_preview;
use pubscope_dashboard_core::actions::{Job, SeekGoal, SeekRequest, get_undo_duration, preview_seek, seek};
use pubscope_dashboard_core::consequences::format_undo_terms;
use pubscope_dashboard_core::diagnostics::SuggestedAction;
use pubscope_formats::format::{format_count, format_metric};
use pubscope_formats::payload::truncate_utf8;
use pubscope_inspection::UNDO_LABEL;
use pubscope_model::internal::is_internal_resource;
use pubscope_model::{DELETED_TOPIC, Resource, SignedDuration, Snapshot, get_resource_id};

use super::context::{SubscriptionContext, use_subscription};
use super::debounce::create_debounced_signal;
use crate::browser::time::{TimeFormat, format_local_time, parse_local_time};
use crate::components::{ConfirmForm, SubmitAction};
use crate::state::{ActionFailure, ActionResult, PendingAction};
use crate::widgets::{Binding, Checkbox, Field, InputKind, Keyed, Paragraph, Select, TaskScope, TextInput};

const PREVIEW_DELAY: SignedDuration = SignedDuration::from_millis(150);
const DEFAULT_REPLAY_AGE: SignedDuration = SignedDuration::from_seconds(3_600);
/// The rest of a snapshot id's 255 bytes is for the action and the time.
const MAX_SNAPSHOT_PREFIX_ID_BYTES: usize = 200;

pub fn open_purge_dialog(page: SubscriptionContext) {
    page.modal.open("Purge", PurgeDialog);
}

/// Selects `snapshot`, or else the snapshot of the latest purge, if there is one.
pub fn open_replay_dialog(page: SubscriptionContext, snapshot: Option<String>) {
    page.modal.open("Replay", move || view! { <ReplayDialog initial_snapshot=snapshot.clone() /> });
}

fn get_topic_retention(page: SubscriptionContext) -> Option<SignedDuration> {
    let config = page.config.get();
    let listed_retention =
        page.project.get_catalog().get_topic(&config.topic).and_then(|topic| topic.message_retention_duration);
    listed_retention.or(config.get_topic_retention())
}

/// Returns the start of the ids of the snapshots that are taken before `action_name`.
fn get_snapshot_prefix(page: SubscriptionContext, action_name: &str) -> String {
    format!("{}-before-{action_name}-", truncate_utf8(get_resource_id(&page.get_name()), MAX_SNAPSHOT_PREFIX_ID_BYTES))
}

/// The snapshot to take before a seek, so that the seek can be undone.
#[derive(Clone, Copy)]
struct UndoSnapshot {
    is_possible: bool,
    is_enabled: RwSignal<bool>,
    id: RwSignal<String>,
}

impl UndoSnapshot {
    fn new(page: SubscriptionContext, action_name: &str) -> Self {
        // The milliseconds keep the ids of a seek and of its immediate undo distinct.
        let local_time = format_local_time(now(), TimeFormat::DateTimeMillis);
        let timestamp = local_time.replace(['-', ':'], "").replace([' ', '.'], "-");
        let is_possible = !page.is_too_old_for_snapshot();
        Self {
            is_possible,
            is_enabled: RwSignal::new(is_possible && page.config.read().topic != DELETED_TOPIC),
            id: RwSignal::new(get_snapshot_prefix(page, action_name) + &timestamp),
        }
    }

    fn get_id(self) -> Option<String> {
        self.is_enabled.get().then(|| self.id.get().trim().to_owned())
    }
}

#[component]
fn UndoSnapshotInputs(snapshot: UndoSnapshot) -> impl IntoView {
    if !snapshot.is_possible {
        return view! {
            <p class="banner warning">
                "This can't be undone: Google Cloud refuses a snapshot when the oldest message is within an hour of "
                "7 days old. To keep the messages, Pull and Export them first."
            </p>
        }
        .into_any();
    }
    let page = use_subscription();
    let capabilities = page.project.capabilities;
    let oldest_age = page.get_oldest_age().unwrap_or_default();
    let undo_duration = get_undo_duration(capabilities, &page.config.get(), get_topic_retention(page), oldest_age);
    let terms = format_undo_terms(capabilities, undo_duration);
    view! {
        <Checkbox label="Take a snapshot first, so that this can be undone" is_checked=snapshot.is_enabled />
        <Show when=move || snapshot.is_enabled.get()>
            <Field label="Snapshot id" hint=terms.clone()><TextInput value=snapshot.id /></Field>
        </Show>
    }
    .into_any()
}

fn run_seek(
    page: SubscriptionContext,
    goal: Option<SeekGoal>,
    snapshot_id: Option<String>,
    job: Job,
) -> impl Future<Output = Result<ActionResult, ActionFailure>> {
    let config = page.config.get();
    let topic_retention = get_topic_retention(page);
    page.run_action(async move |controller| {
        let goal = goal.ok_or("Give a whole date and time.")?;
        let report = seek(&controller, &config, SeekRequest { goal, snapshot_id, topic_retention }, &job).await;
        let undo = report.undo.clone().filter(|_| report.error.is_none());
        let undo = undo
            .map(|undo| PendingAction { subscription: config.name, action: SuggestedAction::Replay(undo.snapshot) });
        Ok(ActionResult { undo, ..ActionResult::from_report(&report) })
    })
}

#[component]
fn PurgeDialog() -> impl IntoView {
    let page = use_subscription();
    let snapshot = UndoSnapshot::new(page, "purge");
    let describe_purge = move || {
        let backlog = format_metric(page.get_backlog(), |message_count| format_count(message_count, "message"));
        format!(
            "Acks the whole backlog of {} ({backlog}). No consumer will get those messages.",
            page.config.read().id()
        )
    };
    let action = SubmitAction::new(move |job| run_seek(page, Some(SeekGoal::Purge), snapshot.get_id(), job));
    view! {
        <ConfirmForm
            label="Purge"
            progress_label="Purging"
            destroys=Some(page.get_name())
            total_count=Signal::stored(None)
            report_to=page.messages.runner
            action
        >
            <p>{describe_purge}</p>
            <UndoSnapshotInputs snapshot />
        </ConfirmForm>
    }
}

#[component]
fn ReplayTimeInput(time_text: RwSignal<String>, retains_acked: bool) -> impl IntoView {
    let page = use_subscription();
    let warning = if page.config.read().enable_message_ordering && !page.project.capabilities.can_seek_ordered_to_time {
        Some("The emulator can't seek an ordered subscription to a time. Choose a snapshot.")
    } else if !retains_acked {
        Some("Neither this subscription nor its topic retains acked messages, so a time brings none back.")
    } else {
        None
    };
    // An unfinished date reads as blank, and writing that back would clear all its parts.
    let value = Binding::new(move || time_text.get_untracked(), move |text| time_text.set(text));
    let hint = "In your time zone. Older unacked messages are acked; newer ones that are retained are delivered again.";
    view! {
        <Field label="Time" hint><TextInput kind=InputKind::DateTime value /></Field>
        {warning.map(|text| view! { <Paragraph class="banner warning" text /> })}
    }
}

/// Returns the snapshots of the subscription's topic.
async fn list_snapshots(page: SubscriptionContext) -> Vec<Snapshot> {
    let mut snapshots = page.project.get_session().client.list::<Snapshot>().await.unwrap_or_default();
    snapshots.retain(|snapshot| snapshot.topic == page.config.read().topic && !is_internal_resource(&snapshot.name));
    snapshots
}

fn describe_snapshot_replay(page: SubscriptionContext, snapshot: &Snapshot) -> &'static str {
    if snapshot.labels.get(UNDO_LABEL).is_some() && page.project.capabilities.has_undo_snapshots {
        "The messages in the snapshot are delivered again. The present backlog stays, with its attempt counts reset."
    } else {
        "What was unacked in the snapshot, and all that was published since, is delivered again. The rest is acked."
    }
}

#[component]
fn ReplayDialog(initial_snapshot: Option<String>) -> impl IntoView {
    let page = use_subscription();
    let project = page.project;
    let undo_snapshot = UndoSnapshot::new(page, "replay");
    let retains_acked = page.config.read().retain_acked_messages || get_topic_retention(page).is_some();
    let default_time = format_local_time(project.clock.get() - DEFAULT_REPLAY_AGE, TimeFormat::DateTime);
    let time_text = RwSignal::new(default_time.replace(' ', "T"));
    // `None` until they are listed.
    let snapshots = RwSignal::new(None::<Vec<Snapshot>>);
    // Option 0 is a time, and the snapshots follow.
    let selected_index = RwSignal::new(0_usize);
    TaskScope::new().spawn(async move {
        let listed = list_snapshots(page).await;
        let purge_prefix = get_snapshot_prefix(page, "purge");
        let purge_snapshots = listed.iter().filter(|snapshot| snapshot.id().starts_with(&purge_prefix));
        let initial_name = initial_snapshot.or_else(|| purge_snapshots.map(|snapshot| snapshot.name.clone()).max());
        let index = listed.iter().position(|snapshot| Some(&snapshot.name) == initial_name.as_ref());
        selected_index.set(index.map_or(0, |index| index + 1));
        snapshots.set(Some(listed));
    });
    let selected_snapshot = Memo::new(move |_| snapshots.get()?.get(selected_index.get().checked_sub(1)?).cloned());
    let target = Memo::new(move |_| match selected_snapshot.get() {
        Some(snapshot) => Some(SeekTarget::Snapshot(snapshot.name)),
        None => parse_local_time(&time_text.get()).map(SeekTarget::Time),
    });
    let preview = create_debounced_signal(
        target,
        |_| PREVIEW_DELAY,
        move |target| async move {
            match target {
                Some(SeekTarget::Time(_)) if !retains_acked => String::new(),
                Some(target) => {
                    format_seek_preview(preview_seek(&project.get_session(), &page.get_name(), target).await)
                }
                None => String::new(),
            }
        },
    );
    let render_target_select = move |snapshots: Vec<Snapshot>| {
        let snapshot_labels = snapshots.iter().map(|snapshot| format!("The snapshot {}", snapshot.id()));
        let options = std::iter::once("A time".to_owned()).chain(snapshot_labels).collect();
        view! { <Field label="Replay to"><Select options selected_index /></Field> }
    };
    let render_target_details = move || match selected_snapshot.get() {
        None => view! { <ReplayTimeInput time_text retains_acked /> }.into_any(),
        Some(snapshot) => view! { <Paragraph text=describe_snapshot_replay(page, &snapshot) /> }.into_any(),
    };
    let render_preview = move || match preview.get() {
        None => Some(view! { <Paragraph class="muted" text="Counting what this would change…" /> }.into_any()),
        Some(text) => (!text.is_empty()).then(|| view! { <Paragraph class="banner" text /> }.into_any()),
    };
    let is_ready = move || snapshots.read().is_some() && preview.read().is_some();
    let action =
        SubmitAction::new(move |job| run_seek(page, target.get().map(SeekGoal::Replay), undo_snapshot.get_id(), job));
    view! {
        <ConfirmForm
            label="Replay"
            progress_label="Replaying"
            destroys=Some(page.get_name())
            is_ready
            report_to=page.messages.runner
            action
        >
            <Keyed key=move || snapshots.get().unwrap_or_default() children=render_target_select />
            {render_target_details}
            {render_preview}
            <UndoSnapshotInputs snapshot=undo_snapshot />
        </ConfirmForm>
    }
}
