//! The state of a message table.

use std::cell::RefCell;
use std::rc::Rc;

use leptos::prelude::*;
use pubscope_client::runtime::now;
use pubscope_dashboard_core::decode::DecodingSchemas;
use pubscope_dashboard_core::history::HistoryFilter;
use pubscope_dashboard_core::messages::{Column, MessageTable, Search};
use pubscope_model::{Message, ResourceKind, ResourceName, SignedDuration, Timestamp};

use super::history_state::HistoryState;
use crate::browser::{self, storage};
use crate::state::{ActionRunner, use_project};
use crate::widgets::{TaskScope, set_if_changed};

/// A search runs for this long, and then lets the page paint and take input.
const SCAN_SLICE_DURATION: SignedDuration = SignedDuration::from_millis(20);
const FRAME_DURATION: SignedDuration = SignedDuration::from_millis(16);

/// The message that the details panel shows.
#[derive(Clone)]
pub struct OpenMessage {
    pub message: Message,
    /// The topic's full name.
    pub topic: String,
}

/// Compares no payloads, since a message's id and publish time identify it.
impl PartialEq for OpenMessage {
    fn eq(&self, other: &Self) -> bool {
        self.message.message_id == other.message.message_id && self.message.publish_time == other.message.publish_time
    }
}

/// The rows are outside of the reactive graph. One trigger notifies the views that they changed.
#[derive(Clone, Copy)]
pub struct MessageTableState {
    /// Shows the progress and the result of actions on these messages.
    pub runner: ActionRunner,
    pub history: HistoryState,
    /// With History, it stays open when newer messages push its row out of the table.
    pub open_message: RwSignal<Option<OpenMessage>>,
    task_scope: TaskScope,
    table: StoredValue<Rc<RefCell<MessageTable>>, LocalStorage>,
    table_changed: Trigger,
    is_scanning: StoredValue<bool>,
    /// When the last scan ended, if the next has to wait for a new frame.
    last_scan_time: StoredValue<Option<Timestamp>>,
    pub search_text: RwSignal<String>,
    pub(super) search_error: RwSignal<Option<String>>,
    pub(super) custom_columns: RwSignal<Vec<Column>>,
    columns_storage_key: StoredValue<String>,
    /// The name of the project, topic or subscription that the messages are read from.
    pub(super) source: StoredValue<String>,
    pub(super) schemas: RwSignal<DecodingSchemas>,
}

impl MessageTableState {
    /// `topic` is the one that the messages of a Browse, a Pull or a Tail were published to.
    pub fn new(source: String, topic: Signal<String>) -> Self {
        let get_source_if = |kind| (ResourceName::split(&source)?.kind == kind).then(|| source.clone());
        let history_filter = HistoryFilter {
            topic: get_source_if(ResourceKind::Topic),
            subscription: get_source_if(ResourceKind::Subscription),
            ..HistoryFilter::default()
        };
        let columns_storage_key = use_project().get_storage_key("columns", &source);
        let column_expressions: Vec<String> = storage::load_json(&columns_storage_key);
        let custom_columns = column_expressions.iter().filter_map(|expression| Column::parse(expression).ok());
        let state = Self {
            history: HistoryState::new(history_filter),
            open_message: RwSignal::new(None),
            runner: ActionRunner::new(),
            task_scope: TaskScope::new(),
            table: StoredValue::new_local(Rc::default()),
            table_changed: Trigger::new(),
            is_scanning: StoredValue::new(false),
            last_scan_time: StoredValue::new(None),
            search_text: RwSignal::default(),
            search_error: RwSignal::default(),
            custom_columns: RwSignal::new(custom_columns.collect()),
            columns_storage_key: StoredValue::new(columns_storage_key),
            source: StoredValue::new(source),
            schemas: RwSignal::default(),
        };
        if use_project().capabilities.has_history {
            state.show_history_rows();
        }
        Effect::new(move || state.open_focused_row(topic));
        state
    }

    fn open_focused_row(self, default_topic: Signal<String>) {
        let focused_message = self.read_table(|table| {
            let row = table.store.get(table.focused_row?)?;
            let topic = row.record.as_ref().map_or_else(|| default_topic.get(), |record| record.topic.to_string());
            Some(OpenMessage { message: row.message.clone(), topic })
        });
        if focused_message.is_some() || !self.history.is_shown.get() {
            set_if_changed(self.open_message, focused_message);
        }
    }

    /// Returns `None` for a whole project.
    pub(super) fn get_source_kind(self) -> Option<ResourceKind> {
        ResourceName::split(&self.source.get_value()).map(|name| name.kind)
    }

    pub fn show_history_rows(self) {
        self.update_table(|table| table.reset_rows(true));
        self.history.is_shown.set(true);
    }

    /// Empties a table that shows History, for a Browse, a Pull or a Tail to fill.
    pub fn show_manual_rows(self) {
        if self.history.is_shown.get_untracked() {
            self.history.is_shown.set(false);
            self.update_table(|table| table.reset_rows(false));
        }
    }

    /// Returns how many recorded messages match, of which the table may hold only the newest.
    pub(super) fn get_history_match_count(self) -> Option<u64> {
        let totals =
            self.history.totals.get().filter(|_| self.history.is_shown.get() && self.search_error.read().is_none())?;
        Some(totals.counts.get_count(self.history.filter.read().outcome))
    }

    pub fn get_shared_table(self) -> Rc<RefCell<MessageTable>> {
        self.table.get_value()
    }

    /// Reads the table, and tracks its changes.
    pub fn read_table<T>(self, read: impl FnOnce(&MessageTable) -> T) -> T {
        self.table_changed.track();
        read(&self.get_shared_table().borrow())
    }

    /// For what the user does, which is shown at once.
    pub fn update_table(self, update: impl FnOnce(&mut MessageTable)) {
        update(&mut self.get_shared_table().borrow_mut());
        self.last_scan_time.set_value(None);
        self.schedule_scan();
    }

    /// Searches the rows that are new, and then notifies the views, at most once a frame.
    pub fn schedule_scan(self) {
        if self.is_scanning.try_get_value() != Some(false) {
            return;
        }
        self.is_scanning.set_value(true);
        self.task_scope.spawn(async move {
            if self.last_scan_time.get_value().is_some_and(|time| now() - time < FRAME_DURATION) {
                browser::wait_for_frame().await;
            }
            while !self.scan_slice() {
                self.table_changed.notify();
                browser::yield_to_event_loop().await;
            }
            self.is_scanning.set_value(false);
            self.last_scan_time.set_value(Some(now()));
            self.table_changed.notify();
        });
    }

    /// Returns whether the scan is complete.
    fn scan_slice(self) -> bool {
        let start_time = now();
        self.get_shared_table().borrow_mut().scan_rows(|| now() - start_time > SCAN_SLICE_DURATION)
    }

    /// A search that does not parse matches nothing.
    pub fn set_search(self, text: String) {
        let result = Search::parse(&text);
        self.search_error.set(result.as_ref().err().map(ToString::to_string));
        self.update_table(|table| table.set_search(result.unwrap_or_else(|_| Search::matching_nothing())));
        self.search_text.set(text);
    }

    pub(super) fn set_column_visible(self, column: Column, is_visible: bool) {
        let mut columns = self.custom_columns.get_untracked();
        columns.retain(|other| *other != column);
        if is_visible {
            columns.push(column);
        }
        let expressions: Vec<String> = columns.iter().filter_map(Column::get_expression).collect();
        storage::save_json(&self.columns_storage_key.get_value(), &expressions);
        self.custom_columns.set(columns);
    }
}
