//! Settings that a local back end stores and ignores.

use pubscope_inspection::Capabilities;
use pubscope_model::{DeliveryType, Topic};
use serde_json::{Map, Value};

use super::{Diagnosis, Diagnostic, DiagnosticContext, Severity, SuggestedAction};

fn create_diagnostic(ignored: &[(bool, &str)], capabilities: &Capabilities) -> Option<Diagnostic> {
    let ignored: Vec<&str> = ignored.iter().filter(|(is_set, _)| *is_set).map(|(_, setting)| *setting).collect();
    if ignored.is_empty() || capabilities.applies_all_settings {
        return None;
    }
    let description = format!("{} stores these and does not apply them: {}.", capabilities.title, ignored.join(", "));
    Some(Diagnostic::new(Severity::Info, Diagnosis::SettingsIgnored, description, SuggestedAction::Settings))
}

fn has_field(fields: &Map<String, Value>, field: &str) -> bool {
    fields.get(field).is_some_and(|value| value.as_array().is_none_or(|list| !list.is_empty()))
}

pub(super) fn check(DiagnosticContext { subscription, capabilities, .. }: &DiagnosticContext) -> Option<Diagnostic> {
    let is_export = matches!(subscription.get_delivery_type(), DeliveryType::Export { .. });
    let ignored = [
        (has_field(&subscription.extra_fields, "messageTransforms"), "message transforms"),
        (subscription.push_config.as_ref().is_some_and(|config| config.oidc_token.is_some()), "the push's OIDC token"),
        (!subscription.filter.is_empty() && !capabilities.applies_filters, "the filter"),
        (is_export && !capabilities.supports_message_lookup, "the export"),
    ];
    create_diagnostic(&ignored, capabilities)
}

pub fn check_topic(topic: &Topic, capabilities: &Capabilities) -> Option<Diagnostic> {
    let ignored = [
        ("messageTransforms", "message transforms"),
        ("ingestionDataSourceSettings", "ingestion"),
        ("kmsKeyName", "the KMS key"),
    ];
    create_diagnostic(&ignored.map(|(field, setting)| (has_field(&topic.extra_fields, field), setting)), capabilities)
}
