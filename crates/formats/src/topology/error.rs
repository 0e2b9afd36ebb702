use pubscope_model::{ResourceKind, Status};

use crate::fields::FieldError;
use crate::files::EncodingError;

/// Why a topology file or a `PUBSUB_PROJECT1` variable is invalid.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum TopologyError {
    /// The file exceeds the size limit or the nesting limit.
    #[error(
        "The file is over {} MB or nested more than {max_depth} deep, which no topology is.",
        .max_bytes / 1_000_000
    )]
    TooLarge { max_bytes: usize, max_depth: usize },
    /// The file is not text.
    #[error(transparent)]
    Encoding(#[from] EncodingError),
    /// Expanding the YAML aliases exceeds one of these limits.
    #[error("The file's YAML aliases expand to more than {max_values} values or {max_bytes} bytes.")]
    AliasExpansionTooLarge { max_values: usize, max_bytes: usize },
    /// The file declares no resources.
    #[error("The file declares no topics and no subscriptions.")]
    Empty,
    /// A syntax error or an invalid resource. The parser reports both as text.
    #[error("Line {line_number}: {message}.")]
    InvalidLine { line_number: usize, message: String },
    /// The variable's project id is invalid.
    #[error(transparent)]
    InvalidProjectId(Status),
    /// A topic or subscription name in the variable is invalid.
    #[error("\"{name}\": {status}")]
    InvalidName { name: String, status: Status },
}

/// Why one resource of a file is invalid. It passes through the parser, which adds the line, and so becomes a
/// [`TopologyError::InvalidLine`].
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub(super) enum ResourceError {
    /// `name` is absent or not a string.
    #[error("a {} needs a name", .kind.get_singular_name())]
    MissingName { kind: ResourceKind },
    /// An earlier resource of the same kind has this name.
    #[error("the {} \"{name}\" is declared twice", .kind.get_singular_name())]
    DuplicateName { kind: ResourceKind, name: String },
    /// The model's validation rejected the name or the settings of the resource `name`.
    #[error("\"{name}\": {status}")]
    Validation { name: String, status: Status },
    /// A scalar field has a list or an object.
    #[error("{path} takes a single value")]
    NotScalar { path: &'static str },
    /// A scalar field's value does not parse.
    #[error(transparent)]
    InvalidValue(#[from] FieldError),
    /// The resource does not deserialize, with this message.
    #[error("{0}")]
    Deserialization(String),
    /// A nested object has a field that deserialization dropped.
    #[error("{object_name} has no field \"{field_name}\"")]
    UnknownNestedField { object_name: String, field_name: String },
    /// A schema has no definition, or an unknown type.
    #[error("a schema needs a definition, and a type of AVRO or PROTOCOL_BUFFER")]
    IncompleteSchema,
    /// A subscription or its dead-letter policy has no topic.
    #[error("the subscription \"{name}\" needs a topic, and so does a dead-letter policy")]
    MissingTopic { name: String },
}
