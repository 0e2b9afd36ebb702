//! Reads JSON without changing its source text. Parsing it into values would round numbers, reorder keys and drop
//! duplicate keys, so the tree, the formatter and field lookup all work on tokens.

use std::borrow::Cow;

use serde::de::IgnoredAny;

/// Deeper levels are shown as text.
pub const MAX_DEPTH: usize = 100;
/// [`list_field_paths`] reads only this many lines of a document.
const MAX_SCANNED_LINES: usize = 200;

/// Why text can't be validated or formatted as JSON.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum JsonError {
    /// The bytes are not valid UTF-8.
    #[error("it is not UTF-8 text")]
    InvalidUtf8,
    /// The parser rejected the text, with this message, which includes the line and column.
    #[error("{0}")]
    Syntax(String),
    /// The document is valid, but exceeds the formatter's [`MAX_DEPTH`].
    #[error("it is nested more than {MAX_DEPTH} deep")]
    TooDeep,
}

/// Why text does not start with a valid [`JsonPath`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum JsonPathError {
    /// The first character is not `$`.
    #[error("A JSON field starts with $, as in $.order.id")]
    MissingRoot,
    /// No name follows a `.`.
    #[error("Expected a field's name after the dot")]
    MissingName,
    /// No token follows a `[`.
    #[error("Expected an index or a quoted name after [")]
    MissingSubscript,
    /// No `]` follows a subscript.
    #[error("Expected ]")]
    MissingClosingBracket,
}

/// One line of the document as it would be pretty-printed.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct JsonLine<'a> {
    pub depth: usize,
    /// With its quotes.
    pub key: Option<&'a str>,
    /// A scalar as written, one bracket, or an empty pair of them.
    pub token: &'a str,
    /// The byte offset of the token.
    pub offset: usize,
    pub has_trailing_comma: bool,
}

impl JsonLine<'_> {
    pub fn is_container_start(&self) -> bool {
        matches!(self.token, "{" | "[")
    }
}

/// Accepts any bytes without failing, but the lines are meaningful only for valid JSON.
#[derive(Clone)]
pub struct JsonTokenizer<'a> {
    text: &'a [u8],
    position: usize,
    depth: usize,
}

/// The position of a token, whose bytes are not yet validated as UTF-8.
#[derive(Clone, Copy)]
struct ByteRange {
    start: usize,
    end: usize,
}

impl<'a> JsonTokenizer<'a> {
    pub fn new(text: &'a [u8]) -> Self {
        Self { text, position: 0, depth: 0 }
    }

    /// Skips white space, and returns the next byte without consuming it.
    fn peek_byte(&mut self) -> Option<u8> {
        while self.text.get(self.position)?.is_ascii_whitespace() {
            self.position += 1;
        }
        Some(self.text[self.position])
    }

    /// Consumes the next byte if it is `expected`, and returns whether it was.
    fn consume_byte(&mut self, expected: u8) -> bool {
        let is_match = self.peek_byte() == Some(expected);
        self.position += usize::from(is_match);
        is_match
    }

    fn read_token(&mut self) -> Option<ByteRange> {
        let first_byte = self.peek_byte()?;
        let start = self.position;
        self.position += 1;
        match first_byte {
            b'"' => loop {
                self.position += memchr::memchr2(b'"', b'\\', self.text.get(self.position..)?)? + 1;
                if self.text[self.position - 1] == b'"' {
                    break;
                }
                // Skips the byte that the backslash escapes.
                self.position += 1;
            },
            b'{' | b'[' | b'}' | b']' => {}
            _ => {
                let is_scalar_byte = |byte: &&u8| !matches!(byte, b',' | b'}' | b']') && !byte.is_ascii_whitespace();
                self.position += self.text[self.position..].iter().take_while(is_scalar_byte).count();
            }
        }
        Some(ByteRange { start, end: self.position })
    }

    fn read_key_and_value(&mut self) -> Option<(Option<ByteRange>, ByteRange)> {
        let first_token = self.read_token()?;
        let is_key = self.text[first_token.start] == b'"' && self.consume_byte(b':');
        if is_key { Some((Some(first_token), self.read_token()?)) } else { Some((None, first_token)) }
    }

