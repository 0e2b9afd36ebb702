//! The controls of a message table that shows History.

use leptos::prelude::*;
use pubscope_dashboard_core::history::OUTCOME_OPTIONS;
use pubscope_dashboard_core::messages::MessageTable;
use pubscope_formats::format::format_integer;
use pubscope_inspection::{MAX_HISTORY_PAGE_MESSAGES, OutcomeFilter};

use super::history_state::HistoryState;
use super::state::MessageTableState;
use crate::browser::time::{TimeFormat, format_local_time};
use crate::state::use_project;
use crate::widgets::{Button, Variant};

/// Each press of Load more multiplies the number of rows by this.
const ROW_LIMIT_FACTOR: usize = 5;

#[component]
fn OutcomeButton(history: HistoryState, outcome: Option<OutcomeFilter>, label: &'static str) -> impl IntoView {
    let format_count =
        move || history.totals.get().map(|totals| format!(" {}", format_integer(totals.counts.get_count(outcome))));
    view! {
        <button
            type="button"
            class="chip"
            aria-pressed=move || (history.filter.read().outcome == outcome).to_string()
            on:click=move |_| history.filter.write().outcome = outcome
        >
            {label}
            {format_count}
        </button>
    }
}

#[component]
pub fn HistoryControls(messages: MessageTableState) -> impl IntoView {
    let history = messages.history;
    let get_live_state = move || match (history.error_message.get(), history.pause_time.get()) {
        (Some(_), _) => ("outcome-mark alarm", "not updating"),
        (None, Some(_)) => ("outcome-mark muted", "paused"),
        (None, None) => ("outcome-mark good", "live"),
    };
    let render_pause_button = move || {
        let label = if history.is_paused.get() { "Resume" } else { "Pause" };
        let on_click = move |()| history.is_paused.set(!history.is_paused.get());
        view! { <Button label variant=Variant::Quiet in_palette=true on_click /> }
    };
    let has_more_rows = move || {
        let row_count = messages.read_table(MessageTable::len);
        let is_at_limit = row_count >= history.row_limit.get() && row_count < MAX_HISTORY_PAGE_MESSAGES;
        is_at_limit && messages.get_history_match_count() > Some(row_count as u64)
    };
    let load_more_rows =
        move |()| history.row_limit.set(MAX_HISTORY_PAGE_MESSAGES.min(history.row_limit.get() * ROW_LIMIT_FACTOR));
    let format_eviction_note = move || {
        let coverage = history.totals.get()?.coverage;
        let time = format_local_time(coverage.complete_since, TimeFormat::Time);
        coverage.has_evicted.then(|| format!("Some messages from before {time} were evicted."))
    };
    let outcome_buttons = OUTCOME_OPTIONS.map(|(outcome, label, _)| view! { <OutcomeButton history outcome label /> });
    view! {
        <div class="history-controls">
            <div role="group" aria-label="Outcome">{outcome_buttons}</div>
            <span class="muted">{format_eviction_note}</span>
            <Show when=has_more_rows><Button label="Load more" variant=Variant::Quiet on_click=load_more_rows /></Show>
            <span class=move || get_live_state().0 title=move || history.error_message.get()>
                {move || get_live_state().1}
            </span>
            {render_pause_button}
        </div>
    }
}

/// Returns a table from the rows of a Browse, a Pull or a Tail to History.
#[component]
pub fn RecentMessagesButton(messages: MessageTableState, #[prop(into)] is_enabled: Signal<bool>) -> impl IntoView {
    let has_history = use_project().capabilities.has_history;
    let history = messages.history;
    view! {
        <Show when=move || has_history && !history.is_shown.get() && !history.is_recording_off()>
            <Button
                label="Recent"
                tooltip="Shows the latest messages, live, with what happened to each"
                in_palette=true
                is_enabled
                on_click=move |()| messages.show_history_rows()
            />
        </Show>
    }
}
