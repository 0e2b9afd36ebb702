//! Creating, listing, updating and deleting topics and subscriptions.

use std::collections::BTreeSet;

use pubscope_model::{DELETED_TOPIC, ResourceKind, ResourceName, Subscription, Timestamp, Topic};
use serde_json::json;

use super::seek::PreparedSeek;
use super::{Broker, Timer, create_not_found_error, ensure_name_available};
use crate::event::HistoryEvent;
use crate::id::InstanceId;
use crate::journal::JournalEntry;
use crate::listing::{PageRequest, iter_project_resources};
use crate::memory_usage::MemoryUsage;
use crate::seek_merge::KeepRule;
use crate::subscription::SubscriptionState;
use crate::topic::TopicState;
use crate::{Result, settings};

impl Broker {
    /// Returns the projects that have a topic or a subscription.
    pub fn list_projects(&self) -> BTreeSet<&str> {
        self.topics
            .keys()
            .chain(self.subscription_ids.keys())
            .filter_map(|name| Some(ResourceName::split(name)?.project))
            .collect()
    }

    fn validate_topic(&self, config: &Topic, old_config: Option<&Topic>) -> Result<()> {
        config.validate()?;
        match &config.schema_settings {
            Some(schema)
                if old_config.is_none_or(|old_config| old_config.schema_settings != config.schema_settings) =>
            {
                self.get_allowed_revisions(schema).map(drop)
            }
            _ => Ok(()),
        }
    }

    pub fn create_topic(&mut self, config: Topic) -> Result<Topic> {
        ensure_name_available(&self.topics, ResourceKind::Topic, &config.name)?;
        self.validate_topic(&config, None)?;
        let id = self.allocate_id();
        self.topics.insert(config.name.clone(), TopicState::new(id, config.clone()));
        self.journal_resource(&config.name);
        Ok(config)
    }

    pub fn get_topic(&self, name: &str) -> Result<&Topic> {
        Ok(&self.get_topic_state(name)?.config)
    }

    pub fn list_topics(&self, project: &str, page: PageRequest) -> (Vec<&Topic>, String) {
        let topics = iter_project_resources(&self.topics, project, page.token);
        page.take_page(topics.map(|(name, topic)| (name, &topic.config)))
    }

    /// Returns the names of a topic's subscriptions or snapshots, in any project.
    pub fn list_attached_resources(
        &self,
        topic: &str,
        kind: ResourceKind,
        page: PageRequest,
    ) -> Result<(Vec<&String>, String)> {
        let topic = self.get_topic_state(topic)?;
        let names: BTreeSet<&String> = match kind {
            ResourceKind::Snapshot => topic.snapshots.iter().collect(),
            _ => topic.subscriptions.iter().filter_map(|id| Some(&self.subscriptions.get(id)?.config.name)).collect(),
        };
        Ok(page.take_page(names.into_iter().filter(|name| name.as_str() >= page.token).map(|name| (name, name))))
    }

    pub fn update_topic(&mut self, patch: &Topic, mask: &[String], now: Timestamp) -> Result<Topic> {
        let old_config = self.get_topic(&patch.name)?;
        let config = settings::apply_mask(old_config, patch, mask)?;
        self.validate_topic(&config, Some(old_config))?;
        if let Some(topic) = self.topics.get_mut(&config.name) {
            topic.config = config.clone();
        }
        self.process_topic_timer(&config.name, now);
        self.journal_resource(&config.name);
        Ok(config)
    }

    /// The topic's subscriptions keep their backlog, and do not attach to a new topic of the same name.
    pub fn delete_topic(&mut self, name: &str) -> Result<()> {
        let topic = self.topics.remove(name).ok_or_else(|| create_not_found_error(ResourceKind::Topic, name))?;
        if let Some(deadline) = topic.timer_deadline {
            self.timers.remove(&(deadline, Timer::Topic(name.into())));
        }
        let mut orphans = Vec::new();
        for id in &topic.subscriptions {
            if let Some(subscription) = self.subscriptions.get_mut(id) {
                subscription.config.topic = DELETED_TOPIC.into();
                orphans.push(subscription.config.name.clone());
            }
        }
        for name in topic.snapshots {
            if let Some(snapshot) = self.snapshots.get_mut(&name) {
                snapshot.config.topic = DELETED_TOPIC.into();
                orphans.push(name);
            }
        }
        for orphan_name in &orphans {
            self.journal_resource(orphan_name);
        }
        self.journal_deletion(name);
        self.event_log.emit_event(|_| HistoryEvent::TopicDeleted(name.into()));
        self.release_messages(topic.id, topic.retained.into_iter().map(Some));
        Ok(())
    }

    fn normalize_and_validate_subscription(
        &self,
        config: &mut Subscription,
        old_config: Option<&Subscription>,
    ) -> Result<()> {
        settings::fill_defaults(config);
        config.validate()?;
        match config.get_dead_letter_topic() {
            Some(topic) if old_config.and_then(Subscription::get_dead_letter_topic) != Some(topic) => {
                self.get_topic(topic).map(drop)
            }
            _ => Ok(()),
        }
    }

    pub fn create_subscription(&mut self, mut config: Subscription, now: Timestamp) -> Result<Subscription> {
        ensure_name_available(&self.subscription_ids, ResourceKind::Subscription, &config.name)?;
        self.get_topic(&config.topic)?;
        self.normalize_and_validate_subscription(&mut config, None)?;
        let id = self.allocate_id();
        self.add_subscription(SubscriptionState::new(id, config.clone(), now), now);
        self.journal_resource(&config.name);
        self.get_subscription(&config.name)
    }

