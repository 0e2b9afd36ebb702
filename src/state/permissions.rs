//! What the user may do with a resource.

use leptos::prelude::*;
use pubscope_model::ResourceKind;

use super::project::ProjectContext;
use crate::widgets::TaskScope;

const READ_ONLY_REASON: &str = "pubscope was started with --read-only";

#[derive(Clone, Copy)]
pub struct Permissions {
    is_read_only: bool,
    /// The IAM permissions that the user is known to lack.
    pub missing: RwSignal<Vec<&'static str>>,
}

impl Permissions {
    /// Tests `permissions` on the resource `name`. They count as granted until the response says otherwise.
    pub fn fetch(
        project: ProjectContext,
        kind: ResourceKind,
        name: String,
        permissions: &'static [&'static str],
    ) -> Self {
        let missing = RwSignal::new(Vec::new());
        if project.capabilities.enforces_iam {
            TaskScope::new().spawn(async move {
                if let Ok(granted) = project.get_session().client.test_permissions(kind, &name, permissions).await {
                    let is_missing = |permission: &&str| granted.iter().all(|other| other != permission);
                    missing.set(permissions.iter().copied().filter(is_missing).collect());
                }
            });
        }
        Self { is_read_only: project.is_read_only, missing }
    }

    /// Returns the `denial_reason` of a button that needs `permission`, such as `pubsub.topics.publish`.
    pub fn require(self, permission: &'static str) -> Signal<Option<String>> {
        Signal::derive(move || {
            if self.is_read_only {
                return Some(READ_ONLY_REASON.into());
            }
            self.missing.with(|missing| missing.contains(&permission)).then(|| format!("You lack {permission}"))
        })
    }
}

impl ProjectContext {
    /// Returns the `denial_reason` of a button whose permission can't be tested beforehand.
    pub fn require_write_access(self) -> Signal<Option<String>> {
        Signal::stored(self.is_read_only.then(|| READ_ONLY_REASON.into()))
    }
}
