//! The broker's side of `InspectionService`: metrics, and reading messages without delivering them.

use pubscope_inspection::{
    ConsumerStats, DeliveryAttempt, MessagePage, Omission, PeekedMessage, ReaderId, Series, Summaries,
    SummariesRequest, Summary, TailRequest, TimeSeries,
};
use pubscope_model::{ResourceKind, SignedDuration, Timestamp};

use super::{Broker, create_not_found_error};
use crate::Result;
use crate::ack_id::AckId;
use crate::id::InstanceId;
use crate::listing::iter_project_resources;
use crate::stored::MessageRef;
use crate::subscription::SubscriptionState;

/// A page is small enough for the dashboard to process between two frames.
const MAX_PAGE_MESSAGES: usize = 1_000;
const MAX_PAGE_BYTES: usize = 1_000_000;
/// The time range that a summary reads. Its trends read up to twice their window, because their first bucket may start
/// before the window.
const SUMMARY_DURATION: SignedDuration = SignedDuration::from_seconds(40);

/// Returns how many of `messages` fit in a page. The last of them may exceed the limit in bytes.
fn count_page_messages<'a>(messages: impl Iterator<Item = &'a MessageRef>) -> usize {
    let mut message_count = 0;
    let mut total_bytes = 0;
    for message in messages.take(MAX_PAGE_MESSAGES) {
        if total_bytes >= MAX_PAGE_BYTES {
            break;
        }
        message_count += 1;
        total_bytes += message.get_size_bytes();
    }
    message_count
}

/// Adds the blocked ordering key and the stuck message to `consumer_stats`.
fn add_queue_stats(consumer_stats: ConsumerStats, state: &SubscriptionState, now: Timestamp) -> ConsumerStats {
    ConsumerStats {
        blocked_key: state.queue.find_blocked_key(),
        stuck_message: state.find_stuck_message(now),
        ..consumer_stats
    }
}

impl Broker {
    pub fn get_summaries(&mut self, request: &SummariesRequest, now: Timestamp) -> Summaries {
        let visible_ids: Vec<InstanceId> =
            request.visible_subscriptions.iter().filter_map(|name| self.subscription_ids.get(name).copied()).collect();
        let mut other_ids = Vec::new();
        if request.include_all {
            let project_ids = iter_project_resources(&self.subscription_ids, &request.project, "").map(|(_, id)| *id);
            other_ids.extend(project_ids.filter(|id| !visible_ids.contains(id)));
        }
        let mut subscriptions = Vec::new();
        for id in visible_ids {
            subscriptions.extend(self.get_summary(id, Some(request.window), now));
        }
        for id in other_ids {
            subscriptions.extend(self.get_summary(id, None, now));
        }
        Summaries { now, subscriptions, warning: None }
    }

    fn get_summary(&mut self, id: InstanceId, trend_window: Option<SignedDuration>, now: Timestamp) -> Option<Summary> {
        let state = self.subscriptions.get_mut(&id)?;
        state.time_series.extend_last_sample(now);
        let name = &state.config.name;
        let summary = match trend_window {
            Some(window) => {
                let series = state.time_series.unpack_since(now - window.max(SUMMARY_DURATION).saturating_mul(2));
                series.get_summary_with_trends(name, TimeSeries::MIN_RESOLUTION, now, window)
            }
            None => {
                state.time_series.unpack_since(now - SUMMARY_DURATION).get_summary(name, TimeSeries::MIN_RESOLUTION)
            }
        };
        let consumer_stats = add_queue_stats(state.stats.get_summary_stats(now), state, now);
        Some(Summary { consumer_stats, ..summary? })
    }

    /// Returns the samples of the subscription `name` that end at or after `since`.
    pub fn get_series(&mut self, name: &str, since: Timestamp, now: Timestamp) -> Result<Series> {
        let id = self.get_subscription_id(name)?;
        let state =
            self.subscriptions.get_mut(&id).ok_or_else(|| create_not_found_error(ResourceKind::Subscription, name))?;
        state.time_series.extend_last_sample(now);
        let mut consumer_stats = add_queue_stats(state.stats.get_detailed_stats(now), state, now);
        consumer_stats.discarded_count = self.topics.get(&state.config.topic).map_or(0, |topic| topic.discarded_count);
        Ok(Series { consumer_stats, ..state.time_series.unpack_since(since).get_series(now, since) })
    }