    /// Moves past the end of the object or array that was just opened.
    fn skip_contents(&mut self) -> Option<()> {
        let mut depth = 1_usize;
        while depth > 0 {
            match self.peek_byte()? {
                b'"' => {
                    self.read_token()?;
                }
                byte => {
                    depth += usize::from(matches!(byte, b'{' | b'['));
                    depth -= usize::from(matches!(byte, b'}' | b']'));
                    self.position += 1;
                }
            }
        }
        Some(())
    }

    /// Skips the object or array that `line`, the last line read, starts. Returns `line` with that value as its token.
    pub fn skip_container(&mut self, line: JsonLine<'a>) -> Option<JsonLine<'a>> {
        self.skip_contents()?;
        self.depth = line.depth;
        let token = self.get_text(ByteRange { start: line.offset, end: self.position })?;
        let has_trailing_comma = self.consume_byte(b',');
        Some(JsonLine { token, has_trailing_comma, ..line })
    }

    fn get_text(&self, range: ByteRange) -> Option<&'a str> {
        str::from_utf8(&self.text[range.start..range.end]).ok()
    }
}

impl<'a> Iterator for JsonTokenizer<'a> {
    type Item = JsonLine<'a>;

    fn next(&mut self) -> Option<JsonLine<'a>> {
        let (key, range) = self.read_key_and_value()?;
        let mut token = self.get_text(range)?;
        if matches!(token, "}" | "]") {
            self.depth = self.depth.saturating_sub(1);
        }
        let depth = self.depth;
        match token {
            "{" if self.consume_byte(b'}') => token = "{}",
            "[" if self.consume_byte(b']') => token = "[]",
            "{" | "[" => self.depth += 1,
            _ => {}
        }
        Some(JsonLine {
            depth,
            key: key.and_then(|key| self.get_text(key)),
            token,
            offset: range.start,
            has_trailing_comma: self.consume_byte(b','),
        })
    }
}

pub fn validate_json(text: &[u8]) -> Result<(), JsonError> {
    let text = str::from_utf8(text).map_err(|_| JsonError::InvalidUtf8)?;
    serde_json::from_str::<IgnoredAny>(text).map(drop).map_err(|error| JsonError::Syntax(error.to_string()))
}

/// Changes only the white space between tokens.
pub fn format_json(text: &str) -> Result<String, JsonError> {
    validate_json(text.as_bytes())?;
    let mut formatted = String::with_capacity(text.len() * 2);
    for line in JsonTokenizer::new(text.as_bytes()) {
        if line.depth > MAX_DEPTH {
            return Err(JsonError::TooDeep);
        }
        formatted.extend(std::iter::repeat_n("  ", line.depth));
        if let Some(key) = line.key {
            formatted.extend([key, ": "]);
        }
        formatted.extend([line.token, if line.has_trailing_comma { ",\n" } else { "\n" }]);
    }
    formatted.pop();
    Ok(formatted)
}

/// Returns the unescaped content of a string token, and any other token unchanged.
pub fn unquote(token: &str) -> Cow<'_, str> {
    match token.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')) {
        Some(content) if !content.contains('\\') => content.into(),
        Some(_) => serde_json::from_str::<String>(token).map_or(token.into(), Cow::Owned),
        None => token.into(),
    }
}

#[derive(Clone, Debug, PartialEq)]
enum PathSegment {
    Key(String),
    Index(usize),
}

/// The path of a field, such as `$.order.items[0]["unit price"]`.
#[derive(Clone, Debug, PartialEq)]
pub struct JsonPath {
    segments: Vec<PathSegment>,
}

