//! Compares the broker's measured heap usage with its memory limit.

use pubscope_broker::{AckAction, Broker, PullOptions, PulledMessage};
use pubscope_inspection::DeliveryOutcome;
use pubscope_model::api::{CreateSnapshotRequest, SeekTarget};
use pubscope_model::{Code, Message, SignedDuration, Subscription, Timestamp, Topic};

const TOPIC: &str = "projects/p/topics/orders";
const MEMORY_LIMIT: usize = 5_000_000;
const START_TIME: Timestamp = Timestamp::from_millis(1_800_000_000_000);

fn get_subscription_name(index: usize) -> String {
    format!("projects/p/subscriptions/workers-{index}")
}

fn create_broker(topic: Topic) -> Broker {
    let mut broker = Broker::default().with_memory_limit(MEMORY_LIMIT);
    broker.create_topic(topic).unwrap();
    broker
}

fn create_subscription(broker: &mut Broker, index: usize) {
    broker.create_subscription(Subscription::new(get_subscription_name(index), TOPIC), START_TIME).unwrap();
}

fn publish_until_rejected(broker: &mut Broker, build_message: impl Fn(usize) -> Message) {
    for index in 0.. {
        if let Err(status) = broker.publish(TOPIC, vec![build_message(index)], START_TIME) {
            assert_eq!(status.code, Code::ResourceExhausted);
            return;
        }
    }
}

fn pull_messages(broker: &mut Broker, index: usize, now: Timestamp) -> Vec<PulledMessage> {
    broker.pull(
        broker.get_subscription_id(&get_subscription_name(index)).unwrap(),
        &PullOptions::new(100, "worker".into()),
        now,
    )
}

fn apply_ack_action(broker: &mut Broker, index: usize, messages: &[PulledMessage], action: AckAction, now: Timestamp) {
    let ack_ids: Vec<&str> = messages.iter().map(|received| received.ack_id.as_str()).collect();
    broker.apply_ack_action(&get_subscription_name(index), &ack_ids, action, now).unwrap();
}

fn assert_peak_near_limit(run_scenario: impl FnOnce()) {
    let peak_bytes = allocation_counter::measure(run_scenario).bytes_max as usize;
    assert!((MEMORY_LIMIT / 2..MEMORY_LIMIT * 4 / 3).contains(&peak_bytes), "the heap peaked at {peak_bytes} bytes");
}

#[test]
fn repeated_nacks_stay_near_the_limit() {
    assert_peak_near_limit(|| {
        let mut broker = create_broker(Topic::new(TOPIC));
        create_subscription(&mut broker, 0);
        publish_until_rejected(&mut broker, |_| Message::new(vec![0; 300]));
        for _ in 0..10 * broker.count_unacked_messages(&get_subscription_name(0)) / 100 {
            let messages = pull_messages(&mut broker, 0, START_TIME);
            apply_ack_action(&mut broker, 0, &messages, AckAction::Fail(DeliveryOutcome::Nacked), START_TIME);
        }
    });
}

#[test]
fn seeks_into_topic_retention_are_rejected_at_the_limit() {
    assert_peak_near_limit(|| {
        let mut broker = create_broker(Topic {
            message_retention_duration: Some(SignedDuration::from_days(1)),
            ..Topic::new(TOPIC)
        });
        for _ in 0..5 {
            broker.publish(TOPIC, vec![Message::new("x"); 1_000], START_TIME).unwrap();
        }
        let seek_new_subscription = |index: &usize| {
            create_subscription(&mut broker, *index);
            broker.seek(&get_subscription_name(*index), &SeekTarget::Time(Timestamp::EPOCH), START_TIME).is_err()
        };
        let rejected_index = (0..30).find(seek_new_subscription).expect("a seek is rejected");
        assert_eq!(broker.count_unacked_messages(&get_subscription_name(rejected_index)), 0);
        broker
            .seek(
                &get_subscription_name(0),
                &SeekTarget::Time(START_TIME + SignedDuration::from_seconds(1)),
                START_TIME,
            )
            .unwrap();
        broker.seek(&get_subscription_name(rejected_index), &SeekTarget::Time(Timestamp::EPOCH), START_TIME).unwrap();
    });
}

#[test]
fn attributes_and_ordering_keys_count_against_the_limit() {
    assert_peak_near_limit(|| {
        let mut broker = create_broker(Topic::new(TOPIC));
        create_subscription(&mut broker, 0);
        let attributes = || (0..50).map(|index| (index.to_string(), "x".into())).collect();
        publish_until_rejected(&mut broker, |_| Message { attributes: attributes(), ..Message::default() });
    });
    assert_peak_near_limit(|| {
        let mut broker = create_broker(Topic::new(TOPIC));
        for index in 0..10 {
            let config = Subscription {
                enable_message_ordering: true,
                ..Subscription::new(get_subscription_name(index), TOPIC)
            };
            broker.create_subscription(config, START_TIME).unwrap();
        }
        publish_until_rejected(&mut broker, |index| Message::new("x").with_ordering_key(format!("{index:0300}")));
    });
}

#[test]
fn snapshots_are_rejected_above_the_limit() {
    assert_peak_near_limit(|| {
        let mut broker = create_broker(Topic::new(TOPIC));
        create_subscription(&mut broker, 0);
        publish_until_rejected(&mut broker, |_| Message::new(vec![0; 300]));
        let create_snapshot = |index| {
            let request = CreateSnapshotRequest { subscription: get_subscription_name(0), ..Default::default() };
            broker.create_snapshot(&format!("projects/p/snapshots/saved-{index}"), request, START_TIME)
        };
        let created_count = (0..100).map(create_snapshot).filter(Result::is_ok).count();
        assert!((1..100).contains(&created_count), "{created_count} snapshots were created");
    });
}

#[test]
fn the_statistics_of_a_busy_subscription_take_at_most_50_kb_and_are_counted() {
    let mut broker = create_broker(Topic::new(TOPIC));
    create_subscription(&mut broker, 0);
    // With this many subscriptions each has the minimum share of the log of finished messages.
    broker.create_topic(Topic::new("projects/p/topics/idle")).unwrap();
    for index in 1..500 {
        broker
            .create_subscription(Subscription::new(get_subscription_name(index), "projects/p/topics/idle"), START_TIME)
            .unwrap();
    }
    let counted_before = broker.get_memory_bytes();
    let allocations = allocation_counter::measure(|| {
        for second in 0..4_000_i64 {
            let now = START_TIME + SignedDuration::from_millis(1_000 * second + second * 37 % 500);
            let message = Message::new(vec![0; 100]).with_attribute("tenant", format!("tenant-{second}"));
            broker.advance_time(now);
            broker.publish(TOPIC, vec![message; 4 + second as usize % 5], now).unwrap();
            let messages = pull_messages(&mut broker, 0, now);
            let (acked, nacked) = messages.split_at(messages.len() - 1 - second as usize % 2);
            apply_ack_action(&mut broker, 0, acked, AckAction::Ack, now);
            apply_ack_action(&mut broker, 0, nacked, AckAction::Fail(DeliveryOutcome::Nacked), now);
        }
    });
    let used_bytes = allocations.bytes_current as usize;
    assert!(used_bytes <= 50_000, "the statistics take {used_bytes} bytes");
    let counted_bytes = broker.get_memory_bytes() - counted_before;
    assert!(counted_bytes >= used_bytes * 9 / 10, "{counted_bytes} of {used_bytes} bytes are counted");
}
