//! Where the user is, and has been.

use pubscope_dashboard_core::projects::record_recent_project;
use pubscope_dashboard_core::route::{Route, format_resource_href};
use pubscope_dashboard_core::session::Session;

use crate::browser::{location, storage};

pub fn get_current_route() -> Route {
    Route::parse(&location::get_hash())
}

pub fn open_resource(name: &str) {
    location::navigate(&format_resource_href(name));
}

fn get_storage_key(session: &Session) -> String {
    format!("projects:{}", session.server_info.address)
}

/// Returns the latest first.
pub fn load_recent_projects(session: &Session) -> Vec<String> {
    storage::load_json(&get_storage_key(session))
}

pub fn save_recent_project(session: &Session, project: &str) {
    let mut recent_projects = load_recent_projects(session);
    record_recent_project(&mut recent_projects, project);
    storage::save_json(&get_storage_key(session), &recent_projects);
}
