//! Ownership and deletion of pubscope's internal resources. The emulator itself expires nothing.
//!
//! Every id is `ROLE-OWNER-NUMBER`. An owner's heartbeat is a new snapshot of an empty subscription, whose expiry also
//! gives the emulator's time.

use std::collections::{BTreeMap, BTreeSet};

use futures::StreamExt;
use pubscope_client::runtime::{now, rng, sleep};
use pubscope_client::{Code, Result};
use pubscope_model::{
    Resource, ResourceKind, SignedDuration, Snapshot, Subscription, Timestamp, Topic, get_resource_id, limits,
};
use serde::{Deserialize, Serialize};

use super::ShadowManager;
use crate::cleanup::log_failed_deletion;

const HEARTBEAT_INTERVAL: SignedDuration = SignedDuration::from_seconds(5);
const BINARY_HEARTBEAT_TIMEOUT: SignedDuration = SignedDuration::from_seconds(30);
const PAGE_HEARTBEAT_TIMEOUT: SignedDuration = SignedDuration::from_seconds(180);
const SHUTDOWN_POLL_INTERVAL: SignedDuration = SignedDuration::from_millis(10);
const MAX_CONCURRENT_DELETIONS: usize = 4;
pub(super) const SHADOW_ROLES: [ResourceRole; 2] = [ResourceRole::BrowseShadow, ResourceRole::CountShadow];

/// The purpose of an internal resource.
#[derive(Clone, Copy)]
pub(super) enum ResourceRole {
    /// The topic and the empty subscription of which heartbeats are snapshots.
    Clock,
    Heartbeat,
    CountShadow,
    BrowseShadow,
    Tail,
    /// The topic and the subscription through which the emulator's delivery counter is read.
    DeliveryCounter,
    /// The snapshot and the marker topic that undo a full read.
    Restore,
    /// The snapshot of the messages that a full read has yet to drain.
    Drain,
}

impl ResourceRole {
    const ALL: [Self; 8] = [
        Self::Clock,
        Self::Heartbeat,
        Self::CountShadow,
        Self::BrowseShadow,
        Self::Tail,
        Self::DeliveryCounter,
        Self::Restore,
        Self::Drain,
    ];

    /// Other pubscope processes find orphaned resources by these prefixes, so they must not change.
    fn get_prefix(self) -> &'static str {
        match self {
            Self::Clock => "clock",
            Self::Heartbeat => "alive",
            Self::CountShadow => "count",
            Self::BrowseShadow => "browse",
            Self::Tail => "tail",
            Self::DeliveryCounter => "meter",
            Self::Restore => "restore",
            Self::Drain => "drain",
        }
    }
}

/// Where a manager runs, which decides how long its heartbeat may stop before its resources are swept.
#[derive(Clone, Copy)]
pub enum HostKind {
    Binary,
    /// Browsers wake a hidden tab as seldom as once a minute.
    Page,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Owner {
    pub id: String,
    last_number: u64,
    /// The number of the latest heartbeat snapshot.
    heartbeat_number: Option<u64>,
    pub has_delivery_counter: bool,
    /// The minimum and maximum of the emulator's time minus the local time.
    clock_offset_range: (SignedDuration, SignedDuration),
}

impl Owner {
    pub(super) fn new(host_kind: HostKind) -> Self {
        let prefix = match host_kind {
            HostKind::Binary => 'b',
            HostKind::Page => 'p',
        };
        let id = format!("{prefix}{:012x}", rng().u64(..1 << 48));
        Self {
            id,
            last_number: 0,
            heartbeat_number: None,
            has_delivery_counter: false,
            clock_offset_range: Default::default(),
        }
    }

    fn get_resource_id(&self, role: ResourceRole, number: u64) -> String {
        format!("{}-{}-{number}", role.get_prefix(), self.id)
    }

    pub(super) fn allocate_number(&mut self) -> u64 {
        self.last_number += 1;
        self.last_number
    }

    pub(super) fn has_heartbeat(&self) -> bool {
        self.heartbeat_number.is_some()
    }

    /// For an emulator that has restarted, and so has lost the heartbeat's resources.
    pub(super) fn clear_heartbeat(&mut self) {
        self.heartbeat_number = None;
    }

