//! CSV with a header. One column is the body and the others are attributes; with no such column, each row is sent as a
//! JSON object.

use std::cmp::Reverse;
use std::collections::HashSet;

use csv::StringRecord;
use pubscope_model::{Message, base64};

use super::error::{ImportError, RowError};
use super::{ParsedMessageFile, export, import_json, normalize_name};
use crate::format::format_count;
use crate::json::validate_json;

/// In order of preference.
const SEPARATORS: [u8; 4] = *b",;\t|";
/// The header is searched for in this many records, because title rows may precede it.
const MAX_HEADER_SEARCH_RECORDS: usize = 20;

#[derive(Clone, PartialEq)]
enum ColumnRole {
    Body,
    Base64,
    OrderingKey,
    /// A JSON object of attributes.
    Attributes,
    /// The value of the attribute with this key.
    Attribute(String),
    /// Set by the server, so not sent.
    Ignored,
}

struct Dialect {
    separator: u8,
    /// Among the records that are not blank.
    header_row_index: usize,
}

/// How well a dialect fits a file. The fields are compared in order, and the greater score is better.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct DialectScore {
    has_body_column: bool,
    /// The offset of a header that has a body column and other columns. The earliest is preferred, because a body may
    /// contain a table with another separator and more columns.
    body_header_offset: Option<Reverse<u64>>,
    split_row_count: usize,
    header_row_index: Reverse<usize>,
    column_count: usize,
}

fn get_column_role(header_name: &str) -> ColumnRole {
    match normalize_name(header_name).as_str() {
        "data" | "body" | "message" | "payload" => ColumnRole::Body,
        "database64" | "bodybase64" | "base64" => ColumnRole::Base64,
        "orderingkey" => ColumnRole::OrderingKey,
        "attributes" => ColumnRole::Attributes,
        "messageid" | "publishtime" => ColumnRole::Ignored,
        _ => ColumnRole::Attribute(header_name.strip_prefix("attributes.").unwrap_or(header_name).into()),
    }
}

/// Skips blank records.
fn read_records(text: &str, separator: u8) -> impl Iterator<Item = Result<StringRecord, csv::Error>> {
    let reader =
        csv::ReaderBuilder::new().delimiter(separator).has_headers(false).flexible(true).from_reader(text.as_bytes());
    reader.into_records().filter(|record| record.as_ref().map_or(true, |record| count_non_empty_cells(record) > 0))
}

fn count_non_empty_cells(record: &StringRecord) -> usize {
    record.iter().filter(|cell| !cell.trim().is_empty()).count()
}

/// Returns whether a space follows each separator, as in `a, b, c`.
fn is_padded(record: &StringRecord) -> bool {
    record.len() > 1 && record.iter().skip(1).all(|cell| cell.starts_with(' '))
}

/// Returns whether `record`, which precedes `header`, is a title: it has fewer cells than `header`, or is a phrase.
fn is_title_row(record: &StringRecord, header: &StringRecord) -> bool {
    let cell_count = count_non_empty_cells(record);
    let is_phrase = cell_count == 1 && record.iter().any(|cell| cell.trim().contains(' '));
    cell_count < count_non_empty_cells(header) || is_phrase || (is_padded(record) && !is_padded(header))
}

fn has_body_column(record: &StringRecord) -> bool {
    record.iter().any(|cell| matches!(get_column_role(cell), ColumnRole::Body | ColumnRole::Base64))
}

/// Finds the header under `separator`: the first record with a body column, or else the first with several cells.
fn score_separator(text: &str, separator: u8) -> Option<(DialectScore, Dialect)> {
    let records: Vec<_> = read_records(text, separator).take(MAX_HEADER_SEARCH_RECORDS).map_while(Result::ok).collect();
    let max_cell_count = records.iter().map(count_non_empty_cells).max().unwrap_or(0);
    // A header has about as many cells as its rows, and a title does not.
    let has_header_width = |record: &StringRecord| count_non_empty_cells(record) > 1 || max_cell_count == 1;
    let body_header_index = records
        .iter()
        .position(|record| has_body_column(record) && (has_header_width(record) || record.len() == 1))
        // A data row may contain the word "message" too, so only titles may precede the header.
        .filter(|&index| records[..index].iter().all(|record| is_title_row(record, &records[index])));
    let header_row_index = body_header_index.or(records.iter().position(has_header_width))?;

    let header = &records[header_row_index];
    let rows = &records[header_row_index + 1..];
    let column_count = count_non_empty_cells(header);
    let body_header_position = header.position().filter(|_| body_header_index.is_some() && column_count > 1);
    let score = DialectScore {
        has_body_column: body_header_index.is_some(),
        body_header_offset: body_header_position.map(|position| Reverse(position.byte())),
        split_row_count: rows.iter().filter(|row| row.len() > 1 && header.len() > 1).count(),
        header_row_index: Reverse(header_row_index),
        column_count,
    };
    Some((score, Dialect { separator, header_row_index }))
}

fn detect_dialect(text: &str) -> Dialect {
    // Reversed, because `max_by_key` returns the last of equal scores.
    let candidates = SEPARATORS.into_iter().rev().filter_map(|separator| score_separator(text, separator));
    match candidates.max_by_key(|(score, _)| *score) {
        Some((_, dialect)) => dialect,
        None => Dialect { separator: b',', header_row_index: 0 },
    }
}

