//! What every page of one project shares.

use std::sync::Arc;

use leptos::prelude::*;
use pubscope_client::runtime::{now, sleep, with_timeout};
use pubscope_dashboard_core::catalog::Catalog;
use pubscope_dashboard_core::polling::{
    CatalogBackoff, VisibleSubscriptions, get_summaries_delay, measure_clock_offset,
};
use pubscope_dashboard_core::session::Session;
use pubscope_inspection::{Capabilities, InspectionService, Summaries};
use pubscope_model::{Resource, SignedDuration, Timestamp};

use super::polling::{PollHandle, start_polling};
use crate::browser;
use crate::widgets::{Modal, set_if_changed};

const CLOCK_INTERVAL: SignedDuration = SignedDuration::from_seconds(1);

#[derive(Clone)]
pub struct Toast {
    pub text: String,
    pub start_time: Timestamp,
}

#[derive(Clone, Copy)]
pub struct ProjectContext {
    session: StoredValue<Session, LocalStorage>,
    pub capabilities: &'static Capabilities,
    pub is_read_only: bool,
    /// The topics and subscriptions. `None` until they are first read.
    pub catalog: RwSignal<Option<Arc<Catalog>>>,
    pub catalog_error: RwSignal<Option<String>>,
    pub summaries: RwSignal<Arc<Summaries>>,
    /// The number of failed requests that raise an alarm. It is 0 until it is first read.
    pub failed_request_count: RwSignal<u64>,
    /// The subscriptions that the sidebar has in view.
    pub sidebar_subscriptions: RwSignal<Vec<String>>,
    /// Those whose health the open page shows outside of a table.
    pub page_subscriptions: RwSignal<Vec<String>>,
    /// Those that the table of subscriptions has in view, while it is open.
    pub table_subscriptions: RwSignal<Option<Vec<String>>>,
    pub chart_window: RwSignal<SignedDuration>,
    /// The back end's time, updated each second.
    pub clock: RwSignal<Timestamp>,
    clock_offset: StoredValue<SignedDuration>,
    pub toast: RwSignal<Option<Toast>>,
    /// For dialogs that belong to no page.
    pub modal: Modal,
    catalog_poll: StoredValue<Option<PollHandle>>,
    summaries_poll: StoredValue<Option<PollHandle>>,
}

pub fn use_project() -> ProjectContext {
    expect_context()
}

impl ProjectContext {
    /// Starts to poll the project of `session`.
    pub fn start(session: Session) -> Self {
        let capabilities = session.get_capabilities();
        let project = Self {
            capabilities,
            is_read_only: session.server_info.is_read_only,
            session: StoredValue::new_local(session),
            catalog: RwSignal::new(None),
            catalog_error: RwSignal::new(None),
            summaries: RwSignal::default(),
            failed_request_count: RwSignal::new(0),
            sidebar_subscriptions: RwSignal::default(),
            page_subscriptions: RwSignal::default(),
            table_subscriptions: RwSignal::default(),
            chart_window: RwSignal::new(capabilities.default_chart_window),
            clock: RwSignal::new(now()),
            clock_offset: StoredValue::new(SignedDuration::ZERO),
            toast: RwSignal::new(None),
            modal: Modal::new(),
            catalog_poll: StoredValue::new(None),
            summaries_poll: StoredValue::new(None),
        };
        let catalog_backoff = StoredValue::default();
        project.catalog_poll.set_value(Some(start_polling(move || project.poll_catalog(catalog_backoff))));
        project.summaries_poll.set_value(Some(start_polling(move || project.poll_summaries())));
        start_polling(move || async move {
            project.update_clock();
            CLOCK_INTERVAL
        });
        Effect::new(move || {
            project.sidebar_subscriptions.track();
            project.page_subscriptions.track();
            project.table_subscriptions.track();
            project.chart_window.track();
            project.refresh_summaries();
        });
        project
    }

    pub fn get_session(self) -> Session {
        self.session.get_value()
    }

    pub fn get_id(self) -> String {
        self.session.with_value(|session| session.client.project().into())
    }

    /// Returns the key under which the browser stores `category` for the resource `name` on this back end.
    pub fn get_storage_key(self, category: &str, name: &str) -> String {
        self.session.with_value(|session| format!("{category}:{}:{name}", session.server_info.address))
    }