    /// Returns a lower and an upper bound on the emulator's current time.
    pub(super) fn get_emulator_time_bounds(&self) -> (Timestamp, Timestamp) {
        let (min_offset, max_offset) = self.clock_offset_range;
        (now() + min_offset, now() + max_offset)
    }
}

fn parse_owner_id(resource_name: &str) -> Option<&str> {
    let (prefix, rest) = get_resource_id(resource_name).split_once('-')?;
    let (owner_id, _) = rest.split_once('-')?;
    let is_known_role = ResourceRole::ALL.iter().any(|role| role.get_prefix() == prefix);
    is_known_role.then_some(owner_id)
}

fn get_heartbeat_timeout(owner_id: &str) -> SignedDuration {
    if owner_id.starts_with('b') { BINARY_HEARTBEAT_TIMEOUT } else { PAGE_HEARTBEAT_TIMEOUT }
}

/// Returns the publish time of one of the snapshot's unacked messages, or its creation time if it has none.
pub(super) fn estimate_oldest_publish_time(snapshot: &Snapshot) -> Timestamp {
    snapshot.expire_time.unwrap_or_default() - limits::SNAPSHOT_TTL
}

pub(super) fn ignore_error_code<T>(code: Code, result: Result<T>) -> Result<()> {
    match result {
        Err(error) if error.code() != code => Err(error),
        _ => Ok(()),
    }
}

impl ShadowManager {
    pub(super) fn get_resource_id(&self, role: ResourceRole, number: u64) -> String {
        self.lock_state().owner.get_resource_id(role, number)
    }

    pub fn get_owner_id(&self) -> String {
        self.lock_state().owner.id.clone()
    }

    /// To be called before anything is created, so that no resource is ever without a heartbeat.
    pub(super) async fn ensure_heartbeat(&self) -> Result<()> {
        if self.lock_state().owner.has_heartbeat() { Ok(()) } else { self.send_heartbeat().await.map(drop) }
    }

    /// Returns the emulator's time.
    pub(super) async fn send_heartbeat(&self) -> Result<Timestamp> {
        let _operation = self.begin_operation()?;
        let clock_id = self.get_resource_id(ResourceRole::Clock, 0);
        let number = self.lock_state().owner.allocate_number();
        if !self.lock_state().owner.has_heartbeat() {
            ignore_error_code(Code::AlreadyExists, self.client.create_topic(Topic::new(&clock_id)).await)?;
            let subscription = Subscription::new(&clock_id, &clock_id);
            ignore_error_code(Code::AlreadyExists, self.client.create_subscription(subscription).await)?;
        }
        let request_time = now();
        let result =
            self.client.create_snapshot(&self.get_resource_id(ResourceRole::Heartbeat, number), &clock_id).await;
        if result.as_ref().is_err_and(|error| error.code() == Code::NotFound) {
            self.lock_state().owner.clear_heartbeat();
        }
        let emulator_time = estimate_oldest_publish_time(&result?);
        self.lock_state().owner.clock_offset_range =
            (emulator_time - now(), emulator_time + SignedDuration::from_millis(1) - request_time);
        let previous_number = self.lock_state().owner.heartbeat_number.replace(number);
        if let Some(previous_number) = previous_number {
            self.delete_snapshot(&self.get_resource_id(ResourceRole::Heartbeat, previous_number)).await?;
        }
        Ok(emulator_time)
    }

    pub(super) async fn run_maintenance_loop(&self) {
        let mut stale_owner_ids = BTreeSet::new();
        while !self.lock_state().is_stopped {
            if self.options.creates_shadows || self.lock_state().owner.has_heartbeat() {
                // The discovery loop reports an emulator that is unreachable.
                let _ = self.send_heartbeat().await;
            }
            self.close_abandoned_readers().await;
            self.retry_restores().await;
            self.delete_retired_shadows().await;
            stale_owner_ids = self.sweep_stale_owners(&stale_owner_ids).await.unwrap_or_default();
            sleep(HEARTBEAT_INTERVAL).await;
        }
    }

    /// Deletes the resources of the owners that were stale at the previous call too, and returns those that are stale
    /// now. Checking twice lets an owner send a heartbeat after the whole machine has slept.
    async fn sweep_stale_owners(&self, previously_stale_ids: &BTreeSet<String>) -> Result<BTreeSet<String>> {
        let topics = self.client.list::<Topic>().await?;
        let snapshots = self.client.list::<Snapshot>().await?;
        let subscriptions = self.client.list::<Subscription>().await?;
        let names = topics.iter().map(Resource::name).chain(snapshots.iter().map(Resource::name));
        let owner_ids = names.chain(subscriptions.iter().map(Resource::name)).filter_map(parse_owner_id);
        let mut heartbeat_times: BTreeMap<&str, Timestamp> = owner_ids.map(|id| (id, Timestamp::EPOCH)).collect();
        for snapshot in snapshots.iter().filter(|snapshot| snapshot.id().starts_with("alive-")) {
            let heartbeat_time = heartbeat_times.entry(parse_owner_id(&snapshot.name).unwrap_or_default()).or_default();
            *heartbeat_time = estimate_oldest_publish_time(snapshot).max(*heartbeat_time);
        }
        let current_owner_id = self.get_owner_id();
        let (emulator_time, _) = self.lock_state().owner.get_emulator_time_bounds();
        heartbeat_times.retain(|id, time| *id != current_owner_id && emulator_time - *time > get_heartbeat_timeout(id));
        let stale_owner_ids: BTreeSet<String> = heartbeat_times.into_keys().map(String::from).collect();
        for owner_id in stale_owner_ids.intersection(previously_stale_ids) {
            self.sweep_owner(owner_id).await?;
        }
        Ok(stale_owner_ids)
    }

