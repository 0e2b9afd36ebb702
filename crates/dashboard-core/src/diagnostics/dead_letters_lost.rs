use pubscope_model::{ResourceName, get_resource_id};

use super::{Diagnosis, Diagnostic, DiagnosticContext, Severity, SuggestedAction};

pub(super) fn check(context: &DiagnosticContext) -> Option<Diagnostic> {
    let topic = context.subscription.get_dead_letter_topic()?;
    let is_in_catalog = context.catalog.is_complete
        && ResourceName::split(topic)?.project == ResourceName::split(&context.subscription.name)?.project;
    if !is_in_catalog || context.catalog.iter_topic_subscriptions(topic).next().is_some() {
        return None;
    }
    let Some(topic_config) = context.catalog.get_topic(topic) else {
        let description = format!(
            "Its dead-letter topic {} is gone, so failing messages are retried for ever.",
            get_resource_id(topic)
        );
        return Some(Diagnostic::new(
            Severity::Warning,
            Diagnosis::NoDeadLetterTopic,
            description,
            SuggestedAction::Settings,
        ));
    };
    if topic_config.message_retention_duration.is_some() {
        return None;
    }
    let description = format!(
        "The dead-letter topic {} has no subscription in this project, so what goes there is discarded.",
        get_resource_id(topic)
    );
    Some(Diagnostic::new(
        Severity::Critical,
        Diagnosis::DeadLettersLost,
        description,
        SuggestedAction::Subscribe(topic.into()),
    ))
}