    /// Returns an empty catalog until it is first read.
    pub fn get_catalog(self) -> Arc<Catalog> {
        self.catalog.get().unwrap_or_default()
    }

    pub fn list_topic_ids(self) -> Vec<String> {
        self.get_catalog().topics().iter().map(|topic| topic.id().into()).collect()
    }

    pub fn list_subscription_ids(self) -> Vec<String> {
        self.get_catalog().subscriptions().iter().map(|subscription| subscription.id().into()).collect()
    }

    /// Reads the catalog and the summaries again now.
    pub fn refresh(self) {
        if let Some(poll) = self.catalog_poll.try_get_value().flatten() {
            poll.trigger_refresh();
        }
        self.refresh_summaries();
    }

    pub fn refresh_summaries(self) {
        if let Some(poll) = self.summaries_poll.try_get_value().flatten() {
            poll.trigger_refresh();
        }
    }

    pub fn show_toast(self, text: String) {
        self.toast.try_set(Some(Toast { text, start_time: now() }));
    }

    /// Shows `confirmation` as a toast, or else why copying failed.
    pub fn copy_to_clipboard(self, text: String, confirmation: String) {
        wasm_bindgen_futures::spawn_local(async move {
            match browser::copy_to_clipboard(&text).await {
                Ok(()) => self.show_toast(confirmation),
                Err(error) => self.show_toast(error.to_string()),
            }
        });
    }

    pub(super) fn update_clock_offset(self, server_time: Timestamp, request_time: Timestamp) {
        if let Some(offset) = measure_clock_offset(server_time, request_time, now()) {
            self.clock_offset.set_value(offset);
        }
    }

    fn update_clock(self) {
        let server_time = now() + self.clock_offset.get_value();
        self.clock.set(server_time);
        // While the server hangs, or after the tab was suspended, the last metrics stay and have to show their age.
        let overdue_age = self.capabilities.polling.summaries_overdue_age;
        if self.summaries.with(|last| !last.subscriptions.is_empty() && server_time - last.now > overdue_age) {
            self.summaries.notify();
        }
    }

    async fn poll_catalog(self, backoff: StoredValue<CatalogBackoff>) -> SignedDuration {
        let session = self.get_session();
        let policy = &self.capabilities.polling;
        let start_time = now();
        let show_partial_catalog = |catalog| self.catalog.set(Some(Arc::new(catalog)));
        let is_first_read = self.catalog.with_untracked(Option::is_none);
        let client = session.client.with_timeout(policy.catalog_timeout);
        let result = Catalog::load(&client, is_first_read.then_some(&show_partial_catalog)).await;
        let error_code = result.as_ref().err().map(|error| error.code());
        match result {
            Ok(catalog) => {
                set_if_changed(self.catalog, Some(Arc::new(catalog)));
                set_if_changed(self.catalog_error, None);
            }
            Err(error) => set_if_changed(self.catalog_error, Some(session.format_error(&error))),
        }
        backoff.write_value().record_read(policy, error_code, now() - start_time)
    }

    pub async fn poll_failed_requests(self) -> SignedDuration {
        let session = self.get_session();
        let policy = &self.capabilities.polling;
        let response = with_timeout(policy.metrics_timeout, session.count_failed_requests(self.get_id())).await;
        if let Some(Ok(count)) = response {
            set_if_changed(self.failed_request_count, count);
        }
        policy.catalog_interval
    }

    async fn poll_summaries(self) -> SignedDuration {
        let session = self.get_session();
        let policy = &self.capabilities.polling;
        let start_time = now();
        let visible = VisibleSubscriptions {
            outside_table: [self.sidebar_subscriptions.get(), self.page_subscriptions.get()].concat(),
            in_table: self.table_subscriptions.get(),
        };
        if let Some(request) = visible.build_request(self.get_id(), self.chart_window.get(), self.capabilities) {
            // A request that was in flight when the tab was suspended may never get a response.
            if let Some(Ok(summaries)) = with_timeout(policy.metrics_timeout, session.get_summaries(request)).await {
                self.update_clock_offset(summaries.now, start_time);
                // Parsing thousands of summaries and diagnosing them would together make one long task.
                sleep(SignedDuration::ZERO).await;
                self.summaries.set(Arc::new(summaries));
            }
            sleep(policy.summaries_cooldown).await;
        }
        get_summaries_delay(policy, now() - start_time)
    }
}
