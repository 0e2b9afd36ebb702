//! Browse and Tail, each through a subscription that exists only while it is read.
//!
//! These resources are identified by both their name and a label, which holds their creation time. None is used for
//! longer than `MAX_READER_LIFETIME`, so an older one is orphaned, whichever run created it.

use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard};

use pubscope_client::runtime::{lock, now, rng, sleep};
use pubscope_client::{Client, Error, Result, SeekTarget};
use pubscope_inspection::{MessagePage, Omission, PeekedMessage, READER_IDLE_TIMEOUT, ReaderId};
use pubscope_model::internal::TEMPORARY_PREFIX;
use pubscope_model::{
    Attributes, Code, ExpirationPolicy, ResourceKind, ResourceName, SignedDuration, Snapshot, Status, Subscription,
    Timestamp, get_resource_id, limits,
};

use super::GoogleCloudBackend;
use crate::cleanup::log_failed_deletion;

const CREATION_TIME_LABEL: &str = "pubscope-temporary";
const MAX_READER_LIFETIME: SignedDuration = SignedDuration::from_seconds(1_800);
const MIN_ORPHAN_AGE: SignedDuration = SignedDuration::from_seconds(2_100);
const SWEEP_INTERVAL: SignedDuration = SignedDuration::from_seconds(600);
/// Google says that a new resource, and a seek, can take this long to reach every server.
const PROPAGATION_DELAY: SignedDuration = SignedDuration::from_seconds(60);
/// A reader ends if every pull has failed for this long.
const FAILURE_TIMEOUT: SignedDuration = SignedDuration::from_seconds(120);
const RETRY_DELAY: SignedDuration = SignedDuration::from_millis(500);
/// Shorter than the page's request timeout, which is a minute.
const SEEK_TIMEOUT: SignedDuration = SignedDuration::from_seconds(45);
const PULL_TIMEOUT: SignedDuration = SignedDuration::from_seconds(45);
const MAINTENANCE_INTERVAL: SignedDuration = SignedDuration::from_seconds(1);
const SHUTDOWN_POLL_INTERVAL: SignedDuration = SignedDuration::from_millis(10);
/// A pull can be empty despite a backlog. A browse ends after this many in a row, over at least `IDLE_TIMEOUT`.
const MIN_EMPTY_PULLS: usize = 3;
const IDLE_TIMEOUT: SignedDuration = SignedDuration::from_seconds(10);
const BROWSE_LIMITS: ReaderLimits = ReaderLimits { max_messages: 10_000, max_bytes: 100_000_000 };
const TAIL_LIMITS: ReaderLimits = ReaderLimits { max_messages: 1_000_000, max_bytes: 1_000_000_000 };

struct ReaderLimits {
    max_messages: u64,
    max_bytes: u64,
}

#[derive(Clone)]
struct Reader {
    /// The id of the subscription, and of the snapshot if there is one.
    id: String,
    client: Client,
    has_snapshot: bool,
    start_time: Timestamp,
    /// `start_time` by the clock that sets publish times.
    server_start_time: Timestamp,
    last_read_time: Timestamp,
    last_success_time: Timestamp,
    last_message_time: Timestamp,
    /// The successful pulls since the last that returned a message.
    empty_pull_count: usize,
    message_count: u64,
    byte_count: u64,
}

#[derive(Default)]
pub(super) struct Readers {
    state: Mutex<ReaderState>,
}

impl Readers {
    fn lock_state(&self) -> MutexGuard<'_, ReaderState> {
        lock(&self.state)
    }
}

#[derive(Default)]
struct ReaderState {
    open_readers: BTreeMap<ReaderId, Reader>,
    /// How many readers are creating or deleting their resources.
    operation_count: usize,
    /// When each project was last swept.
    sweep_times: BTreeMap<String, Timestamp>,
    is_stopped: bool,
}

/// Delays the shutdown while a reader's resources are created or deleted.
struct OperationGuard<'a>(&'a Readers);

impl<'a> OperationGuard<'a> {
    fn new(readers: &'a Readers) -> Self {
        readers.lock_state().operation_count += 1;
        Self(readers)
    }
}

