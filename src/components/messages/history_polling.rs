//! Keeps a message table's History rows current.

use leptos::prelude::*;
use pubscope_client::runtime::now;
use pubscope_dashboard_core::messages::MessageTable;
use pubscope_inspection::{HistoryQuery, InspectionService};
use pubscope_model::{SignedDuration, Timestamp};

use super::history_state::{HistoryTotals, INITIAL_ROW_LIMIT};
use super::state::MessageTableState;
use crate::state::{ProjectContext, start_polling};
use crate::widgets::set_if_changed;

const POLL_INTERVAL: SignedDuration = SignedDuration::from_millis(120);
const IDLE_INTERVAL: SignedDuration = SignedDuration::from_seconds(1);
/// A slow poll is followed by a delay of this multiple of its duration.
const SLOW_POLL_DELAY_FACTOR: i64 = 2;
/// New rows wait this long after the pointer has moved over the table, so that a click hits the intended row.
const POINTER_PAUSE: SignedDuration = SignedDuration::from_millis(1_500);

/// An unchanged history is read again after this long, because a service's name can be found after its request.
const MAX_PAGE_AGE: SignedDuration = SignedDuration::from_seconds(2);

/// The query whose result the table shows.
#[derive(Clone)]
struct AppliedPage {
    query: HistoryQuery,
    revision: u64,
    request_time: Timestamp,
}

fn update_pause_time(project: ProjectContext, messages: MessageTableState) {
    let history = messages.history;
    let is_in_use = messages.read_table(|table| table.get_selected_count() > 0)
        || history.is_scrolled.get_value()
        || now() - history.last_pointer_time.get_value() < POINTER_PAUSE;
    let newest_time =
        || history.pause_time.get().or_else(|| messages.read_table(MessageTable::get_newest_publish_time));
    let pause_time = if history.is_paused.get() {
        newest_time().or(Some(project.clock.get()))
    } else {
        newest_time().filter(|_| is_in_use)
    };
    set_if_changed(history.pause_time, pause_time);
}

fn build_query(project: ProjectContext, messages: MessageTableState) -> HistoryQuery {
    let history = messages.history;
    let query = history.filter.get().build_query(project.get_id(), project.clock.get(), history.pause_time.get());
    HistoryQuery { search: messages.search_text.get(), limit: history.row_limit.get(), ..query }
}

async fn poll_history(
    project: ProjectContext,
    messages: MessageTableState,
    applied: StoredValue<Option<AppliedPage>>,
) -> SignedDuration {
    let history = messages.history;
    if !history.is_shown.get() || messages.search_error.read().is_some() {
        applied.set_value(None);
        return IDLE_INTERVAL;
    }
    update_pause_time(project, messages);
    let query = build_query(project, messages);
    let is_current = |page: &AppliedPage| page.query == query && now() - page.request_time < MAX_PAGE_AGE;
    let request = HistoryQuery {
        known_messages: messages.read_table(MessageTable::list_known_messages),
        known_revision: applied.get_value().filter(is_current).map(|page| page.revision),
        ..query.clone()
    };
    let start_time = now();
    let session = project.get_session();
    let page = match session.query_history(request).await {
        Ok(page) => page,
        Err(error) => {
            set_if_changed(history.error_message, Some(session.format_error(&error)));
            return IDLE_INTERVAL;
        }
    };
    set_if_changed(history.error_message, None);
    if let Some(page) = page.filter(|_| history.is_shown.get() && query.search == messages.search_text.get()) {
        let mut is_complete = false;
        messages.update_table(|table| is_complete = table.apply_history_page(page.messages));
        applied.set_value(is_complete.then_some(AppliedPage {
            query,
            revision: page.revision,
            request_time: start_time,
        }));
        set_if_changed(history.totals, Some(HistoryTotals { counts: page.counts, coverage: page.coverage }));
    }
    if history.is_recording_off() {
        messages.show_manual_rows();
    }
    POLL_INTERVAL.max((now() - start_time).saturating_mul(SLOW_POLL_DELAY_FACTOR).min(IDLE_INTERVAL))
}

pub(super) fn start_history_polling(project: ProjectContext, messages: MessageTableState) {
    let history = messages.history;
    let applied = StoredValue::new(None);
    let poll = start_polling(move || poll_history(project, messages, applied));
    let track_selection_criteria = move || {
        history.is_shown.track();
        history.filter.track();
        messages.search_text.track();
    };
    let restart_query = move |_: &(), _: Option<&()>, _| {
        applied.set_value(None);
        history.row_limit.set(INITIAL_ROW_LIMIT);
        history.last_pointer_time.set_value(Default::default());
        poll.trigger_refresh();
    };
    Effect::watch(track_selection_criteria, restart_query, false);
}
