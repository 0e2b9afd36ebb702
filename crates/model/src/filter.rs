//! Pub/Sub's filter language, which selects messages by their attributes.

use crate::Attributes;

/// The maximum nesting of parentheses, which bounds the parser's recursion.
const MAX_DEPTH: usize = 64;

/// A parsed filter expression.
///
/// ```
/// use pubscope_model::Message;
/// use pubscope_model::filter::Filter;
///
/// let filter = Filter::parse(r#"attributes.format = "heic" AND NOT attributes:retried"#)?;
/// let message = Message::new("").with_attribute("format", "heic");
/// assert!(filter.matches(&message.attributes));
/// assert!(!filter.matches(&message.with_attribute("retried", "1").attributes));
/// # Ok::<(), pubscope_model::filter::FilterError>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Filter {
    /// `attributes:KEY`: the attribute exists.
    Has(String),
    /// `attributes.KEY = "VALUE"`: the attribute has this value.
    Equals(String, String),
    /// `hasPrefix(attributes.KEY, "PREFIX")`: the attribute's value starts with this prefix.
    HasPrefix(String, String),
    /// `NOT`, `-` or `!=`: the operand does not match.
    Not(Box<Filter>),
    /// `AND`: every operand matches.
    All(Vec<Filter>),
    /// `OR`: at least one operand matches.
    Any(Vec<Filter>),
}

/// A syntax error in a filter.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message} at character {}", position + 1)]
pub struct FilterError {
    /// The zero-based offset of the error, in characters.
    pub position: usize,
    /// A description of the error, such as `Expected a comma`.
    pub message: &'static str,
}

impl Filter {
    /// Parses a complete filter. A blank one matches every message.
    ///
    /// # Errors
    /// The first syntax error in `text`.
    pub fn parse(text: &str) -> Result<Self, FilterError> {
        let mut parser = Parser { text, rest: text.trim_start() };
        if parser.rest.is_empty() {
            return Ok(Self::All(Vec::new()));
        }
        let filter = parser.parse_expression(0)?;
        if parser.rest.is_empty() { Ok(filter) } else { parser.fail("Expected AND, OR or the end") }
    }

    /// Parses the first term of `text`, and returns it with the remaining text, so that a search can combine it with
    /// terms of other kinds.
    ///
    /// # Errors
    /// If `text` does not start with a valid term.
    pub fn parse_term(text: &str) -> Result<(Self, &str), FilterError> {
        let mut parser = Parser { text, rest: text.trim_start() };
        let filter = parser.parse_term(0)?;
        Ok((filter, parser.rest))
    }

    /// Returns whether a message with these `attributes` passes the filter.
    pub fn matches(&self, attributes: &Attributes) -> bool {
        match self {
            Self::Has(key) => attributes.get(key).is_some(),
            Self::Equals(key, value) => attributes.get(key) == Some(value),
            Self::HasPrefix(key, prefix) => attributes.get(key).is_some_and(|value| value.starts_with(prefix)),
            Self::Not(filter) => !filter.matches(attributes),
            Self::All(filters) => filters.iter().all(|filter| filter.matches(attributes)),
            Self::Any(filters) => filters.iter().any(|filter| filter.matches(attributes)),
        }
    }
}

/// Returns the text of the filter `attributes.KEY = "VALUE"`, with `key` and `value` quoted and escaped as needed.
pub fn format_equals_filter(key: &str, value: &str) -> String {
    format!("attributes.{} = {}", format_filter_key(key), format_filter_string(value))
}

/// Returns an attribute's key as it is written in a filter, quoted if needed.
pub fn format_filter_key(key: &str) -> String {
    if !key.is_empty() && key.chars().all(is_key_char) { key.into() } else { format_filter_string(key) }
}

/// Returns `text` as a string literal of the filter language.
pub fn format_filter_string(text: &str) -> String {
    format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n"))
}

struct Parser<'a> {
    text: &'a str,
    /// The unparsed suffix of `text`. Between tokens it has no leading whitespace.
    rest: &'a str,
}

fn is_key_char(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '-' || c == '_'
}

