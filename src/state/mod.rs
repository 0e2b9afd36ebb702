//! The state that components share through context, and the polling that keeps it current.

mod action_runner;
mod activities;
mod alerts;
mod lineage;
mod metrics_poller;
mod navigation;
mod permissions;
mod polling;
mod project;

pub use action_runner::{ActionOptions, ActionRunner};
pub use activities::{ActionFailure, ActionResult, Activities, Activity, Lifetime, PendingAction};
pub use alerts::AlertContext;
pub use lineage::poll_lineage;
pub use metrics_poller::MetricsPoller;
pub use navigation::{get_current_route, load_recent_projects, open_resource, save_recent_project};
pub use permissions::Permissions;
pub use polling::start_polling;
pub use project::{ProjectContext, use_project};
