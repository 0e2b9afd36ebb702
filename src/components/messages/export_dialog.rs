use leptos::prelude::*;
use pubscope_dashboard_core::actions::Job;
use pubscope_dashboard_core::messages::MessageTable;
use pubscope_formats::files::{format_csv_header, format_csv_line, format_json_line};
use pubscope_formats::format::format_count;
use pubscope_model::{Message, get_resource_id};

use super::state::MessageTableState;
use crate::browser::files::Download;
use crate::browser::yield_to_event_loop;
use crate::components::confirm_form::{ConfirmForm, SubmitAction};
use crate::state::ActionResult;
use crate::widgets::{Field, Select};

/// How much is written between two frames.
const CHUNK_BYTES: usize = 1_000_000;

struct ExportFormat {
    label: &'static str,
    extension: &'static str,
    format_header: fn() -> Vec<u8>,
    format_line: fn(&Message) -> Vec<u8>,
}

static EXPORT_FORMATS: [ExportFormat; 2] = [
    ExportFormat {
        label: "JSON Lines: imports back byte for byte",
        extension: "jsonl",
        format_header: Vec::new,
        format_line: format_json_line,
    },
    ExportFormat {
        label: "CSV: for a spreadsheet",
        extension: "csv",
        format_header: format_csv_header,
        format_line: format_csv_line,
    },
];

/// Returns the selected messages or, with no selection, all that match the search.
fn collect_messages(table: &MessageTable) -> Vec<Message> {
    let has_selection = table.get_selected_count() > 0;
    let rows = table.iter_matching_by_arrival().filter(|row| row.is_selected || !has_selection);
    rows.map(|row| row.message.clone()).collect()
}

async fn save_messages(messages: Vec<Message>, format: &ExportFormat, file_name: String, job: Job) -> ActionResult {
    let download = Download::default();
    let mut chunk = (format.format_header)();
    for (index, message) in messages.iter().enumerate() {
        chunk.extend((format.format_line)(message));
        if chunk.len() > CHUNK_BYTES {
            download.append(&std::mem::take(&mut chunk));
            job.add_progress(index + 1 - job.get_completed_count());
            yield_to_event_loop().await;
        }
        if job.is_cancelled() {
            return ActionResult::failed("Cancelled; nothing was saved.");
        }
    }
    download.append(&chunk);
    download.save(&file_name);
    ActionResult::complete(format!("Exported {} as {file_name}.", format_count(messages.len(), "message")))
}

#[component]
pub fn ExportDialog(messages: MessageTableState) -> impl IntoView {
    let format_index = RwSignal::new(0_usize);
    let (message_count, scope) = messages.read_table(|table| match table.get_selected_count() {
        0 if table.is_searching() => (table.len(), " matching the search"),
        0 => (table.len(), ""),
        selected_count => (selected_count, " that you selected"),
    });
    let action = SubmitAction::new(move |job| {
        let format = &EXPORT_FORMATS[format_index.get()];
        let file_name = format!("{}.{}", get_resource_id(&messages.source.get_value()), format.extension);
        let exported_messages = messages.read_table(collect_messages);
        async move { Ok(save_messages(exported_messages, format, file_name, job).await) }
    });
    let options = EXPORT_FORMATS.iter().map(|format| format.label.into()).collect();
    let total_count = Signal::stored(Some(message_count));
    view! {
        <ConfirmForm label="Export" progress_label="Exporting" total_count report_to=messages.runner action>
            <p>{format!("Saves {}{scope}.", format_count(message_count, "message"))}</p>
            <Field label="Format"><Select options selected_index=format_index /></Field>
        </ConfirmForm>
    }
}
