//! Pull, into the table.

use pubscope_client::Result;
use pubscope_client::runtime::{now, sleep, with_timeout};
use pubscope_inspection::{
    InspectionService, MAX_BYTES, MAX_ROWS, MetricValue, ObservedDelivery, RecordDeliveriesRequest,
};
use pubscope_model::{ReceivedMessage, SignedDuration, Subscription};

use super::{ActionStatus, Interruption, Job, Report, SubscriptionController};
use crate::session::Session;

const EMPTY_PULL_DELAY: SignedDuration = SignedDuration::from_millis(100);
/// Once some messages have arrived, a blocking pull waits this long for more.
const BLOCKING_IDLE_TIMEOUT: SignedDuration = SignedDuration::from_seconds(3);

#[derive(Clone, Debug, PartialEq)]
pub struct PullReport {
    pub pulled_count: usize,
    pub interruption: Option<Interruption>,
}

impl Report for PullReport {
    fn get_status(&self) -> ActionStatus {
        match &self.interruption {
            Some(interruption) => interruption.get_status(self.pulled_count > 0),
            None => ActionStatus::Complete,
        }
    }
}

/// Counts the messages that a pull could receive on their last delivery attempt, which a nack would dead-letter.
pub async fn count_last_attempts(session: &Session, config: &Subscription) -> MetricValue {
    if config.dead_letter_policy.is_none() && !config.topic.is_empty() {
        return MetricValue::Exact(0);
    }
    session.count_last_attempts(config.name.clone()).await.unwrap_or_default()
}

/// Pulls until some messages arrive. Returns none after `idle_timeout` without any, or once `job` is cancelled. A
/// blocking pull is aborted then, so that it leases nothing later.
pub(super) async fn wait_for_messages(
    session: &Session,
    subscription: &str,
    max_messages: usize,
    idle_timeout: SignedDuration,
    job: &Job,
) -> Result<Vec<ReceivedMessage>> {
    let deadline = now() + idle_timeout;
    while !job.is_cancelled() {
        let is_last_pull = now() >= deadline;
        let received = if session.get_capabilities().needs_blocking_pull {
            let pull = with_timeout(deadline - now(), session.client.pull(subscription, max_messages));
            let Some(result) = job.run_until_cancelled(pull).await.flatten() else { break };
            result?
        } else {
            session.client.pull_immediately(subscription, max_messages).await?
        };
        if !received.is_empty() {
            report_deliveries(session, subscription, &received).await;
            return Ok(received);
        }
        if is_last_pull {
            break;
        }
        sleep(EMPTY_PULL_DELAY).await;
    }
    Ok(Vec::new())
}

/// Lets a back end that can't observe deliveries count these.
async fn report_deliveries(session: &Session, subscription: &str, received: &[ReceivedMessage]) {
    if !session.get_capabilities().counts_traffic {
        let deliveries = received.iter().map(ObservedDelivery::from).collect();
        let request = RecordDeliveriesRequest { subscription: subscription.into(), deliveries };
        // The resulting count is a lower bound, so it stays correct if the request fails.
        let _ = session.record_deliveries(request).await;
    }
}

impl SubscriptionController {
    pub async fn pull(&self, requested_count: usize, job: &Job) -> PullReport {
        let capabilities = self.session.get_capabilities();
        let mut idle_timeout = capabilities.pull_idle_timeout;
        let interruption = loop {
            let remaining_count = requested_count.saturating_sub(job.get_completed_count());
            if remaining_count == 0 {
                break None;
            }
            let max_messages = remaining_count.min(self.count_free_rows());
            if max_messages == 0 {
                break Some(Interruption::TableFull);
            }
            let received =
                match wait_for_messages(&self.session, &self.subscription, max_messages, idle_timeout, job).await {
                    Ok(received) if received.is_empty() => break job.is_cancelled().then_some(Interruption::Cancelled),
                    Ok(received) => received,
                    Err(error) => break Some(Interruption::Error(self.session.format_error(&error))),
                };
            job.add_progress(received.len());
            self.insert_leased_rows(received);
            self.extend_leases().await;
            idle_timeout = if capabilities.needs_blocking_pull { BLOCKING_IDLE_TIMEOUT } else { SignedDuration::ZERO };
        };
        PullReport { pulled_count: job.get_completed_count(), interruption }
    }

    /// Returns the number of leased rows that the table still has capacity for.
    fn count_free_rows(&self) -> usize {
        let store = &self.table.borrow().store;
        let leased_count = store.rows().filter(|row| row.lease.is_some()).count();
        if store.get_byte_count() >= MAX_BYTES { 0 } else { MAX_ROWS.saturating_sub(leased_count) }
    }
}
