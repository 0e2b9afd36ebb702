//! Parses YAML or JSON with the REST API's fields, and the `PUBSUB_PROJECT1` variables of emulator images.

use std::collections::BTreeSet;
use std::fmt;

use pubscope_client::Topology;
use pubscope_model::fields::{UnknownField, convert_keys_to_camel_case, get_path, set_path};
use pubscope_model::{
    Resource, ResourceKind, ResourceName, Schema, Status, Subscription, Topic, validate_id, validate_project_id,
};
use serde::de::value::MapAccessDeserializer;
use serde::de::{self, DeserializeSeed, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::{Value, json};

use super::alias_limit::check_alias_expansion;
use super::error::{ResourceError, TopologyError};
use crate::fields::{InputKind, format_unquoted, get_form_fields, strip_output_fields};
use crate::files::{decode_text, strip_markdown_fences};
use crate::json::validate_json;

/// Enough for a project at Google's resource quotas, with a generous size per resource.
const MAX_BYTES: usize = 30_000_000;
/// The YAML parser's time grows with the square of the nesting.
const MAX_DEPTH: usize = 200;

/// How to handle a field that this version does not know. One that resembles a known field is always rejected.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum UnknownFields {
    /// For a server that knows no more fields than this version does.
    #[default]
    Reject,
    PassThrough,
}

impl UnknownFields {
    fn validate(self, kind: ResourceKind, unknown_fields: Vec<UnknownField>) -> Result<(), Status> {
        const MAX_TYPO_DISTANCE: usize = 2;

        let is_rejected = |field: &UnknownField| {
            let name = field.name.to_ascii_lowercase();
            let is_similar = |sibling: &&str| {
                let sibling = sibling.to_ascii_lowercase();
                sibling.contains(&name) || strsim::osa_distance(&sibling, &name) <= MAX_TYPO_DISTANCE
            };
            self == Self::Reject || field.siblings.iter().any(is_similar)
        };
        let rejected_field = unknown_fields.into_iter().find(is_rejected);
        rejected_field.map_or(Ok(()), |field| Err(field.to_status(kind)))
    }
}

#[derive(Default)]
struct TopologyBuilder {
    unknown_fields: UnknownFields,
    topology: Topology,
    /// The kind and name of each resource added so far.
    declared_names: BTreeSet<String>,
}

/// Validates a full resource name or a resource id.
fn validate_name(kind: ResourceKind, name: &str) -> Result<(), Status> {
    if name.contains('/') { ResourceName::parse(kind, name).map(drop) } else { validate_id(kind, name) }
}

/// Converts hand-written values to the API's form: `"30"` to 30, `7d` to `604800s`, a numeric label to a string.
fn normalize_values(kind: ResourceKind, resource: &mut Value) -> Result<(), ResourceError> {
    strip_output_fields(resource);
    for field in get_form_fields(kind).iter().filter(|field| field.input != InputKind::Presence) {
        let value = match (field.input, get_path(resource, field.path)) {
            (_, None) => continue,
            (InputKind::Labels, Some(Value::Object(labels))) => {
                Some(labels.iter().map(|(key, value)| (key.clone(), format_unquoted(value))).collect())
            }
            (_, Some(Value::Array(_) | Value::Object(_))) => return Err(ResourceError::NotScalar { path: field.path }),
            (_, Some(value)) => field.parse(&field.format_value(value))?,
        };
        if let (InputKind::Name(kind), Some(Value::String(name))) = (field.input, &value) {
            validate_name(kind, name).map_err(|status| ResourceError::Validation { name: name.clone(), status })?;
        }
        set_path(resource, field.path, value);
    }
    Ok(())
}

/// Deserialization drops the misspelled fields of a policy, so they are detected by serializing the resource again.
fn deserialize_resource<R: Resource>(input: Value) -> Result<R, ResourceError> {
    let resource: R =
        serde_json::from_value(input.clone()).map_err(|error| ResourceError::Deserialization(error.to_string()))?;
    let round_tripped = json!(resource);
    for (object_name, value) in input.as_object().into_iter().flatten() {
        let Some(object) = value.as_object() else { continue };
        if let Some(field_name) = object.keys().find(|name| round_tripped[object_name].get(name).is_none()) {
            return Err(ResourceError::UnknownNestedField {
                object_name: object_name.clone(),
                field_name: field_name.clone(),
            });
        }
    }
    Ok(resource)
}

