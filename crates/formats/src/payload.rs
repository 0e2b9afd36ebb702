//! Views of a payload. Each is derived from the bytes, and none is written back.

use std::collections::BTreeSet;

use pubscope_model::{Message, base64, route};

use crate::format::format_bytes;
use crate::json::{self, JsonLine, JsonTokenizer};

// A view shows one page at first, and one more each time the user requests it.
const TEXT_BYTES_PER_PAGE: usize = 50_000;
const HEX_BYTES_PER_PAGE: usize = 4_096;
const TREE_LINES_PER_PAGE: usize = 300;
const TOKEN_BYTES_PER_PAGE: usize = 2_000;

/// Validating more JSON than this would block the main thread.
const MAX_JSON_BYTES: usize = 16_000_000;
const HEX_BYTES_PER_ROW: usize = 8;
const MAX_TEXT_PREVIEW_BYTES: usize = 300;
const MAX_HEX_PREVIEW_BYTES: usize = 64;
/// Only this much of a body is searched for `gs://` references.
const MAX_CLAIM_CHECK_SCAN_BYTES: usize = 4_000;
const MAX_CLAIM_CHECK_LINKS: usize = 5;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PayloadView {
    Json,
    Text,
    Hex,
    Base64,
}

/// A compression format that is detected by its magic bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Compression {
    Gzip,
    Zstd,
}

impl Compression {
    pub fn detect(data: &[u8]) -> Option<Self> {
        match data {
            [0x1f, 0x8b, ..] => Some(Self::Gzip),
            [0x28, 0xb5, 0x2f, 0xfd, ..] => Some(Self::Zstd),
            _ => None,
        }
    }

    pub fn get_name(self) -> &'static str {
        match self {
            Self::Gzip => "gzip",
            Self::Zstd => "zstd",
        }
    }
}

/// Returns the longest prefix of `text` that has at most `max_bytes`.
pub fn truncate_utf8(text: &str, max_bytes: usize) -> &str {
    &text[..text.floor_char_boundary(max_bytes)]
}

fn truncate_bytes(data: &[u8], max_bytes: usize) -> &[u8] {
    &data[..data.len().min(max_bytes)]
}

/// Returns the first `max_bytes` of `data` if they are UTF-8 with no C0 control characters except tab, LF and CR.
pub fn get_text_prefix(data: &[u8], max_bytes: usize) -> Option<&str> {
    let text = match str::from_utf8(truncate_bytes(data, max_bytes)) {
        Ok(text) => text,
        // The truncation split a character.
        Err(error) if error.error_len().is_none() && data.len() > max_bytes => {
            str::from_utf8(&data[..error.valid_up_to()]).ok()?
        }
        Err(_) => return None,
    };
    let has_control_character = text.bytes().any(|byte| byte < b' ' && !b"\t\n\r".contains(&byte));
    (!has_control_character).then_some(text)
}

fn format_hex_bytes(data: &[u8]) -> String {
    data.iter().map(|byte| hex::encode([*byte])).collect::<Vec<_>>().join(" ")
}

/// Formats one row of the hex view: the offset, the bytes in hex, and the bytes as ASCII.
fn format_hex_row(row_index: usize, row: &[u8]) -> String {
    let ascii: String = row.iter().map(|&byte| if byte.is_ascii_graphic() { char::from(byte) } else { '.' }).collect();
    format!("{:06x}  {:23}  {ascii}\n", row_index * HEX_BYTES_PER_ROW, format_hex_bytes(row))
}

/// Formats the start of a payload for a table row.
pub fn format_preview(data: &[u8]) -> String {
    if let Some(text) = get_text_prefix(data, MAX_TEXT_PREVIEW_BYTES) {
        return text.into();
    }
    let hex = format_hex_bytes(truncate_bytes(data, MAX_HEX_PREVIEW_BYTES));
    match Compression::detect(data) {
        Some(compression) => format!("{} · {hex}", compression.get_name()),
        None => hex,
    }
}

impl PayloadView {
    pub const ALL: [(Self, &str); 4] =
        [(Self::Json, "JSON"), (Self::Text, "Text"), (Self::Hex, "Hex"), (Self::Base64, "Base64")];

    /// Returns the default view for `data`, and an error message if it starts like JSON but can't be shown as a tree.
    pub fn detect_view(data: &[u8]) -> (Self, Option<String>) {
        if get_text_prefix(data, TEXT_BYTES_PER_PAGE).is_none() {
            return (Self::Hex, None);
        }
        if !matches!(data.trim_ascii_start().first(), Some(b'{' | b'[')) {
            return (Self::Text, None);
        }
        match get_json_error(data) {
            Some(error_message) => (Self::Text, Some(error_message)),
            None => (Self::Json, None),
        }
    }

    /// Returns the first `page_count` pages of `data` in this view, and whether more follow. `Json` is treated as
    /// `Text`.
    pub fn format_payload(self, data: &[u8], page_count: usize) -> (String, bool) {
        // A multiple of 3, so that the base64 of a prefix has no padding.
        let page_bytes = if self == Self::Hex { HEX_BYTES_PER_PAGE } else { TEXT_BYTES_PER_PAGE / 3 * 3 };
        let visible_data = truncate_bytes(data, page_count * page_bytes);
        let text = match self {
            Self::Json | Self::Text => String::from_utf8_lossy(visible_data).into_owned(),
            Self::Base64 => base64::encode(visible_data),
            Self::Hex => {
                let rows = visible_data.chunks(HEX_BYTES_PER_ROW).enumerate();
                rows.map(|(row_index, row)| format_hex_row(row_index, row)).collect()
            }
        };
        (text, visible_data.len() < data.len())
    }
}

