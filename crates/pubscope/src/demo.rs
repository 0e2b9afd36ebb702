//! `--demo`: an image pipeline with a flaky step, and an order stream with competing consumers. They are ordinary
//! programs on pubscope's client, so every metric on screen is of real traffic.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use pubscope_client::runtime::{MaybeSend, now};
use pubscope_client::{Client, Json, Message, Reply, SubscriberOptions, Subscription, Topology};
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::time::sleep;

const TENANTS: [&str; 3] = ["acme", "globex", "initech"];
const ORDER_WORKER_COUNT: usize = 3;
/// The thumbnail step is slow for the second half of each cycle, so its backlog climbs and then drains.
const CYCLE_SECONDS: i64 = 180;
/// The thumbnail step always fails on a HEIC file.
const HEIC_PERCENT: u8 = 6;
const THUMBNAIL_FAILURE_PERCENT: u8 = 3;
const ORDER_FAILURES_PER_THOUSAND: u16 = 4;

const CORRELATION_ATTRIBUTE: &str = "correlationId";
const MISADDRESSED_PUBLISH_INTERVAL_MILLIS: Range<u64> = 20_000..40_000;

/// Returns a client that identifies itself as the service with this name.
type ClientFactory<'a> = &'a dyn Fn(&str) -> Client;

#[derive(Serialize, Deserialize)]
struct Upload {
    upload: String,
    tenant: String,
    files: Vec<String>,
}

fn choose_random<T: Copy>(choices: &[T]) -> T {
    choices[fastrand::usize(..choices.len())]
}

async fn sleep_random(millis: Range<u64>) {
    sleep(Duration::from_millis(fastrand::u64(millis))).await;
}

fn spawn_publisher(
    client: &Client,
    topic: &str,
    interval_millis: Range<u64>,
    create_message: impl Fn(u64) -> Message + Send + 'static,
) {
    let publisher = client.publisher(topic);
    tokio::spawn(async move {
        for number in 1.. {
            // The user may have deleted the topic, and may recreate it.
            let message = create_message(number);
            publisher.resume(&message.ordering_key);
            publisher.publish(message);
            sleep_random(interval_millis.clone()).await;
        }
    });
}

fn spawn_subscriber<P, F>(
    client: &Client,
    subscription: &'static str,
    max_outstanding: usize,
    handler: impl Fn(P) -> F + Send + Sync + 'static,
) where
    P: pubscope_client::FromMessage + Send + 'static,
    F: Future<Output = Reply> + MaybeSend + 'static,
{
    // Failures are the point of the demo, and the dashboard is where to see them.
    let options = SubscriberOptions { max_outstanding, on_error: Arc::new(drop), ..SubscriberOptions::default() };
    let subscriber = client.subscriber_with(subscription, options);
    tokio::spawn(async move {
        while subscriber.run(&handler).await.is_err() {
            sleep_random(1_000..2_000).await;
        }
    });
}

fn ack_if_published<T>(result: pubscope_client::Result<T>) -> Reply {
    result.map_or(Reply::Nack, |_| Reply::Ack)
}