    /// Returns how many messages `topic` discarded because it had no subscription.
    pub fn count_discarded_messages(&self, topic: &str) -> Result<u64> {
        Ok(self.get_topic_state(topic)?.discarded_count)
    }

    /// Returns how many messages a pull could receive on their last delivery attempt.
    pub fn count_last_attempts(&self, subscription: &str) -> Result<u64> {
        Ok(self.get_subscription_state(subscription)?.count_last_attempts())
    }

    /// Returns the latest deliveries of a message, or none if it is unknown.
    pub fn list_deliveries(&self, subscription: &str, message_id: &str) -> Result<Vec<DeliveryAttempt>> {
        let state = self.get_subscription_state(subscription)?;
        let sequence_number = message_id.parse().unwrap_or_default();
        Ok(match state.queue.get_entries().get(sequence_number) {
            Some(entry) => entry.list_attempts(),
            None => state.stats.get_finished_deliveries(sequence_number),
        })
    }

    /// Returns the page of the backlog that starts at `cursor`.
    pub fn browse_backlog(&self, subscription: &str, cursor: Option<u64>) -> Result<MessagePage<MessageRef>> {
        let mut entries =
            self.get_subscription_state(subscription)?.queue.get_entries().values_from(cursor.unwrap_or(0));
        let message_count = count_page_messages(entries.clone().map(|entry| &entry.message));
        let messages = entries.by_ref().take(message_count).map(|entry| PeekedMessage {
            message: entry.message.clone(),
            attempt: Some(entry.failure_count + 1),
            deliveries: entry.list_attempts().pop().into_iter().collect(),
            is_uncertain: false,
        });
        let messages = messages.collect();
        let next_cursor = entries.next().map(|entry| entry.message.sequence_number);
        Ok(MessagePage { messages, next_cursor, omission: None })
    }

    /// Returns the messages published to the topic since the reader's previous request. The first request starts the
    /// tail.
    pub fn read_tail(&mut self, request: &TailRequest, now: Timestamp) -> Result<MessagePage<MessageRef>> {
        let topic = self
            .topics
            .get_mut(&request.topic)
            .ok_or_else(|| create_not_found_error(ResourceKind::Topic, &request.topic))?;
        let is_interrupted = request.is_started && !topic.tails.contains_key(&request.reader_id);
        let tail = topic.tails.entry(request.reader_id).or_default();
        tail.last_read_time = now;
        let message_count = count_page_messages(tail.get_messages().iter());
        let messages = std::iter::from_fn(|| tail.pop_message()).take(message_count).map(PeekedMessage::from).collect();
        let omission = match tail.take_dropped_count() {
            _ if is_interrupted => Some(Omission::TailInterrupted),
            0 => None,
            dropped_count => Some(Omission::TailOverflow { dropped_count }),
        };
        let next_cursor = tail.get_messages().front().map(|message| message.sequence_number);
        self.process_topic_timer(&request.topic, now);
        Ok(MessagePage { messages, next_cursor, omission })
    }

    pub fn close_tail(&mut self, reader_id: ReaderId) {
        for topic in self.topics.values_mut() {
            topic.tails.remove(&reader_id);
        }
    }

    /// Returns an ack id for each of `messages`, given by id and publish time, that is still unacked.
    pub fn lookup_ack_ids(&self, subscription: &str, messages: &[(String, Timestamp)]) -> Result<Vec<Option<String>>> {
        let state = self.get_subscription_state(subscription)?;
        let lookup_ack_id = |(message_id, publish_time): &(String, Timestamp)| {
            let entry = state.find_entry(message_id, *publish_time)?;
            let sequence_number = entry.message.sequence_number;
            Some(AckId { subscription_id: state.id, sequence_number, lease_number: AckId::ANY_LEASE }.encode())
        };
        Ok(messages.iter().map(lookup_ack_id).collect())
    }
}
