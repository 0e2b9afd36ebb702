//! What `create_with_topic` creates.

use pubscope_client::{Client, Code, Message, RawJsonObject, Reply, ResourceKind, Subscription, Topic};
use serde_json::json;

use crate::support::server::{Fault, Operation, Server};
use crate::support::*;

const DEAD_LETTER_TOPIC: &str = "orders-dead";
const DEAD_LETTER_SUBSCRIPTION: &str = "projects/demo/subscriptions/orders-dead-subscription";

async fn create_with_dead_letters(client: &Client) -> pubscope_client::Result<()> {
    client.create_with_topic(create_config().with_dead_letters(DEAD_LETTER_TOPIC, 5)).await
}

#[tokio::test(start_paused = true)]
async fn a_poison_message_is_kept_in_a_subscription_that_never_expires() {
    let client = Server::default().connect();
    create_with_dead_letters(&client).await.unwrap();
    create_with_dead_letters(&client).await.unwrap();
    client.publish(TOPIC, &[Message::new("poison")]).await.unwrap();
    assert_eq!(client.subscriber(SUBSCRIPTION).drain(100, async |_: String| Reply::Nack).await.unwrap().nacked, 5);

    assert_eq!(client.list_topic_subscriptions(DEAD_LETTER_TOPIC).await.unwrap(), [DEAD_LETTER_SUBSCRIPTION]);
    assert_eq!(client.pull(DEAD_LETTER_SUBSCRIPTION, 10).await.unwrap()[0].message.data, "poison");
    sleep_seconds(40 * 86_400).await;
    assert_eq!(
        serde_json::json!(client.get::<Subscription>(DEAD_LETTER_SUBSCRIPTION).await.unwrap().expiration_policy),
        json!({})
    );
}

#[tokio::test(start_paused = true)]
async fn a_call_that_failed_after_creating_the_topic_is_completed_by_the_next() {
    let server = Server::default();
    server.inject_faults(|request| {
        let is_denied = request.operation == Operation::Other && request.path.ends_with(DEAD_LETTER_SUBSCRIPTION);
        is_denied.then_some(Fault::Fail(Code::PermissionDenied))
    });
    let error = create_with_dead_letters(&server.connect()).await.unwrap_err();
    assert!(error.to_string().contains("pubsub.subscriptions.create"));

    let client = server.connect_directly();
    create_with_dead_letters(&client).await.unwrap();
    assert_eq!(client.list_topic_subscriptions(DEAD_LETTER_TOPIC).await.unwrap(), [DEAD_LETTER_SUBSCRIPTION]);
}

#[tokio::test(start_paused = true)]
async fn a_dead_letter_topic_that_has_a_subscription_gets_no_other() {
    let client = Server::default().connect();
    client.create_topic(Topic::new(DEAD_LETTER_TOPIC)).await.unwrap();
    client.create_subscription(Subscription::new("inbox", DEAD_LETTER_TOPIC)).await.unwrap();
    create_with_dead_letters(&client).await.unwrap();
    assert_eq!(
        client.list_topic_subscriptions(DEAD_LETTER_TOPIC).await.unwrap(),
        ["projects/demo/subscriptions/inbox"]
    );
}

#[tokio::test(start_paused = true)]
async fn a_dead_letter_subscription_left_from_a_deleted_topic_is_an_error() {
    let client = Server::default().connect();
    create_with_dead_letters(&client).await.unwrap();
    client.delete(ResourceKind::Topic, DEAD_LETTER_TOPIC).await.unwrap();
    let error = create_with_dead_letters(&client).await.unwrap_err();
    assert_eq!(error.code(), Code::FailedPrecondition);
    assert!(error.to_string().contains(DEAD_LETTER_SUBSCRIPTION));
}

#[tokio::test(start_paused = true)]
async fn ordering_is_on_unless_it_is_set_explicitly() {
    let client = Server::default().connect();
    client.create_with_topic(Subscription::new("default", TOPIC)).await.unwrap();
    assert!(client.get::<Subscription>("default").await.unwrap().enable_message_ordering);
    client
        .create_with_topic_from(
            RawJsonObject::from_serializable(&create_config()).with_raw_field("enableMessageOrdering", &false),
        )
        .await
        .unwrap();
    assert!(!client.get::<Subscription>(SUBSCRIPTION).await.unwrap().enable_message_ordering);
}
