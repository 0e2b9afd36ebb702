//! The tracked state of one of the user's subscriptions.

use std::collections::HashSet;
use std::sync::Arc;

use pubscope_client::runtime::now;
use pubscope_inspection::{ObservedDelivery, Series, SubscriptionStats, TimeSeries};
use pubscope_model::{DELETED_TOPIC, SignedDuration, Subscription, Timestamp};

use super::accuracy::{Membership, Probe, ProbeConclusion, Shadow};
use super::backlog::{BacklogCount, InexactReason, OlderMessages};
use super::browse_session::BrowseSession;
use super::probe::ScanLimit;
use crate::redeliveries::RedeliveryBound;

/// Counts further apart than this plus the cooldown leave a gap in the time series.
const MAX_INTERPOLATION_GAP: SignedDuration = SignedDuration::from_seconds(40);

pub(super) struct TrackedSubscription {
    pub config: Subscription,
    pub shadow: Option<Shadow>,
    pub older_messages: Option<OlderMessages>,
    pub scan_limit: ScanLimit,
    pub time_series: TimeSeries,
    pub inexact_reason: Option<InexactReason>,
    pub redeliveries: RedeliveryBound,
    /// Locked while the count shadow is created or read, and during a full read.
    pub count_lock: Arc<futures::lock::Mutex<()>>,
    pub browse_session: Option<BrowseSession>,
    /// When the subscription was last visible in a dashboard's list.
    pub listed_at: Timestamp,
    /// When the latest count began.
    pub counted_at: Timestamp,
    /// The minimum interval before the next count. It is not zero after a slow one.
    pub cooldown: SignedDuration,
    /// The latest count failed, so the time since is a gap.
    pub has_failed: bool,
}

impl TrackedSubscription {
    pub(super) fn new(config: Subscription) -> Self {
        Self {
            config,
            shadow: None,
            older_messages: None,
            scan_limit: ScanLimit::DEFAULT,
            time_series: TimeSeries::new(now()),
            inexact_reason: None,
            redeliveries: RedeliveryBound::new(now(), Default::default()),
            count_lock: Arc::default(),
            browse_session: None,
            listed_at: Timestamp::EPOCH,
            counted_at: Timestamp::EPOCH,
            cooldown: SignedDuration::ZERO,
            has_failed: false,
        }
    }

    /// Restores the state that another tab exported.
    pub(super) fn from_handoff(config: Subscription, shadow: Shadow, series: &Series) -> Self {
        let mut tracked = Self { shadow: Some(shadow), ..Self::new(config) };
        tracked.time_series.merge(series);
        let counters = series.samples.last().map(|last| last.stats.counters).unwrap_or_default();
        tracked.redeliveries = RedeliveryBound::new(now(), counters);
        tracked
    }

    pub(super) fn has_topic(&self) -> bool {
        self.config.topic != DELETED_TOPIC && !self.config.detached
    }

    pub(super) fn is_due(&self, interval: SignedDuration) -> bool {
        now() - self.counted_at >= interval.max(self.cooldown)
    }

    /// Clears `shadow` and `older_messages`, which depends on it. Returns [`Shadow::number`].
    pub(super) fn take_shadow(&mut self) -> Option<u64> {
        self.older_messages = None;
        self.shadow.take().map(|shadow| shadow.number)
    }

    /// Applies a probe of the count shadow. Returns `None` if the shadows were replaced meanwhile.
    pub(super) fn apply_probe(
        &mut self,
        probe: &Probe,
        oldest_unacked_time: Option<Timestamp>,
        external_delivery_count: Option<i64>,
    ) -> Option<(BacklogCount, ProbeConclusion)> {
        let conclusion = self.shadow.as_mut()?.apply_probe(probe, oldest_unacked_time);
        if conclusion.is_recreated {
            self.time_series = TimeSeries::new(now());
            self.redeliveries = RedeliveryBound::new(now(), Default::default());
        }
        if conclusion.is_source_empty {
            self.older_messages = None;
            self.scan_limit = ScanLimit::DEFAULT;
        }
        // A seek has restored a message that the full read did not see.
        self.older_messages.take_if(|older| {
            older.get_oldest_time().is_some_and(|oldest_publish_time| probe.estimated_oldest_time < oldest_publish_time)
        });
        if self.older_messages.is_some() {
            let ids_in_shadow: HashSet<u64> = probe.messages.iter().map(|message| message.id).collect();
            self.remove_older_messages(&ids_in_shadow);
        }
        let older = self.get_older_messages(probe.estimated_oldest_time, external_delivery_count);
        Some((BacklogCount::new(self.shadow.as_ref()?, probe, older), conclusion))
    }

    pub(super) fn get_older_messages(
        &self,
        estimated_oldest_time: Timestamp,
        external_delivery_count: Option<i64>,
    ) -> Option<(&OlderMessages, Membership)> {
        let older = self.older_messages.as_ref()?;
        Some((older, older.get_membership(estimated_oldest_time, external_delivery_count)))
    }

    /// Once no older message is left, the shadows hold the whole backlog.
    pub(super) fn remove_older_messages(&mut self, ids: &HashSet<u64>) {
        let Some(older) = &mut self.older_messages else { return };
        older.messages.retain(|id, _| !ids.contains(id));
        if older.messages.is_empty()
            && let Some(shadow) = &mut self.shadow
        {
            shadow.set_complete(true);
            self.older_messages = None;
        }
    }

    pub(super) fn record_deliveries(&mut self, deliveries: Vec<ObservedDelivery>) {
        for delivery in deliveries {
            self.redeliveries.record_delivery(delivery);
        }
    }

    pub(super) fn record_count(&mut self, count: BacklogCount) {
        let now = now();
        let is_continuous = |end_time: Timestamp| now - (end_time + self.cooldown) <= MAX_INTERPOLATION_GAP;
        if !self.has_failed && self.time_series.get_latest_sample().is_some_and(|last| is_continuous(last.end_time)) {
            self.time_series.extend_last_sample(now);
        }
        let BacklogCount { backlog, byte_count, oldest_publish_time, inexact_reason } = count;
        let counters = self.redeliveries.get_counters();
        self.time_series.record(
            now,
            SubscriptionStats {
                backlog,
                backlog_bytes: byte_count,
                oldest_publish_time,
                leased_count: None,
                counters,
                counters_missing: false,
            },
        );
        self.inexact_reason = inexact_reason;
        self.has_failed = false;
    }
}
