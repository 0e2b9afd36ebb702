use pubscope_formats::format;

use super::{Diagnosis, Diagnostic, DiagnosticContext, Severity, SuggestedAction};

const MIN_PUBLISHED_COUNT: u64 = 10;

pub(super) fn check(context: &DiagnosticContext) -> Option<Diagnostic> {
    let totals = context.summary?.latest.stats.counters;
    if totals.published < MIN_PUBLISHED_COUNT || totals.filtered < totals.published || totals.delivered > 0 {
        return None;
    }
    let description = format!(
        "All {} so far were dropped by: {}",
        format::format_count(totals.published, "message"),
        context.subscription.filter
    );
    Some(Diagnostic::new(Severity::Warning, Diagnosis::FilterMatchesNothing, description, SuggestedAction::Settings))
}
