//! One row of the message table.

use leptos::prelude::*;
use pubscope_dashboard_core::history::wording::{Label, list_outcomes, summarize_state};
use pubscope_dashboard_core::messages::{Column, MessageTable, Row, RowId};
use pubscope_model::{SignedDuration, Timestamp};
use web_sys::MouseEvent;

use super::state::MessageTableState;
use crate::browser::focus::scroll_into_view_next_frame;
use crate::browser::time::{TimeFormat, format_local_time};
use crate::components::outcome::OutcomeList;
use crate::state::use_project;

/// An older publish time is shown with its date.
const MAX_AGE_WITHOUT_DATE: SignedDuration = SignedDuration::from_seconds(12 * 3_600);

pub fn get_column_class(column: &Column) -> &'static str {
    match column {
        Column::Id => "id mono",
        Column::Published => "time optional",
        Column::Topic => "topic optional",
        Column::Publisher => "publisher-name optional muted",
        Column::Deliveries => "deliveries",
        Column::Attempt => "attempt optional",
        Column::State => "state optional",
        Column::Attributes => "attributes mono",
        Column::Body => "body mono",
        _ => "custom mono",
    }
}

/// What a row shows, so that it is rendered again only when that changes.
#[derive(Clone, Default, PartialEq)]
struct RowContents {
    row_id: RowId,
    message_id: String,
    is_selected: bool,
    is_focused: bool,
    cells: Vec<CellContents>,
}

#[derive(Clone, PartialEq)]
enum CellContents {
    /// A class and a text.
    Text(&'static str, String),
    Outcomes(Vec<Label>),
}

/// On a subscription's page, only that subscription's outcome is listed.
fn list_row_outcomes(row: &Row, subscription: Option<&str>, now: Timestamp) -> Vec<Label> {
    let Some(record) = &row.record else { return Vec::new() };
    let publish_time = row.message.get_publish_time();
    match record.subscriptions.iter().find(|other| Some(&*other.subscription) == subscription) {
        Some(own_record) => vec![summarize_state(own_record, publish_time, now)],
        None => list_outcomes(record, publish_time, now, summarize_state),
    }
}

/// Tracks `clock` only for a cell whose text changes with time.
fn format_cell(column: &Column, row: &Row, clock: RwSignal<Timestamp>) -> (&'static str, String) {
    let class = get_column_class(column);
    let publish_time = row.message.get_publish_time();
    match column {
        Column::Published => {
            let is_recent = clock.get_untracked() - publish_time < MAX_AGE_WITHOUT_DATE;
            (
                class,
                format_local_time(
                    publish_time,
                    if is_recent { TimeFormat::TimeMillis } else { TimeFormat::MonthDayTime },
                ),
            )
        }
        Column::State if row.lease.is_some() || row.last_delivery.is_some() => (class, row.format_state(clock.get())),
        Column::State if row.is_uncertain => ("state optional warning", row.format_state(publish_time)),
        Column::State => (class, row.format_state(publish_time)),
        Column::Attempt if row.is_redelivery() => ("attempt optional warning", row.format_attempt()),
        _ => (class, column.format_cell(row).unwrap_or_default()),
    }
}

fn get_row_contents(
    table: &MessageTable,
    index: usize,
    columns: &[Column],
    subscription: Option<&str>,
    clock: RwSignal<Timestamp>,
) -> Option<RowContents> {
    let row_id = table.get_row_id(index)?;
    let row = table.store.get(row_id)?;
    let get_cell = |column: &Column| match column {
        Column::Deliveries => CellContents::Outcomes(list_row_outcomes(row, subscription, clock.get())),
        _ => {
            let (class, text) = format_cell(column, row, clock);
            CellContents::Text(class, text)
        }
    };
    Some(RowContents {
        row_id,
        message_id: row.message.message_id.clone(),
        is_selected: row.is_selected,
        is_focused: table.focused_row == Some(row_id),
        cells: columns.iter().map(get_cell).collect(),
    })
}

#[component]
pub fn MessageRow(messages: MessageTableState, columns: Memo<Vec<Column>>, index: usize) -> impl IntoView {
    let clock = use_project().clock;
    let contents = Memo::new(move |_| {
        let subscription = messages.history.filter.read_untracked().subscription.clone();
        messages
            .read_table(|table| get_row_contents(table, index, &columns.read(), subscription.as_deref(), clock))
            .unwrap_or_default()
    });
    let apply_click = move |event: &MouseEvent, is_on_checkbox: bool| {
        let row_id = contents.read_untracked().row_id;
        messages.update_table(|table| {
            if event.shift_key() {
                table.extend_selection_to(row_id);
            } else if is_on_checkbox || event.ctrl_key() || event.meta_key() {
                table.toggle_row(row_id);
            } else {
                table.focus_row(row_id);
            }
        });
    };
    let handle_row_click = move |event: MouseEvent| {
        apply_click(&event, false);
        // In a narrow window the details are below the table.
        scroll_into_view_next_frame(".workbench");
    };
    let handle_checkbox_click = move |event: MouseEvent| {
        event.stop_propagation();
        apply_click(&event, true);
    };
    move || {
        let RowContents { message_id, is_selected, is_focused, cells, .. } = contents.get();
        let cells = cells.into_iter().map(|cell| match cell {
            CellContents::Text(class, text) => view! { <div role="gridcell" class=class>{text}</div> }.into_any(),
            CellContents::Outcomes(labels) => {
                view! { <div role="gridcell" class="deliveries"><OutcomeList labels /></div> }.into_any()
            }
        });
        view! {
            <div
                role="row"
                class="row"
                class:current=is_focused
                aria-selected=is_selected.to_string()
                aria-rowindex=(index + 2).to_string()
                on:click=handle_row_click
            >
                <div role="gridcell" class="tick">
                    <input
                        type="checkbox"
                        tabindex="-1"
                        aria-label=format!("Select {message_id}")
                        prop:checked=is_selected
                        on:click=handle_checkbox_click
                    />
                </div>
                {cells.collect_view()}
            </div>
        }
    }
}
