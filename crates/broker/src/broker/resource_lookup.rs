//! Reads across resources, for the request log and the list of services.

use std::sync::Arc;

use pubscope_model::{ResourceKind, Subscription};

use super::Broker;
use crate::listing::iter_project_resources;

impl Broker {
    pub fn has_resource(&self, kind: ResourceKind, name: &str) -> bool {
        match kind {
            ResourceKind::Topic => self.topics.contains_key(name),
            ResourceKind::Subscription => self.subscription_ids.contains_key(name),
            ResourceKind::Snapshot => self.snapshots.contains_key(name),
            ResourceKind::Schema => self.schemas.contains_key(name),
        }
    }

    /// Iterates over the full names of the resources of `kind` in all projects.
    pub fn iter_resource_names(&self, kind: ResourceKind) -> Box<dyn Iterator<Item = &String> + '_> {
        match kind {
            ResourceKind::Topic => Box::new(self.topics.keys()),
            ResourceKind::Subscription => Box::new(self.subscription_ids.keys()),
            ResourceKind::Snapshot => Box::new(self.snapshots.keys()),
            ResourceKind::Schema => Box::new(self.schemas.keys()),
        }
    }

    /// Iterates over the subscriptions of `project`, each with one item for each message that has a deadline: the
    /// consumer that holds its lease, or `None` if it is in backoff or reserved.
    pub fn iter_lease_holders(
        &self,
        project: &str,
    ) -> impl Iterator<Item = (&Subscription, impl Iterator<Item = Option<&Arc<str>>>)> {
        let subscription_ids = iter_project_resources(&self.subscription_ids, project, "");
        let states = subscription_ids.filter_map(|(_, id)| self.subscriptions.get(id));
        states.map(|state| (&state.config, state.queue.iter_lease_holders()))
    }
}
