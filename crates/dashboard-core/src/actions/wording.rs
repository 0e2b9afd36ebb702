//! The reports of actions as sentences.

use std::fmt::{self, Display, Formatter};

use pubscope_formats::format::{self, format_count, format_integer};
use pubscope_inspection::{MetricValue, Omission, SeekEffect};
use pubscope_model::get_resource_id;

use super::bulk_ack::BulkAckKind;
use super::seek::SeekError;
use super::{
    BrowseMode, BrowseReport, BulkAckReport, Interruption, NackReport, PublishReport, PullReport, SeekGoal, SeekReport,
    SkipReason,
};

fn format_messages(metric_value: MetricValue) -> String {
    match metric_value {
        MetricValue::Unknown | MetricValue::LowerBound(0) => "an unknown number of messages".into(),
        _ => format::format_metric(metric_value, |value| format_count(value, "message")),
    }
}

fn format_ids(message_ids: &[String]) -> String {
    format!(
        "{} ({})",
        format_count(message_ids.len(), "message"),
        format::format_name_list(message_ids.iter().map(String::as_str))
    )
}

/// Describes the effect of a seek that the user has not yet confirmed.
pub fn format_seek_preview(effect: SeekEffect) -> String {
    format!("This restores {} and acks {}.", format_messages(effect.restored), format_messages(effect.acked))
}

impl Display for Interruption {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::Cancelled => "It was cancelled before the end.",
            Self::Error(error_message) => error_message,
            Self::TableFull => "It stopped there: the table holds 100,000 rows or 256 MB.",
            Self::TooManyOtherMessages => "It stopped at the limit of other messages to lease.",
            Self::LastAttemptReached => "It stopped at another message that is on its last delivery attempt.",
        })
    }
}

impl Display for BrowseReport {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        if let (Some(Interruption::Error(error_message)), 0) = (&self.interruption, self.message_count) {
            return f.write_str(error_message);
        }
        let messages = format_count(self.message_count, "message");
        let is_complete = self.omission.is_none() && self.interruption.is_none();
        match self.mode {
            BrowseMode::Browse => write!(f, "Browsed {messages}, with no lease taken.")?,
            BrowseMode::Count => write!(f, "Counted at least {messages}.")?,
            BrowseMode::FullRead if is_complete => {
                write!(f, "Read the full backlog: {messages}. All are still unacked.")?
            }
            BrowseMode::FullRead => write!(f, "Read {messages} of the backlog.")?,
        }
        if let Some(interruption) = &self.interruption {
            write!(f, " {interruption}")?;
        }
        if self.uncertain_count > 0 {
            let uncertain = format_count(self.uncertain_count, "uncertain row");
            write!(f, " {uncertain} may no longer be in this subscription. Read full backlog resolves that.")?;
        }
        match self.omission.filter(|_| self.mode != BrowseMode::Count) {
            Some(Omission::OlderThanShadow) => f.write_str(
                " There may be older ones, from before pubscope first saw this subscription. \
                 Read full backlog shows them.",
            ),
            Some(Omission::LimitReached { max_messages, max_bytes }) => {
                let max_messages = format_integer(max_messages);
                let max_bytes = format::format_bytes(max_bytes);
                write!(f, " It stops at {max_messages} messages or {max_bytes}, so there may be more.")
            }
            Some(Omission::EndUnconfirmed) => {
                f.write_str(" Google Cloud never confirms the end of a backlog, so there may be more.")
            }
            Some(Omission::CompetingConsumer) => {
                f.write_str(" A consumer received the others first. Stop the consumers, then read again.")
            }
            Some(Omission::TailInterrupted | Omission::TailOverflow { .. }) | None => Ok(()),
        }
    }
}

impl Display for PullReport {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        match (self.pulled_count, &self.interruption) {
            (0, None) => f.write_str(
                "No message was received. Messages may be leased by other subscribers or waiting to be retried; \
                 Browse shows those too.",
            ),
            (0, Some(Interruption::Cancelled)) => f.write_str("Cancelled; no message was pulled."),
            (0, Some(interruption)) => write!(f, "{interruption}"),
            (pulled_count, interruption) => {
                write!(
                    f,
                    "Pulled {}, leased for 5 minutes or until you leave this page.",
                    format_count(pulled_count, "message")
                )?;
                if let Some(interruption) = interruption {
                    write!(f, " {interruption}")?;
                }
                Ok(())
            }
        }
    }
}

impl Display for NackReport {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        if let Some(error_message) = &self.error_message {
            return f.write_str(error_message);
        }
        write!(f, "Nacked {}.", format_count(self.nacked_count, "message"))?;
        if self.dead_lettered_count > 0 {
            write!(
                f,
                " That was the last attempt of {}, so dead-lettering follows.",
                format_count(self.dead_lettered_count, "message")
            )?;
        }
        if self.unleased_count > 0 {
            write!(
                f,
                " Left {}: only a pulled message can be nacked.",
                format_count(self.unleased_count, "browsed row")
            )?;
        }
        Ok(())
    }
}

impl Display for PublishReport {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        let published = format_integer(self.published_count as u64);
        let requested = format_count(self.requested_count, "message");
        match &self.interruption {
            None if self.requested_count == 1 => write!(f, "Published message {}.", self.last_id)?,
            None => write!(f, "Published {requested}, from id {} to {}.", self.first_id, self.last_id)?,
            Some(Interruption::Cancelled) => write!(f, "Cancelled after {published} of {requested}.")?,
            Some(interruption) if self.published_count == 0 => write!(f, "{interruption}")?,
            Some(interruption) => write!(f, "Published {published} of {requested}, then stopped. {interruption}")?,
        }
        if self.unknown_count > 0 {
            write!(
                f,
                " {} may have been sent, and will not be sent again. Check before you retry.",
                format_count(self.unknown_count, "message")
            )?;
        }
        if self.was_discarded {
            f.write_str(" No subscription received it.")?;
        }
        Ok(())
    }
}

