use pubscope_formats::format;
use pubscope_model::Resource;

use super::{Diagnosis, Diagnostic, DiagnosticContext, Severity, SuggestedAction};

pub(super) fn check(context: &DiagnosticContext) -> Option<Diagnostic> {
    // Dead letters that a consumer acks promptly are not reported.
    let is_being_consumed = context.get_counter_deltas().is_some_and(|deltas| deltas.acked > 0)
        && context.get_oldest_age_seconds()? < context.get_min_duration_seconds();
    if !context.has_backlog() || !context.holds_dead_letters() || is_being_consumed {
        return None;
    }
    let sources = format::format_name_list(
        context.catalog.iter_dead_letter_sources(&context.subscription.topic).map(Resource::id),
    );
    let description = format!("It holds {} from the dead-letter topic of {sources}.", context.format_backlog()?);
    Some(Diagnostic::new(Severity::Critical, Diagnosis::DeadLettersWaiting, description, SuggestedAction::Redrive))
}
