//! Metrics and Browse on Google Cloud: Cloud Monitoring, and temporary subscriptions created on demand.

mod errors;
mod grants;
mod monitoring;
mod samples;
mod service;
mod temporary;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use bytes::Bytes;
use pubscope_client::{Client, Result};
use pubscope_model::{Subscription, Timestamp, route};
use serde::Deserialize;

pub use self::errors::format_error;
use self::monitoring::Monitoring;
use self::temporary::Readers;

pub const MONITORING_ENDPOINT: &str = "https://monitoring.googleapis.com";
pub const RESOURCE_MANAGER_ENDPOINT: &str = "https://cloudresourcemanager.googleapis.com";
/// Listing stops at this count, since a longer picker is unusable. Any project id can still be typed.
const MAX_PROJECTS: usize = 2_000;

/// Subscriptions by name, each with its fetch time. `None` if the request failed.
type SettingsCache = BTreeMap<String, (Timestamp, Option<Subscription>)>;

#[derive(Clone)]
pub struct GoogleCloudBackend {
    pubsub: Client,
    monitoring: Arc<Monitoring>,
    resource_manager: Client,
    readers: Arc<Readers>,
    settings_cache: Arc<Mutex<SettingsCache>>,
    read_only: bool,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct SearchProjectsResponse {
    projects: Vec<Project>,
    next_page_token: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Project {
    project_id: String,
    state: String,
}

/// Whether a token may be sent to this endpoint: Google's own hosts, over https.
pub fn is_pubsub_endpoint(endpoint: &str) -> bool {
    let host = endpoint.strip_prefix("https://").unwrap_or_default().trim_end_matches('/');
    let has_only_host_characters =
        host.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-' || c == '.');
    // Customers own some names under googleapis.com, such as BUCKET.storage.googleapis.com.
    let labels: Vec<&str> = host.strip_suffix(".googleapis.com").unwrap_or_default().split('.').collect();
    has_only_host_characters
        && (matches!(labels[..], [name] if name == "pubsub" || name.ends_with("-pubsub"))
            || matches!(labels[..], ["pubsub", _, "rep"]))
}

impl GoogleCloudBackend {
    /// The other two APIs are called with `pubsub`'s credentials.
    pub fn new(pubsub: &Client, monitoring_endpoint: &str, resource_manager_endpoint: &str, read_only: bool) -> Self {
        let pubsub = pubsub.without_retries();
        Self {
            monitoring: Arc::new(Monitoring::new(pubsub.with_endpoint(monitoring_endpoint))),
            resource_manager: pubsub.with_endpoint(resource_manager_endpoint),
            readers: Arc::default(),
            settings_cache: Arc::default(),
            pubsub,
            read_only,
        }
    }

    async fn search_projects(&self) -> Result<Vec<String>> {
        let mut project_ids = Vec::new();
        let mut page_token = String::new();
        loop {
            let path = format!("/v3/projects:search?pageSize=500&pageToken={}", route::percent_encode(&page_token));
            let body = self.resource_manager.send_json_request("GET", &path, Bytes::new()).await?;
            let response: SearchProjectsResponse = self.pubsub.parse_response(&body)?;
            let active_projects = response.projects.into_iter().filter(|project| project.state != "DELETE_REQUESTED");
            project_ids.extend(active_projects.map(|project| project.project_id));
            page_token = response.next_page_token;
            if page_token.is_empty() || project_ids.len() >= MAX_PROJECTS {
                return Ok(project_ids);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::is_pubsub_endpoint;

    #[test]
    fn accepts_only_pubsub_hosts_over_https() {
        let hosts =
            ["pubsub.googleapis.com", "europe-west1-pubsub.googleapis.com", "pubsub.us-east1.rep.googleapis.com"];
        for host in hosts {
            assert!(is_pubsub_endpoint(&format!("https://{host}")), "{host}");
            assert!(!is_pubsub_endpoint(&format!("http://{host}")), "{host}");
        }
        let other_hosts = [
            "pubsub.googleapis.com.example",
            "x-pubsub.storage.googleapis.com",
            "example/-pubsub.googleapis.com",
            "pubsub.googleapis.com@example",
        ];
        assert_eq!(other_hosts.into_iter().find(|host| is_pubsub_endpoint(&format!("https://{host}"))), None);
    }
}
