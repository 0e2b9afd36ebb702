//! Avro and Protobuf schemas. `get`, `list` and `delete` accept schemas too; a list omits definitions.

use bytes::Bytes;
use pubscope_model::api::SchemaRequest;
use pubscope_model::{RawJsonObject, ResourceKind, Schema};

use crate::client::serialize_json;
use crate::retry::RetryPolicy;
use crate::{AdminRequest, Client, Result};

impl Client {
    /// Creates a schema, and returns its first revision.
    ///
    /// # Errors
    ///
    /// `ALREADY_EXISTS` if its name is taken, and `INVALID_ARGUMENT` if its definition does not parse.
    pub async fn create_schema(&self, schema: Schema) -> Result<Schema> {
        self.create_resource(schema).await
    }

    /// Reads one revision, with its definition. An empty `revision` means the latest.
    ///
    /// # Errors
    ///
    /// `NOT_FOUND` if the schema or the revision does not exist.
    pub async fn schema_revision(&self, schema: &str, revision: &str) -> Result<Schema> {
        self.fetch_one(ResourceKind::Schema, schema, AdminRequest::Revision(revision)).await
    }

    /// Lists every revision of a schema, with its definition.
    ///
    /// # Errors
    ///
    /// `NOT_FOUND` if the schema does not exist.
    pub async fn schema_revisions(&self, schema: &str) -> Result<Vec<Schema>> {
        self.fetch_all(ResourceKind::Schema, schema, AdminRequest::Revisions).await
    }

    /// Adds a revision to the schema named `schema.name`.
    ///
    /// # Errors
    ///
    /// `NOT_FOUND` if the schema does not exist, and `INVALID_ARGUMENT` if the definition is invalid.
    pub async fn commit_schema(&self, schema: Schema) -> Result<Schema> {
        let request = AdminRequest::Commit(RawJsonObject::from_serializable(&schema));
        self.fetch_one(ResourceKind::Schema, &schema.name, request).await
    }

    /// Validates a definition without storing it.
    ///
    /// # Errors
    ///
    /// `INVALID_ARGUMENT` if the definition does not parse.
    pub async fn validate_schema(&self, schema: Schema) -> Result<()> {
        let request = SchemaRequest { schema: Some(schema), ..Default::default() };
        self.send_validation_request(":validate", request).await
    }

    /// Validates a payload against a stored schema. `encoding` is `JSON` or `BINARY`.
    ///
    /// # Errors
    ///
    /// `INVALID_ARGUMENT` if `message` does not match the schema, and `NOT_FOUND` if the schema does not exist.
    pub async fn validate_message(&self, schema: &str, encoding: &str, message: Bytes) -> Result<()> {
        let name = self.get_full_name(ResourceKind::Schema, schema)?;
        let request = SchemaRequest { name, schema: None, message, encoding: encoding.into() };
        self.send_validation_request(":validateMessage", request).await
    }

    async fn send_validation_request(&self, verb: &str, request: SchemaRequest) -> Result<()> {
        let path = self.build_collection_path(ResourceKind::Schema)? + verb;
        self.send_with_limited_attempts(RetryPolicy::OTHER, "POST", &path, serialize_json(&request)?).await.map(drop)
    }
}
