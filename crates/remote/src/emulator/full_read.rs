//! Read full backlog: snapshot the user's subscription, seek it to the snapshot, drain it, and seek it back.
//!
//! The first seek ends every lease and backoff and resets the attempt counts, so the drain receives each message and
//! dead-letters none. The drain has to ack, because an ordering key delivers one batch at a time. Until the seek back
//! is confirmed, a marker topic names the subscription, so that the sweep of a crashed owner can restore it.

use std::collections::{BTreeMap, HashSet};

use futures::StreamExt;
use pubscope_client::runtime::{now, sleep};
use pubscope_client::{Code, Error, Result, SeekTarget};
use pubscope_inspection::{MAX_BYTES, MAX_ROWS, MessagePage, MetricValue, Omission, PeekedMessage, ReaderId};
use pubscope_model::{Message, Resource, ResourceKind, SignedDuration, Status, Timestamp, Topic, limits};

use super::ShadowManager;
use super::accuracy::MessageInfo;
use super::backlog::{BacklogCount, InexactReason, OlderMessages};
use super::browse::get_page_length;
use super::owner::ResourceRole;
use super::probe::{CLOCK_TOLERANCE, ScanLimit, is_resource_lost};

const MARKER_LABEL: &str = "subscription";
/// Each round seeks again, to end the leases of a competing consumer that received messages first.
const MAX_DRAIN_ROUNDS: usize = 4;
const MAX_RESTORE_ATTEMPTS: usize = 5;
const RESTORE_RETRY_DELAY: SignedDuration = SignedDuration::from_millis(500);

/// One reader's full read. It runs in [`ShadowManager::run`], so that a dropped request can't interrupt it.
pub(super) struct FullRead {
    subscription: String,
    pub last_read_time: Timestamp,
    messages: Vec<Message>,
    byte_count: usize,
    /// `None` while it runs.
    result: Option<Result<Option<Omission>>>,
}

/// A subscription that has to be sought back to the snapshot `snapshot_id`.
#[derive(Clone)]
pub(super) struct PendingRestore {
    subscription: String,
    snapshot_id: String,
    /// The full read has exhausted `MAX_RESTORE_ATTEMPTS`, so the maintenance loop retries.
    is_abandoned: bool,
}

impl PendingRestore {
    pub(super) fn is_for(&self, subscription: &str) -> bool {
        self.subscription == subscription
    }
}

enum DrainOutcome {
    Complete,
    Incomplete(Omission),
    Cancelled,
}

impl ShadowManager {
    /// Starts a full read if `cursor` is `None`, and returns the messages that it has read from `cursor` on.
    pub(super) async fn read_full_backlog_page(
        &self,
        name: &str,
        reader_id: ReaderId,
        cursor: Option<u64>,
    ) -> Result<MessagePage> {
        if cursor.is_none() {
            self.ensure_tracked(name).await?;
            let full_read = FullRead {
                subscription: name.into(),
                last_read_time: now(),
                messages: Vec::new(),
                byte_count: 0,
                result: None,
            };
            self.lock_state().full_reads.insert(reader_id, full_read);
            let to_stopped_error = |_| Status::new(Code::Unavailable, "pubscope is stopping.");
            self.full_read_sender.unbounded_send(reader_id).map_err(to_stopped_error)?;
        }
        let create_interrupted_error =
            || Status::failed_precondition("The full read was interrupted by a pause or a restart. Start it again.");
        let state = &mut *self.lock_state();
        let full_read = state.full_reads.get_mut(&reader_id).ok_or_else(create_interrupted_error)?;
        full_read.last_read_time = now();
        let start_index = cursor.unwrap_or(0) as usize;
        let unread_messages = full_read.messages.get(start_index..).unwrap_or_default();
        let length = get_page_length(unread_messages.iter());
        let messages = unread_messages[..length].iter().cloned().map(PeekedMessage::from).collect();
        match &full_read.result {
            Some(result) if length == unread_messages.len() => {
                Ok(MessagePage { messages, next_cursor: None, omission: result.clone()? })
            }
            _ => Ok(MessagePage { messages, next_cursor: Some((start_index + length) as u64), omission: None }),
        }
    }