impl Drop for OperationGuard<'_> {
    fn drop(&mut self) {
        self.0.lock_state().operation_count -= 1;
    }
}

fn is_orphaned(name: &str, labels: &Attributes, server_time: Timestamp) -> bool {
    let created_at = labels.get(CREATION_TIME_LABEL).and_then(|seconds| seconds.parse::<i64>().ok());
    let is_old = |created_at: i64| server_time.as_seconds().saturating_sub(created_at) > MIN_ORPHAN_AGE.as_seconds();
    get_resource_id(name).starts_with(TEMPORARY_PREFIX) && created_at.is_some_and(is_old)
}

fn create_reader_closed_error() -> Error {
    Status::failed_precondition("The temporary subscription is gone, after a pause or a restart. Start again.").into()
}

impl Reader {
    fn is_transient(&self, error: &Error) -> bool {
        match error.code() {
            Code::NotFound => now() - self.start_time < PROPAGATION_DELAY,
            Code::Unavailable | Code::DeadlineExceeded | Code::Internal | Code::Unknown | Code::Aborted => {
                now() - self.last_success_time < FAILURE_TIMEOUT
            }
            _ => false,
        }
    }

    fn has_reached_limits(&self, limits: &ReaderLimits) -> bool {
        self.message_count >= limits.max_messages
            || self.byte_count >= limits.max_bytes
            || now() - self.start_time > MAX_READER_LIFETIME
    }

    async fn delete_resources(&self) {
        let client = self.client.with_keepalive();
        let mut kinds = vec![ResourceKind::Subscription];
        if self.has_snapshot {
            kinds.push(ResourceKind::Snapshot);
        }
        let delete = async |kind| log_failed_deletion(&self.id, client.delete(kind, &self.id).await);
        futures::future::join_all(kinds.into_iter().map(delete)).await;
    }
}

impl GoogleCloudBackend {
    /// `source` is the subscription whose backlog to show, or for a tail one with only a topic.
    async fn open_reader(&self, reader_id: ReaderId, project: &str, source: Subscription) -> Result<()> {
        let _operation = OperationGuard::new(&self.readers);
        self.track_project(project);
        let mut reader = Reader {
            id: format!("{TEMPORARY_PREFIX}{:012x}", rng().u64(..1 << 48)),
            client: self.pubsub.with_project(project),
            has_snapshot: !source.name.is_empty(),
            start_time: now(),
            server_start_time: self.pubsub.get_server_time(),
            last_read_time: now(),
            last_success_time: now(),
            last_message_time: now(),
            empty_pull_count: 0,
            message_count: 0,
            byte_count: 0,
        };
        // Registered first, so that a page that closes meanwhile knows what to delete.
        self.readers.lock_state().open_readers.insert(reader_id, reader.clone());
        let mut result = self.create_resources(reader_id, &reader, source).await;
        reader.start_time = now();
        reader.last_read_time = now();
        match self.readers.lock_state().open_readers.get_mut(&reader_id) {
            Some(registered) => *registered = reader.clone(),
            None => result = result.and(Err(create_reader_closed_error())),
        }
        if result.is_err() {
            self.readers.lock_state().open_readers.remove(&reader_id);
            reader.delete_resources().await;
        }
        result
    }

    async fn create_resources(&self, reader_id: ReaderId, reader: &Reader, source: Subscription) -> Result<()> {
        let Reader { client, id, .. } = reader;
        let labels: Attributes =
            [(CREATION_TIME_LABEL.to_owned(), reader.server_start_time.as_seconds().to_string())].into_iter().collect();
        // A shorter retention would hide the oldest messages, and Google allows no expiry shorter than retention.
        let retention = source.message_retention_duration.unwrap_or(limits::DEFAULT_RETENTION);
        let mut subscription = Subscription {
            filter: source.filter,
            message_retention_duration: Some(retention),
            labels: labels.clone(),
            ..Subscription::new(id, source.topic)
        };
        subscription.expiration_policy = Some(ExpirationPolicy::from_ttl(retention.max(SignedDuration::from_days(1))));
        if reader.has_snapshot {
            client.create_labelled_snapshot(id, &source.name, labels).await.map_err(add_snapshot_error_context)?;
        }
        client.create_subscription(subscription).await?;
        if !reader.has_snapshot {
            return Ok(());
        }
        loop {
            let result = client.seek(id, SeekTarget::Snapshot(id.clone())).await;
            let is_open = self.readers.lock_state().open_readers.contains_key(&reader_id);
            let is_timed_out = now() - reader.start_time >= SEEK_TIMEOUT;
            match result {
                Err(error) if is_open && !is_timed_out && reader.is_transient(&error) => sleep(RETRY_DELAY).await,
                result => return result,
            }
        }
    }

