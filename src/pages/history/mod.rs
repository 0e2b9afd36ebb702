//! The History page: every recent message of the project, and the trace of the open one.

mod filters;

use leptos::prelude::*;
use pubscope_dashboard_core::history::HistoryLocation;
use pubscope_dashboard_core::messages::Search;
use pubscope_dashboard_core::route::Page;
use pubscope_formats::format::{format_bytes, format_count};
use pubscope_inspection::{HistoryQuery, InspectionService, TraceLink};

use self::filters::{TimeRangeSelect, TopicSelect};
use crate::browser::time::{TimeFormat, format_local_time};
use crate::browser::{self, location};
use crate::components::messages::{MessageTableState, MessageWorkbench, OpenMessage};
use crate::components::{ActivityStatus, TracePanel};
use crate::state::{ActionResult, ProjectContext, get_current_route, use_project};
use crate::widgets::{Keyed, Modal, ModalHost, Paragraph, TaskScope, set_if_changed};

#[derive(Clone, Copy)]
struct HistoryPageState {
    project: ProjectContext,
    task_scope: TaskScope,
    messages: MessageTableState,
    trace_link: RwSignal<Option<TraceLink>>,
    /// The id of a message that is being fetched, to be opened.
    requested_message_id: RwSignal<Option<String>>,
}

impl HistoryPageState {
    fn get_open_message_id(self) -> Option<String> {
        self.messages.open_message.read().as_ref().map(|open| open.message.message_id.clone())
    }

    fn get_location(self) -> HistoryLocation {
        HistoryLocation {
            search: self.messages.search_text.get(),
            filter: self.messages.history.filter.get(),
            message_id: self.requested_message_id.get().or(self.get_open_message_id()),
            trace_link: self.trace_link.get(),
        }
    }

    fn apply_url(self) {
        let location = HistoryLocation::parse(&self.project.get_id(), &location::get_hash());
        self.messages.set_search(location.search);
        set_if_changed(self.messages.history.filter, location.filter);
        set_if_changed(self.trace_link, location.trace_link);
        match location.message_id {
            Some(message_id) => self.open_message(message_id),
            None => {
                self.messages.update_table(|table| table.focused_row = None);
                self.messages.open_message.set(None);
            }
        }
    }

    /// Opens a message, whether or not the table has a row for it.
    fn open_message(self, message_id: String) {
        self.requested_message_id.set(Some(message_id.clone()));
        let search = Search::format_id_search(&message_id);
        let query = HistoryQuery { project: self.project.get_id(), search, limit: 1, ..HistoryQuery::default() };
        self.task_scope.spawn(async move {
            let session = self.project.get_session();
            let result = session.query_history(query).await;
            if self.requested_message_id.get().as_ref() != Some(&message_id) {
                return;
            }
            self.requested_message_id.set(None);
            let error_message = match result.map(|page| page?.messages.pop()) {
                Ok(Some(recorded)) => {
                    self.messages.update_table(|table| table.focused_row = table.store.find_row_id(&message_id));
                    let topic = recorded.record.topic.to_string();
                    return set_if_changed(
                        self.messages.open_message,
                        Some(OpenMessage { message: recorded.message, topic }),
                    );
                }
                Ok(None) => {
                    format!("History has no message {message_id}. It may have been evicted, or pubscope restarted.")
                }
                Err(error) => session.format_error(&error),
            };
            self.messages.runner.show_result(ActionResult::failed(error_message));
        });
    }

    fn format_coverage(self) -> Option<String> {
        let coverage = self.messages.history.totals.get()?.coverage;
        Some(format!(
            "{} · complete since {} · {} of {}",
            format_count(coverage.message_count, "message"),
            format_local_time(coverage.complete_since, TimeFormat::Time),
            format_bytes(coverage.used_bytes),
            format_bytes(coverage.limit_bytes),
        ))
    }
}

#[component]
fn OpenMessageTrace(state: HistoryPageState) -> impl IntoView {
    let href = Signal::derive(move || state.get_location().format_href(&state.project.get_id()));
    let on_open_message = Callback::new(move |message_id| state.open_message(message_id));
    let get_message_key = move || {
        let open_message = state.messages.open_message.read();
        open_message.as_ref().map(|open| (open.message.message_id.clone(), open.message.get_publish_time()))
    };
    let render_trace = move |(message_id, publish_time)| {
        view! { <TracePanel message_id publish_time link=state.trace_link on_open_message href /> }
    };
    view! { <Keyed key=get_message_key let:message_key>{message_key.map(render_trace)}</Keyed> }
}

#[component]
fn HistoryBrowser() -> impl IntoView {
    let project = use_project();
    let modal = Modal::new();
    provide_context(modal);
    let messages = MessageTableState::new(format!("projects/{}", project.get_id()), Signal::stored(String::new()));
    let filter = messages.history.filter;
    let state = HistoryPageState {
        project,
        task_scope: TaskScope::new(),
        messages,
        trace_link: RwSignal::new(None),
        requested_message_id: RwSignal::new(None),
    };
    state.apply_url();
    let is_current_page = move || {
        let route = get_current_route();
        route.page == Page::History && route.project == Some(project.get_id())
    };
    browser::add_window_listener("hashchange", move |_: web_sys::Event| {
        if is_current_page() {
            state.apply_url();
        }
    });
    Effect::new(move || {
        let href = state.get_location().format_href(&project.get_id());
        if is_current_page() {
            location::replace_url(&href);
        }
    });
    view! {
        <div class="title">
            <h1>"History"</h1>
            <span class="muted">
                {move || state.format_coverage().filter(|_| !messages.history.is_recording_off())}
            </span>
            <div class="actions"><TimeRangeSelect filter /></div>
        </div>
        <MessageWorkbench
            messages
            action_controls=move || view! { <TopicSelect filter /> }
            trace_panel=move || view! { <OpenMessageTrace state /> }
            empty_text="History is off, because pubscope was started with --history-limit 0."
        >
            <div class="notes"><ActivityStatus activity=messages.runner.activity /></div>
        </MessageWorkbench>
        <ModalHost modal />
    }
}

#[component]
pub fn HistoryPage() -> impl IntoView {
    let capabilities = use_project().capabilities;
    if capabilities.has_history {
        return view! { <HistoryBrowser /> }.into_any();
    }
    let text = format!(
        "{} does not report what happens to a message, so there is no History of acked, filtered or discarded \
         messages. Tail on a topic's page shows messages from now on, and Browse on a subscription's page shows those \
         that are unacked. The embedded broker records every message.",
        capabilities.title
    );
    view! {
        <div class="title"><h1>"History"</h1></div>
        <Paragraph class="card empty-notice" text />
    }
    .into_any()
}
