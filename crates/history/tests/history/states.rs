use pubscope_broker::AckAction;
use pubscope_inspection::{
    DeliveryAttempt, DeliveryOutcome, HistoryQuery, MessageOrigin, MessageState, OutcomeCounts, RedeliverOutcome,
    RedeliverRequest,
};
use pubscope_model::api::SeekTarget;
use pubscope_model::{Message, SignedDuration};
use serde_json::json;

use crate::fixture::*;

#[test]
fn each_subscription_has_its_own_state() {
    let mut fixture = Fixture::new(LIMIT_BYTES);
    let dead_letter_policy = json!({ "deadLetterTopic": format_topic("dead") });
    fixture.create_subscription("filtered", "orders", json!({ "filter": r#"attributes.country = "DE""# }));
    fixture.create_subscription("failing", "orders", json!({ "deadLetterPolicy": dead_letter_policy }));
    fixture.create_subscription("expiring", "orders", json!({ "messageRetentionDuration": "600s" }));
    for id in ["idle", "acking", "purged", "deleted", "detached"] {
        fixture.create_subscription(id, "orders", json!({}));
    }
    let message_id = fixture.publish_messages("orders", vec![Message::new("x").with_attribute("country", "FR")]);
    fixture.advance_clock(1);
    let time = fixture.now;
    fixture.create_subscription("late", "orders", json!({}));
    fixture.pull_and_settle("acking", AckAction::Ack);
    for _ in 0..5 {
        fixture.pull_and_settle("failing", AckAction::Fail(DeliveryOutcome::Nacked));
    }
    fixture.broker.seek(&format_subscription("purged"), &SeekTarget::Time(time), time).unwrap();
    fixture.broker.delete_subscription(&format_subscription("deleted")).unwrap();
    fixture.broker.detach_subscription(&format_subscription("detached"), time).unwrap();
    fixture.advance_clock(600);

    let record = fixture.get_record(&message_id);
    assert_eq!(record.origin, MessageOrigin::Published { service: "shop service".into() });
    assert_eq!(record.late_subscriptions, [format_subscription("late").into()]);
    let attributes = vec![("country".into(), Some("FR".into()))];
    let expected_states = [
        MessageState::Filtered { condition: r#"attributes.country = "DE""#.into(), attributes },
        MessageState::DeadLettered { time, dead_letter_message_id: "2".into() },
        MessageState::Expired { time: fixture.now },
        MessageState::Unacked,
        MessageState::Acked { time },
        MessageState::Purged { time },
        MessageState::SubscriptionRemoved { time },
        MessageState::SubscriptionRemoved { time },
    ];
    assert_eq!(record.subscriptions.into_iter().map(|record| record.state).collect::<Vec<_>>(), expected_states);

    let dead_letter = fixture.get_record("2");
    let subscription = format_subscription("failing").into();
    assert_eq!(dead_letter.origin, MessageOrigin::DeadLetter { subscription, source_message_id: message_id });
    assert_eq!(dead_letter.subscriptions, []);

    let counts = OutcomeCounts { all: 2, unacked: 1, redelivered: 1, dead_lettered: 1, not_delivered: 2 };
    assert_eq!(fixture.query_page(&build_query("")).counts, counts);
    let mut count_outcomes = |id| {
        fixture.query_page(&HistoryQuery { subscription: Some(format_subscription(id)), ..build_query("") }).counts
    };
    assert_eq!(count_outcomes("acking"), OutcomeCounts { all: 1, ..OutcomeCounts::default() });
    assert_eq!(count_outcomes("late"), OutcomeCounts::default());
}

#[test]
fn a_leased_attempt_ends_at_its_start_until_it_expires() {
    let mut fixture = Fixture::new(LIMIT_BYTES);
    fixture.create_subscription("workers", "orders", json!({}));
    let message_id = fixture.publish_messages("orders", vec![Message::new("x")]);
    fixture.pull_ack_ids("workers");
    let start_time = fixture.now;
    let consumer = "worker service".into();
    let leased =
        DeliveryAttempt { number: 1, start_time, end_time: start_time, consumer, outcome: DeliveryOutcome::Leased };
    assert_eq!(fixture.get_record(&message_id).subscriptions[0].attempts[0].delivery, leased);
    fixture.advance_clock(60);
    let end_time = start_time + SignedDuration::from_seconds(10);
    let expired = DeliveryAttempt { end_time, outcome: DeliveryOutcome::Expired, ..leased };
    assert_eq!(fixture.get_record(&message_id).subscriptions[0].attempts[0].delivery, expired);
}

#[test]
fn redelivery_reaches_a_late_subscription_and_refuses_what_cannot_work() {
    let mut fixture = Fixture::new(LIMIT_BYTES);
    let message_id = fixture.publish_messages("orders", vec![Message::new("x")]);
    let publish_time = fixture.now;
    fixture.create_subscription("late", "orders", json!({}));
    fixture.create_subscription("other", "invoices", json!({}));
    fixture.create_subscription("expiring", "orders", json!({ "messageRetentionDuration": "600s" }));
    fixture.advance_clock(600);
    fixture.apply_events();
    let mut redeliver_message = |id, publish_time| {
        let request =
            RedeliverRequest { subscription: format_subscription(id), message_id: message_id.clone(), publish_time };
        let source = fixture.recorder.find_redelivery_source(&request);
        fixture.broker.redeliver_message(&request, source, fixture.now).map_err(|status| status.message)
    };
    let other_time = publish_time + SignedDuration::from_seconds(1);
    assert!(redeliver_message("late", other_time).unwrap_err().contains("no longer holds"));
    assert!(redeliver_message("other", publish_time).unwrap_err().contains("its topic is"));
    assert!(redeliver_message("expiring", publish_time).unwrap_err().contains("retention"));
    assert_eq!(redeliver_message("late", publish_time), Ok(RedeliverOutcome::Requeued));
    assert_eq!(redeliver_message("late", publish_time), Ok(RedeliverOutcome::AlreadyWaiting));
    assert_eq!(fixture.get_record(&message_id).subscriptions[0].state, MessageState::Unacked);
}
