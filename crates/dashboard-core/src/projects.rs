//! Which project to open. Locally any id works, and no list of projects is complete.

use pubscope_inspection::ServerInfo;

use crate::catalog::matches_name_search;

const MAX_RECENT_PROJECTS: usize = 10;
const MAX_SUGGESTIONS: usize = 30;
const DEFAULT_LOCAL_PROJECT: &str = "demo";

/// Moves `project` to the start of `recent_projects`.
pub fn record_recent_project(recent_projects: &mut Vec<String>, project: &str) {
    recent_projects.retain(|other| other != project);
    recent_projects.insert(0, project.into());
    recent_projects.truncate(MAX_RECENT_PROJECTS);
}

/// Returns the project to open when the address names none.
pub fn get_default_project(server_info: &ServerInfo, recent_projects: &[String]) -> Option<String> {
    let known_project = server_info.projects.first().or(recent_projects.first()).cloned();
    let accepts_any_project = server_info.backend.get_capabilities().is_emulator_host;
    known_project.or_else(|| accepts_any_project.then(|| DEFAULT_LOCAL_PROJECT.into()))
}

/// Returns the distinct `projects` that match `search`, in their order.
pub fn suggest_projects(projects: &[String], search: &str) -> Vec<String> {
    let mut suggestions = Vec::new();
    for project in projects.iter().filter(|project| matches_name_search(project, search)) {
        if suggestions.len() < MAX_SUGGESTIONS && !suggestions.contains(project) {
            suggestions.push(project.clone());
        }
    }
    suggestions
}

#[cfg(test)]
mod tests {
    use pubscope_inspection::Backend;

    use super::*;

    #[test]
    fn the_default_is_the_servers_then_the_latest_and_never_a_guess_on_google() {
        let get_default = |backend, projects: &[&str], recent_projects: &[String]| {
            let projects = projects.iter().map(|project| project.to_string()).collect();
            let server_info = ServerInfo {
                backend,
                address: String::new(),
                projects,
                is_read_only: false,
                is_served_by_binary: true,
            };
            get_default_project(&server_info, recent_projects)
        };
        let mut recent_projects = vec!["old".to_owned(), "shop".to_owned()];
        record_recent_project(&mut recent_projects, "shop");
        assert_eq!(recent_projects, ["shop", "old"]);
        assert_eq!(get_default(Backend::Google, &["prod"], &recent_projects).as_deref(), Some("prod"));
        assert_eq!(get_default(Backend::Google, &[], &recent_projects).as_deref(), Some("shop"));
        assert_eq!(get_default(Backend::Google, &[], &[]), None);
        assert_eq!(get_default(Backend::Emulator, &[], &[]).as_deref(), Some("demo"));
    }
}
