//! Acking many messages, after republishing them where there is a [`RedrivePlan`].
//!
//! A message is leased before its copy is published, so two operations never republish the same one, and it is acked
//! only after that publish is confirmed, so a stop at any point loses nothing.

mod by_id;
mod by_pull;
mod report;

use std::collections::{HashMap, HashSet};

use pubscope_client::runtime::now;
use pubscope_inspection::{InspectionService, RecordRedriveRequest};
use pubscope_model::{Message, ReceivedMessage, Subscription, Timestamp, limits};

pub use self::report::{BulkAckKind, BulkAckReport, SkipReason};
use super::leases::LeaseSet;
use super::publish_queue::{PublishQueue, SentRequest};
use super::{Interruption, Job, RedrivePlan, SubscriptionController};
use crate::messages::{LeaseEnd, Row};

#[derive(Clone, Debug)]
pub struct Target {
    pub message: Message,
    pub attempt: Option<u32>,
    /// Set if the page has leased the message.
    pub ack_id: Option<String>,
}

impl From<&Row> for Target {
    fn from(row: &Row) -> Self {
        Self {
            message: row.message.clone(),
            attempt: row.attempt,
            ack_id: row.lease.as_ref().map(|lease| lease.ack_id.clone()),
        }
    }
}

/// The messages that an operation applies to.
#[derive(Clone, Debug)]
pub enum Scope {
    Rows(Vec<Target>),
    /// Every message that was published before the operation began. A later one may be a republished copy.
    All,
}

/// The messages that are leased and waiting to be republished or acked.
#[derive(Default)]
struct PendingMessages {
    /// With a plan: the copies, each with the id of its original.
    copies: PublishQueue<String>,
    /// Without a plan: the ids.
    message_ids: Vec<String>,
    message_count: usize,
    start_time: Option<Timestamp>,
}

struct BulkAckOperation<'a> {
    controller: &'a SubscriptionController,
    config: &'a Subscription,
    plan: Option<&'a RedrivePlan>,
    job: &'a Job,
    leases: LeaseSet<'a>,
    pending: PendingMessages,
    /// The ordering keys of unacked messages. A later message with such a key would be redelivered after its ack.
    blocked_keys: HashSet<String>,
    acked_ids: HashSet<String>,
    report: BulkAckReport,
}

impl SubscriptionController {
    /// Acks the messages in `scope`, after republishing them if there is a `plan`, and removes their rows.
    pub async fn ack_messages(
        &self,
        config: &Subscription,
        scope: Scope,
        plan: Option<&RedrivePlan>,
        job: &Job,
    ) -> BulkAckReport {
        let kind = if plan.is_some() { BulkAckKind::Redrive } else { BulkAckKind::Ack };
        let mut operation = BulkAckOperation {
            controller: self,
            config,
            plan,
            job,
            leases: LeaseSet::new(&self.session.client, &self.subscription),
            pending: PendingMessages::default(),
            blocked_keys: HashSet::new(),
            acked_ids: HashSet::new(),
            report: BulkAckReport::new(kind),
        };
        let result = operation.run(scope).await;
        operation.report.interruption = result.err();
        operation.release_leases().await;
        operation.report
    }
}

