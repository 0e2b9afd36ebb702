//! Extending the leases of the messages that a subscriber holds.

use std::sync::Arc;

use pubscope_model::{Code, SignedDuration, Status};

use super::lease_table::LeaseId;
use super::session::Session;
use crate::acks::{AckStatus, get_ack_id_failures, get_ack_status, split_ack_ids};
use crate::runtime::{lock, now, sleep, spawn};

const LEASE_CHECK_INTERVAL: SignedDuration = SignedDuration::from_seconds(1);

impl Session {
    /// Never returns. Each request is its own task, so a slow one delays no other extension. A failed one needs no
    /// retry here, because the lease table reports its leases as due again.
    pub(super) async fn run_extension_loop(self: &Arc<Self>) {
        loop {
            sleep(LEASE_CHECK_INTERVAL).await;
            let lease_check = {
                let state = &mut *lock(&self.state);
                state.wake_all();
                state.table.check_leases(now())
            };
            self.report_dropped_messages();
            if lease_check.has_abandoned_message {
                let message =
                    "A message was neither acked nor nacked within the extension limit, and will be redelivered.";
                self.report_error(Status::new(Code::DeadlineExceeded, message).into());
            }
            let mut lease_ids = lease_check.due_lease_ids.into_iter();
            for ack_ids in split_ack_ids(&lease_check.due_ack_ids) {
                let batch_lease_ids = lease_ids.by_ref().take(ack_ids.len()).collect();
                spawn(self.clone().extend_leases(batch_lease_ids, ack_ids.to_vec()));
            }
        }
    }

    async fn extend_leases(self: Arc<Self>, lease_ids: Vec<LeaseId>, ack_ids: Vec<String>) {
        let extension = lock(&self.state).table.get_extension();
        let seconds = Some(extension.as_seconds() as i32);
        let send_time = now();
        let result =
            self.subscriber.client.send_ack_request_once(&self.subscriber.subscription, &ack_ids, seconds).await;
        let error = result.err();

        let response_time = now();
        // Google's emulator rejects a whole request for one invalid ack id, and does not say which.
        let has_unlisted_invalid_id = error.as_ref().is_some_and(|error| error.code() == Code::InvalidArgument);
        let mut has_lost_lease = false;
        let mut state = lock(&self.state);
        for (lease_id, ack_id) in lease_ids.into_iter().zip(&ack_ids) {
            match error.as_ref().map_or(AckStatus::Accepted, |error| get_ack_status(error, ack_id)) {
                AckStatus::Accepted => state.table.confirm_extension(lease_id, extension, send_time, response_time),
                AckStatus::LeaseLost => has_lost_lease |= state.table.mark_lost(lease_id),
                AckStatus::Failed if has_unlisted_invalid_id => state.table.drop_if_buffered(lease_id),
                AckStatus::Failed | AckStatus::Retryable => {}
            }
        }
        state.wake_all();
        let is_finished = state.is_finished;
        drop(state);

        // An ack id that was settled while the request was in flight is rejected too, which is not an error.
        if let Some(error) = error
            && !is_finished
            && (has_lost_lease || get_ack_id_failures(&error).is_none())
        {
            self.report_request_error(error);
        }
    }
}
