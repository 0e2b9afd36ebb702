//! A data directory that release 0.1.0 wrote opens with no loss of data.

use std::fs::{self, File};
use std::path::Path;

use pubscope_broker::{Broker, PageRequest, PullOptions};
use pubscope_model::api::SeekTarget;
use pubscope_model::{Message, ResourceKind, Timestamp};
use pubscope_server::Store;
use serde_json::{Value, json};

const FIXTURES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../tests/fixtures/version-1");
const SINGLE_PAGE: PageRequest = PageRequest { size: 1_000, token: "" };

fn get_time() -> Timestamp {
    "2027-01-07T17:00:00Z".parse().unwrap()
}

fn open_fixture() -> Broker {
    let directory = tempfile::tempdir().unwrap();
    let fixtures = Path::new(FIXTURES);
    fs::copy(fixtures.join("FORMAT"), directory.path().join("FORMAT")).unwrap();
    let mut database = flate2::read::GzDecoder::new(File::open(fixtures.join("broker.redb.gz")).unwrap());
    std::io::copy(&mut database, &mut File::create(directory.path().join("broker.redb")).unwrap()).unwrap();
    let (store, broker) = Store::open(directory.path(), get_time()).unwrap();
    store.close();
    broker
}

/// Returns each message with its delivery attempt, in publish order.
fn pull_all(broker: &mut Broker, subscription_id: &str) -> Vec<(Message, Option<u32>)> {
    let id = broker.get_subscription_id(&ResourceKind::Subscription.format_name("shop", subscription_id)).unwrap();
    let mut received = broker.pull(id, &PullOptions::new(100, "test".into()), get_time());
    received.sort_by_key(|delivery| delivery.message.message_id.parse::<u64>().unwrap());
    received.into_iter().map(|delivery| (Message::clone(&delivery.message), delivery.delivery_attempt)).collect()
}

fn pull_ids(broker: &mut Broker, subscription_id: &str) -> Vec<u64> {
    pull_all(broker, subscription_id).iter().map(|(message, _)| message.message_id.parse().unwrap()).collect()
}

#[test]
fn every_resource_has_its_settings() {
    let broker = open_fixture();
    let list_revisions = |id| broker.list_schema_revisions(&ResourceKind::Schema.format_name("shop", id)).unwrap();
    let actual = json!({
        "topics": broker.list_topics("shop", SINGLE_PAGE).0,
        "subscriptions": broker.list_subscriptions("shop", SINGLE_PAGE).0,
        "snapshots": broker.list_snapshots("shop", SINGLE_PAGE).0,
        "schemaRevisions": ([list_revisions("event"), list_revisions("order")].concat()),
        "policy": broker.get_policy(ResourceKind::Topic, "projects/shop/topics/orders").unwrap(),
    });
    let expected: Value =
        serde_json::from_slice(&fs::read(Path::new(FIXTURES).join("resources.json")).unwrap()).unwrap();
    assert_eq!(actual, expected);
}

#[test]
fn every_unacked_message_has_its_bytes_and_its_attempt_count() {
    let mut broker = open_fixture();
    let export = fs::read_to_string(Path::new(FIXTURES).join("messages.jsonl")).unwrap();
    let messages = export.lines().map(|line| serde_json::from_str::<Message>(line).unwrap());
    let expected: Vec<_> = messages.zip([3, 1, 1, 1, 1].map(Some)).collect();
    assert_eq!(pull_all(&mut broker, "workers"), expected);
    assert_eq!(pull_ids(&mut broker, "orphan"), [1]);
    assert_eq!(pull_ids(&mut broker, "typed-workers"), [2]);
    assert_eq!(pull_ids(&mut broker, "ordered"), [3, 5, 6, 7, 8, 9, 10]);
    assert_eq!(pull_ids(&mut broker, "filtered"), [6], "it was leased when the broker stopped");
    let (dead_letter, _) = pull_all(&mut broker, "inbox").remove(0);
    assert_eq!(dead_letter.data, "dead-lettered");
    assert_eq!(dead_letter.attributes.get("CloudPubSubDeadLetterSourceDeliveryCount"), Some("5"));
}

#[test]
fn snapshots_and_retention_restore_their_messages() {
    let seeks = [
        (SeekTarget::Snapshot("projects/shop/snapshots/before-ack".into()), vec![5, 6, 7, 8, 9, 10]),
        (SeekTarget::Time(Timestamp::EPOCH), vec![3, 5, 6, 7, 8, 9, 10]),
    ];
    for (target, expected_ids) in seeks {
        let mut broker = open_fixture();
        broker.seek("projects/shop/subscriptions/workers", &target, get_time()).unwrap();
        assert_eq!(pull_ids(&mut broker, "workers"), expected_ids);
    }
}

#[test]
fn a_new_message_gets_a_new_id() {
    let ids = open_fixture().publish("projects/shop/topics/orders", vec![Message::new("new")], get_time()).unwrap();
    assert!(ids[0].parse::<u64>().unwrap() > 11);
}
