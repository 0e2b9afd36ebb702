//! The settings that the forms offer. Topology files and the gcloud script use the same table.

use pubscope_model::fields::{Access, list_fields, set_path};
use pubscope_model::{ResourceKind, ResourceName, SignedDuration};
use serde_json::{Map, Value, json};

use self::InputKind::*;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum InputKind {
    Text,
    Number,
    Duration,
    Flag,
    /// A flag that is true if the object at the path exists.
    Presence,
    Choice(&'static [&'static str]),
    /// `key=value, key=value`
    Labels,
    Name(ResourceKind),
    Filter,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct FormField {
    pub path: &'static str,
    pub label: &'static str,
    pub input: InputKind,
    pub hint: &'static str,
    /// Without the leading `--`. Empty if gcloud has no flag for the field.
    pub gcloud_flag: &'static str,
}

/// Why the text of a form field is invalid.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum FieldError {
    /// A `Number` field's text is not a 32-bit integer.
    #[error("{label}: \"{text}\" is not a whole number.")]
    InvalidInteger { label: &'static str, text: String },
    /// A `Duration` field's text is rejected by [`parse_duration`].
    #[error("{label}: \"{text}\" is not a duration such as 30 s, 10 min or 7 d.")]
    InvalidDuration { label: &'static str, text: String },
    /// A `Flag` field's text is none of true, yes, on, false, no and off.
    #[error("{label}: \"{text}\" is not true or false.")]
    InvalidBoolean { label: &'static str, text: String },
}

const fn define_field(
    path: &'static str,
    label: &'static str,
    input: InputKind,
    hint: &'static str,
    gcloud_flag: &'static str,
) -> FormField {
    FormField { path, label, input, hint, gcloud_flag }
}

/// The label of each delivery type, and the subscription field that configures it.
pub const DELIVERY_OPTIONS: [(&str, &str); 5] = [
    ("Pull", ""),
    ("Push", "pushConfig"),
    ("BigQuery", "bigqueryConfig"),
    ("Cloud Storage", "cloudStorageConfig"),
    ("Bigtable", "bigtableConfig"),
];

const TOPIC_FIELDS: [FormField; 4] = [
    define_field(
        "messageRetentionDuration",
        "Message retention",
        Duration,
        "10 min to 31 d. Lets any subscription replay.",
        "message-retention-duration",
    ),
    define_field(
        "schemaSettings.schema",
        "Schema",
        Name(ResourceKind::Schema),
        "A publish that does not match is refused.",
        "schema",
    ),
    define_field("schemaSettings.encoding", "Encoding", Choice(&["", "JSON", "BINARY"]), "", "message-encoding"),
    define_field("labels", "Labels", Labels, "team=orders, env=dev", "labels"),
];

const SUBSCRIPTION_FIELDS: [FormField; 29] = [
    define_field("topic", "Topic", Name(ResourceKind::Topic), "", "topic"),
    define_field("pushConfig.pushEndpoint", "Push endpoint", Text, "https://example.com/push", "push-endpoint"),
    define_field(
        "pushConfig.oidcToken.serviceAccountEmail",
        "Push authentication service account",
        Text,
        "",
        "push-auth-service-account",
    ),
    define_field(
        "pushConfig.oidcToken.audience",
        "Token audience",
        Text,
        "The endpoint, if left empty.",
        "push-auth-token-audience",
    ),
    define_field("pushConfig.noWrapper", "Send the payload unwrapped", Presence, "", "push-no-wrapper"),
    define_field(
        "pushConfig.noWrapper.writeMetadata",
        "Metadata as headers",
        Flag,
        "For an unwrapped payload.",
        "push-no-wrapper-write-metadata",
    ),
    define_field("bigqueryConfig.table", "Table", Text, "project.dataset.table", "bigquery-table"),
    define_field("bigqueryConfig.useTopicSchema", "Use the topic's schema", Flag, "", "use-topic-schema"),
    define_field("bigqueryConfig.useTableSchema", "Use the table's schema", Flag, "", "use-table-schema"),
    define_field("bigqueryConfig.writeMetadata", "Write metadata columns", Flag, "", "write-metadata"),
    define_field("bigqueryConfig.dropUnknownFields", "Drop unknown fields", Flag, "", "drop-unknown-fields"),
    define_field("cloudStorageConfig.bucket", "Bucket", Text, "Without gs://", "cloud-storage-bucket"),
    define_field("cloudStorageConfig.filenamePrefix", "File name prefix", Text, "", "cloud-storage-file-prefix"),
    define_field("cloudStorageConfig.filenameSuffix", "File name suffix", Text, "", "cloud-storage-file-suffix"),
    define_field("bigtableConfig.table", "Bigtable table", Text, "projects/P/instances/I/tables/T", ""),
    define_field("bigtableConfig.appProfileId", "App profile", Text, "", ""),
    define_field("bigtableConfig.writeMetadata", "Write metadata", Flag, "", ""),
    define_field("ackDeadlineSeconds", "Ack deadline (seconds)", Number, "10 to 600", "ack-deadline"),
    define_field(
        "messageRetentionDuration",
        "Message retention",
        Duration,
        "10 min to 31 d; 7 d if left empty.",
        "message-retention-duration",
    ),
    define_field(
        "deadLetterPolicy.deadLetterTopic",
        "Dead-letter topic",
        Name(ResourceKind::Topic),
        "",
        "dead-letter-topic",
    ),
    define_field(
        "deadLetterPolicy.maxDeliveryAttempts",
        "Maximum delivery attempts",
        Number,
        "5 to 100",
        "max-delivery-attempts",
    ),
    define_field(
        "retryPolicy.minimumBackoff",
        "Minimum backoff",
        Duration,
        "0 to 600 s. Both empty: retry at once.",
        "min-retry-delay",
    ),
    define_field("retryPolicy.maximumBackoff", "Maximum backoff", Duration, "0 to 600 s", "max-retry-delay"),
    define_field(
        "expirationPolicy.ttl",
        "Expiration period",
        Duration,
        "1 d or more, or never; 31 d if left empty.",
        "expiration-period",
    ),
    define_field("labels", "Labels", Labels, "team=orders, env=dev", "labels"),
    define_field("enableMessageOrdering", "Ordering", Flag, "", "enable-message-ordering"),
    define_field("enableExactlyOnceDelivery", "Exactly-once delivery", Flag, "", "enable-exactly-once-delivery"),
    define_field("retainAckedMessages", "Retain acked messages", Flag, "", "retain-acked-messages"),
    define_field("filter", "Filter", Filter, "attributes.region = \"eu\"", "message-filter"),
];

pub fn get_form_fields(kind: ResourceKind) -> &'static [FormField] {
    if kind == ResourceKind::Topic { &TOPIC_FIELDS } else { &SUBSCRIPTION_FIELDS }
}

/// Parses text such as `600`, `600s`, `10 min`, `1.5h` or `7 days`.
pub fn parse_duration(text: &str) -> Option<SignedDuration> {
    let unit_start = text.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(text.len());
    let (number, unit) = text.split_at(unit_start);
    let unit_seconds = match unit.trim().to_ascii_lowercase().as_str() {
        "" | "s" | "sec" | "second" | "seconds" => 1,
        "m" | "min" | "minute" | "minutes" => 60,
        "h" | "hour" | "hours" => 3_600,
        "d" | "day" | "days" => 86_400,
        _ => return None,
    };
    Some(format!("{number}s").parse::<SignedDuration>().ok()?.saturating_mul(unit_seconds))
}

/// Formats `duration` in the largest unit that divides it exactly.
fn format_duration(duration: SignedDuration) -> String {
    for (unit_seconds, unit) in [(86_400, "d"), (3_600, "h"), (60, "min")] {
        let unit_count = duration.as_seconds() / unit_seconds;
        if duration > SignedDuration::ZERO && duration == SignedDuration::from_seconds(unit_count * unit_seconds) {
            return format!("{unit_count} {unit}");
        }
    }
    duration.to_string()
}

/// Returns a string without its quotes, and any other value as JSON.
pub(crate) fn format_unquoted(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), String::from)
}

