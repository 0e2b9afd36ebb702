//! The search language of the message table and of History.
//!
//! Terms are joined by `AND`, which is the default, or by `OR`, and negated by `NOT`:
//!
//! - `timeout`, `"connection reset"`: text in the body, an attribute, the id or the ordering key, in any ASCII case
//! - `attributes.format = "heic"`: Pub/Sub's filter language
//! - `$.order.total > 100`: a JSON field, compared with `=`, `!=`, `<`, `<=`, `>`, `>=` or `~` (contains), or alone
//! - `messageId:42`: the message with exactly this id

use std::cell::RefCell;
use std::cmp::Ordering;

use memchr::memmem::Finder;
use pubscope_model::Message;
use pubscope_model::filter::{Filter, FilterError};

use crate::json::{self, JsonPath};

const MESSAGE_ID_PREFIX: &str = "messageId:";
const MAX_DEPTH: usize = 64;
/// The bit in which the two cases of an ASCII letter differ.
const ASCII_CASE_BIT: u8 = 0x20;

/// Why a search does not parse.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum SearchError {
    /// A term in Pub/Sub's filter language is invalid. The position is relative to the whole search.
    #[error(transparent)]
    InvalidFilter(FilterError),
    /// A term that starts with `$` is not a JSON path.
    #[error("{error_message}")]
    InvalidPath { error_message: String },
    /// A comparison has no right operand.
    #[error("Expected a value after {operator}")]
    MissingValue { operator: &'static str },
    /// `AND`, `OR` or `NOT` lacks an operand.
    #[error("Expected a term beside each AND, OR and NOT. Put such a word in quotes to search for it")]
    MissingTerm,
    /// One expression has both `AND` and `OR`, which have no precedence.
    #[error("Use parentheses to combine OR with other terms")]
    MixedOperators,
    /// An opening parenthesis has no closing one.
    #[error("Expected ). Put a parenthesis in quotes to search for it")]
    UnclosedParenthesis,
    /// The nesting exceeds the parser's recursion limit.
    #[error("Parentheses are nested more than {MAX_DEPTH} deep")]
    NestedTooDeeply,
}

#[derive(Default)]
pub struct Search {
    /// `None` matches every message.
    root: Option<Term>,
    buffer: RefCell<Vec<u8>>,
}

enum Term {
    Attributes(Filter),
    Field(JsonPath, Option<(Operator, String)>),
    MessageId(String),
    Text(Box<TextMatcher>),
    Not(Box<Term>),
    All(Vec<Term>),
    Any(Vec<Term>),
}

#[derive(Clone, Copy, PartialEq)]
enum Operator {
    Equal,
    NotEqual,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
    Contains,
}

/// A symbol precedes those that are a prefix of it.
const OPERATORS: [(&str, Operator); 8] = [
    ("==", Operator::Equal),
    ("!=", Operator::NotEqual),
    ("<=", Operator::LessOrEqual),
    (">=", Operator::GreaterOrEqual),
    ("=", Operator::Equal),
    ("<", Operator::Less),
    (">", Operator::Greater),
    ("~", Operator::Contains),
];

struct TextMatcher {
    needle: String,
    /// Searches case-folded text, and may return false positives. `None` if `needle` has no ASCII letter.
    folded: Option<Finder<'static>>,
    exact: Finder<'static>,
}

/// Copies `text` to `output` with [`ASCII_CASE_BIT`] set in every byte, eight bytes at a time.
fn fold_case(text: &[u8], output: &mut Vec<u8>) {
    output.clear();
    output.extend_from_slice(text);
    let (words, rest) = output.as_chunks_mut::<8>();
    for word in words {
        *word = (u64::from_ne_bytes(*word) | u64::from_ne_bytes([ASCII_CASE_BIT; 8])).to_ne_bytes();
    }
    for byte in rest {
        *byte |= ASCII_CASE_BIT;
    }
}

impl TextMatcher {
    fn new(needle: &str) -> Self {
        let mut folded = Vec::new();
        fold_case(needle.as_bytes(), &mut folded);
        let has_case = needle.bytes().any(|byte| byte.is_ascii_alphabetic());
        let folded = has_case.then(|| Finder::new(&folded).into_owned());
        Self { needle: needle.into(), folded, exact: Finder::new(needle).into_owned() }
    }

    fn matches_bytes(&self, text: &[u8], buffer: &mut Vec<u8>) -> bool {
        let needle = self.needle.as_bytes();
        let Some(folded) = self.folded.as_ref().filter(|_| text.len() >= needle.len()) else {
            return self.exact.find(text).is_some();
        };
        fold_case(text, buffer);
        let mut start = 0;
        while let Some(offset) = folded.find(&buffer[start..]) {
            if text[start + offset..][..needle.len()].eq_ignore_ascii_case(needle) {
                return true;
            }
            start += offset + 1;
        }
        false
    }

