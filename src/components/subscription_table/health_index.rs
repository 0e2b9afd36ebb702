use std::sync::Arc;

use leptos::prelude::*;
use pubscope_dashboard_core::catalog::Catalog;
use pubscope_dashboard_core::overview::{SortBy, SubscriptionHealth, compute_health, sort_and_filter};

use crate::state::ProjectContext;

struct HealthSnapshot {
    catalog: Arc<Catalog>,
    /// One for each of the catalog's subscriptions.
    health: Vec<SubscriptionHealth>,
}

/// The health of every subscription in the project.
#[derive(Clone, Copy)]
pub struct HealthIndex(Memo<HealthSnapshot>);

impl HealthIndex {
    pub fn new(project: ProjectContext) -> Self {
        let compute_snapshot = move |_: Option<&_>| {
            let catalog = project.get_catalog();
            let now = project.clock.get_untracked();
            let health = compute_health(&catalog, &project.summaries.get(), now, project.capabilities);
            HealthSnapshot { catalog, health }
        };
        Self(Memo::new_with_compare(compute_snapshot, |_, _| true))
    }

    pub fn get_health(self, name: &str) -> SubscriptionHealth {
        let find_health =
            |snapshot: &HealthSnapshot| snapshot.health.get(snapshot.catalog.find_subscription_index(name)?).cloned();
        self.0.with(find_health).unwrap_or_default()
    }

    pub fn count_unhealthy(self) -> usize {
        self.0.with(|snapshot| snapshot.health.iter().filter(|health| health.get_severity().is_some()).count())
    }

    /// Returns the names that match `search`. It does not track the metrics, so the caller decides when rows move.
    pub(super) fn list_sorted_names(self, search: &str, sort_by: SortBy, is_reversed: bool) -> Vec<String> {
        self.0.with_untracked(|HealthSnapshot { catalog, health }| {
            let indices = sort_and_filter(catalog, health, search, sort_by, is_reversed);
            indices.into_iter().map(|index| catalog.subscriptions()[index].name.clone()).collect()
        })
    }
}
