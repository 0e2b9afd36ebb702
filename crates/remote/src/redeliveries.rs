//! A lower bound on a subscription's redeliveries, where only a dashboard's pulls and dead letters can be observed.

use std::collections::{BTreeMap, BTreeSet};

use pubscope_inspection::{Counters, Fingerprint, ObservedDelivery};
use pubscope_model::{Message, Timestamp, dead_letter};

/// The maximum length of each collection. Further entries are not counted, which keeps the total a lower bound.
const MAX_ENTRIES: usize = 100_000;

/// The redeliveries of the messages with one fingerprint, as known from each source.
#[derive(Debug, Default)]
struct RedeliveryCounts {
    pulled: u64,
    dead_lettered: u64,
}

impl RedeliveryCounts {
    /// Both sources may describe the same redeliveries.
    fn get_lower_bound(&self) -> u64 {
        self.pulled.max(self.dead_lettered)
    }
}

#[derive(Debug)]
pub(crate) struct RedeliveryBound {
    /// An earlier dead letter is not counted.
    start_time: Timestamp,
    /// The known number of deliveries, by message id.
    delivery_counts: BTreeMap<String, u32>,
    /// `delivery_counts` has been cleared, so the earlier attempts of an unknown id may have been counted already.
    has_evicted_deliveries: bool,
    dead_letter_ids: BTreeSet<String>,
    counts_by_fingerprint: BTreeMap<Fingerprint, RedeliveryCounts>,
    counters: Counters,
}

impl RedeliveryBound {
    pub(crate) fn new(start_time: Timestamp, counters: Counters) -> Self {
        Self {
            start_time,
            delivery_counts: BTreeMap::new(),
            has_evicted_deliveries: counters.redelivered > 0,
            dead_letter_ids: BTreeSet::new(),
            counts_by_fingerprint: BTreeMap::new(),
            counters,
        }
    }

    pub(crate) fn get_counters(&self) -> Counters {
        self.counters
    }

    pub(crate) fn record_delivery(&mut self, delivery: ObservedDelivery) {
        if self.delivery_counts.len() == MAX_ENTRIES {
            self.delivery_counts.clear();
            self.has_evicted_deliveries = true;
        }
        let delivery_count = self.delivery_counts.entry(delivery.message_id).or_default();
        let previous_count = *delivery_count;
        *delivery_count = (previous_count + 1).max(delivery.attempt.unwrap_or(0));
        let mut redelivery_count = u64::from(*delivery_count - previous_count.max(1));
        if previous_count == 0 && self.has_evicted_deliveries {
            redelivery_count = redelivery_count.min(1);
        }
        if redelivery_count > 0 {
            self.update_counts(delivery.fingerprint, |counts| counts.pulled += redelivery_count);
        }
    }

    pub(crate) fn record_dead_letter(&mut self, message: &Message) {
        let is_countable = message.get_publish_time() >= self.start_time && self.dead_letter_ids.len() < MAX_ENTRIES;
        if !is_countable || !self.dead_letter_ids.insert(message.message_id.clone()) {
            return;
        }
        self.counters.dead_lettered += 1;
        let delivery_count =
            message.attributes.get(dead_letter::DELIVERY_COUNT).and_then(|text| text.parse::<u64>().ok());
        let source_publish_time = message.attributes.get(dead_letter::PUBLISH_TIME).and_then(|text| text.parse().ok());
        if let Some((delivery_count, source_publish_time)) = delivery_count.zip(source_publish_time) {
            let fingerprint = Fingerprint::new(message, source_publish_time);
            self.update_counts(fingerprint, |counts| counts.dead_lettered += delivery_count.saturating_sub(1));
        }
    }

    fn update_counts(&mut self, fingerprint: Fingerprint, update: impl FnOnce(&mut RedeliveryCounts)) {
        if self.counts_by_fingerprint.len() >= MAX_ENTRIES && !self.counts_by_fingerprint.contains_key(&fingerprint) {
            return;
        }
        let counts = self.counts_by_fingerprint.entry(fingerprint).or_default();
        let previous_bound = counts.get_lower_bound();
        update(counts);
        self.counters.redelivered += counts.get_lower_bound() - previous_bound;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const PUBLISH_TIME: Timestamp = Timestamp::from_millis(1_000);

    fn create_delivery(body: &'static str, attempt: Option<u32>) -> ObservedDelivery {
        let fingerprint = Fingerprint::new(&Message::new(body), PUBLISH_TIME);
        ObservedDelivery { message_id: body.into(), attempt, fingerprint }
    }

    fn create_dead_letter(body: &'static str) -> Message {
        Message { message_id: format!("dead {body}"), publish_time: Some(PUBLISH_TIME), ..Message::new(body) }
            .with_attribute(dead_letter::DELIVERY_COUNT, "5")
            .with_attribute(dead_letter::PUBLISH_TIME, PUBLISH_TIME.to_string())
    }

    #[test]
    fn a_dead_letter_and_another_messages_redelivery_add_up() {
        let mut bound = RedeliveryBound::new(Timestamp::EPOCH, Counters::default());
        bound.record_dead_letter(&create_dead_letter("poison"));
        bound.record_dead_letter(&create_dead_letter("poison"));
        bound.record_delivery(create_delivery("other", None));
        bound.record_delivery(create_delivery("other", None));
        assert_eq!((bound.get_counters().redelivered, bound.get_counters().dead_lettered), (5, 1));
    }

    #[test]
    fn the_redeliveries_of_one_message_are_not_counted_twice() {
        let mut bound = RedeliveryBound::new(Timestamp::EPOCH, Counters::default());
        bound.record_delivery(create_delivery("poison", Some(3)));
        assert_eq!(bound.get_counters().redelivered, 2);
        bound.record_dead_letter(&create_dead_letter("poison"));
        assert_eq!(bound.get_counters().redelivered, 4);
    }
}