impl Parser<'_> {
    fn fail<T>(&self, message: &'static str) -> Result<T, FilterError> {
        let parsed_text = &self.text[..self.text.len() - self.rest.len()];
        Err(FilterError { position: parsed_text.chars().count(), message })
    }

    fn consume_token(&mut self, token: &str) -> bool {
        let Some(rest) = self.rest.strip_prefix(token) else { return false };
        self.rest = rest.trim_start();
        true
    }

    fn consume_keyword(&mut self, word: &str) -> bool {
        self.rest.strip_prefix(word).is_some_and(|rest| !rest.starts_with(is_key_char)) && self.consume_token(word)
    }

    fn expect_token(&mut self, token: &str, message: &'static str) -> Result<(), FilterError> {
        if self.consume_token(token) { Ok(()) } else { self.fail(message) }
    }

    fn parse_expression(&mut self, depth: usize) -> Result<Filter, FilterError> {
        let first = self.parse_term(depth)?;
        let (operator, other_operator) = if self.rest.starts_with("OR") { ("OR", "AND") } else { ("AND", "OR") };
        let mut terms = vec![first];
        while self.consume_keyword(operator) {
            terms.push(self.parse_term(depth)?);
        }
        if self.rest.starts_with(other_operator) {
            return self.fail("Use parentheses to mix AND with OR");
        }
        Ok(match (terms.len(), operator) {
            (1, _) => terms.swap_remove(0),
            (_, "OR") => Filter::Any(terms),
            _ => Filter::All(terms),
        })
    }

    fn parse_term(&mut self, depth: usize) -> Result<Filter, FilterError> {
        let is_negated = self.consume_keyword("NOT") || self.consume_token("-");
        let atom = self.parse_atom(depth)?;
        Ok(if is_negated { Filter::Not(Box::new(atom)) } else { atom })
    }

    fn parse_atom(&mut self, depth: usize) -> Result<Filter, FilterError> {
        if depth > MAX_DEPTH {
            return self.fail("Parentheses are nested more than 64 deep");
        }
        if self.consume_token("(") {
            let inner = self.parse_expression(depth + 1)?;
            self.expect_token(")", "Expected )")?;
            return Ok(inner);
        }
        if self.consume_keyword("hasPrefix") {
            self.expect_token("(", "Expected (")?;
            self.expect_token("attributes.", "Expected attributes.KEY")?;
            let key = self.parse_key()?;
            self.expect_token(",", "Expected a comma")?;
            let prefix = self.parse_string()?;
            self.expect_token(")", "Expected )")?;
            return Ok(Filter::HasPrefix(key, prefix));
        }
        self.expect_token("attributes", "Expected attributes.KEY, attributes:KEY or hasPrefix(")?;
        if self.consume_token(":") {
            return Ok(Filter::Has(self.parse_key()?));
        }
        self.expect_token(".", "Expected . or : after attributes")?;
        let key = self.parse_key()?;
        if self.consume_token("!=") {
            return Ok(Filter::Not(Box::new(Filter::Equals(key, self.parse_string()?))));
        }
        self.expect_token("=", "Expected = or !=")?;
        Ok(Filter::Equals(key, self.parse_string()?))
    }

    fn parse_key(&mut self) -> Result<String, FilterError> {
        if self.rest.starts_with('"') {
            return self.parse_string();
        }
        let key_length = self.rest.find(|c| !is_key_char(c)).unwrap_or(self.rest.len());
        let (key, rest) = self.rest.split_at(key_length);
        if key.is_empty() {
            return self.fail("Expected an attribute's key");
        }
        self.rest = rest.trim_start();
        Ok(key.into())
    }

    fn parse_string(&mut self) -> Result<String, FilterError> {
        if !self.rest.starts_with('"') {
            return self.fail("Expected a value in double quotes");
        }
        self.next_char();
        let mut value = String::new();
        loop {
            match self.next_char() {
                Some('"') => break,
                Some('\\') => match self.parse_escape() {
                    Some(escaped) => value.push(escaped),
                    None => return self.fail("Unknown escape"),
                },
                Some(c) => value.push(c),
                None => return self.fail("Expected a closing quote"),
            }
        }
        self.rest = self.rest.trim_start();
        Ok(value)
    }

    fn next_char(&mut self) -> Option<char> {
        let mut chars = self.rest.chars();
        let next = chars.next();
        self.rest = chars.as_str();
        next
    }

    /// Parses the escape sequence that follows a backslash.
    fn parse_escape(&mut self) -> Option<char> {
        let (digit_count, radix) = if self.rest.starts_with(|c: char| c.is_digit(8)) {
            (3, 8)
        } else {
            match self.next_char()? {
                'x' | 'X' => (2, 16),
                'u' => (4, 16),
                'U' => (8, 16),
                c @ ('\\' | '"' | '\'' | '`' | '?') => return Some(c),
                'a' => return Some('\x07'),
                'b' => return Some('\x08'),
                'f' => return Some('\x0c'),
                'n' => return Some('\n'),
                'r' => return Some('\r'),
                't' => return Some('\t'),
                'v' => return Some('\x0b'),
                _ => return None,
            }
        };
        let (number, rest) = self.rest.split_at_checked(digit_count)?;
        self.rest = rest;
        char::from_u32(u32::from_str_radix(number, radix).ok()?)
    }
}
