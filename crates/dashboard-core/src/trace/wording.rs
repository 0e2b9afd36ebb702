//! The result text of each waterfall row.

use pubscope_formats::format::format_duration;
use pubscope_formats::payload::truncate_utf8;
use pubscope_inspection::{DeliveryOutcome, MessageOrigin, MessageRecord, MessageState, PushResponse, RecordedAttempt};
use pubscope_model::Timestamp;

use super::Tone;

pub const DISCARDED_TEXT: &str = "discarded: the topic had no subscription";
pub const LATE_SUBSCRIPTION_TEXT: &str = "created after this message";

const MAX_FILTER_ATTRIBUTES: usize = 3;
const MAX_ATTRIBUTE_VALUE_BYTES: usize = 60;

/// `HTTP 500: TypeError: address is null`
pub fn format_push_response(response: &PushResponse) -> String {
    let status = format_push_status(response.status);
    match response.excerpt.trim() {
        "" => status,
        excerpt => format!("{status}: {excerpt}"),
    }
}

fn format_push_status(status: Option<u16>) -> String {
    status.map_or("no response".into(), |status| format!("HTTP {status}"))
}

pub fn get_publisher_name(origin: &MessageOrigin) -> &str {
    match origin {
        MessageOrigin::Published { service } => service,
        MessageOrigin::DeadLetter { .. } => "dead-letter policy",
        MessageOrigin::Redrive { .. } => "redrive",
    }
}

pub(super) fn describe_publish(record: &MessageRecord) -> (String, Tone) {
    let (text, tone) = match record.origin {
        _ if record.subscriptions.is_empty() => (DISCARDED_TEXT, Tone::Warning),
        MessageOrigin::Published { .. } => ("published", Tone::Neutral),
        MessageOrigin::DeadLetter { .. } => ("forwarded", Tone::Neutral),
        MessageOrigin::Redrive { .. } => ("redriven", Tone::Neutral),
    };
    (text.into(), tone)
}

fn format_attribute((key, value): &(String, Option<String>)) -> String {
    let Some(value) = value else { return format!("{key} is not set") };
    let prefix = truncate_utf8(value, MAX_ATTRIBUTE_VALUE_BYTES);
    let ellipsis = if prefix.len() < value.len() { "…" } else { "" };
    format!("{key} is \"{prefix}{ellipsis}\"")
}

pub(crate) fn format_filter_cause(condition: &str, attributes: &[(String, Option<String>)]) -> String {
    if attributes.is_empty() || attributes.len() > MAX_FILTER_ATTRIBUTES {
        return format!("fails {condition}");
    }
    attributes.iter().map(format_attribute).collect::<Vec<_>>().join(", ")
}

pub(crate) fn get_state_label(state: &MessageState) -> (&'static str, Tone) {
    match state {
        MessageState::Filtered { .. } => ("filtered", Tone::Muted),
        MessageState::Unacked => ("unacked", Tone::Warning),
        MessageState::Acked { .. } => ("acked", Tone::Success),
        MessageState::DeadLettered { .. } => ("dead-lettered", Tone::Failure),
        MessageState::Purged { .. } => ("purged by a seek", Tone::Muted),
        MessageState::Expired { .. } => ("retention expired", Tone::Failure),
        MessageState::SubscriptionRemoved { .. } => ("subscription deleted or detached", Tone::Failure),
    }
}

/// Describes a subscription that has no attempt.
pub(super) fn describe_state(state: &MessageState, publish_time: Timestamp, now: Timestamp) -> (String, Tone) {
    let (label, tone) = get_state_label(state);
    let text = match state {
        MessageState::Filtered { condition, attributes } => {
            format!("{label}: {}", format_filter_cause(condition, attributes))
        }
        MessageState::Unacked => format!("{label}, {}", format_duration(now - publish_time)),
        MessageState::Acked { .. } => format!("{label} without a delivery"),
        _ => label.into(),
    };
    (text, tone)
}

fn format_outcome(attempt: &RecordedAttempt) -> String {
    match attempt.delivery.outcome {
        DeliveryOutcome::Leased => "leased".into(),
        DeliveryOutcome::Acked => "acked".into(),
        DeliveryOutcome::Nacked => "nacked".into(),
        DeliveryOutcome::Expired => "deadline expired".into(),
        DeliveryOutcome::PushFailed(status) => format_push_status(status),
        DeliveryOutcome::Revoked => "lease revoked".into(),
        DeliveryOutcome::DeadLettered => {
            attempt.push_response.as_ref().map_or("failed".into(), |response| format_push_status(response.status))
        }
    }
}

pub fn describe_attempt(attempt: &RecordedAttempt, now: Timestamp) -> (String, Tone) {
    let delivery = &attempt.delivery;
    let outcome = format_outcome(attempt);
    let duration = format_duration(delivery.end_time - delivery.start_time);
    match delivery.outcome {
        DeliveryOutcome::Leased => {
            (format!("{outcome}, {}", format_duration(now - delivery.start_time)), Tone::Neutral)
        }
        DeliveryOutcome::Acked => (format!("{outcome} after {duration}"), Tone::Success),
        DeliveryOutcome::Revoked => {
            (format!("{outcome}: an earlier message with its ordering key failed"), Tone::Muted)
        }
        DeliveryOutcome::DeadLettered => (format!("{outcome}, dead-lettered"), Tone::Failure),
        DeliveryOutcome::Nacked | DeliveryOutcome::Expired | DeliveryOutcome::PushFailed(_) => {
            (format!("{outcome} after {duration}"), Tone::Warning)
        }
    }
}

/// Adds the subscription's `state`, unless the outcome of `attempt` implies it.
pub(super) fn describe_last_attempt(attempt: &RecordedAttempt, state: &MessageState, now: Timestamp) -> (String, Tone) {
    match (attempt.delivery.outcome, state) {
        (DeliveryOutcome::Leased, MessageState::Unacked) | (DeliveryOutcome::Acked, MessageState::Acked { .. }) => {
            describe_attempt(attempt, now)
        }
        (_, MessageState::Unacked) => (format!("{}, awaiting redelivery", format_outcome(attempt)), Tone::Warning),
        _ => {
            let (label, tone) = get_state_label(state);
            (format!("{}, {label}", format_outcome(attempt)), tone)
        }
    }
}
