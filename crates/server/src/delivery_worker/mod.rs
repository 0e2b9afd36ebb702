//! Delivery for push and export subscriptions. Each has a worker, which is a consumer like any other.

mod export;
mod permits;
mod push;

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use pubscope_broker::{AckAction, InstanceId, PullOptions, PulledMessage};
use pubscope_inspection::{DeliveryOutcome, PushOrExportResult, PushResponse};
use pubscope_model::{DeliveryType, SignedDuration, Subscription};

use self::permits::{DeliveryPermit, DeliveryPermits, SubscriptionPermits};
use crate::broker_handle::{BrokerHandle, WorkerLauncher};
use crate::services::format_push_consumer_name;
use crate::waiters::Waiter;

/// After this many consecutive failures, each push is delayed by `THROTTLE_DELAY` until one succeeds.
const THROTTLE_FAILURE_THRESHOLD: usize = 100;
const THROTTLE_DELAY: Duration = Duration::from_millis(100);
const MAX_EXPORT_MESSAGES: usize = 1_000;
const MAX_EXPORT_BYTES: usize = 1_000_000;
/// A lease exceeds the push timeout by this much, so that a timeout counts as a failed push and not an expired lease.
const LEASE_MARGIN_SECONDS: i64 = 5;

/// Returns `None` for a pull subscription.
fn build_pull_options(config: &Subscription) -> Option<PullOptions> {
    let options = match config.get_delivery_type() {
        DeliveryType::Pull => return None,
        // One at a time, so that each ordering key has one message outstanding.
        DeliveryType::Push { endpoint } => PullOptions::new(1, format_push_consumer_name(endpoint)),
        DeliveryType::Export { service, .. } => PullOptions {
            max_bytes: MAX_EXPORT_BYTES,
            ..PullOptions::new(MAX_EXPORT_MESSAGES, format!("export to {service}").into())
        },
    };
    let deadline = SignedDuration::from_seconds(i64::from(config.ack_deadline_seconds) + LEASE_MARGIN_SECONDS);
    Some(PullOptions { ack_deadline: Some(deadline), ..options })
}

/// Returns the launcher for one broker, whose workers share one set of permits and run on the current Tokio runtime.
pub(crate) fn create_worker_launcher() -> WorkerLauncher {
    let runtime = tokio::runtime::Handle::current();
    let permits = DeliveryPermits::from_file_descriptor_limit();
    Box::new(move |handle, id| {
        runtime.spawn(run_worker(handle, id, permits.add_subscription()));
    })
}

/// Delivers the messages of subscription `id` until it is deleted or becomes a pull subscription.
async fn run_worker(handle: BrokerHandle, id: InstanceId, permits: SubscriptionPermits) {
    let waiter = Arc::new(Waiter::default());
    let failure_count = Arc::new(AtomicUsize::new(0));
    loop {
        if failure_count.load(Relaxed) >= THROTTLE_FAILURE_THRESHOLD {
            tokio::time::sleep(THROTTLE_DELAY).await;
        }
        let permit = permits.acquire_permit().await;
        let Some((config, mut received)) = handle.pull_for_worker(id, &waiter, build_pull_options) else {
            if handle.try_stop_worker(id) {
                return;
            }
            continue;
        };
        if received.is_empty() {
            drop(permit);
            waiter.wait_until_woken().await;
        } else if let DeliveryType::Push { .. } = config.get_delivery_type() {
            let destination = Destination { handle: handle.clone(), id, config };
            tokio::spawn(destination.push_message(received.swap_remove(0), failure_count.clone(), permit));
        } else {
            Destination { handle: handle.clone(), id, config }.export_messages(received).await;
        }
    }
}

/// A subscription as it was configured when its messages were leased.
struct Destination {
    handle: BrokerHandle,
    id: InstanceId,
    config: Subscription,
}

impl Destination {
    async fn push_message(self, received: PulledMessage, failure_count: Arc<AtomicUsize>, _permit: DeliveryPermit) {
        let (http_status, excerpt, error_message) = match push::send_push(&self.config, &received).await {
            Ok(http_status) => {
                failure_count.store(0, Relaxed);
                (Some(http_status), String::new(), None)
            }
            Err(error) => {
                failure_count.fetch_add(1, Relaxed);
                let subscription = self.config.name.as_str();
                tracing::warn!(subscription, message_id = received.message.message_id, %error, "Push failed");
                (error.get_http_status(), error.format_excerpt(), Some(error.format_with_response_body()))
            }
        };
        let action = if error_message.is_some() {
            AckAction::Fail(DeliveryOutcome::PushFailed(http_status))
        } else {
            AckAction::Ack
        };
        let response = PushResponse { status: http_status, excerpt: excerpt.into() };
        self.handle.with_broker(|broker, time| {
            broker.record_push_result(self.id, PushOrExportResult { time, status: http_status, error: error_message });
            broker.record_push_response(self.id, received.message.sequence_number, response);
        });
        self.settle_messages(&[received], action).await;
    }

    async fn export_messages(self, received: Vec<PulledMessage>) {
        let export::ExportResult { written, failed } =
            export::write_messages(&self.handle, &self.config, received).await;
        if !written.is_empty() {
            self.record_export_result(None);
            self.settle_messages(&written, AckAction::Ack).await;
        }
        for (messages, error) in failed {
            let error = error.to_string();
            tracing::warn!(subscription = self.config.name, error, "Export failed");
            self.record_export_result(Some(error));
            self.settle_messages(&messages, AckAction::Fail(DeliveryOutcome::Nacked)).await;
        }
    }

    fn record_export_result(&self, error: Option<String>) {
        self.handle.with_broker(|broker, time| {
            broker.record_push_result(self.id, PushOrExportResult { time, status: None, error })
        });
    }

    async fn settle_messages(&self, messages: &[PulledMessage], action: AckAction) {
        let ack_ids: Vec<String> = messages.iter().map(|received| received.ack_id.clone()).collect();
        // This fails only if the subscription was deleted, or the store cannot write and the messages are redelivered.
        if let Err(error) = self.handle.settle(&self.config.name, &ack_ids, action).await {
            tracing::debug!(subscription = self.config.name, %error, "Failed to settle a push or an export");
        }
    }
}
