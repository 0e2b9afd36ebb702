use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::task::{Context, Poll, Wake, Waker};
use std::time::Duration;

use futures::FutureExt;
use pubscope_broker::PullOptions;
use pubscope_model::Code;
use pubscope_server::BrokerHandle;
use serde_json::json;

use crate::support::{HISTORY_LIMIT, MEMORY_LIMIT, TestServer};

const SUBSCRIPTION: &str = "projects/app/subscriptions/orders";
const PULL_TIMEOUT: Duration = Duration::from_secs(600);

#[derive(Default)]
struct WakeFlag(AtomicBool);

impl Wake for WakeFlag {
    fn wake(self: Arc<Self>) {
        self.0.store(true, Relaxed);
    }
}

async fn start_server() -> TestServer {
    let server = TestServer { handle: BrokerHandle::start_in_memory(None, MEMORY_LIMIT, HISTORY_LIMIT) };
    server.create_topic_and_subscription("orders", json!({})).await;
    server
}

#[tokio::test]
async fn a_publish_wakes_only_as_many_consumers_as_it_needs() {
    let server = start_server().await;
    let options = PullOptions::new(2, "test".into());
    let create_consumer =
        |_| (server.handle.pull(SUBSCRIPTION, &options, PULL_TIMEOUT).boxed(), Arc::<WakeFlag>::default());
    let mut consumers: Vec<_> = (0..500).map(create_consumer).collect();
    for (pull, flag) in &mut consumers {
        assert!(pull.poll_unpin(&mut Context::from_waker(&Waker::from(flag.clone()))).is_pending());
    }
    server.try_publish("orders", 5, 10).now_or_never().unwrap().unwrap();
    let mut batch_sizes = Vec::new();
    while let Some((pull, flag)) = consumers.iter_mut().find(|(_, flag)| flag.0.swap(false, Relaxed)) {
        let mut pull = tokio::task::unconstrained(pull);
        batch_sizes.push(match pull.poll_unpin(&mut Context::from_waker(&Waker::from(flag.clone()))) {
            Poll::Ready(received) => received.unwrap().len(),
            Poll::Pending => 0,
        });
    }
    assert_eq!(batch_sizes, [2, 2, 1]);
}

#[tokio::test]
async fn a_stalled_consumer_does_not_keep_a_message_from_the_others() {
    let server = start_server().await;
    let options = PullOptions::new(1, "test".into());
    let mut stalled_pull = server.handle.pull(SUBSCRIPTION, &options, PULL_TIMEOUT).boxed();
    assert!((&mut stalled_pull).now_or_never().is_none());
    let active_pull = server.handle.pull(SUBSCRIPTION, &options, Duration::from_secs(30));
    let (received, _) = tokio::join!(active_pull, server.try_publish("orders", 1, 10));
    assert_eq!(received.unwrap().len(), 1);
}

#[tokio::test]
async fn deleting_a_subscription_wakes_all_of_its_consumers() {
    let server = start_server().await;
    let options = PullOptions::new(1, "test".into());
    let pulls =
        futures::future::join_all((0..5).map(|_| server.handle.pull(SUBSCRIPTION, &options, Duration::from_secs(30))));
    let (results, _) = tokio::join!(pulls, server.call_api("DELETE", "subscriptions/orders", json!({})));
    assert!(results.into_iter().all(|result| result.is_err_and(|status| status.code == Code::NotFound)));
}
