//! Counting a backlog through its shadow, and scheduling the counts.

use std::collections::HashSet;

use pubscope_client::runtime::{now, sleep};
use pubscope_client::{Code, Result};
use pubscope_model::{SignedDuration, Subscription, Timestamp};

use super::ShadowManager;
use super::accuracy::{MAX_REFERENCE_MESSAGES, MessageInfo, Probe, Shadow};
use super::backlog::{BacklogCount, InexactReason};
use super::owner::ResourceRole;
use super::probe::{CLOCK_TOLERANCE, ProbeError, to_probe_error};
use super::tracked_subscription::TrackedSubscription;

/// For a subscription whose page is open. Under a second, so that polling twice a second gives a count every second.
pub(super) const OPEN_POLL_INTERVAL: SignedDuration = SignedDuration::from_millis(800);
const LISTED_POLL_INTERVAL: SignedDuration = SignedDuration::from_seconds(2);
const BACKGROUND_POLL_INTERVAL: SignedDuration = SignedDuration::from_seconds(15);
/// `LISTED_POLL_INTERVAL` applies for this long after a subscription was last visible in a list.
const LISTED_TIMEOUT: SignedDuration = SignedDuration::from_seconds(5);
/// How long the count loop sleeps when no count is due.
const IDLE_DELAY: SignedDuration = SignedDuration::from_millis(200);
const MIN_BACKGROUND_DELAY: SignedDuration = SignedDuration::from_millis(100);
/// A count that takes longer than this is followed by a cooldown of `COOLDOWN_FACTOR` times its duration.
const SLOW_COUNT_THRESHOLD: SignedDuration = SignedDuration::from_millis(400);
const COOLDOWN_FACTOR: i64 = 4;
/// Longer than `CLOCK_TOLERANCE`, so that the next probe's estimate is unambiguous.
const AMBIGUOUS_PROBE_RETRY_DELAY: SignedDuration = SignedDuration::from_millis(3);
/// Enough to replace the shadows twice and then prove the source empty.
const MAX_PROBES_PER_COUNT: usize = 4;
/// Every probe reads the phantoms again, so shadows with more than this many are replaced.
const MAX_PHANTOMS: usize = 1_000;

#[derive(Default)]
pub(super) struct CountResult {
    pub count: BacklogCount,
    pub probe: Probe,
}

impl ShadowManager {
    /// Counts one subscription at a time, the most overdue first, and leaves the emulator idle at least half the time.
    pub(super) async fn run_count_loop(&self) {
        while !self.lock_state().is_stopped {
            let start_time = now();
            let Some((name, interval)) = self.find_most_overdue(start_time) else {
                sleep(IDLE_DELAY).await;
                continue;
            };
            // A failure is recorded as a gap.
            let _ = self.count_backlog(&name, Some(interval)).await;
            let min_delay =
                if interval == BACKGROUND_POLL_INTERVAL { MIN_BACKGROUND_DELAY } else { SignedDuration::ZERO };
            sleep((now() - start_time).max(min_delay)).await;
        }
    }

    fn find_most_overdue(&self, now: Timestamp) -> Option<(String, SignedDuration)> {
        let is_listed = |tracked: &TrackedSubscription| now - tracked.listed_at < LISTED_TIMEOUT;
        let get_interval = |tracked: &TrackedSubscription| {
            if is_listed(tracked) { LISTED_POLL_INTERVAL } else { BACKGROUND_POLL_INTERVAL }
        };
        let is_candidate = |tracked: &TrackedSubscription| {
            let is_counted = tracked.shadow.is_some() || is_listed(tracked);
            is_counted && tracked.is_due(get_interval(tracked)) && tracked.count_lock.try_lock().is_some()
        };
        let state = self.lock_state();
        let candidates = state.subscriptions.iter().filter(|(_, tracked)| is_candidate(tracked));
        let (name, tracked) = candidates.min_by_key(|(_, tracked)| (!is_listed(tracked), tracked.counted_at))?;
        Some((name.clone(), get_interval(tracked)))
    }

    /// Counts the backlog and returns the probe, or returns `None` if the latest count is newer than `max_age`.
    pub(super) async fn count_backlog(&self, name: &str, max_age: Option<SignedDuration>) -> Result<Option<Probe>> {
        let Some(count_lock) = self.with_tracked(name, |tracked| tracked.count_lock.clone()) else { return Ok(None) };
        let _count_guard = count_lock.lock().await;
        let is_due =
            |tracked: &mut TrackedSubscription| max_age.is_none_or(|age| tracked.has_failed || tracked.is_due(age));
        if self.with_tracked(name, is_due) != Some(true) {
            return Ok(None);
        }
        self.count_backlog_locked(name, None).await.map(Some)
    }