impl BulkAckOperation<'_> {
    async fn run(&mut self, scope: Scope) -> Result<(), Interruption> {
        let (targets, end_time) = match scope {
            Scope::Rows(targets) => (targets, None),
            Scope::All => {
                let end_time = self
                    .controller
                    .session
                    .get_server_time()
                    .await
                    .map_err(|error| self.create_interruption(&error))?;
                let table = self.controller.table.borrow();
                (table.store.rows().filter(|row| row.lease.is_some()).map(Target::from).collect(), Some(end_time))
            }
        };
        self.adopt_leases(&targets);
        if self.controller.session.get_capabilities().supports_message_lookup {
            self.process_by_id(targets, end_time).await
        } else {
            self.process_by_pull(targets, end_time).await
        }
    }

    fn create_interruption(&self, error: &pubscope_client::Error) -> Interruption {
        Interruption::Error(self.controller.session.format_error(error))
    }

    /// The operation extends the page's leases on its targets from now on, however long it takes.
    fn adopt_leases(&mut self, targets: &[Target]) {
        let ack_ids: HashSet<&String> = targets.iter().filter_map(|target| target.ack_id.as_ref()).collect();
        self.controller.end_leases(LeaseEnd::Released, |_, lease| ack_ids.contains(&lease.ack_id));
        for Target { message, attempt, ack_id } in targets.iter().cloned() {
            if let Some(ack_id) = ack_id {
                self.leases.insert(ReceivedMessage { ack_id, message, delivery_attempt: attempt });
            }
        }
    }

    /// Records that `message` stays in the subscription.
    fn skip_message(&mut self, message: &Message, reason: SkipReason) {
        self.report.add_skipped(reason, 1);
        self.block_key(message);
    }

    fn block_key(&mut self, message: &Message) {
        if self.config.enable_message_ordering && !message.ordering_key.is_empty() {
            self.blocked_keys.insert(message.ordering_key.clone());
        }
    }

    /// Returns false, and records the reason, if the plan has no destination for `message`.
    fn check_route(&mut self, message: &Message) -> bool {
        let Some(Err(reason)) = self.plan.map(|plan| plan.route_message(message)) else { return true };
        self.skip_message(message, reason);
        false
    }

    /// `message` must be in `self.leases`.
    fn add_pending(&mut self, message: &Message) {
        if self.blocked_keys.contains(&message.ordering_key) {
            return self.skip_message(message, SkipReason::BehindOrderingKey);
        }
        let message_id = message.message_id.clone();
        match self.plan.map(|plan| plan.route_message(message)) {
            Some(Ok((topic, copy))) => self.pending.copies.push(topic, copy, message_id),
            Some(Err(reason)) => return self.skip_message(message, reason),
            None => self.pending.message_ids.push(message_id),
        }
        self.pending.message_count += 1;
        self.pending.start_time.get_or_insert(now());
    }

    /// Waits for the rate limit, and returns how many messages to lease next.
    async fn get_batch_size(&mut self) -> Result<usize, Interruption> {
        let permit_count = self.job.acquire_rate_permits().await.ok_or(Interruption::Cancelled)?;
        self.leases.extend_if_due().await;
        Ok(permit_count.min(limits::MAX_PULL_MESSAGES))
    }

    async fn flush_if_full(&mut self) -> Result<(), Interruption> {
        let is_full =
            self.pending.copies.is_full() || self.pending.message_ids.len() >= limits::MAX_ACK_IDS_PER_REQUEST;
        if is_full || self.job.is_rate_limited() { self.flush_pending().await } else { Ok(()) }
    }

    async fn flush_pending(&mut self) -> Result<(), Interruption> {
        let PendingMessages { mut copies, message_ids, .. } = std::mem::take(&mut self.pending);
        self.ack_leased(message_ids).await?;
        let mut published_requests = Vec::new();
        let mut published_count = 0;
        let mut result = Ok(());
        while !copies.is_empty() && result.is_ok() {
            for request in copies.publish_round(&self.controller.session.client).await {
                let Err(error) = &request.result else {
                    published_count += request.tags.len();
                    published_requests.push(request);
                    continue;
                };
                if error.is_outcome_unknown() {
                    self.report.unknown_outcome_count += request.tags.len();
                }
                result = Err(self.create_interruption(error));
            }
            if self.job.is_cancelled() && !copies.is_empty() {
                result = result.and(Err(Interruption::Cancelled));
            }
            if published_count >= limits::MAX_ACK_IDS_PER_REQUEST || copies.is_empty() || result.is_err() {
                published_count = 0;
                self.ack_published(std::mem::take(&mut published_requests)).await?;
            }
            self.leases.extend_if_due().await;
        }
        result
    }

    /// Acks the originals of the copies that an existing subscription receives.
    async fn ack_published(&mut self, requests: Vec<SentRequest<String>>) -> Result<(), Interruption> {
        let Some(plan) = self.plan else { return Ok(()) };
        self.record_redrive(&requests).await;
        let mut subscriptions_by_topic = HashMap::new();
        let mut confirmed_ids = Vec::new();
        let mut result = Ok(());
        for SentRequest { topic, messages, tags, .. } in requests {
            if !subscriptions_by_topic.contains_key(&topic) {
                let subscriptions = super::list_topic_subscriptions(&self.controller.session, &topic).await;
                subscriptions_by_topic.insert(topic.clone(), subscriptions);
            }
            match &subscriptions_by_topic[&topic] {
                Ok(subscriptions) if plan.has_receivers(&topic, subscriptions, &messages) => confirmed_ids.extend(tags),
                Ok(subscriptions) => {
                    if !subscriptions.is_empty() {
                        self.report.duplicated_count += tags.len();
                    }
                    let topic_id = pubscope_model::get_resource_id(&topic);
                    let message = format!("The subscription of {topic_id} that was to receive them is gone.");
                    result = Err(Interruption::Error(message));
                }
                Err(error) => {
                    self.report.duplicated_count += tags.len();
                    result = Err(self.create_interruption(error));
                }
            }
        }
        self.ack_leased(confirmed_ids).await.and(result)
    }

    /// Reports the id of each copy to the history, which joins it to its original.
    async fn record_redrive(&self, requests: &[SentRequest<String>]) {
        if requests.is_empty() || !self.controller.session.get_capabilities().has_history {
            return;
        }
        let mut message_ids = Vec::new();
        for SentRequest { tags, result, .. } in requests {
            message_ids.extend(tags.iter().cloned().zip(result.iter().flatten().cloned()));
        }
        let request = RecordRedriveRequest { subscription: self.controller.subscription.clone(), message_ids };
        // A failure loses only the lineage, and must not keep the originals from being acked.
        let _ = self.controller.session.record_redrive(request).await;
    }

    async fn ack_leased(&mut self, message_ids: Vec<String>) -> Result<(), Interruption> {
        if message_ids.is_empty() {
            return Ok(());
        }
        let ack_ids: Vec<String> = message_ids.iter().filter_map(|id| self.leases.get_ack_id(id).cloned()).collect();
        let failures =
            self.controller.session.client.send_ack_requests(&self.controller.subscription, &ack_ids, None).await;
        let failed_ack_ids: HashSet<&String> = failures.iter().map(|(ack_id, _)| ack_id).collect();
        let is_acked = |id: &String| self.leases.get_ack_id(id).is_some_and(|ack_id| !failed_ack_ids.contains(ack_id));
        let acked_ids: Vec<String> = message_ids.into_iter().filter(is_acked).collect();
        self.remove_rows(&acked_ids);
        for message_id in &acked_ids {
            self.leases.remove(message_id);
        }
        self.report.acked_count += acked_ids.len();
        self.job.add_progress(acked_ids.len());
        if !self.controller.session.get_capabilities().counts_traffic {
            self.acked_ids.extend(acked_ids);
        }
        let Some((_, error)) = failures.first() else { return Ok(()) };
        if self.plan.is_some() {
            self.report.duplicated_count += failures.len();
        }
        Err(self.create_interruption(error))
    }

    fn remove_rows(&self, message_ids: &[String]) {
        self.controller.change_table(|table| {
            for message_id in message_ids {
                if let Some(row_id) = table.store.find_row_id(message_id) {
                    table.store.remove(row_id);
                }
            }
            table.prune_removed_rows();
        });
    }
}
