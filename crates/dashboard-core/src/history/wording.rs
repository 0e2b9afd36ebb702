//! What happened to a message, in words.

use pubscope_formats::format::{format_count, format_duration, format_seconds};
use pubscope_inspection::{
    DeliveryOutcome, MessageRecord, MessageState, RecordedAttempt, RedeliverOutcome, SubscriptionRecord,
};
use pubscope_model::{Timestamp, get_resource_id};

use crate::trace::Tone;
use crate::trace::wording::{DISCARDED_TEXT, format_filter_cause, get_state_label};

#[derive(Clone, Debug, PartialEq)]
pub struct Label {
    pub tone: Tone,
    pub text: String,
}

impl Label {
    pub fn new(tone: Tone, text: impl Into<String>) -> Self {
        Self { tone, text: text.into() }
    }
}

fn format_elapsed(start_time: Timestamp, now: Timestamp) -> String {
    format_seconds((now - start_time).as_seconds().max(0).unsigned_abs())
}

/// Returns the delivery in progress.
pub fn get_active_lease(record: &SubscriptionRecord) -> Option<&RecordedAttempt> {
    record.attempts.last().filter(|attempt| attempt.delivery.outcome == DeliveryOutcome::Leased)
}

/// Returns a few words, for a table's cell.
pub fn summarize_state(record: &SubscriptionRecord, publish_time: Timestamp, now: Timestamp) -> Label {
    let (state_name, tone) = get_state_label(&record.state);
    let attempts = format_count(record.delivery_count, "attempt");
    let text = match (&record.state, get_active_lease(record)) {
        (MessageState::Unacked, Some(lease)) => format!("leased, {}", format_elapsed(lease.delivery.start_time, now)),
        (MessageState::Unacked, None) => format!("{state_name}, {}", format_elapsed(publish_time, now)),
        (MessageState::Acked { .. }, _) if record.delivery_count > 1 => format!("{state_name} after {attempts}"),
        (MessageState::DeadLettered { .. }, _) => format!("{state_name} after {attempts}"),
        _ => state_name.into(),
    };
    Label { tone, text }
}

/// Like [`summarize_state`], and also says by whom, how fast or why.
pub fn describe_state(record: &SubscriptionRecord, publish_time: Timestamp, now: Timestamp) -> Label {
    let summary = summarize_state(record, publish_time, now);
    let last_delivery = record.attempts.last().map(|attempt| &attempt.delivery);
    let text = match (&record.state, last_delivery) {
        (MessageState::Filtered { condition, attributes }, _) => {
            format!("{}: {} (it needs {condition})", summary.text, format_filter_cause(condition, attributes))
        }
        (MessageState::Acked { time }, Some(delivery)) if delivery.outcome == DeliveryOutcome::Acked => {
            format!("acked after {} by {}", format_duration(*time - publish_time), delivery.consumer)
        }
        (MessageState::Unacked, Some(delivery)) if delivery.outcome == DeliveryOutcome::Leased => {
            format!("{} by {}", summary.text, delivery.consumer)
        }
        _ => summary.text,
    };
    Label { tone: summary.tone, text }
}

type StateFormatter = fn(&SubscriptionRecord, Timestamp, Timestamp) -> Label;

/// Returns a label for each subscription, which starts with its id, or one that says that the message was discarded.
pub fn list_outcomes(
    record: &MessageRecord,
    publish_time: Timestamp,
    now: Timestamp,
    format_state: StateFormatter,
) -> Vec<Label> {
    if record.subscriptions.is_empty() {
        return vec![Label::new(Tone::Warning, DISCARDED_TEXT)];
    }
    let format_outcome = |subscription: &SubscriptionRecord| {
        let state = format_state(subscription, publish_time, now);
        Label::new(state.tone, format!("{} {}", get_resource_id(&subscription.subscription), state.text))
    };
    record.subscriptions.iter().map(format_outcome).collect()
}

pub fn describe_redelivery(outcome: RedeliverOutcome, message_id: &str, subscription: &str) -> String {
    let subscription_id = get_resource_id(subscription);
    match outcome {
        RedeliverOutcome::Requeued => format!("Message {message_id} is unacked again on {subscription_id}."),
        RedeliverOutcome::BackoffEnded => format!("Ended the backoff of message {message_id} on {subscription_id}."),
        RedeliverOutcome::AlreadyWaiting => {
            format!("Message {message_id} is already waiting for a consumer of {subscription_id}.")
        }
        RedeliverOutcome::Leased => {
            format!("A consumer of {subscription_id} has message {message_id} leased, so nothing changed.")
        }
    }
}

#[cfg(test)]
mod tests {
    use pubscope_inspection::DeliveryAttempt;

    use super::*;

    fn get_time(millis: i64) -> Timestamp {
        Timestamp::from_millis(millis)
    }

    /// The message is published at 0, delivered at 100 ms, and described at 5 s.
    fn get_texts(state: MessageState, outcome: Option<DeliveryOutcome>) -> [String; 2] {
        let create_attempt = |outcome| {
            let consumer = "payment.js".into();
            let delivery =
                DeliveryAttempt { number: 1, start_time: get_time(100), end_time: get_time(280), consumer, outcome };
            RecordedAttempt { delivery, client_name: "grpc-node at 127.0.0.1".into(), push_response: None }
        };
        let attempts: Vec<_> = outcome.into_iter().map(create_attempt).collect();
        let record =
            SubscriptionRecord { subscription: "s".into(), state, delivery_count: attempts.len() as u32, attempts };
        [summarize_state, describe_state].map(|format_state| format_state(&record, get_time(0), get_time(5_000)).text)
    }

    #[test]
    fn a_state_names_the_lease_holder_or_the_reason_for_no_lease() {
        let acked = MessageState::Acked { time: get_time(280) };
        assert_eq!(get_texts(acked, Some(DeliveryOutcome::Acked)), ["acked", "acked after 280 ms by payment.js"]);
        assert_eq!(get_texts(MessageState::Unacked, Some(DeliveryOutcome::Leased))[1], "leased, 4 s by payment.js");
        assert_eq!(get_texts(MessageState::Unacked, Some(DeliveryOutcome::Nacked))[0], "unacked, 5 s");
        let attributes = vec![("country".into(), Some("FR".into()))];
        let filtered = MessageState::Filtered { condition: r#"attributes.country = "DE""#.into(), attributes };
        assert_eq!(get_texts(filtered, None)[1], r#"filtered: country is "FR" (it needs attributes.country = "DE")"#);
    }

    #[test]
    fn an_ack_with_no_delivery_names_no_consumer() {
        let acked = MessageState::Acked { time: get_time(900) };
        assert_eq!(get_texts(acked, Some(DeliveryOutcome::Nacked))[1], "acked");
    }
}
