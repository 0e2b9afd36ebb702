use pubscope_inspection::DeliveryOutcome::{Acked, Leased, Nacked, PushFailed};
use pubscope_inspection::{DeliveryAttempt, MessageOrigin, MessageRecord, RecordedAttempt, TraceLink};
use pubscope_model::Message;

use super::*;

fn create_time(millis: i64) -> Timestamp {
    Timestamp::from_millis(1_700_000_000_000 + millis)
}

fn create_attempt(number: u32, consumer: &str, millis: (i64, i64), outcome: DeliveryOutcome) -> RecordedAttempt {
    let (start_time, end_time) = (create_time(millis.0), create_time(millis.1));
    let push_response = match outcome {
        PushFailed(status) => Some(PushResponse { status, excerpt: "TypeError\n".into() }),
        _ => None,
    };
    let delivery = DeliveryAttempt { number, start_time, end_time, consumer: consumer.into(), outcome };
    RecordedAttempt { delivery, client_name: consumer.into(), push_response }
}

fn create_record(id: &str, state: MessageState, attempts: Vec<RecordedAttempt>) -> SubscriptionRecord {
    let subscription = format!("projects/shop/subscriptions/{id}").into();
    SubscriptionRecord { subscription, state, delivery_count: attempts.len() as u32, attempts }
}

fn create_acked_record(id: &str, consumer: &str, millis: (i64, i64)) -> SubscriptionRecord {
    let attempt = create_attempt(1, consumer, millis, Acked);
    create_record(id, MessageState::Acked { time: create_time(millis.1) }, vec![attempt])
}

/// The message's id is `publish_millis`.
fn create_message(
    topic: &str,
    publish_millis: i64,
    service: &str,
    records: Vec<SubscriptionRecord>,
) -> RecordedMessage {
    let publish_time = Some(create_time(publish_millis));
    let message = Message { message_id: publish_millis.to_string(), publish_time, ..Message::default() };
    let record = MessageRecord {
        topic: format!("projects/shop/topics/{topic}").into(),
        origin: MessageOrigin::Published { service: service.into() },
        subscriptions: records,
        late_subscriptions: Vec::new(),
    };
    RecordedMessage { message, is_payload_omitted: true, record }
}

fn create_trace(messages: Vec<RecordedMessage>) -> Trace {
    Trace { link: TraceLink::TraceId, suggested_links: vec![TraceLink::LineageOnly], messages, omitted_count: 0 }
}

fn build_waterfall(messages: Vec<RecordedMessage>, now_millis: i64) -> Waterfall {
    Waterfall::new(&create_trace(messages), create_time(now_millis))
}

fn format_rows(waterfall: &Waterfall) -> Vec<String> {
    waterfall.rows.iter().map(|row| format!("{}{}: {}", " ".repeat(row.depth), row.label, row.result)).collect()
}

fn get_percentages(span: Option<AxisSpan>) -> Option<[u32; 2]> {
    span.map(|span| [span.start, span.end].map(|fraction| (fraction * 100.0).round() as u32))
}

fn create_pipeline_messages() -> Vec<RecordedMessage> {
    let attributes = vec![("country".into(), Some("FR".into())), ("vip".into(), None)];
    let audit = create_record("audit", MessageState::Filtered { condition: String::new(), attributes }, Vec::new());
    let order =
        create_message("orders", 0, "order.py", vec![create_acked_record("payment", "pay.js", (40, 345)), audit]);
    let attempts = vec![
        create_attempt(1, "push", (400, 441), PushFailed(None)),
        create_attempt(2, "push", (3_200, 3_600), PushFailed(Some(500))),
    ];
    let state = MessageState::DeadLettered { time: create_time(3_600), dead_letter_message_id: "3600".into() };
    let shipping = create_record("shipping", state, attempts);
    let mut dead_letter =
        create_message("dead", 3_600, "", vec![create_record("inbox", MessageState::Unacked, vec![])]);
    dead_letter.record.origin =
        MessageOrigin::DeadLetter { subscription: shipping.subscription.clone(), source_message_id: "300".into() };
    vec![order, create_message("payments", 300, "pay.js", vec![shipping]), dead_letter]
}

