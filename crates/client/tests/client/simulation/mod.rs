//! A publisher and a subscriber under seeded faults. `SIMULATION_SEEDS=1000 cargo test -p pubscope-client simulation`
//! runs more seeds.

mod observer;

use std::collections::HashSet;
use std::ops::Range;
use std::sync::{Arc, Mutex};

use fastrand::Rng;
use futures::FutureExt;
use pubscope_client::runtime::{lock, now, sleep};
use pubscope_client::{
    Client, Code, Error, Message, PublisherOptions, Reply, SeekTarget, SignedDuration, SubscriberOptions, Subscription,
    Timestamp,
};

use self::observer::{Observations, Observer};
use crate::support::broker::ACK_ID_ATTRIBUTE;
use crate::support::server::{Fault, Server};
use crate::support::*;

const DEFAULT_SEED_COUNT: u64 = 12;
const MESSAGE_COUNT: usize = 240;
/// Message `index` has the key `index % KEY_COUNT`, where 0 means no key.
const KEY_COUNT: usize = 6;
const MAX_OUTSTANDING: usize = 20;
const MAX_UNCONFIRMED: usize = 30;
const MAX_PUBLISH_REQUESTS: usize = 3;

/// Returns three outages of up to five minutes. The first lasts that long.
fn generate_outages(rng: &mut Rng) -> Vec<(Range<Timestamp>, Fault)> {
    let mut start_time = now() + SignedDuration::from_seconds(rng.i64(0..40));
    let generate_outage = |seconds| {
        let period = start_time..start_time + SignedDuration::from_seconds(seconds);
        start_time = period.end + SignedDuration::from_seconds(200);
        period
    };
    let periods = [300, rng.i64(1..=300), rng.i64(1..=60)].map(generate_outage);
    let faults = [Fault::Refuse, Fault::Hang, Fault::Fail(Code::Unavailable)];
    periods.into_iter().map(|period| (period, rng.choice(&faults).unwrap().clone())).collect()
}

fn inject_random_faults(server: &Server, mut rng: Rng) {
    let outages = generate_outages(&mut rng);
    server.inject_faults(move |request| {
        if let Some((_, fault)) = outages.iter().find(|(period, _)| period.contains(&request.time)) {
            return Some(fault.clone());
        }
        match rng.u32(0..100) {
            0..3 => Some(Fault::Refuse),
            3..6 => Some(Fault::DropResponse),
            6..9 => Some(Fault::Fail(rng.choice([Code::Unavailable, Code::Internal, Code::ResourceExhausted])?)),
            9 => Some(Fault::Hang),
            10 => Some(Fault::DelayRequest(SignedDuration::from_seconds(rng.i64(5..90)))),
            11 => Some(Fault::DelayResponse(SignedDuration::from_seconds(rng.i64(5..90)))),
            12..30 => Some(Fault::DelayRequest(SignedDuration::from_millis(rng.i64(0..800)))),
            30..50 => Some(Fault::DelayResponse(SignedDuration::from_millis(rng.i64(0..800)))),
            _ => None,
        }
    });
}

async fn publish_messages(client: &Client, mut rng: Rng) {
    let options = PublisherOptions {
        max_messages: 5,
        max_requests: MAX_PUBLISH_REQUESTS,
        max_outstanding: MAX_UNCONFIRMED,
        ..PublisherOptions::default()
    };
    let publisher = client.publisher_with(TOPIC, options);
    let mut unconfirmed = Vec::new();
    for index in 0..MESSAGE_COUNT {
        let ordering_key = if index % KEY_COUNT == 0 { String::new() } else { format!("key-{}", index % KEY_COUNT) };
        publisher.ready().await;
        unconfirmed.push(publisher.publish(Message::new(index.to_string()).with_ordering_key(ordering_key)));
        unconfirmed.retain_mut(|publish_future| publish_future.now_or_never().map(Result::unwrap).is_none());
        assert!(unconfirmed.len() <= MAX_UNCONFIRMED, "{} messages are unconfirmed", unconfirmed.len());
        if rng.u32(0..10) == 0 {
            sleep_seconds(rng.i64(0..30)).await;
        }
    }
    publisher.flush().await.unwrap();
}

/// What the handlers have done. They record violations, because the subscriber would catch a panic.
#[derive(Default)]
struct HandlerLog {
    completed_indexes: HashSet<usize>,
    running_indexes: Vec<usize>,
    violations: Vec<String>,
}

