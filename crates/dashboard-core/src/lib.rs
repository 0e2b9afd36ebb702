//! The dashboard's logic, as plain Rust with no Leptos in it.

#![warn(unreachable_pub)]

pub mod actions;
pub mod alert_monitor;
pub mod alerts;
pub mod catalog;
pub mod chart;
pub mod consequences;
pub mod decode;
pub mod diagnostics;
pub mod draft;
pub mod grouping;
pub mod history;
pub mod import_job;
pub mod messages;
pub mod metrics;
pub mod number_inputs;
pub mod overview;
pub mod palette;
pub mod polling;
pub mod projects;
pub mod redrive_scope;
pub mod request_log;
pub mod route;
pub mod session;
pub mod settings;
pub mod tab_election;
pub mod table_view;
pub mod tail_runner;
pub mod topology_export;
pub mod topology_graph;
pub mod trace;

mod draft_editing;

#[cfg(all(test, not(target_arch = "wasm32")))]
mod google_tests;
#[cfg(all(test, not(target_arch = "wasm32")))]
mod test_support;
