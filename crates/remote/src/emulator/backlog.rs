//! A subscription's backlog as far as it is known: a probe of its shadow, and the older messages of a full read.

use std::collections::BTreeMap;

use pubscope_formats::format;
use pubscope_inspection::MetricValue;
use pubscope_model::{Message, Timestamp};

use super::accuracy::{Membership, MessageInfo, Probe, Shadow};

/// The messages of a full read that the shadows lack. No later probe shows whether they are still unacked. An ack
/// requires a delivery, though, so they are certain until the emulator delivers a message to another client.
#[derive(Debug)]
pub(super) struct OlderMessages {
    /// By id.
    pub messages: BTreeMap<u64, Message>,
    /// The emulator's deliveries to other clients at the end of the full read.
    pub external_delivery_count: Option<i64>,
}

impl OlderMessages {
    pub(super) fn get_oldest_time(&self) -> Option<Timestamp> {
        self.messages.values().map(Message::get_publish_time).min()
    }

    pub(super) fn get_membership(
        &self,
        estimated_oldest_time: Timestamp,
        external_delivery_count: Option<i64>,
    ) -> Membership {
        let is_undelivered =
            external_delivery_count.is_some() && external_delivery_count == self.external_delivery_count;
        // A seek or a deletion needs no delivery, but changes the estimated oldest time.
        if is_undelivered && self.get_oldest_time() == Some(estimated_oldest_time) {
            Membership::Certain
        } else {
            Membership::Uncertain
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
struct MessageTotals {
    message_count: u64,
    byte_count: u64,
    oldest_publish_time: Option<Timestamp>,
}

impl MessageTotals {
    fn add(&mut self, message: MessageInfo) {
        self.message_count += 1;
        self.byte_count += message.size_bytes as u64;
        let publish_time = message.publish_time;
        self.oldest_publish_time = Some(self.oldest_publish_time.map_or(publish_time, |time| time.min(publish_time)));
    }
}

/// Why a count is not exact.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum InexactReason {
    Truncated,
    OlderThanShadow,
    Uncertain { message_count: u64 },
    ShadowsDisabled,
    NoTopic,
    ShadowFailed { error_message: String },
}

impl InexactReason {
    pub(super) fn format_warning(&self) -> String {
        match self {
            Self::Truncated => "The count stopped at its limit of messages or bytes.".into(),
            Self::OlderThanShadow => {
                "The emulator hides messages that were published before pubscope first saw this subscription.".into()
            }
            Self::Uncertain { message_count } => format!(
                "The count includes {} that may no longer be in this subscription. Browse marks them as uncertain.",
                format::format_count(*message_count, "message")
            ),
            Self::ShadowsDisabled => {
                "The emulator has no backlog count, and --no-shadows turns off pubscope's own.".into()
            }
            Self::NoTopic => "A subscription with no topic can't be counted or browsed on the emulator.".into(),
            Self::ShadowFailed { error_message } => format!("The backlog could not be counted: {error_message}"),
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct BacklogCount {
    pub backlog: MetricValue,
    pub byte_count: Option<u64>,
    pub oldest_publish_time: Option<Timestamp>,
    pub inexact_reason: Option<InexactReason>,
}

impl BacklogCount {
    pub(super) fn unknown(inexact_reason: InexactReason) -> Self {
        Self { inexact_reason: Some(inexact_reason), ..Self::default() }
    }

    /// `probe` must already have been applied to `shadow`.
    pub(super) fn new(shadow: &Shadow, probe: &Probe, older: Option<(&OlderMessages, Membership)>) -> Self {
        let in_shadow = probe.messages.iter().map(|message| (*message, shadow.get_membership(message.publish_time)));
        let outside_shadow = older.into_iter().flat_map(|(older, membership)| {
            older.messages.values().map(move |message| (MessageInfo::from(message), membership))
        });
        let mut certain = MessageTotals::default();
        let mut possible = MessageTotals::default();
        for (message, membership) in in_shadow.chain(outside_shadow) {
            if membership == Membership::Certain {
                certain.add(message);
            }
            if membership != Membership::Phantom {
                possible.add(message);
            }
        }
        let uncertain_count = possible.message_count - certain.message_count;
        let from_totals = |to_metric: fn(u64) -> MetricValue, totals: MessageTotals, inexact_reason| Self {
            backlog: to_metric(totals.message_count),
            byte_count: Some(totals.byte_count),
            oldest_publish_time: totals.oldest_publish_time,
            inexact_reason,
        };
        let inexact_reason = if probe.is_truncated {
            InexactReason::Truncated
        } else if uncertain_count > 0 {
            let inexact_reason = InexactReason::Uncertain { message_count: uncertain_count };
            return from_totals(MetricValue::Estimated, possible, Some(inexact_reason));
        } else if shadow.is_complete() || older.is_some() {
            return from_totals(MetricValue::Exact, certain, None);
        } else {
            InexactReason::OlderThanShadow
        };
        let estimated_time =
            Some(probe.estimated_oldest_time).filter(|estimated_oldest_time| shadow.may_lack(*estimated_oldest_time));
        let oldest_publish_time = certain.oldest_publish_time.into_iter().chain(estimated_time).min();
        if certain.message_count == 0 {
            return Self { oldest_publish_time, ..Self::unknown(inexact_reason) };
        }
        Self { oldest_publish_time, ..from_totals(MetricValue::LowerBound, certain, Some(inexact_reason)) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at_millis(millis: i64) -> Timestamp {
        Timestamp::from_millis(millis)
    }

    fn count_backlog(
        estimated_oldest_time: i64,
        publish_times: &[i64],
        older: Option<(&OlderMessages, Membership)>,
    ) -> BacklogCount {
        let create_info = |&time: &i64| MessageInfo { id: time as u64, publish_time: at_millis(time), size_bytes: 1 };
        let messages = publish_times.iter().map(create_info).collect();
        let probe = Probe {
            start_time: at_millis(200),
            estimated_oldest_time: at_millis(estimated_oldest_time),
            messages,
            is_truncated: false,
        };
        let mut shadow = Shadow::new(1, at_millis(100));
        shadow.apply_probe(&probe, None);
        BacklogCount::new(&shadow, &probe, older)
    }

    #[test]
    fn a_backlog_that_is_entirely_older_than_the_shadow_is_unknown() {
        let count = count_backlog(50, &[], None);
        assert_eq!((count.backlog, count.oldest_publish_time), (MetricValue::Unknown, Some(at_millis(50))));
        assert_eq!(count_backlog(50, &[120, 130], None).backlog, MetricValue::LowerBound(2));
    }

    #[test]
    fn an_uncertain_message_is_counted_and_makes_the_count_an_estimate() {
        assert_eq!(count_backlog(150, &[120, 150], None).backlog, MetricValue::Estimated(2));
    }

    #[test]
    fn the_messages_of_a_full_read_are_exact_until_the_emulator_delivers_to_another_client() {
        let message = Message { publish_time: Some(at_millis(50)), ..Message::new("old") };
        let older = OlderMessages { messages: [(1, message)].into(), external_delivery_count: Some(7) };
        let get_backlog = |estimated_oldest_time, external_delivery_count| {
            let membership = older.get_membership(at_millis(estimated_oldest_time), external_delivery_count);
            count_backlog(estimated_oldest_time, &[120], Some((&older, membership))).backlog
        };
        assert_eq!(get_backlog(50, Some(7)), MetricValue::Exact(2));
        assert_eq!(get_backlog(50, Some(8)), MetricValue::Estimated(2));
        assert_eq!(get_backlog(50, None), MetricValue::Estimated(2));
        assert_eq!(get_backlog(120, Some(7)), MetricValue::Estimated(2));
    }
}
