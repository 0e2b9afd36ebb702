//! The table of logged requests, and its keyboard handling.

use std::sync::Arc;

use leptos::prelude::*;
use pubscope_dashboard_core::request_log::{format_explanation, format_resource_label, get_status_name};
use pubscope_formats::format::format_integer;
use pubscope_inspection::{FailureLevel, LoggedRequest};
use web_sys::KeyboardEvent;

use crate::browser::focus::scroll_into_view_next_frame;
use crate::browser::time::{TimeFormat, format_local_time};
use crate::state::use_project;
use crate::widgets::{ColumnHeader, ListRole, VirtualList, VirtualListState};

const ROW_HEIGHT: usize = 34;
/// The class and the title of each column.
const COLUMNS: [(&str, &str); 7] = [
    ("last-time optional", "Last"),
    ("service", "Service"),
    ("method", "Method"),
    ("resource", "Resource"),
    ("status", "Status"),
    ("count optional", "Calls"),
    ("cause optional", "Cause"),
];

fn get_status_class(request: &LoggedRequest) -> &'static str {
    match request.failure.as_ref().map(|failure| failure.level) {
        Some(FailureLevel::Alarm) => "alarm",
        Some(FailureLevel::Notice) => "warning",
        Some(FailureLevel::Routine) => "muted",
        None => "good",
    }
}

fn render_cells(request: &LoggedRequest, project_id: &str) -> impl IntoView + use<> {
    let cells = [
        ("", format_local_time(request.last_time, TimeFormat::Time)),
        ("", request.service.to_string()),
        ("", request.method.clone()),
        ("", format_resource_label(&request.resource, project_id)),
        (get_status_class(request), get_status_name(request).into()),
        ("", format_integer(request.call_count)),
        ("muted", format_explanation(request)),
    ];
    let render_cell = |((column_class, _), (color_class, text)): ((&str, &str), (&str, String))| {
        let title = text.clone();
        view! { <div role="gridcell" class=format!("{column_class} {color_class}") title=title>{text}</div> }
    };
    COLUMNS.into_iter().zip(cells).map(render_cell).collect_view()
}

#[component]
pub fn RequestGrid(
    requests: Memo<Arc<Vec<LoggedRequest>>>,
    open_index: Memo<usize>,
    selected_id: RwSignal<Option<u64>>,
) -> impl IntoView {
    let project = use_project();
    let list = VirtualListState::new(ROW_HEIGHT, Signal::derive(move || requests.get().len()));
    let select_row = move |index: usize| {
        if let Some(request) = requests.get_untracked().get(index) {
            selected_id.set(Some(request.id));
            list.scroll_to_index(index);
        }
    };
    let handle_key = move |event: KeyboardEvent| {
        match event.key().as_str() {
            "ArrowDown" => select_row(open_index.get_untracked() + 1),
            "ArrowUp" => select_row(open_index.get_untracked().saturating_sub(1)),
            "Home" => select_row(0),
            "End" => select_row(requests.get_untracked().len().saturating_sub(1)),
            _ => return,
        }
        event.prevent_default();
    };
    let render_row = move |index: usize| {
        let is_open = move || open_index.get() == index;
        let handle_click = move |_| {
            select_row(index);
            // In a narrow window the details are below the table.
            scroll_into_view_next_frame(".workbench");
        };
        view! {
            <div
                role="row"
                class="row"
                class:current=is_open
                aria-selected=move || is_open().to_string()
                aria-rowindex=(index + 2).to_string()
                on:click=handle_click
            >
                {move || requests.get().get(index).map(|request| render_cells(request, &project.get_id()))}
            </div>
        }
        .into_any()
    };
    view! {
        <div class="rows" on:keydown=handle_key>
            <VirtualList state=list role=ListRole::Grid aria_label="Requests" render_row>
                <div role="row" class="row head">
                    {COLUMNS.into_iter().map(|(class, title)| view! { <ColumnHeader class title /> }).collect_view()}
                </div>
            </VirtualList>
        </div>
    }
}
