//! Making a project match a declared set of schemas, topics and subscriptions. Nothing is ever deleted.

mod dead_letter;
mod step;

use std::collections::{BTreeMap, HashMap};

use futures::{StreamExt, TryStreamExt};
use pubscope_model::{RawJsonObject, Resource, ResourceKind, ResourceName, Schema, Status, Subscription, Topic};
use serde_json::Value;
pub use step::{Action, Step};

use self::step::DEAD_LETTER_POLICY_FIELD;
use crate::{AdminRequest, Client, Result};

/// Above this many resources of one kind, one list uses less admin quota than a get for each.
const LIST_THRESHOLD: usize = 50;
const MAX_CONCURRENT_STEPS: usize = 4;
const KINDS_IN_DEPENDENCY_ORDER: [ResourceKind; 3] =
    [ResourceKind::Schema, ResourceKind::Topic, ResourceKind::Subscription];

/// A declared set of resources. Names may be ids in the client's project.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Topology {
    /// They are created first.
    pub schemas: Vec<Schema>,
    /// They are created after the schemas.
    pub topics: Vec<Topic>,
    /// They are created last.
    pub subscriptions: Vec<Subscription>,
}

fn serialize_resources<R: Resource>(resources: &[R]) -> impl Iterator<Item = (ResourceKind, RawJsonObject)> {
    resources.iter().map(|resource| (R::KIND, RawJsonObject::from_serializable(resource)))
}

/// Whether `actual` has every value in `declared`. Extra fields, such as server defaults, are ignored.
fn is_json_superset(actual: &Value, declared: &Value) -> bool {
    match declared {
        Value::Object(fields) => fields.iter().all(|(field, declared)| is_json_superset(&actual[field], declared)),
        _ => actual == declared,
    }
}

/// Returns an [`Action::Keep`] step if `existing` differs from `declared` in fields that are never updated.
fn build_keep_step(declared: &Step, existing: &RawJsonObject) -> Option<Step> {
    if declared.kind == ResourceKind::Schema {
        return None;
    }
    let parse_value = |object: &RawJsonObject| serde_json::from_str::<Value>(&object.to_string()).ok();
    let expected = parse_value(&declared.resource)?;
    let actual = parse_value(existing)?;
    let mut field_names = Vec::new();
    for (field, expected_value) in expected.as_object()? {
        if field != DEAD_LETTER_POLICY_FIELD && !is_json_superset(&actual[field], expected_value) {
            field_names.push(field.as_str());
        }
    }
    let differing_fields = field_names.join(", ");
    if differing_fields.is_empty() {
        return None;
    }
    Some(Step { action: Action::Keep { differing_fields }, ..declared.clone() })
}

impl Client {
    /// Returns the project's resources of `kind` by name, or `None` if listing fails, as it does without permission.
    async fn list_by_name(&self, kind: ResourceKind) -> Option<HashMap<String, RawJsonObject>> {
        let resources = self.fetch_all::<RawJsonObject>(kind, "", AdminRequest::List).await.ok()?;
        Some(resources.into_iter().map(|resource| (resource.get_string("name"), resource)).collect())
    }

    /// Returns an [`Action::Create`] step for each resource that `topology` declares or refers to, by name.
    fn collect_declared_steps(&self, topology: &Topology) -> Result<BTreeMap<String, Step>> {
        let resources = serialize_resources(&topology.schemas)
            .chain(serialize_resources(&topology.topics))
            .chain(serialize_resources(&topology.subscriptions));
        let mut declared_steps = BTreeMap::new();
        for (kind, resource) in resources {
            for step in self.build_create_steps(kind, resource)? {
                let first_step = declared_steps.entry(step.get_name()).or_insert_with(|| step.clone());
                // A step of another kind is only a reference, which cannot conflict with a declaration.
                if *first_step != step && step.kind == kind {
                    let message = format!("{} is declared twice with different settings.", step.get_name());
                    return Err(Status::invalid_argument(message).into());
                }
            }
        }
        Ok(declared_steps)
    }

