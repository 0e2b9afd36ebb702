//! The fields of the admin methods' requests and responses that are mapped to and from JSON.

use googleapis_tonic_google_iam_v1::google::iam::v1 as iam;
use googleapis_tonic_google_type::google::r#type::Expr;
use serde_json::{Value, json};

use super::json::{JsonMapping, get_json_name, map_messages};
use super::proto::{ingestion_data_source_settings as ingestion, *};

map_messages! {
    Topic {
        name, labels, message_storage_policy, kms_key_name, schema_settings, message_retention_duration,
        ingestion_data_source_settings, message_transforms
    }
    MessageStoragePolicy { allowed_persistence_regions, enforce_in_transit }
    SchemaSettings { schema, first_revision_id, last_revision_id; enum encoding: Encoding }
    MessageTransform { disabled; oneof transform: message_transform::Transform { JavascriptUdf, AiInference } }
    JavaScriptUdf { function_name, code }
    AiInference { endpoint, service_account_email }
    IngestionDataSourceSettings {
        ; oneof source: ingestion::Source { AwsKinesis, CloudStorage, AzureEventHubs, AwsMsk, ConfluentCloud }
    }
    ingestion::AwsKinesis { stream_arn, consumer_arn, aws_role_arn, gcp_service_account }
    ingestion::CloudStorage { bucket, minimum_object_create_time, match_glob }
    ingestion::AzureEventHubs {
        resource_group, namespace, event_hub, client_id, tenant_id, subscription_id, gcp_service_account
    }
    ingestion::AwsMsk { cluster_arn, topic, aws_role_arn, gcp_service_account }
    ingestion::ConfluentCloud { bootstrap_server, cluster_id, topic, identity_pool_id, gcp_service_account }

    Subscription {
        name, topic, push_config, bigquery_config, cloud_storage_config, bigtable_config, ack_deadline_seconds,
        retain_acked_messages, message_retention_duration, labels, enable_message_ordering, expiration_policy, filter,
        dead_letter_policy, retry_policy, detached, enable_exactly_once_delivery, topic_message_retention_duration,
        message_transforms;
        enum state: subscription::State
    }
    RetryPolicy { minimum_backoff, maximum_backoff }
    DeadLetterPolicy { dead_letter_topic, max_delivery_attempts }
    ExpirationPolicy { ttl }
    PushConfig {
        push_endpoint, attributes;
        oneof authentication_method: push_config::AuthenticationMethod { OidcToken },
            wrapper: push_config::Wrapper { PubsubWrapper, NoWrapper }
    }
    push_config::OidcToken { service_account_email, audience }
    push_config::PubsubWrapper {}
    push_config::NoWrapper { write_metadata }
    BigQueryConfig {
        table, use_topic_schema, write_metadata, drop_unknown_fields, use_table_schema, service_account_email
    }
    BigtableConfig { table, app_profile_id, service_account_email, write_metadata }
    CloudStorageConfig {
        bucket, filename_prefix, filename_suffix, filename_datetime_format, max_duration, max_bytes, max_messages,
        service_account_email;
        oneof output_format: cloud_storage_config::OutputFormat { TextConfig, AvroConfig }
    }
    cloud_storage_config::TextConfig {}
    cloud_storage_config::AvroConfig { write_metadata, use_topic_schema }
    Snapshot { name, topic, expire_time, labels }
    Schema { name, definition, revision_id, revision_create_time; enum r#type: schema::Type }

    GetTopicRequest { topic }
    UpdateTopicRequest { topic, update_mask }
    ListTopicsRequest { project, page_size, page_token }
    ListTopicsResponse { topics, next_page_token }
    ListTopicSubscriptionsRequest { topic, page_size, page_token }
    ListTopicSubscriptionsResponse { subscriptions, next_page_token }
    ListTopicSnapshotsResponse { snapshots, next_page_token }
    GetSubscriptionRequest { subscription }
    UpdateSubscriptionRequest { subscription, update_mask }
    ListSubscriptionsResponse { subscriptions, next_page_token }
    ModifyPushConfigRequest { subscription, push_config }
    SeekRequest { subscription; oneof target: seek_request::Target { Time, Snapshot } }
    CreateSnapshotRequest { name, subscription, labels }
    GetSnapshotRequest { snapshot }
    UpdateSnapshotRequest { snapshot, update_mask }
    ListSnapshotsResponse { snapshots, next_page_token }
    CreateSchemaRequest { parent, schema, schema_id }
    GetSchemaRequest { name; enum view: SchemaView }
    ListSchemasRequest { parent, page_size, page_token; enum view: SchemaView }
    ListSchemasResponse { schemas, next_page_token }
    CommitSchemaRequest { name, schema }
    RollbackSchemaRequest { name, revision_id }
    ValidateMessageRequest {
        parent, message; enum encoding: Encoding;
        oneof schema_spec: validate_message_request::SchemaSpec { Name, Schema }
    }

    iam::Policy { version, bindings, etag }
    iam::Binding { role, members, condition }
    Expr { expression, title, description }
    iam::SetIamPolicyRequest { resource, policy }
    iam::GetIamPolicyRequest { resource }
    iam::TestIamPermissionsRequest { resource, permissions }
    iam::TestIamPermissionsResponse { permissions }
}

#[cfg(test)]
mod tests {
    use pubscope_model::ResourceKind;
    use pubscope_model::fields::{Access, list_fields};

    use super::{Subscription, Topic, get_json_name};
    use crate::grpc::json::MappedFields;

    const MAPPED_FIELDS: [(ResourceKind, &[&str]); 2] =
        [(ResourceKind::Topic, Topic::FIELD_NAMES), (ResourceKind::Subscription, Subscription::FIELD_NAMES)];

    #[test]
    fn every_mapped_field_is_listed_in_the_model() {
        for (kind, mapped_names) in MAPPED_FIELDS {
            for mapped_name in mapped_names {
                let is_listed = list_fields(kind).iter().any(|(name, _)| *name == get_json_name(mapped_name));
                assert!(is_listed, "list_fields({kind:?}) lacks {mapped_name}");
            }
        }
    }

    #[test]
    fn every_editable_field_is_mapped() {
        for (kind, mapped_names) in MAPPED_FIELDS {
            for (name, _) in list_fields(kind).iter().filter(|(_, access)| *access == Access::Editable) {
                let is_mapped = mapped_names.iter().any(|mapped_name| get_json_name(mapped_name) == *name);
                assert!(is_mapped, "{kind:?}.{name} is editable but not mapped");
            }
        }
    }
}
