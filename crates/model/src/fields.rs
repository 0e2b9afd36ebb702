//! Resources as JSON: the lists of their fields, and access to a field by its path.

use serde_json::{Map, Value, json};

use self::Access::{Editable, Immutable, OutputOnly};
use crate::{
    BigQueryConfig, CloudStorageConfig, ExpirationPolicy, PushConfig, ResourceKind, Status, Subscription, Topic,
};

/// Which calls may set a field.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    /// A create or an update call may set it.
    Editable,
    /// Only a create call may set it.
    Immutable,
    /// Only the server sets it.
    OutputOnly,
}

const TOPIC_FIELDS: &[(&str, Access)] = &[
    ("name", Immutable),
    ("tags", Immutable),
    ("labels", Editable),
    ("kmsKeyName", Editable),
    ("messageRetentionDuration", Editable),
    ("messageStoragePolicy", Editable),
    ("schemaSettings", Editable),
    ("ingestionDataSourceSettings", Editable),
    ("messageTransforms", Editable),
    ("state", OutputOnly),
    ("satisfiesPzs", OutputOnly),
];

const SUBSCRIPTION_FIELDS: &[(&str, Access)] = &[
    ("name", Immutable),
    ("topic", Immutable),
    ("filter", Immutable),
    ("enableMessageOrdering", Immutable),
    ("tags", Immutable),
    ("labels", Editable),
    ("ackDeadlineSeconds", Editable),
    ("messageRetentionDuration", Editable),
    ("retainAckedMessages", Editable),
    ("expirationPolicy", Editable),
    ("retryPolicy", Editable),
    ("enableExactlyOnceDelivery", Editable),
    ("deadLetterPolicy", Editable),
    ("pushConfig", Editable),
    ("bigqueryConfig", Editable),
    ("cloudStorageConfig", Editable),
    ("bigtableConfig", Editable),
    ("messageTransforms", Editable),
    ("detached", OutputOnly),
    ("state", OutputOnly),
    ("topicMessageRetentionDuration", OutputOnly),
    ("analyticsHubSubscriptionInfo", OutputOnly),
];

const SNAPSHOT_FIELDS: &[(&str, Access)] =
    &[("name", Immutable), ("topic", Immutable), ("labels", Editable), ("expireTime", Editable)];

/// Returns the JSON name and access of each top-level field. Empty for a schema, which changes only by new revisions.
pub fn list_fields(kind: ResourceKind) -> &'static [(&'static str, Access)] {
    match kind {
        ResourceKind::Topic => TOPIC_FIELDS,
        ResourceKind::Subscription => SUBSCRIPTION_FIELDS,
        ResourceKind::Snapshot => SNAPSHOT_FIELDS,
        ResourceKind::Schema => &[],
    }
}

/// A field that this version does not know.
pub struct UnknownField {
    /// The dotted path from the resource, such as `pushConfig.endpoint`.
    pub path: String,
    /// The last segment of `path`.
    pub name: String,
    /// The known fields of the same object.
    pub siblings: Vec<&'static str>,
}

impl UnknownField {
    /// Returns the `INVALID_ARGUMENT` error that rejects this field on a resource of `kind`.
    pub fn to_status(&self, kind: ResourceKind) -> Status {
        Status::invalid_argument(format!("A {} has no field \"{}\".", kind.get_singular_name(), self.path))
    }
}

