use pubscope_formats::format;
use pubscope_inspection::MetricValue;
use pubscope_model::Topic;

use super::{Diagnosis, Diagnostic, Severity, SuggestedAction};

pub fn check(topic: &Topic, subscription_count: usize, discarded: MetricValue) -> Option<Diagnostic> {
    if subscription_count > 0 {
        return None;
    }
    let consequence = match (topic.message_retention_duration, discarded) {
        (Some(retention), _) => {
            format!(
                "The topic keeps it for {}, for a later subscription to replay.",
                format::format_duration(retention)
            )
        }
        (None, MetricValue::Exact(count @ 1..)) => {
            format!("It is discarded; so far {}.", format::format_count(count, "message"))
        }
        (None, _) => "It is discarded.".into(),
    };
    let description = format!("Nobody would receive a message published here. {consequence}");
    Some(Diagnostic::new(
        Severity::Warning,
        Diagnosis::NoSubscription,
        description,
        SuggestedAction::Subscribe(topic.name.clone()),
    ))
}
