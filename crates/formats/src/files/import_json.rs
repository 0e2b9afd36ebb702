//! JSON and JSON Lines: plain bodies, Pub/Sub's own messages, and the shapes that wrap them.

use pubscope_model::{Attributes, Message, base64};
use serde_json::value::RawValue;

use super::error::{ImportError, RowError};
use super::{ParsedMessageFile, normalize_name};
use crate::json::{JsonTokenizer, unquote};

// Field names, as `normalize_name` returns them.
const CONTENT_FIELDS: [&str; 2] = ["data", "attributes"];
const METADATA_FIELDS: [&str; 5] = ["orderingkey", "messageid", "publishtime", "deliveryattempt", "ackid"];
/// The fields of a received message or a push request.
const WRAPPER_FIELDS: [&str; 5] = ["message", "subscription", "ackid", "ackstatus", "deliveryattempt"];

/// Each member's key, and its value as source text.
type Members<'a> = Vec<(String, &'a str)>;

/// Returns an object's fields, or an array's items with empty keys.
fn list_members(json: &str) -> Members<'_> {
    let mut tokenizer = JsonTokenizer::new(json.as_bytes());
    let mut members = Vec::new();
    // Skips the opening bracket.
    tokenizer.next();
    while let Some(line) = tokenizer.next().filter(|line| line.depth == 1) {
        let line = if line.is_container_start() { tokenizer.skip_container(line).unwrap_or(line) } else { line };
        let key = line.key.map(|key| unquote(key).into_owned()).unwrap_or_default();
        members.push((key, line.token));
    }
    members
}

fn list_array_items(json: &str) -> Vec<&str> {
    list_members(json).into_iter().map(|(_, item)| item).collect()
}

/// Returns an object's fields with normalized names. Any other value has none.
fn list_object_fields(json: &str) -> Members<'_> {
    if !json.starts_with('{') {
        return Vec::new();
    }
    list_members(json).into_iter().map(|(name, value)| (normalize_name(&name), value)).collect()
}

/// Returns the first value of the field `name` that is not null.
fn find_field<'a>(fields: &Members<'a>, name: &str) -> Option<&'a str> {
    fields.iter().find(|(field_name, value)| field_name == name && *value != "null").map(|(_, value)| *value)
}

/// Returns the fields of the Pub/Sub message that `json` is or wraps, if any.
fn find_message_fields(json: &str) -> Option<Members<'_>> {
    let outer_fields = list_object_fields(json);
    let is_wrapper = outer_fields.iter().all(|(name, _)| WRAPPER_FIELDS.contains(&name.as_str()));
    let fields = match find_field(&outer_fields, "message") {
        Some(message) if is_wrapper => list_object_fields(message),
        _ => outer_fields,
    };
    let is_content = |name: &str| CONTENT_FIELDS.contains(&name);
    let has_content = fields.iter().any(|(name, _)| is_content(name));
    let has_only_message_fields =
        fields.iter().all(|(name, _)| is_content(name) || METADATA_FIELDS.contains(&name.as_str()));
    (has_content && has_only_message_fields).then_some(fields)
}

pub(super) fn parse_attributes(json: &str) -> Result<Attributes, RowError> {
    if !json.starts_with('{') {
        return Err(RowError::AttributesNotObject);
    }
    let parse_attribute = |(key, value): (String, &str)| match value.as_bytes().first() {
        Some(b'{' | b'[' | b'n') => Err(RowError::AttributeNotText { key }),
        _ => Ok((key, unquote(value).into_owned())),
    };
    list_members(json).into_iter().map(parse_attribute).collect()
}

fn parse_message(row: &str) -> Result<Message, RowError> {
    let fields = find_message_fields(row).ok_or(RowError::NotPubSubMessage)?;
    let data = match find_field(&fields, "data") {
        Some(text) if text.starts_with('"') => base64::decode(&unquote(text)).ok_or(RowError::InvalidBase64Data)?,
        json => json.unwrap_or_default().into(),
    };
    let attributes = find_field(&fields, "attributes").map(parse_attributes).transpose()?.unwrap_or_default();
    let ordering_key = find_field(&fields, "orderingkey").map(|key| unquote(key).into_owned()).unwrap_or_default();
    Ok(Message { attributes, ordering_key, ..Message::new(data) })
}

fn parse_row(row: &str, rows_are_messages: bool) -> Result<Message, RowError> {
    let message = if rows_are_messages { parse_message(row)? } else { Message::new(unquote(row).into_owned()) };
    message.validate()?;
    Ok(message)
}

/// Returns the rows of one top-level value: the items of an array, the messages of a publish request or a pull
/// response, or the value itself.
fn list_rows(json: &str, rows_are_bodies: bool) -> Vec<&str> {
    if json.starts_with('[') {
        return list_array_items(json);
    }
    let fields = list_object_fields(json);
    if !rows_are_bodies
        && fields.len() == 1
        && let Some(messages) = find_field(&fields, "messages").or(find_field(&fields, "receivedmessages"))
        && messages.starts_with('[')
    {
        let items = list_array_items(messages);
        if items.first().is_none_or(|item| find_message_fields(item).is_some()) {
            return items;
        }
    }
    vec![json]
}

/// Returns the number of the line on which `row`, a slice of `text`, starts.
fn get_line_number(text: &str, row: &str) -> usize {
    let row_offset = row.as_ptr().addr() - text.as_ptr().addr();
    text[..row_offset].matches('\n').count() + 1
}

pub(super) fn parse_file(text: &str, rows_are_bodies: bool) -> Result<ParsedMessageFile, ImportError> {
    let mut rows = Vec::new();
    for value in serde_json::Deserializer::from_str(text).into_iter::<&RawValue>() {
        let value = value.map_err(|error| ImportError::InvalidJson(error.to_string()))?;
        rows.extend(list_rows(value.get(), rows_are_bodies));
    }
    // The first row decides for the whole file, so that no body is mistaken for a message, or the reverse.
    let rows_are_messages = !rows_are_bodies && rows.first().is_some_and(|row| find_message_fields(row).is_some());
    let mut messages = Vec::new();
    for (index, row) in rows.into_iter().enumerate() {
        let message = parse_row(row, rows_are_messages).map_err(|error| ImportError::InvalidJsonRow {
            row_number: index + 1,
            line_number: get_line_number(text, row),
            error,
        })?;
        messages.push(message);
    }
    let format_description =
        if rows_are_messages { "Pub/Sub messages with base64 data" } else { "JSON, each row a body" };
    Ok(ParsedMessageFile { messages, format_description: format_description.into() })
}
