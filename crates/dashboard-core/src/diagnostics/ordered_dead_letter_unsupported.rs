use super::{Diagnosis, Diagnostic, DiagnosticContext, Severity, SuggestedAction};

pub(super) fn check(DiagnosticContext { subscription, capabilities, .. }: &DiagnosticContext) -> Option<Diagnostic> {
    subscription.get_dead_letter_topic()?;
    if !subscription.enable_message_ordering || capabilities.can_dead_letter_ordered {
        return None;
    }
    let description = format!(
        "{} can't dead-letter with ordering on: once a message has used up its attempts, every pull fails. Take the \
         dead-letter policy off here, or use pubscope's embedded broker.",
        capabilities.title
    );
    Some(Diagnostic::new(
        Severity::Warning,
        Diagnosis::OrderedDeadLetterUnsupported,
        description,
        SuggestedAction::Settings,
    ))
}
