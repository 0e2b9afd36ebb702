//! What a bulk ack or a redrive did, and what it left.

use std::collections::BTreeMap;

use crate::actions::{ActionStatus, Interruption, Report};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum BulkAckKind {
    Ack,
    Redrive,
}

/// Why a message stays in the subscription.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum SkipReason {
    LeasedElsewhere,
    InBackoff,
    /// The back end does not distinguish these two states.
    LeasedOrInBackoff,
    BehindOrderingKey,
    /// The server accepted the ack, and still holds the message.
    AckHadNoEffect,
    NotADeadLetter,
    UnknownSourceTopic {
        source: String,
    },
    InvalidCopy {
        error_message: String,
    },
    NoReceiver {
        topic: String,
    },
}

#[derive(Clone, Debug, PartialEq)]
pub struct BulkAckReport {
    pub kind: BulkAckKind,
    pub acked_count: usize,
    /// Targets that the subscription no longer holds.
    pub missing_ids: Vec<String>,
    /// Targets that no pull delivered.
    pub undelivered_ids: Vec<String>,
    pub skipped_by_reason: BTreeMap<SkipReason, usize>,
    /// Republished but not acked, so that both the original and the copy exist.
    pub duplicated_count: usize,
    /// Not acked, after a publish that may or may not have succeeded.
    pub unknown_outcome_count: usize,
    /// Other messages that were pulled during the search for the targets.
    pub other_message_count: usize,
    /// Nacked messages that now have one delivery attempt left.
    pub near_limit_count: usize,
    /// Messages on their last attempt, which stay leased by the page because a nack would dead-letter them.
    pub last_attempt_count: usize,
    /// The leases were ended by a seek, which dead-letters and reorders nothing, and resets every attempt count.
    pub has_reset_attempts: bool,
    /// It was to process all messages, and the back end can't confirm that none is left.
    pub is_end_unconfirmed: bool,
    pub interruption: Option<Interruption>,
}

impl BulkAckReport {
    pub(super) fn new(kind: BulkAckKind) -> Self {
        Self {
            kind,
            acked_count: 0,
            missing_ids: Vec::new(),
            undelivered_ids: Vec::new(),
            skipped_by_reason: BTreeMap::new(),
            duplicated_count: 0,
            unknown_outcome_count: 0,
            other_message_count: 0,
            near_limit_count: 0,
            last_attempt_count: 0,
            has_reset_attempts: false,
            is_end_unconfirmed: false,
            interruption: None,
        }
    }

    pub(super) fn add_skipped(&mut self, reason: SkipReason, count: usize) {
        if count > 0 {
            *self.skipped_by_reason.entry(reason).or_default() += count;
        }
    }
}

impl Report for BulkAckReport {
    fn get_status(&self) -> ActionStatus {
        let has_effect = self.acked_count + self.duplicated_count + self.unknown_outcome_count > 0;
        let has_remainder = !self.missing_ids.is_empty()
            || !self.undelivered_ids.is_empty()
            || !self.skipped_by_reason.is_empty()
            || self.last_attempt_count > 0
            || self.is_end_unconfirmed;
        match &self.interruption {
            Some(interruption) => interruption.get_status(has_effect),
            None if has_remainder => ActionStatus::Partial,
            None => ActionStatus::Complete,
        }
    }
}
