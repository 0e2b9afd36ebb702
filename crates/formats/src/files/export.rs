//! JSON Lines, which is Pub/Sub's own JSON for a message, and CSV. Both import back to the same bytes.

use std::borrow::Cow;

use pubscope_model::{Message, base64};

use crate::payload;

/// A spreadsheet evaluates a cell that starts with one of these as a formula.
const FORMULA_PREFIXES: [char; 6] = ['=', '+', '-', '@', '\t', '\r'];

fn looks_like_formula(text: &str) -> bool {
    text.trim_start_matches('\'').starts_with(FORMULA_PREFIXES)
}

/// Prefixes `text` with an apostrophe if a spreadsheet would evaluate it as a formula.
pub fn format_csv_cell(text: &str) -> Cow<'_, str> {
    if looks_like_formula(text) { format!("'{text}").into() } else { text.into() }
}

/// Reverses [`format_csv_cell`].
pub(super) fn unescape_csv_cell(cell: &str) -> &str {
    cell.strip_prefix('\'').filter(|rest| looks_like_formula(rest)).unwrap_or(cell)
}

pub fn format_json_line(message: &Message) -> Vec<u8> {
    let mut line = serde_json::to_vec(message).unwrap_or_default();
    line.push(b'\n');
    line
}

/// Starts with a byte-order mark, without which Excel misreads UTF-8.
pub fn format_csv_header() -> Vec<u8> {
    "\u{feff}message_id,publish_time,ordering_key,attributes,data,data_base64\r\n".into()
}

/// A body that is not text goes in `data_base64`.
pub fn format_csv_line(message: &Message) -> Vec<u8> {
    let text = payload::get_text_prefix(&message.data, message.data.len());
    let data_base64 = if text.is_some() { String::new() } else { base64::encode(&message.data) };
    let attributes = if message.attributes.is_empty() {
        String::new()
    } else {
        serde_json::to_string(&message.attributes).unwrap_or_default()
    };
    let publish_time = message.get_publish_time().to_string();
    let cells = [
        &message.message_id,
        &publish_time,
        &message.ordering_key,
        &attributes,
        text.unwrap_or_default(),
        &data_base64,
    ];
    let mut writer = csv::WriterBuilder::new()
        .terminator(csv::Terminator::CRLF)
        .quote_style(csv::QuoteStyle::Always)
        .from_writer(Vec::new());
    // Writing one record to a `Vec` can't fail.
    let _ = writer.write_record(cells.map(|cell| format_csv_cell(cell).into_owned()));
    writer.into_inner().unwrap_or_default()
}