    /// Deletes every resource of an owner that has stopped, after undoing any full read that it left unfinished.
    pub async fn sweep_owner(&self, owner_id: &str) -> Result<()> {
        let is_owned = |name: &str| parse_owner_id(name) == Some(owner_id);
        let topics = self.client.list::<Topic>().await?;
        for marker in topics.iter().filter(|topic| is_owned(&topic.name)) {
            self.restore_from_marker(marker).await?;
        }
        let subscriptions = self.client.list::<Subscription>().await?;
        let snapshots = self.client.list::<Snapshot>().await?;
        let mut resources: Vec<(ResourceKind, String)> = Vec::new();
        resources.extend(subscriptions.into_iter().map(|subscription| (ResourceKind::Subscription, subscription.name)));
        resources.extend(snapshots.into_iter().map(|snapshot| (ResourceKind::Snapshot, snapshot.name)));
        resources.extend(topics.into_iter().map(|topic| (ResourceKind::Topic, topic.name)));
        resources.retain(|(_, name)| is_owned(name));
        self.delete_resources(resources).await;
        Ok(())
    }

    /// A resource whose deletion fails is swept once this owner has stopped.
    pub(super) async fn delete_resources(&self, resources: Vec<(ResourceKind, String)>) {
        let delete = async |(kind, name): (ResourceKind, String)| {
            log_failed_deletion(&name, self.client.delete(kind, &name).await);
        };
        futures::stream::iter(resources).for_each_concurrent(MAX_CONCURRENT_DELETIONS, delete).await;
    }

    /// Stops, waits for the operations in progress, and deletes every resource that this manager created.
    pub async fn shut_down(&self) -> Result<()> {
        self.lock_state().is_stopped = true;
        while self.lock_state().operation_count > 0 {
            sleep(SHUTDOWN_POLL_INTERVAL).await;
        }
        self.sweep_owner(&self.get_owner_id()).await
    }

    /// Returns the resources that this manager is known to own, for a closing page that can't list them.
    pub fn list_owned_resources(&self) -> Vec<(ResourceKind, String)> {
        let state = self.lock_state();
        let owner = &state.owner;
        let active_numbers = state.subscriptions.values().filter_map(|tracked| Some(tracked.shadow.as_ref()?.number));
        let shadow_numbers = active_numbers.chain(state.retired_shadows.iter().map(|(number, _)| *number));
        let shadow_ids = shadow_numbers.flat_map(|number| SHADOW_ROLES.map(|role| owner.get_resource_id(role, number)));
        let tail_ids = state
            .tail_read_times
            .keys()
            .map(|reader_id| owner.get_resource_id(ResourceRole::Tail, (*reader_id).into()));
        let mut resources: Vec<_> = shadow_ids.chain(tail_ids).map(|id| (ResourceKind::Subscription, id)).collect();
        let mut topic_roles = vec![ResourceRole::Clock];
        if owner.has_delivery_counter {
            topic_roles.push(ResourceRole::DeliveryCounter);
        }
        for role in topic_roles {
            resources.push((ResourceKind::Subscription, owner.get_resource_id(role, 0)));
            resources.push((ResourceKind::Topic, owner.get_resource_id(role, 0)));
        }
        if let Some(number) = owner.heartbeat_number {
            resources.push((ResourceKind::Snapshot, owner.get_resource_id(ResourceRole::Heartbeat, number)));
        }
        resources
    }

    /// Stops, and sends every deletion at once, for a page that is closing and can't wait for a response.
    pub async fn delete_on_page_close(&self, resources: Vec<(ResourceKind, String)>) {
        self.lock_state().is_stopped = true;
        let client = self.client.with_keepalive();
        futures::future::join_all(resources.iter().map(|(kind, id)| client.delete(*kind, id))).await;
    }
}
