//! Exporting the project's topology, and importing one after a preview.

use leptos::prelude::*;
use pubscope_client::{Action, Step};
use pubscope_dashboard_core::session::Session;
use pubscope_dashboard_core::topology_export::export_topology;
use pubscope_formats::format::format_count;
use pubscope_formats::topology::{Export, UnknownFields, format_as_gcloud_script, format_as_yaml, parse_topology_file};

use crate::browser::files::{FileResult, save_file};
use crate::components::activity_status::ActivityStatus;
use crate::components::confirm_form::{ConfirmForm, SubmitAction};
use crate::state::{ActionOptions, ActionResult, ActionRunner, use_project};
use crate::widgets::{Button, Checkbox, ErrorBanner, FilePicker, TaskScope};

const MAX_LISTED_STEPS: usize = 500;

fn describe_export(export: &Export) -> String {
    let topics = format_count(export.topology.topics.len(), "topic");
    let subscriptions = format_count(export.topology.subscriptions.len(), "subscription");
    let omissions = match export.omitted_fields.len() {
        0 => String::new(),
        field_count => format!(" Left out {}, listed at the top of the file.", format_count(field_count, "setting")),
    };
    format!("Exported {topics} and {subscriptions}.{omissions}")
}

#[component]
fn TopologyExport() -> impl IntoView {
    let project = use_project();
    let runner = ActionRunner::new();
    let keeps_external_systems = RwSignal::new(false);
    let start_export = move |extension: &'static str, format_export: fn(&Export, &str) -> String| {
        let session = project.get_session();
        let project_id = project.get_id();
        let keeps_external_systems = keeps_external_systems.get();
        runner.start(ActionOptions::new("Reading", Some(1)), |_| async move {
            match export_topology(&session.client, keeps_external_systems).await {
                Ok(export) => {
                    save_file(&format!("{project_id}.{extension}"), format_export(&export, &project_id).as_bytes());
                    ActionResult::complete(describe_export(&export))
                }
                Err(error) => ActionResult::failed(session.format_error(&error)),
            }
        });
    };
    view! {
        <div class="stack">
            <div class="toolbar">
                <Button label="Export YAML" on_click=move |()| start_export("yaml", format_as_yaml) />
                <Button label="Export gcloud script" on_click=move |()| start_export("sh", format_as_gcloud_script) />
                <Checkbox label="Keep push endpoints, exports and ingestion" is_checked=keeps_external_systems />
            </div>
            <p class="muted">"Subscriptions that are detached, or whose topic is deleted, are left out."</p>
            <ActivityStatus activity=runner.activity />
        </div>
    }
}

#[derive(Clone)]
enum ImportState {
    NoFile,
    Failed { message: String },
    Planned { file_name: String, steps: Vec<Step> },
}

async fn plan_import(session: &Session, result: FileResult) -> ImportState {
    let file = match result {
        Ok(file) => file,
        Err(error) => return ImportState::Failed { message: error.to_string() },
    };
    let may_know_more_fields = session.get_capabilities().applies_all_settings;
    let unknown_fields = if may_know_more_fields { UnknownFields::PassThrough } else { UnknownFields::Reject };
    let topology = match parse_topology_file(&file.contents, unknown_fields) {
        Ok(topology) => topology,
        Err(error) => return ImportState::Failed { message: format!("{}: {error} Nothing was applied.", file.name) },
    };
    match session.client.plan_topology(&topology).await {
        Ok(steps) => ImportState::Planned { file_name: file.name, steps },
        Err(error) => ImportState::Failed { message: session.format_error(&error) },
    }
}

fn count_changes(steps: &[Step]) -> usize {
    steps.iter().filter(|step| step.is_change()).count()
}

#[component]
fn PlanPreview(file_name: String, steps: Vec<Step>) -> impl IntoView {
    let summary = match count_changes(&steps) {
        0 => format!("{file_name} changes nothing."),
        change_count => format!("{file_name} makes {}:", format_count(change_count, "change")),
    };
    let render_step = |step: &Step| {
        let endpoint = step.resource.get_string("pushConfig.pushEndpoint");
        let creates_push = step.action == Action::Create && !endpoint.is_empty();
        let text = if creates_push { format!("{step}, pushing to {endpoint}") } else { step.to_string() };
        view! { <li class:muted=!step.is_change()>{text}</li> }
    };
    view! {
        <p>{summary}</p>
        <ul class="preview" tabindex="0">{steps.iter().take(MAX_LISTED_STEPS).map(render_step).collect_view()}</ul>
    }
}

#[component]
fn TopologyImport() -> impl IntoView {
    let project = use_project();
    let task_scope = TaskScope::new();
    let state = RwSignal::new(ImportState::NoFile);
    let load_file = move |result: FileResult| {
        state.set(ImportState::NoFile);
        task_scope.spawn(async move { state.set(plan_import(&project.get_session(), result).await) });
    };
    let get_steps = move || match state.get() {
        ImportState::Planned { steps, .. } => steps,
        _ => Vec::new(),
    };
    let render_state = move || match state.get() {
        ImportState::NoFile => view! {
            <p class="muted">
                "Importing creates what is missing. It never deletes, and what exists keeps its settings, "
                "except a declared dead-letter policy."
            </p>
        }
        .into_any(),
        ImportState::Failed { message } => view! { <ErrorBanner message /> }.into_any(),
        ImportState::Planned { file_name, steps } => view! { <PlanPreview file_name steps /> }.into_any(),
    };
    let action = SubmitAction::new(move |_| {
        let session = project.get_session();
        let steps = get_steps();
        async move {
            let result = session.client.execute_plan(&steps).await;
            project.refresh();
            result.map_err(|error| format!("{} Applying again is safe.", session.format_error(&error)))?;
            Ok(ActionResult::complete(format!("Applied {}.", format_count(count_changes(&steps), "change"))))
        }
    });
    let is_ready = move || count_changes(&get_steps()) > 0 && !project.is_read_only;
    let destroys = project.capabilities.holds_live_data.then(|| project.get_id());
    view! {
        <ConfirmForm label="Apply" progress_label="Applying" is_ready destroys action>
            <div class="toolbar"><FilePicker label="Choose a YAML or JSON file" on_select=load_file /></div>
            {render_state}
        </ConfirmForm>
    }
}

#[component]
pub fn TopologyDialog() -> impl IntoView {
    view! {
        <h2>"Export"</h2>
        <TopologyExport />
        <h2>"Import"</h2>
        <TopologyImport />
    }
}
