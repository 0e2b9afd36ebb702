//! Creating, listing, updating and deleting snapshots.

use std::ops::Range;

use pubscope_inspection::UNDO_LABEL;
use pubscope_model::api::CreateSnapshotRequest;
use pubscope_model::{DELETED_TOPIC, ResourceKind, Snapshot, Status, Timestamp, limits};

use super::jobs::Job;
use super::{Broker, Timer, create_not_found_error, ensure_name_available};
use crate::id::InstanceId;
use crate::journal::{AckState, JournalEntry};
use crate::listing::{PageRequest, iter_project_resources};
use crate::slice_budget::JobStatus;
use crate::stored::MessageRef;
use crate::{Result, settings};

pub(super) struct SnapshotState {
    pub id: InstanceId,
    pub config: Snapshot,
    /// The source subscription's backlog at creation, and every message published to the topic since. For an undo
    /// snapshot, the messages that its seek acked.
    pub messages: Vec<MessageRef>,
}

impl SnapshotState {
    pub(super) fn is_undo(&self) -> bool {
        self.config.labels.get(UNDO_LABEL).is_some()
    }

    fn get_timer(&self) -> (Timestamp, Timer) {
        (self.config.expire_time.unwrap_or_default(), Timer::Snapshot(self.config.name.clone()))
    }
}

impl Broker {
    pub fn create_snapshot(&mut self, name: &str, request: CreateSnapshotRequest, now: Timestamp) -> Result<Snapshot> {
        ensure_name_available(&self.snapshots, ResourceKind::Snapshot, name)?;
        pubscope_model::validate_labels(&request.labels)?;
        self.finish_active_seek(&request.subscription, now);
        let source = self.get_subscription_state(&request.subscription)?;
        if source.config.topic == DELETED_TOPIC || source.config.detached {
            return Err(Status::failed_precondition(format!(
                "Cannot create a snapshot of {}: it is detached, or its topic was deleted.",
                request.subscription
            )));
        }
        self.check_snapshot_memory(source.queue.get_entries().len())?;
        let messages: Vec<MessageRef> =
            source.queue.get_entries().values().map(|entry| entry.message.clone()).collect();
        let expire_time = messages.first().map_or(now, |oldest| oldest.get_publish_time()) + limits::SNAPSHOT_TTL;
        if expire_time - now < limits::MIN_SNAPSHOT_TTL {
            return Err(Status::failed_precondition(format!(
                "Cannot create a snapshot of {}: its oldest unacked message would make the snapshot expire at \
                 {expire_time}, less than {} seconds from now.",
                request.subscription,
                limits::MIN_SNAPSHOT_TTL.as_seconds()
            )));
        }
        let config = Snapshot {
            name: name.into(),
            topic: source.config.topic.clone(),
            expire_time: Some(expire_time),
            labels: request.labels,
        };
        self.store_snapshot(&config, messages, now);
        Ok(config)
    }

    pub(super) fn store_snapshot(&mut self, config: &Snapshot, messages: Vec<MessageRef>, now: Timestamp) {
        let id = self.allocate_id();
        let indexes = if self.journal.is_enabled() { 0..messages.len() } else { 0..0 };
        self.add_snapshot(SnapshotState { id, config: config.clone(), messages });
        self.start_job(Job::JournalSnapshot { name: config.name.clone(), id, indexes }, now);
    }

    /// Journals the ack states of the messages at `indexes`, and then the snapshot's record, so that a crash leaves no
    /// partial snapshot.
    pub(super) fn journal_snapshot(&mut self, name: &str, id: InstanceId, indexes: &mut Range<usize>) -> JobStatus {
        let Some(snapshot) = self.snapshots.get(name).filter(|snapshot| snapshot.id == id) else {
            return JobStatus::Finished;
        };
        let count = self.jobs.budget.spend_up_to(indexes.len());
        let messages = &snapshot.messages[indexes.start..][..count];
        self.journal.extend(
            messages
                .iter()
                .map(|message| JournalEntry::AckState(id, message.sequence_number, Some(AckState::UNDELIVERED))),
        );
        indexes.start += count;
        if indexes.start < indexes.end {
            return JobStatus::Unfinished;
        }
        self.journal_resource(name);
        JobStatus::Finished
    }

    pub(super) fn add_snapshot(&mut self, snapshot: SnapshotState) {
        self.memory.snapshot_message_count += snapshot.messages.len();
        if let Some(topic) = self.topics.get_mut(&snapshot.config.topic) {
            topic.snapshots.insert(snapshot.config.name.clone());
        }
        self.timers.insert(snapshot.get_timer());
        self.snapshots.insert(snapshot.config.name.clone(), snapshot);
    }

    pub(super) fn get_snapshot_state(&self, name: &str) -> Result<&SnapshotState> {
        self.snapshots.get(name).ok_or_else(|| create_not_found_error(ResourceKind::Snapshot, name))
    }

    pub fn get_snapshot(&self, name: &str) -> Result<&Snapshot> {
        Ok(&self.get_snapshot_state(name)?.config)
    }

    pub fn list_snapshots(&self, project: &str, page: PageRequest) -> (Vec<&Snapshot>, String) {
        let snapshots = iter_project_resources(&self.snapshots, project, page.token);
        page.take_page(snapshots.map(|(name, snapshot)| (name, &snapshot.config)))
    }

    pub fn update_snapshot(&mut self, patch: &Snapshot, mask: &[String]) -> Result<Snapshot> {
        let mut config = settings::apply_mask(self.get_snapshot(&patch.name)?, patch, mask)?;
        pubscope_model::validate_labels(&config.labels)?;
        if let Some(snapshot) = self.snapshots.get_mut(&patch.name) {
            self.timers.remove(&snapshot.get_timer());
            config.expire_time = config.expire_time.or(snapshot.config.expire_time);
            snapshot.config = config.clone();
            self.timers.insert(snapshot.get_timer());
        }
        self.journal_resource(&patch.name);
        Ok(config)
    }

    pub fn delete_snapshot(&mut self, name: &str) -> Result<()> {
        self.get_snapshot(name)?;
        self.remove_snapshot(name);
        Ok(())
    }

    pub(super) fn remove_snapshot(&mut self, name: &str) {
        let Some(snapshot) = self.snapshots.remove(name) else { return };
        if let Some(topic) = self.topics.get_mut(&snapshot.config.topic) {
            topic.snapshots.remove(name);
        }
        self.timers.remove(&snapshot.get_timer());
        self.memory.snapshot_message_count -= snapshot.messages.len();
        self.journal_deletion(name);
        self.release_messages(snapshot.id, snapshot.messages.into_iter().map(Some));
    }
}