    /// The caller holds the subscription's `count_lock`. For `oldest_unacked_time`, see [`Shadow::apply_probe`].
    pub(super) async fn count_backlog_locked(
        &self,
        name: &str,
        oldest_unacked_time: Option<Timestamp>,
    ) -> Result<Probe> {
        let _operation = self.begin_operation()?;
        let start_time = now();
        let result = match self.read_backlog(name, oldest_unacked_time).await {
            // The emulator is reachable, but rejects the shadow. Redeliveries can still be recorded.
            Err(error) if error.code() != Code::NotFound && self.lock_state().is_reachable => {
                let inexact_reason = InexactReason::ShadowFailed { error_message: error.to_string() };
                Ok(CountResult { count: BacklogCount::unknown(inexact_reason), ..CountResult::default() })
            }
            result => result,
        };
        let duration = now() - start_time;
        self.with_tracked(name, |tracked| {
            tracked.counted_at = start_time;
            let is_slow = result.is_ok() && duration > SLOW_COUNT_THRESHOLD;
            tracked.cooldown = if is_slow { duration.saturating_mul(COOLDOWN_FACTOR) } else { SignedDuration::ZERO };
            match &result {
                Ok(CountResult { count, .. }) => tracked.record_count(count.clone()),
                Err(_) => tracked.has_failed = true,
            }
        });
        Ok(result?.probe)
    }

    async fn read_backlog(&self, name: &str, oldest_unacked_time: Option<Timestamp>) -> Result<CountResult> {
        let unknown =
            |inexact_reason| CountResult { count: BacklogCount::unknown(inexact_reason), probe: Probe::default() };
        let mut result = unknown(InexactReason::OlderThanShadow);
        let Some((config, has_topic)) =
            self.with_tracked(name, |tracked| (tracked.config.clone(), tracked.has_topic()))
        else {
            return Ok(result);
        };
        if !self.options.creates_shadows {
            return Ok(unknown(InexactReason::ShadowsDisabled));
        }
        if !has_topic {
            return Ok(unknown(InexactReason::NoTopic));
        }
        for _ in 0..MAX_PROBES_PER_COUNT {
            let Some(shadow) = self.ensure_shadows(&config).await? else { break };
            let probe = match self.probe_source(&config, &shadow).await {
                Ok(probe) => probe,
                Err(ProbeError::Request(error)) => return Err(error),
                Err(ProbeError::ShadowLost) => {
                    self.retire_shadows(name);
                    continue;
                }
            };
            let external_delivery_count = self.count_external_deliveries_if_needed(name).await;
            let count_and_conclusion = self.with_tracked(name, |tracked| {
                tracked.shadow.as_ref().filter(|current| current.number == shadow.number)?;
                tracked.apply_probe(&probe, oldest_unacked_time, external_delivery_count)
            });
            let Some((count, conclusion)) = count_and_conclusion.flatten() else { continue };
            let has_many_phantoms = conclusion.is_source_empty && probe.messages.len() > MAX_PHANTOMS;
            // An estimate in the millisecond of the shadow's creation is either a publish time or the current time.
            let is_estimate_ambiguous = shadow.may_lack(probe.estimated_oldest_time)
                && probe.estimated_oldest_time >= probe.start_time - CLOCK_TOLERANCE;
            result = CountResult { count, probe };
            if has_many_phantoms {
                self.retire_shadows(name);
            } else if is_estimate_ambiguous {
                sleep(AMBIGUOUS_PROBE_RETRY_DELAY).await;
            } else {
                break;
            }
        }
        Ok(result)
    }

    async fn probe_source(&self, source: &Subscription, shadow: &Shadow) -> Result<Probe, ProbeError> {
        let shadow_id = self.get_resource_id(ResourceRole::CountShadow, shadow.number);
        if shadow.needs_reference_messages() {
            // Until the seek, the shadow also delivers the new messages that the source has acked.
            let received = self.pull_messages(&shadow_id, MAX_REFERENCE_MESSAGES).await.map_err(to_probe_error)?;
            let reference_messages: Vec<MessageInfo> =
                received.iter().map(|received| (&received.message).into()).collect();
            self.with_tracked(&source.name, |tracked| {
                if let Some(current) = tracked.shadow.as_mut().filter(|current| current.number == shadow.number) {
                    current.add_reference_messages(&reference_messages);
                }
            });
        }
        let limit = self.with_tracked(&source.name, |tracked| tracked.scan_limit).ok_or(ProbeError::ShadowLost)?;
        let snapshot_times = self.seek_shadow_to_source(&shadow_id, source).await?;
        self.scan_shadow(&shadow_id, shadow, snapshot_times, limit).await
    }

    /// Records a dashboard's acks, and returns the ids that a new probe still shows as unacked.
    pub(super) async fn find_ineffective_acks(&self, name: &str, message_ids: Vec<String>) -> Result<Vec<String>> {
        let acked_ids: HashSet<u64> = message_ids.iter().filter_map(|id| id.parse().ok()).collect();
        self.with_tracked(name, |tracked| tracked.remove_older_messages(&acked_ids));
        let probe = self.count_backlog(name, None).await?.unwrap_or_default();
        let unacked = probe.messages.iter().filter(|message| acked_ids.contains(&message.id));
        Ok(unacked.map(|message| message.id.to_string()).collect())
    }
}