#[test]
fn messages_are_nested_under_the_delivery_that_caused_them() {
    let waterfall = build_waterfall(create_pipeline_messages(), 123_600);
    let expected_rows = [
        "orders: published",
        " payment: acked after 305 ms",
        "  payments: published",
        "   shipping · 1: no response after 41 ms",
        "   shipping · 2: HTTP 500, dead-lettered",
        "    dead: forwarded",
        "     inbox: unacked, 2 min",
        " audit: filtered: country is \"FR\", vip is not set",
    ];
    assert_eq!(format_rows(&waterfall), expected_rows);
    let tones: Vec<Tone> = waterfall.rows.iter().map(|row| row.tone).collect();
    assert_eq!(tones[..5], [Tone::Neutral, Tone::Success, Tone::Neutral, Tone::Warning, Tone::Failure]);
    assert_eq!(waterfall.rows[4].push_response.as_ref().map(format_push_response).unwrap(), "HTTP 500: TypeError");
    assert_eq!(waterfall.format_omission(), None);
}

#[test]
fn a_waiting_message_does_not_extend_the_axis() {
    let waterfall = build_waterfall(create_pipeline_messages(), 123_600);
    assert_eq!(waterfall.format_summary(), "3 messages · 3.6 s");
    let tick_labels: Vec<&str> = waterfall.ticks.iter().map(|tick| tick.label.as_str()).collect();
    assert_eq!(tick_labels, ["0", "1 s", "2 s", "3 s"]);
    assert_eq!(get_percentages(waterfall.rows[4].wait), Some([11, 80]));
    assert_eq!(get_percentages(waterfall.rows[4].bar), Some([80, 90]));
    assert_eq!(get_percentages(waterfall.rows[6].wait), Some([90, 100]));
    assert_eq!((waterfall.rows[7].wait, waterfall.rows[7].bar), (None, None));
}

#[test]
fn a_lease_lasts_until_now_or_until_the_message_is_purged() {
    let build_leased = |state, now_millis| {
        let record = create_record("payment", state, vec![create_attempt(1, "pay.js", (10, 10), Leased)]);
        build_waterfall(vec![create_message("orders", 0, "order.py", vec![record])], now_millis)
    };
    let leased = build_leased(MessageState::Unacked, 4_010);
    assert_eq!((leased.rows[1].result.as_str(), leased.duration.as_millis()), ("leased, 4 s", 4_010));
    let purged = build_leased(MessageState::Purged { time: create_time(50) }, 4_010);
    assert_eq!((purged.rows[1].result.as_str(), purged.duration.as_millis()), ("leased, purged by a seek", 50));
    let with_slow_clock = build_leased(MessageState::Unacked, -500);
    assert_eq!(get_percentages(with_slow_clock.rows[1].bar), Some([90, 100]));
}

#[test]
fn another_service_or_a_publish_after_the_ack_is_not_nested() {
    let messages = vec![
        create_message("orders", 0, "order.py", vec![create_acked_record("payment", "pay.js", (10, 50))]),
        create_message("logs", 20, "log.js", Vec::new()),
        create_message("receipts", 51, "pay.js", Vec::new()),
    ];
    let depths: Vec<usize> = build_waterfall(messages, 60).rows.iter().map(|row| row.depth).collect();
    assert_eq!(depths, [0, 1, 0, 0]);
}

#[test]
fn a_publish_during_two_deliveries_is_nested_under_neither() {
    let create_image =
        |millis| create_message("images", millis, "web", vec![create_acked_record("resize", "resize.py", (10, 90))]);
    let messages = vec![create_image(1), create_image(2), create_message("done", 50, "resize.py", Vec::new())];
    assert_eq!(build_waterfall(messages, 100).rows.last().unwrap().depth, 0);
}