    pub(super) async fn run_full_read_loop(&self) {
        let Some(reader_ids) = self.lock_state().full_read_receiver.take() else { return };
        let run_full_read = async |reader_id: ReaderId| {
            let subscription = self.with_full_read(reader_id, |full_read| full_read.subscription.clone());
            if let Some(subscription) = subscription {
                let result = self.run_full_read(&subscription, reader_id).await;
                self.with_full_read(reader_id, |full_read| full_read.result = Some(result));
            }
        };
        reader_ids.for_each_concurrent(None, run_full_read).await;
    }

    fn with_full_read<T>(&self, reader_id: ReaderId, access: impl FnOnce(&mut FullRead) -> T) -> Option<T> {
        self.lock_state().full_reads.get_mut(&reader_id).map(access)
    }

    async fn run_full_read(&self, name: &str, reader_id: ReaderId) -> Result<Option<Omission>> {
        self.ensure_tracked(name).await?;
        let count_lock = self.with_tracked(name, |tracked| tracked.count_lock.clone()).unwrap_or_default();
        let _count_guard = count_lock.lock().await;
        let _operation = self.begin_operation()?;
        if self.with_tracked(name, |tracked| tracked.has_topic()) == Some(false) {
            return Err(Status::failed_precondition(InexactReason::NoTopic.format_warning()).into());
        }
        if self.lock_state().pending_restores.iter().any(|restore| restore.is_for(name)) {
            return Err(Status::failed_precondition(
                "An earlier full read of this subscription is still being undone.",
            )
            .into());
        }
        // The shadows must exist before the snapshot, so that each message is in them or in the full read.
        self.count_backlog_locked(name, None).await?;
        self.ensure_heartbeat().await?;
        let number = self.lock_state().owner.allocate_number();
        let restore = self.prepare_restore(name, number).await?;
        let drain_result = self.drain_subscription(&restore, number, reader_id).await;
        let external_delivery_count = self.count_external_deliveries().await;
        self.finish_restore(&restore).await?;
        match drain_result? {
            (DrainOutcome::Complete, end_time) => {
                self.cache_full_read(name, reader_id, end_time, external_delivery_count).await?;
                Ok(None)
            }
            (DrainOutcome::Incomplete(omission), _) => Ok(Some(omission)),
            (DrainOutcome::Cancelled, _) => Err(Status::new(Code::Cancelled, "The full read was cancelled.").into()),
        }
    }

    async fn prepare_restore(&self, name: &str, number: u64) -> Result<PendingRestore> {
        let snapshot_id = self.get_resource_id(ResourceRole::Restore, number);
        self.replace_snapshot(&snapshot_id, name).await?;
        let mut marker = Topic::new(&snapshot_id);
        marker.labels.insert(MARKER_LABEL.into(), name.into());
        if let Err(error) = self.client.create_topic(marker).await {
            self.delete_resources(vec![
                (ResourceKind::Topic, snapshot_id.clone()),
                (ResourceKind::Snapshot, snapshot_id),
            ])
            .await;
            return Err(error);
        }
        let restore = PendingRestore { subscription: name.into(), snapshot_id, is_abandoned: false };
        self.lock_state().pending_restores.push(restore.clone());
        Ok(restore)
    }

    /// Reads and acks every message that was published up to now, and also returns that time.
    async fn drain_subscription(
        &self,
        restore: &PendingRestore,
        number: u64,
        reader_id: ReaderId,
    ) -> Result<(DrainOutcome, Timestamp)> {
        let end_time = self.send_heartbeat().await?;
        let remainder_id = self.get_resource_id(ResourceRole::Drain, number);
        let mut seen_ids = HashSet::new();
        let drain_rounds = async {
            let mut seek_target = &restore.snapshot_id;
            for _ in 0..MAX_DRAIN_ROUNDS {
                let snapshot_name = ResourceKind::Snapshot.format_name(self.client.project(), seek_target);
                self.client.seek(&restore.subscription, SeekTarget::Snapshot(snapshot_name)).await?;
                match self.drain_available(&restore.subscription, reader_id, end_time, &mut seen_ids).await? {
                    DrainOutcome::Complete => {}
                    outcome => return Ok(outcome),
                }
                // The estimate for an empty subscription is the current time, which has to differ from `end_time`.
                sleep(CLOCK_TOLERANCE).await;
                if self.replace_snapshot(&remainder_id, &restore.subscription).await? > end_time {
                    return Ok(DrainOutcome::Complete);
                }
                seek_target = &remainder_id;
            }
            Ok::<_, Error>(DrainOutcome::Incomplete(Omission::CompetingConsumer))
        };
        let result = drain_rounds.await;
        self.delete_resources(vec![(ResourceKind::Snapshot, remainder_id.clone())]).await;
        Ok((result?, end_time))
    }

