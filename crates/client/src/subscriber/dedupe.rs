//! Idempotent consuming: a message that was handled before is acked without being handled again.

use std::collections::{HashMap, HashSet, VecDeque};
use std::sync::{Arc, Mutex};

use pubscope_model::{Code, Message, ResourceKind, Status};

use super::handler::{Outcome, ProcessingError};
use super::{Reply, Subscriber};
use crate::Result;
use crate::runtime::{Callback, MaybeSendSync, Task, lock};

const DEFAULT_STORE_CAPACITY: usize = 100_000;

/// Records which keys have been handled. Back it with a database to share it between processes.
pub trait SeenStore: MaybeSendSync {
    /// Whether `key` was inserted before.
    fn contains<'a>(&'a self, key: &'a str) -> Task<'a, Result<bool, String>>;
    /// Records that the message with `key` was handled.
    fn insert<'a>(&'a self, key: &'a str) -> Task<'a, Result<(), String>>;
}

/// Stores the most recent keys in memory.
pub struct MemoryStore {
    capacity: usize,
    recent_keys: Mutex<RecentKeys>,
}

#[derive(Default)]
struct RecentKeys {
    set: HashSet<Arc<str>>,
    insertion_order: VecDeque<Arc<str>>,
}

impl MemoryStore {
    /// Creates a store that evicts its oldest key when it exceeds `capacity`.
    pub fn new(capacity: usize) -> Self {
        Self { capacity, recent_keys: Mutex::default() }
    }
}

impl SeenStore for MemoryStore {
    fn contains<'a>(&'a self, key: &'a str) -> Task<'a, Result<bool, String>> {
        Box::pin(async move { Ok(lock(&self.recent_keys).set.contains(key)) })
    }

    fn insert<'a>(&'a self, key: &'a str) -> Task<'a, Result<(), String>> {
        let key = Arc::<str>::from(key);
        let recent_keys = &mut *lock(&self.recent_keys);
        if recent_keys.set.insert(key.clone()) {
            recent_keys.insertion_order.push_back(key);
        }
        if recent_keys.insertion_order.len() > self.capacity
            && let Some(oldest_key) = recent_keys.insertion_order.pop_front()
        {
            recent_keys.set.remove(&oldest_key);
        }
        Box::pin(async { Ok(()) })
    }
}

/// Returns a message's key, or `None` for one that is always handled.
type KeyFunction = Callback<Message, Result<Option<String>, String>>;

/// Skips messages that a subscription has handled. Keys are stored as `projects/P/subscriptions/S/KEY`, so several
/// subscriptions can share a store.
///
/// ```no_run
/// # use pubscope_client::{Client, Dedupe, SubscriberOptions};
/// # async fn example(client: Client) -> pubscope_client::Result<()> {
/// let dedupe = Dedupe::default().with_key(|message| Ok(message.attributes.get("order-id").map(String::from)));
/// let options = SubscriberOptions { dedupe: Some(dedupe), ..SubscriberOptions::default() };
/// let subscriber = client.subscriber_with("orders-workers", options);
/// let stats = subscriber.drain(1_000, async |text: String| println!("{text}")).await?;
/// println!("skipped {} duplicates", stats.duplicates);
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Dedupe {
    store: Arc<dyn SeenStore>,
    get_key: Option<KeyFunction>,
    /// Prevents two copies that arrive concurrently from both being handled.
    key_locks: Arc<KeyLocks>,
}

impl Default for Dedupe {
    /// Uses the message id as the key, and stores the latest 100,000 keys in memory.
    fn default() -> Self {
        Self { store: Arc::new(MemoryStore::new(DEFAULT_STORE_CAPACITY)), get_key: None, key_locks: Arc::default() }
    }
}

impl Dedupe {
    /// Stores the keys in `store`, such as a database that several processes share.
    pub fn with_store(self, store: impl SeenStore + 'static) -> Self {
        Self { store: Arc::new(store), ..self }
    }

    /// Uses the key that `get_key` returns, which can also detect a message that was published twice. A message whose
    /// key is `None` is always handled. An error nacks the message.
    pub fn with_key(
        self,
        get_key: impl Fn(Message) -> Result<Option<String>, String> + MaybeSendSync + 'static,
    ) -> Self {
        Self { get_key: Some(Arc::new(get_key)), ..self }
    }

    /// Awaits `handle` unless `subscriber`'s subscription has handled `message`. A key is recorded only after an ack.
    pub(super) async fn run_if_unseen(
        &self,
        subscriber: &Subscriber,
        message: &Message,
        handle: impl Future<Output = Result<Outcome, ProcessingError>>,
    ) -> Result<Outcome, ProcessingError> {
        let message_key = match &self.get_key {
            Some(get_key) => get_key(message.clone()).map_err(ProcessingError::DedupeKey)?,
            // With the publish time, since an emulator reuses its ids after a restart.
            None => Some(format!("{}@{}", message.message_id, message.get_publish_time().as_millis())),
        };
        let Some(message_key) = message_key else { return handle.await };
        let subscription =
            ResourceKind::Subscription.format_name(subscriber.client.project(), &subscriber.subscription);
        let key_lock = KeyLock::new(&self.key_locks, format!("{subscription}/{message_key}"));
        let scoped_key = &key_lock.key;

        let _guard = key_lock.mutex.lock().await;
        // Version 0.1.0 stored keys without the subscription, and those still count.
        for key in [scoped_key, &message_key] {
            if self.store.contains(key).await.map_err(ProcessingError::DedupeStore)? {
                return Ok(Outcome::Duplicate);
            }
        }
        let outcome = handle.await?;
        // The handler has succeeded, so a nack now would only repeat its work.
        if outcome == Outcome::Replied(Reply::Ack)
            && let Err(cause) = self.store.insert(scoped_key).await
        {
            let error = Status::new(Code::Unavailable, format!("A handled message was not recorded: {cause}"));
            (subscriber.options.on_error)(error.into());
        }
        Ok(outcome)
    }
}

type KeyLocks = Mutex<HashMap<String, Arc<futures::lock::Mutex<()>>>>;

/// A reference to the mutex of one key. Dropping the last one removes the key from `key_locks`.
struct KeyLock<'a> {
    key_locks: &'a KeyLocks,
    key: String,
    mutex: Arc<futures::lock::Mutex<()>>,
}

impl<'a> KeyLock<'a> {
    fn new(key_locks: &'a KeyLocks, key: String) -> Self {
        let mutex = lock(key_locks).entry(key.clone()).or_default().clone();
        Self { key_locks, key, mutex }
    }
}

impl Drop for KeyLock<'_> {
    fn drop(&mut self) {
        let key_locks = &mut *lock(self.key_locks);
        // Released while the map is locked, so that of two concurrent drops the second sees the final count.
        drop(std::mem::take(&mut self.mutex));
        if key_locks.get(&self.key).is_some_and(|mutex| Arc::strong_count(mutex) == 1) {
            key_locks.remove(&self.key);
        }
    }
}
