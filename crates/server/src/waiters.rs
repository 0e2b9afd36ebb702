//! The consumers that wait for a subscription's messages. Ready messages wake one of them, whose pull wakes the next
//! if it leaves any.

use std::collections::{HashMap, VecDeque};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Weak};
use std::time::Duration;

use pubscope_broker::{InstanceId, OutstandingCounter};
use tokio::sync::Notify;
use tokio::time::Instant;

/// If a woken consumer has not pulled after this long, another is woken. Its connection may be stalled or closed.
pub(crate) const WAKE_TIMEOUT: Duration = Duration::from_millis(50);

/// A stream's flow control settings, and what it has outstanding.
#[derive(Clone)]
pub(crate) struct FlowControl {
    pub outstanding: OutstandingCounter,
    pub max_messages: usize,
    pub max_bytes: usize,
}

impl FlowControl {
    pub(crate) fn get_available_bytes(&self) -> usize {
        self.max_bytes.saturating_sub(self.outstanding.get_byte_count())
    }

    pub(crate) fn get_available_messages(&self) -> usize {
        if self.get_available_bytes() == 0 {
            0
        } else {
            self.max_messages.saturating_sub(self.outstanding.get_message_count())
        }
    }
}

/// One pull, stream or delivery worker.
#[derive(Default)]
pub(crate) struct Waiter {
    notify: Notify,
    flow_control: Option<FlowControl>,
    is_queued: AtomicBool,
}

impl Waiter {
    pub(crate) fn with_flow_control(flow_control: FlowControl) -> Self {
        Self { flow_control: Some(flow_control), ..Self::default() }
    }

    pub(crate) async fn wait_until_woken(&self) {
        self.notify.notified().await;
    }

    fn has_capacity(&self) -> bool {
        self.flow_control.as_ref().is_none_or(|flow_control| flow_control.get_available_messages() > 0)
    }

    fn wake(&self) {
        self.is_queued.store(false, Relaxed);
        self.notify.notify_one();
    }
}

#[derive(Default)]
pub(crate) struct WaiterQueues {
    /// By subscription, longest waiting first.
    queues: HashMap<InstanceId, VecDeque<Weak<Waiter>>>,
    /// When a waiter was woken, for each subscription that has not been pulled since.
    pending_wakes: HashMap<InstanceId, Instant>,
}

impl WaiterQueues {
    pub(crate) fn enqueue(&mut self, subscription: InstanceId, waiter: &Arc<Waiter>) {
        if waiter.is_queued.swap(true, Relaxed) {
            return;
        }
        let queue = self.queues.entry(subscription).or_default();
        if queue.len() == queue.capacity() {
            queue.retain(|waiter| waiter.strong_count() > 0);
        }
        queue.push_back(Arc::downgrade(waiter));
    }

    pub(crate) fn record_pull(&mut self, subscription: InstanceId) {
        self.pending_wakes.remove(&subscription);
    }

    /// Wakes the longest-waiting consumer of `subscription` that is below its flow control limits.
    pub(crate) fn wake_one(&mut self, subscription: InstanceId, now: Instant) {
        let Some(queue) = self.queues.get_mut(&subscription) else { return };
        while queue.pop_front_if(|waiter| waiter.strong_count() == 0).is_some() {}
        let index = queue.iter().position(|waiter| waiter.upgrade().is_some_and(|waiter| waiter.has_capacity()));
        let Some(selected) = index.and_then(|index| queue.remove(index)) else { return };
        if let Some(waiter) = selected.upgrade() {
            waiter.wake();
        }
        if !queue.is_empty() {
            self.pending_wakes.entry(subscription).or_insert(now);
        }
    }

    pub(crate) fn wake_all(&mut self, subscription: InstanceId) {
        self.pending_wakes.remove(&subscription);
        let queue = self.queues.remove(&subscription).unwrap_or_default();
        for waiter in queue.iter().filter_map(Weak::upgrade) {
            waiter.wake();
        }
    }

    pub(crate) fn has_pending_wakes(&self) -> bool {
        !self.pending_wakes.is_empty()
    }

    /// Wakes another consumer wherever one was woken at least [`WAKE_TIMEOUT`] ago and none has pulled.
    pub(crate) fn retry_expired_wakes(&mut self, now: Instant) {
        let expired = self.pending_wakes.extract_if(|_, wake_time| now.duration_since(*wake_time) >= WAKE_TIMEOUT);
        let subscriptions: Vec<InstanceId> = expired.map(|(subscription, _)| subscription).collect();
        for subscription in subscriptions {
            self.wake_one(subscription, now);
        }
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    const SUBSCRIPTION: InstanceId = 1;

    fn enqueue_all(waiters: &[Arc<Waiter>]) -> WaiterQueues {
        let mut queues = WaiterQueues::default();
        for waiter in waiters {
            queues.enqueue(SUBSCRIPTION, waiter);
        }
        queues
    }

    fn take_woken_indexes(waiters: &[Arc<Waiter>]) -> Vec<usize> {
        (0..waiters.len()).filter(|index| waiters[*index].wait_until_woken().now_or_never().is_some()).collect()
    }

    #[test]
    fn a_waiter_at_its_flow_control_limit_is_skipped() {
        let flow_control = FlowControl { outstanding: OutstandingCounter::default(), max_messages: 0, max_bytes: 1 };
        let waiters = [Arc::new(Waiter::with_flow_control(flow_control)), Arc::default(), Arc::default()];
        let mut queues = enqueue_all(&waiters);
        queues.wake_one(SUBSCRIPTION, Instant::now());
        assert_eq!(take_woken_indexes(&waiters), [1]);
        queues.wake_all(SUBSCRIPTION);
        assert_eq!(take_woken_indexes(&waiters), [0, 2]);
    }

    #[test]
    fn another_waiter_is_woken_only_if_the_first_does_not_pull() {
        let waiters: [Arc<Waiter>; 4] = Default::default();
        let mut queues = enqueue_all(&waiters);
        let start = Instant::now();
        queues.wake_one(SUBSCRIPTION, start);
        queues.retry_expired_wakes(start);
        assert_eq!(take_woken_indexes(&waiters), [0]);
        queues.retry_expired_wakes(start + WAKE_TIMEOUT);
        assert_eq!(take_woken_indexes(&waiters), [1]);
        queues.record_pull(SUBSCRIPTION);
        queues.retry_expired_wakes(start + 2 * WAKE_TIMEOUT);
        assert_eq!(take_woken_indexes(&waiters), [0; 0]);
    }
}
