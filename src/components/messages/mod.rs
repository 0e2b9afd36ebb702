//! The message table and its details panel, for a subscription's page and for a topic's tail.

mod columns_dialog;
mod deliveries;
mod details;
mod export_dialog;
mod grid;
mod group_dialog;
mod history_controls;
mod history_polling;
mod history_state;
mod message_history;
mod payload;
mod resend_dialog;
mod row;
mod state;

use leptos::prelude::*;

use self::columns_dialog::ColumnsDialog;
use self::details::DetailsPanel;
use self::export_dialog::ExportDialog;
use self::grid::MessageGrid;
use self::group_dialog::GroupDialog;
use self::history_controls::HistoryControls;
pub use self::history_controls::RecentMessagesButton;
use self::history_polling::start_history_polling;
pub use self::state::{MessageTableState, OpenMessage};
use crate::state::use_project;
use crate::widgets::{Binding, Button, InputKind, Modal, Paragraph, TextInput, load_on_demand};

/// Its children go between the toolbar and the rows. Its dialogs open in the page's [`Modal`].
#[component]
pub fn MessageWorkbench(
    messages: MessageTableState,
    /// The controls before the search box.
    #[prop(optional, into)]
    read_controls: ViewFnOnce,
    /// The controls after it.
    #[prop(optional, into)]
    action_controls: ViewFnOnce,
    /// Shown while the table has no rows.
    empty_text: &'static str,
    /// Goes under the table, beside the details.
    #[prop(optional, into)]
    trace_panel: ViewFnOnce,
    children: Children,
) -> impl IntoView {
    let project = use_project();
    let history = messages.history;
    if project.capabilities.has_history {
        start_history_polling(project, messages);
    }
    let format_row_count =
        move || messages.read_table(|table| table.format_row_count(messages.get_history_match_count()));
    let modal: Modal = expect_context();
    let search = Binding::new(move || messages.search_text.get(), move |text| messages.set_search(text));
    let has_rows = move || messages.read_table(|table| !table.store.is_empty());
    let empty_notice = Memo::new(move |_| {
        let has_no_match = messages.read_table(|table| table.is_empty() && table.is_scanned());
        if history.is_shown.get() {
            let is_empty = history.totals.get()?.counts.all == 0 && messages.search_text.read().is_empty();
            let text =
                if is_empty { "No messages yet. They appear as they are published." } else { "No message matches." };
            return (has_no_match && messages.search_error.read().is_none()).then_some(text);
        }
        if !has_rows() {
            return Some(empty_text);
        }
        (has_no_match && messages.search_error.read().is_none()).then_some("No message matches the search.")
    });
    let render_search_error = move || {
        let text = format!("The search is not valid, so it matches nothing. {}.", messages.search_error.get()?);
        Some(view! { <Paragraph class="search-error alarm" text /> })
    };
    let open_columns_dialog = move |()| modal.open("Columns", move || view! { <ColumnsDialog messages /> });
    let open_group_dialog = move |()| modal.open("Group messages", move || view! { <GroupDialog messages /> });
    let open_export_dialog = move |()| {
        modal.open("Export messages", move || {
            load_on_demand!(files, |messages: MessageTableState| view! { <ExportDialog messages /> })
        });
    };
    view! {
        <div class="workbench">
            <div class="card messages">
                <div class="toolbar">
                    {read_controls.run()}
                    <div class="search">
                        <TextInput
                            kind=InputKind::Search
                            aria_label="Search messages"
                            placeholder="Text, attributes:a, $.n > 3"
                            value=search
                        />
                        <div class="muted row-count">{format_row_count}</div>
                    </div>
                    {action_controls.run()}
                    <Button label="Group" in_palette=true is_enabled=has_rows on_click=open_group_dialog />
                    <Button label="Columns" in_palette=true on_click=open_columns_dialog />
                    <Button label="Export" in_palette=true is_enabled=has_rows on_click=open_export_dialog />
                </div>
                <Show when=move || history.is_shown.get()><HistoryControls messages /></Show>
                {children()}
                {render_search_error}
                <MessageGrid messages />
                {move || empty_notice.get().map(|text| view! { <Paragraph class="empty-notice" text /> })}
            </div>
            {trace_panel.run()}
            <DetailsPanel messages />
        </div>
    }
}