    async fn drain_available(
        &self,
        name: &str,
        reader_id: ReaderId,
        end_time: Timestamp,
        seen_ids: &mut HashSet<String>,
    ) -> Result<DrainOutcome> {
        loop {
            if self.lock_state().is_stopped {
                return Ok(DrainOutcome::Cancelled);
            }
            let mut received = self.pull_messages(name, limits::MAX_PULL_MESSAGES).await?;
            // A later message is left unacked: if its topic has been recreated, the snapshot could not restore it.
            received.retain(|received| received.message.get_publish_time() <= end_time);
            if received.is_empty() {
                return Ok(DrainOutcome::Complete);
            }
            let ack_ids: Vec<String> = received.iter().map(|received| received.ack_id.clone()).collect();
            let messages = received.into_iter().map(|received| received.message);
            let new_messages: Vec<Message> =
                messages.filter(|message| seen_ids.insert(message.message_id.clone())).collect();
            for message in &new_messages {
                self.record_dead_letter(message);
            }
            let is_over_limit = self.with_full_read(reader_id, |full_read| {
                full_read.byte_count += new_messages.iter().map(Message::get_size_bytes).sum::<usize>();
                full_read.messages.extend(new_messages);
                full_read.messages.len() > MAX_ROWS || full_read.byte_count > MAX_BYTES
            });
            match is_over_limit {
                None => return Ok(DrainOutcome::Cancelled),
                Some(true) => {
                    let limit = Omission::LimitReached { max_messages: MAX_ROWS as u64, max_bytes: MAX_BYTES as u64 };
                    return Ok(DrainOutcome::Incomplete(limit));
                }
                Some(false) => self.client.acknowledge(name, &ack_ids).await?,
            }
        }
    }

    async fn finish_restore(&self, restore: &PendingRestore) -> Result<()> {
        let mut result = self.restore_subscription(restore).await;
        for _ in 1..MAX_RESTORE_ATTEMPTS {
            if result.is_ok() {
                break;
            }
            sleep(RESTORE_RETRY_DELAY).await;
            result = self.restore_subscription(restore).await;
        }
        let Err(error) = result else { return Ok(()) };
        for pending in &mut self.lock_state().pending_restores {
            pending.is_abandoned |= pending.snapshot_id == restore.snapshot_id;
        }
        let snapshot_name = ResourceKind::Snapshot.format_name(self.client.project(), &restore.snapshot_id);
        let message = format!(
            "The subscription is not yet restored: {error} pubscope keeps trying. Its backlog is saved in the snapshot \
             {snapshot_name}."
        );
        Err(Status::new(error.code(), message).into())
    }

    /// Seeks back, and then deletes the marker and the snapshot.
    async fn restore_subscription(&self, restore: &PendingRestore) -> Result<()> {
        let snapshot_name = ResourceKind::Snapshot.format_name(self.client.project(), &restore.snapshot_id);
        match self.client.seek(&restore.subscription, SeekTarget::Snapshot(snapshot_name)).await {
            // The subscription or its topic was deleted, so there is no backlog to restore.
            Err(error) if is_resource_lost(&error) => {}
            result => result?,
        }
        self.lock_state().pending_restores.retain(|pending| pending.snapshot_id != restore.snapshot_id);
        self.delete_resources(vec![(ResourceKind::Topic, restore.snapshot_id.clone())]).await;
        self.delete_resources(vec![(ResourceKind::Snapshot, restore.snapshot_id.clone())]).await;
        Ok(())
    }

