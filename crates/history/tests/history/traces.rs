use pubscope_broker::AckAction;
use pubscope_inspection::{DeliveryOutcome, MessageOrigin, RecordRedriveRequest, Trace, TraceLink};
use pubscope_model::{Code, Message};
use serde_json::json;

use crate::fixture::*;

fn list_ids(trace: &Trace) -> Vec<&str> {
    trace.messages.iter().map(|recorded| recorded.message.message_id.as_str()).collect()
}

#[test]
fn lineage_joins_a_message_its_dead_letter_and_the_redriven_copy_from_any_of_them() {
    let mut fixture = Fixture::new(LIMIT_BYTES);
    let dead_letter_policy = json!({ "deadLetterTopic": format_topic("dead") });
    fixture.create_subscription("workers", "orders", json!({ "deadLetterPolicy": dead_letter_policy }));
    fixture.publish_messages("orders", vec![Message::new("x")]);
    for _ in 0..5 {
        fixture.pull_and_settle("workers", AckAction::Fail(DeliveryOutcome::Nacked));
    }
    fixture.publish_messages("orders", vec![Message::new("x"), Message::new("x")]);
    fixture.apply_events();
    let subscription = format_subscription("dead");
    let message_ids = vec![("2".into(), "4".into())];
    fixture.recorder.record_redrive(&RecordRedriveRequest { subscription: subscription.clone(), message_ids });
    for message_id in ["1", "2", "4"] {
        let trace = fixture.get_trace(message_id, None).unwrap();
        assert_eq!(trace.link, TraceLink::LineageOnly);
        assert_eq!(list_ids(&trace), ["1", "2", "4"]);
        assert!(trace.messages.iter().all(|recorded| recorded.is_payload_omitted && recorded.message.data.is_empty()));
    }
    let origin = MessageOrigin::Redrive { subscription: subscription.into(), source_message_id: "2".into() };
    assert_eq!(fixture.get_record("4").origin, origin);
    assert_eq!(fixture.get_trace("5", None).unwrap_err().code, Code::NotFound);
}

#[test]
fn shared_ids_are_suggested_and_join_messages_across_topics() {
    let mut fixture = Fixture::new(LIMIT_BYTES);
    let format_context = |span_id: &str| format!("00-{}-{span_id}-01", "ab".repeat(16));
    let order = Message::new(r#"{"eventId":"e1","order":{"id":4711},"total":5}"#);
    let order = order.with_attribute("traceparent", format_context("01")).with_attribute("tenantId", "t");
    fixture.publish_messages("orders", vec![order]);
    fixture.publish_messages("invoices", vec![Message::new(r#"{"eventId":"e2","order":{"id":"4711"},"total":5}"#)]);
    let notification = Message::new("x").with_attribute("googclient_traceparent", format_context("02"));
    fixture.publish_messages("invoices", vec![notification]);
    fixture.publish_messages("orders", vec![Message::new("x").with_attribute("tenantId", "t"); 250]);

    let order_link = TraceLink::JsonField("$.order.id".into());
    let tenant_link = TraceLink::Attribute("tenantId".into());
    let trace = fixture.get_trace("1", None).unwrap();
    let expected_links = [TraceLink::TraceId, order_link.clone(), tenant_link.clone(), TraceLink::LineageOnly];
    assert_eq!(trace.suggested_links, expected_links);
    assert_eq!(list_ids(&trace), ["1", "3"]);
    assert_eq!(list_ids(&fixture.get_trace("1", Some(order_link)).unwrap()), ["1", "2"]);
    assert_eq!(list_ids(&fixture.get_trace("1", Some(TraceLink::JsonField("$.total".into()))).unwrap()), ["1", "2"]);
    let trace = fixture.get_trace("1", Some(tenant_link)).unwrap();
    assert_eq!((trace.messages.len(), trace.omitted_count, list_ids(&trace)[0]), (200, 51, "1"));
    let error = fixture.get_trace("1", Some(TraceLink::JsonField("total".into()))).unwrap_err();
    assert_eq!(error.code, Code::InvalidArgument);
}