impl JsonPath {
    /// Parses the path that `text` starts with, and returns it with the remaining text.
    pub fn parse_prefix(text: &str) -> Result<(Self, &str), JsonPathError> {
        let mut rest = text.strip_prefix('$').ok_or(JsonPathError::MissingRoot)?;
        let mut segments = Vec::new();
        loop {
            if let Some(after_dot) = rest.strip_prefix('.') {
                let is_delimiter = |c: char| c.is_whitespace() || ".[=!<>~".contains(c);
                let name_end = after_dot.find(is_delimiter).unwrap_or(after_dot.len());
                if name_end == 0 {
                    return Err(JsonPathError::MissingName);
                }
                segments.push(PathSegment::Key(after_dot[..name_end].into()));
                rest = &after_dot[name_end..];
            } else if let Some(after_bracket) = rest.strip_prefix('[') {
                let (token, after_token) = split_first_token(after_bracket).ok_or(JsonPathError::MissingSubscript)?;
                segments.push(match token.parse() {
                    Ok(index) => PathSegment::Index(index),
                    Err(_) => PathSegment::Key(unquote(token).into()),
                });
                rest = after_token.strip_prefix(']').ok_or(JsonPathError::MissingClosingBracket)?;
            } else {
                return Ok((Self { segments }, rest));
            }
        }
    }

    /// Returns the source text of the value at this path, and reads no further. Of duplicate keys, the first is used.
    pub fn find_value<'a>(&self, json: &'a [u8]) -> Option<&'a str> {
        let mut tokenizer = JsonTokenizer::new(json);
        let mut value = tokenizer.read_token()?;
        for segment in &self.segments {
            let expected_bracket = match segment {
                PathSegment::Key(_) => b'{',
                PathSegment::Index(_) => b'[',
            };
            if json[value.start] != expected_bracket {
                return None;
            }
            for index in 0.. {
                let (key, member_value) = tokenizer.read_key_and_value()?;
                value = member_value;
                let is_match = match (segment, key) {
                    (_, None) if matches!(json[value.start], b'}' | b']') => return None,
                    (PathSegment::Key(needle), Some(key)) => {
                        let raw_key = &json[key.start + 1..key.end - 1];
                        raw_key == needle.as_bytes()
                            || (raw_key.contains(&b'\\') && unquote(tokenizer.get_text(key)?) == **needle)
                    }
                    (segment, _) => *segment == PathSegment::Index(index),
                };
                if is_match {
                    break;
                }
                if matches!(json[value.start], b'{' | b'[') {
                    tokenizer.skip_contents()?;
                }
                tokenizer.consume_byte(b',');
            }
        }
        if matches!(json[value.start], b'{' | b'[') {
            tokenizer.skip_contents()?;
            value.end = tokenizer.position;
        }
        tokenizer.get_text(value)
    }
}

/// Returns the token that `text` starts with, and the remaining text.
pub fn split_first_token(text: &str) -> Option<(&str, &str)> {
    let ByteRange { start, end } = JsonTokenizer::new(text.as_bytes()).read_token()?;
    Some((text.get(start..end)?, text.get(end..)?))
}

/// Formats a quoted key as `.name`, or as `["name"]` if it has other characters than an identifier.
fn format_key_segment(quoted_key: &str) -> String {
    let name = unquote(quoted_key);
    let is_identifier = !name.is_empty() && name.chars().all(|c| c.is_alphanumeric() || c == '_' || c == '-');
    if is_identifier { format!(".{name}") } else { format!("[{quoted_key}]") }
}

/// Returns the paths of a document's first scalar fields, to suggest as columns.
pub fn list_field_paths(json: &[u8]) -> Vec<String> {
    let mut paths = Vec::new();
    // The path of each open container. It is `None` inside an array, whose items are not suggested.
    let mut parent_paths: Vec<Option<String>> = Vec::new();
    for line in JsonTokenizer::new(json).take(MAX_SCANNED_LINES) {
        parent_paths.truncate(line.depth);
        let path = match (parent_paths.last(), line.key) {
            _ if line.depth == 0 => Some("$".into()),
            (Some(Some(parent_path)), Some(key)) => Some(format!("{parent_path}{}", format_key_segment(key))),
            _ => None,
        };
        if line.is_container_start() {
            parent_paths.push(path);
        } else if line.key.is_some()
            && let Some(path) = path
        {
            paths.push(path);
        }
    }
    paths
}