    pub(super) fn add_subscription(&mut self, mut subscription: SubscriptionState, now: Timestamp) {
        let id = subscription.id;
        let config = &subscription.config;
        if let Some(topic) = self.topics.get_mut(&config.topic).filter(|_| !config.detached) {
            topic.subscriptions.insert(id);
        }
        self.subscription_ids.insert(config.name.clone(), id);
        subscription.ack_state_changes = self.journal.is_enabled().then(Vec::new);
        self.subscriptions.insert(id, subscription);
        self.emit_subscription_created(id);
        // Records the first sample and the memory usage, and sets the timer.
        self.with_subscription_mut(id, now, |_| ());
    }

    pub fn get_subscription(&self, name: &str) -> Result<Subscription> {
        let mut config = self.get_subscription_state(name)?.config.clone();
        let topic = self.topics.get(&config.topic);
        if let Some(retention) = topic.and_then(|topic| topic.config.message_retention_duration) {
            config.extra_fields.insert("topicMessageRetentionDuration".into(), json!(retention));
        }
        Ok(config)
    }

    pub fn get_subscription_by_id(&self, id: InstanceId) -> Option<&Subscription> {
        Some(&self.subscriptions.get(&id)?.config)
    }

    pub fn list_subscriptions(&self, project: &str, page: PageRequest) -> (Vec<Subscription>, String) {
        let names = iter_project_resources(&self.subscription_ids, project, page.token).map(|(name, _)| name);
        page.take_page(names.filter_map(|name| Some((name, self.get_subscription(name).ok()?))))
    }

    pub fn update_subscription(
        &mut self,
        patch: &Subscription,
        mask: &[String],
        now: Timestamp,
    ) -> Result<Subscription> {
        let state = self.get_subscription_state(&patch.name)?;
        let id = state.id;
        let mut config = settings::apply_mask(&state.config, patch, mask)?;
        self.normalize_and_validate_subscription(&mut config, Some(&state.config))?;
        self.with_subscription_mut(id, now, |subscription| {
            subscription.config = config;
            subscription.last_activity_time = now;
        });
        self.start_subscription_expiry(id, now);
        // This starts the delivery worker of a subscription that now pushes or exports.
        self.subscriptions_to_notify.insert(id);
        self.reconfigured_subscriptions.insert(id);
        self.journal_resource(&patch.name);
        self.get_subscription(&patch.name)
    }

    /// Discards the backlog and stops delivery permanently.
    pub fn detach_subscription(&mut self, name: &str, now: Timestamp) -> Result<()> {
        let id = self.get_subscription_id(name)?;
        self.unlink_from_topic(id);
        self.finish_active_seek(name, now);
        self.event_log.emit_event(|_| HistoryEvent::SubscriptionRemoved(id, now));
        self.with_subscription_mut(id, now, |subscription| subscription.config.detached = true);
        let seek =
            PreparedSeek { subscription_id: id, restored: Vec::new(), keep_rule: KeepRule::Nothing, added_count: 0 };
        self.start_seek(seek, 0..0, now);
        self.journal_resource(name);
        Ok(())
    }

    pub fn delete_subscription(&mut self, name: &str) -> Result<()> {
        self.remove_subscription(self.get_subscription_id(name)?);
        Ok(())
    }

    fn unlink_from_topic(&mut self, id: InstanceId) {
        if let Some(topic) = self.subscriptions.get(&id).and_then(|state| self.topics.get_mut(&state.config.topic)) {
            topic.subscriptions.remove(&id);
        }
        self.reconfigured_subscriptions.insert(id);
    }

    pub(super) fn remove_subscription(&mut self, id: InstanceId) {
        self.unlink_from_topic(id);
        let Some(subscription) = self.subscriptions.remove(&id) else { return };
        self.memory.subscriptions.replace_term(subscription.counted_usage, MemoryUsage::default());
        if let Some(deadline) = subscription.timer_deadline {
            self.timers.remove(&(deadline, Timer::Subscription(id)));
        }
        self.subscription_ids.remove(&subscription.config.name);
        self.journal_deletion(&subscription.config.name);
        self.event_log.emit_event(|time| HistoryEvent::SubscriptionRemoved(id, time));
        self.release_messages(id, subscription.into_messages());
    }

    /// Deletes every resource and message. The id counters are not reset.
    pub fn reset(&mut self) {
        let subscription_ids: Vec<InstanceId> = self.subscriptions.keys().copied().collect();
        for id in subscription_ids {
            self.remove_subscription(id);
        }
        let snapshot_names: Vec<String> = self.snapshots.keys().cloned().collect();
        for name in &snapshot_names {
            self.remove_snapshot(name);
        }
        // These deletions fail only for a name that does not exist.
        let topic_names: Vec<String> = self.topics.keys().cloned().collect();
        for name in &topic_names {
            let _ = self.delete_topic(name);
        }
        let schema_names: Vec<String> = self.schemas.keys().cloned().collect();
        for name in &schema_names {
            let _ = self.delete_schema(name);
        }
        self.event_log.emit_event(HistoryEvent::Reset);
    }

    pub(super) fn journal_deletion(&mut self, name: &str) {
        self.policies.remove(name);
        self.journal.extend([JournalEntry::Resource(name.into(), None)]);
    }
}
