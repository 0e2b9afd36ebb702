use std::fs;
use std::path::Path;
use std::time::Duration;

use futures::FutureExt;
use pubscope_broker::PullOptions;
use pubscope_model::{Message, base64};
use pubscope_server::OpenError;
use serde_json::json;
use tempfile::TempDir;

use crate::support::{TestServer, wait_until};

/// Copies the store of a running broker, which yields the files that `kill -9` would leave.
fn copy_store(directory: &Path) -> TempDir {
    let copy = tempfile::tempdir().unwrap();
    for name in ["FORMAT", "broker.redb"] {
        fs::copy(directory.join(name), copy.path().join(name)).unwrap();
    }
    copy
}

#[tokio::test]
async fn a_flipped_bit_in_the_last_commit_before_a_crash_is_rejected() {
    const MARKER: &[u8] = b"a marker in the last commit";
    let directory = tempfile::tempdir().unwrap();
    let server = TestServer::open_store(directory.path()).unwrap();
    server.create_topic_and_subscription("orders", json!({})).await;
    server.try_publish("orders", 100, 100).await.unwrap();
    server.call_api("POST", "topics/orders:publish", json!({ "messages": [{ "data": base64::encode(MARKER) }] })).await;
    let intact_copy = copy_store(directory.path());
    let damaged_copy = copy_store(directory.path());
    let path = damaged_copy.path().join("broker.redb");
    let mut contents = fs::read(&path).unwrap();
    let marker_offset = memchr::memmem::find(&contents, MARKER).unwrap();
    contents[marker_offset] ^= 1;
    fs::write(&path, &contents).unwrap();

    assert!(matches!(TestServer::open_store(damaged_copy.path()), Err(OpenError::Damaged(..))));
    assert!(fs::read(&path).unwrap() == contents, "the damaged file was changed");
    assert_eq!(TestServer::open_store(intact_copy.path()).unwrap().pull_all_ids("orders").await.len(), 101);
}

#[tokio::test]
async fn a_message_is_on_disk_before_it_is_delivered() {
    let directory = tempfile::tempdir().unwrap();
    let server = TestServer::open_store(directory.path()).unwrap();
    server.create_topic_and_subscription("orders", json!({})).await;
    // Large enough that the copy of a store that delivered it early would not have it yet.
    let messages = vec![Message::new(vec![b'x'; 5_000]); 1_000];
    let _ = server.handle.publish("projects/app/topics/orders", messages, "test".into()).now_or_never();
    let options = PullOptions::new(1, "test".into());
    let received =
        server.handle.pull("projects/app/subscriptions/orders", &options, Duration::from_secs(60)).await.unwrap();
    let delivered_id = &received[0].message.message_id;

    let copy = copy_store(directory.path());
    let restarted = TestServer::open_store(copy.path()).unwrap();
    assert_ne!(&restarted.try_publish("orders", 1, 10).await.unwrap()[0], delivered_id);
    assert!(restarted.pull_all_ids("orders").await.contains(delivered_id));
}

#[tokio::test]
async fn calls_succeed_during_compaction_and_their_changes_survive_it() {
    let directory = tempfile::tempdir().unwrap();
    let server = TestServer::open_store(directory.path()).unwrap();
    let get_file_bytes = || fs::metadata(directory.path().join("broker.redb")).unwrap().len();
    let is_compacting = || directory.path().join("broker.new").exists();
    server.create_topic_and_subscription("kept", json!({})).await;
    server.create_topic_and_subscription("purged", json!({})).await;
    let mut expected_ids = Vec::new();
    for _ in 0..16 {
        server.try_publish("purged", 40, 60_000).await.unwrap();
        expected_ids.extend(server.try_publish("kept", 100, 7_500).await.unwrap());
    }
    let old_file_bytes = get_file_bytes();
    server.purge_backlog("purged").await;

    let mut overlapping_call_count = 0;
    wait_until("compaction has finished", async || {
        let was_compacting = is_compacting();
        expected_ids.extend(server.try_publish("kept", 1, 10).await.unwrap());
        overlapping_call_count += usize::from(was_compacting && is_compacting());
        if is_compacting() {
            let received = server.pull_messages("kept", 1).await;
            server.ack_messages("kept", &received).await;
            assert_eq!(expected_ids.remove(0), received[0].0);
        }
        overlapping_call_count > 0 && !is_compacting()
    })
    .await;
    assert!(get_file_bytes() < old_file_bytes / 2);
    expected_ids.extend(server.try_publish("kept", 1, 10).await.unwrap());
    drop(server);
    assert_eq!(TestServer::open_store(directory.path()).unwrap().pull_all_ids("kept").await, expected_ids);
}

#[tokio::test]
async fn an_unrelated_publish_completes_during_a_large_purge_or_deletion() {
    let directory = tempfile::tempdir().unwrap();
    let server = TestServer::open_store(directory.path()).unwrap();
    server.create_topic_and_subscription("unrelated", json!({})).await;
    server.create_topic_and_subscription("purged", json!({})).await;
    server.call_api("PUT", "subscriptions/deleted", json!({ "topic": "projects/app/topics/purged" })).await;
    for _ in 0..13 {
        server.try_publish("purged", 1_000, 1).await.unwrap();
    }
    let purge = json!({ "time": "2200-01-01T00:00:00Z" });
    for (method, path) in [("POST", "subscriptions/purged:seek"), ("DELETE", "subscriptions/deleted")] {
        let mut bulk_call = std::pin::pin!(server.call_api(method, path, purge.clone()));
        tokio::select! {
            biased;
            _ = &mut bulk_call => panic!("the publish waited for {method} {path}"),
            result = server.try_publish("unrelated", 1, 10) => assert!(result.is_ok()),
        }
        bulk_call.await;
    }
    drop(server);
    assert_eq!(TestServer::open_store(directory.path()).unwrap().pull_all_ids("purged").await, [""; 0]);
}

#[cfg(unix)]
#[tokio::test]
async fn an_existing_data_directory_becomes_private() {
    use std::os::unix::fs::PermissionsExt;
    let directory = tempfile::tempdir().unwrap();
    fs::set_permissions(directory.path(), fs::Permissions::from_mode(0o755)).unwrap();
    let _server = TestServer::open_store(directory.path()).unwrap();
    let get_mode = |path: &Path| fs::metadata(path).unwrap().permissions().mode() & 0o777;
    assert_eq!(get_mode(directory.path()), 0o700);
    assert_eq!(get_mode(&directory.path().join("broker.redb")), 0o600);
}
