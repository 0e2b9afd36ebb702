//! The dashboard's seeks: a preview of their effect, and an undo snapshot of exactly the messages that they ack.

use pubscope_inspection::{MetricValue, SeekEffect, SeekOutcome, UNDO_LABEL, UNDO_TTL};
use pubscope_model::api::SeekTarget;
use pubscope_model::{DELETED_TOPIC, ResourceKind, Snapshot, Status, Timestamp};

use super::{Broker, ensure_name_available};
use crate::Result;
use crate::journal::AckState;
use crate::stored::MessageRef;

impl Broker {
    /// Returns the effect of a seek, and the messages that it would ack.
    pub fn preview_seek(
        &mut self,
        name: &str,
        target: &SeekTarget,
        now: Timestamp,
    ) -> Result<(SeekEffect, Vec<MessageRef>)> {
        self.finish_active_seek(name, now);
        let mut acked = Vec::new();
        let mut restored_count = 0;
        for transition in self.plan_seek(name, target)?.iter_transitions() {
            let was_unacked = matches!(transition.old_ack_state, Some(AckState::Unacked { .. }));
            match (was_unacked, transition.is_unacked) {
                (true, false) => acked.push(transition.message.clone()),
                (false, true) => restored_count += 1,
                _ => {}
            }
        }
        let effect =
            SeekEffect { restored: MetricValue::Exact(restored_count), acked: MetricValue::Exact(acked.len() as u64) };
        Ok((effect, acked))
    }

    pub fn seek_with_undo(
        &mut self,
        name: &str,
        target: &SeekTarget,
        snapshot_name: Option<&str>,
        now: Timestamp,
    ) -> Result<SeekOutcome> {
        let (effect, acked) = self.preview_seek(name, target, now)?;
        let seek = self.prepare_seek(name, target, now)?;
        let first_job_id = self.get_next_job_id();
        let mut snapshot = None;
        if let Some(snapshot_name) = snapshot_name.filter(|_| !acked.is_empty()) {
            ensure_name_available(&self.snapshots, ResourceKind::Snapshot, snapshot_name)?;
            let topic = self.get_subscription_state(name)?.config.topic.clone();
            if topic == DELETED_TOPIC {
                return Err(Status::failed_precondition(format!(
                    "Cannot create a snapshot of {name}: its topic was deleted."
                )));
            }
            let labels = [(UNDO_LABEL.to_owned(), String::new())].into_iter().collect();
            let config = Snapshot { name: snapshot_name.into(), topic, expire_time: Some(now + UNDO_TTL), labels };
            self.store_snapshot(&config, acked, now);
            snapshot = Some(config);
        }
        // The snapshot must be in the store before the seek acks anything there.
        self.start_seek(seek, first_job_id..self.get_next_job_id(), now);
        Ok(SeekOutcome { effect, snapshot })
    }
}
