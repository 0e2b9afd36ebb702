use pubscope_broker::{AckAction, Broker};
use pubscope_history::EventQueue;
use pubscope_inspection::{DeliveryOutcome, HistoryQuery};
use pubscope_model::{Message, Topic};
use serde_json::json;

use crate::fixture::*;

fn build_messages(count: usize, payload_bytes: usize) -> Vec<Message> {
    (0..count).map(|index| Message::new(vec![b'x'; payload_bytes]).with_attribute("index", index.to_string())).collect()
}

#[test]
fn allocated_memory_stays_near_the_limit_after_20_times_as_much_traffic() {
    for payload_bytes in [10, 1_000] {
        let mut recorder = None;
        let allocations = allocation_counter::measure(|| {
            let mut fixture = Fixture::new(LIMIT_BYTES);
            fixture.create_subscription("workers", "orders", json!({}));
            for _ in 0..20 * LIMIT_BYTES / (100 * (payload_bytes + 500)) {
                fixture.publish_messages("orders", build_messages(100, payload_bytes));
                fixture.pull_and_settle("workers", AckAction::Fail(DeliveryOutcome::Nacked));
                fixture.pull_and_settle("workers", AckAction::Ack);
                assert!(fixture.query_page(&build_query("")).coverage.used_bytes <= LIMIT_BYTES as u64);
            }
            recorder = Some(fixture.recorder);
        });
        let allocated_bytes = allocations.bytes_current as usize;
        assert!((LIMIT_BYTES * 7 / 10..=LIMIT_BYTES).contains(&allocated_bytes), "{allocated_bytes} bytes");
    }
}

#[test]
fn a_busy_topic_evicts_its_own_oldest_messages_and_none_of_a_quiet_topic() {
    let mut fixture = Fixture::new(LIMIT_BYTES);
    fixture.publish_messages("invoices", build_messages(50, 1_000));
    for _ in 0..100 {
        fixture.publish_messages("orders", build_messages(100, 1_000));
    }
    let mut query_topic =
        |id| fixture.query_page(&HistoryQuery { topic: Some(format_topic(id)), limit: 10_000, ..build_query("") });
    let quiet = query_topic("invoices");
    assert_eq!((quiet.coverage.message_count, quiet.coverage.has_evicted), (50, false));
    let busy = query_topic("orders");
    assert!(busy.coverage.has_evicted);
    assert!(busy.coverage.complete_since > quiet.coverage.complete_since);
    let numbers = busy.messages.iter().map(|recorded| recorded.message.message_id.parse::<u64>().unwrap());
    assert!(numbers.eq((10_051 - busy.coverage.message_count..=10_050).rev()));
    assert!(busy.messages.last().unwrap().message.get_publish_time() >= busy.coverage.complete_since);
}

#[test]
fn changes_to_an_evicted_message_are_ignored() {
    let mut fixture = Fixture::new(LIMIT_BYTES);
    fixture.create_subscription("workers", "orders", json!({}));
    fixture.publish_messages("orders", build_messages(1, LIMIT_BYTES));
    let message_id = fixture.publish_messages("orders", build_messages(1, 10));
    fixture.pull_and_settle("workers", AckAction::Ack);
    assert_eq!(fixture.query_ids(&build_query("")), [message_id.as_str()]);
    assert_eq!(fixture.get_record(&message_id).subscriptions[0].delivery_count, 1);
}

#[test]
fn the_history_does_not_count_against_the_memory_limit_of_the_broker() {
    let mut fixture = Fixture::new(LIMIT_BYTES);
    fixture.publish_messages("orders", build_messages(100, 1_000));
    assert_eq!(fixture.query_page(&build_query("")).counts.all, 100);
    assert_eq!(fixture.broker.get_memory_bytes(), 0);
}

#[test]
fn a_broker_without_history_emits_no_event() {
    let mut fixture = Fixture { broker: Broker::default(), ..Fixture::new(0) };
    fixture.broker.create_topic(Topic::new(format_topic("orders"))).unwrap();
    fixture.create_subscription("workers", "orders", json!({}));
    fixture.publish_messages("orders", build_messages(1, 10));
    fixture.pull_and_settle("workers", AckAction::Ack);
    fixture.broker.reset();
    assert!(fixture.broker.take_history_events().is_empty());
}

#[test]
fn a_full_event_queue_discards_messages_and_the_coverage_reports_it() {
    let mut fixture = Fixture::new(LIMIT_BYTES);
    let mut queue = EventQueue::new(10_000);
    let recorded_id = fixture.publish_messages("orders", build_messages(1, 10_000));
    fixture.publish_messages("orders", build_messages(1, 10));
    queue.push_events(fixture.broker.take_history_events(), fixture.now);
    fixture.recorder.apply_queued_events(queue.take_events());
    assert_eq!(fixture.query_ids(&build_query("")), [recorded_id]);
    assert_eq!(fixture.query_page(&build_query("")).coverage.complete_since, fixture.now);

    fixture.create_subscription("workers", "orders", json!({}));
    for _ in 0..200 {
        fixture.publish_messages("invoices", build_messages(1, 10));
    }
    queue.push_events(fixture.broker.take_history_events(), fixture.now);
    fixture.recorder.apply_queued_events(queue.take_events());
    let coverage = fixture.query_page(&build_query("")).coverage;
    assert_eq!((coverage.message_count, coverage.complete_since), (0, fixture.now));
    let message_id = fixture.publish_messages("orders", build_messages(1, 10));
    assert_eq!(fixture.get_record(&message_id).subscriptions.len(), 1);
}
