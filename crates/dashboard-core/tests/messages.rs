//! Searching, the table, and JSON read in place.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use pubscope_dashboard_core::messages::{Column, ColumnError, MessageTable, Search, SearchError};
use pubscope_formats::json::{self, JsonPath};
use pubscope_formats::payload;
use pubscope_inspection::MAX_ROWS;
use pubscope_model::Message;
use serde_json::Value;

fn create_message(id: usize, body: String) -> Message {
    Message { message_id: id.to_string(), ..Message::new(body) }
}

#[test]
fn each_kind_of_term_matches() {
    let body = r#"{"id":9007199254740993,"note":"Connection RESET","items":[{"unit price":1.10}],"n\u0061me":null}"#;
    let message = create_message(77, body.into()).with_attribute("format", "heic");
    let matches = |search: &str| Search::parse(search).unwrap().matches(&message);
    let matching = [
        "",
        "reset connection",
        "\"connection reset\"",
        "HEIC",
        "format=heic",
        "77",
        "\"note\":\"conn",
        "$.id = 9007199254740993",
        "$.items[0][\"unit price\"] >= 1.1",
        "$.note ~ reset",
        "$.name",
        "$.name = null",
        "attributes:format AND $.id > 5 reset",
        "attributes.format = \"png\" OR attributes.format = \"heic\"",
    ];
    let non_matching = [
        "\"reset connection\"",
        "$.id = 9007199254740992",
        "$.note > 3",
        "$.items[1]",
        "$.missing != 1",
        "NOT attributes:format",
        "[\"id",
    ];
    assert_eq!(matching.into_iter().find(|search| !matches(search)), None);
    assert_eq!(non_matching.into_iter().find(|search| matches(search)), None);
}

#[test]
fn a_quoted_value_is_text_and_operators_apply_to_every_term() {
    let message = create_message(1, r#"{"zip":"1234","count":1234,"error":"connection reset"}"#.into());
    let matches = |search: &str| Search::parse(search).unwrap().matches(&message);
    let matching = [
        r#"$.zip = "1234""#,
        "$.count = 1234.0",
        "timeout OR reset",
        "NOT timeout",
        "(timeout OR $.count > 5) AND reset",
    ];
    let non_matching =
        [r#"$.zip = "01234""#, "timeout AND reset", "NOT reset", "NOT (timeout OR reset)", r#""timeout OR reset""#];
    assert_eq!(matching.into_iter().find(|search| !matches(search)), None);
    assert_eq!(non_matching.into_iter().find(|search| matches(search)), None);
    let invalid = ["timeout OR", "OR reset", "reset AND AND timeout", "NOT", "attributes.a = "];
    assert_eq!(invalid.into_iter().find(|search| Search::parse(search).is_ok()), None);
}

#[test]
fn parse_errors_identify_their_cause() {
    let get_error = |search: &str| Search::parse(search).err();
    assert_eq!(get_error("$.a >="), Some(SearchError::MissingValue { operator: ">=" }));
    assert_eq!(get_error("a OR"), Some(SearchError::MissingTerm));
    assert_eq!(get_error("a OR b c"), Some(SearchError::MixedOperators));
    assert_eq!(get_error("(a"), Some(SearchError::UnclosedParenthesis));
    assert_eq!(get_error(&"(".repeat(65)), Some(SearchError::NestedTooDeeply));
    assert_eq!(Column::parse(" "), Err(ColumnError::Empty));
}

#[test]
fn a_full_store_evicts_its_oldest_rows_and_counts_them() {
    let mut table = MessageTable::default();
    for id in 0..MAX_ROWS + 20_000 {
        table.store.upsert_row_evicting_oldest(create_message(id, "x".into()).into());
    }
    table.select_all(true);
    assert_eq!((table.len(), table.get_selected_count(), table.store.evicted_count), (MAX_ROWS, MAX_ROWS, 20_000));
    assert_eq!(table.iter_matching().next().unwrap().message.message_id, "20000");
}

fn generate_documents() -> impl Strategy<Value = Value> {
    let scalar = prop_oneof![
        Just(Value::Null),
        any::<i64>().prop_map(Value::from),
        r#"[a"\\{\]é,: ]{0,4}"#.prop_map(Value::from)
    ];
    scalar.prop_recursive(4, 30, 4, |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..4).prop_map(Value::from),
            prop::collection::vec(("[ab]", inner), 0..3).prop_map(Value::from_iter)
        ]
    })
}

fn create_proptest_config() -> ProptestConfig {
    ProptestConfig { cases: 1_500, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() }
}

proptest! {
    #![proptest_config(create_proptest_config())]

    #[test]
    fn formatting_and_lookup_agree_with_serde(
        document in generate_documents(),
        segments in prop::collection::vec("[ab01]", 0..4),
    ) {
        let pretty = json::format_json(&document.to_string()).unwrap();
        prop_assert_eq!(&pretty, &serde_json::to_string_pretty(&document)?);
        let mut expression = String::from("$");
        let mut pointer = String::new();
        for segment in &segments {
            let is_index = segment.parse::<usize>().is_ok();
            expression += &if is_index { format!("[{segment}]") } else { format!(".{segment}") };
            pointer += &format!("/{segment}");
        }
        let (path, _) = JsonPath::parse_prefix(&expression).unwrap();
        let actual = path.find_value(pretty.as_bytes()).map(serde_json::from_str::<Value>).transpose()?;
        prop_assert_eq!(actual.as_ref(), document.pointer(&pointer));
    }

    #[test]
    fn a_further_term_only_narrows_any_search(
        search in r#"(\$\.a|\$\[|attributes|[\]"=<~ (é1a\\]){0,8}"#,
        body in r#"("a":|[\[\]{}",:\\ é1]){0,14}"#,
    ) {
        let message = Message::new(body);
        let evaluate = |text: &str| Search::parse(text).ok().map(|search| search.matches(&message));
        // No body has a "z".
        prop_assert_eq!(evaluate(&format!("NOT z {search}")), evaluate(&search));
        prop_assert_eq!(evaluate(&format!("z {search}")), evaluate(&search).map(|_| false));
        prop_assert!(payload::build_tree(&message.data, &[0].into(), 1).0.len() <= message.data.len());
    }

    #[test]
    fn text_search_is_a_search_in_any_ascii_case(body in "[aAbB@`é]{0,40}", needle in "[aAbB@`é]{1,3}") {
        let expected = body.to_ascii_lowercase().contains(&needle.to_ascii_lowercase());
        prop_assert_eq!(Search::parse(&needle).unwrap().matches(&Message::new(body)), expected);
    }

    #[test]
    fn rows_that_arrive_in_parts_are_searched_and_sorted_as_a_whole(
        parts in prop::collection::vec(prop::collection::vec(0..50_u32, 0..20), 0..6),
    ) {
        let mut table = MessageTable::default();
        let column = Column::parse("$.n").unwrap();
        table.set_search(Search::parse("$.n >= 10").unwrap());
        table.cycle_sort(&column);
        for part in &parts {
            for value in part {
                let message = create_message(table.store.len(), format!("{{\"n\":{value}}}"));
                table.store.upsert_row(message.into());
            }
            table.scan_rows(|| true);
        }
        while !table.scan_rows(|| true) {}
        let mut expected: Vec<u32> = parts.concat().into_iter().filter(|value| *value >= 10).collect();
        expected.sort();
        let cells = table.iter_matching().map(|row| column.format_cell(row).unwrap());
        let actual: Vec<u32> = cells.map(|cell| cell.parse().unwrap()).collect();
        prop_assert_eq!(actual, expected);
    }
}
