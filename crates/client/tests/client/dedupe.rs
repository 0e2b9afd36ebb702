//! Skipping duplicates.

use pubscope_client::{Dedupe, MemoryStore, Message, RunStats, SeenStore, SubscriberOptions, Subscription};

use crate::support::server::Server;
use crate::support::*;

fn get_payload_as_key(message: Message) -> Result<Option<String>, String> {
    Ok(Some(String::from_utf8_lossy(&message.data).into()))
}

async fn drain_with_dedupe(server: &Server, subscription: &str, dedupe: &Dedupe) -> RunStats {
    let options = SubscriberOptions { dedupe: Some(dedupe.clone()), ..SubscriberOptions::default() };
    server.connect().subscriber_with(subscription, options).drain(100, async |_: String| ()).await.unwrap()
}

#[tokio::test(start_paused = true)]
async fn two_subscriptions_that_share_a_store_each_handle_the_message() {
    for dedupe in [Dedupe::default(), Dedupe::default().with_key(get_payload_as_key)] {
        let server = Server::start(create_config(), &[]).await;
        server.connect().create_subscription(Subscription::new("audit", TOPIC)).await.unwrap();
        server.connect().publish(TOPIC, &create_messages(1, "")).await.unwrap();
        for subscription in [SUBSCRIPTION, "audit"] {
            assert_eq!(
                drain_with_dedupe(&server, subscription, &dedupe).await,
                RunStats { acked: 1, ..RunStats::default() }
            );
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_subscription_has_the_same_keys_by_id_and_by_full_name() {
    let server = Server::start(create_config(), &[Message::new("a"), Message::new("a")]).await;
    let dedupe = Dedupe::default().with_key(get_payload_as_key);
    assert_eq!(
        drain_with_dedupe(&server, SUBSCRIPTION, &dedupe).await,
        RunStats { acked: 1, nacked: 0, duplicates: 1 }
    );
    server.connect().publish(TOPIC, &[Message::new("a")]).await.unwrap();
    assert_eq!(drain_with_dedupe(&server, "projects/demo/subscriptions/workers", &dedupe).await.duplicates, 1);
}

#[tokio::test(start_paused = true)]
async fn keys_stored_without_a_subscription_still_count() {
    let server = Server::start(create_config(), &create_messages(2, "")).await;
    let store = MemoryStore::new(10);
    store.insert("0").await.unwrap();
    let dedupe = Dedupe::default().with_store(store).with_key(get_payload_as_key);
    assert_eq!(
        drain_with_dedupe(&server, SUBSCRIPTION, &dedupe).await,
        RunStats { acked: 1, nacked: 0, duplicates: 1 }
    );

    let client = server.connect();
    client.publish(TOPIC, &create_messages(1, "")).await.unwrap();
    let received = client.pull(SUBSCRIPTION, 1).await.unwrap().remove(0);
    client.nack(SUBSCRIPTION, &[received.ack_id]).await.unwrap();
    let store = MemoryStore::new(10);
    store
        .insert(&format!("{}@{}", received.message.message_id, received.message.get_publish_time().as_millis()))
        .await
        .unwrap();
    assert_eq!(drain_with_dedupe(&server, SUBSCRIPTION, &Dedupe::default().with_store(store)).await.duplicates, 1);
}