fn parse_message(roles: &[ColumnRole], record: &StringRecord) -> Result<Message, RowError> {
    let mut message = Message::default();
    let mut base64_body = None;
    for (role, cell) in roles.iter().zip(record).filter(|(_, cell)| !cell.is_empty()) {
        let text = export::unescape_csv_cell(cell).to_owned();
        match role {
            ColumnRole::Body => message.data = text.into(),
            ColumnRole::Base64 => base64_body = Some(base64::decode(text.trim()).ok_or(RowError::InvalidBase64Column)?),
            ColumnRole::OrderingKey => message.ordering_key = text,
            ColumnRole::Attributes => {
                validate_json(text.as_bytes()).map_err(RowError::AttributesNotJson)?;
                for (key, value) in import_json::parse_attributes(text.trim())?.iter() {
                    message.attributes.insert(key.into(), value.into());
                }
            }
            ColumnRole::Attribute(key) if key.is_empty() && text.trim().is_empty() => {}
            ColumnRole::Attribute(key) => {
                message.attributes.insert(key.clone(), text);
            }
            ColumnRole::Ignored => {}
        }
    }
    if let Some(body) = base64_body {
        if !message.data.is_empty() && message.data != body[..] {
            return Err(RowError::ConflictingBodies);
        }
        message.data = body.into();
    }
    Ok(message)
}

/// Returns a message whose body is `record` as a JSON object of strings. A missing cell is an empty string.
fn build_json_message(header_names: &[&str], record: &StringRecord) -> Message {
    let quote_string = |text: &str| serde_json::Value::from(text).to_string();
    let cells = record.iter().chain(std::iter::repeat(""));
    let named_cells = header_names.iter().zip(cells).filter(|(name, _)| !name.is_empty());
    let fields: Vec<String> =
        named_cells.map(|(name, cell)| format!("{}:{}", quote_string(name), quote_string(cell))).collect();
    Message::new(format!("{{{}}}", fields.join(",")))
}

fn has_unnamed_value(header_names: &[&str], record: &StringRecord) -> bool {
    let is_unnamed = |index: usize| header_names.get(index).is_none_or(|name| name.is_empty());
    record.iter().enumerate().any(|(index, cell)| !cell.trim().is_empty() && is_unnamed(index))
}

fn get_record_offset(record: &StringRecord) -> usize {
    record.position().map_or(0, |position| position.byte() as usize)
}

/// Adds the line number of the record at `record_offset` to `error`. Lines may end in LF, CRLF or CR.
fn locate_error(text: &str, record_offset: usize, error: RowError) -> ImportError {
    // A record's offset may point at the line breaks that precede it.
    let remaining_text = text[record_offset..].trim_start_matches(['\r', '\n']);
    let preceding_text = &text[..text.len() - remaining_text.len()];
    let line_break_count = preceding_text.matches('\n').count().max(preceding_text.matches('\r').count());
    ImportError::InvalidCsvRow { line_number: line_break_count + 1, error }
}

/// The CSV reader accepts a quote that is still open at the end of the file. Such a record would absorb an appended
/// line.
fn ends_inside_quotes(last_record: &str, separator: u8) -> bool {
    read_records(&format!("{last_record}\nmore"), separator).count() == 1
}

pub(super) fn parse_file(text: &str, rows_are_bodies: bool) -> Result<ParsedMessageFile, ImportError> {
    let Dialect { separator, header_row_index } = detect_dialect(text);
    let mut records = read_records(text, separator)
        .skip(header_row_index)
        .map(|record| record.map_err(|error| ImportError::InvalidCsv(error.to_string())));
    let Some(header) = records.next().transpose()? else { return Ok(ParsedMessageFile::default()) };
    let header_names: Vec<&str> = header.iter().map(str::trim).collect();
    let roles: Vec<ColumnRole> = header_names.iter().map(|name| get_column_role(name)).collect();

    let body_column_names: Vec<String> = header_names
        .iter()
        .filter(|name| get_column_role(name) == ColumnRole::Body)
        .map(|name| name.to_string())
        .collect();
    let uses_body_column = !rows_are_bodies && (!body_column_names.is_empty() || roles.contains(&ColumnRole::Base64));
    if uses_body_column && body_column_names.len() > 1 {
        return Err(ImportError::AmbiguousBodyColumn { column_names: body_column_names });
    }
    let mut unique_names = HashSet::new();
    for &name in &header_names {
        if !name.is_empty() && !unique_names.insert(name) {
            return Err(ImportError::DuplicateColumn { column_name: name.into() });
        }
    }

    let parse_row = |record: &StringRecord| {
        if has_unnamed_value(&header_names, record) {
            return Err(RowError::UnnamedColumn { separator: separator.into() });
        }
        let message =
            if uses_body_column { parse_message(&roles, record)? } else { build_json_message(&header_names, record) };
        message.validate()?;
        Ok(message)
    };
    // Under a header such as `a, b, c`, the rows are padded too. Otherwise spaces are part of a value.
    let should_trim_cells = is_padded(&header);
    let mut record_offset = get_record_offset(&header);
    let mut messages = Vec::new();
    for record in records {
        let mut record = record?;
        record_offset = get_record_offset(&record);
        if should_trim_cells {
            record.trim();
        }
        messages.push(parse_row(&record).map_err(|error| locate_error(text, record_offset, error))?);
    }
    if ends_inside_quotes(&text[record_offset..], separator) {
        return Err(locate_error(text, record_offset, RowError::UnclosedQuote));
    }

    let mut format_description: String = match body_column_names.first() {
        _ if !uses_body_column => "CSV with no column named data or body, so each row becomes a JSON object".into(),
        Some(name) => format!("CSV with the body in \"{name}\""),
        None => "CSV with base64 bodies".into(),
    };
    if header_row_index > 0 {
        format_description += &format!(", less {} above the header", format_count(header_row_index, "row"));
    }
    Ok(ParsedMessageFile { messages, format_description })
}
