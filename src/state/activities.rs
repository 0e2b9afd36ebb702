//! Actions in progress, and their results. An action that outlasts its page moves to the shell.

use std::fmt::Display;

use leptos::prelude::*;
use pubscope_dashboard_core::actions::{ActionStatus, Cancellation, Report};
use pubscope_dashboard_core::diagnostics::SuggestedAction;
use pubscope_formats::format::format_integer;

use super::navigation::open_resource;
use crate::browser;

/// An action to start on a subscription's page, which may not be open yet.
#[derive(Clone, Debug, PartialEq)]
pub struct PendingAction {
    pub subscription: String,
    pub action: SuggestedAction,
}

/// An action's report, formatted for display.
#[derive(Clone, Debug, PartialEq)]
pub struct ActionResult {
    pub status: ActionStatus,
    pub text: String,
    pub undo: Option<PendingAction>,
}

impl ActionResult {
    pub fn from_report(report: &dyn Report) -> Self {
        Self { status: report.get_status(), text: report.to_string(), undo: None }
    }

    pub fn complete(text: impl Into<String>) -> Self {
        Self { status: ActionStatus::Complete, text: text.into(), undo: None }
    }

    pub fn failed(error: impl Display) -> Self {
        Self { status: ActionStatus::Failed, text: error.to_string(), undo: None }
    }
}

/// The result of an action that failed. `?` converts any error to it.
pub struct ActionFailure(pub ActionResult);

impl<E: Display> From<E> for ActionFailure {
    fn from(error: E) -> Self {
        Self(ActionResult::failed(error))
    }
}

/// What happens to a running action when its component is disposed.
#[derive(Clone, Copy, PartialEq)]
pub enum Lifetime {
    /// It only fills that component, so it is cancelled.
    Component,
    /// It continues, and the shell shows it.
    App,
}

#[derive(Clone)]
pub struct Activity {
    /// The id of the resource or project that it acts on.
    pub subject: String,
    /// Such as `Publishing`.
    pub progress_label: &'static str,
    pub total_count: Option<usize>,
    pub lifetime: Lifetime,
    pub cancellation: Cancellation,
    pub completed_count: ArcRwSignal<usize>,
    /// `None` while it runs.
    pub result: ArcRwSignal<Option<ActionResult>>,
}

impl PartialEq for Activity {
    fn eq(&self, other: &Self) -> bool {
        self.result == other.result
    }
}

impl Activity {
    pub(super) fn from_result(subject: String, result: ActionResult) -> Self {
        Self {
            subject,
            progress_label: "",
            total_count: None,
            lifetime: Lifetime::Component,
            cancellation: Cancellation::default(),
            completed_count: ArcRwSignal::new(0),
            result: ArcRwSignal::new(Some(result)),
        }
    }

    pub fn is_running(&self) -> bool {
        self.result.with(Option::is_none)
    }

    pub fn get_status(&self) -> Option<ActionStatus> {
        self.result.with(|result| result.as_ref().map(|result| result.status))
    }

    pub fn format_text(&self) -> String {
        let label = self.progress_label;
        let completed_count = self.completed_count.get() as u64;
        match (self.result.get(), self.total_count) {
            (Some(result), _) => result.text,
            (None, Some(total_count @ 2..)) => {
                format!("{label}… {} of {}", format_integer(completed_count), format_integer(total_count as u64))
            }
            (None, None) if completed_count > 0 => format!("{label}… {}", format_integer(completed_count)),
            (None, _) => format!("{label}…"),
        }
    }
}

/// A context that lasts as long as the tab, across projects.
#[derive(Clone, Copy)]
pub struct Activities {
    /// The activities whose components are disposed, until the user dismisses them.
    pub detached: RwSignal<Vec<Activity>>,
    /// How many actions with [`Lifetime::App`] are running.
    pub(super) running_count: StoredValue<usize>,
    pub pending_action: RwSignal<Option<PendingAction>>,
}

impl Activities {
    pub fn new() -> Self {
        let running_count = StoredValue::new(0);
        browser::add_window_listener("beforeunload", move |event: web_sys::Event| {
            if running_count.get_value() > 0 {
                event.prevent_default();
            }
        });
        Self { detached: RwSignal::default(), running_count, pending_action: RwSignal::new(None) }
    }

    /// Opens the subscription's page, which then starts the action.
    pub fn request_action(self, action: PendingAction) {
        open_resource(&action.subscription);
        self.pending_action.set(Some(action));
    }
}