    /// Starts sweeping the orphaned resources of `project`.
    pub fn track_project(&self, project: &str) {
        if !self.read_only {
            self.readers.lock_state().sweep_times.entry(project.into()).or_default();
        }
    }

    async fn sweep_due_projects(&self) {
        let sweep_times = self.readers.lock_state().sweep_times.clone();
        for (project, _) in sweep_times.into_iter().filter(|(_, sweep_time)| now() - *sweep_time > SWEEP_INTERVAL) {
            self.readers.lock_state().sweep_times.insert(project.clone(), now());
            let client = self.pubsub.with_project(&project);
            // Without list permission, orphaned resources can't be swept. They expire by themselves.
            let subscriptions = client.list::<Subscription>().await.unwrap_or_default();
            let snapshots = client.list::<Snapshot>().await.unwrap_or_default();
            let subscriptions =
                subscriptions.into_iter().map(|resource| (ResourceKind::Subscription, resource.name, resource.labels));
            let snapshots =
                snapshots.into_iter().map(|resource| (ResourceKind::Snapshot, resource.name, resource.labels));
            for (kind, name, labels) in subscriptions.chain(snapshots) {
                if is_orphaned(&name, &labels, client.get_server_time()) {
                    log_failed_deletion(&name, client.delete(kind, &name).await);
                }
            }
        }
    }

    /// Returns the messages of one pull, and the updated reader. A browse skips messages published after its start.
    async fn pull_messages(&self, reader_id: ReaderId) -> Result<(Vec<PeekedMessage>, Reader)> {
        let reader =
            self.readers.lock_state().open_readers.get(&reader_id).cloned().ok_or_else(create_reader_closed_error)?;
        let result = reader.client.with_timeout(PULL_TIMEOUT).pull(&reader.id, limits::MAX_PULL_MESSAGES).await;
        let received = match result {
            Ok(received) => Some(received),
            Err(error) if reader.is_transient(&error) => None,
            Err(error) => return Err(error),
        };
        let ack_ids: Vec<String> = received.iter().flatten().map(|received| received.ack_id.clone()).collect();
        // A message whose ack fails is redelivered, which only updates its row.
        let _ = reader.client.acknowledge(&reader.id, &ack_ids).await;
        if ack_ids.is_empty() {
            sleep(RETRY_DELAY).await;
        }
        let mut state = self.readers.lock_state();
        let reader = state.open_readers.get_mut(&reader_id).ok_or_else(create_reader_closed_error)?;
        reader.last_read_time = now();
        let Some(received) = received else { return Ok((Vec::new(), reader.clone())) };
        reader.last_success_time = now();
        reader.byte_count += received.iter().map(|received| received.message.get_size_bytes() as u64).sum::<u64>();
        let messages = received.into_iter().map(|received| received.message);
        let is_in_scope = |publish_time| !reader.has_snapshot || publish_time <= reader.server_start_time;
        let messages: Vec<PeekedMessage> =
            messages.filter(|message| is_in_scope(message.get_publish_time())).map(PeekedMessage::from).collect();
        reader.message_count += messages.len() as u64;
        reader.empty_pull_count += 1;
        if !messages.is_empty() {
            reader.last_message_time = now();
            reader.empty_pull_count = 0;
        }
        Ok((messages, reader.clone()))
    }

