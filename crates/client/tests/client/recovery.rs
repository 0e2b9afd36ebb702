//! A subscriber's response to failed pulls and acks.

use futures::{StreamExt, TryStreamExt};
use pubscope_client::runtime::{now, with_timeout};
use pubscope_client::{Code, Error, ResourceKind, SignedDuration, SubscriberOptions, Subscription};

use crate::support::server::{Fault, Operation, Server};
use crate::support::*;

#[tokio::test(start_paused = true)]
async fn an_ack_is_retried_through_an_outage_of_five_minutes() {
    let server = Server::start(create_config(), &create_messages(1, "")).await;
    let errors = Recorder::default();
    let options = SubscriberOptions { max_outstanding: 1, ..errors.create_options() };
    let mut stream = server.connect().subscriber_with(SUBSCRIPTION, options).messages();
    let delivery = stream.try_next().await.unwrap().unwrap();
    server.start_outage(300, Fault::Refuse);
    delivery.ack().await.unwrap();
    stream.close().await;
    assert_eq!(server.read_backlog().await, [""; 0]);
    assert!((10..=31).contains(&errors.get_count()), "{} reports in 300 s", errors.get_count());
}

#[tokio::test(start_paused = true)]
async fn an_outage_delays_a_shutdown_by_less_than_a_minute() {
    let server = Server::start(create_config(), &create_messages(1, "")).await;
    let mut stream = server.connect().subscriber_with(SUBSCRIPTION, create_silent_options()).messages();
    let delivery = stream.try_next().await.unwrap().unwrap();
    server.start_outage(1_000, Fault::Refuse);
    let ack_result = delivery.ack();
    assert_eq!(with_timeout(SignedDuration::from_seconds(60), stream.close()).await, Some(()));
    assert_eq!(ack_result.await.unwrap_err().code(), Code::Unavailable);
}

#[tokio::test(start_paused = true)]
async fn an_ack_that_is_deferred_for_key_order_succeeds_after_the_earlier_ack() {
    let config = Subscription { enable_exactly_once_delivery: true, ..create_ordered_config() };
    let server = Server::start(config, &create_messages(2, "key")).await;
    let mut stream = server.connect().subscriber(SUBSCRIPTION).messages();
    let first = stream.try_next().await.unwrap().unwrap();
    let second_result = stream.try_next().await.unwrap().unwrap().ack();
    sleep_seconds(3).await;
    first.ack().await.unwrap();
    second_result.await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn transient_errors_are_reported_and_retried() {
    let cases = [
        (Fault::Fail(Code::NotFound), Code::NotFound),
        (Fault::Fail(Code::PermissionDenied), Code::PermissionDenied),
        (Fault::Fail(Code::Unauthenticated), Code::Unauthenticated),
        (Fault::Respond(404, "no upstream"), Code::Unimplemented),
    ];
    for (fault, expected_code) in cases {
        let server = Server::start(create_config(), &create_messages(1, "")).await;
        let errors = Recorder::default();
        server.start_outage(45, fault);
        let mut stream = server.connect().subscriber_with(SUBSCRIPTION, errors.create_options()).messages();
        assert_eq!(stream.try_next().await.unwrap().unwrap().data, "0");
        assert_eq!(errors.get_codes().first(), Some(&expected_code));
    }
}

#[tokio::test(start_paused = true)]
async fn a_subscriber_continues_on_a_recreated_subscription_with_its_new_settings() {
    let server = Server::start(create_config(), &[]).await;
    let subscriber = server.connect().subscriber_with(SUBSCRIPTION, create_silent_options());
    let handler_events = Recorder::default();
    let run = subscriber.run(async |text: String| {
        handler_events.push(format!("start {text}"));
        sleep_seconds(1).await;
        handler_events.push(format!("end {text}"));
    });
    let recreate = async {
        let admin = server.connect_directly();
        sleep_seconds(1).await;
        admin.delete(ResourceKind::Subscription, SUBSCRIPTION).await.unwrap();
        sleep_seconds(30).await;
        admin.create_subscription(create_ordered_config()).await.unwrap();
        admin.publish(TOPIC, &create_messages(2, "key")).await.unwrap();
        sleep_seconds(60).await;
        subscriber.stop();
    };
    tokio::join!(run, recreate).0.unwrap();
    assert_eq!(handler_events.to_vec(), ["start 0", "end 0", "start 1", "end 1"]);
}

#[tokio::test(start_paused = true)]
async fn a_missing_subscription_ends_the_subscriber_at_the_recovery_timeout() {
    let server = Server::start(create_config(), &[]).await;
    let start_time = now();
    let result = server.connect().subscriber_with("missing", create_silent_options()).run(async |_: String| ()).await;
    assert_eq!(result.unwrap_err().code(), Code::NotFound);
    assert_eq!((now() - start_time).as_seconds(), 60);
}

#[tokio::test(start_paused = true)]
async fn an_invalid_request_ends_the_subscriber_at_once() {
    let server = Server::start(create_config(), &[]).await;
    server.fail_operation(Operation::WaitingPull, Fault::Fail(Code::FailedPrecondition));
    let start_time = now();
    let result = server.connect().subscriber(SUBSCRIPTION).run(async |_: String| ()).await;
    assert_eq!(result.unwrap_err().code(), Code::FailedPrecondition);
    assert_eq!((now() - start_time).as_seconds(), 0);
}

#[tokio::test(start_paused = true)]
async fn an_endpoint_that_never_responds_is_reported() {
    let server = Server::start(create_config(), &[]).await;
    let errors = Recorder::default();
    server.start_outage(1_000, Fault::Hang);
    let mut stream = server.connect().subscriber_with(SUBSCRIPTION, errors.create_options()).messages();
    with_timeout(SignedDuration::from_seconds(6), stream.next()).await;
    assert!(matches!(errors.to_vec()[..], [Error::Timeout { .. }]));
    assert!(matches!(server.connect().pull(SUBSCRIPTION, 1).await, Err(Error::Timeout { .. })));
}

#[tokio::test(start_paused = true)]
async fn an_endpoint_that_stops_responding_is_reported_and_retried() {
    let server = Server::start(create_config(), &[]).await;
    let errors = Recorder::default();
    let mut stream = server.connect().subscriber_with(SUBSCRIPTION, errors.create_options()).messages();
    with_timeout(SignedDuration::from_seconds(5), stream.next()).await;
    server.start_outage(200, Fault::Hang);
    wait_until(100, || errors.get_codes() == [Code::DeadlineExceeded]).await;
    server.connect_directly().publish(TOPIC, &create_messages(1, "")).await.unwrap();
    assert_eq!(stream.try_next().await.unwrap().unwrap().data, "0");
}

#[tokio::test(start_paused = true)]
async fn a_server_that_holds_idle_pulls_past_the_timeout_is_not_an_error() {
    let server = Server::start(create_config(), &[]).await;
    let errors = Recorder::default();
    server.fail_operation(Operation::WaitingPull, Fault::DelayResponse(SignedDuration::from_seconds(70)));
    let mut stream = server.connect().subscriber_with(SUBSCRIPTION, errors.create_options()).messages();
    assert!(with_timeout(SignedDuration::from_seconds(600), stream.next()).await.is_none());
    assert_eq!(errors.to_vec(), []);
}
