pub mod broker;
pub mod keys;
pub mod server;

use std::sync::{Arc, Mutex};

use pubscope_client::runtime::{lock, now, sleep};
use pubscope_client::{Code, Error, Message, SignedDuration, SubscriberOptions, Subscription};

pub const PROJECT: &str = "demo";
pub const TOPIC: &str = "orders";
pub const SUBSCRIPTION: &str = "workers";

pub fn create_config() -> Subscription {
    Subscription::new(SUBSCRIPTION, TOPIC)
}

pub fn create_ordered_config() -> Subscription {
    Subscription { enable_message_ordering: true, ..create_config() }
}

/// Returns messages whose payloads are "0", "1" and so on.
pub fn create_messages(count: usize, ordering_key: &str) -> Vec<Message> {
    (0..count).map(|index| Message::new(index.to_string()).with_ordering_key(ordering_key)).collect()
}

pub async fn sleep_seconds(seconds: i64) {
    sleep(SignedDuration::from_seconds(seconds)).await;
}

/// Polls `condition` every 100 ms of simulated time. Panics after `timeout_seconds`.
pub async fn wait_until(timeout_seconds: i64, condition: impl Fn() -> bool) {
    let deadline = now() + SignedDuration::from_seconds(timeout_seconds);
    while !condition() {
        assert!(now() < deadline, "the condition did not hold within {timeout_seconds} s");
        sleep(SignedDuration::from_millis(100)).await;
    }
}

/// A list that clones share.
#[derive(Clone)]
pub struct Recorder<T>(Arc<Mutex<Vec<T>>>);

impl<T> Default for Recorder<T> {
    fn default() -> Self {
        Self(Arc::default())
    }
}

impl<T: Clone> Recorder<T> {
    pub fn push(&self, item: T) {
        lock(&self.0).push(item);
    }

    pub fn to_vec(&self) -> Vec<T> {
        lock(&self.0).clone()
    }

    pub fn get_count(&self) -> usize {
        lock(&self.0).len()
    }
}

impl Recorder<Error> {
    /// Returns default options whose `on_error` appends to this list.
    pub fn create_options(&self) -> SubscriberOptions {
        let errors = self.clone();
        SubscriberOptions { on_error: Arc::new(move |error| errors.push(error)), ..SubscriberOptions::default() }
    }

    pub fn get_codes(&self) -> Vec<Code> {
        self.to_vec().iter().map(Error::code).collect()
    }
}

pub fn create_silent_options() -> SubscriberOptions {
    Recorder::default().create_options()
}