fn start_image_pipeline(create_client: ClientFactory) {
    spawn_publisher(&create_client("web"), "uploads", 250..650, |number| {
        let choose_format = || if fastrand::u8(..100) < HEIC_PERCENT { "heic" } else { choose_random(&["png", "jpg"]) };
        let files = (0..fastrand::usize(3..10))
            .map(|_| format!("IMG_{:04}.{}", fastrand::u32(..10_000), choose_format()))
            .collect();
        let upload = Upload { upload: format!("u-{}", 7_000 + number), tenant: choose_random(&TENANTS).into(), files };
        Message::new(json!(upload).to_string())
            .with_attribute("tenant", upload.tenant)
            .with_attribute(CORRELATION_ATTRIBUTE, upload.upload)
    });

    let unzip_client = create_client("unzipper");
    spawn_subscriber(&unzip_client.clone(), "unzip", 4, move |Json(upload): Json<Upload>| {
        let create_image_message = |file: &String| {
            let body = json!({
                "upload": upload.upload,
                "file": file,
                "bytes": fastrand::u32(200_000..6_000_000),
                "source": format!("gs://uploads/{}/{file}", upload.upload),
            });
            let format = file.rsplit('.').next().unwrap_or_default();
            Message::new(body.to_string())
                .with_attribute("format", format)
                .with_attribute("tenant", &upload.tenant)
                .with_attribute(CORRELATION_ATTRIBUTE, &upload.upload)
        };
        let client = unzip_client.clone();
        let images: Vec<Message> = upload.files.iter().map(create_image_message).collect();
        async move {
            sleep_random(100..600).await;
            ack_if_published(client.publish("images", &images).await)
        }
    });

    let thumbnail_client = create_client("thumbnailer");
    let notifications = thumbnail_client.publisher("notifications");
    let start_time = now();
    spawn_subscriber(&thumbnail_client, "thumbnail", 6, move |image: Message| {
        let notifications = notifications.clone();
        let is_slow = (now() - start_time).as_seconds() % CYCLE_SECONDS >= CYCLE_SECONDS / 2;
        async move {
            let is_poison = image.attributes.get("format") == Some("heic");
            if is_poison || fastrand::u8(..100) < THUMBNAIL_FAILURE_PERCENT {
                sleep_random(20..40).await;
                return Reply::Nack;
            }
            sleep_random(if is_slow { 500..1_100 } else { 100..260 }).await;
            let notification = Message { data: image.data, attributes: image.attributes, ..Message::default() };
            ack_if_published(notifications.publish(notification).await)
        }
    });

    spawn_subscriber(&create_client("notifier"), "notify", 20, async |_: Message| {
        sleep_random(20..200).await;
        Reply::Ack
    });
}

fn start_order_stream(create_client: ClientFactory) {
    spawn_publisher(&create_client("checkout"), "orders", 10..45, |number| {
        let customer = format!("c-{}", fastrand::u32(100..400));
        let region = choose_random(&["eu", "us", "apac"]);
        let order = json!({
            "order": 10_000 + number,
            "customer": customer,
            "items": fastrand::u32(1..8),
            "cents": fastrand::u32(300..40_000),
        });
        Message::new(order.to_string()).with_attribute("region", region).with_ordering_key(customer)
    });
    for _ in 0..ORDER_WORKER_COUNT {
        spawn_subscriber(&create_client("billing"), "orders-workers", 14, async |_: Message| {
            sleep_random(200..900).await;
            if fastrand::u16(..1_000) < ORDER_FAILURES_PER_THOUSAND { Reply::Nack } else { Reply::Ack }
        });
    }
    spawn_subscriber(&create_client("auditor"), "orders-audit", 100, async |_: Message| Reply::Ack);
    // This service has the topic's id wrong, so its requests fail.
    spawn_publisher(&create_client("importer"), "order", MISADDRESSED_PUBLISH_INTERVAL_MILLIS, |number| {
        Message::new(json!({ "order": 90_000 + number, "customer": "c-100" }).to_string())
    });
}

pub async fn create_resources(client: &Client) -> Result<()> {
    let subscriptions = vec![
        Subscription::new("unzip", "uploads"),
        Subscription::new("thumbnail", "images").with_dead_letters("images-dead", 5),
        Subscription::new("images-dead-inbox", "images-dead"),
        Subscription::new("notify", "notifications"),
    ];
    client.apply(&Topology { subscriptions, ..Topology::default() }).await?;
    client.create_with_topic(Subscription::new("orders-workers", "orders")).await?;
    let filter = r#"attributes.region = "eu""#.into();
    client.create_with_topic(Subscription { filter, ..Subscription::new("orders-audit", "orders") }).await?;
    Ok(())
}

pub fn start_traffic(create_client: ClientFactory) {
    start_image_pipeline(create_client);
    start_order_stream(create_client);
}
