//! The requests that the dashboard's actions and diagnostics depend on.

use pubscope_broker::{AckAction, Broker, PullOptions, PulledMessage};
use pubscope_inspection::{
    ConsumerStats, DeliveryOutcome, MessagePage, MetricValue, Omission, Reservation, ReservationRequest, SeekOutcome,
    StuckCause, TailRequest, UNDO_TTL,
};
use pubscope_model::api::SeekTarget;
use pubscope_model::{Message, SignedDuration, Subscription, Timestamp, Topic};

const TOPIC: &str = "projects/p/topics/orders";
const SUBSCRIPTION: &str = "projects/p/subscriptions/workers";
const SNAPSHOT: &str = "projects/p/snapshots/undo";

struct Fixture {
    broker: Broker,
    now: Timestamp,
}

impl Fixture {
    fn new(broker: Broker) -> Self {
        let mut fixture = Self { broker, now: Timestamp::from_millis(1_800_000_000_000) };
        fixture.broker.create_topic(Topic::new(TOPIC)).unwrap();
        fixture
    }

    fn with_subscription(config: Subscription) -> Self {
        let mut fixture = Self::new(Broker::default());
        fixture.broker.create_subscription(config, fixture.now).unwrap();
        fixture
    }

    fn advance_clock(&mut self, duration: SignedDuration) {
        self.now = self.now + duration;
        self.broker.advance_time(self.now);
    }

