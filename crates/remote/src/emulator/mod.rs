//! Metrics and Browse on Google's emulator, which has neither, implemented with shadow subscriptions.
//!
//! A shadow is a plain subscription on the same topic as its source, in pubscope's internal project. Seeking it to a
//! snapshot of the source marks the same messages unacked, and pulling it then counts them without touching the source.
//! That is a *probe*. [`accuracy`] decides what a probe proves, and [`full_read`] resolves the uncertain cases.

mod accuracy;
mod backlog;
mod browse;
mod browse_session;
mod count;
mod deliveries;
mod discover;
mod full_read;
mod owner;
mod probe;
mod seek_preview;
mod service;
mod tail;
mod tracked_subscription;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex, MutexGuard};

use futures::channel::mpsc::{UnboundedReceiver, UnboundedSender, unbounded};
use pubscope_client::runtime::{lock, now};
use pubscope_client::{Client, Code, Result};
use pubscope_inspection::{READER_IDLE_TIMEOUT, ReaderId, Series};
use pubscope_model::internal::INTERNAL_PROJECT_ID;
use pubscope_model::{ResourceName, SignedDuration, Status, Subscription, Timestamp};

use self::accuracy::Shadow;
use self::backlog::InexactReason;
use self::full_read::{FullRead, PendingRestore};
pub use self::owner::HostKind;
use self::owner::Owner;
use self::tracked_subscription::TrackedSubscription;

const REQUEST_TIMEOUT: SignedDuration = SignedDuration::from_seconds(15);

#[derive(Clone, Copy)]
pub struct ShadowOptions {
    pub host_kind: HostKind,
    pub creates_shadows: bool,
}

/// Tracks the subscriptions of a set of projects. [`ShadowManager::run`] must be polled for as long as it is in use.
#[derive(Clone)]
pub struct ShadowManager {
    /// Bound to `INTERNAL_PROJECT_ID`.
    client: Client,
    options: ShadowOptions,
    state: Arc<Mutex<ManagerState>>,
    /// Locked during each pull, so that `internal_delivery_count` is exact between pulls.
    pull_lock: Arc<futures::lock::Mutex<()>>,
    /// Queues the reader id of each full read to start.
    full_read_sender: UnboundedSender<ReaderId>,
}

struct ManagerState {
    owner: Owner,
    projects: BTreeSet<String>,
    subscriptions: BTreeMap<String, TrackedSubscription>,
    /// The numbers of unused shadows, each with the time at which it was retired.
    retired_shadows: Vec<(u64, Timestamp)>,
    /// The last read time of each open tail, by reader id.
    tail_read_times: BTreeMap<ReaderId, Timestamp>,
    /// By reader id.
    full_reads: BTreeMap<ReaderId, FullRead>,
    full_read_receiver: Option<UnboundedReceiver<ReaderId>>,
    pending_restores: Vec<PendingRestore>,
    /// The deliveries that this manager and its dashboards have received.
    internal_delivery_count: i64,
    /// How many [`OperationGuard`]s exist.
    operation_count: usize,
    /// Whether the latest request to list subscriptions succeeded.
    is_reachable: bool,
    is_stopped: bool,
}

/// Delays the shutdown while an operation may still create a resource.
struct OperationGuard(Arc<Mutex<ManagerState>>);

impl Drop for OperationGuard {
    fn drop(&mut self) {
        lock(&self.0).operation_count -= 1;
    }
}

/// The state that one [`ShadowManager`] passes to its successor, which reuses the shadows and their metrics.
#[derive(serde::Serialize, serde::Deserialize)]
pub struct HandoffState {
    owner: Owner,
    subscriptions: Vec<(Subscription, Shadow, Series)>,
    retired_shadows: Vec<(u64, Timestamp)>,
    tail_read_times: BTreeMap<ReaderId, Timestamp>,
}

impl ShadowManager {
    pub fn new(client: &Client, options: ShadowOptions) -> Self {
        let (full_read_sender, full_read_receiver) = unbounded();
        let state = ManagerState {
            owner: Owner::new(options.host_kind),
            projects: BTreeSet::new(),
            subscriptions: BTreeMap::new(),
            retired_shadows: Vec::new(),
            tail_read_times: BTreeMap::new(),
            full_reads: BTreeMap::new(),
            full_read_receiver: Some(full_read_receiver),
            pending_restores: Vec::new(),
            internal_delivery_count: 0,
            operation_count: 0,
            is_reachable: false,
            is_stopped: false,
        };
        let client = client.with_project(INTERNAL_PROJECT_ID).without_retries().with_timeout(REQUEST_TIMEOUT);
        Self { client, options, state: Arc::new(Mutex::new(state)), pull_lock: Arc::default(), full_read_sender }
    }