fn parse_labels(text: &str) -> Map<String, Value> {
    let mut labels = Map::new();
    for pair in text.split(',').filter(|pair| !pair.trim().is_empty()) {
        let (key, value) = pair.split_once('=').unwrap_or((pair, ""));
        labels.insert(key.trim().into(), value.trim().into());
    }
    labels
}

impl FormField {
    /// Returns the top-level field, which is the name in an update mask.
    pub fn get_root_name(&self) -> &'static str {
        self.path.split('.').next().unwrap_or_default()
    }

    /// Formats `value` as the text of the input. A set flag is `true`, and an unset one is empty.
    pub fn format_value(&self, value: &Value) -> String {
        match (self.input, value) {
            (_, Value::Null | Value::Bool(false)) => String::new(),
            (Presence, _) => "true".into(),
            (Duration, Value::String(text)) => text.parse().map_or(text.clone(), format_duration),
            (Labels, Value::Object(labels)) => {
                let pairs = labels.iter().map(|(key, value)| format!("{key}={}", format_unquoted(value)));
                pairs.collect::<Vec<_>>().join(", ")
            }
            _ => format_unquoted(value),
        }
    }

    /// Parses the text of the input. Returns `None` if the field is to be omitted.
    pub fn parse(&self, text: &str) -> Result<Option<Value>, FieldError> {
        let label = self.label;
        let text = text.trim();
        if text.is_empty() {
            return Ok(None);
        }
        let value = match self.input {
            Text | Filter | Name(_) => text.into(),
            Choice(_) => text.to_ascii_uppercase().into(),
            Number => match text.parse::<i32>() {
                Ok(number) => number.into(),
                Err(_) => return Err(FieldError::InvalidInteger { label, text: text.into() }),
            },
            Duration => match parse_duration(text) {
                Some(duration) => json!(duration),
                None => return Err(FieldError::InvalidDuration { label, text: text.into() }),
            },
            Presence => json!({}),
            Flag => match text.to_ascii_lowercase().as_str() {
                "true" | "yes" | "on" => true.into(),
                "false" | "no" | "off" => return Ok(None),
                _ => return Err(FieldError::InvalidBoolean { label, text: text.into() }),
            },
            Labels => parse_labels(text).into(),
        };
        Ok(Some(value))
    }
}

