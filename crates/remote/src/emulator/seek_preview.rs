//! Previewing a seek, by seeking the count shadow instead of its source.

use std::collections::HashSet;

use pubscope_client::{Result, SeekTarget};
use pubscope_inspection::{MetricValue, SeekEffect};
use pubscope_model::{Snapshot, Timestamp};

use super::ShadowManager;
use super::accuracy::{Membership, Probe, Shadow};
use super::owner::{ResourceRole, estimate_oldest_publish_time};
use super::probe::{ProbeError, SnapshotTimes};

fn collect_message_ids(shadow: &Shadow, probe: &Probe) -> HashSet<u64> {
    let messages =
        probe.messages.iter().filter(|message| shadow.get_membership(message.publish_time) != Membership::Phantom);
    messages.map(|message| message.id).collect()
}

impl ShadowManager {
    pub(super) async fn compute_seek_effect(&self, name: &str, target: SeekTarget) -> Result<SeekEffect> {
        self.ensure_tracked(name).await?;
        let count_lock = self.with_tracked(name, |tracked| tracked.count_lock.clone()).unwrap_or_default();
        let _count_guard = count_lock.lock().await;
        let _operation = self.begin_operation()?;
        let probe_before = self.count_backlog_locked(name, None).await?;
        let count_state = self.with_tracked(name, |tracked| {
            let backlog = tracked.time_series.get_latest_sample()?.stats.backlog;
            Some((tracked.shadow.clone()?, tracked.scan_limit, backlog))
        });
        let Some((shadow, scan_limit, backlog)) = count_state.flatten() else { return Ok(SeekEffect::default()) };
        let target_time = match &target {
            SeekTarget::Time(time) => *time,
            SeekTarget::Snapshot(snapshot) => {
                estimate_oldest_publish_time(&self.client.get::<Snapshot>(snapshot).await?)
            }
        };
        let shadow_id = self.get_resource_id(ResourceRole::CountShadow, shadow.number);
        self.client.seek(&shadow_id, target.clone()).await?;
        let (_, end_time) = self.lock_state().owner.get_emulator_time_bounds();
        let snapshot_times =
            SnapshotTimes { start_time: probe_before.start_time, estimated_oldest_time: Timestamp::EPOCH, end_time };
        let probe_after = match self.scan_shadow(&shadow_id, &shadow, snapshot_times, scan_limit).await {
            Ok(probe) => probe,
            Err(ProbeError::ShadowLost) => return Ok(SeekEffect::default()),
            Err(ProbeError::Request(error)) => return Err(error),
        };
        if probe_before.is_truncated || probe_after.is_truncated {
            return Ok(SeekEffect::default());
        }
        let ids_before = collect_message_ids(&shadow, &probe_before);
        let ids_after = collect_message_ids(&shadow, &probe_after);
        let restored_count = ids_after.difference(&ids_before).count() as u64;
        let acked_count = ids_before.difference(&ids_after).count() as u64;
        let is_backlog_in_shadow = shadow.is_complete() && matches!(backlog, MetricValue::Exact(_));
        let acked = match backlog {
            MetricValue::Estimated(_) => MetricValue::Estimated(acked_count),
            _ => MetricValue::new(acked_count, is_backlog_in_shadow),
        };
        let restored = match backlog {
            // A seek to a time restores only what the subscription itself has acked, so a shadow shows none of it.
            _ if matches!(target, SeekTarget::Time(_)) => MetricValue::Unknown,
            MetricValue::Estimated(_) => MetricValue::Estimated(restored_count),
            _ => MetricValue::new(restored_count, !shadow.may_lack(target_time)),
        };
        Ok(SeekEffect { restored, acked })
    }
}
