//! Text from input fields, and the views of a payload.

use std::collections::BTreeSet;

use pubscope_client::push;
use pubscope_dashboard_core::draft::Draft;
use pubscope_dashboard_core::messages::{Column, Search};
use pubscope_formats::fields::get_form_fields;
use pubscope_formats::json::{self, JsonPath};
use pubscope_formats::payload::{self, PayloadView};
use pubscope_model::filter::{self, Filter};
use pubscope_model::route::{self, Route};
use pubscope_model::{Message, RawJsonObject, ResourceKind, SignedDuration, Status, Timestamp};
use serde_json::Value;

use crate::split_first_line;

pub fn fuzz_filter(input: &[u8]) {
    let (text, rest) = split_first_line(input);
    let value = String::from_utf8_lossy(rest).into_owned();
    match Filter::parse(&text) {
        Ok(filter) => {
            filter.matches(&Message::new("").with_attribute("a", &value).attributes);
        }
        Err(error) => assert!(error.position <= text.chars().count()),
    }
    assert_eq!(Filter::parse(&filter::format_equals_filter(&text, &value)), Ok(Filter::Equals(text, value)));
}

pub fn fuzz_search(input: &[u8]) {
    let (query, body) = split_first_line(input);
    let message = Message::new(body.to_vec()).with_attribute("a", "b");
    let is_match = Search::parse(&query).is_ok_and(|search| search.matches(&message));
    if !query.is_empty() && query.bytes().all(|byte| byte.is_ascii_alphanumeric()) {
        let contains_query =
            |text: &[u8]| text.windows(query.len()).any(|part| part.eq_ignore_ascii_case(query.as_bytes()));
        assert_eq!(is_match, contains_query(body) || contains_query(b"a") || contains_query(b"b"));
    }
    if let Ok(column) = Column::parse(&query) {
        assert!(column.get_expression().is_none_or(|source| Column::parse(&source) == Ok(column)));
    }
}

/// Uses serde_json as the reference implementation.
pub fn fuzz_json(input: &[u8]) {
    let message = Message::new(input.to_vec()).with_attribute("content-type", "application/cloudevents+json");
    // These must not panic.
    payload::format_preview(input);
    payload::get_json_error(input);
    payload::build_tree(input, &BTreeSet::from([0]), 1);
    payload::get_cloud_event_fields(&message);
    payload::list_claim_check_links(&message);
    let (view, _) = PayloadView::detect_view(input);
    view.format_payload(input, 1);

    assert_eq!(Draft::from(&message).build_unvalidated_message(0), Ok(message));
    let paths = json::list_field_paths(input);
    let Ok(value) = serde_json::from_slice::<Value>(input) else { return };
    let parse_json = |json: &str| serde_json::from_str::<Value>(json).expect("it is JSON");
    if let Ok(formatted) = json::format_json(str::from_utf8(input).expect("JSON is text")) {
        assert_eq!(parse_json(&formatted), value);
    }
    for path in paths {
        let (parsed, rest) = JsonPath::parse_prefix(&path).expect("a suggested path parses");
        assert_eq!(rest, "");
        // With duplicate keys, a path may exist only under a later one, which `find` ignores.
        if let Some(field_json) = parsed.find_value(input) {
            parse_json(field_json);
        }
    }
    if value.is_object() {
        assert_eq!(parse_json(&RawJsonObject::parse(input).expect("an object is a document").to_string()), value);
    }
}

/// Times, durations, settings, routes, error responses and pushes.
pub fn fuzz_values(input: &[u8]) {
    let (text, body) = split_first_line(input);
    if let Ok(time) = text.parse::<Timestamp>() {
        assert_eq!(time.to_string().parse(), Ok(time));
    }
    if let Ok(duration) = text.parse::<SignedDuration>() {
        assert_eq!(duration.to_string().parse(), Ok(duration));
    }
    for field in [ResourceKind::Topic, ResourceKind::Subscription].into_iter().flat_map(get_form_fields) {
        if let Ok(Some(value)) = field.parse(&text) {
            let formatted = field.format_value(&value);
            assert!(
                formatted.is_empty() || field.parse(&formatted) == Ok(Some(value)),
                "{} as {formatted}",
                field.path
            );
        }
    }
    assert_eq!(route::percent_decode(&route::percent_encode(&text)), text);
    if let Some((method, path)) = text.split_once(' ')
        && let Some(route) = Route::parse(method, path)
    {
        route.get_resource_name();
    }
    assert!(!Status::from_response(400, body).message.is_empty());
    let _ = push::parse(&[text.split_once(": ").unwrap_or_default()], body);
}
