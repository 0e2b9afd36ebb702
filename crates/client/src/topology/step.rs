//! One declared resource: its dependencies, its difference from the existing resource, and applying that.

use std::fmt;

use pubscope_model::{Code, RawJsonObject, ResourceKind, Status, get_resource_id};

use crate::{AdminRequest, Client, Error, Result};

pub(super) const DEAD_LETTER_POLICY_FIELD: &str = "deadLetterPolicy";
const DEAD_LETTER_TOPIC_FIELD: &str = "deadLetterPolicy.deadLetterTopic";
const MAX_ATTEMPTS_FIELD: &str = "deadLetterPolicy.maxDeliveryAttempts";
const DEFAULT_MAX_ATTEMPTS: i64 = 5;

/// What applying a [`Topology`](super::Topology) does to one resource.
#[derive(Clone, Debug, PartialEq)]
pub struct Step {
    /// The operation on the resource.
    pub action: Action,
    /// The kind of the resource.
    pub kind: ResourceKind,
    /// The resource as declared, with full names.
    pub resource: RawJsonObject,
}

/// What a [`Step`] does.
#[derive(Clone, Debug, PartialEq)]
pub enum Action {
    /// The resource does not exist, and is created.
    Create,
    /// The dead-letter policy is updated. No other setting of an existing subscription is.
    SetDeadLetterPolicy,
    /// The resource exists with other values in these fields, and keeps them.
    Keep {
        /// The comma-separated names of the fields.
        differing_fields: String,
    },
}

impl Step {
    /// Whether the step creates or updates its resource.
    pub fn is_change(&self) -> bool {
        !matches!(self.action, Action::Keep { .. })
    }

    /// Returns the full name of the resource.
    pub fn get_name(&self) -> String {
        self.resource.get_string("name")
    }

    /// Returns the step that this [`Action::Create`] step still requires, given the `existing` resource.
    pub(super) fn diff_against(self, existing: Option<&RawJsonObject>) -> Option<Self> {
        let Some(existing) = existing else { return Some(self) };
        let declared_topic = self.resource.get_string(DEAD_LETTER_TOPIC_FIELD);
        let is_policy_equal = declared_topic == existing.get_string(DEAD_LETTER_TOPIC_FIELD)
            && self.resource.get_integer(MAX_ATTEMPTS_FIELD) == existing.get_integer(MAX_ATTEMPTS_FIELD);
        if declared_topic.is_empty() || is_policy_equal {
            return None;
        }
        Some(Self { action: Action::SetDeadLetterPolicy, ..self })
    }
}

impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let get_id = |path| get_resource_id(&self.resource.get_string(path)).to_owned();
        let kind_name = self.kind.get_singular_name();
        let id = get_id("name");
        match &self.action {
            Action::Create if self.kind == ResourceKind::Subscription => {
                write!(f, "Create {kind_name} {id} on {}", get_id("topic"))
            }
            Action::Create => write!(f, "Create {kind_name} {id}"),
            Action::SetDeadLetterPolicy => {
                write!(f, "Send the dead letters of {id} to {}", get_id(DEAD_LETTER_TOPIC_FIELD))
            }
            Action::Keep { differing_fields } => {
                write!(f, "Keep {kind_name} {id}, which differs in {differing_fields}")
            }
        }
    }
}

fn add_permission_hint(mut error: Error, kind: ResourceKind, verb: &str) -> Error {
    if let Error::Status(Status { code: Code::PermissionDenied, message, .. }) = &mut error {
        let attaches_subscription = kind == ResourceKind::Subscription && verb == "create";
        let attach_hint =
            if attaches_subscription { ", and pubsub.topics.attachSubscription on the topic" } else { "" };
        *message = format!("This needs pubsub.{}.{verb}{attach_hint}. {message}", kind.get_collection_name());
    }
    error
}

impl Client {
    /// Returns the steps that create `resource`: first the topics that it refers to, then the resource itself.
    pub(super) fn build_create_steps(&self, kind: ResourceKind, resource: RawJsonObject) -> Result<Vec<Step>> {
        let build_step = |kind, id: &str, resource: RawJsonObject| -> Result<Step> {
            let resource = resource.with_string_field("name", &self.get_full_name(kind, id)?);
            Ok(Step { action: Action::Create, kind, resource })
        };
        let build_topic_step = |topic: String| build_step(ResourceKind::Topic, &topic, RawJsonObject::default());
        let mut resource = self.expand_references(resource)?;
        let mut steps = Vec::new();
        if kind == ResourceKind::Subscription {
            steps.push(build_topic_step(resource.get_string("topic"))?);
            if resource.get::<RawJsonObject>(DEAD_LETTER_POLICY_FIELD).is_some() {
                steps.push(build_topic_step(resource.get_string(DEAD_LETTER_TOPIC_FIELD))?);
                if resource.get_raw(MAX_ATTEMPTS_FIELD).is_none_or(|max_attempts| max_attempts == "0") {
                    resource = resource.with_raw_field(MAX_ATTEMPTS_FIELD, &DEFAULT_MAX_ATTEMPTS);
                }
            }
        }
        steps.push(build_step(kind, &resource.get_string("name"), resource)?);
        Ok(steps)
    }

    pub(super) async fn find_existing(&self, step: &Step) -> Result<Option<RawJsonObject>> {
        match self.fetch_one(step.kind, &step.get_name(), AdminRequest::Get).await {
            Ok(existing) => Ok(Some(existing)),
            Err(error) if error.code() == Code::NotFound => Ok(None),
            Err(error) => Err(add_permission_hint(error, step.kind, "get")),
        }
    }

    /// Ignores `ALREADY_EXISTS`, since another process may have created the resource concurrently.
    pub(super) async fn execute_step(&self, step: &Step) -> Result<()> {
        let (request, verb) = match step.action {
            Action::Create => (AdminRequest::Create(step.resource.clone()), "create"),
            Action::SetDeadLetterPolicy => {
                (AdminRequest::Update(step.resource.clone(), DEAD_LETTER_POLICY_FIELD), "update")
            }
            Action::Keep { .. } => return Ok(()),
        };
        match self.send_admin_request(step.kind, &step.get_name(), request).await {
            Err(error) if error.code() != Code::AlreadyExists => {
                let mut error = add_permission_hint(error, step.kind, verb);
                if let Error::Status(Status { message, .. }) = &mut error {
                    *message = format!("{step}: {message}");
                }
                Err(error)
            }
            _ => Ok(()),
        }
    }
}
