//! Runs a component's actions, one at a time.

use futures::future::LocalBoxFuture;
use leptos::prelude::*;
use pubscope_dashboard_core::actions::{ActionStatus, Job};
use pubscope_dashboard_core::route::{Page, Route};
use pubscope_model::get_resource_id;

use super::activities::{ActionResult, Activities, Activity, Lifetime};
use super::navigation::get_current_route;
use crate::browser::focus::restore_lost_focus;

#[derive(Clone, Copy)]
pub struct ActionOptions {
    /// Such as `Publishing`.
    pub progress_label: &'static str,
    pub total_count: Option<usize>,
    /// Messages a second.
    pub rate: Option<f64>,
    pub lifetime: Lifetime,
}

impl ActionOptions {
    pub fn new(progress_label: &'static str, total_count: Option<usize>) -> Self {
        Self { progress_label, total_count, rate: None, lifetime: Lifetime::App }
    }

    pub fn with_lifetime(self, lifetime: Lifetime) -> Self {
        Self { lifetime, ..self }
    }
}

/// Returns the id of the resource or project that the open page is about.
fn get_page_subject() -> String {
    match get_current_route() {
        Route { page: Page::Resource(_, name), .. } => get_resource_id(&name).into(),
        Route { project, .. } => project.unwrap_or_default(),
    }
}

#[derive(Clone, Copy)]
pub struct ActionRunner {
    activities: Activities,
    /// The latest action.
    pub activity: RwSignal<Option<Activity>>,
}

impl ActionRunner {
    pub fn new() -> Self {
        Self::with_successor(None)
    }

    /// An action that outlasts the current component is shown by `successor` if that is idle, or else by the shell.
    pub fn with_successor(successor: Option<ActionRunner>) -> Self {
        let runner = Self { activities: expect_context(), activity: RwSignal::new(None) };
        on_cleanup(move || {
            let activity = runner.activity.try_get_untracked().flatten();
            let Some(activity) = activity.filter(|activity| untrack(|| activity.is_running())) else { return };
            match activity.lifetime {
                Lifetime::Component => activity.cancellation.cancel(),
                Lifetime::App => runner.transfer_activity(activity, successor),
            }
        });
        runner
    }

    pub fn is_idle(self) -> bool {
        self.activity.with(|activity| activity.as_ref().is_none_or(|activity| !activity.is_running()))
    }

    pub fn get_result(self) -> Option<ActionResult> {
        self.activity.get()?.result.get()
    }

    /// Shows the result of an action that ran elsewhere.
    pub fn show_result(self, result: ActionResult) {
        self.transfer_activity(Activity::from_result(get_page_subject(), result), Some(self));
    }

    /// Clears the result of a complete action, once the rows that it describes are gone.
    pub fn clear_complete_result(self) {
        if untrack(|| self.get_result()).is_some_and(|result| result.status == ActionStatus::Complete) {
            self.activity.set(None);
        }
    }

    pub fn cancel(self) {
        if let Some(activity) = self.activity.get_untracked() {
            activity.cancellation.cancel();
        }
    }

    /// Does nothing while another action runs. The action is never dropped halfway, since it may have leases to end. It
    /// may outlast its component, so it must use signals only through their `try_` methods.
    pub fn start<F: Future<Output = ActionResult> + 'static>(
        self,
        options: ActionOptions,
        action: impl FnOnce(Job) -> F,
    ) {
        if untrack(|| self.is_idle()) {
            let job = self.begin_activity(options);
            self.spawn_action(Box::pin(action(job)));
        }
    }

    fn begin_activity(self, options: ActionOptions) -> Job {
        let completed_count = ArcRwSignal::new(0);
        let progress = completed_count.clone();
        let job = Job::new(options.rate, move |count| progress.set(count));
        self.activity.set(Some(Activity {
            subject: get_page_subject(),
            progress_label: options.progress_label,
            total_count: options.total_count,
            lifetime: options.lifetime,
            cancellation: job.get_cancellation(),
            completed_count,
            result: ArcRwSignal::new(None),
        }));
        job
    }

    fn spawn_action(self, action: LocalBoxFuture<'static, ActionResult>) {
        let Some(activity) = self.activity.get_untracked() else { return };
        let running_count = self.activities.running_count;
        let increment = usize::from(activity.lifetime == Lifetime::App);
        running_count.update_value(|count| *count += increment);
        let focused_element = document().active_element();
        wasm_bindgen_futures::spawn_local(async move {
            let result = action.await;
            running_count.try_update_value(|count| *count -= increment);
            activity.result.set(Some(result));
            restore_lost_focus(focused_element);
        });
    }

    fn transfer_activity(self, activity: Activity, successor: Option<ActionRunner>) {
        match successor.filter(|runner| !runner.activity.is_disposed() && untrack(|| runner.is_idle())) {
            Some(runner) => runner.activity.set(Some(activity)),
            None => _ = self.activities.detached.try_update(|detached| detached.push(activity)),
        }
    }
}
