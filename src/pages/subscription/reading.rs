//! The actions that fill the table: Browse, Count now, Read full backlog and Pull. Each confirms its cost first.

use std::rc::Rc;

use leptos::prelude::*;
use pubscope_client::runtime::now;
use pubscope_dashboard_core::actions::{BrowseMode, Job, SubscriptionController, count_last_attempts};
use pubscope_dashboard_core::consequences::{
    BROWSE_COST, FULL_READ_COST, PULL_COST, format_last_attempt_warning, format_snapshot_rejection,
};
use pubscope_dashboard_core::messages::Search;
use pubscope_dashboard_core::number_inputs::parse_pull_count;
use pubscope_inspection::InspectionService;

use super::context::{FullReadState, ManualCount, SubscriptionContext};
use crate::browser::storage;
use crate::components::open_confirmation;
use crate::state::{ActionOptions, ActionResult, Lifetime};

fn create_read_options(progress_label: &'static str, total_count: Option<usize>) -> ActionOptions {
    ActionOptions::new(progress_label, total_count).with_lifetime(Lifetime::Component)
}

impl SubscriptionContext {
    /// Starts an action that fills the table with rows of its own.
    fn start_read<F: Future<Output = ActionResult> + 'static>(
        self,
        options: ActionOptions,
        action: impl FnOnce(Rc<SubscriptionController>, Job) -> F + 'static,
    ) {
        self.messages.show_manual_rows();
        self.start_action(options, action);
    }

    fn confirm_action(self, label: &'static str, paragraphs: Vec<String>, proceed: impl Fn() + Send + Sync + 'static) {
        open_confirmation(self.modal, format!("{label}?"), label, paragraphs, proceed);
    }

    /// Calls `proceed` at once where reading the backlog is free, and otherwise after the user has seen the cost.
    fn confirm_snapshot_read(self, label: &'static str, proceed: impl Fn() + Send + Sync + 'static) {
        if !self.project.capabilities.has_billed_reads {
            proceed();
        } else if untrack(|| self.is_too_old_for_snapshot()) {
            let oldest_age = untrack(|| self.get_oldest_age()).unwrap_or_default();
            self.request_pull(vec![format_snapshot_rejection(label, oldest_age)]);
        } else {
            self.confirm_action(label, vec![BROWSE_COST.into()], proceed);
        }
    }

    pub fn request_browse(self) {
        self.confirm_snapshot_read("Browse", move || {
            self.start_read(create_read_options("Browsing", None), async |controller, job| {
                ActionResult::from_report(&controller.browse(BrowseMode::Browse, &job).await)
            });
        });
    }

    /// Browses, and focuses the message `message_id`.
    pub fn show_message(self, message_id: String) {
        self.messages.set_search(Search::format_id_search(&message_id));
        self.start_read(create_read_options("Browsing", None), async move |controller, job| {
            let report = controller.browse(BrowseMode::Browse, &job).await;
            let mut table = controller.table.borrow_mut();
            if let Some(row_id) = table.store.find_row_id(&message_id) {
                table.focus_row(row_id);
            }
            ActionResult::from_report(&report)
        });
    }

    pub fn request_count(self) {
        self.confirm_snapshot_read("Count now", move || {
            self.start_action(create_read_options("Counting", None), async move |controller, job| {
                let start_time = now();
                let report = controller.browse(BrowseMode::Count, &job).await;
                if report.message_count > 0 || report.interruption.is_none() {
                    self.manual_count.try_set(Some(ManualCount { message_count: report.message_count, start_time }));
                }
                ActionResult::from_report(&report)
            });
        });
    }

    pub fn request_full_read(self) {
        self.confirm_action("Read full backlog", vec![FULL_READ_COST.into()], move || {
            self.start_read(ActionOptions::new("Reading the full backlog", None), async move |controller, job| {
                self.full_read.try_set_value(FullReadState::Running);
                let report = controller.browse(BrowseMode::FullRead, &job).await;
                let server_time = controller.session.get_server_time().await.unwrap_or_default();
                self.full_read.try_set_value(FullReadState::EndedAt(server_time.max(now())));
                ActionResult::from_report(&report)
            });
        });
    }

    /// Pulls, after a confirmation if there are `warnings` or the pull has a cost of its own.
    pub fn request_pull(self, mut warnings: Vec<String>) {
        let requested_count = match parse_pull_count(&self.pull_count_text.get_untracked()) {
            Ok(requested_count) => requested_count,
            Err(error) => return self.messages.runner.show_result(ActionResult::failed(error)),
        };
        let consent_key = self.project.get_storage_key("pull-agreed", &self.get_name());
        let needs_consent = self.project.capabilities.holds_live_data && storage::load_text(&consent_key).is_none();
        let start_pull = move || {
            if needs_consent {
                storage::save_text(&consent_key, "true");
            }
            let options = create_read_options("Pulling", Some(requested_count).filter(|count| *count > 1));
            self.start_read(options, async move |controller, job| {
                ActionResult::from_report(&controller.pull(requested_count, &job).await)
            });
        };
        self.task_scope.spawn(async move {
            let last_attempt_count = count_last_attempts(&self.project.get_session(), &self.config.get()).await;
            if needs_consent || !warnings.is_empty() {
                warnings.push(PULL_COST.into());
            }
            warnings.extend(format_last_attempt_warning(
                &self.config.get(),
                &self.project.get_catalog(),
                last_attempt_count,
            ));
            if warnings.is_empty() { start_pull() } else { self.confirm_action("Pull", warnings, start_pull) }
        });
    }
}
