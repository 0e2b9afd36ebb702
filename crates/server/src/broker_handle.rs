//! The broker behind a lock, with a clock, background tasks, and methods that wait for messages and for the store.

use std::collections::hash_map::Entry;
use std::collections::{HashMap, HashSet, VecDeque};
use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, UNIX_EPOCH};

use parking_lot::{Mutex, MutexGuard};
use pubscope_broker::{
    AckAction, Broker, InstanceId, JobId, PullOptions, PulledMessage, RejectedAckIds, Result, WriteOutcome,
};
use pubscope_model::{DeliveryType, Message, SignedDuration, Subscription, Timestamp};
use tokio::sync::{Notify, oneshot};
use tokio::time::Instant;

use crate::buffer_budget::BufferBudget;
use crate::calls::CallLog;
use crate::export_directory::ExportDirectory;
use crate::history::History;
use crate::services::ServiceDirectory;
use crate::store::{Reservation, Store, create_stopping_error};
use crate::waiters::{WAKE_TIMEOUT, Waiter, WaiterQueues};

/// The number of messages that a seek, a deletion or an expiry processes before it releases the broker lock.
const JOB_SLICE_SIZE: usize = 2_000;
/// The system clock can jump, and Tokio's clock does not advance while the machine is suspended.
const MAX_TIMER_SLEEP: SignedDuration = SignedDuration::from_seconds(10);

/// Starts the delivery worker of a push or export subscription. It is called from any thread with the broker locked, so
/// it must not call the broker itself.
pub(crate) type WorkerLauncher = Box<dyn Fn(BrokerHandle, InstanceId) + Send + Sync>;

#[derive(Clone)]
pub struct BrokerHandle(Arc<Shared>);

struct Shared {
    state: Mutex<State>,
    store: Option<Store>,
    history: Arc<History>,
    launch_worker: WorkerLauncher,
    deadline_moved: Notify,
    wake_pending: Notify,
    job_started: Notify,
    job_slice_finished: Notify,
    service_directory: ServiceDirectory,
    call_log: Mutex<CallLog>,
    export_directory: ExportDirectory,
    request_budget: BufferBudget,
    response_budget: BufferBudget,
}

#[derive(Default)]
struct State {
    broker: Broker,
    waiters: WaiterQueues,
    /// The subscriptions that have a delivery worker.
    worker_subscriptions: HashSet<InstanceId>,
    /// The number of open streams, by subscription and consumer.
    stream_counts: HashMap<(InstanceId, Arc<str>), usize>,
    total_stream_count: usize,
    /// The publishes that wait for the store, in order, each with the number of its last message.
    pending_publishes: VecDeque<(u64, oneshot::Sender<Result<()>>)>,
}

impl State {
    fn pull_or_enqueue(
        &mut self,
        id: InstanceId,
        options: &PullOptions,
        waiter: &Arc<Waiter>,
        now: Timestamp,
    ) -> Vec<PulledMessage> {
        let received = self.broker.pull(id, options, now);
        self.waiters.record_pull(id);
        if received.is_empty() {
            self.waiters.enqueue(id, waiter);
        }
        received
    }
}

pub(crate) fn get_current_time() -> Timestamp {
    Timestamp::from_micros(UNIX_EPOCH.elapsed().unwrap_or_default().as_micros() as i64)
}

fn needs_delivery_worker(broker: &Broker, subscription: InstanceId) -> bool {
    broker.get_subscription_by_id(subscription).is_some_and(|config| config.get_delivery_type() != DeliveryType::Pull)
}

impl BrokerHandle {
    /// Takes ownership of `broker`, and starts its background tasks and the writer thread of `store`.
    pub(crate) fn spawn(
        broker: Broker,
        store: Option<Store>,
        export_directory: ExportDirectory,
        memory_limit: usize,
        history_limit: usize,
        launch_worker: WorkerLauncher,
    ) -> Self {
        let broker = broker.with_memory_limit(memory_limit).with_slice_size(JOB_SLICE_SIZE);
        let broker = if history_limit > 0 { broker.with_history() } else { broker };
        let service_directory = ServiceDirectory::default();
        let handle = Self(Arc::new(Shared {
            state: Mutex::new(State { broker, ..State::default() }),
            store,
            history: History::spawn(history_limit, get_current_time()),
            launch_worker,
            deadline_moved: Notify::new(),
            wake_pending: Notify::new(),
            job_started: Notify::new(),
            job_slice_finished: Notify::new(),
            call_log: Mutex::new(CallLog::new(service_directory.clone())),
            service_directory,
            export_directory,
            request_budget: BufferBudget::new(memory_limit),
            response_budget: BufferBudget::new(memory_limit),
        }));
        tokio::spawn(handle.clone().run_timer_loop());
        tokio::spawn(handle.clone().run_job_loop());
        tokio::spawn(handle.clone().run_wake_retry_loop());
        handle.start_store_writer();
        handle
    }

