//! Limits the pushes and exports in progress, each of which uses a file descriptor.

use std::sync::Arc;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

const MAX_DELIVERIES_PER_SUBSCRIPTION: usize = 16;
const MAX_TOTAL_DELIVERIES: usize = 4_096;
/// `additional_pool` has this fraction of the permits.
const ADDITIONAL_POOL_DIVISOR: usize = 4;

/// The permits of all subscriptions. A subscription's first concurrent delivery takes one from the larger pool, and
/// its others share the smaller. A few endpoints that hang therefore cannot take every permit.
#[derive(Clone)]
pub(super) struct DeliveryPermits {
    first_pool: Arc<Semaphore>,
    additional_pool: Arc<Semaphore>,
}

/// One subscription's view of the permits.
pub(super) struct SubscriptionPermits {
    shared: DeliveryPermits,
    first_slot: Arc<Semaphore>,
    additional_slots: Arc<Semaphore>,
}

pub(super) struct DeliveryPermit {
    _slot: OwnedSemaphorePermit,
    _pool_permit: OwnedSemaphorePermit,
}

#[cfg(unix)]
fn get_file_descriptor_limit() -> Option<usize> {
    rlimit::Resource::NOFILE.get_soft().ok()?.try_into().ok()
}

#[cfg(not(unix))]
fn get_file_descriptor_limit() -> Option<usize> {
    None
}

impl DeliveryPermits {
    /// Deliveries may use half of the process's file descriptors. The rest are for clients' connections.
    pub(super) fn from_file_descriptor_limit() -> Self {
        let descriptor_limit = get_file_descriptor_limit().unwrap_or(usize::MAX);
        Self::new((descriptor_limit / 2).min(MAX_TOTAL_DELIVERIES))
    }

    fn new(permit_count: usize) -> Self {
        let additional_count = permit_count / ADDITIONAL_POOL_DIVISOR;
        Self {
            first_pool: Arc::new(Semaphore::new(permit_count - additional_count)),
            additional_pool: Arc::new(Semaphore::new(additional_count)),
        }
    }

    pub(super) fn add_subscription(&self) -> SubscriptionPermits {
        SubscriptionPermits {
            shared: self.clone(),
            first_slot: Arc::new(Semaphore::new(1)),
            additional_slots: Arc::new(Semaphore::new(MAX_DELIVERIES_PER_SUBSCRIPTION - 1)),
        }
    }
}

async fn acquire_from(slots: &Arc<Semaphore>, pool: &Arc<Semaphore>) -> DeliveryPermit {
    let slot = slots.clone().acquire_owned().await.expect("the semaphore is never closed");
    let pool_permit = pool.clone().acquire_owned().await.expect("the semaphore is never closed");
    DeliveryPermit { _slot: slot, _pool_permit: pool_permit }
}

impl SubscriptionPermits {
    pub(super) async fn acquire_permit(&self) -> DeliveryPermit {
        tokio::select! {
            biased;
            permit = acquire_from(&self.first_slot, &self.shared.first_pool) => permit,
            permit = acquire_from(&self.additional_slots, &self.shared.additional_pool) => permit,
        }
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    fn acquire_all(permits: &DeliveryPermits) -> Vec<DeliveryPermit> {
        let subscription = permits.add_subscription();
        std::iter::from_fn(|| subscription.acquire_permit().now_or_never()).collect()
    }

    #[test]
    fn stalled_subscriptions_leave_a_permit_for_others_and_stay_within_the_total() {
        let permits = DeliveryPermits::new(128);
        let mut acquired: Vec<_> = (0..70).map(|_| acquire_all(&permits)).collect();
        assert_eq!(acquired[0].len(), MAX_DELIVERIES_PER_SUBSCRIPTION);
        assert!(acquired.iter().all(|subscription_permits| !subscription_permits.is_empty()));
        acquired.extend((0..70).map(|_| acquire_all(&permits)));
        assert_eq!(acquired.iter().map(Vec::len).sum::<usize>(), 128);
    }
}
