//! Whether Pub/Sub's service agent may forward a subscription's dead letters. That requires two IAM roles.

use bytes::Bytes;
use pubscope_client::Result;
use pubscope_formats::files::quote_shell_word;
use pubscope_inspection::MissingGrant;
use pubscope_model::{ResourceKind, ResourceName, Subscription, get_resource_id, route};
use serde::Deserialize;

use super::GoogleCloudBackend;

/// Each of these includes both the publisher and the subscriber role.
const SUPERSET_ROLES: [&str; 4] = ["roles/pubsub.editor", "roles/pubsub.admin", "roles/editor", "roles/owner"];

#[derive(Default, Deserialize)]
#[serde(default)]
struct Project {
    /// `projects/NUMBER`.
    name: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct IamPolicy {
    bindings: Vec<Binding>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Binding {
    role: String,
    members: Vec<String>,
}

fn format_project_path(project_id: &str) -> String {
    format!("/v3/projects/{}", route::percent_encode(project_id))
}

/// The permissions of a custom role are unknown, so it is assumed to be sufficient.
fn is_role_sufficient(granted_role: &str, required_role: &str) -> bool {
    let is_custom_role = !granted_role.starts_with("roles/");
    granted_role == required_role || SUPERSET_ROLES.contains(&granted_role) || is_custom_role
}

impl GoogleCloudBackend {
    /// Returns the IAM member name of Pub/Sub's service agent in `project_id`.
    async fn fetch_service_agent(&self, project_id: &str) -> Result<String> {
        let path = format_project_path(project_id);
        let body = self.resource_manager.send_json_request("GET", &path, Bytes::new()).await?;
        let project: Project = self.resource_manager.parse_response(&body)?;
        let project_number = get_resource_id(&project.name);
        Ok(format!("serviceAccount:service-{project_number}@gcp-sa-pubsub.iam.gserviceaccount.com"))
    }

    async fn fetch_resource_policy(&self, resource_name: &str) -> Result<IamPolicy> {
        let resource_path = route::encode_resource_path(resource_name);
        let path = format!("/v1/{resource_path}:getIamPolicy?options.requestedPolicyVersion=3");
        let body = self.pubsub.send_json_request("GET", &path, Bytes::new()).await?;
        self.pubsub.parse_response(&body)
    }

    async fn fetch_project_policy(&self, project_id: &str) -> Result<IamPolicy> {
        let path = format_project_path(project_id) + ":getIamPolicy";
        let request_body = Bytes::from(r#"{"options":{"requestedPolicyVersion":3}}"#);
        let body = self.resource_manager.send_json_request("POST", &path, request_body).await?;
        self.resource_manager.parse_response(&body)
    }

    /// Fails if any policy can't be read, since the grant might be in that one.
    pub(super) async fn find_missing_grants(&self, name: &str) -> Result<Vec<MissingGrant>> {
        let subscription = self.pubsub.get::<Subscription>(name).await?;
        let Some(topic) = subscription.get_dead_letter_topic() else { return Ok(Vec::new()) };
        let project_id = ResourceName::parse(ResourceKind::Subscription, name)?.project;
        let service_agent = self.fetch_service_agent(project_id).await?;
        let mut missing_grants = Vec::new();
        for (kind, resource_name, role) in [
            (ResourceKind::Topic, topic, "roles/pubsub.publisher"),
            (ResourceKind::Subscription, name, "roles/pubsub.subscriber"),
        ] {
            let resource_policy = self.fetch_resource_policy(resource_name).await?;
            let project_policy = self.fetch_project_policy(ResourceName::parse(kind, resource_name)?.project).await?;
            let bindings = resource_policy.bindings.iter().chain(&project_policy.bindings);
            let sufficient_bindings = bindings.filter(|binding| is_role_sufficient(&binding.role, role));
            let members: Vec<&String> = sufficient_bindings.flat_map(|binding| &binding.members).collect();
            if members.contains(&&service_agent) {
                continue;
            }
            let command = format!(
                "gcloud pubsub {} add-iam-policy-binding {} --member={} --role={role}",
                kind.get_collection_name(),
                quote_shell_word(resource_name),
                quote_shell_word(&service_agent)
            );
            let groups = members.iter().filter_map(|member| member.strip_prefix("group:")).map(String::from).collect();
            missing_grants.push(MissingGrant { role: role.into(), command, groups });
        }
        Ok(missing_grants)
    }
}
