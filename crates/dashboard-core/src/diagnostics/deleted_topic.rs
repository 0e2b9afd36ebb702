use pubscope_model::DELETED_TOPIC;

use super::{Diagnosis, Diagnostic, DiagnosticContext, Severity, SuggestedAction};

pub(super) fn check(context: &DiagnosticContext) -> Option<Diagnostic> {
    let diagnosis = match context.subscription {
        subscription if subscription.topic == DELETED_TOPIC => Diagnosis::TopicDeleted,
        subscription if subscription.detached => Diagnosis::Detached,
        _ => return None,
    };
    let description = "It will never get another message, even from a new topic of the same name. Recreate it.";
    Some(Diagnostic::new(Severity::Critical, diagnosis, description.into(), SuggestedAction::Delete))
}
