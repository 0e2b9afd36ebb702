use pubscope_broker::AckAction;
use pubscope_inspection::{HistoryQuery, OutcomeFilter};
use pubscope_model::{Message, Topic};
use serde_json::json;

use crate::fixture::*;

#[test]
fn a_query_selects_by_project_search_time_and_outcome_newest_first() {
    let mut fixture = Fixture::new(LIMIT_BYTES);
    fixture.create_subscription("workers", "orders", json!({}));
    fixture.publish_messages("orders", vec![Message::new(r#"{"total":5}"#)]);
    fixture.pull_and_settle("workers", AckAction::Ack);
    fixture.publish_messages("invoices", vec![Message::new(r#"{"total":50}"#)]);
    let time = Some(fixture.now);
    fixture.publish_messages("orders", vec![Message::new(r#"{"total":500}"#)]);
    fixture.broker.create_topic(Topic::new("projects/p2/topics/orders")).unwrap();
    fixture.broker.publish("projects/p2/topics/orders", vec![Message::new("x")], fixture.now).unwrap();

    assert_eq!(fixture.query_ids(&build_query("")), ["3", "2", "1"]);
    assert_eq!(fixture.query_ids(&build_query("$.total > 10")), ["3", "2"]);
    assert_eq!(fixture.query_ids(&HistoryQuery { since: time, ..build_query("total") }), ["3", "2"]);
    assert_eq!(fixture.query_ids(&HistoryQuery { until: time, ..build_query("total") }), ["2", "1"]);
    assert_eq!(fixture.query_ids(&HistoryQuery { outcome: Some(OutcomeFilter::Unacked), ..build_query("") }), ["3"]);
    let page = fixture.query_page(&HistoryQuery { limit: 1, ..build_query("") });
    assert_eq!((page.messages.len(), page.counts.all), (1, 3));
}

#[test]
fn a_cached_search_follows_publishes_and_evictions() {
    let mut fixture = Fixture::new(3 * LIMIT_BYTES);
    for round in 0..30 {
        let build_message = |index| Message::new(if index % 7 == 0 { "needle " } else { "filler " }.repeat(200));
        fixture.publish_messages("orders", (0..400).map(build_message).collect());
        if round % 3 == 0 {
            let page = fixture.query_page(&HistoryQuery { limit: 10_000, ..build_query("") });
            let matching = page.messages.into_iter().filter(|recorded| recorded.message.data.starts_with(b"needle"));
            let expected_ids: Vec<_> = matching.map(|recorded| recorded.message.message_id).collect();
            assert_eq!(fixture.query_ids(&HistoryQuery { limit: 10_000, ..build_query("NEEDLE") }), expected_ids);
        }
    }
    assert!(fixture.query_page(&build_query("")).coverage.has_evicted);
}

#[test]
fn a_page_is_limited_in_bytes_and_omits_the_payloads_of_known_messages() {
    let mut fixture = Fixture::new(100_000_000);
    for _ in 0..3 {
        fixture.publish_messages("orders", vec![Message::new(vec![0; 7_000_000])]);
    }
    assert_eq!(fixture.query_ids(&build_query("")), ["3", "2"]);
    let known_messages = vec![("3".into(), fixture.now), ("2".into(), fixture.now)];
    let page = fixture.query_page(&HistoryQuery { known_messages, ..build_query("") });
    let payloads = page.messages.iter().map(|recorded| (recorded.is_payload_omitted, recorded.message.data.len()));
    assert_eq!(payloads.collect::<Vec<_>>(), [(true, 0), (false, 7_000_000), (false, 7_000_000)]);
}
