//! Counting the emulator's deliveries to other clients.
//!
//! An ack id ends in a counter that each delivery anywhere in the emulator increments. The manager reads it by pulling
//! a message from an internal subscription, and subtracts the deliveries that it and its dashboards received.

use pubscope_client::{Code, Result};
use pubscope_model::{Message, ReceivedMessage, Subscription, Topic};

use super::ShadowManager;
use super::owner::{ResourceRole, ignore_error_code};

impl ShadowManager {
    /// Every pull of the manager goes through this, so that its deliveries are counted.
    pub(super) async fn pull_messages(&self, subscription: &str, max_messages: usize) -> Result<Vec<ReceivedMessage>> {
        let _pull_guard = self.pull_lock.lock().await;
        self.pull_locked(subscription, max_messages).await
    }

    async fn pull_locked(&self, subscription: &str, max_messages: usize) -> Result<Vec<ReceivedMessage>> {
        let received = self.client.pull_immediately(subscription, max_messages).await?;
        self.lock_state().internal_delivery_count += received.len() as i64;
        Ok(received)
    }

    /// Like [`Self::count_external_deliveries`], but sends no request unless subscription `name` has older messages.
    pub(super) async fn count_external_deliveries_if_needed(&self, name: &str) -> Option<i64> {
        let has_older_messages = self.with_tracked(name, |tracked| tracked.older_messages.is_some())?;
        if !has_older_messages {
            return None;
        }
        self.count_external_deliveries().await
    }

    /// Returns a number that changes whenever another client receives a message, or `None` if it can't be read.
    pub(super) async fn count_external_deliveries(&self) -> Option<i64> {
        let counter_id = self.get_resource_id(ResourceRole::DeliveryCounter, 0);
        let _pull_guard = self.pull_lock.lock().await;
        let mut received = self.pull_locked(&counter_id, 1).await.unwrap_or_default();
        if received.is_empty() {
            self.create_delivery_counter(&counter_id).await.ok()?;
            received = self.pull_locked(&counter_id, 1).await.ok()?;
        }
        let ack_id = received.pop()?.ack_id;
        let (_, counter) = ack_id.rsplit_once(':')?;
        let external_delivery_count = counter.parse::<i64>().ok()? - self.lock_state().internal_delivery_count;
        self.client.nack(&counter_id, &[ack_id]).await.ok()?;
        Some(external_delivery_count)
    }

    async fn create_delivery_counter(&self, counter_id: &str) -> Result<()> {
        self.lock_state().owner.has_delivery_counter = true;
        ignore_error_code(Code::AlreadyExists, self.client.create_topic(Topic::new(counter_id)).await)?;
        let subscription = Subscription::new(counter_id, counter_id);
        ignore_error_code(Code::AlreadyExists, self.client.create_subscription(subscription).await)?;
        self.client.publish(counter_id, &[Message::new("meter")]).await.map(drop)
    }
}