/// Returns the keys of `object` that are not in `known_names`. `prefix` is the object's path, with its final dot.
fn find_unknown_keys(prefix: &str, object: &Map<String, Value>, known_names: &[&'static str]) -> Vec<UnknownField> {
    let unknown_names = object.keys().filter(|name| !known_names.contains(&name.as_str()));
    let to_field = |name: &String| UnknownField {
        path: format!("{prefix}{name}"),
        name: name.clone(),
        siblings: known_names.to_vec(),
    };
    unknown_names.map(to_field).collect()
}

fn find_unknown_top_level_fields(kind: ResourceKind, extra_fields: &Map<String, Value>) -> Vec<UnknownField> {
    let known_names: Vec<&str> = list_fields(kind).iter().map(|(name, _)| *name).collect();
    find_unknown_keys("", extra_fields, &known_names)
}

impl Topic {
    /// Returns the fields that this version does not know.
    pub fn find_unknown_fields(&self) -> Vec<UnknownField> {
        find_unknown_top_level_fields(ResourceKind::Topic, &self.extra_fields)
    }
}

impl Subscription {
    /// Returns the fields that this version does not know, also in the settings where a misspelled one would silently
    /// change the meaning.
    pub fn find_unknown_fields(&self) -> Vec<UnknownField> {
        let mut fields = find_unknown_top_level_fields(ResourceKind::Subscription, &self.extra_fields);
        if let Some(policy) = &self.expiration_policy {
            fields.extend(find_unknown_keys("expirationPolicy.", &policy.extra_fields, ExpirationPolicy::FIELD_NAMES));
        }
        if let Some(config) = &self.push_config {
            fields.extend(find_unknown_keys("pushConfig.", &config.extra_fields, PushConfig::FIELD_NAMES));
        }
        if let Some(config) = &self.bigquery_config {
            fields.extend(find_unknown_keys("bigqueryConfig.", &config.extra_fields, BigQueryConfig::FIELD_NAMES));
        }
        if let Some(config) = &self.cloud_storage_config {
            fields.extend(find_unknown_keys(
                "cloudStorageConfig.",
                &config.extra_fields,
                CloudStorageConfig::FIELD_NAMES,
            ));
        }
        fields
    }
}

/// Checks that an update may name the top-level `field`.
///
/// # Errors
/// `INVALID_ARGUMENT` if the field is unknown or can't be changed.
pub fn validate_editable(kind: ResourceKind, field: &str) -> Result<(), Status> {
    let kind_name = kind.get_singular_name();
    match list_fields(kind).iter().find(|(name, _)| *name == field) {
        Some((_, Editable)) => Ok(()),
        Some(_) => Err(Status::invalid_argument(format!("A {kind_name}'s {field} can't be changed."))),
        None => Err(Status::invalid_argument(format!("A {kind_name} has no field \"{field}\"."))),
    }
}

/// Converts a field name such as `ack_ids` to `ackIds`. A name in camelCase is returned unchanged.
pub fn convert_name_to_camel_case(name: &str) -> String {
    let is_camel_case = name.chars().all(char::is_alphanumeric) && !name.starts_with(char::is_uppercase);
    if is_camel_case { name.into() } else { heck::ToLowerCamelCase::to_lower_camel_case(name) }
}

/// Recursively converts field names to camelCase, since Google also accepts snake_case, and removes null fields. The
/// keys of `labels`, `attributes` and `tags` are user data, and stay unchanged.
pub fn convert_keys_to_camel_case(value: Value) -> Value {
    let convert = |(key, value): (String, Value)| match key.as_str() {
        "labels" | "attributes" | "tags" => (key, value),
        _ => (convert_name_to_camel_case(&key), convert_keys_to_camel_case(value)),
    };
    match value {
        Value::Object(fields) => fields.into_iter().filter(|(_, value)| !value.is_null()).map(convert).collect(),
        Value::Array(items) => items.into_iter().map(convert_keys_to_camel_case).collect(),
        other => other,
    }
}

/// Returns the value at a dotted `path`, such as `pushConfig.pushEndpoint`.
pub fn get_path<'a>(resource: &'a Value, path: &str) -> Option<&'a Value> {
    path.split('.').try_fold(resource, |value, part| value.get(part))
}

/// Sets the value at a dotted `path`, creating missing parent objects. A `value` of `None` removes the field.
pub fn set_path(resource: &mut Value, path: &str, value: Option<Value>) {
    let Some(object) = resource.as_object_mut() else { return };
    match (path.split_once('.'), value) {
        (Some((first, _)), None) if !object.contains_key(first) => {}
        (Some((first, rest)), value) => set_path(object.entry(first).or_insert(json!({})), rest, value),
        (None, Some(value)) => {
            object.insert(path.into(), value);
        }
        (None, None) => {
            object.remove(path);
        }
    }
}
