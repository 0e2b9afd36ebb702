//! The state that the parts of a subscription's page share.

use std::rc::Rc;

use leptos::prelude::*;
use pubscope_client::runtime::sleep;
use pubscope_dashboard_core::actions::{Job, SubscriptionController, is_too_old_for_snapshot};
use pubscope_inspection::{MetricValue, Sample, SubscriptionStats, TimeSeries};
use pubscope_model::{ResourceKind, SignedDuration, Subscription, Timestamp};

use crate::browser;
use crate::components::messages::MessageTableState;
use crate::state::{ActionOptions, ActionResult, MetricsPoller, Permissions, ProjectContext};
use crate::widgets::{Modal, TaskScope};

const CONSUME_PERMISSION: &str = "pubsub.subscriptions.consume";
pub const DELETE_PERMISSION: &str = "pubsub.subscriptions.delete";
const PERMISSIONS: [&str; 3] = [CONSUME_PERMISSION, "pubsub.subscriptions.update", DELETE_PERMISSION];
const LEASE_CHECK_INTERVAL: SignedDuration = SignedDuration::from_seconds(1);

/// The result of Count now.
#[derive(Clone, Copy)]
pub struct ManualCount {
    pub message_count: usize,
    pub start_time: Timestamp,
}

#[derive(Clone, Copy)]
pub enum FullReadState {
    NotStarted,
    Running,
    EndedAt(Timestamp),
}

/// Releases the page's leases when it is dropped.
struct LeaseGuard(Rc<SubscriptionController>);

impl LeaseGuard {
    fn release_leases(&self) {
        let controller = self.0.clone();
        wasm_bindgen_futures::spawn_local(async move { controller.release_leases().await });
    }
}

impl Drop for LeaseGuard {
    fn drop(&mut self) {
        self.release_leases();
    }
}

#[derive(Clone, Copy)]
pub struct SubscriptionContext {
    pub project: ProjectContext,
    pub config: RwSignal<Subscription>,
    pub permissions: Permissions,
    /// The `denial_reason` of a button that pulls, acks or seeks.
    pub consume_denial: Signal<Option<String>>,
    pub modal: Modal,
    pub task_scope: TaskScope,
    pub messages: MessageTableState,
    pub metrics: MetricsPoller,
    pub manual_count: RwSignal<Option<ManualCount>>,
    pub pull_count_text: RwSignal<String>,
    pub full_read: StoredValue<FullReadState>,
    controller: StoredValue<Rc<SubscriptionController>, LocalStorage>,
}

pub fn use_subscription() -> SubscriptionContext {
    expect_context()
}

impl SubscriptionContext {
    pub fn start(project: ProjectContext, config: RwSignal<Subscription>) -> Self {
        let name = config.get_untracked().name;
        let permissions = Permissions::fetch(project, ResourceKind::Subscription, name.clone(), &PERMISSIONS);
        let messages = MessageTableState::new(name.clone(), Signal::derive(move || config.get().topic));
        let controller = SubscriptionController {
            session: project.get_session(),
            subscription: name.clone(),
            table: messages.get_shared_table(),
            on_change: Box::new(move || messages.schedule_scan()),
        };
        let page = Self {
            project,
            config,
            permissions,
            consume_denial: permissions.require(CONSUME_PERMISSION),
            modal: Modal::new(),
            task_scope: TaskScope::new(),
            messages,
            metrics: MetricsPoller::start(project, name),
            manual_count: RwSignal::new(None),
            pull_count_text: RwSignal::new("10".to_owned()),
            full_read: StoredValue::new(FullReadState::NotStarted),
            controller: StoredValue::new_local(Rc::new(controller)),
        };
        page.manage_leases();
        Effect::watch(
            move || page.metrics.generation.track(),
            move |_, _, _| page.clear_rows_of_deleted_subscription(),
            false,
        );
        page
    }

    fn manage_leases(self) {
        // The listener owns the guard, so disposing of the page releases the leases too.
        let lease_guard = LeaseGuard(self.get_controller());
        browser::add_window_listener("pagehide", move |_: web_sys::Event| lease_guard.release_leases());
        self.task_scope.spawn(async move {
            loop {
                sleep(LEASE_CHECK_INTERVAL).await;
                self.get_controller().extend_leases().await;
            }
        });
        Effect::new(move || {
            let Some(bound) = self.metrics.lease_bound.get() else { return };
            if self.get_controller().remove_stale_leases(bound.min_publish_time, bound.request_time) {
                self.messages.runner.clear_complete_result();
            }
        });
    }

    fn clear_rows_of_deleted_subscription(self) {
        let series_start_time = self.metrics.time_series.with_untracked(TimeSeries::get_start_time);
        // A full read can be what reveals that the subscription was recreated. Its rows are then the new one's.
        let has_current_rows = match self.full_read.get_value() {
            FullReadState::NotStarted => false,
            FullReadState::Running => true,
            FullReadState::EndedAt(end_time) => end_time >= series_start_time,
        };
        let is_deleted = series_start_time == Timestamp::EPOCH;
        if is_deleted || !has_current_rows {
            self.messages.update_table(|table| table.remove_where(|_| true));
            self.messages.runner.clear_complete_result();
        }
    }

    pub fn get_name(self) -> String {
        self.get_controller().subscription.clone()
    }

    fn get_controller(self) -> Rc<SubscriptionController> {
        self.controller.get_value()
    }

    /// Returns the latest sample of the backlog, unless sampling has stopped.
    pub fn get_current_sample(self) -> Option<Sample> {
        let capabilities = self.project.capabilities;
        let time_series = self.metrics.time_series.read();
        // External metrics do not all arrive together.
        let sample = if capabilities.has_external_metrics {
            time_series.find_last_sample(SubscriptionStats::describes_backlog)
        } else {
            time_series.get_latest_sample()
        };
        sample.copied().filter(|sample| self.project.clock.get() - sample.end_time <= capabilities.max_sample_age)
    }

    pub fn get_backlog(self) -> MetricValue {
        self.get_current_sample().map_or(MetricValue::Unknown, |sample| sample.stats.backlog)
    }

    /// Returns the age of the oldest unacked message, where it is known.
    pub fn get_oldest_age(self) -> Option<SignedDuration> {
        Some(self.project.clock.get() - self.get_current_sample()?.stats.oldest_publish_time?)
    }

    /// Returns whether the back end would refuse a snapshot of the subscription.
    pub fn is_too_old_for_snapshot(self) -> bool {
        self.project.capabilities.limits_snapshot_age && self.get_oldest_age().is_some_and(is_too_old_for_snapshot)
    }

    /// Returns a future that runs `action`, and then refreshes the table and the metrics.
    pub fn run_action<F: Future + 'static>(
        self,
        action: impl FnOnce(Rc<SubscriptionController>) -> F,
    ) -> impl Future<Output = F::Output> + 'static {
        let controller = self.get_controller();
        let action = action(self.get_controller());
        async move {
            let output = action.await;
            if self.controller.is_disposed() {
                // The action may have leased rows after the page released its others.
                controller.release_leases().await;
            }
            self.messages.schedule_scan();
            self.metrics.refresh_now();
            output
        }
    }

    /// Runs `action`, and shows its progress and result above the table.
    pub fn start_action<F: Future<Output = ActionResult> + 'static>(
        self,
        options: ActionOptions,
        action: impl FnOnce(Rc<SubscriptionController>, Job) -> F + 'static,
    ) {
        self.messages.runner.start(options, move |job| self.run_action(move |controller| action(controller, job)));
    }
}
