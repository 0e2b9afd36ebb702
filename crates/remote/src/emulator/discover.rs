//! Detecting created and deleted subscriptions, and maintaining a pair of shadows for each.

use std::collections::{BTreeMap, HashMap};

use pubscope_client::runtime::{now, sleep};
use pubscope_client::{Code, Result};
use pubscope_model::{DELETED_TOPIC, Resource, ResourceKind, ResourceName, SignedDuration, Status, Subscription};

use super::ShadowManager;
use super::accuracy::Shadow;
use super::owner::{ResourceRole, SHADOW_ROLES};
use super::tracked_subscription::TrackedSubscription;

const MIN_LIST_INTERVAL: SignedDuration = SignedDuration::from_millis(400);
const MAX_LIST_INTERVAL: SignedDuration = SignedDuration::from_seconds(5);
/// Within those bounds, the interval is this many times the duration of the latest listing.
const LIST_INTERVAL_FACTOR: i64 = 10;
/// How often a subscription that lacks shadows gets another attempt to create them.
const SHADOW_RETRY_INTERVAL: SignedDuration = SignedDuration::from_seconds(2);
/// The emulator runs a thread for each subscription. Beyond this many, only those on screen get shadows.
const MAX_BACKGROUND_SHADOWS: usize = 1_000;
/// A shadow appears in its topic's list of subscriptions. Code that deletes each entry of that list must still find
/// the shadow after deleting its source, so an unused shadow is deleted only after this delay.
const RETIREMENT_DELAY: SignedDuration = SignedDuration::from_seconds(60);
const SHADOW_ACK_DEADLINE_SECONDS: i32 = 600;

/// A subscription that was tracked before the list request. Only such a one is deleted if the response lacks it.
struct PreviousSubscription {
    name: String,
    topic: String,
    shadow_number: Option<u64>,
}

impl ShadowManager {
    pub(super) async fn run_discovery_loop(&self) {
        while !self.lock_state().is_stopped {
            let start_time = now();
            let result = self.synchronize_subscriptions().await;
            let duration = now() - start_time;
            self.lock_state().is_reachable = result.is_ok();
            if result.is_ok() {
                for name in self.find_unshadowed_subscriptions() {
                    // A failure is recorded as a gap.
                    let _ = self.count_backlog(&name, None).await;
                }
            }
            let interval = duration.saturating_mul(LIST_INTERVAL_FACTOR).clamp(MIN_LIST_INTERVAL, MAX_LIST_INTERVAL);
            sleep(interval).await;
        }
    }

    async fn synchronize_subscriptions(&self) -> Result<()> {
        let to_previous = |(name, tracked): (&String, &TrackedSubscription)| PreviousSubscription {
            name: name.clone(),
            topic: tracked.config.topic.clone(),
            shadow_number: tracked.shadow.as_ref().map(|shadow| shadow.number),
        };
        let previous_subscriptions: Vec<PreviousSubscription> =
            self.lock_state().subscriptions.iter().map(to_previous).collect();
        let had_heartbeat = self.lock_state().owner.has_heartbeat();
        let mut listed_subscriptions = BTreeMap::new();
        for project in self.get_projects() {
            let subscriptions = self.client.with_project(&project).list::<Subscription>().await?;
            listed_subscriptions
                .extend(subscriptions.into_iter().map(|subscription| (subscription.name.clone(), subscription)));
        }
        let internal_subscriptions =
            if self.options.creates_shadows { self.client.list::<Subscription>().await? } else { Vec::new() };
        let internal_topics: HashMap<&str, &str> = internal_subscriptions
            .iter()
            .map(|subscription| (subscription.id(), subscription.topic.as_str()))
            .collect();
        let get_internal_topic =
            |role, number| internal_topics.get(self.get_resource_id(role, number).as_str()).copied();
        let has_restarted =
            self.options.creates_shadows && had_heartbeat && get_internal_topic(ResourceRole::Clock, 0).is_none();
        if has_restarted {
            self.lock_state().owner.clear_heartbeat();
        }
        for PreviousSubscription { name, topic, shadow_number } in previous_subscriptions {
            let current_number =
                self.with_tracked(&name, |tracked| tracked.shadow.as_ref().map(|shadow| shadow.number));
            if current_number != Some(shadow_number) {
                continue;
            }
            let shadow_topics: Vec<Option<&str>> = shadow_number
                .into_iter()
                .flat_map(|number| SHADOW_ROLES.map(|role| get_internal_topic(role, number)))
                .collect();
            let has_same_topic =
                listed_subscriptions.get(&name).is_some_and(|subscription| subscription.topic == topic);
            if has_restarted || !has_same_topic || shadow_topics.contains(&Some(DELETED_TOPIC)) {
                self.untrack_subscription(&name);
            } else if shadow_topics.contains(&None) {
                self.retire_shadows(&name);
            }
        }
        let state = &mut *self.lock_state();
        for (name, config) in listed_subscriptions {
            let tracked = state.subscriptions.entry(name).or_insert_with(|| TrackedSubscription::new(config.clone()));
            tracked.config = config;
        }
        Ok(())
    }