    pub(super) async fn retry_restores(&self) {
        let pending_restores = self.lock_state().pending_restores.clone();
        for restore in pending_restores.iter().filter(|restore| restore.is_abandoned) {
            // It stays pending after a failure.
            let _ = self.restore_subscription(restore).await;
        }
    }

    /// Does nothing for a topic that is not a marker.
    pub(super) async fn restore_from_marker(&self, marker: &Topic) -> Result<()> {
        let Some(subscription) = marker.labels.get(MARKER_LABEL) else { return Ok(()) };
        let restore =
            PendingRestore { subscription: subscription.into(), snapshot_id: marker.id().into(), is_abandoned: true };
        self.restore_subscription(&restore).await
    }

    /// Stops, and seeks back without waiting for a response, for a page that closes during a full read. The snapshots
    /// are left for a sweep, because a deletion could arrive before the seek.
    pub async fn restore_on_page_close(&self) {
        self.lock_state().is_stopped = true;
        let pending_restores = self.lock_state().pending_restores.clone();
        let client = self.client.with_keepalive();
        let send_requests = async |restore: &PendingRestore| {
            let snapshot_name = ResourceKind::Snapshot.format_name(client.project(), &restore.snapshot_id);
            let seek = client.seek(&restore.subscription, SeekTarget::Snapshot(snapshot_name));
            futures::future::join(seek, client.delete(ResourceKind::Topic, &restore.snapshot_id)).await
        };
        futures::future::join_all(pending_restores.iter().map(send_requests)).await;
    }

    /// Makes the count exact, by caching the messages that the shadows lack.
    async fn cache_full_read(
        &self,
        name: &str,
        reader_id: ReaderId,
        end_time: Timestamp,
        external_delivery_count: Option<i64>,
    ) -> Result<()> {
        let Some((messages, byte_count)) =
            self.with_full_read(reader_id, |full_read| (full_read.messages.clone(), full_read.byte_count))
        else {
            return Ok(());
        };
        let oldest_publish_time = messages.iter().map(Message::get_publish_time).min();
        let message_count = messages.len();
        self.evict_older_messages(byte_count);
        let has_shadows = self.with_tracked(name, |tracked| {
            let Some(shadow) = &mut tracked.shadow else {
                let backlog = MetricValue::Exact(message_count as u64);
                tracked.counted_at = now();
                tracked.record_count(BacklogCount {
                    backlog,
                    byte_count: Some(byte_count as u64),
                    oldest_publish_time,
                    inexact_reason: None,
                });
                return false;
            };
            let older = messages.into_iter().filter(|message| shadow.may_lack(message.get_publish_time()));
            let older: BTreeMap<u64, Message> =
                older.map(|message| (MessageInfo::from(&message).id, message)).collect();
            shadow.set_complete(older.is_empty());
            tracked.older_messages =
                (!older.is_empty()).then_some(OlderMessages { messages: older, external_delivery_count });
            tracked.scan_limit = ScanLimit {
                max_messages: message_count + ScanLimit::DEFAULT.max_messages,
                max_bytes: byte_count + ScanLimit::DEFAULT.max_bytes,
            };
            true
        });
        if has_shadows == Some(true) {
            self.count_backlog_locked(name, Some(oldest_publish_time.unwrap_or(end_time))).await?;
        }
        Ok(())
    }

    /// Drops the messages of earlier full reads until `added_bytes` more fit within `MAX_BYTES`.
    fn evict_older_messages(&self, added_bytes: usize) {
        let mut total_bytes = added_bytes;
        for tracked in self.lock_state().subscriptions.values_mut() {
            let older_messages = tracked.older_messages.iter().flat_map(|older| older.messages.values());
            let byte_count: usize = older_messages.map(Message::get_size_bytes).sum();
            if total_bytes + byte_count > MAX_BYTES {
                tracked.older_messages = None;
            } else {
                total_bytes += byte_count;
            }
        }
    }
}
