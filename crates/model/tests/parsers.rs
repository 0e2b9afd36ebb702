//! Seeded property tests of the model's parsers.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use pubscope_model::filter::{self, Filter};
use pubscope_model::route::{self, ApiMethod, Route};
use pubscope_model::{Attributes, Message, ResourceKind, SignedDuration, Timestamp, base64};

fn generate_attributes() -> impl Strategy<Value = Attributes> {
    prop::collection::vec(("[a-c]", "[xy]{0,2}"), 0..4).prop_map(Attributes::from_iter)
}

/// Generates a filter and its source text.
fn generate_filter() -> impl Strategy<Value = (Filter, String)> {
    let leaf = ("[a-c]", "[xy]{0,2}", 0..4).prop_map(|(key, value, form)| match form {
        0 => (Filter::Has(key.clone()), format!("attributes:{key}")),
        1 => (Filter::Equals(key.clone(), value.clone()), format!("attributes.{key}=\"{value}\"")),
        2 => (
            Filter::Not(Box::new(Filter::Equals(key.clone(), value.clone()))),
            format!("attributes.{key} != \"{value}\""),
        ),
        _ => (Filter::HasPrefix(key.clone(), value.clone()), format!("hasPrefix(attributes.{key}, \"{value}\")")),
    });
    leaf.prop_recursive(4, 20, 3, |inner| {
        (prop::collection::vec(inner, 2..4), 0..3).prop_map(|(terms, form)| {
            let (mut terms, texts): (Vec<_>, Vec<_>) = terms.into_iter().unzip();
            match form {
                0 => (Filter::All(terms), format!("({})", texts.join(" AND "))),
                1 => (Filter::Any(terms), format!("({})", texts.join(" OR "))),
                _ => (Filter::Not(Box::new(terms.remove(0))), format!("NOT ({})", texts[0])),
            }
        })
    })
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 2_000,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn a_parsed_filter_matches_the_same_attributes_as_its_source(
        (expected, text) in generate_filter(),
        attributes in generate_attributes(),
    ) {
        prop_assert_eq!(Filter::parse(&text)?.matches(&attributes), expected.matches(&attributes));
    }

    #[test]
    fn a_filter_error_position_is_within_the_text(
        text in r#"(attributes|hasPrefix|NOT |AND| OR |[-.:=!(),"\\ é]|x4|u00|7|a){0,14}"#,
    ) {
        prop_assert!(Filter::parse(&text).err().is_none_or(|error| error.position <= text.chars().count()));
    }

    #[test]
    fn any_attribute_can_be_written_as_a_filter(key in ".{0,6}", value in "(?s).{0,6}") {
        prop_assert_eq!(Filter::parse(&filter::format_equals_filter(&key, &value))?, Filter::Equals(key, value));
    }

    #[test]
    fn any_id_round_trips_through_its_url_path(id in "[a-z][-a-z_.~+%0-9]{2,10}") {
        let name = ResourceKind::Topic.format_name("example.com:p", &id);
        let parsed_route = Route::parse("POST", &format!("/v1/{}:publish", route::encode_resource_path(&name)));
        let actual = parsed_route.map(|route| (route.method, route.get_resource_name()));
        prop_assert_eq!(actual, Some((ApiMethod::Publish, name)));
    }

    #[test]
    fn write_json_matches_serde_and_round_trips(
        data in prop::collection::vec(any::<u8>(), 0..40),
        attributes in generate_attributes(),
        ordering_key in "(?s).{0,4}",
        micros in prop::option::of(0..4_000_000_000_000_000_i64),
    ) {
        let publish_time = micros.map(Timestamp::from_micros);
        let message = Message { attributes, ordering_key, publish_time, ..Message::new(data) };
        let mut json = Vec::new();
        message.write_json(&mut json);
        prop_assert_eq!(&json, &serde_json::to_vec(&message)?);
        prop_assert_eq!(base64::decode(&base64::encode_url(&message.data)), Some(message.data.to_vec()));
        prop_assert_eq!(serde_json::from_slice::<Message>(&json)?, message);
    }

    #[test]
    fn a_duration_round_trips_through_text(millis in -1_000_000_000..1_000_000_000_i64) {
        let duration = SignedDuration::from_millis(millis);
        prop_assert_eq!(duration.to_string().parse(), Ok(duration));
    }
}

#[test]
fn a_filter_rejects_mixed_operators_and_excessive_nesting() {
    assert!(
        Filter::parse("attributes:a AND attributes:b OR attributes:c").unwrap_err().message.contains("parentheses")
    );
    assert!(Filter::parse(&"(".repeat(100_000)).unwrap_err().message.contains("nested"));
}

#[test]
fn data_may_be_null_or_escaped_but_only_base64() {
    let parse_data =
        |json: &str| serde_json::from_str::<Message>(&format!(r#"{{"data":{json}}}"#)).ok().map(|message| message.data);
    assert_eq!([parse_data("null"), parse_data(r#""\/w\u003d\u003d""#)], [Some("".into()), Some(vec![255].into())]);
    assert_eq!(
        [parse_data("[1]"), parse_data("1"), parse_data("\"YQ\n\""), parse_data("\"é\"")],
        [None, None, None, None]
    );
}
