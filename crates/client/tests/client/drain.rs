//! When a bounded run ends.

use pubscope_client::runtime::now;
use pubscope_client::{Code, Reply, SignedDuration, SubscriberOptions};

use crate::support::server::{Fault, Operation, Server};
use crate::support::*;

#[tokio::test(start_paused = true)]
async fn empty_immediate_pulls_do_not_hide_a_backlog() {
    let server = Server::start(create_config(), &create_messages(25, "")).await;
    let mut waiting_pull_count = 0;
    server.inject_faults(move |request| match request.operation {
        Operation::ImmediatePull => Some(Fault::Respond(200, "{}")),
        Operation::WaitingPull => {
            waiting_pull_count += 1;
            Some(if waiting_pull_count <= 4 {
                Fault::Respond(200, "{}")
            } else {
                Fault::DelayResponse(SignedDuration::from_seconds(2))
            })
        }
        _ => None,
    });
    let options = SubscriberOptions { max_outstanding: 10, ..SubscriberOptions::default() };
    let stats = server.connect().subscriber_with(SUBSCRIPTION, options).drain(100, async |_: String| ()).await;
    assert_eq!(stats.unwrap().acked, 25);
}

#[tokio::test(start_paused = true)]
async fn an_empty_subscription_ends_at_the_idle_timeout() {
    let server = Server::start(create_config(), &[]).await;
    for seconds in [0, 5, 50, 130] {
        let options =
            SubscriberOptions { idle_timeout: SignedDuration::from_seconds(seconds), ..SubscriberOptions::default() };
        let start_time = now();
        let stats = server.connect().subscriber_with(SUBSCRIPTION, options).drain(10, async |_: String| ()).await;
        assert_eq!(stats.unwrap().acked, 0);
        assert_eq!((now() - start_time).as_seconds(), seconds);
    }
}

#[tokio::test(start_paused = true)]
async fn the_limit_is_exact() {
    let server = Server::start(create_config(), &create_messages(10, "")).await;
    assert_eq!(server.connect().subscriber(SUBSCRIPTION).drain(7, async |_: String| ()).await.unwrap().acked, 7);
    assert_eq!(server.read_backlog().await, ["7", "8", "9"]);
}

#[tokio::test(start_paused = true)]
async fn a_message_that_always_fails_ends_the_run() {
    let server = Server::start(create_config(), &create_messages(1, "")).await;
    let stats = server.connect().subscriber(SUBSCRIPTION).drain(1_000, async |_: String| Reply::Nack).await;
    assert_eq!(stats.unwrap().nacked, 6);
}

#[tokio::test(start_paused = true)]
async fn a_short_outage_is_retried_and_a_long_one_is_an_error() {
    let server = Server::start(create_config(), &create_messages(1, "")).await;
    let subscriber = server.connect().subscriber_with(SUBSCRIPTION, create_silent_options());
    server.start_outage(20, Fault::Refuse);
    assert_eq!(subscriber.drain(10, async |_: String| ()).await.unwrap().acked, 1);
    server.start_outage(1_000, Fault::Hang);
    assert_eq!(subscriber.drain(10, async |_: String| ()).await.unwrap_err().code(), Code::DeadlineExceeded);
    server.fail_operation(Operation::WaitingPull, Fault::Fail(Code::Unavailable));
    assert_eq!(subscriber.drain(10, async |_: String| ()).await.unwrap_err().code(), Code::Unavailable);
}

#[tokio::test(start_paused = true)]
async fn no_waiting_pull_is_left_on_googles_emulator() {
    let server = Server::start(create_config(), &create_messages(3, "")).await;
    server.inject_faults(|request| match request.operation {
        Operation::Get if request.path == "/" => Some(Fault::Respond(200, "Ok\n")),
        Operation::Get => Some(Fault::Respond(200, r#"{"ackDeadlineSeconds":10}"#)),
        _ => None,
    });
    assert_eq!(server.connect().subscriber(SUBSCRIPTION).drain(10, async |_: String| ()).await.unwrap().acked, 3);
    assert_eq!(server.get_requests(Operation::WaitingPull).len(), 0);
}
