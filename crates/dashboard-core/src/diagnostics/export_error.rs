use pubscope_model::DeliveryType;

use super::{Diagnosis, Diagnostic, DiagnosticContext, Severity, SuggestedAction};

pub(super) fn check(context: &DiagnosticContext) -> Option<Diagnostic> {
    let DeliveryType::Export { service, destination } = context.subscription.get_delivery_type() else { return None };
    let error_state =
        context.subscription.get_export_state().filter(|state| !matches!(*state, "ACTIVE" | "STATE_UNSPECIFIED"));
    let last_error =
        context.summary.and_then(|summary| summary.consumer_stats.last_push_result.as_ref()?.error.as_deref());
    let error = error_state.or(last_error.filter(|_| context.get_backlog() > Some(0)))?;
    let description = format!("{service} {destination}: {error}");
    Some(Diagnostic::new(Severity::Critical, Diagnosis::ExportFailing, description, SuggestedAction::Settings))
}
