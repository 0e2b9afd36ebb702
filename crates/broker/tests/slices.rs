//! Work on a whole backlog is spread over slices, each of which journals a bounded number of entries.

use pubscope_broker::{Broker, PersistedState, PullOptions};
use pubscope_model::api::{CreateSnapshotRequest, SeekTarget};
use pubscope_model::{Message, SignedDuration, Subscription, Timestamp, Topic};

const TOPIC: &str = "projects/p/topics/orders";
const SUBSCRIPTION: &str = "projects/p/subscriptions/workers";
const SNAPSHOT: &str = "projects/p/snapshots/saved";
const MESSAGE_COUNT: usize = 1_000;
const SLICE_SIZE: usize = 50;
const START_TIME: Timestamp = Timestamp::from_millis(1_800_000_000_000);
const RETENTION: SignedDuration = SignedDuration::from_seconds(600);

fn create_backlog(has_topic_retention: bool) -> Broker {
    let mut broker = Broker::restore(PersistedState::default(), START_TIME).unwrap().with_slice_size(SLICE_SIZE);
    let message_retention_duration = has_topic_retention.then_some(RETENTION);
    broker.create_topic(Topic { message_retention_duration, ..Topic::new(TOPIC) }).unwrap();
    let config = Subscription { message_retention_duration: Some(RETENTION), ..Subscription::new(SUBSCRIPTION, TOPIC) };
    broker.create_subscription(config, START_TIME).unwrap();
    broker.publish(TOPIC, vec![Message::new("x"); MESSAGE_COUNT], START_TIME).unwrap();
    broker.take_journal();
    broker
}

/// Runs `call` and its jobs at `now`, and checks that they change every message, a slice at a time.
fn assert_sliced<T>(broker: &mut Broker, now: Timestamp, call: impl FnOnce(&mut Broker) -> T) {
    broker.advance_time(now);
    call(broker);
    let mut entry_counts = vec![broker.take_journal().len()];
    while broker.has_jobs() {
        broker.run_job_slice(now);
        entry_counts.push(broker.take_journal().len());
    }
    assert!(entry_counts.iter().sum::<usize>() >= MESSAGE_COUNT, "{entry_counts:?}");
    assert!(entry_counts.iter().all(|count| *count <= 3 * SLICE_SIZE), "{entry_counts:?}");
}

#[test]
fn snapshots_seeks_and_deletions_are_sliced() {
    let mut broker = create_backlog(true);
    let now = START_TIME + SignedDuration::from_seconds(1);
    let request = CreateSnapshotRequest { subscription: SUBSCRIPTION.into(), ..Default::default() };
    assert_sliced(&mut broker, now, |broker| broker.create_snapshot(SNAPSHOT, request, now).unwrap());
    for restoring_target in [SeekTarget::Snapshot(SNAPSHOT.into()), SeekTarget::Time(START_TIME)] {
        assert_sliced(&mut broker, now, |broker| broker.seek(SUBSCRIPTION, &SeekTarget::Time(now), now).unwrap());
        assert_eq!(broker.count_unacked_messages(SUBSCRIPTION), 0);
        assert_sliced(&mut broker, now, |broker| broker.seek(SUBSCRIPTION, &restoring_target, now).unwrap());
        assert_eq!(broker.count_unacked_messages(SUBSCRIPTION), MESSAGE_COUNT);
    }
    assert_sliced(&mut broker, now, |broker| broker.delete_snapshot(SNAPSHOT).unwrap());
    assert_sliced(&mut broker, now, |broker| broker.delete_subscription(SUBSCRIPTION).unwrap());
    assert_sliced(&mut broker, now, |broker| broker.delete_topic(TOPIC).unwrap());
    assert_eq!(broker.get_memory_bytes(), 0);
}

#[test]
fn a_purge_with_undo_and_a_detach_are_sliced() {
    let mut broker = create_backlog(false);
    let now = START_TIME + SignedDuration::from_seconds(1);
    let target = SeekTarget::Time(now);
    assert_sliced(&mut broker, now, |broker| {
        broker.seek_with_undo(SUBSCRIPTION, &target, Some(SNAPSHOT), now).unwrap()
    });
    assert_sliced(&mut broker, now, |broker| {
        broker.seek(SUBSCRIPTION, &SeekTarget::Snapshot(SNAPSHOT.into()), now).unwrap()
    });
    assert_eq!(broker.count_unacked_messages(SUBSCRIPTION), MESSAGE_COUNT);
    assert_sliced(&mut broker, now, |broker| broker.detach_subscription(SUBSCRIPTION, now).unwrap());
    assert_eq!(broker.count_unacked_messages(SUBSCRIPTION), 0);
}

#[test]
fn the_expiry_of_leases_and_of_retention_is_sliced() {
    let mut broker = create_backlog(true);
    broker.pull(
        broker.get_subscription_id(SUBSCRIPTION).unwrap(),
        &PullOptions::new(MESSAGE_COUNT, "worker".into()),
        START_TIME,
    );
    assert_sliced(&mut broker, START_TIME + SignedDuration::from_seconds(10), |_| ());
    assert_sliced(&mut broker, START_TIME + RETENTION, |_| ());
    assert_eq!(broker.count_unacked_messages(SUBSCRIPTION), 0);
    assert!(broker.get_memory_bytes() < 10_000, "the topic still references its messages");
}

#[test]
fn an_active_seek_allows_a_second_seek_and_a_deletion() {
    let mut broker = create_backlog(true);
    let now = START_TIME + SignedDuration::from_seconds(1);
    broker.seek(SUBSCRIPTION, &SeekTarget::Time(now), now).unwrap();
    assert!(broker.is_seeking(SUBSCRIPTION));
    broker.publish(TOPIC, vec![Message::new("during")], now).unwrap();
    broker.seek(SUBSCRIPTION, &SeekTarget::Time(START_TIME), now).unwrap();
    while broker.has_jobs() {
        broker.run_job_slice(now);
    }
    assert_eq!(broker.count_unacked_messages(SUBSCRIPTION), MESSAGE_COUNT + 1);
    broker.take_journal();
    assert_sliced(&mut broker, now, |broker| {
        broker.seek(SUBSCRIPTION, &SeekTarget::Time(now), now).unwrap();
        broker.reset();
    });
    assert_eq!(broker.get_memory_bytes(), 0);
}