impl TopologyBuilder {
    fn add_resource(&mut self, kind: ResourceKind, input: Value) -> Result<(), ResourceError> {
        let mut resource = convert_keys_to_camel_case(input);
        let name = resource["name"].as_str().ok_or(ResourceError::MissingName { kind })?.to_owned();
        let to_validation_error = |status| ResourceError::Validation { name: name.clone(), status };
        validate_name(kind, &name).map_err(to_validation_error)?;
        if !self.declared_names.insert(format!("{} {name}", kind.get_singular_name())) {
            return Err(ResourceError::DuplicateName { kind, name });
        }
        if kind == ResourceKind::Schema {
            let schema: Schema = deserialize_resource(resource)?;
            if schema.definition.is_empty() || !matches!(schema.schema_type.as_str(), "AVRO" | "PROTOCOL_BUFFER") {
                return Err(ResourceError::IncompleteSchema);
            }
            self.topology.schemas.push(schema);
            return Ok(());
        }
        normalize_values(kind, &mut resource)?;
        if kind == ResourceKind::Topic {
            let topic: Topic = deserialize_resource(resource)?;
            self.unknown_fields.validate(kind, topic.find_unknown_fields()).map_err(to_validation_error)?;
            topic.validate_values().map_err(to_validation_error)?;
            self.topology.topics.push(topic);
        } else {
            let subscription: Subscription = deserialize_resource(resource)?;
            if subscription.topic.is_empty() || subscription.get_dead_letter_topic() == Some("") {
                return Err(ResourceError::MissingTopic { name });
            }
            self.unknown_fields.validate(kind, subscription.find_unknown_fields()).map_err(to_validation_error)?;
            subscription.validate_values().map_err(to_validation_error)?;
            self.topology.subscriptions.push(subscription);
        }
        Ok(())
    }
}

/// Visits a list of resources, or one of its items. The parser adds an item's line to any error raised while visiting
/// it.
struct ResourceVisitor<'a> {
    builder: &'a mut TopologyBuilder,
    kind: ResourceKind,
    is_list_item: bool,
}

impl<'de> DeserializeSeed<'de> for ResourceVisitor<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_any(self)
    }
}

/// Removes the final period, because [`TopologyError::InvalidLine`] adds one.
fn convert_to_parser_error<E: de::Error>(error: ResourceError) -> E {
    E::custom(error.to_string().trim_end_matches('.'))
}

impl<'de> Visitor<'de> for ResourceVisitor<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "a list of {}, each with a name", self.kind.get_collection_name())
    }

    fn visit_unit<E>(self) -> Result<(), E> {
        Ok(())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        let Self { builder, kind, .. } = self;
        while items.next_element_seed(ResourceVisitor { builder, kind, is_list_item: true })?.is_some() {}
        Ok(())
    }

    fn visit_str<E: de::Error>(self, name: &str) -> Result<(), E> {
        self.builder.add_resource(self.kind, json!({ "name": name })).map_err(convert_to_parser_error)
    }

    fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<(), A::Error> {
        if !self.is_list_item {
            return Err(de::Error::invalid_type(de::Unexpected::Map, &self));
        }
        // The YAML value type rejects duplicate keys, which the JSON one accepts.
        let yaml_value = serde_norway::Value::deserialize(MapAccessDeserializer::new(map))?;
        let json_value = serde_json::to_value(yaml_value).map_err(de::Error::custom)?;
        self.builder.add_resource(self.kind, json_value).map_err(convert_to_parser_error)
    }
}

/// Parses a top-level key into the kind of resource that it lists, or `None` for `version`.
struct TopLevelKeyVisitor;

impl<'de> DeserializeSeed<'de> for TopLevelKeyVisitor {
    type Value = Option<ResourceKind>;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Option<ResourceKind>, D::Error> {
        deserializer.deserialize_str(self)
    }
}

