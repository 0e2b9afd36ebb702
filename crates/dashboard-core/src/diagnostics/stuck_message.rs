use pubscope_formats::format;
use pubscope_inspection::{StuckCause, StuckMessage};

use super::{Diagnosis, Diagnostic, DiagnosticContext, Severity, SuggestedAction};

pub(super) fn check(context: &DiagnosticContext) -> Option<Diagnostic> {
    let StuckMessage { message_id, cause } = context.summary?.consumer_stats.stuck_message.as_ref()?;
    let (diagnosis, description) = match cause {
        StuckCause::RepeatedFailures { failure_count } => {
            let failures = format::format_count(*failure_count, "time");
            (Diagnosis::FailingMessage, format!("Message {message_id} has failed {failures}."))
        }
        StuckCause::LongLease { lease_start, consumer } => {
            let duration = format::format_duration(context.now - *lease_start);
            let deadline = context.subscription.ack_deadline_seconds;
            let description =
                format!("{consumer} has leased message {message_id} for {duration}; the ack deadline is {deadline} s.");
            (Diagnosis::LongLease, description)
        }
    };
    Some(Diagnostic::new(Severity::Warning, diagnosis, description, SuggestedAction::ShowMessage(message_id.clone())))
}
