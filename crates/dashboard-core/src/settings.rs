//! The form for creating, cloning or editing a topic or a subscription.

use pubscope_formats::fields::{
    DELIVERY_OPTIONS, FormField, InputKind, get_form_fields, shorten_name, strip_output_fields,
};
use pubscope_formats::format;
use pubscope_model::{ResourceKind, Status, Subscription, Topic, fields as json, validate_id};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::session::Session;

const TTL_PATH: &str = "expirationPolicy.ttl";
/// The only object whose first field is optional.
const RETRY_POLICY: &str = "retryPolicy";

/// Why [`SettingsForm::save`] failed.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum SettingsError {
    /// The id is not a valid resource id.
    #[error(transparent)]
    InvalidId(Status),
    /// A required input is blank.
    #[error("{label} is required.")]
    MissingField { label: &'static str },
    /// The text of an input does not parse.
    #[error("{error_message}")]
    InvalidField { error_message: String },
    /// The back end can't update `field` of an existing resource.
    #[error("{backend_title} can't change {field}. Clone the {} instead.", kind.get_singular_name())]
    UnsupportedUpdate { backend_title: &'static str, field: String, kind: ResourceKind },
    /// Validation or the server rejected the resource, or the request failed.
    #[error("{error_message}")]
    Request { error_message: String },
}

#[derive(Clone, Debug, PartialEq)]
pub struct SettingsForm {
    pub kind: ResourceKind,
    pub id: String,
    /// Whether it changes a resource that exists.
    pub is_edit: bool,
    /// The object that configures delivery; empty for pull.
    pub delivery: &'static str,
    /// As typed, one for each of [`get_form_fields`].
    pub values: Vec<String>,
    project: String,
    original: Value,
}

fn format_field(field: &FormField, resource: &Value, project: &str) -> String {
    match json::get_path(resource, field.path) {
        Some(Value::String(name)) if matches!(field.input, InputKind::Name(_)) => shorten_name(name, project).into(),
        Some(value) => field.format_value(value),
        None if field.path == TTL_PATH && resource.get(field.get_root_name()).is_some() => "never".into(),
        None => String::new(),
    }
}

/// Extracts the field name from the error that Google's emulator returns for a field that it can't update. The
/// emulator identifies this case only in its message text, where it calls the field unknown.
fn parse_emulator_unknown_field(error_message: &str) -> Option<&str> {
    let (prefix, _) = error_message.split_once(" is not a known ")?;
    prefix.rsplit(' ').next()
}

impl SettingsForm {
    /// `original` is the resource as JSON. For a new resource it may be `{}`.
    pub fn new(kind: ResourceKind, project: &str, mut original: Value, is_edit: bool) -> Self {
        let id = match original["name"].as_str().map(pubscope_model::get_resource_id) {
            Some(id) if is_edit => id.into(),
            Some(id) => format!("{id}-copy"),
            None => String::new(),
        };
        if !is_edit {
            strip_output_fields(&mut original);
        }
        let fields = get_form_fields(kind);
        let values: Vec<String> = fields.iter().map(|field| format_field(field, &original, project)).collect();
        let is_set = |config: &&str| {
            fields.iter().zip(&values).any(|(field, value)| field.get_root_name() == *config && !value.is_empty())
        };
        let delivery = DELIVERY_OPTIONS.map(|(_, config)| config).into_iter().find(is_set).unwrap_or_default();
        Self { kind, id, is_edit, delivery, values, project: project.into(), original }
    }

    pub fn is_field_visible(&self, field: &FormField) -> bool {
        field.get_root_name() == self.delivery
            || DELIVERY_OPTIONS.iter().all(|(_, config)| *config != field.get_root_name())
    }

    pub fn is_field_immutable(&self, field: &FormField) -> bool {
        self.is_edit && json::validate_editable(self.kind, field.get_root_name()).is_err()
    }

    /// Returns the fields that the form has no input for. Saving preserves them.
    pub fn get_unmanaged_fields(&self) -> Vec<(String, String)> {
        let has_input =
            |name: &str| name == "name" || get_form_fields(self.kind).iter().any(|field| field.get_root_name() == name);
        let fields = self.original.as_object().into_iter().flatten();
        fields
            .filter(|(name, _)| !has_input(name))
            .map(|(name, value)| (name.clone(), value.as_str().map_or(value.to_string(), String::from)))
            .collect()
    }

    /// Returns a form that creates a copy of the resource, with this form's values.
    pub fn copy_for_clone(&self) -> Self {
        let copy = Self::new(self.kind, &self.project, self.original.clone(), false);
        Self { delivery: self.delivery, values: self.values.clone(), ..copy }
    }

    /// Returns each field with its text as typed.
    fn iter_inputs(&self) -> impl Iterator<Item = (&FormField, &str)> {
        get_form_fields(self.kind).iter().zip(self.values.iter().map(String::as_str))
    }

    /// Returns the inputs for the top-level field `root_name` and for the fields nested in it.
    fn iter_root_inputs(&self, root_name: &str) -> impl Iterator<Item = (&FormField, &str)> {
        self.iter_inputs().filter(move |(field, _)| field.get_root_name() == root_name)
    }

    /// Returns `text` trimmed, or an empty string if `field` is hidden.
    fn get_effective_text<'a>(&self, field: &FormField, text: &'a str) -> &'a str {
        if self.is_field_visible(field) { text.trim() } else { "" }
    }

    fn is_changed(&self, field: &FormField, effective_text: &str) -> bool {
        effective_text != format_field(field, &self.original, &self.project)
    }

    /// An object is unset without its first field, such as a dead-letter policy without a topic.
    fn is_root_unset(&self, root_name: &str) -> bool {
        let is_blank = |(field, text)| self.get_effective_text(field, text).is_empty();
        let mut inputs = self.iter_root_inputs(root_name);
        if root_name == RETRY_POLICY { inputs.all(is_blank) } else { inputs.next().is_some_and(is_blank) }
    }

    fn format_resource_name(&self) -> String {
        self.kind.format_name(&self.project, self.id.trim())
    }

    fn parse_input(&self, field: &FormField, text: &str) -> Result<Option<Value>, SettingsError> {
        match field.input {
            InputKind::Name(kind) if !text.is_empty() => Ok(Some(kind.format_name(&self.project, text).into())),
            _ => field.parse(text).map_err(|error| SettingsError::InvalidField { error_message: error.to_string() }),
        }
    }

    /// Returns the resource, and the update mask: the top-level fields in which it differs from the original.
    fn build_resource(&self) -> Result<(Value, Vec<&'static str>), SettingsError> {
        let mut resource = self.original.clone();
        let mut update_mask = Vec::new();
        resource["name"] = self.format_resource_name().into();
        for (field, text) in self.iter_inputs() {
            let text = self.get_effective_text(field, text);
            if !self.is_changed(field, text) {
                continue;
            }
            let never_expires = field.path == TTL_PATH && text.eq_ignore_ascii_case("never");
            let value = self.parse_input(field, if never_expires { "" } else { text })?;
            json::set_path(&mut resource, field.path, value);
            let root_name = field.get_root_name();
            if self.is_root_unset(root_name) {
                json::set_path(&mut resource, root_name, None);
            } else if never_expires {
                resource[root_name] = json!({});
            }
            if !update_mask.contains(&root_name) {
                update_mask.push(root_name);
            }
        }
        if json::get_path(&resource, "pushConfig.oidcToken") == Some(&json!({})) {
            json::set_path(&mut resource, "pushConfig.oidcToken", None);
        }
        if resource.get("pushConfig").is_some_and(|push| push.get("noWrapper").is_some()) {
            json::set_path(&mut resource, "pushConfig.pubsubWrapper", None);
        }
        Ok((resource, update_mask))
    }

    fn check_required_fields(&self) -> Result<(), SettingsError> {
        let mut root_names = vec!["topic", self.delivery];
        for (field, text) in self.iter_inputs() {
            let text = self.get_effective_text(field, text);
            if !text.is_empty() && self.is_changed(field, text) {
                root_names.push(field.get_root_name());
            }
        }
        for root_name in root_names {
            // An object requires its first field, and a schema also its encoding.
            let required_count = match root_name {
                RETRY_POLICY => 0,
                "schemaSettings" => 2,
                _ => 1,
            };
            for (field, text) in self.iter_root_inputs(root_name).take(required_count) {
                if text.trim().is_empty() {
                    return Err(SettingsError::MissingField { label: field.label });
                }
            }
        }
        Ok(())
    }

    /// Deserializes and validates `resource`. An edit ignores an error that the original has too, since the server has
    /// already accepted that value.
    fn parse_resource<R: DeserializeOwned + Default>(
        &self,
        resource: Value,
        validate: fn(&R) -> Result<(), Status>,
    ) -> Result<R, Status> {
        let resource = serde_json::from_value(resource).map_err(|error| Status::invalid_argument(error.to_string()))?;
        let original = serde_json::from_value(self.original.clone()).unwrap_or_default();
        let result = validate(&resource);
        if !self.is_edit || result != validate(&original) {
            result?;
        }
        Ok(resource)
    }

    async fn save_topic(
        &self,
        session: &Session,
        resource: Value,
        update_mask: &[&str],
    ) -> pubscope_client::Result<()> {
        let topic = self.parse_resource(resource, Topic::validate_values)?;
        let sends_retention = !self.is_edit || update_mask.contains(&"messageRetentionDuration");
        let disables_retention = sends_retention && topic.message_retention_duration.is_none();
        let saved_topic = if self.is_edit {
            session.client.update_topic(topic, update_mask).await?
        } else {
            session.client.create_topic(topic).await?
        };
        if disables_retention && let Some(retention) = saved_topic.message_retention_duration {
            let error_message = format!(
                "{} can't turn a topic's retention off, and has set it to {}.",
                session.get_capabilities().title,
                format::format_duration(retention)
            );
            return Err(Status::failed_precondition(error_message).into());
        }
        Ok(())
    }

    async fn save_subscription(
        &self,
        session: &Session,
        resource: Value,
        update_mask: &[&str],
    ) -> pubscope_client::Result<()> {
        let subscription = self.parse_resource(resource, Subscription::validate_values)?;
        if self.is_edit {
            session.client.update_subscription(subscription, update_mask).await?;
        } else {
            session.client.create_subscription(subscription).await?;
        }
        Ok(())
    }

    fn convert_request_error(&self, session: &Session, error: &pubscope_client::Error) -> SettingsError {
        let error_message = session.format_error(error);
        match parse_emulator_unknown_field(&error_message) {
            Some(field) => SettingsError::UnsupportedUpdate {
                backend_title: session.get_capabilities().title,
                field: field.into(),
                kind: self.kind,
            },
            None => SettingsError::Request { error_message },
        }
    }

    /// Creates the resource, or sends the fields that changed. Returns its full name.
    pub async fn save(&self, session: &Session) -> Result<String, SettingsError> {
        validate_id(self.kind, self.id.trim()).map_err(SettingsError::InvalidId)?;
        self.check_required_fields()?;
        let (resource, update_mask) = self.build_resource()?;
        let result = if self.is_edit && update_mask.is_empty() {
            Ok(())
        } else if self.kind == ResourceKind::Topic {
            self.save_topic(session, resource, &update_mask).await
        } else {
            self.save_subscription(session, resource, &update_mask).await
        };
        result.map_err(|error| self.convert_request_error(session, &error))?;
        Ok(self.format_resource_name())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_field_is_parsed_from_the_emulators_unknown_field_error() {
        let error_message = "Invalid update_mask provided in the UpdateSubscriptionRequest: labels is not a known \
                             Subscription field. Note that field paths must be of the form 'push_config'.";
        assert_eq!(parse_emulator_unknown_field(error_message), Some("labels"));
        assert_eq!(parse_emulator_unknown_field("labels is not a known Topic field."), Some("labels"));
    }

    #[test]
    fn other_errors_have_no_unknown_field() {
        assert_eq!(parse_emulator_unknown_field("Subscription does not exist"), None);
    }
}
