//! Message import and export, for files and the clipboard.

mod copy;
mod error;
mod export;
mod import_csv;
mod import_json;

pub use copy::{format_as_curl, format_as_gcloud, format_as_json, quote_shell_word};
pub use error::{EncodingError, ImportError, RowError};
pub use export::{format_csv_cell, format_csv_header, format_csv_line, format_json_line};
use pubscope_model::Message;

/// Larger than any export of a full message table.
pub const MAX_FILE_BYTES: usize = 400_000_000;

#[derive(Debug, Default, PartialEq)]
pub struct ParsedMessageFile {
    pub messages: Vec<Message>,
    /// The detected format, for the preview.
    pub format_description: String,
}

/// Decodes `file` as UTF-8, or as UTF-16 if it starts with that byte-order mark.
pub fn decode_text(file: &[u8]) -> Result<std::borrow::Cow<'_, str>, EncodingError> {
    match encoding_rs::UTF_8.decode(file) {
        (text, _, false) if !text.contains('\0') => Ok(text),
        _ => Err(EncodingError),
    }
}

/// Removes a Markdown code fence around `text`, and preserves its line numbers.
pub fn strip_markdown_fences(text: &str) -> &str {
    let inner = text.trim_end().strip_prefix("```").and_then(|rest| rest.strip_suffix("```"));
    inner.and_then(|inner| inner.get(inner.find('\n')?..)).unwrap_or(text)
}

/// Parses a whole file, or fails at the first row that can't be published. If `rows_are_bodies` is set, each row
/// becomes a message's body, even if it has the fields of a message.
pub fn parse_message_file(
    file_name: &str,
    file: &[u8],
    rows_are_bodies: bool,
) -> Result<ParsedMessageFile, ImportError> {
    if file.len() > MAX_FILE_BYTES {
        return Err(ImportError::TooLarge { max_bytes: MAX_FILE_BYTES });
    }
    let text = decode_text(file)?;
    let text = strip_markdown_fences(&text);
    let extension = file_name.rsplit('.').next().unwrap_or_default().to_ascii_lowercase();
    let has_csv_or_tsv_extension = extension.ends_with("sv");
    let is_json =
        extension.contains("json") || (!has_csv_or_tsv_extension && text.trim_start().starts_with(['{', '[']));
    let parsed_file = if is_json {
        import_json::parse_file(text, rows_are_bodies)?
    } else {
        import_csv::parse_file(text, rows_are_bodies)?
    };
    if parsed_file.messages.is_empty() {
        return Err(ImportError::NoMessages);
    }
    Ok(parsed_file)
}

/// Removes case and punctuation from a field or column name, so that `orderingKey` equals `ordering_key`.
fn normalize_name(name: &str) -> String {
    name.chars().filter(char::is_ascii_alphanumeric).map(|c| c.to_ascii_lowercase()).collect()
}
