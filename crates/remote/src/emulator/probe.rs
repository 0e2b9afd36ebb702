//! Reading a shadow: seeking it to the state of its source, and pulling it.

use pubscope_client::runtime::sleep;
use pubscope_client::{Code, Error, Result, SeekTarget};
use pubscope_model::{Message, ResourceKind, SignedDuration, Subscription, Timestamp, dead_letter, limits};

use super::ShadowManager;
use super::accuracy::{Membership, MessageInfo, Probe, Shadow};
use super::owner::{estimate_oldest_publish_time, ignore_error_code};

/// Around the end of a backoff, the snapshot of a non-empty subscription can have the expiry time of an empty one's.
const MAX_SNAPSHOT_ATTEMPTS: usize = 3;
/// The emulator's timestamps are in whole milliseconds, so two that are closer than this may be the same instant.
pub(super) const CLOCK_TOLERANCE: SignedDuration = SignedDuration::from_millis(2);
/// A scan reads at most this many messages that are not certain.
const MAX_UNCERTAIN_MESSAGES: usize = 100_000;

/// A scan stops after this many messages or bytes that the source certainly holds.
#[derive(Clone, Copy, Debug)]
pub(super) struct ScanLimit {
    pub max_messages: usize,
    pub max_bytes: usize,
}

impl ScanLimit {
    pub(super) const DEFAULT: Self = Self { max_messages: 10_000, max_bytes: 50_000_000 };
}

pub(super) enum ProbeError {
    /// The shadow was deleted, or belongs to an earlier topic of the same name.
    ShadowLost,
    Request(Error),
}

impl From<Error> for ProbeError {
    fn from(error: Error) -> Self {
        Self::Request(error)
    }
}

/// Whether `error` means that a subscription, its topic or a snapshot was deleted or recreated.
pub(super) fn is_resource_lost(error: &Error) -> bool {
    matches!(error.code(), Code::NotFound | Code::FailedPrecondition | Code::InvalidArgument)
}

/// Classifies the error of a request to a shadow.
pub(super) fn to_probe_error(error: Error) -> ProbeError {
    if is_resource_lost(&error) { ProbeError::ShadowLost } else { ProbeError::Request(error) }
}

/// The times of the snapshot that a shadow was sought to, by the emulator's clock.
#[derive(Clone, Copy)]
pub(super) struct SnapshotTimes {
    /// No later than the snapshot.
    pub start_time: Timestamp,
    pub estimated_oldest_time: Timestamp,
    /// No earlier than the snapshot. A later message may have been acked already.
    pub end_time: Timestamp,
}

impl ShadowManager {
    /// Creates the snapshot `id` of `subscription`, replacing any with that id. Returns its estimated oldest time.
    pub(super) async fn replace_snapshot(&self, id: &str, subscription: &str) -> Result<Timestamp> {
        let snapshot = match self.client.create_snapshot(id, subscription).await {
            Err(error) if error.code() == Code::AlreadyExists => {
                self.delete_snapshot(id).await?;
                self.client.create_snapshot(id, subscription).await?
            }
            result => result?,
        };
        Ok(estimate_oldest_publish_time(&snapshot))
    }

    pub(super) async fn delete_snapshot(&self, id: &str) -> Result<()> {
        ignore_error_code(Code::NotFound, self.client.delete(ResourceKind::Snapshot, id).await)
    }

    /// Seeks the shadow `shadow_id` to a new snapshot of `source`.
    pub(super) async fn seek_shadow_to_source(
        &self,
        shadow_id: &str,
        source: &Subscription,
    ) -> Result<SnapshotTimes, ProbeError> {
        let (start_time, _) = self.lock_state().owner.get_emulator_time_bounds();
        let mut estimated_oldest_time = self.replace_snapshot(shadow_id, &source.name).await?;
        for _ in 1..MAX_SNAPSHOT_ATTEMPTS {
            let may_be_empty = estimated_oldest_time >= start_time - CLOCK_TOLERANCE;
            if source.retry_policy.is_none() || !may_be_empty {
                break;
            }
            sleep(CLOCK_TOLERANCE).await;
            self.delete_snapshot(shadow_id).await?;
            estimated_oldest_time = self.replace_snapshot(shadow_id, &source.name).await?;
        }
        let (_, latest_time) = self.lock_state().owner.get_emulator_time_bounds();
        let seek_result = self.client.seek(shadow_id, SeekTarget::Snapshot(shadow_id.into())).await;
        self.delete_snapshot(shadow_id).await?;
        seek_result.map_err(to_probe_error)?;
        Ok(SnapshotTimes { start_time, estimated_oldest_time, end_time: latest_time.max(estimated_oldest_time) })
    }

    /// Pulls a shadow, after its seek, until it has no message up to `snapshot_times.end_time` or `limit` is reached.
    pub(super) async fn scan_shadow(
        &self,
        shadow_id: &str,
        shadow: &Shadow,
        snapshot_times: SnapshotTimes,
        limit: ScanLimit,
    ) -> Result<Probe, ProbeError> {
        let mut probe = Probe {
            start_time: snapshot_times.start_time,
            estimated_oldest_time: snapshot_times.estimated_oldest_time,
            ..Probe::default()
        };
        let mut certain_count = 0;
        let mut certain_bytes = 0;
        loop {
            let batch = self.pull_messages(shadow_id, limits::MAX_PULL_MESSAGES).await.map_err(to_probe_error)?;
            let previous_length = probe.messages.len();
            let messages = batch.iter().map(|received| &received.message);
            for message in messages.filter(|message| message.get_publish_time() <= snapshot_times.end_time) {
                probe.messages.push(MessageInfo::from(message));
                self.record_dead_letter(message);
                // If the source was recreated, its own messages come after any number of phantoms.
                let is_confirmed = message.get_publish_time() >= snapshot_times.estimated_oldest_time;
                let is_same_source = snapshot_times.estimated_oldest_time < shadow.get_verified_time();
                let was_certain = shadow.get_membership(message.get_publish_time()) == Membership::Certain;
                if is_confirmed || (is_same_source && was_certain) {
                    certain_count += 1;
                    certain_bytes += message.get_size_bytes();
                }
            }
            if probe.messages.len() == previous_length {
                return Ok(probe);
            }
            probe.is_truncated = certain_count >= limit.max_messages
                || certain_bytes >= limit.max_bytes
                || probe.messages.len() - certain_count >= MAX_UNCERTAIN_MESSAGES
                || self.lock_state().is_stopped;
            if probe.is_truncated {
                return Ok(probe);
            }
        }
    }

    pub(super) fn record_dead_letter(&self, message: &Message) {
        if let Some(source) = dead_letter::get_source_subscription(message) {
            self.with_tracked(&source, |tracked| tracked.redeliveries.record_dead_letter(message));
        }
    }
}
