//! One subscription's table of messages, and the leases that the page holds on its rows.

use std::cell::RefCell;
use std::collections::HashSet;
use std::rc::Rc;

use pubscope_client::runtime::now;
use pubscope_model::{ReceivedMessage, SignedDuration, Subscription, Timestamp};

use super::leases::{Extension, LeaseKeeper, LeasePolicy};
use super::{ActionStatus, Report};
use crate::messages::{Lease, LeaseEnd, MessageTable, Row};
use crate::session::Session;

/// How long the page extends the lease on a pulled message.
pub const MAX_LEASE_DURATION: SignedDuration = SignedDuration::from_seconds(300);
const MIN_ACK_DEADLINE: SignedDuration = SignedDuration::from_seconds(10);

pub struct SubscriptionController {
    pub session: Session,
    pub subscription: String,
    pub table: Rc<RefCell<MessageTable>>,
    /// Called whenever the table has changed.
    pub on_change: Box<dyn Fn()>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct NackReport {
    pub nacked_count: usize,
    /// The part of `nacked_count` that was on its last delivery attempt.
    pub dead_lettered_count: usize,
    /// Selected rows that the page has not leased.
    pub unleased_count: usize,
    pub error_message: Option<String>,
}

impl Report for NackReport {
    fn get_status(&self) -> ActionStatus {
        match (self.nacked_count, self.unleased_count) {
            (0, _) => ActionStatus::Failed,
            (_, 0) => ActionStatus::Complete,
            _ => ActionStatus::Partial,
        }
    }
}

/// Returns the number of delivery attempts after `attempt`, or `None` if there is no limit.
pub(super) fn count_remaining_attempts(config: &Subscription, attempt: Option<u32>) -> Option<u32> {
    let max_attempts = config.dead_letter_policy.as_ref()?.max_delivery_attempts.unsigned_abs();
    Some(max_attempts.saturating_sub(attempt?))
}

impl SubscriptionController {
    pub(super) fn change_table<T>(&self, change: impl FnOnce(&mut MessageTable) -> T) -> T {
        let result = change(&mut self.table.borrow_mut());
        (self.on_change)();
        result
    }

    pub(super) fn insert_leased_rows(&self, received: Vec<ReceivedMessage>) {
        self.change_table(|table| {
            for ReceivedMessage { ack_id, message, delivery_attempt } in received {
                // If the table is full, evict the newest row that has no lease.
                if !table.store.has_room_for(&message) {
                    let is_browsed = |row_id: &_| table.store.get(*row_id).is_some_and(|row| row.lease.is_none());
                    if let Some(row_id) = table.store.get_row_id_range().rev().find(is_browsed) {
                        table.store.remove(row_id);
                    }
                }
                let row = table.store.upsert_row(message.into());
                row.attempt = delivery_attempt;
                row.delivery_count += 1;
                row.lease_end = None;
                row.lease = Some(Box::new(Lease {
                    ack_id,
                    release_at: now() + MAX_LEASE_DURATION,
                    expires_at: now() + MIN_ACK_DEADLINE,
                }));
            }
            table.prune_removed_rows();
        });
    }

    /// Removes the leases that `predicate` selects from their rows, and returns their ack ids. Sends no request.
    pub(super) fn end_leases(&self, lease_end: LeaseEnd, predicate: impl Fn(&Row, &Lease) -> bool) -> Vec<String> {
        let mut ack_ids = Vec::new();
        for row in self.table.borrow_mut().store.rows_mut() {
            let is_selected = row.lease.as_ref().is_some_and(|lease| predicate(row, lease));
            if let Some(lease) = row.lease.take_if(|_| is_selected) {
                ack_ids.push(lease.ack_id);
                row.lease_end = Some(lease_end);
            }
        }
        ack_ids
    }

    /// Removes the leased rows that a series shows to be gone, as after the subscription was recreated. The series was
    /// requested at `request_time`. Returns whether there were any.
    pub fn remove_stale_leases(&self, min_leased_publish_time: Timestamp, request_time: Timestamp) -> bool {
        let is_stale = |row: &Row| {
            let was_leased_before =
                row.lease.as_ref().is_some_and(|lease| lease.release_at - MAX_LEASE_DURATION < request_time);
            was_leased_before && row.message.get_publish_time() < min_leased_publish_time
        };
        let has_stale_leases = self.table.borrow().store.rows().any(is_stale);
        if has_stale_leases {
            self.change_table(|table| table.remove_where(is_stale));
        }
        has_stale_leases
    }

    fn create_lease_keeper(&self) -> LeaseKeeper<'_> {
        LeaseKeeper::new(&self.session.client, &self.subscription, LeasePolicy::TABLE)
    }

    /// Extends the leases that are due, and nacks those older than [`MAX_LEASE_DURATION`]. Call it about once a second.
    pub async fn extend_leases(&self) {
        let keeper = self.create_lease_keeper();
        let start_time = now();
        let expired_ids = self.end_leases(LeaseEnd::Expired, |_, lease| lease.expires_at <= start_time);
        let released_ids = self.end_leases(LeaseEnd::Released, |_, lease| lease.release_at <= start_time);
        if !expired_ids.is_empty() || !released_ids.is_empty() {
            (self.on_change)();
        }
        let due_ids: Vec<String> = {
            let table = self.table.borrow();
            let leases = table.store.rows().filter_map(|row| row.lease.as_deref());
            let due_leases = leases.filter(|lease| keeper.is_extension_due(lease.expires_at, start_time));
            due_leases.map(|lease| lease.ack_id.clone()).collect()
        };
        keeper.release_leases(&released_ids).await;
        if due_ids.is_empty() {
            return;
        }
        // A lease that is not extended expires, and a later call marks its row as expired.
        let Extension { expires_at, failed_ack_ids } = keeper.extend_leases(&due_ids).await;
        let extended_ids: HashSet<&String> = due_ids.iter().filter(|id| !failed_ack_ids.contains(*id)).collect();
        for lease in self.table.borrow_mut().store.rows_mut().filter_map(|row| row.lease.as_mut()) {
            if extended_ids.contains(&lease.ack_id) {
                lease.expires_at = expires_at;
            }
        }
    }

    /// Nacks every message that the page has leased, even while the page unloads.
    pub async fn release_leases(&self) {
        let ack_ids = self.end_leases(LeaseEnd::Released, |_, _| true);
        self.create_lease_keeper().release_leases_on_unload(&ack_ids).await;
    }

    /// Nacks the selected rows.
    pub async fn nack(&self, config: &Subscription) -> NackReport {
        let mut report = NackReport::default();
        let mut ack_ids = Vec::new();
        for row in self.table.borrow().iter_selected() {
            let Some(lease) = &row.lease else {
                report.unleased_count += 1;
                continue;
            };
            ack_ids.push(lease.ack_id.clone());
            report.dead_lettered_count += usize::from(count_remaining_attempts(config, row.attempt) == Some(0));
        }
        if let Err(error) = self.session.client.nack(&self.subscription, &ack_ids).await {
            return NackReport { error_message: Some(self.session.format_error(&error)), ..NackReport::default() };
        }
        let nacked_ids: HashSet<&String> = ack_ids.iter().collect();
        self.end_leases(LeaseEnd::Nacked, |_, lease| nacked_ids.contains(&lease.ack_id));
        (self.on_change)();
        NackReport { nacked_count: ack_ids.len(), ..report }
    }
}