impl HandlerLog {
    fn record_start(&mut self, index: usize, is_known_lost: bool) {
        let key = index % KEY_COUNT;
        let has_key = key != 0;
        if is_known_lost {
            self.violations.push(format!("message {index} was handled after its lease was lost"));
        }
        if has_key && index >= KEY_COUNT && !self.completed_indexes.contains(&(index - KEY_COUNT)) {
            self.violations.push(format!("message {index} was handled before its predecessor"));
        }
        if has_key && self.running_indexes.iter().any(|running| running % KEY_COUNT == key) {
            self.violations.push(format!("message {index} was handled concurrently with its key"));
        }
        self.running_indexes.push(index);
        if self.running_indexes.len() > MAX_OUTSTANDING {
            self.violations.push(format!("{} handlers ran at once", self.running_indexes.len()));
        }
    }

    fn record_end(&mut self, index: usize, reply: Reply) {
        let running_index = self.running_indexes.iter().position(|running| *running == index).unwrap();
        self.running_indexes.remove(running_index);
        if reply == Reply::Ack {
            self.completed_indexes.insert(index);
        }
    }
}

/// Runs one seed. Returns the number of buffered messages that the subscriber dropped.
async fn run_simulation(seed: u64) -> usize {
    // The client's jitter comes from this thread's generator.
    fastrand::seed(seed);
    let mut rng = Rng::with_seed(seed);
    let config = Subscription {
        enable_exactly_once_delivery: seed % 2 == 1,
        ack_deadline_seconds: if seed % 4 < 2 { 10 } else { 40 },
        ..create_ordered_config()
    };
    let server = Server::start(config, &[]).await;
    inject_random_faults(&server, rng.fork());
    let observations = Arc::new(Mutex::new(Observations::default()));
    let client =
        server.connect().with_transport(Observer { server: server.clone(), observations: observations.clone() });

    let errors = Recorder::default();
    let options = SubscriberOptions { max_outstanding: MAX_OUTSTANDING, ..errors.create_options() };
    let subscriber = client.subscriber_with(SUBSCRIPTION, options);
    let log = Mutex::new(HandlerLog::default());
    let handler_rng = Mutex::new(rng.fork());
    let consume = subscriber.run(async |message: Message| {
        let index = str::from_utf8(&message.data).unwrap().parse().unwrap();
        let is_known_lost = lock(&observations).is_known_lost(message.attributes.get(ACK_ID_ATTRIBUTE).unwrap());
        lock(&log).record_start(index, is_known_lost);
        let mut rng = lock(&handler_rng).fork();
        let max_millis = if rng.u32(0..15) == 0 { 90_000 } else { 2_000 };
        sleep(SignedDuration::from_millis(rng.i64(0..max_millis))).await;
        let reply = if rng.u32(0..20) == 0 { Reply::Nack } else { Reply::Ack };
        lock(&log).record_end(index, reply);
        reply
    });
    let seek_delay_seconds = rng.i64(0..700);
    let invalidate_leases = async {
        sleep_seconds(seek_delay_seconds).await;
        server.connect_directly().seek(SUBSCRIPTION, SeekTarget::Time(Timestamp::EPOCH)).await.unwrap();
    };
    let produce = async {
        publish_messages(&client, rng.fork()).await;
        wait_until(7_200, || lock(&log).completed_indexes.len() == MESSAGE_COUNT).await;
        // Without faults, the remaining duplicates are handled and acked.
        server.inject_faults(|_| None);
        sleep_seconds(600).await;
        subscriber.stop();
    };
    tokio::join!(consume, produce, invalidate_leases).0.unwrap();

    assert_eq!(lock(&log).violations, [""; 0]);
    assert_eq!(server.read_backlog().await, [""; 0]);
    assert_eq!(lock(&observations).peak_outstanding_count, MAX_OUTSTANDING);
    assert_eq!(lock(&observations).peak_publish_request_count, MAX_PUBLISH_REQUESTS);
    let get_dropped_count = |error| if let Error::LeasesLost { message_count } = error { message_count } else { 0 };
    errors.to_vec().into_iter().map(get_dropped_count).sum()
}

#[test]
fn faults_cause_no_message_loss_and_violate_no_ordering_limit_or_lease() {
    let seed_count = std::env::var("SIMULATION_SEEDS").map_or(DEFAULT_SEED_COUNT, |count| count.parse().unwrap());
    let mut dropped_count = 0;
    for seed in 0..seed_count {
        println!("seed {seed}");
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build().unwrap();
        dropped_count += runtime.block_on(run_simulation(seed));
    }
    assert!(dropped_count > 0, "no lease was lost, so the faults are too mild");
}
