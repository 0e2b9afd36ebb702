//! A stuck message on a back end that reports only the age of the oldest.

use pubscope_formats::format;

use super::{Diagnosis, Diagnostic, DiagnosticContext, Severity, SuggestedAction};

pub(super) fn check(context: &DiagnosticContext) -> Option<Diagnostic> {
    let recent_seconds = u64::from(context.summary?.recent.seconds);
    let age =
        context.get_oldest_age_seconds().filter(|age| *age > recent_seconds.max(context.get_min_duration_seconds()))?;
    let acked_count = context.get_counter_deltas()?.acked;
    let backlog = context.get_backlog()?;
    // Consumers that acked more than the whole backlog have skipped the message, unless they are draining a larger one.
    let is_overtaken =
        acked_count > backlog && context.summary?.recent.backlog_delta.is_none_or(|growth| -growth <= backlog as i64);
    if context.capabilities.supports_message_lookup || !is_overtaken {
        return None;
    }
    let description = format!(
        "The oldest message is {} old, although {} were acked in the last {}.",
        format::format_seconds(age),
        format::format_count(acked_count, "message"),
        format::format_seconds(recent_seconds)
    );
    Some(Diagnostic::new(Severity::Warning, Diagnosis::OldMessage, description, SuggestedAction::Browse(String::new())))
}
