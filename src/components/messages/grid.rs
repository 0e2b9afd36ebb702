//! The message table's header and rows, and its keyboard handling.

use std::time::Duration;

use leptos::prelude::*;
use pubscope_client::runtime::now;
use pubscope_dashboard_core::messages::{Column, MessageTable};
use pubscope_dashboard_core::table_view::RowMovement;
use pubscope_model::ResourceKind;
use web_sys::KeyboardEvent;

use super::row::{MessageRow, get_column_class};
use super::state::MessageTableState;
use crate::browser;
use crate::state::use_project;
use crate::widgets::{Keyed, ListRole, SortDirection, SortHeader, VirtualList, VirtualListState};

const ROW_HEIGHT: usize = 34;
/// The scroll position is read this long after the input that changes it.
const SCROLL_DELAY: Duration = Duration::from_millis(60);

fn list_columns(messages: MessageTableState) -> Vec<Column> {
    let mut columns = vec![Column::Id, Column::Published];
    match (messages.history.is_shown.get(), messages.get_source_kind()) {
        (true, None) => columns.extend([Column::Topic, Column::Publisher, Column::Deliveries]),
        (true, Some(_)) => columns.push(Column::Deliveries),
        (false, Some(ResourceKind::Subscription)) => columns.extend([Column::Attempt, Column::State]),
        (false, _) => {}
    }
    columns.extend(messages.custom_columns.get());
    columns.extend([Column::Attributes, Column::Body]);
    columns
}

fn move_focus(messages: MessageTableState, list: VirtualListState, movement: RowMovement, extends_selection: bool) {
    let index = messages.read_table(|table| table.get_movement_target(movement));
    messages.update_table(|table| match table.get_row_id(index) {
        Some(row_id) if extends_selection => table.extend_selection_to(row_id),
        Some(row_id) => table.focus_row(row_id),
        None => {}
    });
    list.scroll_to_index(index);
}

fn toggle_focused_row(table: &mut MessageTable) {
    if let Some(row_id) = table.get_row_id(table.get_focused_index().unwrap_or(0)) {
        table.toggle_row(row_id);
    }
}

fn handle_key(messages: MessageTableState, list: VirtualListState, event: &KeyboardEvent) {
    let move_to = |movement| move_focus(messages, list, movement, event.shift_key());
    match event.key().as_str() {
        "ArrowDown" => move_to(RowMovement::Next),
        "ArrowUp" => move_to(RowMovement::Previous),
        "PageDown" => move_to(RowMovement::NextPage),
        "PageUp" => move_to(RowMovement::PreviousPage),
        "Home" => move_to(RowMovement::First),
        "End" => move_to(RowMovement::Last),
        " " if event_target::<web_sys::Element>(event).tag_name() != "INPUT" => {
            messages.update_table(toggle_focused_row)
        }
        "a" if event.ctrl_key() || event.meta_key() => messages.update_table(|table| table.select_all(true)),
        "Escape" => messages.update_table(|table| table.select_all(false)),
        _ => return,
    }
    event.prevent_default();
}

/// Keeps the newest row in view, unless the user has scrolled away, focused a row or sorted the table.
fn follow_newest_row(messages: MessageTableState, list: VirtualListState) {
    let is_following = StoredValue::new(true);
    let update_following = move || {
        if !is_following.is_disposed() {
            is_following.set_value(list.is_at_end());
        }
    };
    for event_name in ["wheel", "pointerup", "keyup", "touchend"] {
        browser::add_window_listener(event_name, move |_: web_sys::Event| set_timeout(update_following, SCROLL_DELAY));
    }
    Effect::new(move || {
        let row_count = messages.read_table(MessageTable::len);
        let is_in_use = messages.read_table(|table| table.focused_row.is_some() || table.get_sort_order().is_some());
        if !is_in_use && !messages.history.is_shown.get() && is_following.get_value() {
            request_animation_frame(move || {
                if !is_following.is_disposed() {
                    list.scroll_to_index(row_count);
                }
            });
        }
    });
}

#[component]
fn MessageColumnHeader(messages: MessageTableState, column: Column) -> impl IntoView {
    let class = get_column_class(&column);
    let title = column.get_title().to_owned();
    let column = StoredValue::new(column);
    let get_direction = move |table: &MessageTable| {
        let (_, is_descending) =
            table.get_sort_order().filter(|(sort_column, _)| *sort_column == *column.read_value())?;
        Some(if *is_descending { SortDirection::Descending } else { SortDirection::Ascending })
    };
    let direction = Signal::derive(move || messages.read_table(get_direction));
    let on_sort = Callback::new(move |()| messages.update_table(|table| table.cycle_sort(&column.get_value())));
    view! { <SortHeader class title direction on_sort /> }
}

#[derive(Clone, Copy, PartialEq)]
enum Selection {
    None,
    Some,
    All,
}

#[component]
fn SelectAllCheckbox(messages: MessageTableState) -> impl IntoView {
    let get_selection = |table: &MessageTable| match table.get_selected_count() {
        0 => Selection::None,
        selected_count if selected_count < table.len() => Selection::Some,
        _ => Selection::All,
    };
    // No memo, so that a click that selects nothing also resets the checkbox.
    let selection = Signal::derive(move || messages.read_table(get_selection));
    view! {
        <input
            type="checkbox"
            aria-label="Select all"
            prop:checked=move || selection.get() == Selection::All
            prop:indeterminate=move || selection.get() == Selection::Some
            on:change=move |event| messages.update_table(|table| table.select_all(event_target_checked(&event)))
        />
    }
}

#[component]
pub fn MessageGrid(messages: MessageTableState) -> impl IntoView {
    let columns = Memo::new(move |_| list_columns(messages));
    let list = VirtualListState::new(ROW_HEIGHT, Signal::derive(move || messages.read_table(MessageTable::len)));
    if messages.get_source_kind() == Some(ResourceKind::Topic) {
        follow_newest_row(messages, list);
    }
    let history = messages.history;
    Effect::new(move || history.is_scrolled.set_value(list.is_scrolled()));
    let render_row = move |index: usize| view! { <MessageRow messages columns index /> }.into_any();
    let has_long_ids = use_project().capabilities.has_long_message_ids;
    view! {
        <div
            class="rows"
            class:long-ids=has_long_ids
            on:keydown=move |event| handle_key(messages, list, &event)
            on:pointermove=move |_| history.last_pointer_time.set_value(now())
        >
            <VirtualList state=list role=ListRole::Grid aria_label="Messages" render_row>
                <div role="row" class="row head">
                    <div role="columnheader" class="tick"><SelectAllCheckbox messages /></div>
                    <Keyed key=move || columns.get() let:columns>
                        {columns.into_iter().map(|column| view! {
                            <MessageColumnHeader messages column />
                        }).collect_view()}
                    </Keyed>
                </div>
            </VirtualList>
        </div>
    }
}