    fn matches_message(&self, message: &Message, buffer: &mut Vec<u8>) -> bool {
        let mut contains_needle = |text: &[u8]| self.matches_bytes(text, buffer);
        // The table shows attributes as key=value, so a needle of that form matches too.
        let matches_pair = |key: &str, value: &str| {
            let pair = self.needle.split_once('=');
            pair.is_some_and(|(needle_key, value_prefix)| needle_key == key && value.starts_with(value_prefix))
        };
        contains_needle(&message.data)
            || contains_needle(message.message_id.as_bytes())
            || contains_needle(message.ordering_key.as_bytes())
            || message.attributes.iter().any(|(key, value)| {
                contains_needle(key.as_bytes()) || contains_needle(value.as_bytes()) || matches_pair(key, value)
            })
    }
}

/// Compares two tokens as numbers if both are numbers, without rounding integers, and otherwise as text. The flag is
/// false if exactly one is a number, in which case only equality is meaningful.
fn compare_tokens(left: &str, right: &str) -> (Ordering, bool) {
    let left = json::unquote(left);
    let right = json::unquote(right);
    if let (Ok(left), Ok(right)) = (left.parse::<i128>(), right.parse::<i128>()) {
        return (left.cmp(&right), true);
    }
    match (parse_number(&left), parse_number(&right)) {
        (Some(left), Some(right)) => (left.total_cmp(&right), true),
        (None, None) => (left.cmp(&right), true),
        _ => (left.cmp(&right), false),
    }
}

/// Returns the value of `text` if it is a JSON number.
pub fn parse_number(text: &str) -> Option<f64> {
    if !text.starts_with(|first: char| first == '-' || first.is_ascii_digit()) {
        return None;
    }
    serde_json::from_str(text).ok()
}

fn evaluate_comparison(value: &str, operator: Operator, literal: &str) -> bool {
    let is_ordered_as = |is_expected: fn(Ordering) -> bool| {
        let (order, is_comparable) = if literal.starts_with('"') {
            (json::unquote(value).cmp(&json::unquote(literal)), true)
        } else {
            compare_tokens(value, literal)
        };
        is_expected(order) && (is_comparable || matches!(operator, Operator::Equal | Operator::NotEqual))
    };
    match operator {
        Operator::Equal => is_ordered_as(Ordering::is_eq),
        Operator::NotEqual => is_ordered_as(Ordering::is_ne),
        Operator::Less => is_ordered_as(Ordering::is_lt),
        Operator::LessOrEqual => is_ordered_as(Ordering::is_le),
        Operator::Greater => is_ordered_as(Ordering::is_gt),
        Operator::GreaterOrEqual => is_ordered_as(Ordering::is_ge),
        Operator::Contains => {
            json::unquote(value).to_ascii_lowercase().contains(&json::unquote(literal).to_ascii_lowercase())
        }
    }
}

fn starts_with_filter(text: &str) -> bool {
    let text = text.strip_prefix('-').map_or(text, |negated| negated.trim_start_matches(['(', ' ']));
    ["attributes.", "attributes:", "hasPrefix("].iter().any(|start| text.starts_with(start))
}

fn parse_field_term(text: &str, is_nested: bool) -> Result<(Term, &str), SearchError> {
    if let (word, rest) = split_word(text, is_nested)
        && rest.starts_with(')')
        && let Ok((path, "")) = JsonPath::parse_prefix(word)
    {
        return Ok((Term::Field(path, None), rest));
    }
    let (path, rest) =
        JsonPath::parse_prefix(text).map_err(|error| SearchError::InvalidPath { error_message: error.to_string() })?;
    let after_path = rest.trim_start();
    let Some((symbol, operator)) = OPERATORS.into_iter().find(|(symbol, _)| after_path.starts_with(symbol)) else {
        return Ok((Term::Field(path, None), rest));
    };
    let rest = after_path[symbol.len()..].trim_start();
    let token = if rest.starts_with('"') { json::split_first_token(rest) } else { Some(split_word(rest, is_nested)) };
    let (literal, rest) =
        token.filter(|(literal, _)| !literal.is_empty()).ok_or(SearchError::MissingValue { operator: symbol })?;
    Ok((Term::Field(path, Some((operator, literal.into()))), rest))
}

/// Inside parentheses, a word ends at a closing one.
fn split_word(text: &str, is_nested: bool) -> (&str, &str) {
    let end = text.find(|character: char| character.is_whitespace() || (is_nested && character == ')'));
    text.split_at(end.unwrap_or(text.len()))
}

fn parse_text_term(text: &str, is_nested: bool) -> (Term, &str) {
    // A quote that is part of a word, as in pasted JSON, is searched for like any other character.
    let phrase = text.strip_prefix('"').and_then(|rest| rest.split_once('"'));
    let phrase = phrase.filter(|(_, rest)| split_word(rest, is_nested).0.is_empty());
    let (needle, rest) = phrase.unwrap_or_else(|| split_word(text, is_nested));
    (Term::Text(Box::new(TextMatcher::new(needle))), rest)
}