/// Removes the output-only fields, so that `resource` is valid in a create request.
pub fn strip_output_fields(resource: &mut Value) {
    let fields = [ResourceKind::Topic, ResourceKind::Subscription].into_iter().flat_map(list_fields);
    for (name, _) in fields.filter(|(_, access)| *access == Access::OutputOnly) {
        set_path(resource, name, None);
    }
    for (_, config_field) in DELIVERY_OPTIONS {
        set_path(resource, &format!("{config_field}.state"), None);
    }
}

/// Returns the resource id if `name` is in `project`, otherwise `name` unchanged.
pub fn shorten_name<'a>(name: &'a str, project: &str) -> &'a str {
    ResourceName::split(name).filter(|parts| parts.project == project).map_or(name, |parts| parts.id)
}

#[cfg(test)]
mod tests {
    use pubscope_model::{
        BigQueryConfig, BigtableConfig, CloudStorageConfig, ExpirationPolicy, NoWrapper, OidcToken, PushConfig,
        Subscription, Topic,
    };

    use super::*;

    /// Returns the `FIELD_NAMES` of the object at `path`, if its type has them.
    fn get_field_names(path: &str) -> Option<&'static [&'static str]> {
        match path {
            "expirationPolicy" => Some(ExpirationPolicy::FIELD_NAMES),
            "pushConfig" => Some(PushConfig::FIELD_NAMES),
            "pushConfig.oidcToken" => Some(OidcToken::FIELD_NAMES),
            "pushConfig.noWrapper" => Some(NoWrapper::FIELD_NAMES),
            "bigqueryConfig" => Some(BigQueryConfig::FIELD_NAMES),
            "cloudStorageConfig" => Some(CloudStorageConfig::FIELD_NAMES),
            "bigtableConfig" => Some(BigtableConfig::FIELD_NAMES),
            _ => None,
        }
    }

    /// For the types without `FIELD_NAMES`, which drop unknown fields when they are deserialized.
    fn survives_round_trip(kind: ResourceKind, field: &FormField) -> bool {
        let sample_text = match field.input {
            Choice(choices) => choices[choices.len() - 1],
            _ => "7",
        };
        let value = field.parse(sample_text).unwrap();
        let mut resource = json!({});
        set_path(&mut resource, field.path, value.clone());
        let round_tripped = match kind {
            ResourceKind::Topic => json!(serde_json::from_value::<Topic>(resource).unwrap()),
            _ => json!(serde_json::from_value::<Subscription>(resource).unwrap()),
        };
        pubscope_model::fields::get_path(&round_tripped, field.path) == value.as_ref()
    }

    #[test]
    fn every_form_field_exists_in_the_model() {
        for kind in [ResourceKind::Topic, ResourceKind::Subscription] {
            for field in get_form_fields(kind) {
                assert!(list_fields(kind).iter().any(|(name, _)| *name == field.get_root_name()), "{}", field.path);
                for (dot_index, _) in field.path.match_indices('.') {
                    let name = field.path[dot_index + 1..].split('.').next().unwrap();
                    match get_field_names(&field.path[..dot_index]) {
                        Some(field_names) => assert!(field_names.contains(&name), "{}", field.path),
                        None => {
                            let plain_structs = ["schemaSettings", "deadLetterPolicy", "retryPolicy"];
                            assert!(plain_structs.contains(&field.get_root_name()), "{}", field.path);
                            assert!(survives_round_trip(kind, field), "{}", field.path);
                        }
                    }
                }
            }
        }
    }
}
