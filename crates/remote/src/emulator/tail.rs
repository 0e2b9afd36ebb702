//! Tail, through a dedicated subscription.

use pubscope_client::runtime::now;
use pubscope_client::{Code, Result, SeekTarget};
use pubscope_inspection::{MessagePage, Omission, PeekedMessage, ReaderId};
use pubscope_model::{DELETED_TOPIC, ResourceKind, Status, Subscription};

use super::ShadowManager;
use super::browse::MAX_PULLS_PER_PAGE;
use super::owner::ResourceRole;
use crate::cleanup::log_failed_deletion;

const TAIL_ACK_DEADLINE_SECONDS: i32 = 600;

impl ShadowManager {
    pub(super) async fn read_tail_page(
        &self,
        topic: &str,
        reader_id: ReaderId,
        is_started: bool,
    ) -> Result<MessagePage> {
        let tail_id = self.get_resource_id(ResourceRole::Tail, reader_id.into());
        let request_time = now();
        let Some(last_read_time) = self.lock_state().tail_read_times.insert(reader_id, request_time) else {
            return self.start_tail(topic, &tail_id, is_started).await;
        };
        let (received, is_drained) = match self.pull_page(&tail_id, MAX_PULLS_PER_PAGE).await {
            Err(error) if error.code() == Code::NotFound => return self.start_tail(topic, &tail_id, is_started).await,
            result => result?,
        };
        // Checked at most once a second. A recreated topic does not inherit the deleted topic's subscriptions.
        let is_check_due = received.is_empty() && last_read_time.as_seconds() != request_time.as_seconds();
        if is_check_due && self.client.get::<Subscription>(&tail_id).await?.topic == DELETED_TOPIC {
            return Err(
                Status::failed_precondition("Its topic was deleted. If it was recreated, start another tail.").into()
            );
        }
        let ack_ids: Vec<String> = received.iter().map(|received| received.ack_id.clone()).collect();
        // A message whose ack fails is redelivered, which only updates its row.
        let _ = self.client.acknowledge(&tail_id, &ack_ids).await;
        let messages = received.into_iter().map(|received| PeekedMessage::from(received.message)).collect();
        Ok(MessagePage { messages, next_cursor: (!is_drained).then_some(1), omission: None })
    }

    async fn start_tail(&self, topic: &str, tail_id: &str, is_restart: bool) -> Result<MessagePage> {
        let _operation = self.begin_operation()?;
        self.ensure_heartbeat().await?;
        let (start_time, _) = self.lock_state().owner.get_emulator_time_bounds();
        let subscription =
            Subscription { ack_deadline_seconds: TAIL_ACK_DEADLINE_SECONDS, ..Subscription::new(tail_id, topic) };
        match self.client.create_subscription(subscription).await {
            // Another tab's manager created it, and it has missed nothing.
            Err(error) if error.code() == Code::AlreadyExists => return Ok(MessagePage::default()),
            result => result?,
        };
        // On a topic with retention the emulator gives a new subscription the earlier messages too.
        self.client.seek(tail_id, SeekTarget::Time(start_time)).await?;
        Ok(MessagePage { omission: is_restart.then_some(Omission::TailInterrupted), ..MessagePage::default() })
    }

    pub(super) async fn close_tail(&self, reader_id: ReaderId) {
        if self.lock_state().tail_read_times.remove(&reader_id).is_some() {
            let tail_id = self.get_resource_id(ResourceRole::Tail, reader_id.into());
            let result = self.client.with_keepalive().delete(ResourceKind::Subscription, &tail_id).await;
            log_failed_deletion(&tail_id, result);
        }
    }
}