/// Returns an error message if `data` can't be shown as a tree.
pub fn get_json_error(data: &[u8]) -> Option<String> {
    if data.len() > MAX_JSON_BYTES {
        return Some("The tree stops at 16 MB, so this shows as text.".into());
    }
    json::validate_json(data).err().map(|error| format!("This is not JSON: {error}."))
}

/// A line of the tree, ready to render.
#[derive(Clone, Debug, PartialEq)]
pub struct TreeLine {
    pub depth: usize,
    pub key: Option<String>,
    pub text: String,
    /// The CSS class: `string`, `number`, `word` or `bracket`.
    pub class: &'static str,
    pub has_trailing_comma: bool,
    /// `text` is only the start of the value.
    pub is_truncated: bool,
    /// For a foldable line: its byte offset in the document, and whether it is expanded.
    pub fold: Option<(usize, bool)>,
}

/// Returns the first `page_count` pages of a JSON document's tree, and whether more follow. The containers that start
/// at `folded_offsets` are collapsed.
pub fn build_tree(data: &[u8], folded_offsets: &BTreeSet<usize>, page_count: usize) -> (Vec<TreeLine>, bool) {
    let max_token_bytes = TOKEN_BYTES_PER_PAGE * page_count;
    let truncate_token = |token: &str| {
        if token.len() > max_token_bytes {
            format!("{}… ({} in all)", truncate_utf8(token, max_token_bytes), format_bytes(token.len()))
        } else {
            token.into()
        }
    };
    let mut tokenizer = JsonTokenizer::new(data);
    let mut tree = Vec::new();
    let mut output_bytes = 0;
    while let Some(line) = tokenizer.next() {
        if tree.len() == TREE_LINES_PER_PAGE * page_count || output_bytes > TEXT_BYTES_PER_PAGE * page_count {
            return (tree, true);
        }
        let is_too_deep = line.is_container_start() && line.depth >= json::MAX_DEPTH;
        let is_folded = line.is_container_start() && folded_offsets.contains(&line.offset);
        let JsonLine { depth, key, token, has_trailing_comma, .. } =
            if is_folded || is_too_deep { tokenizer.skip_container(line).unwrap_or(line) } else { line };
        let text = match line.token {
            _ if is_too_deep => format!("(nested more than {} deep) {}", json::MAX_DEPTH, truncate_token(token)),
            "{" if is_folded => "{…}".into(),
            "[" if is_folded => "[…]".into(),
            _ => truncate_token(token),
        };
        let class = match token.as_bytes().first() {
            Some(b'"') => "string",
            Some(b'-' | b'0'..=b'9') => "number",
            Some(b'a'..=b'z') => "word",
            _ => "bracket",
        };
        let fold = (line.is_container_start() && !is_too_deep).then_some((line.offset, !is_folded));
        let key = key.map(truncate_token);
        output_bytes += text.len() + key.as_ref().map_or(0, String::len);
        let is_truncated = !is_folded && token.len() > max_token_bytes;
        tree.push(TreeLine { depth, key, text, class, has_trailing_comma, is_truncated, fold });
    }
    (tree, false)
}

/// Returns a CloudEvent's context attributes, from the `ce-` attributes (binary mode) or the body (structured mode).
pub fn get_cloud_event_fields(message: &Message) -> Vec<(String, String)> {
    if message.attributes.get("ce-specversion").is_some() {
        let context = message.attributes.iter().filter_map(|(key, value)| Some((key.strip_prefix("ce-")?, value)));
        return context.map(|(key, value)| (key.into(), value.into())).collect();
    }
    let body_prefix = truncate_bytes(&message.data, TEXT_BYTES_PER_PAGE);
    let find_field = |name: &str| {
        let (path, _) = json::JsonPath::parse_prefix(&format!("$.{name}")).ok()?;
        Some((name.to_owned(), json::unquote(path.find_value(body_prefix)?).into_owned()))
    };
    if find_field("specversion").is_none() {
        return Vec::new();
    }
    let names = ["specversion", "type", "source", "subject", "id", "time", "datacontenttype"];
    names.into_iter().filter_map(find_field).collect()
}

/// Returns the `BUCKET/OBJECT` that `text` starts with, unless it has a `..` segment.
fn parse_object_path(text: &str) -> Option<&str> {
    let object_path = text.split(|c: char| c.is_whitespace() || "\"'<>".contains(c)).next()?;
    let has_parent_segment = object_path.split('/').any(|segment| segment == "..");
    (object_path.contains('/') && !has_parent_segment).then_some(object_path)
}

/// Returns the `gs://` references in a message's attributes and the start of its body, each with its Cloud Console URL.
pub fn list_claim_check_links(message: &Message) -> Vec<(String, String)> {
    let attribute_values = message.attributes.iter().map(|(_, value)| value);
    let texts = attribute_values.chain(get_text_prefix(&message.data, MAX_CLAIM_CHECK_SCAN_BYTES));
    let references = texts.flat_map(|text| text.split("gs://").skip(1));
    let object_paths: BTreeSet<_> = references.filter_map(parse_object_path).take(MAX_CLAIM_CHECK_LINKS).collect();
    let build_link = |object_path| {
        let encoded_path = route::encode_resource_path(object_path);
        let console_url = format!("https://console.cloud.google.com/storage/browser/_details/{encoded_path}");
        (format!("gs://{object_path}"), console_url)
    };
    object_paths.into_iter().map(build_link).collect()
}
