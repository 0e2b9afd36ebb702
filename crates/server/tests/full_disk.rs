//! A store on a full disk, which a limit on file size simulates. The limit applies to the whole process, so this file
//! has one test.
#![cfg(unix)]

mod support;

use rlimit::Resource;
use serde_json::{Value, json};
use support::{TestServer, wait_until};
use tokio::signal::unix::{SignalKind, signal};

const MAX_FILE_BYTES: u64 = 5_000_000;
const SIGXFSZ: i32 = 25;

fn set_file_size_limit(bytes: u64) {
    Resource::FSIZE.set(bytes, Resource::FSIZE.get_hard().unwrap()).unwrap();
}

fn assert_exhausted<T: std::fmt::Debug>(result: Result<T, Value>) {
    assert_eq!(result.unwrap_err()["status"], "RESOURCE_EXHAUSTED");
}

/// Publishes ever smaller requests until each size is rejected, and returns the ids that were confirmed.
async fn fill_store(server: &TestServer, id: &str, message_bytes: usize) -> Vec<String> {
    let mut confirmed_ids = Vec::new();
    for count in [(300_000 / message_bytes).min(1_000), 1] {
        let error = loop {
            match server.try_publish(id, count, message_bytes).await {
                Ok(message_ids) => confirmed_ids.extend(message_ids),
                Err(error) => break error,
            }
        };
        assert_eq!(error["status"], "RESOURCE_EXHAUSTED");
    }
    assert!(confirmed_ids.len() > 3);
    confirmed_ids
}

async fn check_full_store_can_be_emptied(message_bytes: usize) {
    let directory = tempfile::tempdir().unwrap();
    let server = TestServer::open_store(directory.path()).unwrap();
    for id in ["acked", "purged", "deleted"] {
        server.create_topic_and_subscription(id, json!({})).await;
    }
    let mut confirmed_ids = fill_store(&server, "acked", message_bytes).await;
    let received = server.pull_messages("acked", 2).await;
    server.ack_messages("acked", &received).await;
    confirmed_ids.drain(..2);
    assert_eq!(server.pull_all_ids("acked").await, confirmed_ids, "a rejected publish is not delivered");
    drop(server);

    let server = TestServer::open_store(directory.path()).unwrap();
    let mut acked_ids = Vec::new();
    while acked_ids.len() < confirmed_ids.len() {
        let received = server.pull_messages("acked", 1_000).await;
        server.ack_messages("acked", &received).await;
        acked_ids.extend(received.into_iter().map(|(message_id, _)| message_id));
    }
    assert_eq!(acked_ids, confirmed_ids, "a rejected publish is not stored");
    fill_store(&server, "purged", message_bytes).await;
    server.purge_backlog("purged").await;
    fill_store(&server, "deleted", message_bytes).await;
    server.call_api("DELETE", "subscriptions/deleted", json!({})).await;
    server.try_publish("acked", 1, 300_000).await.unwrap();
    drop(server);

    let server = TestServer::open_store(directory.path()).unwrap();
    assert_eq!(server.pull_all_ids("acked").await.len(), 1);
    assert_eq!(server.pull_all_ids("purged").await, [""; 0]);
    assert!(server.try_call("GET", "subscriptions/deleted", "").await.is_err());
}

async fn check_rejected_admin_call_changes_nothing() {
    let directory = tempfile::tempdir().unwrap();
    let server = TestServer::open_store(directory.path()).unwrap();
    server.create_topic_and_subscription("orders", json!({})).await;
    let confirmed_ids = fill_store(&server, "orders", 10).await;
    let snapshot = json!({ "subscription": "projects/app/subscriptions/orders" });
    assert_exhausted(server.try_call("PUT", "snapshots/saved", &snapshot).await);
    assert_exhausted(server.try_call("PUT", "topics/large", json!({ "kmsKeyName": "x".repeat(2_000_000) })).await);
    for path in ["snapshots/saved", "topics/large"] {
        assert_eq!(server.try_call("GET", path, "").await.unwrap_err()["status"], "NOT_FOUND");
    }

    set_file_size_limit(10 * MAX_FILE_BYTES);
    wait_until("the snapshot fits", async || server.try_call("PUT", "snapshots/saved", &snapshot).await.is_ok()).await;
    drop(server);
    let server = TestServer::open_store(directory.path()).unwrap();
    assert!(server.try_call("GET", "topics/large", "").await.is_err());
    assert_eq!(server.pull_all_ids("orders").await, confirmed_ids);
}

/// With a limit of one byte every write fails, as on a disk that is broken.
async fn check_failing_disk_rejects_calls_before_applying_them() {
    let directory = tempfile::tempdir().unwrap();
    let server = TestServer::open_store(directory.path()).unwrap();
    server.create_topic_and_subscription("orders", json!({})).await;
    let confirmed_ids = server.try_publish("orders", 10, 10).await.unwrap();
    set_file_size_limit(1);
    let publish_result = server.try_publish("orders", 1, 10).await;
    let purge = json!({ "time": "2200-01-01T00:00:00Z" });
    let purge_result = server.try_call("POST", "subscriptions/orders:seek", purge).await;
    set_file_size_limit(MAX_FILE_BYTES);
    assert_exhausted(publish_result);
    assert_exhausted(purge_result);
    assert_eq!(server.pull_all_ids("orders").await, confirmed_ids);
    wait_until("the store recovers", async || server.try_publish("orders", 1, 10).await.is_ok()).await;
}

#[tokio::test]
async fn a_full_store_can_be_emptied_and_a_rejected_call_changes_nothing() {
    // By default this signal ends the process.
    let _signal_handler = signal(SignalKind::from_raw(SIGXFSZ)).unwrap();
    let original_limit = Resource::FSIZE.get_soft().unwrap();
    set_file_size_limit(MAX_FILE_BYTES);
    for message_bytes in [1_000, 100_000] {
        check_full_store_can_be_emptied(message_bytes).await;
    }
    check_failing_disk_rejects_calls_before_applying_them().await;
    check_rejected_admin_call_changes_nothing().await;
    set_file_size_limit(original_limit);
}
