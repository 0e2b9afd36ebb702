//! The libraries' errors are stored as text, because they implement neither `Clone` nor `PartialEq`.

/// Why a schema failed to compile.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum SchemaError {
    /// The type is neither `AVRO` nor `PROTOCOL_BUFFER`.
    #[error("The schema's type must be AVRO or PROTOCOL_BUFFER.")]
    UnknownType,
    /// The Avro or Protobuf compiler rejected the definition, with this message.
    #[error("{0}")]
    InvalidDefinition(String),
    /// A Protobuf definition has no top-level message.
    #[error("the schema defines no message")]
    NoMessage,
}

/// Why a payload does not match a schema.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum PayloadError {
    /// An Avro value exceeds the nesting limit.
    #[error("it is nested more than {max_depth} levels deep")]
    TooDeep { max_depth: usize },
    /// The payload continues after a complete Avro value.
    #[error("{byte_count} bytes are left after the record")]
    TrailingBytes { byte_count: usize },
    /// The JSON parser rejected the payload, with this message.
    #[error("it is not JSON: {0}")]
    InvalidJson(String),
    /// The Avro schema refers to a named type that it does not define.
    #[error("a type is not defined")]
    UndefinedType,
    /// An Avro record lacks a field.
    #[error("the field {name} is missing")]
    MissingField { name: String },
    /// A field of an Avro record has an invalid value.
    #[error("{name}: {error}")]
    InvalidField { name: String, error: Box<PayloadError> },
    /// An Avro union's value is not an object whose only key names one of the union's types.
    #[error(r#"a union's value is written with its type, as in {{"string": "a"}}"#)]
    UntaggedUnion,
    /// A JSON value is not of the Avro type that the schema requires.
    #[error("expected {expected_type}")]
    TypeMismatch { expected_type: String },
    /// The payload has only fields that the Protobuf message does not define.
    #[error("none of its fields is in {message_name}")]
    OnlyUnknownFields { message_name: String },
    /// The Avro, Protobuf or JSON library failed, with this message.
    #[error("{0}")]
    Library(String),
}

impl PayloadError {
    pub(crate) fn from_library(error: impl ToString) -> Self {
        Self::Library(error.to_string())
    }
}

/// Why a payload failed to decompress.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum DecompressionError {
    /// The output exceeds the size limit.
    #[error("it expands to more than the limit of {} MB", .max_bytes / 1_000_000)]
    TooLarge { max_bytes: u64 },
    /// The decoder rejected the payload, with this message.
    #[error("{0}")]
    Malformed(String),
}
