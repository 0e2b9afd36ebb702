//! A schema's page: its revisions, and validating a message against it.

use leptos::prelude::*;
use pubscope_dashboard_core::draft::{BodyFormat, Draft};
use pubscope_dashboard_core::session::Session;
use pubscope_model::{ResourceKind, Schema, SignedDuration, Timestamp, get_resource_id};

use crate::browser::time::{TimeFormat, format_local_time};
use crate::components::dialogs::{get_schema_type_label, open_schema_dialog};
use crate::components::{ActivityStatus, DeleteButton, ResourceLoader};
use crate::state::{ActionOptions, ActionResult, ActionRunner, use_project};
use crate::widgets::{Button, ErrorBanner, Select, TaskScope, TextArea};

const BODY_FORMATS: [(BodyFormat, &str); 3] =
    [(BodyFormat::Json, "JSON"), (BodyFormat::Base64, "Binary, as base64"), (BodyFormat::Hex, "Binary, as hex")];

async fn validate_draft(session: Session, schema_name: String, draft: Draft) -> ActionResult {
    let encoding = if draft.format == BodyFormat::Json { "JSON" } else { "BINARY" };
    let data = match draft.build_unvalidated_message(0) {
        Ok(message) => message.data,
        Err(error) => return ActionResult::failed(error),
    };
    match session.client.validate_message(&schema_name, encoding, data).await {
        Ok(()) => ActionResult::complete("It matches the latest revision."),
        Err(error) => ActionResult::failed(session.format_error(&error)),
    }
}

#[component]
fn MessageValidator(name: StoredValue<String>) -> impl IntoView {
    let project = use_project();
    let runner = ActionRunner::new();
    let body = RwSignal::new(String::new());
    let format_index = RwSignal::new(0_usize);
    let start_validation = move |()| {
        let draft = Draft { format: BODY_FORMATS[format_index.get()].0, body: body.get(), ..Draft::default() };
        runner.start(ActionOptions::new("Checking", Some(1)), |_| {
            validate_draft(project.get_session(), name.get_value(), draft)
        });
    };
    let options = BODY_FORMATS.map(|(_, label)| label.into()).into();
    view! {
        <div class="card stack">
            <h2>"Validate message"</h2>
            <TextArea aria_label="Message to validate" value=body />
            <div class="toolbar">
                <Select aria_label="Encoding" options selected_index=format_index />
                <Button label="Check" in_palette=true on_click=start_validation />
            </div>
            <ActivityStatus activity=runner.activity />
        </div>
    }
}

fn format_revision_label(revision: &Schema) -> String {
    // The emulator dates every revision in 1970.
    let create_time =
        revision.revision_create_time.filter(|time| *time > Timestamp::EPOCH + SignedDuration::from_days(365));
    let create_time = create_time.map(|time| format_local_time(time, TimeFormat::DateTime));
    format!("{} · {}", revision.revision_id, create_time.unwrap_or_default())
}

/// Google lists the newest revision first, and its emulator the oldest.
fn order_newest_first(revisions: &mut [Schema]) {
    let get_create_time = |revision: &Schema| revision.revision_create_time;
    if revisions.first().map(get_create_time) < revisions.last().map(get_create_time) {
        revisions.reverse();
    }
}

#[component]
fn SchemaDetails(latest: RwSignal<Schema>) -> impl IntoView {
    let project = use_project();
    let task_scope = TaskScope::new();
    let name = StoredValue::new(latest.read().name.split('@').next().unwrap_or_default().to_owned());
    let revisions = RwSignal::new(vec![latest.get()]);
    let error_message = RwSignal::new(None::<String>);
    let selected_index = RwSignal::new(0_usize);
    Effect::new(move || {
        // A toast follows each change that is made on this page.
        project.toast.track();
        latest.track();
        task_scope.spawn(async move {
            let session = project.get_session();
            let result = session.client.schema_revisions(&name.get_value()).await;
            error_message.set(result.as_ref().err().map(|error| session.format_error(error)));
            let mut listed = result.unwrap_or_default();
            order_newest_first(&mut listed);
            selected_index.set(0);
            revisions.set(listed);
        });
    });
    let get_selected = move || revisions.read().get(selected_index.get()).cloned();
    let render_definition = move || {
        if let Some(message) = error_message.get() {
            return view! { <ErrorBanner message /> }.into_any();
        }
        let type_label = revisions.read().first().map(get_schema_type_label);
        let options = revisions.read().iter().map(format_revision_label).collect();
        view! {
            <div class="card stack definition">
                <div class="toolbar">
                    <h2>{type_label}</h2>
                    <Select aria_label="Revision" options selected_index />
                </div>
                <pre tabindex="0">{move || get_selected().map(|revision| revision.definition)}</pre>
            </div>
        }
        .into_any()
    };
    let open_revision_dialog = move |()| {
        open_schema_dialog(project, get_selected().map(|revision| Schema { name: name.get_value(), ..revision }))
    };
    view! {
        <div class="title">
            <h1>{get_resource_id(&name.get_value()).to_owned()}</h1>
            <span class="muted">"schema"</span>
            <div class="actions">
                <Button
                    label="New revision"
                    in_palette=true
                    denial_reason=project.require_write_access()
                    is_enabled=move || get_selected().is_some()
                    on_click=open_revision_dialog
                />
                <DeleteButton kind=ResourceKind::Schema name=name.get_value() />
            </div>
        </div>
        {render_definition}
        <MessageValidator name />
    }
}

#[component]
pub fn SchemaPage(name: String) -> impl IntoView {
    view! {
        <ResourceLoader name find_in_catalog=|_, _| None let:latest>
            <SchemaDetails latest />
        </ResourceLoader>
    }
}
