//! Publishing during outages.

use futures::future::join_all;
use pubscope_client::runtime::{now, sleep};
use pubscope_client::{Code, Error, Message, PublisherOptions, SignedDuration};

use crate::support::server::{Fault, Operation, Server};
use crate::support::*;

#[tokio::test(start_paused = true)]
async fn an_outage_of_nine_minutes_rejects_nothing_and_keeps_key_order() {
    for fault in [Fault::Refuse, Fault::Hang, Fault::Fail(Code::Unavailable)] {
        let server = Server::start(create_ordered_config(), &[]).await;
        let publisher = server.connect().publisher(TOPIC);
        server.start_outage(530, fault);
        for message in create_messages(50, "key") {
            publisher.publish(message);
            sleep_seconds(1).await;
        }
        publisher.flush().await.unwrap();
        assert_eq!(server.read_backlog().await, (0..50).map(|index| index.to_string()).collect::<Vec<_>>());
    }
}

#[tokio::test(start_paused = true)]
async fn direct_publishes_and_acks_are_retried_through_an_outage() {
    let server = Server::start(create_config(), &[]).await;
    let client = server.connect();
    server.start_outage(20, Fault::Refuse);
    client.publish(TOPIC, &create_messages(2, "")).await.unwrap();
    let received = client.pull(SUBSCRIPTION, 2).await.unwrap();
    server.start_outage(20, Fault::Refuse);
    client.acknowledge(SUBSCRIPTION, &[received[0].ack_id.clone()]).await.unwrap();
    server.start_outage(20, Fault::Refuse);
    assert_eq!(client.send_ack_requests(SUBSCRIPTION, &[received[1].ack_id.clone()], None).await, []);
    assert_eq!(server.read_backlog().await, [""; 0]);
}

#[tokio::test(start_paused = true)]
async fn a_publish_fails_at_the_retry_timeout_and_pauses_its_key() {
    let cases = [(None, Fault::Refuse, 600), (Some(30), Fault::Refuse, 30), (Some(30), Fault::Hang, 30)];
    for (configured_seconds, fault, expected_seconds) in cases {
        let server = Server::start(create_config(), &[]).await;
        let mut client = server.connect();
        if let Some(seconds) = configured_seconds {
            client = client.with_retry_timeout(SignedDuration::from_seconds(seconds));
        }
        let publisher = client.publisher(TOPIC);
        let publish = || publisher.publish(Message::new("x").with_ordering_key("key"));
        server.start_outage(1_000, fault);
        let start_time = now();
        assert!(publish().await.unwrap_err().is_outcome_unknown());
        assert_eq!((now() - start_time).as_seconds(), expected_seconds);

        sleep_seconds(1_000).await;
        assert!(matches!(publish().await, Err(Error::OrderingKeyPaused { .. })));
        publisher.resume("key");
        publish().await.unwrap();
    }
}

#[tokio::test(start_paused = true)]
async fn batches_queued_during_an_outage_share_one_timeout() {
    let server = Server::start(create_config(), &[]).await;
    let options = PublisherOptions { max_messages: 1, max_requests: 1, ..PublisherOptions::default() };
    let publisher = server.connect().publisher_with(TOPIC, options);
    server.start_outage(100_000, Fault::Refuse);
    let start_time = now();
    let results = join_all(create_messages(20, "").into_iter().map(|message| publisher.publish(message))).await;
    assert!(results.iter().all(Result::is_err));
    assert_eq!((now() - start_time).as_seconds(), 600);
}

#[tokio::test(start_paused = true)]
async fn a_batch_that_waited_behind_slow_successes_is_still_retried() {
    let server = Server::start(create_config(), &[]).await;
    let options = PublisherOptions { max_messages: 1, max_requests: 1, ..PublisherOptions::default() };
    let publisher =
        server.connect().with_retry_timeout(SignedDuration::from_seconds(30)).publisher_with(TOPIC, options);
    let mut request_count = 0;
    server.inject_faults(move |_| {
        request_count += 1;
        Some(if request_count == 10 { Fault::Refuse } else { Fault::DelayResponse(SignedDuration::from_seconds(10)) })
    });
    for message in create_messages(10, "") {
        publisher.publish(message);
    }
    publisher.flush().await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_permanent_error_is_not_retried() {
    let server = Server::start(create_config(), &[]).await;
    let error = server.connect().publisher("missing").publish(Message::new("x")).await.unwrap_err();
    assert_eq!(error.code(), Code::NotFound);
    assert_eq!(server.get_requests(Operation::Publish).len(), 1);
}

#[tokio::test(start_paused = true)]
async fn without_retries_each_call_sends_one_request_with_the_full_timeout() {
    let server = Server::start(create_config(), &[]).await;
    let client = server.connect().without_retries();
    let ack_ids = ["id".to_owned()];
    server.start_outage(1_000, Fault::Hang);
    let error = client.publish(TOPIC, &create_messages(1, "")).await.unwrap_err();
    assert!(matches!(error, Error::Timeout { after, .. } if after == SignedDuration::from_seconds(60)));
    client.acknowledge(SUBSCRIPTION, &ack_ids).await.unwrap_err();
    client.nack(SUBSCRIPTION, &ack_ids).await.unwrap_err();
    assert_eq!(client.pull(SUBSCRIPTION, 1).await, Ok(vec![]));
    for operation in [Operation::Publish, Operation::Ack, Operation::Nack, Operation::WaitingPull] {
        assert_eq!(server.get_requests(operation).len(), 1, "{operation:?}");
    }
    assert_eq!(server.get_requests(Operation::ImmediatePull).len(), 0);
}

#[tokio::test(start_paused = true)]
async fn a_batch_is_sent_after_its_delay() {
    let server = Server::start(create_config(), &[]).await;
    let options = PublisherOptions { max_delay: SignedDuration::from_seconds(5), ..PublisherOptions::default() };
    let publisher = server.connect().publisher_with(TOPIC, options);
    for message in create_messages(4, "") {
        publisher.publish(message);
        sleep(SignedDuration::from_millis(1_200)).await;
    }
    assert_eq!(server.get_requests(Operation::Publish).len(), 0);
    sleep_seconds(1).await;
    let requests = server.get_requests(Operation::Publish);
    assert_eq!(
        requests.iter().map(|request| request.body["messages"].as_array().unwrap().len()).collect::<Vec<_>>(),
        [4]
    );
}