struct Parser<'a> {
    text: &'a str,
    /// The unparsed suffix of `text`. It never starts with white space.
    rest: &'a str,
}

impl Parser<'_> {
    fn consume_keyword(&mut self, keyword: &str) -> bool {
        let is_word_end = |rest: &&str| rest.chars().next().is_none_or(|next| next.is_whitespace() || next == '(');
        let Some(rest) = self.rest.strip_prefix(keyword).filter(is_word_end) else { return false };
        self.rest = rest.trim_start();
        true
    }

    fn is_at_end(&self, depth: usize) -> bool {
        self.rest.is_empty() || (depth > 0 && self.rest.starts_with(')'))
    }

    fn parse_expression(&mut self, depth: usize) -> Result<Term, SearchError> {
        let mut terms = vec![self.parse_term(depth)?];
        let mut is_disjunction = None;
        while !self.is_at_end(depth) {
            let is_or = self.consume_keyword("OR");
            if !is_or {
                self.consume_keyword("AND");
            }
            if *is_disjunction.get_or_insert(is_or) != is_or {
                return Err(SearchError::MixedOperators);
            }
            terms.push(self.parse_term(depth)?);
        }
        Ok(if is_disjunction == Some(true) { Term::Any(terms) } else { Term::All(terms) })
    }

    fn parse_term(&mut self, depth: usize) -> Result<Term, SearchError> {
        let is_negated = self.consume_keyword("NOT");
        if self.is_at_end(depth) || ["AND", "OR", "NOT"].into_iter().any(|keyword| self.consume_keyword(keyword)) {
            return Err(SearchError::MissingTerm);
        }
        let term = self.parse_atom(depth)?;
        Ok(if is_negated { Term::Not(Box::new(term)) } else { term })
    }

    fn parse_atom(&mut self, depth: usize) -> Result<Term, SearchError> {
        let (term, rest) = if let Some(inner) = self.rest.strip_prefix('(') {
            if depth == MAX_DEPTH {
                return Err(SearchError::NestedTooDeeply);
            }
            self.rest = inner.trim_start();
            let term = self.parse_expression(depth + 1)?;
            (term, self.rest.strip_prefix(')').ok_or(SearchError::UnclosedParenthesis)?)
        } else if starts_with_filter(self.rest) {
            let (filter, rest) = Filter::parse_term(self.rest).map_err(|mut error| {
                error.position += self.text.chars().count() - self.rest.chars().count();
                SearchError::InvalidFilter(error)
            })?;
            (Term::Attributes(filter), rest)
        } else if self.rest.starts_with("$.") || self.rest.starts_with("$[") {
            parse_field_term(self.rest, depth > 0)?
        } else if let Some(after_prefix) = self.rest.strip_prefix(MESSAGE_ID_PREFIX) {
            let (message_id, rest) = split_word(after_prefix, depth > 0);
            (Term::MessageId(message_id.into()), rest)
        } else {
            parse_text_term(self.rest, depth > 0)
        };
        self.rest = rest.trim_start();
        Ok(term)
    }
}

impl Term {
    fn matches(&self, message: &Message, buffer: &mut Vec<u8>) -> bool {
        match self {
            Self::Attributes(filter) => filter.matches(&message.attributes),
            Self::Field(path, condition) => path.find_value(&message.data).is_some_and(|value| {
                condition.as_ref().is_none_or(|(operator, literal)| evaluate_comparison(value, *operator, literal))
            }),
            Self::MessageId(message_id) => message.message_id == *message_id,
            Self::Text(matcher) => matcher.matches_message(message, buffer),
            Self::Not(term) => !term.matches(message, buffer),
            Self::All(terms) => terms.iter().all(|term| term.matches(message, buffer)),
            Self::Any(terms) => terms.iter().any(|term| term.matches(message, buffer)),
        }
    }
}

impl Search {
    pub fn parse(text: &str) -> Result<Self, SearchError> {
        let mut parser = Parser { text: text.trim_end(), rest: text.trim() };
        let root = if parser.rest.is_empty() { None } else { Some(parser.parse_expression(0)?) };
        Ok(Self { root, ..Self::default() })
    }

    /// Returns the substitute for a search that does not parse, so that no action applies to rows by mistake.
    pub fn matching_nothing() -> Self {
        Self { root: Some(Term::Any(Vec::new())), ..Self::default() }
    }

    /// Returns the search text that matches only the message `message_id`.
    pub fn format_id_search(message_id: &str) -> String {
        format!("{MESSAGE_ID_PREFIX}{message_id}")
    }

    pub fn is_empty(&self) -> bool {
        self.root.is_none()
    }

    pub fn matches(&self, message: &Message) -> bool {
        self.root.as_ref().is_none_or(|root| root.matches(message, &mut self.buffer.borrow_mut()))
    }
}
