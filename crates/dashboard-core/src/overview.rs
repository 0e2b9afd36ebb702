//! Every subscription's health, and the order that a list shows them in.

use std::cmp::Ordering;

use pubscope_inspection::{Capabilities, MetricValue, Summaries, Summary};
use pubscope_model::{Resource, Timestamp, get_resource_id};

use crate::catalog::{Catalog, matches_name_search, sort_indices};
use crate::diagnostics::{Diagnosis, Diagnostic, DiagnosticContext, Severity};

/// A backlog whose oldest message is younger than this is healthy.
const MAX_HEALTHY_AGE_SECONDS: u64 = 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SortBy {
    Health,
    Name,
    Topic,
    Backlog,
    Oldest,
    Redeliveries,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Health {
    Diagnosed(Diagnosis),
    Stale,
    Healthy,
    MessagesWaiting,
    Unknown,
}

impl Health {
    pub fn get_label(self) -> &'static str {
        match self {
            Self::Diagnosed(diagnosis) => diagnosis.get_title(),
            Self::Stale => "No recent metrics",
            Self::Healthy => "Healthy",
            Self::MessagesWaiting => "Messages waiting",
            Self::Unknown => "Not known",
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct SubscriptionHealth {
    pub summary: Option<Summary>,
    /// The most severe diagnostic.
    pub diagnostic: Option<Diagnostic>,
    /// The latest sample is older than `Capabilities::max_sample_age`.
    pub is_stale: bool,
}

impl SubscriptionHealth {
    pub fn get_backlog(&self) -> MetricValue {
        self.summary.as_ref().map_or(MetricValue::Unknown, |summary| summary.latest.stats.backlog)
    }

    pub fn get_oldest_age(&self) -> MetricValue {
        self.summary
            .as_ref()
            .map_or(MetricValue::Unknown, |summary| summary.latest.get_oldest_age(summary.latest.end_time))
    }

    pub fn get_redelivery_rate(&self) -> Option<f64> {
        self.summary
            .as_ref()
            .and_then(|summary| Some(summary.recent.get_rate(summary.recent.counter_deltas?.redelivered)))
    }

    pub fn get_severity(&self) -> Option<Severity> {
        self.diagnostic.as_ref().map(|diagnostic| diagnostic.severity).filter(|severity| *severity > Severity::Info)
    }

    /// Returns `Healthy` only if the metrics confirm it.
    pub fn get_health(&self) -> Health {
        let recent_deltas = self.summary.as_ref().and_then(|summary| summary.recent.counter_deltas).unwrap_or_default();
        // Only a back end that reports leases can confirm that nothing was ever delivered.
        let stats = self.summary.as_ref().map(|summary| summary.latest.stats);
        let was_never_pulled = stats.is_some_and(|stats| stats.leased_count.is_some() && stats.counters.delivered == 0);
        let is_young =
            matches!(self.get_oldest_age(), MetricValue::Exact(..MAX_HEALTHY_AGE_SECONDS)) && !was_never_pulled;
        match &self.diagnostic {
            Some(diagnostic) => Health::Diagnosed(diagnostic.diagnosis),
            None if self.is_stale => Health::Stale,
            None if self.get_backlog() == MetricValue::Exact(0) || recent_deltas.acked > 0 || is_young => {
                Health::Healthy
            }
            None if self.get_backlog().get_value() > Some(0)
                || matches!(self.get_oldest_age(), MetricValue::LowerBound(_)) =>
            {
                Health::MessagesWaiting
            }
            None => Health::Unknown,
        }
    }
}

/// Returns one entry for each of `catalog.subscriptions()`, in that order.
pub fn compute_health(
    catalog: &Catalog,
    summaries: &Summaries,
    now: Timestamp,
    capabilities: &Capabilities,
) -> Vec<SubscriptionHealth> {
    let mut summary_by_index = vec![None; catalog.subscriptions().len()];
    for summary in &summaries.subscriptions {
        if let Some(index) = catalog.find_subscription_index(&summary.name) {
            summary_by_index[index] = Some(summary);
        }
    }
    let to_health = |(subscription, summary): (_, Option<&Summary>)| {
        let context = DiagnosticContext { subscription, catalog, summary, capabilities, now };
        let is_stale = summary.is_some() && context.get_fresh_summary().is_none();
        SubscriptionHealth {
            diagnostic: context.get_diagnostics().into_iter().next(),
            summary: summary.cloned(),
            is_stale,
        }
    };
    catalog.subscriptions().iter().zip(summary_by_index).map(to_health).collect()
}

/// Returns the indices of the subscriptions that match `search`. Names ascend and metrics descend, unless
/// `is_reversed`.
pub fn sort_and_filter(
    catalog: &Catalog,
    health_by_index: &[SubscriptionHealth],
    search: &str,
    sort_by: SortBy,
    is_reversed: bool,
) -> Vec<usize> {
    let subscriptions = catalog.subscriptions();
    let get_sort_key = |health: &SubscriptionHealth| match sort_by {
        SortBy::Health => (health.get_severity(), health.get_backlog().get_value()),
        SortBy::Backlog => (None, health.get_backlog().get_value()),
        SortBy::Oldest => (None, health.get_oldest_age().get_value()),
        SortBy::Redeliveries => (None, health.get_redelivery_rate().map(|rate| (rate * 1e3) as u64)),
        SortBy::Name | SortBy::Topic => (None, None),
    };
    let sort_keys: Vec<_> = health_by_index.iter().map(get_sort_key).collect();
    let compare = |left: usize, right: usize| {
        let order = match sort_by {
            SortBy::Name => left.cmp(&right),
            SortBy::Topic => subscriptions[left].topic.cmp(&subscriptions[right].topic),
            _ => sort_keys.get(right).cmp(&sort_keys.get(left)),
        };
        if is_reversed { Ordering::reverse(order) } else { order }
    };
    let mut indices = sort_indices(subscriptions.len(), &compare);
    indices.retain(|&index| {
        matches_name_search(subscriptions[index].id(), search)
            || matches_name_search(get_resource_id(&subscriptions[index].topic), search)
    });
    indices
}
