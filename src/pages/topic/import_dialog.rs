//! Publishing a file's messages, after all of it has been parsed and previewed.

use std::rc::Rc;

use leptos::prelude::*;
use pubscope_dashboard_core::import_job::{ImportJob, ImportSource, ImportStatus, UnfinishedImports};
use pubscope_dashboard_core::number_inputs::parse_rate;
use pubscope_formats::format::{format_bytes, format_count};
use pubscope_formats::payload::format_preview;
use pubscope_model::Message;

use crate::browser::files::{FileResult, LoadedFile};
use crate::components::{ConfirmForm, SubmitAction};
use crate::state::{ActionResult, ActionRunner, use_project};
use crate::widgets::{Checkbox, ErrorBanner, Field, FilePicker, InputKind, Paragraph, TextInput};

const MAX_PREVIEWED_MESSAGES: usize = 8;

thread_local! {
    static UNFINISHED_IMPORTS: UnfinishedImports = UnfinishedImports::default();
}

fn get_unfinished_imports() -> UnfinishedImports {
    UNFINISHED_IMPORTS.with(Clone::clone)
}

#[derive(Clone)]
enum ImportState {
    NoFile,
    Failed { message: String },
    Parsed(Rc<ImportJob>),
}

fn parse_file(topic: &str, file: Option<FileResult>, rows_are_bodies: bool) -> ImportState {
    let source = match file {
        None => return ImportState::NoFile,
        Some(Err(error)) => return ImportState::Failed { message: error.to_string() },
        Some(Ok(file)) => ImportSource { file_name: file.name, contents: file.contents, rows_are_bodies },
    };
    match get_unfinished_imports().open_job(topic, source) {
        Ok(import_job) => ImportState::Parsed(import_job),
        Err(error) => ImportState::Failed { message: error.to_string() },
    }
}

#[component]
fn ImportPreview(import_job: Rc<ImportJob>) -> impl IntoView {
    let messages = &import_job.file.messages;
    let summary = format!(
        "{}: {}, {}. Read as {}.",
        import_job.source.file_name,
        format_count(messages.len(), "message"),
        format_bytes(messages.iter().map(Message::get_size_bytes).sum::<usize>()),
        import_job.file.format_description,
    );
    let render_message = |message: &Message| {
        let mut metadata = String::new();
        if !message.ordering_key.is_empty() {
            metadata += &format!("key {} ", message.ordering_key);
        }
        metadata.extend(message.attributes.iter().map(|(key, value)| format!("{key}={value} ")));
        view! { <li><span class="muted">{metadata}</span>{format_preview(&message.data)}</li> }
    };
    view! {
        <p>{summary}</p>
        <ol class="preview mono" tabindex="0">
            {messages.iter().take(MAX_PREVIEWED_MESSAGES).map(render_message).collect_view()}
        </ol>
    }
}

fn describe_progress(status: ImportStatus) -> Option<String> {
    if status.is_running {
        return Some("This file is being published. That goes on if you close this dialog.".into());
    }
    let is_partly_sent = status.sent_count > 0 && status.remaining_count > 0;
    is_partly_sent
        .then(|| format!("Already sent: {}. Publish sends the rest.", format_count(status.sent_count, "message")))
}

#[component]
pub fn ImportDialog(topic: StoredValue<String>, report_to: ActionRunner) -> impl IntoView {
    let project = use_project();
    let unfinished_source =
        get_unfinished_imports().get(&topic.get_value()).map(|import_job| import_job.source.clone());
    let rows_are_bodies = RwSignal::new(unfinished_source.as_ref().is_some_and(|source| source.rows_are_bodies));
    let file = RwSignal::new(
        unfinished_source.map(|source| Ok(LoadedFile { name: source.file_name, contents: source.contents })),
    );
    let rate_text = RwSignal::new(String::new());
    let state = RwSignal::new_local(ImportState::NoFile);
    Effect::new(move || state.set(parse_file(&topic.get_value(), file.get(), rows_are_bodies.get())));
    let get_import_job = move || match state.get() {
        ImportState::Parsed(import_job) => Some(import_job),
        _ => None,
    };
    let run_ended = Trigger::new();
    let status = Memo::new(move |_| {
        run_ended.track();
        project.clock.track();
        Some(get_import_job()?.get_status())
    });
    let render_state = move || match state.get() {
        ImportState::NoFile => view! {
            <p class="muted">
                "JSON, JSON Lines or CSV; also what gcloud pull prints, a pull response, a publish body or a push body."
            </p>
        }
        .into_any(),
        ImportState::Failed { message } => view! { <ErrorBanner message /> }.into_any(),
        ImportState::Parsed(import_job) => view! { <ImportPreview import_job /> }.into_any(),
    };
    let action = SubmitAction::new(move |job| {
        let session = project.get_session();
        let topic = topic.get_value();
        let import_job = get_import_job();
        let rate = parse_rate(&rate_text.get());
        async move {
            rate?;
            let import_job = import_job.ok_or("Choose a file.")?;
            let report = get_unfinished_imports().run_job(&session, &topic, &import_job, &job).await;
            let mut result = ActionResult::from_report(&report);
            let is_dialog_closed = run_ended.is_disposed();
            if is_dialog_closed && import_job.get_status().remaining_count > 0 {
                result.text += " Open Import on the topic to send the rest.";
            }
            run_ended.notify();
            Ok(result)
        }
    });
    let is_ready = move || status.get().is_some_and(|status| !status.is_running && status.remaining_count > 0);
    let total_count = Signal::derive(move || status.get().map(|status| status.remaining_count));
    let rate = Signal::derive(move || parse_rate(&rate_text.get()).ok().flatten());
    view! {
        <ConfirmForm
            label="Publish"
            progress_label="Publishing"
            is_ready
            total_count
            rate
            report_to
            stays_open_if_partial=true
            action
        >
            <div class="toolbar">
                <FilePicker label="Choose a file" on_select=move |result: FileResult| file.set(Some(result)) />
                <Checkbox label="Publish each row as message data" is_checked=rows_are_bodies />
            </div>
            {render_state}
            <Field label="Per second" hint="Blank for no limit.">
                <TextInput kind=InputKind::Number value=rate_text />
            </Field>
            {move || status.get().and_then(describe_progress).map(|text| view! { <Paragraph class="muted" text /> })}
        </ConfirmForm>
    }
}
