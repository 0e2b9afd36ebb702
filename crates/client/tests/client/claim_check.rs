//! Payloads that go through Cloud Storage.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use pubscope_client::runtime::lock;
use pubscope_client::{ClaimCheck, Code, Message, PublisherOptions, Result, SubscriberOptions};

use crate::support::server::{Fault, Operation, Server};
use crate::support::*;

const PAYLOAD_BYTES: usize = 10_000;

fn create_claim_check(server: &Server) -> Option<ClaimCheck> {
    Some(ClaimCheck::new(&server.connect(), ["bucket"]).with_threshold(1_000))
}

async fn publish_large_payloads(server: &Server, count: usize) -> Result<()> {
    let options = PublisherOptions { claim_check: create_claim_check(server), ..PublisherOptions::default() };
    let publisher = server.connect().publisher_with(TOPIC, options);
    for _ in 0..count {
        publisher.publish(Message::new(vec![7; PAYLOAD_BYTES]));
    }
    publisher.flush().await
}

/// Drains `count` messages with slow handlers. Returns the highest total of payload bytes in the handlers.
async fn measure_peak_bytes(server: &Server, count: usize, max_outstanding_bytes: usize) -> usize {
    let claim_check = create_claim_check(server);
    let options = SubscriberOptions { claim_check, max_outstanding_bytes, ..SubscriberOptions::default() };
    let current_bytes = AtomicUsize::new(0);
    let peak_bytes = AtomicUsize::new(0);
    let handler = async |message: Message| {
        assert_eq!(message.data, vec![7; PAYLOAD_BYTES]);
        peak_bytes.fetch_max(current_bytes.fetch_add(PAYLOAD_BYTES, Relaxed) + PAYLOAD_BYTES, Relaxed);
        sleep_seconds(2).await;
        current_bytes.fetch_sub(PAYLOAD_BYTES, Relaxed);
    };
    let stats = server.connect().subscriber_with(SUBSCRIPTION, options).drain(count, handler).await.unwrap();
    assert_eq!(stats.acked, count as u64);
    peak_bytes.into_inner()
}

#[tokio::test(start_paused = true)]
async fn payloads_count_against_the_byte_limit() {
    let server = Server::start(create_config(), &[]).await;
    publish_large_payloads(&server, 1_000).await.unwrap();
    assert_eq!(measure_peak_bytes(&server, 1_000, 105_000).await, 100_000);
}

#[tokio::test(start_paused = true)]
async fn payloads_over_the_byte_limit_are_handled_one_at_a_time() {
    let server = Server::start(create_config(), &[]).await;
    publish_large_payloads(&server, 3).await.unwrap();
    assert_eq!(measure_peak_bytes(&server, 3, 100).await, PAYLOAD_BYTES);
}

#[tokio::test(start_paused = true)]
async fn a_wrong_declared_size_is_corrected_after_the_download() {
    let reference = Message::new("gs://bucket/object").with_attribute("pubscope-claim-check", "1");
    let server = Server::start(create_config(), &vec![reference; 20]).await;
    lock(&server.objects).insert("object".into(), vec![7; PAYLOAD_BYTES].into());
    assert_eq!(measure_peak_bytes(&server, 20, 30_000).await, 30_000);
}

#[tokio::test(start_paused = true)]
async fn a_missing_object_is_not_found_and_named() {
    let reference = Message::new("gs://bucket/gone").with_attribute("pubscope-claim-check", "5");
    let server = Server::start(create_config(), &[reference]).await;
    let errors = Recorder::default();
    let options = SubscriberOptions { claim_check: create_claim_check(&server), ..errors.create_options() };
    let stats = server.connect().subscriber_with(SUBSCRIPTION, options).drain(1, async |_: Message| ()).await;
    assert_eq!(stats.unwrap().acked, 0);
    assert_eq!(errors.get_codes(), [Code::NotFound]);
    assert!(errors.to_vec()[0].to_string().contains("gs://bucket/gone"));
    assert_eq!(server.read_backlog().await, ["gs://bucket/gone"]);
}

#[tokio::test(start_paused = true)]
async fn a_retried_upload_needs_no_delete_permission() {
    let server = Server::start(create_config(), &[]).await;
    let mut first_fault = Some(Fault::DropResponse);
    server.inject_faults(move |_| first_fault.take());
    publish_large_payloads(&server, 1).await.unwrap();
    assert_eq!(server.get_requests(Operation::Upload).len(), 2);
    assert_eq!(measure_peak_bytes(&server, 1, 100_000).await, PAYLOAD_BYTES);
}

#[tokio::test(start_paused = true)]
async fn an_upload_is_retried_through_an_outage() {
    let server = Server::start(create_config(), &[]).await;
    server.start_outage(300, Fault::Respond(503, "Service Unavailable"));
    publish_large_payloads(&server, 1).await.unwrap();
    assert_eq!(lock(&server.objects).len(), 1);
}