impl Visitor<'_> for TopLevelKeyVisitor {
    type Value = Option<ResourceKind>;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("topics, subscriptions, schemas or version")
    }

    fn visit_str<E: de::Error>(self, key: &str) -> Result<Option<ResourceKind>, E> {
        match ResourceKind::from_collection(&key.to_ascii_lowercase()).filter(|kind| *kind != ResourceKind::Snapshot) {
            None if !key.eq_ignore_ascii_case("version") => Err(E::invalid_value(de::Unexpected::Str(key), &self)),
            kind => Ok(kind),
        }
    }
}

impl<'de> Visitor<'de> for TopologyBuilder {
    type Value = Topology;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("\"topics:\" and \"subscriptions:\" at the top")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Topology, A::Error> {
        while let Some(section) = map.next_key_seed(TopLevelKeyVisitor)? {
            match section {
                Some(kind) => map.next_value_seed(ResourceVisitor { builder: &mut self, kind, is_list_item: false })?,
                None if map.next_value::<u64>()? <= super::VERSION => {}
                None => return Err(de::Error::custom("this version of the format needs a newer pubscope")),
            }
        }
        Ok(self.topology)
    }
}

/// Returns the deepest nesting of brackets and braces, including any inside strings.
fn measure_bracket_depth(file: &[u8]) -> usize {
    let mut depth = 0_usize;
    let mut max_depth = 0;
    for byte in file {
        match byte {
            b'[' | b'{' => depth += 1,
            b']' | b'}' => depth = depth.saturating_sub(1),
            _ => {}
        }
        max_depth = max_depth.max(depth);
    }
    max_depth
}

/// Moves the position from the end of a parser's message to the start.
fn convert_parser_error(error_message: &str, line_number: usize) -> TopologyError {
    let message = error_message.split(" at line ").next().unwrap_or_default().into();
    TopologyError::InvalidLine { line_number, message }
}

/// Parses a whole file, or fails at its first invalid line.
pub fn parse_topology_file(file: &[u8], unknown_fields: UnknownFields) -> Result<Topology, TopologyError> {
    if file.len() > MAX_BYTES || measure_bracket_depth(file) > MAX_DEPTH {
        return Err(TopologyError::TooLarge { max_bytes: MAX_BYTES, max_depth: MAX_DEPTH });
    }
    let text = decode_text(file)?;
    let text = strip_markdown_fences(&text);
    check_alias_expansion(text)?;
    let builder = TopologyBuilder { unknown_fields, ..TopologyBuilder::default() };
    // The YAML parser rejects some JSON, such as a character escaped as a surrogate pair.
    let topology = if validate_json(text.as_bytes()).is_ok() {
        serde_json::Deserializer::from_str(text)
            .deserialize_map(builder)
            .map_err(|error| convert_parser_error(&error.to_string(), error.line()))?
    } else {
        serde_norway::Deserializer::from_str(text).deserialize_map(builder).map_err(|error| {
            let line_number = error.location().map_or(1, |location| location.line());
            convert_parser_error(&error.to_string(), line_number)
        })?
    };
    if topology == Topology::default() {
        return Err(TopologyError::Empty);
    }
    Ok(topology)
}

/// Parses a value such as `proj,topicA,topicB:sub1:sub2` into the project id and its topology.
pub fn parse_topology_variable(value: &str) -> Result<(String, Topology), TopologyError> {
    let require_valid_name = |kind, name: &str| {
        validate_name(kind, name).map_err(|status| TopologyError::InvalidName { name: name.into(), status })
    };
    let mut parts = value.split(',').map(str::trim);
    let project = parts.next().unwrap_or_default();
    validate_project_id(project).map_err(TopologyError::InvalidProjectId)?;
    let mut topology = Topology::default();
    for part in parts.filter(|part| !part.is_empty()) {
        let mut names = part.split(':').map(str::trim);
        let topic = names.next().unwrap_or_default();
        require_valid_name(ResourceKind::Topic, topic)?;
        topology.topics.push(Topic::new(topic));
        for name in names.filter(|name| !name.is_empty()) {
            require_valid_name(ResourceKind::Subscription, name)?;
            topology.subscriptions.push(Subscription::new(name, topic));
        }
    }
    Ok((project.into(), topology))
}
