//! A reference model of what the history records for one subscription.

use std::collections::BTreeMap;

use pubscope_inspection::{DeliveryOutcome, MessageState, SubscriptionRecord};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum OutcomeState {
    Filtered,
    Unacked,
    Acked,
    DeadLettered,
    Purged,
    Expired,
    SubscriptionRemoved,
}

/// A message's state on a subscription, and how each of its deliveries ended.
#[derive(Clone, Debug, PartialEq)]
pub struct Outcome {
    state: OutcomeState,
    attempts: Vec<(u32, DeliveryOutcome)>,
}

impl From<&SubscriptionRecord> for Outcome {
    fn from(record: &SubscriptionRecord) -> Self {
        let state = match record.state {
            MessageState::Filtered { .. } => OutcomeState::Filtered,
            MessageState::Unacked => OutcomeState::Unacked,
            MessageState::Acked { .. } => OutcomeState::Acked,
            MessageState::DeadLettered { .. } => OutcomeState::DeadLettered,
            MessageState::Purged { .. } => OutcomeState::Purged,
            MessageState::Expired { .. } => OutcomeState::Expired,
            MessageState::SubscriptionRemoved { .. } => OutcomeState::SubscriptionRemoved,
        };
        let deliveries = record.attempts.iter().map(|attempt| &attempt.delivery);
        let attempts: Vec<_> = deliveries.map(|delivery| (delivery.number, delivery.outcome)).collect();
        assert_eq!(record.delivery_count, attempts.last().map_or(0, |(number, _)| *number));
        Self { state, attempts }
    }
}

#[derive(Default)]
pub struct HistoryModel(BTreeMap<u64, Outcome>);

impl HistoryModel {
    /// Returns the outcome with the attempts that the history keeps: the first 3 and the latest 9.
    pub fn get_outcome(&self, sequence_number: u64) -> Option<Outcome> {
        let mut outcome = self.0.get(&sequence_number)?.clone();
        let delivery_count = outcome.attempts.len() as u32;
        outcome.attempts.retain(|(number, _)| *number <= 3 || number + 9 > delivery_count);
        Some(outcome)
    }

    /// Also revokes the message's lease, if it has one.
    pub fn set_state(&mut self, sequence_number: u64, state: OutcomeState) {
        self.0.entry(sequence_number).or_insert(Outcome { state, attempts: Vec::new() }).state = state;
        self.end_lease(sequence_number, DeliveryOutcome::Revoked);
    }

    pub fn start_attempt(&mut self, sequence_number: u64) {
        let attempts = &mut self.0.get_mut(&sequence_number).unwrap().attempts;
        attempts.push((attempts.len() as u32 + 1, DeliveryOutcome::Leased));
    }

    pub fn end_lease(&mut self, sequence_number: u64, outcome: DeliveryOutcome) {
        if let Some((_, DeliveryOutcome::Leased)) = self.0[&sequence_number].attempts.last() {
            self.end_attempt(sequence_number, outcome);
        }
    }

    pub fn end_attempt(&mut self, sequence_number: u64, outcome: DeliveryOutcome) {
        self.0.get_mut(&sequence_number).unwrap().attempts.last_mut().unwrap().1 = outcome;
    }
}
