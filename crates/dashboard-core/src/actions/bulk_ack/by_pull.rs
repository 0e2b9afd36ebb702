//! Leasing the targets by pulling until they arrive, on a back end that can't lease by id.
//!
//! The other messages that arrive stay leased until the end, so that none is delivered twice.

use std::collections::BTreeMap;

use pubscope_client::runtime::{now, rng};
use pubscope_client::{Result, SeekTarget};
use pubscope_inspection::{InspectionService, PeekedMessage, VerifyAcksRequest};
use pubscope_model::internal::TEMPORARY_PREFIX;
use pubscope_model::{Message, ReceivedMessage, ResourceKind, SignedDuration, Timestamp};

use super::{BulkAckOperation, SkipReason, Target};
use crate::actions::controller::count_remaining_attempts;
use crate::actions::pull::wait_for_messages;
use crate::actions::seek::fetch_series;
use crate::actions::{BrowseMode, Interruption, Job, scan_backlog};
use crate::messages::LeaseEnd;

/// The search ends after this many messages in a row that are newer than every target.
const MAX_NEWER_MESSAGES: usize = 100;
/// Leased messages wait this long at most for more with their ordering keys.
const MAX_PENDING_DURATION: SignedDuration = SignedDuration::from_seconds(5);
/// The idle timeout of a blocking pull while messages are pending.
const PENDING_IDLE_TIMEOUT: SignedDuration = SignedDuration::from_seconds(2);
/// The largest pull that may return more messages than there are targets left.
const MAX_SPECULATIVE_PULL_SIZE: usize = 100;
// The limits on the messages that a search leases besides its targets.
const MAX_OTHER_MESSAGES_LOCAL: usize = 100_000;
const MAX_OTHER_MESSAGES_LIVE: usize = 10_000;
const MAX_OTHER_MESSAGES_WITH_DEAD_LETTERING: usize = 1_000;

/// The state of the search for the targets.
struct TargetSearch {
    /// The targets that have not arrived, by id.
    remaining: BTreeMap<String, Message>,
    /// With `Scope::All`: every message that was published up to this is a target.
    end_time: Option<Timestamp>,
    newest_target_time: Timestamp,
    consecutive_newer_count: usize,
}

