use pubscope_model::Status;

use crate::json::JsonError;

/// A file has an invalid byte sequence or a NUL character.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("The file is not UTF-8 text. Save it as UTF-8 and try again.")]
pub struct EncodingError;

/// Why a message file can't be imported. Row and line numbers start at 1.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ImportError {
    /// The file exceeds the size limit.
    #[error("The file is over the limit of {} MB. Split it.", .max_bytes / 1_000_000)]
    TooLarge { max_bytes: usize },
    /// The file is not text.
    #[error(transparent)]
    Encoding(#[from] EncodingError),
    /// The file has no rows, or only a header.
    #[error("The file has no messages.")]
    NoMessages,
    /// The JSON parser rejected the file, with this message.
    #[error("The file is not valid JSON: {0}.")]
    InvalidJson(String),
    /// The CSV reader rejected the file, with this message.
    #[error("{0}")]
    InvalidCsv(String),
    /// More than one CSV column has a name that denotes the body.
    #[error("The columns {} could each be the body. Rename all but one.", .column_names.join(" and "))]
    AmbiguousBodyColumn { column_names: Vec<String> },
    /// The CSV header repeats a name.
    #[error("Two columns are named \"{column_name}\". Rename one.")]
    DuplicateColumn { column_name: String },
    /// A CSV row is invalid.
    #[error("Line {line_number}: {error}")]
    InvalidCsvRow { line_number: usize, error: RowError },
    /// A JSON row is invalid.
    #[error("Row {row_number} (line {line_number}): {error}")]
    InvalidJsonRow { row_number: usize, line_number: usize, error: RowError },
}

/// Why one row of a message file can't be published.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum RowError {
    /// The message violates one of Pub/Sub's limits.
    #[error(transparent)]
    InvalidMessage(#[from] Status),
    /// The attributes cell of a CSV row is not valid JSON.
    #[error("Its attributes are not JSON: {0}.")]
    AttributesNotJson(JsonError),
    /// The attributes are a JSON value other than an object.
    #[error(r#"Its attributes are not an object such as {{"key": "value"}}."#)]
    AttributesNotObject,
    /// An attribute's value is an object, an array or null.
    #[error("Its attribute \"{key}\" is not text.")]
    AttributeNotText { key: String },
    /// The `data` string of a JSON row does not decode.
    #[error("Its \"data\" is not base64. To send each row as it is written, choose \"Each row is a body\".")]
    InvalidBase64Data,
    /// The first JSON row is a Pub/Sub message, and this row is not.
    #[error("It is not a Pub/Sub message, as the first row is: that has only data, attributes and an ordering key.")]
    NotPubSubMessage,
    /// The base64 cell of a CSV row does not decode.
    #[error("Its base64 column is not base64.")]
    InvalidBase64Column,
    /// The text cell and the base64 cell of a CSV row hold different bytes.
    #[error("It has two different bodies, one as text and one in base64. Empty one of them.")]
    ConflictingBodies,
    /// A CSV row has a value in a column that the header does not name.
    #[error(
        "It has a value in a column with no name. Name the column, or quote a value that has a \"{}\" in it.",
        .separator.escape_default()
    )]
    UnnamedColumn { separator: char },
    /// The file ends inside a quoted CSV cell.
    #[error("A quote is opened and never closed.")]
    UnclosedQuote,
}
