//! A service with two subscriptions on one topic: each gets every order, and handles it in its own way.
//!
//! `PUBSUB_EMULATOR_HOST=localhost:8085 cargo run -p pubscope-client --example worker -- demo`

#[cfg(not(target_arch = "wasm32"))]
#[tokio::main]
async fn main() -> pubscope_client::Result<()> {
    use pubscope_client::{Client, Dedupe, Json, SubscriberOptions, Subscription};

    #[derive(serde::Deserialize)]
    struct Order {
        id: u64,
    }

    let project = std::env::args().nth(1).unwrap_or("demo".into());
    let client = Client::from_env(&project);
    client.create_with_topic(Subscription::new("orders-billing", "orders").with_dead_letters("orders-dead", 5)).await?;
    client.create_with_topic(Subscription::new("orders-audit", "orders")).await?;
    println!("ready");

    let dedupe_options = SubscriberOptions { dedupe: Some(Dedupe::default()), ..SubscriberOptions::default() };
    let billing = client.subscriber_with("orders-billing", dedupe_options);
    let audit = client.subscriber("orders-audit");
    let subscribers = [billing.clone(), audit.clone()];
    tokio::spawn(async move {
        let _ = tokio::signal::ctrl_c().await;
        for subscriber in subscribers {
            subscriber.stop();
        }
    });
    let (billing_stats, audit_stats) = tokio::try_join!(
        billing.run(async |Json(order): Json<Order>| println!("billed {}", order.id)),
        audit.run(async |text: String| println!("audited {text}")),
    )?;
    println!("stopped after billing {} and auditing {}", billing_stats.acked, audit_stats.acked);
    Ok(())
}

#[cfg(target_arch = "wasm32")]
fn main() {}
