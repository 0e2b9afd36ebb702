//! The subscription that `create_with_topic` gives a dead-letter topic. Without one, Pub/Sub discards dead letters.

use pubscope_model::internal::is_internal_resource;
use pubscope_model::{RawJsonObject, ResourceKind, ResourceName, Status};

use super::{Action, Step};
use crate::{AdminRequest, Client, Result};

const ID_SUFFIX: &str = "-subscription";

impl Client {
    /// Returns the step that creates the dead-letter subscription, if `source` needs one.
    pub(super) async fn plan_dead_letter_subscription(&self, source: &Step) -> Result<Option<Step>> {
        let topic = source.resource.get_string("deadLetterPolicy.deadLetterTopic");
        let Some(ResourceName { project, id, .. }) = ResourceName::split(&topic) else { return Ok(None) };
        if !self.needs_dead_letter_subscription(source, &topic).await? {
            return Ok(None);
        }
        let name = ResourceKind::Subscription.format_name(project, &format!("{id}{ID_SUFFIX}"));
        // A policy without a `ttl` never expires. The default would delete an unread subscription after 31 days.
        let resource = RawJsonObject::default()
            .with_string_field("name", &name)
            .with_string_field("topic", &topic)
            .with_raw_field("expirationPolicy", &RawJsonObject::default());
        let step = Step { action: Action::Create, kind: ResourceKind::Subscription, resource };
        match self.find_existing(&step).await?.map(|existing| existing.get_string("topic")) {
            Some(other_topic) if other_topic != topic => {
                let message = format!(
                    "The dead-letter topic {topic} needs a subscription, but {name} exists on {other_topic}. \
                     Delete it, or create the topic and a subscription on it yourself."
                );
                Err(Status::failed_precondition(message).into())
            }
            _ => Ok(Some(step)),
        }
    }

    async fn needs_dead_letter_subscription(&self, source: &Step, topic: &str) -> Result<bool> {
        let resource = RawJsonObject::default().with_string_field("name", topic);
        if self.find_existing(&Step { action: Action::Create, kind: ResourceKind::Topic, resource }).await?.is_none() {
            return Ok(true);
        }
        let existing_source = self.find_existing(source).await?;
        let is_policy_already_set = source.clone().diff_against(existing_source.as_ref()).is_none();
        if is_policy_already_set {
            return Ok(false);
        }
        // An earlier or a concurrent call may have created the topic, and not yet its subscription.
        for page in self.send_admin_request(ResourceKind::Topic, topic, AdminRequest::Subscriptions).await? {
            let names: Vec<String> =
                self.parse_response::<RawJsonObject>(&page)?.get("subscriptions").unwrap_or_default();
            if names.iter().any(|name| !is_internal_resource(name)) {
                return Ok(false);
            }
        }
        Ok(true)
    }
}
