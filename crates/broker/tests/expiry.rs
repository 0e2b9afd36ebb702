//! Expiry of messages, subscriptions and tails.

use pubscope_broker::Broker;
use pubscope_inspection::{MetricValue, TailRequest};
use pubscope_model::{Message, SignedDuration, Subscription, Timestamp, Topic};

const TOPIC: &str = "projects/p/topics/orders";
const SUBSCRIPTION: &str = "projects/p/subscriptions/workers";

struct Fixture {
    broker: Broker,
    now: Timestamp,
}

impl Fixture {
    fn new(config: Subscription) -> Self {
        let mut fixture = Self { broker: Broker::default(), now: Timestamp::from_millis(1_800_000_000_000) };
        fixture.broker.create_topic(Topic::new(TOPIC)).unwrap();
        fixture.broker.create_subscription(config, fixture.now).unwrap();
        fixture
    }

    fn publish_message(&mut self) {
        self.broker.publish(TOPIC, vec![Message::new("xyz")], self.now).unwrap();
    }

    fn advance_seconds(&mut self, seconds: i64) {
        self.now = self.now + SignedDuration::from_seconds(seconds);
        self.broker.advance_time(self.now);
    }

    fn get_backlog(&mut self) -> MetricValue {
        let series = self.broker.get_series(SUBSCRIPTION, self.now, self.now).unwrap();
        series.samples.last().unwrap().stats.backlog
    }
}

#[test]
fn retention_drops_old_messages_and_an_idle_subscription_expires() {
    let mut fixture = Fixture::new(Subscription {
        message_retention_duration: Some(SignedDuration::from_seconds(600)),
        ..Subscription::new(SUBSCRIPTION, TOPIC)
    });
    for seconds in [300, 301] {
        fixture.publish_message();
        fixture.advance_seconds(seconds);
    }
    assert_eq!(fixture.get_backlog(), MetricValue::Exact(1));
    fixture.advance_seconds(30 * 86_400);
    assert_eq!(fixture.get_backlog(), MetricValue::Exact(0));
    fixture.advance_seconds(86_400);
    assert!(fixture.broker.get_subscription(SUBSCRIPTION).is_err());
}

#[test]
fn a_tail_that_is_not_read_is_dropped() {
    let mut fixture = Fixture::new(Subscription::new(SUBSCRIPTION, TOPIC));
    let mut count_tailed_after = |seconds| {
        fixture.publish_message();
        fixture.advance_seconds(seconds);
        let request = TailRequest { topic: TOPIC.into(), reader_id: 1, is_started: false };
        fixture.broker.read_tail(&request, fixture.now).unwrap().messages.len()
    };
    assert_eq!([count_tailed_after(1), count_tailed_after(60), count_tailed_after(100)], [0, 1, 0]);
}