impl BulkAckOperation<'_> {
    pub(super) async fn process_by_pull(
        &mut self,
        targets: Vec<Target>,
        end_time: Option<Timestamp>,
    ) -> Result<(), Interruption> {
        let result = self.find_and_process(targets, end_time).await;
        self.verify_acks().await;
        if let Some(end_time) = end_time.filter(|_| result.is_ok()) {
            self.count_remainder(end_time).await;
        }
        result
    }

    async fn find_and_process(
        &mut self,
        targets: Vec<Target>,
        end_time: Option<Timestamp>,
    ) -> Result<(), Interruption> {
        let (leased, browsed): (Vec<Target>, Vec<Target>) =
            targets.into_iter().partition(|target| target.ack_id.is_some());
        self.process_leased(leased).await?;
        let routable = browsed.into_iter().filter(|target| self.check_route(&target.message));
        let remaining: BTreeMap<String, Message> =
            routable.map(|Target { message, .. }| (message.message_id.clone(), message)).collect();
        let newest_target_time =
            end_time.or(remaining.values().map(Message::get_publish_time).max()).unwrap_or_default();
        let mut search = TargetSearch { remaining, end_time, newest_target_time, consecutive_newer_count: 0 };
        let result = self.pull_until_found(&mut search).await;
        if matches!(result, Ok(()) | Err(Interruption::TooManyOtherMessages | Interruption::LastAttemptReached)) {
            self.flush_pending().await?;
        }
        if result.is_ok() {
            self.report.undelivered_ids.extend(search.remaining.into_keys());
        }
        result
    }

    async fn process_leased(&mut self, mut targets: Vec<Target>) -> Result<(), Interruption> {
        if targets.is_empty() {
            return Ok(());
        }
        // The emulator accepts the ack id of an earlier subscription of the same name, and does nothing.
        let series = fetch_series(&self.controller.session, &self.controller.subscription).await;
        let min_publish_time = series.ok().and_then(|series| series.min_leased_publish_time).unwrap_or_default();
        let stale_targets = targets.extract_if(.., |target| target.message.get_publish_time() < min_publish_time);
        let missing_ids: Vec<String> = stale_targets.map(|target| target.message.message_id).collect();
        for message_id in &missing_ids {
            self.leases.remove(message_id);
        }
        self.remove_rows(&missing_ids);
        self.report.missing_ids.extend(missing_ids);

        let mut targets = targets.as_slice();
        while !targets.is_empty() {
            let batch_size = self.get_batch_size().await?;
            let (batch, rest) = targets.split_at(batch_size.min(targets.len()));
            targets = rest;
            for target in batch {
                self.add_pending(&target.message);
            }
            self.flush_if_full().await?;
        }
        self.flush_pending().await
    }

    fn get_max_other_count(&self) -> usize {
        match (self.controller.session.get_capabilities().holds_live_data, &self.config.dead_letter_policy) {
            (true, Some(_)) => MAX_OTHER_MESSAGES_WITH_DEAD_LETTERING,
            (true, None) => MAX_OTHER_MESSAGES_LIVE,
            (false, _) => MAX_OTHER_MESSAGES_LOCAL,
        }
    }

    /// A pull of no more messages than there are targets left can't go past the last one.
    fn get_pull_size(&self, search: &TargetSearch, batch_size: usize) -> usize {
        if search.end_time.is_some() {
            return batch_size;
        }
        // Where attempts are not limited, a long search is allowed larger pulls.
        let extra_count = if self.config.dead_letter_policy.is_some() {
            0
        } else {
            self.report.other_message_count.min(MAX_SPECULATIVE_PULL_SIZE)
        };
        search.remaining.len().min(batch_size).max(extra_count)
    }

    async fn pull_until_found(&mut self, search: &mut TargetSearch) -> Result<(), Interruption> {
        let session = &self.controller.session;
        let capabilities = session.get_capabilities();
        while (!search.remaining.is_empty() || search.end_time.is_some())
            && search.consecutive_newer_count < MAX_NEWER_MESSAGES
        {
            if self.report.other_message_count >= self.get_max_other_count() {
                return Err(Interruption::TooManyOtherMessages);
            }
            let batch_size = self.get_batch_size().await?;
            let pull_size = self.get_pull_size(search, batch_size);
            // The pending messages may be what blocks their ordering keys, so the pull does not wait for long.
            let idle_timeout = match (self.pending.message_count, capabilities.needs_blocking_pull) {
                (0, _) => capabilities.pull_idle_timeout,
                (_, true) => PENDING_IDLE_TIMEOUT,
                (_, false) => SignedDuration::ZERO,
            };
            let pull = wait_for_messages(session, &self.controller.subscription, pull_size, idle_timeout, self.job);
            let received = pull.await.map_err(|error| self.create_interruption(&error))?;
            if received.is_empty() && self.job.is_cancelled() {
                return Err(Interruption::Cancelled);
            }
            if received.is_empty() && self.pending.message_count == 0 {
                break;
            }
            let is_stalled = received.is_empty()
                || self.pending.start_time.is_some_and(|start| now() - start > MAX_PENDING_DURATION);
            let has_last_attempt = self.handle_received(search, received).await;
            if has_last_attempt && !capabilities.has_synchronous_seek {
                return Err(Interruption::LastAttemptReached);
            }
            if is_stalled { self.flush_pending().await? } else { self.flush_if_full().await? }
        }
        Ok(())
    }

    /// Returns whether a message that stays in the subscription is on its last delivery attempt.
    async fn handle_received(&mut self, search: &mut TargetSearch, received: Vec<ReceivedMessage>) -> bool {
        let ack_ids: Vec<String> = received.iter().map(|received| received.ack_id.clone()).collect();
        let lost_ack_ids = self.leases.keeper.extend_leases(&ack_ids).await.failed_ack_ids;
        let mut has_last_attempt = false;
        for received in received {
            let message = &received.message;
            let is_new = !self.acked_ids.contains(&message.message_id) && self.leases.insert(received.clone());
            let is_selected = search.remaining.get(&message.message_id).map(Message::get_publish_time)
                == Some(message.get_publish_time());
            let is_in_scope = is_new && search.end_time.is_some_and(|end_time| message.get_publish_time() <= end_time);
            let previous_pending_count = self.pending.message_count;
            if is_selected || is_in_scope {
                search.remaining.remove(&message.message_id);
                if lost_ack_ids.contains(&received.ack_id) {
                    self.skip_message(message, SkipReason::LeasedOrInBackoff);
                } else {
                    self.add_pending(message);
                }
            } else if is_new {
                self.report.other_message_count += 1;
                self.block_key(message);
            }
            let is_newer = !is_new || message.get_publish_time() > search.newest_target_time;
            search.consecutive_newer_count = if is_newer { search.consecutive_newer_count + 1 } else { 0 };
            let remains_unacked = self.pending.message_count == previous_pending_count;
            has_last_attempt |=
                remains_unacked && count_remaining_attempts(self.config, received.delivery_attempt) == Some(0);
        }
        if !self.blocked_keys.is_empty() {
            let blocked = search.remaining.extract_if(.., |_, target| self.blocked_keys.contains(&target.ordering_key));
            self.report.add_skipped(SkipReason::BehindOrderingKey, blocked.count());
        }
        has_last_attempt
    }

    /// The emulator accepts an ack whose lease a seek has ended, and does nothing.
    async fn verify_acks(&mut self) {
        if self.acked_ids.is_empty() {
            return;
        }
        let message_ids = self.acked_ids.iter().cloned().collect();
        let request = VerifyAcksRequest { subscription: self.controller.subscription.clone(), message_ids };
        let unacked_ids: Vec<String> = self.controller.session.verify_acks(request).await.unwrap_or_default();
        self.report.acked_count -= unacked_ids.len();
        if self.plan.is_some() {
            self.report.duplicated_count += unacked_ids.len();
        }
        self.report.add_skipped(SkipReason::AckHadNoEffect, unacked_ids.len());
    }

    /// Counts the messages from before `end_time` that no pull delivered, unless reads are billed.
    async fn count_remainder(&mut self, end_time: Timestamp) {
        if self.controller.session.get_capabilities().has_billed_reads {
            self.report.is_end_unconfirmed = true;
            return;
        }
        let mut remainder_count = 0;
        let mut has_uncertain = false;
        let mut count_page = |messages: Vec<PeekedMessage>| {
            for PeekedMessage { message, is_uncertain, .. } in messages {
                let was_delivered = self.leases.get_ack_id(&message.message_id).is_some()
                    || self.acked_ids.contains(&message.message_id);
                if message.get_publish_time() <= end_time && !was_delivered {
                    remainder_count += usize::from(!is_uncertain);
                    has_uncertain |= is_uncertain;
                }
            }
            true
        };
        let job = Job::default();
        let scan = scan_backlog(
            &self.controller.session,
            &self.controller.subscription,
            BrowseMode::Count,
            &job,
            &mut count_page,
        );
        let (omission, interruption) = scan.await;
        self.report.is_end_unconfirmed = omission.is_some() || interruption.is_some() || has_uncertain;
        self.report.add_skipped(SkipReason::LeasedOrInBackoff, remainder_count);
    }

    /// Ends the leases that are left, without dead-lettering any message.
    pub(super) async fn release_leases(&mut self) {
        let controller = self.controller;
        let config = self.config;
        let has_remaining_attempts = |received: &ReceivedMessage, count| {
            count_remaining_attempts(config, received.delivery_attempt) == Some(count)
        };
        let (last_attempts, others): (Vec<_>, Vec<_>) =
            self.leases.take_all().into_iter().partition(|received| has_remaining_attempts(received, 0));
        let capabilities = controller.session.get_capabilities();
        let can_reset = capabilities.has_synchronous_seek && !capabilities.supports_message_lookup;
        let has_keys = others.iter().any(|received| !received.message.ordering_key.is_empty());
        let would_reorder = has_keys && config.enable_message_ordering && !capabilities.keeps_key_order_after_nack;
        if (would_reorder || !last_attempts.is_empty()) && can_reset && self.reset_attempts().await.is_ok() {
            controller.end_leases(LeaseEnd::Released, |_, _| true);
            self.report.has_reset_attempts = true;
            return;
        }
        // The emulator redelivers messages in the order of their nacks.
        let ack_ids: Vec<String> = others.iter().map(|received| received.ack_id.clone()).collect();
        self.leases.keeper.release_leases(&ack_ids).await;
        if !capabilities.has_synchronous_seek {
            self.report.near_limit_count = others.iter().filter(|received| has_remaining_attempts(received, 1)).count();
        }
        if self.report.near_limit_count + last_attempts.len() > 0 {
            controller.session.near_attempt_limit.borrow_mut().insert(controller.subscription.clone());
        }
        self.report.last_attempt_count = last_attempts.len();
        controller.insert_leased_rows(last_attempts);
    }

    /// A seek to the subscription's present state ends every lease, counts as no failure, and keeps each key's order.
    async fn reset_attempts(&self) -> Result<()> {
        let client = &self.controller.session.client;
        let snapshot_id = format!("{TEMPORARY_PREFIX}{:012x}", rng().u64(..1 << 48));
        let snapshot = client.create_snapshot(&snapshot_id, &self.controller.subscription).await?;
        let result = client.seek(&self.controller.subscription, SeekTarget::Snapshot(snapshot.name)).await;
        let deletion = client.delete(ResourceKind::Snapshot, &snapshot_id).await;
        pubscope_remote::cleanup::log_failed_deletion(&snapshot_id, deletion);
        result
    }
}
