//! Extending leases, and dropping the messages whose leases have ended.

use futures::{StreamExt, TryStreamExt};
use pubscope_client::runtime::{Task, now, with_timeout};
use pubscope_client::{
    Code, Dedupe, Error, Message, SeekTarget, SeenStore, SignedDuration, SubscriberOptions, Subscription, Timestamp,
};

use crate::support::broker::ACK_ID_ATTRIBUTE;
use crate::support::server::{Fault, Operation, Server};
use crate::support::*;

fn create_exactly_once_config() -> Subscription {
    Subscription { enable_exactly_once_delivery: true, ack_deadline_seconds: 10, ..create_ordered_config() }
}

/// Runs a handler for two minutes on three messages with one key. The first call takes `first_call_seconds`, while the
/// others are buffered and `interfere` runs. Returns the payloads that the handler saw.
async fn handle_with_slow_first_call(
    server: &Server,
    options: SubscriberOptions,
    first_call_seconds: i64,
    interfere: impl AsyncFnOnce(),
) -> Vec<String> {
    server.connect_directly().publish(TOPIC, &create_messages(3, "key")).await.unwrap();
    let subscriber = server.connect().subscriber_with(SUBSCRIPTION, options);
    let handled_payloads = Recorder::default();
    let run = subscriber.run(async |text: String| {
        handled_payloads.push(text);
        if handled_payloads.get_count() == 1 {
            sleep_seconds(first_call_seconds).await;
        }
    });
    let control = async {
        sleep_seconds(1).await;
        interfere().await;
        sleep_seconds(120).await;
        subscriber.stop();
    };
    tokio::join!(run, control).0.unwrap();
    handled_payloads.to_vec()
}

#[tokio::test(start_paused = true)]
async fn a_buffered_message_whose_extension_is_rejected_is_dropped() {
    let server = Server::start(create_exactly_once_config(), &[]).await;
    let errors = Recorder::default();
    let handled_payloads = handle_with_slow_first_call(&server, errors.create_options(), 8, async || {
        // A purge invalidates every ack id.
        server
            .connect_directly()
            .seek(SUBSCRIPTION, SeekTarget::Time(now() + SignedDuration::from_days(1)))
            .await
            .unwrap();
    });
    assert_eq!(handled_payloads.await, ["0"]);
    assert!(errors.to_vec().contains(&Error::LeasesLost { message_count: 2 }));
}

#[tokio::test(start_paused = true)]
async fn a_rejection_that_names_no_ack_id_drops_the_buffered_messages() {
    let server = Server::start(create_exactly_once_config(), &[]).await;
    let errors = Recorder::default();
    server.fail_operation(Operation::Extend, Fault::Fail(Code::InvalidArgument));
    let handled_payloads = handle_with_slow_first_call(&server, errors.create_options(), 8, async || {}).await;
    assert_eq!(handled_payloads, ["0", "1", "2"]);
    assert!(errors.to_vec().contains(&Error::LeasesLost { message_count: 2 }));
}

#[tokio::test(start_paused = true)]
async fn buffered_messages_that_expire_in_an_outage_are_handled_only_after_redelivery() {
    let server = Server::start(create_exactly_once_config(), &[]).await;
    // The outage starts after the settings request and the first pull.
    let outage_end_time = now() + SignedDuration::from_seconds(40);
    let mut request_count = 0;
    server.inject_faults(move |request| {
        request_count += 1;
        (request_count > 2 && request.time < outage_end_time).then_some(Fault::Refuse)
    });
    let handled_payloads = handle_with_slow_first_call(&server, create_silent_options(), 15, async || {});
    assert_eq!(handled_payloads.await, ["0", "0", "1", "2"]);
    assert_eq!(server.read_backlog().await, [""; 0]);
}

#[tokio::test(start_paused = true)]
async fn a_redelivery_replaces_the_buffered_copy() {
    let server = Server::start(create_ordered_config(), &[]).await;
    let handled_payloads = handle_with_slow_first_call(&server, create_silent_options(), 8, async || {
        server.connect_directly().seek(SUBSCRIPTION, SeekTarget::Time(Timestamp::EPOCH)).await.unwrap();
    });
    assert_eq!(handled_payloads.await, ["0", "0", "1", "2"]);
}

