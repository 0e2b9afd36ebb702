use pubscope_formats::format;
use pubscope_model::limits;

use super::{Diagnosis, Diagnostic, DiagnosticContext, Severity, SuggestedAction};

/// The oldest message's age, as a share of the retention, from which it is reported.
const MIN_AGE_PERCENT: u64 = 80;

pub(super) fn check(context: &DiagnosticContext) -> Option<Diagnostic> {
    let age = context.get_oldest_age_seconds()?;
    let subscription_retention = context.subscription.message_retention_duration.unwrap_or(limits::DEFAULT_RETENTION);
    let topic = context.catalog.get_topic(&context.subscription.topic);
    let topic_retention = topic.and_then(|topic| topic.message_retention_duration).unwrap_or_default();
    let retention = subscription_retention.max(topic_retention);
    if age * 100 < retention.as_seconds().unsigned_abs().saturating_mul(MIN_AGE_PERCENT) {
        return None;
    }
    let description = format!(
        "The oldest message is {} old, and messages are dropped after {}.",
        format::format_seconds(age),
        format::format_duration(retention)
    );
    Some(Diagnostic::new(Severity::Critical, Diagnosis::NearRetention, description, SuggestedAction::Settings))
}
