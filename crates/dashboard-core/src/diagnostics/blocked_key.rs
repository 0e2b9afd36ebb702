use pubscope_formats::format;

use super::{Diagnosis, Diagnostic, DiagnosticContext, Severity, SuggestedAction};

pub(super) fn check(context: &DiagnosticContext) -> Option<Diagnostic> {
    let blocked = context.summary?.consumer_stats.blocked_key.as_ref()?;
    let blocked_messages = format::format_count(blocked.blocked_message_count, "message");
    let description = format!(
        "Message {} keeps failing, with {blocked_messages} of the key \"{}\" behind it.",
        blocked.message_id, blocked.key
    );
    Some(Diagnostic::new(
        Severity::Warning,
        Diagnosis::BlockedKey,
        description,
        SuggestedAction::ShowMessage(blocked.message_id.clone()),
    ))
}