#[test]
fn a_redriven_copy_is_nested_under_its_source_if_that_is_in_the_trace() {
    let get_copy_depth = |subscription_id: &str, source_message_id: &str| {
        let mut copy = create_message("payments", 9_000, "", vec![create_acked_record("a", "push", (9_001, 9_002))]);
        let subscription = format!("projects/shop/subscriptions/{subscription_id}").into();
        copy.record.origin = MessageOrigin::Redrive { subscription, source_message_id: source_message_id.into() };
        let waterfall = build_waterfall([create_pipeline_messages(), vec![copy]].concat(), 10_000);
        waterfall.rows.iter().find(|row| row.result == "redriven").unwrap().depth
    };
    assert_eq!(get_copy_depth("inbox", "3600"), 6);
    assert_eq!(get_copy_depth("unrecorded", "3600"), 5);
    assert_eq!(get_copy_depth("inbox", "evicted"), 0);
    assert_eq!(get_copy_depth("a", "9000"), 0);
}

#[test]
fn a_discarded_message_lists_its_late_subscriptions() {
    let mut message = create_message("receipts", 0, "pay.js", Vec::new());
    message.record.late_subscriptions.push("projects/shop/subscriptions/mailer".into());
    let waterfall = build_waterfall(vec![message], 5_000);
    let expected_rows = ["receipts: discarded: the topic had no subscription", " mailer: created after this message"];
    assert_eq!(format_rows(&waterfall), expected_rows);
    assert_eq!(get_percentages(waterfall.rows[0].bar), Some([0, 0]));
}

#[test]
fn attempts_that_were_not_kept_are_counted_where_they_occurred() {
    let attempts =
        [1, 40].map(|number| create_attempt(number, "pay.js", (number.into(), 1 + i64::from(number)), Nacked));
    let record = create_record("payment", MessageState::Unacked, attempts.into());
    let record = SubscriptionRecord { delivery_count: 40, ..record };
    let waterfall = build_waterfall(vec![create_message("orders", 0, "order.py", vec![record])], 50);
    let expected_rows = [
        " payment · 1: nacked after 1 ms",
        " payment: 38 attempts not kept",
        " payment · 40: nacked, awaiting redelivery",
    ];
    assert_eq!(format_rows(&waterfall)[1..], expected_rows);
    assert_eq!(waterfall.rows[3].wait, None);
}

#[test]
fn a_long_chain_is_bounded_in_depth_and_rows() {
    let create_chained_message = |index: i64| {
        let record = create_acked_record("loop", "loop.js", (index * 10 + 1, index * 10 + 10));
        create_message("loop", index * 10, "loop.js", vec![record])
    };
    let trace = Trace { omitted_count: 7, ..create_trace((0..600).map(create_chained_message).collect()) };
    let waterfall = Waterfall::new(&trace, create_time(10_000));
    assert_eq!(waterfall.rows.len(), MAX_WATERFALL_ROWS);
    assert_eq!(waterfall.rows.iter().map(|row| row.depth).max(), Some(MAX_DEPTH));
    let expected_omission = "Only the first 500 rows are shown. Not shown: 357 messages of this trace.";
    assert_eq!(waterfall.format_omission().unwrap(), expected_omission);
}

#[test]
fn any_duration_has_two_to_four_ticks_on_the_axis() {
    for duration_millis in (0..34).map(|exponent| 1_i64 << exponent) {
        let messages = [0, duration_millis].map(|millis| create_message("orders", millis, "order.py", Vec::new()));
        let ticks = build_waterfall(messages.into(), 0).ticks;
        assert!((2..=4).contains(&ticks.len()), "duration_millis = {duration_millis}: {ticks:?}");
        assert!(ticks.iter().all(|tick| tick.fraction < 1.0), "duration_millis = {duration_millis}: {ticks:?}");
    }
}

#[test]
fn a_typed_link_is_parsed_and_offered_beside_the_suggestions() {
    assert_eq!(parse_link(" attributes.tenant "), Ok(TraceLink::Attribute("tenant".into())));
    assert_eq!(parse_link("$.order.id"), Ok(TraceLink::JsonField("$.order.id".into())));
    assert!(parse_link("$.").is_err());
    assert_eq!(list_link_options(&create_trace(Vec::new())), [TraceLink::LineageOnly, TraceLink::TraceId]);
}
