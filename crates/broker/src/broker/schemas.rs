//! Schemas, their revisions, and enforcing them on publish.

use std::sync::Arc;

use pubscope_model::api::SchemaRequest;
use pubscope_model::{
    Code, DELETED_SCHEMA, Message, ResourceKind, Schema, SchemaSettings, Status, Timestamp, get_resource_id, limits,
    schema_attribute,
};

use super::{Broker, create_not_found_error, ensure_name_available};
use crate::Result;
use crate::listing::{PageRequest, iter_project_resources};

#[derive(Clone)]
pub(super) struct SchemaRevision {
    pub schema: Schema,
    compiled: Arc<pubscope_codec::Schema>,
}

impl SchemaRevision {
    pub(super) fn compile(schema: Schema) -> Result<Self> {
        if schema.definition.len() > limits::MAX_SCHEMA_BYTES {
            return Err(Status::invalid_argument(format!(
                "The size of definition ({} bytes) exceeds the limit of {} bytes.",
                schema.definition.len(),
                limits::MAX_SCHEMA_BYTES
            )));
        }
        let compiled = pubscope_codec::Schema::compile(&schema.schema_type, &schema.definition)
            .map_err(|error_message| Status::invalid_argument(format!("The schema is not valid: {error_message}")))?;
        Ok(Self { schema, compiled: Arc::new(compiled) })
    }

    fn validate_payload(&self, encoding: &str, payload: &[u8]) -> Result<()> {
        let result = if encoding == "BINARY" {
            self.compiled.validate_binary(payload)
        } else {
            self.compiled.validate_json(payload)
        };
        result.map_err(|error_message| {
            Status::invalid_argument(format!(
                "The message does not match the schema \"{}\": {error_message}",
                get_resource_id(&self.schema.name)
            ))
        })
    }
}

fn find_revision_index(revisions: &[SchemaRevision], id: &str) -> Result<usize> {
    let index = revisions.iter().position(|revision| revision.schema.revision_id == id);
    index.ok_or_else(|| Status::new(Code::NotFound, format!("The schema has no revision \"{id}\".")))
}

impl Broker {
    fn get_revisions(&self, name: &str) -> Result<&[SchemaRevision]> {
        self.schemas.get(name).map(Vec::as_slice).ok_or_else(|| create_not_found_error(ResourceKind::Schema, name))
    }

    /// `name` may end in `@REVISION`; otherwise the latest revision is returned.
    fn get_revision(&self, name: &str) -> Result<&SchemaRevision> {
        let (name, id) = name.split_once('@').map_or((name, None), |(name, id)| (name, Some(id)));
        let revisions = self.get_revisions(name)?;
        let index = match id {
            Some(id) => find_revision_index(revisions, id)?,
            None => revisions.len() - 1,
        };
        Ok(&revisions[index])
    }

    pub fn get_schema(&self, name: &str) -> Result<&Schema> {
        Ok(&self.get_revision(name)?.schema)
    }

    pub fn list_schemas(&self, project: &str, page: PageRequest) -> (Vec<&Schema>, String) {
        let schemas = iter_project_resources(&self.schemas, project, page.token);
        page.take_page(schemas.filter_map(|(name, revisions)| Some((name, &revisions.last()?.schema))))
    }

    /// Newest first.
    pub fn list_schema_revisions(&self, name: &str) -> Result<Vec<&Schema>> {
        Ok(self.get_revisions(name)?.iter().rev().map(|revision| &revision.schema).collect())
    }

    pub fn create_schema(&mut self, schema: Schema, now: Timestamp) -> Result<Schema> {
        ensure_name_available(&self.schemas, ResourceKind::Schema, &schema.name)?;
        self.add_revision(schema, now)
    }

    pub fn commit_schema(&mut self, schema: Schema, now: Timestamp) -> Result<Schema> {
        let revisions = self.get_revisions(&schema.name)?;
        if revisions.len() >= limits::MAX_SCHEMA_REVISIONS {
            return Err(Status::failed_precondition(format!(
                "Schema {} has reached the limit of {} revisions. Delete a revision first.",
                schema.name,
                limits::MAX_SCHEMA_REVISIONS
            )));
        }
        if revisions.iter().any(|revision| revision.schema.schema_type != schema.schema_type) {
            return Err(Status::invalid_argument(format!(
                "type ({:.60}) must match the type of the existing revisions of {}.",
                schema.schema_type, schema.name
            )));
        }
        self.add_revision(schema, now)
    }

    pub fn roll_back_schema(&mut self, name: &str, revision_id: &str, now: Timestamp) -> Result<Schema> {
        let schema = self.get_schema(&format!("{name}@{revision_id}"))?.clone();
        self.commit_schema(schema, now)
    }

