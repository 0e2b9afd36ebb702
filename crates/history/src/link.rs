//! The values by which the messages of a trace are joined.

use std::borrow::Cow;

use memchr::memmem::Finder;
use pubscope_formats::json::{self, JsonPath};
use pubscope_inspection::TraceLink;
use pubscope_model::{Message, Status};

const TRACE_CONTEXT_KEYS: [&str; 2] = ["traceparent", "googclient_traceparent"];
const TRACE_ID_LENGTH: usize = 32;
const MAX_VALUE_BYTES: usize = 1_024;
/// The last words of names that look like ids, such as `order_id`, `requestUuid` or `order`.
const ID_WORDS: [&str; 14] = [
    "id",
    "uuid",
    "guid",
    "key",
    "ref",
    "reference",
    "number",
    "correlation",
    "order",
    "request",
    "job",
    "session",
    "transaction",
    "trace",
];

/// A link with the value that one message has for it.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct LinkValue {
    pub link: TraceLink,
    /// Set for [`TraceLink::JsonField`].
    path: Option<JsonPath>,
    value: String,
}

fn get_trace_id(message: &Message) -> Option<&str> {
    let is_valid = |id: &&str| id.len() == TRACE_ID_LENGTH && id.bytes().any(|digit| digit != b'0');
    TRACE_CONTEXT_KEYS.iter().find_map(|key| message.attributes.get(key)?.split('-').nth(1).filter(is_valid))
}

fn read_value<'a>(link: &TraceLink, path: Option<&JsonPath>, message: &'a Message) -> Option<Cow<'a, str>> {
    match link {
        TraceLink::LineageOnly => None,
        TraceLink::TraceId => get_trace_id(message).map(Cow::from),
        TraceLink::Attribute(key) => message.attributes.get(key).map(Cow::from),
        TraceLink::JsonField(_) => path?.find_value(&message.data).filter(|token| *token != "null").map(json::unquote),
    }
}

fn parse_path(text: &str) -> Result<JsonPath, Status> {
    match JsonPath::parse_prefix(text) {
        Ok((path, "")) => Ok(path),
        Ok((_, rest)) => Err(Status::invalid_argument(format!("The JSON path is followed by \"{rest:.60}\"."))),
        Err(error) => Err(Status::invalid_argument(error.to_string())),
    }
}

impl LinkValue {
    /// Returns `None` if `message` has no value for `link`, and fails if `link` has an invalid JSON path.
    pub(crate) fn read(link: TraceLink, message: &Message) -> Result<Option<Self>, Status> {
        let path = match &link {
            TraceLink::JsonField(text) => Some(parse_path(text)?),
            _ => None,
        };
        let value = read_value(&link, path.as_ref(), message);
        let value = value.filter(|value| (1..=MAX_VALUE_BYTES).contains(&value.len()));
        Ok(value.map(|value| Self { link, path, value: value.into() }))
    }

    /// Returns a predicate for the messages that have the same value.
    pub(crate) fn build_predicate(self) -> impl Fn(&Message) -> bool + Send + use<> {
        // A substring search rejects most payloads faster than the tokenizer, but would miss an escaped value.
        let is_never_escaped = self.value.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.:".contains(&byte));
        let finder = (self.path.is_some() && is_never_escaped).then(|| Finder::new(&self.value).into_owned());
        move |message| {
            finder.as_ref().is_none_or(|finder| finder.find(&message.data).is_some())
                && read_value(&self.link, self.path.as_ref(), message).is_some_and(|value| value == self.value)
        }
    }
}

pub(crate) fn is_correlation_link(link: &TraceLink) -> bool {
    let (TraceLink::Attribute(name) | TraceLink::JsonField(name)) = link else { return false };
    name.to_ascii_lowercase().contains("correlation")
}

fn is_id_name(name: &str) -> bool {
    let name = name.trim_end_matches(['"', ']']).as_bytes();
    ID_WORDS.iter().any(|word| {
        let Some(word_start) = name.len().checked_sub(word.len()) else { return false };
        let (prefix, suffix) = name.split_at(word_start);
        let is_word_start = |previous: &u8| {
            !previous.is_ascii_alphabetic() || (previous.is_ascii_lowercase() && suffix[0].is_ascii_uppercase())
        };
        suffix.eq_ignore_ascii_case(word.as_bytes()) && prefix.last().is_none_or(is_word_start)
    })
}

/// Returns the trace id, and then the attributes and JSON fields of `message` whose names look like ids.
pub(crate) fn list_candidate_links(message: &Message) -> Vec<LinkValue> {
    let attributes = message.attributes.iter().map(|(key, _)| TraceLink::Attribute(key.into()));
    let fields = json::list_field_paths(&message.data).into_iter().map(TraceLink::JsonField);
    let has_id_name = |link: &TraceLink| {
        is_correlation_link(link)
            || matches!(link, TraceLink::Attribute(name) | TraceLink::JsonField(name) if is_id_name(name))
    };
    let mut links: Vec<TraceLink> = attributes.chain(fields).filter(has_id_name).collect();
    links.sort_by_key(|link| !is_correlation_link(link));
    links.insert(0, TraceLink::TraceId);
    links.into_iter().filter_map(|link| LinkValue::read(link, message).ok()?).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_id_name_ends_with_a_whole_id_word() {
        for name in ["id", "order", "order_id", "orderId", "orderID", "X-Request-Id", "$.order.id", r#"$["job id"]"#] {
            assert!(is_id_name(name), "{name}");
        }
        for name in ["", "paid", "VALID", "border", "$.order.total", "monkey", "größe"] {
            assert!(!is_id_name(name), "{name}");
        }
    }
}
