//! A subscription's push, export and expiration settings.

use serde::de::{self, DeserializeOwned};
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::{Map, Value};

use crate::{Attributes, SignedDuration};

/// Removes the field `name` from `object` if it has the type `T`.
fn take_field<T: DeserializeOwned>(object: &mut Map<String, Value>, name: &str) -> Option<T> {
    // Converts through JSON text, because a second deserializer for each type would enlarge the WebAssembly.
    let value = serde_json::from_slice(object.get(name)?.to_string().as_bytes()).ok()?;
    object.remove(name);
    Some(value)
}

fn deserialize_object<'de, D: Deserializer<'de>>(deserializer: D, name: &str) -> Result<Map<String, Value>, D::Error> {
    match Value::deserialize(deserializer)? {
        Value::Object(mut object) => {
            object.retain(|_, value| !value.is_null());
            Ok(object)
        }
        value => Err(de::Error::custom(format!("{name} must be an object, not {value}"))),
    }
}

/// Defines a struct for each JSON object, from the list of its fields. Every field is optional. A field that is
/// unknown, or has another type, stays in `extra_fields`, so the object is written back as it was read.
macro_rules! define_settings {
    ($(
        $(#[$doc:meta])*
        $type:ident = $json_name:literal {
            $($(#[$field_doc:meta])* $field:ident: $field_type:ty = $field_json_name:literal,)*
        }
    )*) => {$(
        $(#[$doc])*
        #[derive(Clone, Debug, Default, PartialEq, Serialize)]
        pub struct $type {
            $(
                $(#[$field_doc])*
                #[serde(rename = $field_json_name, skip_serializing_if = "Option::is_none")]
                pub $field: Option<$field_type>,
            )*
            /// The fields that this version does not model.
            #[serde(flatten)]
            pub extra_fields: Map<String, Value>,
        }

        impl $type {
            /// The JSON names of the fields.
            pub const FIELD_NAMES: &[&str] = &[$($field_json_name),*];
        }

        impl<'de> Deserialize<'de> for $type {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                let mut object = deserialize_object(deserializer, $json_name)?;
                Ok(Self { $($field: take_field(&mut object, $field_json_name),)* extra_fields: object })
            }
        }
    )*};
}

define_settings! {
    /// When an inactive subscription is deleted.
    ExpirationPolicy = "expirationPolicy" {
        /// How long the subscription may be inactive. `None` means that it never expires.
        ttl: SignedDuration = "ttl",
    }

    /// Delivery to an HTTP endpoint.
    PushConfig = "pushConfig" {
        /// The URL. Without one, the subscription is a pull subscription.
        push_endpoint: String = "pushEndpoint",
        /// Endpoint options, such as `x-goog-version`.
        attributes: Attributes = "attributes",
        /// Authenticates each request.
        oidc_token: OidcToken = "oidcToken",
        /// Sends the message as JSON, which is the default. The object is empty.
        pubsub_wrapper: Map<String, Value> = "pubsubWrapper",
        /// Sends the payload alone as the request body.
        no_wrapper: NoWrapper = "noWrapper",
    }

    /// The token in a push request's `Authorization` header.
    OidcToken = "oidcToken" {
        /// The service account that the token identifies.
        service_account_email: String = "serviceAccountEmail",
        /// The token's `aud` claim. The default is the push endpoint.
        audience: String = "audience",
    }

    /// Options of an unwrapped push.
    NoWrapper = "noWrapper" {
        /// Sends the attributes and the metadata as request headers.
        write_metadata: bool = "writeMetadata",
    }

    /// Export to a BigQuery table.
    BigQueryConfig = "bigqueryConfig" {
        /// `PROJECT.DATASET.TABLE`.
        table: String = "table",
        /// Writes the fields of the topic's schema as columns.
        use_topic_schema: bool = "useTopicSchema",
        /// Writes the fields of a JSON payload to the table's columns.
        use_table_schema: bool = "useTableSchema",
        /// Adds columns for the subscription name, message id, publish time and attributes.
        write_metadata: bool = "writeMetadata",
        /// Drops the fields for which the table has no column.
        drop_unknown_fields: bool = "dropUnknownFields",
        /// The service account that writes. The default is Pub/Sub's service agent.
        service_account_email: String = "serviceAccountEmail",
        /// `ACTIVE`, or why the export fails. Set by the server.
        state: String = "state",
    }

    /// Export to files in a Cloud Storage bucket.
    CloudStorageConfig = "cloudStorageConfig" {
        /// The bucket's name, without `gs://`.
        bucket: String = "bucket",
        /// The start of each file name.
        filename_prefix: String = "filenamePrefix",
        /// The end of each file name.
        filename_suffix: String = "filenameSuffix",
        /// The format of the time in each file name.
        filename_datetime_format: String = "filenameDatetimeFormat",
        /// Writes the payloads as lines of text. The object is empty.
        text_config: Map<String, Value> = "textConfig",
        /// Writes Avro files, with these options.
        avro_config: Map<String, Value> = "avroConfig",
        /// The maximum size of a file: a number, which may be quoted.
        max_bytes: Value = "maxBytes",
        /// The maximum time for which a file is written to.
        max_duration: SignedDuration = "maxDuration",
        /// The maximum number of messages in a file: a number, which may be quoted.
        max_messages: Value = "maxMessages",
        /// The service account that writes. The default is Pub/Sub's service agent.
        service_account_email: String = "serviceAccountEmail",
        /// `ACTIVE`, or why the export fails. Set by the server.
        state: String = "state",
    }

    /// Export to a Bigtable table.
    BigtableConfig = "bigtableConfig" {
        /// `projects/PROJECT/instances/INSTANCE/tables/TABLE`.
        table: String = "table",
        /// The app profile of the writes.
        app_profile_id: String = "appProfileId",
        /// Also writes the subscription name, message id, publish time and attributes.
        write_metadata: bool = "writeMetadata",
        /// The service account that writes. The default is Pub/Sub's service agent.
        service_account_email: String = "serviceAccountEmail",
        /// `ACTIVE`, or why the export fails. Set by the server.
        state: String = "state",
    }
}

impl ExpirationPolicy {
    /// Returns the policy that deletes a subscription after `ttl` without activity.
    pub fn from_ttl(ttl: SignedDuration) -> Self {
        Self { ttl: Some(ttl), ..Self::default() }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use crate::Subscription;

    #[test]
    fn unknown_and_mistyped_fields_are_written_back_unchanged() {
        let json = json!({
            "name": "s",
            "topic": "t",
            "pushConfig": { "pushEndpoint": 5, "noWrapper": { "writeMetadata": "yes" }, "future": [1] },
            "cloudStorageConfig": { "bucket": "b", "maxBytes": "1000", "filenamePrefix": 2027 },
            "expirationPolicy": {},
        });
        let subscription: Subscription = serde_json::from_value(json.clone()).unwrap();
        assert_eq!(subscription.push_config.as_ref().unwrap().push_endpoint, None);
        assert_eq!(subscription.cloud_storage_config.as_ref().unwrap().bucket.as_deref(), Some("b"));
        assert_eq!(json!(subscription), json);
    }

    #[test]
    fn a_non_object_setting_is_rejected_with_its_field_name() {
        let error = serde_json::from_value::<Subscription>(json!({ "pushConfig": "http://localhost" })).unwrap_err();
        assert_eq!(error.to_string(), r#"pushConfig must be an object, not "http://localhost""#);
    }
}