    fn add_revision(&mut self, schema: Schema, now: Timestamp) -> Result<Schema> {
        let schema =
            Schema { revision_id: format!("{:08x}", self.allocate_id()), revision_create_time: Some(now), ..schema };
        let revision = SchemaRevision::compile(schema.clone())?;
        self.schemas.entry(schema.name.clone()).or_default().push(revision);
        self.journal_resource(&schema.name);
        Ok(schema)
    }

    /// `name` ends in `@REVISION`. Returns the latest remaining revision.
    pub fn delete_schema_revision(&mut self, name: &str) -> Result<Schema> {
        let (name, id) = name.split_once('@').ok_or_else(|| {
            Status::invalid_argument(format!("name ({name:.300}) must have the form SCHEMA@REVISION."))
        })?;
        let revisions = self.schemas.get_mut(name).ok_or_else(|| create_not_found_error(ResourceKind::Schema, name))?;
        let index = find_revision_index(revisions, id)?;
        if revisions.len() == 1 {
            return Err(Status::failed_precondition(format!(
                "Cannot delete {id}, the only revision of {name}. Delete the schema instead."
            )));
        }
        revisions.remove(index);
        self.journal_resource(name);
        self.get_schema(name).cloned()
    }

    pub fn delete_schema(&mut self, name: &str) -> Result<()> {
        self.schemas.remove(name).ok_or_else(|| create_not_found_error(ResourceKind::Schema, name))?;
        let mut affected_topics = Vec::new();
        for topic in self.topics.values_mut() {
            if let Some(settings) = topic.config.schema_settings.as_mut().filter(|settings| settings.schema == name) {
                settings.schema = DELETED_SCHEMA.into();
                affected_topics.push(topic.config.name.clone());
            }
        }
        for topic_name in &affected_topics {
            self.journal_resource(topic_name);
        }
        self.journal_deletion(name);
        Ok(())
    }

    pub fn validate_schema(&self, schema: Schema) -> Result<()> {
        SchemaRevision::compile(schema).map(drop)
    }

    pub fn validate_message(&self, request: SchemaRequest) -> Result<()> {
        match request.schema {
            Some(schema) => SchemaRevision::compile(schema)?.validate_payload(&request.encoding, &request.message),
            None => self.get_revision(&request.name)?.validate_payload(&request.encoding, &request.message),
        }
    }

    /// Decodes a binary payload to JSON, with the schema revision that it was published under.
    pub fn decode_with_schema(&self, message: &Message) -> Option<String> {
        let get_attribute = |key| message.attributes.get(key);
        if get_attribute(schema_attribute::ENCODING)? != "BINARY" {
            return None;
        }
        let name = format!("{}@{}", get_attribute(schema_attribute::NAME)?, get_attribute(schema_attribute::REVISION)?);
        self.get_revision(&name).ok()?.compiled.decode_to_json(&message.data).ok()
    }

    pub(super) fn get_allowed_revisions(&self, settings: &SchemaSettings) -> Result<&[SchemaRevision]> {
        if settings.schema == DELETED_SCHEMA {
            return Err(Status::failed_precondition(
                "The topic's schema was deleted. Update or remove the topic's schemaSettings.",
            ));
        }
        let revisions = self.get_revisions(&settings.schema)?;
        let find_bound = |id: &str, default_index: usize| {
            if id.is_empty() { Ok(default_index) } else { find_revision_index(revisions, id) }
        };
        let first_index = find_bound(&settings.first_revision_id, 0)?;
        let last_index = find_bound(&settings.last_revision_id, revisions.len() - 1)?;
        let allowed = revisions.get(first_index..=last_index).filter(|allowed| !allowed.is_empty());
        allowed.ok_or_else(|| {
            Status::invalid_argument(format!(
                "schemaSettings.firstRevisionId ({}) must not be newer than lastRevisionId ({}).",
                settings.first_revision_id, settings.last_revision_id
            ))
        })
    }

    /// Validates `message` against the allowed revisions, newest first, and adds the attributes of the first match.
    pub(super) fn enforce_schema(&self, settings: &SchemaSettings, message: &mut Message) -> Result<()> {
        let encoding = if settings.encoding == "BINARY" { "BINARY" } else { "JSON" };
        let mut first_error = None;
        for revision in self.get_allowed_revisions(settings)?.iter().rev() {
            if let Err(status) = revision.validate_payload(encoding, &message.data) {
                first_error.get_or_insert(status);
                continue;
            }
            *message = std::mem::take(message)
                .with_attribute(schema_attribute::NAME, &settings.schema)
                .with_attribute(schema_attribute::ENCODING, encoding)
                .with_attribute(schema_attribute::REVISION, &revision.schema.revision_id);
            return Ok(());
        }
        first_error.map_or(Ok(()), Err)
    }
}
