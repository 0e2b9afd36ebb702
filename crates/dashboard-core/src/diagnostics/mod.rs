//! Diagnostics: a problem, its evidence and a suggested action. A check returns `None` if the metrics are inconclusive.

mod blocked_key;
mod dead_lettering;
mod dead_letters_lost;
mod dead_letters_waiting;
mod deleted_topic;
pub mod discarded;
mod draining;
mod export_error;
mod failing_push;
mod falling_behind;
mod filter_matches_nothing;
pub mod ignored_settings;
mod kind;
pub mod missing_grants;
mod near_retention;
mod no_consumers;
pub mod no_subscription;
mod old_message;
mod ordered_dead_letter_unsupported;
mod redelivery_storm;
mod short_deadline;
mod stuck_message;
#[cfg(test)]
mod tests;

use pubscope_formats::format;
use pubscope_inspection::{Capabilities, Counters, MetricValue, Summary};
use pubscope_model::{Subscription, Timestamp};

pub use self::kind::Diagnosis;
use crate::catalog::Catalog;

// A condition is more than a burst once it has lasted this many samples, and this many seconds.
const MIN_DURATION_SAMPLES: u64 = 5;
const MIN_DURATION_SECONDS: u64 = 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Severity {
    Info,
    Warning,
    Critical,
}

/// The next step, as a button.
#[derive(Clone, Debug, PartialEq)]
pub enum SuggestedAction {
    /// Browse with this search text.
    Browse(String),
    /// Browse, and open the message with this id.
    ShowMessage(String),
    ReadFullBacklog,
    /// Open the Replay dialog with this snapshot selected.
    Replay(String),
    /// Open the resource with this name.
    Open(String),
    Redrive,
    Settings,
    Delete,
    /// Create a subscription on this topic.
    Subscribe(String),
    /// Copy this text to the clipboard.
    Copy(String),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Diagnostic {
    pub severity: Severity,
    pub diagnosis: Diagnosis,
    pub description: String,
    pub suggested_action: SuggestedAction,
}

#[derive(Clone, Copy)]
pub struct DiagnosticContext<'a> {
    pub subscription: &'a Subscription,
    pub catalog: &'a Catalog,
    pub summary: Option<&'a Summary>,
    pub capabilities: &'a Capabilities,
    pub now: Timestamp,
}

/// Causes come before their effects, and a list shows the first diagnostic of the highest severity.
const SUBSCRIPTION_CHECKS: &[fn(&DiagnosticContext) -> Option<Diagnostic>] = &[
    deleted_topic::check,
    dead_letters_lost::check,
    near_retention::check,
    failing_push::check,
    export_error::check,
    dead_letters_waiting::check,
    ordered_dead_letter_unsupported::check,
    blocked_key::check,
    short_deadline::check,
    no_consumers::check,
    falling_behind::check,
    redelivery_storm::check,
    stuck_message::check,
    old_message::check,
    dead_lettering::check,
    filter_matches_nothing::check,
    draining::check,
    ignored_settings::check,
];

impl Diagnostic {
    fn new(severity: Severity, diagnosis: Diagnosis, description: String, suggested_action: SuggestedAction) -> Self {
        Self { severity, diagnosis, description, suggested_action }
    }
}

impl DiagnosticContext<'_> {
    /// Returns the diagnostics in order of descending severity.
    pub fn get_diagnostics(&self) -> Vec<Diagnostic> {
        let context = DiagnosticContext { summary: self.get_fresh_summary(), ..*self };
        let mut diagnostics: Vec<Diagnostic> = SUBSCRIPTION_CHECKS.iter().filter_map(|check| check(&context)).collect();
        let diagnoses: Vec<Diagnosis> = diagnostics.iter().map(|diagnostic| diagnostic.diagnosis).collect();
        diagnostics.retain(|diagnostic| !diagnoses.iter().any(|cause| cause.explains(diagnostic.diagnosis)));
        let filter_by_severity =
            |severity| diagnostics.iter().filter(move |diagnostic| diagnostic.severity == severity).cloned();
        [Severity::Critical, Severity::Warning, Severity::Info].into_iter().flat_map(filter_by_severity).collect()
    }

    pub fn get_fresh_summary(&self) -> Option<&Summary> {
        self.summary.filter(|summary| self.now - summary.latest.end_time <= self.capabilities.max_sample_age)
    }

    fn get_backlog(&self) -> Option<u64> {
        self.summary?.latest.stats.backlog.get_value()
    }

    /// True also where only the age of one message is known.
    fn has_backlog(&self) -> bool {
        self.get_backlog() > Some(0)
            || self.summary.is_some_and(|summary| summary.latest.stats.oldest_publish_time.is_some())
    }

    fn format_backlog(&self) -> Option<String> {
        Some(match self.summary?.latest.stats.backlog {
            MetricValue::Unknown => "messages".into(),
            backlog => format::format_metric(backlog, |count| format::format_count(count, "message")),
        })
    }

    fn get_oldest_age_seconds(&self) -> Option<u64> {
        self.summary.and_then(|summary| summary.latest.get_oldest_age(summary.latest.end_time).get_value())
    }

    /// Returns the recent increase of each counter, if the back end counts all traffic.
    fn get_counter_deltas(&self) -> Option<Counters> {
        self.summary?.recent.counter_deltas.filter(|_| self.capabilities.counts_traffic)
    }

    fn format_rate(&self, count: u64) -> String {
        format::format_decimal(self.summary.map_or(0.0, |summary| summary.recent.get_rate(count)))
    }

    /// Returns how long a condition must last before it is more than a burst.
    fn get_min_duration_seconds(&self) -> u64 {
        self.capabilities
            .resolution
            .as_seconds()
            .unsigned_abs()
            .saturating_mul(MIN_DURATION_SAMPLES)
            .max(MIN_DURATION_SECONDS)
    }

    fn holds_dead_letters(&self) -> bool {
        self.catalog.iter_dead_letter_sources(&self.subscription.topic).next().is_some()
    }
}