    pub(super) async fn read_browse_page(
        &self,
        name: &str,
        reader_id: ReaderId,
        cursor: Option<u64>,
    ) -> Result<MessagePage> {
        if cursor.is_none() {
            let source = self.pubsub.get::<Subscription>(name).await?;
            self.open_reader(reader_id, ResourceName::parse(ResourceKind::Subscription, name)?.project, source).await?;
            return Ok(MessagePage { next_cursor: Some(1), ..MessagePage::default() });
        }
        let (messages, reader) = self.pull_messages(reader_id).await?;
        let is_idle = reader.empty_pull_count >= MIN_EMPTY_PULLS && now() - reader.last_message_time > IDLE_TIMEOUT;
        let omission = if reader.has_reached_limits(&BROWSE_LIMITS) {
            Omission::LimitReached { max_messages: BROWSE_LIMITS.max_messages, max_bytes: BROWSE_LIMITS.max_bytes }
        } else if is_idle && reader.last_success_time - reader.start_time > PROPAGATION_DELAY {
            Omission::EndUnconfirmed
        } else {
            return Ok(MessagePage { messages, next_cursor: Some(1), omission: None });
        };
        self.delete_reader(reader_id).await;
        Ok(MessagePage { messages, next_cursor: None, omission: Some(omission) })
    }

    /// A tail that was closed is not opened again, because its limits bound what the user agreed to pay.
    pub(super) async fn read_tail_page(
        &self,
        topic: &str,
        reader_id: ReaderId,
        is_started: bool,
    ) -> Result<MessagePage> {
        let reader = self.readers.lock_state().open_readers.get(&reader_id).cloned();
        match reader {
            None if is_started => {
                let message = "It was not read for 90 s, or pubscope restarted, so its subscription is gone and later \
                               messages were missed. Start it again.";
                Err(Status::failed_precondition(message).into())
            }
            None => {
                let retention = Some(*limits::RETENTION.start());
                let source = Subscription { message_retention_duration: retention, ..Subscription::new("", topic) };
                self.open_reader(reader_id, ResourceName::parse(ResourceKind::Topic, topic)?.project, source).await?;
                Ok(MessagePage::default())
            }
            Some(reader) if reader.has_reached_limits(&TAIL_LIMITS) => {
                self.delete_reader(reader_id).await;
                Err(Status::failed_precondition(
                    "On Google Cloud a tail stops after 30 minutes or 1 GB. Start it again to go on.",
                )
                .into())
            }
            Some(_) => {
                let (messages, _) = self.pull_messages(reader_id).await?;
                Ok(MessagePage { next_cursor: (!messages.is_empty()).then_some(1), messages, omission: None })
            }
        }
    }

    pub(super) async fn delete_reader(&self, reader_id: ReaderId) {
        let _operation = OperationGuard::new(&self.readers);
        let reader = self.readers.lock_state().open_readers.remove(&reader_id);
        if let Some(reader) = reader {
            reader.delete_resources().await;
        }
    }

    async fn close_readers(&self, predicate: fn(&Reader) -> bool) {
        let open_readers = self.readers.lock_state().open_readers.clone();
        let reader_ids = open_readers.iter().filter(|(_, reader)| predicate(reader)).map(|(reader_id, _)| *reader_id);
        futures::future::join_all(reader_ids.map(|reader_id| self.delete_reader(reader_id))).await;
    }

    /// Deletes the resources of closed tabs and earlier runs, until dropped.
    pub async fn run(&self) {
        while !self.readers.lock_state().is_stopped {
            self.sweep_due_projects().await;
            self.close_readers(|reader| now() - reader.last_read_time > READER_IDLE_TIMEOUT).await;
            sleep(MAINTENANCE_INTERVAL).await;
        }
    }

    pub async fn shut_down(&self) {
        self.readers.lock_state().is_stopped = true;
        loop {
            self.close_readers(|_| true).await;
            if self.readers.lock_state().operation_count == 0 {
                return;
            }
            sleep(SHUTDOWN_POLL_INTERVAL).await;
        }
    }
}

fn add_snapshot_error_context(error: Error) -> Error {
    if error.code() != Code::FailedPrecondition {
        return error;
    }
    let message = format!(
        "Google Cloud refused the snapshot that this needs: {error} It does so when the oldest unacked message is \
         within an hour of 7 days old. Use Pull instead."
    );
    Status::failed_precondition(message).into()
}