    /// Returns the subscriptions that have never been counted, or that have lost their shadows.
    fn find_unshadowed_subscriptions(&self) -> Vec<String> {
        let state = self.lock_state();
        let shadowed_count = state.subscriptions.values().filter(|tracked| tracked.shadow.is_some()).count();
        let needs_count = |tracked: &TrackedSubscription| {
            let can_have_shadows = self.options.creates_shadows && tracked.has_topic();
            let is_due = tracked.time_series.get_latest_sample().is_none()
                || (can_have_shadows && tracked.is_due(SHADOW_RETRY_INTERVAL));
            tracked.shadow.is_none() && is_due
        };
        let unshadowed = state.subscriptions.iter().filter(|(_, tracked)| needs_count(tracked));
        unshadowed.map(|(name, _)| name.clone()).take(MAX_BACKGROUND_SHADOWS.saturating_sub(shadowed_count)).collect()
    }

    /// Starts tracking a subscription that may have been created a moment ago.
    pub(super) async fn ensure_tracked(&self, name: &str) -> Result<()> {
        let is_tracked = self.lock_state().subscriptions.contains_key(name);
        if !is_tracked {
            let config = self.client.get::<Subscription>(name).await?;
            self.track_project(ResourceName::split(name).map_or("", |name| name.project));
            self.lock_state().subscriptions.entry(name.into()).or_insert_with(|| TrackedSubscription::new(config));
        }
        Ok(())
    }

    /// Shadows a subscription that was just created, before its creator can publish to it.
    pub async fn handle_created_subscription(&self, name: &str) -> Result<()> {
        self.untrack_subscription(name);
        self.ensure_tracked(name).await?;
        self.count_backlog(name, None).await.map(drop)
    }

    pub fn untrack_subscription(&self, name: &str) {
        self.retire_shadows(name);
        self.lock_state().subscriptions.remove(name);
    }

    /// Stops using the shadows of the subscription `name`, and schedules their deletion.
    pub(super) fn retire_shadows(&self, name: &str) {
        if let Some(number) = self.with_tracked(name, TrackedSubscription::take_shadow).flatten() {
            self.lock_state().retired_shadows.push((number, now()));
        }
    }

    pub(super) async fn delete_retired_shadows(&self) {
        let is_due = |(_, retired_at): &mut (u64, _)| now() - *retired_at >= RETIREMENT_DELAY;
        let due_shadows: Vec<(u64, _)> = self.lock_state().retired_shadows.extract_if(.., is_due).collect();
        let ids =
            due_shadows.iter().flat_map(|(number, _)| SHADOW_ROLES.map(|role| self.get_resource_id(role, *number)));
        self.delete_resources(ids.map(|id| (ResourceKind::Subscription, id)).collect()).await;
    }

    /// Returns the shadows of `source`, after creating them if it has none. `None` if it is no longer tracked.
    pub(super) async fn ensure_shadows(&self, source: &Subscription) -> Result<Option<Shadow>> {
        match self.with_tracked(&source.name, |tracked| tracked.shadow.clone()) {
            Some(None) => {}
            existing => return Ok(existing.flatten()),
        }
        self.ensure_heartbeat().await?;
        let number = self.lock_state().owner.allocate_number();
        let result = self.create_shadows(&source.topic, number).await;
        let mut is_attached = false;
        if let Ok(shadow) = &result {
            self.with_tracked(&source.name, |tracked| {
                let current_shadow = tracked.shadow.get_or_insert(shadow.clone());
                is_attached = current_shadow.number == number;
            });
        }
        if !is_attached {
            self.lock_state().retired_shadows.push((number, now()));
        }
        match result {
            Ok(shadow) => Ok(is_attached.then_some(shadow)),
            // A missing topic or shadow must not be reported as a missing source.
            Err(error) if error.code() == Code::NotFound => Err(Status::failed_precondition(error.to_string()).into()),
            Err(error) => Err(error),
        }
    }

    async fn create_shadows(&self, topic: &str, number: u64) -> Result<Shadow> {
        for role in SHADOW_ROLES {
            let shadow = Subscription {
                ack_deadline_seconds: SHADOW_ACK_DEADLINE_SECONDS,
                ..Subscription::new(self.get_resource_id(role, number), topic)
            };
            self.client.create_subscription(shadow).await?;
        }
        let shadow_id = self.get_resource_id(ResourceRole::CountShadow, number);
        let created_at = self.replace_snapshot(&shadow_id, &shadow_id).await?;
        self.delete_snapshot(&shadow_id).await?;
        Ok(Shadow::new(number, created_at))
    }
}