    fn publish_messages(&mut self, payloads: &[&'static str]) {
        let messages = payloads.iter().map(|payload| Message::new(*payload).with_attribute("country", "DE")).collect();
        self.broker.publish(TOPIC, messages, self.now).unwrap();
    }

    fn pull_as_consumer(&mut self, consumer: &str, max_messages: usize) -> Vec<PulledMessage> {
        let id = self.broker.get_subscription_id(SUBSCRIPTION).unwrap();
        self.broker.pull(id, &PullOptions::new(max_messages, consumer.into()), self.now)
    }

    fn pull_messages(&mut self, max_messages: usize) -> Vec<PulledMessage> {
        self.pull_as_consumer("worker", max_messages)
    }

    fn apply_ack_action(&mut self, received: &[PulledMessage], action: AckAction) {
        let ack_ids: Vec<&str> = received.iter().map(|delivery| delivery.ack_id.as_str()).collect();
        self.broker.apply_ack_action(SUBSCRIPTION, &ack_ids, action, self.now).unwrap();
    }

    fn get_consumer_stats(&mut self) -> ConsumerStats {
        let series = self.broker.get_series(SUBSCRIPTION, self.now, self.now).unwrap();
        series.consumer_stats
    }

    fn reserve_message(&mut self, message_id: &str, publish_time: Timestamp) -> Reservation {
        let requests = vec![ReservationRequest { message_id: message_id.into(), publish_time, ack_id: None }];
        self.broker.reserve_messages(SUBSCRIPTION, &requests, false, self.now).unwrap().remove(0)
    }

    fn purge_backlog(&mut self) -> SeekOutcome {
        let target = SeekTarget::Time(self.now + SignedDuration::from_seconds(1));
        self.broker.seek_with_undo(SUBSCRIPTION, &target, Some(SNAPSHOT), self.now).unwrap()
    }

    fn read_tail(&mut self, is_started: bool) -> MessagePage<pubscope_broker::MessageRef> {
        self.broker.read_tail(&TailRequest { topic: TOPIC.into(), reader_id: 1, is_started }, self.now).unwrap()
    }
}

fn create_config() -> Subscription {
    Subscription::new(SUBSCRIPTION, TOPIC)
}

fn get_payloads(received: &[PulledMessage]) -> Vec<&[u8]> {
    received.iter().map(|delivery| &delivery.message.data[..]).collect()
}

#[test]
fn a_reservation_is_exclusive_and_is_not_a_delivery_attempt() {
    let mut fixture = Fixture::with_subscription(create_config().with_dead_letters(TOPIC, 5));
    let publish_time = fixture.now;
    fixture.publish_messages(&["a"]);
    for _ in 0..6 {
        assert!(matches!(fixture.reserve_message("1", publish_time), Reservation::Reserved(_)));
        assert_eq!(fixture.reserve_message("1", publish_time), Reservation::LeasedElsewhere);
        assert!(fixture.pull_messages(1).is_empty());
        fixture.advance_clock(SignedDuration::from_seconds(61));
    }
    assert_eq!(fixture.pull_messages(1)[0].delivery_attempt, Some(1));
    assert_eq!(fixture.reserve_message("1", publish_time), Reservation::LeasedElsewhere);
    assert_eq!(fixture.reserve_message("1", fixture.now), Reservation::NotFound);
}

#[test]
fn undoing_a_purge_restores_only_the_purged_messages() {
    let mut fixture = Fixture::with_subscription(create_config());
    fixture.publish_messages(&["purged"]);
    assert_eq!(fixture.purge_backlog().effect.acked, MetricValue::Exact(1));
    fixture.advance_clock(SignedDuration::from_seconds(2));
    fixture.publish_messages(&["acked", "waiting"]);
    let received = fixture.pull_messages(1);
    fixture.apply_ack_action(&received, AckAction::Ack);
    fixture.broker.seek(SUBSCRIPTION, &SeekTarget::Snapshot(SNAPSHOT.into()), fixture.now).unwrap();
    assert_eq!(get_payloads(&fixture.pull_messages(10)), [b"purged".as_slice(), b"waiting"]);
}

#[test]
fn an_undo_snapshot_retains_no_later_message_and_expires() {
    let mut fixture = Fixture::new(Broker::default().with_memory_limit(1_000_000));
    fixture.broker.create_subscription(create_config(), fixture.now).unwrap();
    fixture.publish_messages(&["purged"]);
    fixture.purge_backlog();
    for _ in 0..100 {
        fixture.broker.publish(TOPIC, vec![Message::new(vec![0; 100_000])], fixture.now).unwrap();
        let received = fixture.pull_messages(1);
        fixture.apply_ack_action(&received, AckAction::Ack);
    }
    fixture.advance_clock(UNDO_TTL);
    assert!(fixture.broker.get_snapshot(SNAPSHOT).is_err());
}

#[test]
fn a_tail_that_was_not_read_in_time_reports_the_interruption() {
    let mut fixture = Fixture::new(Broker::default());
    assert_eq!(fixture.read_tail(false).omission, None);
    assert_eq!(fixture.read_tail(true).omission, None);
    fixture.advance_clock(SignedDuration::from_seconds(91));
    assert_eq!(fixture.read_tail(true).omission, Some(Omission::TailInterrupted));
}

#[test]
fn a_slow_tail_is_limited_in_bytes_and_never_causes_a_publish_to_fail() {
    for memory_limit in [5_000_000, 1_000_000_000] {
        let mut fixture = Fixture::new(Broker::default().with_memory_limit(memory_limit));
        fixture.read_tail(false);
        for _ in 0..500 {
            fixture.broker.publish(TOPIC, vec![Message::new(vec![0; 100_000])], fixture.now).unwrap();
        }
        let mut page = fixture.read_tail(true);
        let Some(Omission::TailOverflow { dropped_count }) = page.omission else { panic!("expected an overflow") };
        let mut received_count = page.messages.len();
        while page.next_cursor.is_some() {
            page = fixture.read_tail(true);
            received_count += page.messages.len();
        }
        assert!(received_count <= 320);
        assert_eq!(received_count as u64 + dropped_count, 500);
    }
}

#[test]
fn a_repeatedly_failing_message_is_reported_as_stuck_among_acked_ones() {
    let mut fixture = Fixture::with_subscription(create_config());
    fixture.publish_messages(&["poison"]);
    for second in 0..10 {
        assert_eq!(fixture.get_consumer_stats().stuck_message, None, "after {second} s");
        fixture.publish_messages(&["healthy"]);
        let received = fixture.pull_messages(10);
        fixture.apply_ack_action(&received[..1], AckAction::Fail(DeliveryOutcome::Nacked));
        fixture.apply_ack_action(&received[1..], AckAction::Ack);
        fixture.advance_clock(SignedDuration::from_seconds(1));
    }
    let stuck = fixture.get_consumer_stats().stuck_message.unwrap();
    assert_eq!((stuck.message_id.as_str(), stuck.cause), ("1", StuckCause::RepeatedFailures { failure_count: 10 }));
}

#[test]
fn a_lease_extended_for_many_ack_deadlines_is_reported_as_stuck() {
    let mut fixture = Fixture::with_subscription(create_config());
    let lease_start = fixture.now;
    fixture.publish_messages(&["slow"]);
    let received = fixture.pull_messages(1);
    for _ in 0..8 {
        assert_eq!(fixture.get_consumer_stats().stuck_message, None);
        fixture.apply_ack_action(&received, AckAction::Extend(SignedDuration::from_seconds(10)));
        fixture.advance_clock(SignedDuration::from_seconds(5));
    }
    let expected = StuckCause::LongLease { lease_start, consumer: "worker".into() };
    assert_eq!(fixture.get_consumer_stats().stuck_message.unwrap().cause, expected);
}

#[test]
fn no_correlated_attribute_is_reported_when_no_message_is_acked() {
    let mut fixture = Fixture::with_subscription(create_config());
    fixture.publish_messages(&["a"; 10]);
    for _ in 0..3 {
        let received = fixture.pull_messages(10);
        fixture.apply_ack_action(&received, AckAction::Fail(DeliveryOutcome::PushFailed(Some(401))));
    }
    assert_eq!(fixture.get_consumer_stats().correlated_attribute, None);
}

#[test]
fn every_consumer_is_counted() {
    let mut fixture = Fixture::with_subscription(create_config());
    for index in 0..500 {
        fixture.pull_as_consumer(&format!("worker {index}"), 1);
    }
    assert_eq!(fixture.get_consumer_stats().consumer_count, 500);
}

#[test]
fn the_discarded_count_is_preserved_when_the_first_subscription_is_created() {
    let mut fixture = Fixture::new(Broker::default());
    fixture.publish_messages(&["a", "b"]);
    fixture.broker.create_subscription(create_config(), fixture.now).unwrap();
    assert_eq!(fixture.get_consumer_stats().discarded_count, 2);
}