#[tokio::test(start_paused = true)]
async fn a_lost_extension_is_sent_again_before_the_lease_expires() {
    let server = Server::start(create_exactly_once_config(), &[]).await;
    let errors = Recorder::default();
    let handled_payloads = handle_with_slow_first_call(&server, errors.create_options(), 100, async || {
        server.start_outage(6, Fault::Hang)
    });
    assert_eq!(handled_payloads.await, ["0", "1", "2"]);
    assert!(errors.to_vec().iter().all(|error| matches!(error, Error::Timeout { .. })));
}

#[tokio::test(start_paused = true)]
async fn extensions_are_concurrent_and_request_sixty_seconds() {
    let server = Server::start(create_exactly_once_config(), &create_messages(4_000, "")).await;
    server.fail_operation(Operation::Extend, Fault::DelayRequest(SignedDuration::from_seconds(3)));
    let options = SubscriberOptions { max_outstanding: 4_000, ..SubscriberOptions::default() };
    let stream = server.connect().subscriber_with(SUBSCRIPTION, options).messages();
    sleep_seconds(20).await;
    assert_eq!(server.connect_directly().pull_immediately(SUBSCRIPTION, 1).await.unwrap(), []);
    assert!(server.get_requests(Operation::Extend).iter().all(|request| request.body["ackDeadlineSeconds"] == 60));
    assert_eq!(stream.take(4_000).count().await, 4_000);
}

#[tokio::test(start_paused = true)]
async fn a_message_that_is_never_settled_is_reported_and_redelivered() {
    let server = Server::start(create_config(), &create_messages(1, "")).await;
    let errors = Recorder::default();
    let options = SubscriberOptions { max_outstanding: 1, ..errors.create_options() };
    let mut stream = server.connect().subscriber_with(SUBSCRIPTION, options).messages();
    let unsettled = stream.try_next().await.unwrap().unwrap();
    assert!(with_timeout(SignedDuration::from_seconds(3_600), stream.next()).await.is_none());
    let redelivered =
        with_timeout(SignedDuration::from_seconds(100), stream.try_next()).await.unwrap().unwrap().unwrap();
    assert_eq!(redelivered.message_id, unsettled.message_id);
    assert_eq!(errors.get_codes(), [Code::DeadlineExceeded]);
}

/// A store whose first lookup takes 30 seconds.
#[derive(Default)]
struct SlowStore(Recorder<()>);

impl SeenStore for SlowStore {
    fn contains<'a>(&'a self, _: &'a str) -> Task<'a, Result<bool, String>> {
        Box::pin(async {
            self.0.push(());
            if self.0.get_count() == 1 {
                sleep_seconds(30).await;
            }
            Ok(false)
        })
    }

    fn insert<'a>(&'a self, _: &'a str) -> Task<'a, Result<(), String>> {
        Box::pin(async { Ok(()) })
    }
}

#[tokio::test(start_paused = true)]
async fn a_lease_that_ends_during_the_dedupe_lookup_skips_the_handler() {
    let server = Server::start(create_exactly_once_config(), &create_messages(1, "")).await;
    server.fail_operation(Operation::Extend, Fault::Refuse);
    let dedupe = Some(Dedupe::default().with_store(SlowStore::default()));
    let options = SubscriberOptions { dedupe, max_outstanding: 1, ..create_silent_options() };
    let handled_ack_ids = Recorder::default();
    let subscriber = server.connect().subscriber_with(SUBSCRIPTION, options);
    let handler =
        async |message: Message| handled_ack_ids.push(message.attributes.get(ACK_ID_ATTRIBUTE).unwrap().to_owned());
    assert_eq!(subscriber.drain(10, handler).await.unwrap().acked, 1);
    let expired_ack_id = server.get_requests(Operation::Extend)[0].body["ackIds"][0].clone();
    assert_ne!(expired_ack_id, handled_ack_ids.to_vec()[0]);
}
