//! `rust-bench LIBRARY ENDPOINT` prints CPU per message to publish and to consume, and publish-to-handler p50 and p99.

use std::time::Instant;

use cpu_time::ProcessTime;
use futures::StreamExt;
use futures::future::join_all;

const TOPIC: &str = "projects/bench/topics/orders";
const SUBSCRIPTION: &str = "projects/bench/subscriptions/workers";
const COUNT: usize = 100_000;
static DATA: [u8; 1_000] = [b'x'; 1_000];

async fn measure<F: Future>(publish: impl Fn() -> F, mut consume: impl AsyncFnMut()) {
    let get_micros_per_message = |since: ProcessTime| since.elapsed().as_secs_f64() * 1e6 / COUNT as f64;
    let start_time = ProcessTime::now();
    for _ in 0..COUNT / 1_000 {
        join_all((0..1_000).map(|_| publish()).collect::<Vec<_>>()).await;
    }
    let publish_micros = get_micros_per_message(start_time);
    let start_time = ProcessTime::now();
    for _ in 0..COUNT {
        consume().await;
    }
    let consume_micros = get_micros_per_message(start_time);
    let mut latencies = Vec::new();
    for _ in 0..300 {
        let send_time = Instant::now();
        futures::join!(publish(), consume());
        latencies.push(send_time.elapsed().as_secs_f64() * 1e3);
    }
    latencies.sort_by(f64::total_cmp);
    println!("{:?}", [publish_micros, consume_micros, latencies[150], latencies[297]]);
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let (library, endpoint) =
        std::env::args().nth(1).zip(std::env::args().nth(2)).ok_or("expected a library and an endpoint")?;
    if library == "pubscope" {
        let client = pubscope_client::Client::new(&endpoint, "bench");
        let publisher = client.publisher(TOPIC);
        let mut messages = None;
        let consume = async || {
            let messages = messages.get_or_insert_with(|| client.subscriber(SUBSCRIPTION).messages());
            messages.next().await.unwrap().unwrap().ack();
        };
        measure(|| publisher.publish(pubscope_client::Message::new(&DATA[..])), consume).await;
    } else {
        use google_cloud_pubsub::client::{Publisher, Subscriber};
        let anonymous = || google_cloud_auth::credentials::anonymous::Builder::new().build();
        let publisher = Publisher::builder(TOPIC).with_endpoint(&endpoint).with_credentials(anonymous());
        let publisher = publisher.set_message_count_threshold(1_000).build().await?;
        let subscriber = Subscriber::builder().with_endpoint(&endpoint).with_credentials(anonymous()).build().await?;
        let mut messages = subscriber.subscribe(SUBSCRIPTION).build();
        let consume = async || messages.next().await.unwrap().unwrap().1.ack();
        measure(|| publisher.publish(google_cloud_pubsub::model::Message::new().set_data(&DATA[..])), consume).await;
    }
    std::process::exit(0)
}