    /// Returns the steps that [`Client::apply`] would execute, in order. Topics that a subscription refers to count as
    /// declared.
    ///
    /// # Errors
    ///
    /// `INVALID_ARGUMENT` if a resource is declared twice with different settings. `PERMISSION_DENIED`, with the
    /// required permission, if a resource cannot be read.
    pub async fn plan_topology(&self, topology: &Topology) -> Result<Vec<Step>> {
        let declared_steps = self.collect_declared_steps(topology)?;
        let mut steps = Vec::new();
        for kind in KINDS_IN_DEPENDENCY_ORDER {
            let steps_of_kind: Vec<_> = declared_steps.iter().filter(|(_, step)| step.kind == kind).collect();
            let listed_resources =
                if steps_of_kind.len() > LIST_THRESHOLD { self.list_by_name(kind).await } else { None };
            for (name, step) in steps_of_kind {
                let is_in_project = ResourceName::split(name).is_some_and(|name| name.project == self.project());
                let existing = match &listed_resources {
                    Some(resources) if is_in_project => resources.get(name).cloned(),
                    _ => self.find_existing(step).await?,
                };
                if let Some(keep_step) = existing.as_ref().and_then(|existing| build_keep_step(step, existing)) {
                    steps.push(keep_step);
                }
                if let Some(change_step) = step.clone().diff_against(existing.as_ref()) {
                    steps.push(change_step);
                }
            }
        }
        Ok(steps)
    }

    /// Executes the steps from [`Client::plan_topology`]. A resource that was created concurrently is not an error.
    ///
    /// # Errors
    ///
    /// The error of the first step that fails. Completed steps are not rolled back.
    pub async fn execute_plan(&self, steps: &[Step]) -> Result<()> {
        for kind in KINDS_IN_DEPENDENCY_ORDER {
            let requests: Vec<_> =
                steps.iter().filter(|step| step.kind == kind).map(|step| self.execute_step(step)).collect();
            let requests = futures::stream::iter(requests).map(Ok);
            requests.try_for_each_concurrent(MAX_CONCURRENT_STEPS, std::convert::identity).await?;
        }
        Ok(())
    }

    /// Creates the missing resources of `topology`, and returns the steps that it executed. It is idempotent.
    ///
    /// # Errors
    ///
    /// Those of [`Client::plan_topology`] and [`Client::execute_plan`].
    ///
    /// # Examples
    ///
    /// ```no_run
    /// # use pubscope_client::{Client, Subscription, Topic, Topology};
    /// # async fn example(client: Client) -> pubscope_client::Result<()> {
    /// let topology = Topology {
    ///     topics: vec![Topic::new("orders")],
    ///     subscriptions: vec![Subscription::new("orders-workers", "orders")],
    ///     ..Topology::default()
    /// };
    /// for step in client.apply(&topology).await? {
    ///     println!("{step}");
    /// }
    /// # Ok(()) }
    /// ```
    pub async fn apply(&self, topology: &Topology) -> Result<Vec<Step>> {
        let steps = self.plan_topology(topology).await?;
        self.execute_plan(&steps).await?;
        Ok(steps)
    }

    /// Creates a subscription, its topic and its dead-letter topic, where they are missing. A new subscription has
    /// ordering on. One that exists keeps its settings, except that a declared dead-letter policy is set. A new
    /// dead-letter topic `T` gets the subscription `T-subscription`, which never expires.
    ///
    /// ```no_run
    /// # use pubscope_client::{Client, Subscription};
    /// # async fn example(client: Client) -> pubscope_client::Result<()> {
    /// let subscription = Subscription::new("orders-workers", "orders").with_dead_letters("orders-dead", 5);
    /// client.create_with_topic(subscription).await?;
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    ///
    /// `PERMISSION_DENIED`, with the required permission, if a resource cannot be read, created or updated.
    /// `FAILED_PRECONDITION` if `T-subscription` exists on another topic.
    pub async fn create_with_topic(&self, subscription: Subscription) -> Result<()> {
        self.create_with_topic_from(RawJsonObject::from_serializable(&subscription)).await
    }

    /// [`Client::create_with_topic`], for a subscription as the REST API's JSON, in which
    /// `"enableMessageOrdering": false` turns ordering off.
    ///
    /// # Errors
    ///
    /// As for [`Client::create_with_topic`].
    pub async fn create_with_topic_from(&self, mut subscription: RawJsonObject) -> Result<()> {
        let is_set = |field| subscription.get_raw(field).is_some_and(|json| json != "null");
        if !is_set("enableMessageOrdering") && !is_set("enable_message_ordering") {
            subscription = subscription.with_raw_field("enableMessageOrdering", &true);
        }
        let mut steps = self.build_create_steps(ResourceKind::Subscription, subscription)?;
        if let Some(source) = steps.pop() {
            steps.extend(self.plan_dead_letter_subscription(&source).await?);
            steps.push(source);
        }
        // Another process may create the subscription first, with no policy or another one, so its step runs twice.
        if let Some(source) = steps.last().filter(|step| step.resource.get_raw(DEAD_LETTER_POLICY_FIELD).is_some()) {
            steps.push(source.clone());
        }
        for step in steps {
            let existing = self.find_existing(&step).await?;
            if let Some(step) = step.diff_against(existing.as_ref()) {
                self.execute_step(&step).await?;
            }
        }
        Ok(())
    }
}
