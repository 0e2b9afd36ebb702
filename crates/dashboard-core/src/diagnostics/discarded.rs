use pubscope_formats::format;
use pubscope_model::get_resource_id;

use super::{Diagnosis, Diagnostic, Severity, SuggestedAction};

/// For a topic that has a subscription now, and for its subscriptions.
pub fn check(topic: &str, discarded_count: u64) -> Option<Diagnostic> {
    if discarded_count == 0 {
        return None;
    }
    let discarded = format::format_count(discarded_count, "message");
    let description =
        format!("The topic {} discarded {discarded} while it had no subscription.", get_resource_id(topic));
    Some(Diagnostic::new(
        Severity::Info,
        Diagnosis::MessagesDiscarded,
        description,
        SuggestedAction::Open(topic.into()),
    ))
}