    fn lock_state(&self) -> MutexGuard<'_, ManagerState> {
        lock(&self.state)
    }

    fn with_tracked<T>(&self, subscription: &str, access: impl FnOnce(&mut TrackedSubscription) -> T) -> Option<T> {
        self.lock_state().subscriptions.get_mut(subscription).map(access)
    }

    fn begin_operation(&self) -> Result<OperationGuard> {
        let mut state = self.lock_state();
        if state.is_stopped {
            return Err(Status::new(Code::Unavailable, "pubscope is stopping.").into());
        }
        state.operation_count += 1;
        Ok(OperationGuard(self.state.clone()))
    }

    pub fn creates_shadows(&self) -> bool {
        self.options.creates_shadows
    }

    pub fn track_project(&self, project: &str) {
        if project != INTERNAL_PROJECT_ID && pubscope_model::validate_project_id(project).is_ok() {
            self.lock_state().projects.insert(project.into());
        }
    }

    fn get_projects(&self) -> Vec<String> {
        self.lock_state().projects.iter().cloned().collect()
    }

    /// Discovers subscriptions, counts their backlogs, sends heartbeats and runs full reads, until dropped.
    pub async fn run(&self) {
        futures::future::join4(
            self.run_discovery_loop(),
            self.run_count_loop(),
            self.run_maintenance_loop(),
            self.run_full_read_loop(),
        )
        .await;
    }

    /// Stops, and leaves the shadows to another manager.
    pub fn export_state(&self) -> HandoffState {
        let mut state = self.lock_state();
        state.is_stopped = true;
        let subscriptions = state.subscriptions.values().filter_map(|tracked| {
            let shadow = tracked.shadow.clone()?;
            let series = tracked.time_series.get_series(now(), Timestamp::EPOCH);
            Some((tracked.config.clone(), shadow, series))
        });
        HandoffState {
            owner: state.owner.clone(),
            subscriptions: subscriptions.collect(),
            retired_shadows: state.retired_shadows.clone(),
            tail_read_times: state.tail_read_times.clone(),
        }
    }

    pub fn import_state(&self, handoff: HandoffState) {
        for (config, shadow, series) in handoff.subscriptions {
            self.track_project(ResourceName::split(&config.name).map_or("", |name| name.project));
            let tracked = TrackedSubscription::from_handoff(config, shadow, &series);
            self.lock_state().subscriptions.insert(tracked.config.name.clone(), tracked);
        }
        let mut state = self.lock_state();
        state.owner = handoff.owner;
        state.retired_shadows = handoff.retired_shadows;
        state.tail_read_times = handoff.tail_read_times;
    }

    /// Returns `None` if the subscription was found to be deleted or recreated during the count.
    async fn try_get_series(
        &self,
        subscription: &str,
        since: Timestamp,
        force_refresh: bool,
    ) -> Result<Option<Series>> {
        self.ensure_tracked(subscription).await?;
        let is_in_full_read = self.lock_state().pending_restores.iter().any(|restore| restore.is_for(subscription));
        let max_age = if force_refresh { None } else { Some(count::OPEN_POLL_INTERVAL) };
        let probe = if is_in_full_read { None } else { self.count_backlog(subscription, max_age).await? };
        let series = self.with_tracked(subscription, |tracked| {
            tracked.time_series.get_latest_sample()?;
            Some(Series {
                warning: tracked.inexact_reason.as_ref().map(InexactReason::format_warning),
                min_leased_publish_time: probe.map(|probe| probe.estimated_oldest_time),
                ..tracked.time_series.get_series(now(), since)
            })
        });
        Ok(series.flatten())
    }

    async fn close_abandoned_readers(&self) {
        let is_abandoned = |last_read_time: Timestamp| now() - last_read_time > READER_IDLE_TIMEOUT;
        self.lock_state().full_reads.retain(|_, full_read| !is_abandoned(full_read.last_read_time));
        let tail_read_times = self.lock_state().tail_read_times.clone();
        for (reader_id, _) in tail_read_times.into_iter().filter(|(_, last_read_time)| is_abandoned(*last_read_time)) {
            self.close_tail(reader_id).await;
        }
    }
}