impl Display for SkipReason {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        match self {
            Self::LeasedElsewhere => f.write_str("leased by a consumer or by another tab"),
            Self::InBackoff => f.write_str("waiting out a retry backoff"),
            Self::LeasedOrInBackoff => {
                f.write_str("leased by a consumer or by another tab, or waiting out a retry backoff")
            }
            Self::BehindOrderingKey => f.write_str("behind an unacked message with the same ordering key"),
            Self::AckHadNoEffect => f.write_str(
                "the ack had no effect, as after a seek or behind an unacked message with the same ordering key",
            ),
            Self::NotADeadLetter => f.write_str("not a dead letter, so with no topic to go back to; choose one"),
            Self::UnknownSourceTopic { source } => {
                write!(f, "the topic of {} is not known; choose one", get_resource_id(source))
            }
            Self::InvalidCopy { error_message } => f.write_str(error_message.trim_end_matches('.')),
            Self::NoReceiver { topic } => {
                write!(f, "no subscription of {} is known to receive it", get_resource_id(topic))
            }
        }
    }
}

impl Display for BulkAckReport {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        let verb = match self.kind {
            BulkAckKind::Ack => "Acked",
            BulkAckKind::Redrive => "Republished",
        };
        write!(f, "{verb} {}.", format_count(self.acked_count, "message"))?;
        match &self.interruption {
            Some(Interruption::Cancelled) => f.write_str(" Cancelled; the rest are still in the subscription.")?,
            Some(interruption) => write!(f, " {interruption} The rest are still in the subscription.")?,
            None => {}
        }
        for (reason, skipped_count) in &self.skipped_by_reason {
            write!(f, " Left {}: {reason}.", format_count(*skipped_count, "message"))?;
        }
        if !self.missing_ids.is_empty() {
            write!(f, " Did not find {}: no longer in the subscription.", format_ids(&self.missing_ids))?;
        }
        if !self.undelivered_ids.is_empty() {
            let undelivered = format_ids(&self.undelivered_ids);
            write!(f, " Did not find {undelivered}: acked meanwhile, leased by a consumer, or waiting to be retried.")?;
        }
        let counted_sentences = [
            (self.duplicated_count, "message", "had a copy published and no ack, and so now exist in both places."),
            (
                self.unknown_outcome_count,
                "message",
                "may have had a copy published, and got no ack. Check before you retry.",
            ),
            (self.other_message_count, "other message", "had to be pulled during the search."),
            (self.near_limit_count, "message", "had one delivery attempt left after the nack."),
            (
                self.last_attempt_count,
                "message",
                "on the last attempt would be dead-lettered by a nack, so this page keeps the lease for 5 minutes or \
                 until you leave. Ack or redrive the row before then.",
            ),
        ];
        for (message_count, noun, predicate) in counted_sentences {
            if message_count > 0 {
                write!(f, " {} {predicate}", format_count(message_count, noun))?;
            }
        }
        if self.has_reset_attempts {
            f.write_str(
                " A nack would have dead-lettered or reordered some, so a seek ended the leases and \
                 reset attempt counts.",
            )?;
        }
        if self.is_end_unconfirmed {
            f.write_str(" There may be more, leased or waiting to be retried: check the backlog.")?;
        }
        Ok(())
    }
}

impl Display for SeekError {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        match self {
            Self::OrderedToTime => {
                f.write_str("The emulator can't seek an ordered subscription to a time. Replay to a snapshot instead.")
            }
            Self::FutureTime => {
                f.write_str("That time is in the future, so it would ack the whole backlog. To do that, use Purge.")
            }
            Self::NothingRetained => f.write_str(
                "Nothing was restored, and nothing was changed: acked messages are not kept. Turn on \"Retain acked \
                 messages\" in Settings, or take a snapshot beforehand.",
            ),
            Self::SnapshotFailed { error_message } => {
                write!(f, "Nothing was changed, since the snapshot failed. {error_message}")
            }
            Self::Request { error_message } => f.write_str(error_message),
        }
    }
}

impl Display for SeekReport {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        if let Some(error) = &self.error {
            return write!(f, "{error}");
        }
        if self.has_no_effect() {
            return f.write_str("Nothing was restored: no acked message from then on is still kept.");
        }
        match (&self.goal, self.backlog_after, &self.bulk_ack) {
            (_, None, _) => f.write_str(
                "The seek was accepted. It can take a minute to settle, and longer to show in the metrics.",
            )?,
            (SeekGoal::Purge, _, None) => f.write_str("Purged.")?,
            (SeekGoal::Purge, _, Some(bulk_ack)) => {
                write!(
                    f,
                    "Purged by pulling, since the emulator can't seek an ordered subscription to a time. {bulk_ack}"
                )?;
            }
            (SeekGoal::Replay(_), ..) => {
                write!(
                    f,
                    "Restored {} and acked {}.",
                    format_messages(self.effect.restored),
                    format_messages(self.effect.acked)
                )?;
            }
        }
        if let Some(backlog_after) = self.backlog_after {
            let before = format::format_metric(self.backlog_before, format_integer);
            let after = format::format_metric(backlog_after, format_integer);
            write!(f, " The backlog was {before} and is now {after}.")?;
        }
        if let Some(undo) = &self.undo {
            write!(
                f,
                " To undo this, Replay to the snapshot {} within {}.",
                get_resource_id(&undo.snapshot),
                format::format_duration(undo.duration)
            )?;
        }
        Ok(())
    }
}
