use std::str::FromStr;

use crate::error::{PayloadError, SchemaError};
use crate::{avro, avro_json, protobuf};

#[derive(Clone, Copy)]
pub(crate) enum SchemaType {
    Avro,
    Protobuf,
}

impl FromStr for SchemaType {
    type Err = SchemaError;

    fn from_str(name: &str) -> Result<Self, SchemaError> {
        match name {
            "AVRO" => Ok(Self::Avro),
            "PROTOCOL_BUFFER" => Ok(Self::Protobuf),
            _ => Err(SchemaError::UnknownType),
        }
    }
}

/// A compiled Avro or Protobuf schema.
pub enum Schema {
    Avro(Box<apache_avro::Schema>),
    Protobuf(prost_reflect::MessageDescriptor),
}

impl Schema {
    /// `schema_type` is `AVRO` or `PROTOCOL_BUFFER`. A Protobuf schema describes its first top-level message.
    pub fn compile(schema_type: &str, definition: &str) -> Result<Self, SchemaError> {
        Self::compile_as(schema_type.parse()?, definition)
    }

    pub(crate) fn compile_as(schema_type: SchemaType, definition: &str) -> Result<Self, SchemaError> {
        match schema_type {
            SchemaType::Avro => avro::compile_schema(definition).map(|schema| Self::Avro(Box::new(schema))),
            SchemaType::Protobuf => protobuf::compile_schema(definition).map(Self::Protobuf),
        }
    }

    /// Validates a payload in the schema's JSON encoding.
    pub fn validate_json(&self, payload: &[u8]) -> Result<(), PayloadError> {
        match self {
            Self::Avro(schema) => avro_json::validate_payload(schema, payload),
            Self::Protobuf(descriptor) => protobuf::validate_json(descriptor, payload),
        }
    }

    pub fn validate_binary(&self, payload: &[u8]) -> Result<(), PayloadError> {
        match self {
            Self::Avro(schema) => avro::read_value(schema, payload).map(drop),
            Self::Protobuf(descriptor) => protobuf::read_message(descriptor, payload).map(drop),
        }
    }

    /// Decodes a binary payload to JSON text.
    pub fn decode_to_json(&self, payload: &[u8]) -> Result<String, PayloadError> {
        match self {
            Self::Avro(schema) => avro::decode_to_json(schema, payload),
            Self::Protobuf(descriptor) => protobuf::decode_to_json(descriptor, payload),
        }
    }
}
