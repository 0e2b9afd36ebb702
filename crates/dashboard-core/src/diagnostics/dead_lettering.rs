use pubscope_formats::format;
use pubscope_model::get_resource_id;

use super::{Diagnosis, Diagnostic, DiagnosticContext, Severity, SuggestedAction};

pub(super) fn check(context: &DiagnosticContext) -> Option<Diagnostic> {
    let topic = context.subscription.get_dead_letter_topic()?;
    let dead_lettered_count = context.summary?.recent.counter_deltas?.dead_lettered;
    if dead_lettered_count == 0 {
        return None;
    }
    let dead_letter_subscription = context.catalog.iter_topic_subscriptions(topic).next()?;
    let description = format!(
        "It recently dead-lettered {}, now in {}.",
        format::format_count(dead_lettered_count, "message"),
        get_resource_id(&dead_letter_subscription.name)
    );
    Some(Diagnostic::new(
        Severity::Warning,
        Diagnosis::DeadLettering,
        description,
        SuggestedAction::Open(dead_letter_subscription.name.clone()),
    ))
}
