//! The state of a message table while it shows History.

use leptos::prelude::*;
use pubscope_dashboard_core::history::HistoryFilter;
use pubscope_inspection::{HistoryCoverage, OutcomeCounts};
use pubscope_model::Timestamp;

/// How many messages a table shows until the user asks for more.
pub(super) const INITIAL_ROW_LIMIT: usize = 200;

#[derive(Clone, Copy, PartialEq)]
pub struct HistoryTotals {
    pub counts: OutcomeCounts,
    pub coverage: HistoryCoverage,
}

#[derive(Clone, Copy)]
pub struct HistoryState {
    /// False while the table shows the rows of a Browse, a Pull or a Tail.
    pub is_shown: RwSignal<bool>,
    pub filter: RwSignal<HistoryFilter>,
    /// `None` until the first response.
    pub totals: RwSignal<Option<HistoryTotals>>,
    pub(super) error_message: RwSignal<Option<String>>,
    pub(super) row_limit: RwSignal<usize>,
    /// The user pressed Pause.
    pub(super) is_paused: RwSignal<bool>,
    /// While it is set, no message that was published later is added.
    pub(super) pause_time: RwSignal<Option<Timestamp>>,
    pub(super) last_pointer_time: StoredValue<Timestamp>,
    pub(super) is_scrolled: StoredValue<bool>,
}

impl HistoryState {
    pub(super) fn new(filter: HistoryFilter) -> Self {
        Self {
            is_shown: RwSignal::new(false),
            filter: RwSignal::new(filter),
            totals: RwSignal::new(None),
            error_message: RwSignal::new(None),
            row_limit: RwSignal::new(INITIAL_ROW_LIMIT),
            is_paused: RwSignal::new(false),
            pause_time: RwSignal::new(None),
            last_pointer_time: StoredValue::new(Timestamp::EPOCH),
            is_scrolled: StoredValue::new(false),
        }
    }

    /// Returns whether the broker was started with `--history-limit 0`.
    pub fn is_recording_off(self) -> bool {
        self.totals.get().is_some_and(|totals| totals.coverage.limit_bytes == 0)
    }
}
