use pubscope_formats::format;
use pubscope_model::DeliveryType;

use super::{Diagnosis, Diagnostic, DiagnosticContext, Severity, SuggestedAction};

/// An endpoint that fails at most this many requests, and is not stuck, is not reported.
const MAX_TOLERATED_FAILURES: u64 = 2;

pub(super) fn check(context: &DiagnosticContext) -> Option<Diagnostic> {
    let DeliveryType::Push { endpoint } = context.subscription.get_delivery_type() else { return None };
    let deltas = context.get_counter_deltas()?;
    let last_result = context.summary?.consumer_stats.last_push_result.as_ref();
    let last_error = last_result.and_then(|result| {
        Some(format!(" The last, {}: {}", format::format_age(result.time, context.now), result.error.as_ref()?))
    });
    // Backoff spreads failures out, so a dead endpoint may show none recently.
    let is_stuck = last_error.is_some() && deltas.acked == 0 && context.get_backlog()? > 0;
    if !is_stuck && deltas.nacked <= deltas.acked.max(MAX_TOLERATED_FAILURES) {
        return None;
    }
    let description = format!(
        "{endpoint} failed {} and accepted {} recently.{}",
        format::format_count(deltas.nacked, "request"),
        deltas.acked,
        last_error.unwrap_or_default()
    );
    Some(Diagnostic::new(Severity::Critical, Diagnosis::PushFailing, description, SuggestedAction::Settings))
}
