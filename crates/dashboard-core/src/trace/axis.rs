//! The waterfall's time axis.

use pubscope_formats::format::format_duration;
use pubscope_inspection::{DeliveryAttempt, DeliveryOutcome, MessageState, RecordedMessage};
use pubscope_model::{SignedDuration, Timestamp};

const MAX_TICK_INTERVALS: i64 = 4;
const SECOND_MILLIS: i64 = 1_000;
const DAY_MILLIS: i64 = 86_400 * SECOND_MILLIS;
const SUBSECOND_STEPS_MILLIS: [i64; 9] = [1, 2, 5, 10, 20, 50, 100, 200, 500];
const STEPS_SECONDS: [i64; 14] = [1, 2, 5, 10, 20, 60, 120, 300, 600, 1_200, 3_600, 7_200, 21_600, 43_200];
/// The part of the axis that the events take. The rest shows that a wait or a lease has not ended.
const EVENT_FRACTION: f64 = 0.9;

/// An interval, as fractions of the axis from 0 to 1.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct AxisSpan {
    pub start: f64,
    pub end: f64,
}

#[derive(Clone, Debug, PartialEq)]
pub struct AxisTick {
    pub fraction: f64,
    pub label: String,
}

/// Returns when the message left the subscription's queue, or `None` if it is still there or never was.
pub(super) fn get_state_time(state: &MessageState) -> Option<Timestamp> {
    match state {
        MessageState::Filtered { .. } | MessageState::Unacked => None,
        MessageState::Acked { time }
        | MessageState::DeadLettered { time, .. }
        | MessageState::Purged { time }
        | MessageState::Expired { time }
        | MessageState::SubscriptionRemoved { time } => Some(*time),
    }
}

/// Returns `None` while `delivery` is leased. A lease ends when the message leaves the subscription.
pub(super) fn get_attempt_end_time(delivery: &DeliveryAttempt, state: &MessageState) -> Option<Timestamp> {
    if delivery.outcome == DeliveryOutcome::Leased { get_state_time(state) } else { Some(delivery.end_time) }
}

/// Ignores how long a message has been waiting, which would shrink every bar of an old trace to nothing.
fn get_last_event_time(recorded: &RecordedMessage, now: Timestamp) -> Timestamp {
    let mut last_time = recorded.message.get_publish_time();
    for record in &recorded.record.subscriptions {
        last_time = get_state_time(&record.state).map_or(last_time, |time| time.max(last_time));
        for attempt in &record.attempts {
            let end_time = get_attempt_end_time(&attempt.delivery, &record.state).unwrap_or(now);
            last_time = last_time.max(attempt.delivery.start_time).max(end_time);
        }
    }
    last_time
}

#[derive(Clone, Copy)]
pub(super) struct TimeAxis {
    start_time: Timestamp,
    pub(super) duration: SignedDuration,
}

impl TimeAxis {
    pub(super) fn new(messages: &[RecordedMessage], now: Timestamp) -> Self {
        let start_time = messages.iter().map(|recorded| recorded.message.get_publish_time()).min().unwrap_or(now);
        let end_time = messages.iter().map(|recorded| get_last_event_time(recorded, now)).max().unwrap_or(now);
        Self { start_time, duration: end_time - start_time }
    }

    fn get_fraction(self, time: Timestamp) -> f64 {
        let get_offset_micros = |time: Timestamp| time.as_micros().saturating_sub(self.start_time.as_micros()) as f64;
        let duration = self.duration.max(SignedDuration::from_millis(1));
        let fraction = get_offset_micros(time) / get_offset_micros(self.start_time + duration);
        (fraction * EVENT_FRACTION).clamp(0.0, 1.0)
    }

    /// A span with no `end_time` reaches the end of the axis.
    pub(super) fn get_span(self, start_time: Timestamp, end_time: Option<Timestamp>) -> AxisSpan {
        let start = self.get_fraction(start_time);
        AxisSpan { start, end: end_time.map_or(1.0, |time| self.get_fraction(time).max(start)) }
    }

    pub(super) fn list_ticks(self) -> Vec<AxisTick> {
        let duration_millis = self.duration.as_millis();
        let mut steps = SUBSECOND_STEPS_MILLIS.into_iter().chain(STEPS_SECONDS.map(|step| step * SECOND_MILLIS));
        let whole_days_step = (duration_millis / MAX_TICK_INTERVALS / DAY_MILLIS + 1) * DAY_MILLIS;
        let step_millis = steps.find(|step| duration_millis < step * MAX_TICK_INTERVALS).unwrap_or(whole_days_step);
        let create_tick = |index: i64| {
            let offset = SignedDuration::from_millis(index * step_millis);
            let label = if index == 0 { "0".into() } else { format_duration(offset) };
            AxisTick { fraction: self.get_fraction(self.start_time + offset), label }
        };
        (0..=duration_millis / step_millis).map(create_tick).collect()
    }
}
