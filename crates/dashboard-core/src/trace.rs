//! Lays out a [`Trace`] as a waterfall: a tree of messages and delivery attempts on one time axis.

mod axis;
mod link;
mod nesting;
#[cfg(test)]
mod tests;
pub mod wording;

use pubscope_formats::format::{format_count, format_duration};
use pubscope_inspection::{DeliveryOutcome, MessageState, PushResponse, RecordedMessage, SubscriptionRecord, Trace};
use pubscope_model::{SignedDuration, Timestamp, get_resource_id};

use self::axis::TimeAxis;
pub use self::axis::{AxisSpan, AxisTick};
pub use self::link::{format_link, list_link_options, parse_link};
use self::nesting::{MessageParents, Parent};
pub use self::wording::format_push_response;

/// Rows that are nested more deeply are indented like those at this depth.
const MAX_DEPTH: usize = 8;
const MAX_WATERFALL_ROWS: usize = 500;
/// Bounds the recursion, and the quadratic search for parents.
const MAX_WATERFALL_MESSAGES: usize = 500;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Tone {
    #[default]
    Neutral,
    Muted,
    Success,
    Warning,
    Failure,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct WaterfallRow {
    /// `Some` on a message's own row, and `None` on the rows of its subscriptions.
    pub message_id: Option<String>,
    pub depth: usize,
    /// The id of a topic or a subscription, with the attempt's number if there are several.
    pub label: String,
    pub service: String,
    /// The time in the subscription's queue before `bar`, or until now.
    pub wait: Option<AxisSpan>,
    pub bar: Option<AxisSpan>,
    pub result: String,
    pub tone: Tone,
    pub push_response: Option<PushResponse>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Waterfall {
    pub rows: Vec<WaterfallRow>,
    pub ticks: Vec<AxisTick>,
    /// From the first publish to the last recorded event, or to now while a message is leased.
    pub duration: SignedDuration,
    /// Including the omitted messages.
    pub message_count: u64,
    /// Messages that have no row.
    pub omitted_message_count: u64,
    /// Whether rows were dropped at the row limit.
    pub is_truncated: bool,
}

impl Waterfall {
    pub fn new(trace: &Trace, now: Timestamp) -> Self {
        let messages = &trace.messages[..trace.messages.len().min(MAX_WATERFALL_MESSAGES)];
        let axis = TimeAxis::new(messages, now);
        let parents = MessageParents::new(messages);
        let mut builder = RowBuilder { messages, parents: &parents, axis, now, rows: Vec::new() };
        builder.add_children(Parent::Root, 0);
        let mut rows = builder.rows;
        let is_truncated = rows.len() > MAX_WATERFALL_ROWS;
        rows.truncate(MAX_WATERFALL_ROWS);
        let message_count = trace.messages.len() as u64 + trace.omitted_count;
        let message_row_count = rows.iter().filter(|row| row.message_id.is_some()).count() as u64;
        Self {
            rows,
            ticks: axis.list_ticks(),
            duration: axis.duration,
            message_count,
            omitted_message_count: message_count - message_row_count,
            is_truncated,
        }
    }

    /// `3 messages · 3.6 s`
    pub fn format_summary(&self) -> String {
        format!("{} · {}", format_count(self.message_count, "message"), format_duration(self.duration))
    }

    /// Returns `None` if the waterfall is complete.
    pub fn format_omission(&self) -> Option<String> {
        let row_limit = self.is_truncated.then(|| format!("Only the first {MAX_WATERFALL_ROWS} rows are shown."));
        let omitted_messages = (self.omitted_message_count > 0)
            .then(|| format!("Not shown: {} of this trace.", format_count(self.omitted_message_count, "message")));
        let sentences: Vec<String> = row_limit.into_iter().chain(omitted_messages).collect();
        (!sentences.is_empty()).then(|| sentences.join(" "))
    }
}

/// Returns how many attempts are not kept, and the index of the kept attempt that follows them.
fn find_attempt_gap(record: &SubscriptionRecord) -> Option<(usize, usize)> {
    let missing_count = (record.delivery_count as usize).checked_sub(record.attempts.len())?;
    let mut attempts = record.attempts.iter().zip(1..);
    let gap_index = attempts.position(|(attempt, expected_number)| attempt.delivery.number != expected_number);
    (missing_count > 0).then_some((missing_count, gap_index.unwrap_or(0)))
}

struct RowBuilder<'a> {
    messages: &'a [RecordedMessage],
    parents: &'a MessageParents,
    axis: TimeAxis,
    now: Timestamp,
    rows: Vec<WaterfallRow>,
}

impl RowBuilder<'_> {
    fn add_row(&mut self, depth: usize, row: WaterfallRow) {
        self.rows.push(WaterfallRow { depth: depth.min(MAX_DEPTH), ..row });
    }

    fn add_note(&mut self, depth: usize, subscription: &str, result: String, tone: Tone) {
        let label = get_resource_id(subscription).into();
        self.add_row(depth, WaterfallRow { label, result, tone, ..WaterfallRow::default() });
    }

    fn add_children(&mut self, parent: Parent, depth: usize) {
        for message_index in self.parents.iter_child_indexes(parent) {
            self.add_message(message_index, depth);
        }
    }

    fn add_message(&mut self, message_index: usize, depth: usize) {
        let RecordedMessage { message, record, .. } = &self.messages[message_index];
        let publish_time = message.get_publish_time();
        let (result, tone) = wording::describe_publish(record);
        let row = WaterfallRow {
            message_id: Some(message.message_id.clone()),
            label: get_resource_id(&record.topic).into(),
            service: wording::get_publisher_name(&record.origin).into(),
            bar: Some(self.axis.get_span(publish_time, Some(publish_time))),
            result,
            tone,
            ..WaterfallRow::default()
        };
        self.add_row(depth, row);
        for (subscription_index, subscription) in record.subscriptions.iter().enumerate() {
            let get_parent = |attempt_index| Parent::Delivery { message_index, subscription_index, attempt_index };
            let gap = find_attempt_gap(subscription);
            for attempt_index in 0..subscription.attempts.len().max(1) {
                let missing_count = gap.filter(|(_, index)| *index == attempt_index).map(|(count, _)| count);
                if let Some(missing_count) = missing_count {
                    let result = format!("{} not kept", format_count(missing_count, "attempt"));
                    self.add_note(depth + 1, &subscription.subscription, result, Tone::Muted);
                }
                let mut row = if subscription.attempts.is_empty() {
                    self.create_undelivered_row(subscription, publish_time)
                } else {
                    self.create_attempt_row(subscription, attempt_index, publish_time)
                };
                if missing_count.is_some() {
                    // The wait began at the end of an attempt that is not kept.
                    row.wait = None;
                }
                self.add_row(depth + 1, row);
                self.add_children(get_parent(attempt_index), depth + 2);
            }
        }
        for subscription in &record.late_subscriptions {
            self.add_note(depth + 1, subscription, wording::LATE_SUBSCRIPTION_TEXT.into(), Tone::Warning);
        }
        self.add_children(Parent::Message { message_index }, depth + 1);
    }

    fn create_undelivered_row(&self, record: &SubscriptionRecord, publish_time: Timestamp) -> WaterfallRow {
        let (result, tone) = wording::describe_state(&record.state, publish_time, self.now);
        let was_queued = !matches!(record.state, MessageState::Filtered { .. });
        WaterfallRow {
            label: get_resource_id(&record.subscription).into(),
            wait: was_queued.then(|| self.axis.get_span(publish_time, axis::get_state_time(&record.state))),
            result,
            tone,
            ..WaterfallRow::default()
        }
    }

    fn create_attempt_row(&self, record: &SubscriptionRecord, index: usize, publish_time: Timestamp) -> WaterfallRow {
        let attempt = &record.attempts[index];
        let delivery = &attempt.delivery;
        let subscription_id = get_resource_id(&record.subscription);
        let label = if record.attempts.len() > 1 || record.delivery_count > 1 {
            format!("{subscription_id} · {}", delivery.number)
        } else {
            subscription_id.into()
        };
        let wait_start_time = match record.attempts[..index].last() {
            None => Some(publish_time),
            // The time of the seek or the redelivery that requeued the message is not recorded.
            Some(previous) if previous.delivery.outcome == DeliveryOutcome::Acked => None,
            Some(previous) => Some(previous.delivery.end_time),
        };
        let (result, tone) = if index + 1 == record.attempts.len() {
            wording::describe_last_attempt(attempt, &record.state, self.now)
        } else {
            wording::describe_attempt(attempt, self.now)
        };
        WaterfallRow {
            label,
            service: delivery.consumer.to_string(),
            wait: wait_start_time.map(|start_time| self.axis.get_span(start_time, Some(delivery.start_time))),
            bar: Some(self.axis.get_span(delivery.start_time, axis::get_attempt_end_time(delivery, &record.state))),
            result,
            tone,
            push_response: attempt.push_response.clone(),
            ..WaterfallRow::default()
        }
    }
}