    fn start_store_writer(&self) {
        let Some(store) = &self.0.store else { return };
        let weak_shared = Arc::downgrade(&self.0);
        store.start_writer(move |last_number, result| {
            if let Some(shared) = weak_shared.upgrade() {
                Self(shared).resolve_publishes(last_number, &result);
            }
        });
    }

    /// Finishes writing, closes the store and removes temporary exports.
    pub fn stop(&self) {
        if let Some(store) = &self.0.store {
            store.close();
        }
        self.0.state.lock().pending_publishes.clear();
        self.0.export_directory.remove_if_temporary();
    }

    pub(crate) fn is_stored(&self) -> bool {
        self.0.store.is_some()
    }

    pub(crate) fn get_history(&self) -> &Arc<History> {
        &self.0.history
    }

    pub(crate) fn get_export_directory(&self) -> &ExportDirectory {
        &self.0.export_directory
    }

    pub fn get_service_directory(&self) -> &ServiceDirectory {
        &self.0.service_directory
    }

    pub(crate) fn lock_call_log(&self) -> MutexGuard<'_, CallLog> {
        self.0.call_log.lock()
    }

    pub(crate) fn get_request_budget(&self) -> &BufferBudget {
        &self.0.request_budget
    }

    pub(crate) fn get_response_budget(&self) -> &BufferBudget {
        &self.0.response_budget
    }

    /// Calls the broker at the current time, then wakes consumers and queues the changes for the store and the
    /// history.
    pub fn with_broker<T>(&self, call: impl FnOnce(&mut Broker, Timestamp) -> T) -> T {
        self.with_state(|state, now| call(&mut state.broker, now))
    }

    fn with_state<T>(&self, call: impl FnOnce(&mut State, Timestamp) -> T) -> T {
        let state = &mut *self.0.state.lock();
        let now = get_current_time();
        let old_deadline = state.broker.get_next_deadline();
        state.broker.advance_time(now);
        let result = call(state, now);
        self.wake_consumers(state);
        let new_deadline = state.broker.get_next_deadline();
        if new_deadline.is_some_and(|new| old_deadline.is_none_or(|old| new < old)) {
            self.0.deadline_moved.notify_one();
        }
        if state.broker.has_jobs() {
            self.0.job_started.notify_one();
        }
        if let Some(store) = &self.0.store {
            store.enqueue_changes(state.broker.take_journal());
        }
        self.0.history.enqueue_events(state.broker.take_history_events(), now);
        result
    }

    fn wake_consumers(&self, state: &mut State) {
        let State { broker, waiters, worker_subscriptions, .. } = state;
        for subscription in broker.take_reconfigured_subscriptions() {
            waiters.wake_all(subscription);
        }
        for subscription in broker.take_subscriptions_to_notify() {
            waiters.wake_one(subscription, Instant::now());
            if needs_delivery_worker(broker, subscription) && worker_subscriptions.insert(subscription) {
                (self.0.launch_worker)(self.clone(), subscription);
            }
        }
        if waiters.has_pending_wakes() {
            self.0.wake_pending.notify_one();
        }
    }

    /// Like [`Self::with_broker`], for a call whose effect must be complete and durable when this returns. A call that
    /// adds to the store needs [`Self::reserve_space`] first.
    pub async fn commit<T>(&self, call: impl FnOnce(&mut Broker, Timestamp) -> Result<T>) -> Result<T> {
        if let Some(store) = &self.0.store {
            store.check_writable()?;
        }
        let (result, jobs) = self.with_broker(|broker, now| {
            let first_job = broker.get_next_job_id();
            let result = call(broker, now);
            (result, first_job..broker.get_next_job_id())
        });
        let value = result?;
        self.wait_for_jobs(jobs).await;
        self.wait_until_durable().await?;
        Ok(value)
    }

    async fn wait_for_jobs(&self, jobs: Range<JobId>) {
        if !jobs.is_empty() {
            self.wait_for_job_progress(|broker| broker.are_jobs_finished(&jobs)).await;
        }
    }

    /// Waits until `condition` holds, checking it after each slice of a job.
    pub(crate) async fn wait_for_job_progress(&self, condition: impl Fn(&Broker) -> bool) {
        loop {
            let slice_finished = self.0.job_slice_finished.notified();
            if condition(&self.0.state.lock().broker) {
                return;
            }
            slice_finished.await;
        }
    }

    async fn wait_until_durable(&self) -> Result<()> {
        match &self.0.store {
            Some(store) => store.wait_until_durable().await,
            None => Ok(()),
        }
    }

    /// Reserves disk space for a call before it changes anything, and fails if the disk is full. `estimate_bytes`
    /// returns the number of bytes that the call would add to the store.
    pub async fn reserve_space(&self, estimate_bytes: impl FnOnce(&Broker) -> usize) -> Result<Option<Reservation>> {
        let Some(store) = &self.0.store else { return Ok(None) };
        match self.with_broker(|broker, _| estimate_bytes(broker)) {
            0 => Ok(None),
            bytes => store.reserve_space(bytes).await.map(Some),
        }
    }

    /// With a store, the messages become visible only once they are on disk.
    pub async fn publish(&self, topic: &str, messages: Vec<Message>, publisher: Arc<str>) -> Result<Vec<String>> {
        let Some(store) = &self.0.store else {
            return self.with_broker(|broker, now| broker.publish_as(publisher, topic, messages, now));
        };
        store.check_writable()?;
        let (sender, receiver) = oneshot::channel();
        let message_ids = self.with_state(|state, now| -> Result<_> {
            let message_ids = state.broker.publish_as(publisher, topic, messages, now)?;
            state.pending_publishes.push_back((state.broker.get_last_sequence_number(), sender));
            Ok(message_ids)
        })?;
        receiver.await.map_err(|_| create_stopping_error())??;
        Ok(message_ids)
    }

    /// Called by the store with the result of writing the staged messages up to `last_number`.
    fn resolve_publishes(&self, last_number: u64, result: &Result<()>) {
        let outcome = if result.is_ok() { WriteOutcome::Written } else { WriteOutcome::Rejected };
        self.with_state(|state, now| {
            state.broker.resolve_staged_messages(last_number, outcome, now);
            // A query that follows a publisher's response must find its messages.
            self.0.history.enqueue_events(state.broker.take_history_events(), now);
            while let Some((_, sender)) = state.pending_publishes.pop_front_if(|(number, _)| *number <= last_number) {
                // The publisher may have disconnected.
                let _ = sender.send(result.clone());
            }
        });
    }

    pub async fn settle(&self, subscription: &str, ack_ids: &[String], action: AckAction) -> Result<RejectedAckIds> {
        if action == AckAction::Ack {
            return self.commit(|broker, now| broker.apply_ack_action(subscription, ack_ids, action, now)).await;
        }
        let (result, has_dead_letters) = self.with_broker(|broker, now| {
            let last_number = broker.get_last_sequence_number();
            let result = broker.apply_ack_action(subscription, ack_ids, action, now);
            (result, broker.get_last_sequence_number() > last_number)
        });
        // Leases are not stored, so this waits only for its dead letters to become visible, or as backpressure.
        if let Some(store) = &self.0.store
            && store.check_writable().is_ok()
            && (has_dead_letters || store.is_congested())
        {
            store.wait_until_durable().await?;
        }
        result
    }

    /// Leases messages of the subscription `name`. If there are none, `waiter` is woken when a retry may
    /// succeed. `check_subscription` receives the subscription's current id and settings, and may reject the pull.
    pub(crate) fn pull_by_name(
        &self,
        name: &str,
        options: &PullOptions,
        waiter: &Arc<Waiter>,
        check_subscription: impl FnOnce(InstanceId, &Subscription) -> Result<()>,
    ) -> Result<Vec<PulledMessage>> {
        self.with_state(|state, now| {
            let (subscription, config) = state.broker.get_pull_subscription(name)?;
            check_subscription(subscription, config)?;
            Ok(state.pull_or_enqueue(subscription, options, waiter, now))
        })
    }

    /// Like [`Self::pull_by_name`], for a delivery worker. Returns `None` if the subscription was deleted or
    /// `build_options` returns `None`.
    pub(crate) fn pull_for_worker(
        &self,
        subscription: InstanceId,
        waiter: &Arc<Waiter>,
        build_options: fn(&Subscription) -> Option<PullOptions>,
    ) -> Option<(Subscription, Vec<PulledMessage>)> {
        self.with_state(|state, now| {
            let config = state.broker.get_subscription_by_id(subscription)?.clone();
            let received = state.pull_or_enqueue(subscription, &build_options(&config)?, waiter, now);
            Some((config, received))
        })
    }

    /// Waits up to `timeout` for messages. Nothing is leased until this returns, so it is safe to cancel.
    pub async fn pull(&self, name: &str, options: &PullOptions, timeout: Duration) -> Result<Vec<PulledMessage>> {
        let deadline = Instant::now() + timeout;
        let waiter = Arc::new(Waiter::default());
        loop {
            let received = self.pull_by_name(name, options, &waiter, |_, _| Ok(()))?;
            if !received.is_empty() || timeout.is_zero() {
                return Ok(received);
            }
            if tokio::time::timeout_at(deadline, waiter.wait_until_woken()).await.is_err() {
                return Ok(Vec::new());
            }
        }
    }

    pub(crate) fn register_stream(&self, subscription: InstanceId, consumer: Arc<str>) {
        let state = &mut *self.0.state.lock();
        *state.stream_counts.entry((subscription, consumer)).or_default() += 1;
        state.total_stream_count += 1;
    }

    /// Removes `consumer` from the subscription's statistics when its last stream closes.
    pub(crate) fn unregister_stream(&self, subscription: InstanceId, consumer: Arc<str>) {
        let state = &mut *self.0.state.lock();
        let Entry::Occupied(mut stream_count) = state.stream_counts.entry((subscription, consumer)) else { return };
        state.total_stream_count -= 1;
        *stream_count.get_mut() -= 1;
        if *stream_count.get() == 0 {
            let ((_, consumer), _) = stream_count.remove_entry();
            state.broker.remove_consumer(subscription, &consumer);
        }
    }

    /// Returns one stream's share of the response budget. Each stream buffers one response at a time.
    pub(crate) fn get_stream_buffer_bytes(&self) -> usize {
        self.0.response_budget.get_available_bytes() / self.0.state.lock().total_stream_count.max(1)
    }

    /// Unregisters a delivery worker and returns true, unless its subscription pushes or exports again by now.
    pub(crate) fn try_stop_worker(&self, subscription: InstanceId) -> bool {
        let State { broker, worker_subscriptions, .. } = &mut *self.0.state.lock();
        !needs_delivery_worker(broker, subscription) && worker_subscriptions.remove(&subscription)
    }

    async fn run_timer_loop(self) {
        loop {
            let delay = self.with_broker(|broker, now| broker.get_next_deadline().map(|deadline| deadline - now));
            let delay = delay.unwrap_or(MAX_TIMER_SLEEP).min(MAX_TIMER_SLEEP);
            // The timeout and the notification both start the next iteration.
            let _ = tokio::time::timeout(delay.into(), self.0.deadline_moved.notified()).await;
        }
    }

    /// Runs one slice at a time, and waits for the store after each. Other calls thus wait for one slice at most.
    async fn run_job_loop(self) {
        loop {
            self.0.job_started.notified().await;
            if self.wait_until_durable().await.is_err() {
                return;
            }
            self.with_broker(Broker::run_job_slice);
            self.0.job_slice_finished.notify_waiters();
            tokio::task::yield_now().await;
        }
    }

    async fn run_wake_retry_loop(self) {
        loop {
            self.0.wake_pending.notified().await;
            tokio::time::sleep(WAKE_TIMEOUT).await;
            self.with_state(|state, _| state.waiters.retry_expired_wakes(Instant::now()));
        }
    }
}
