//! Finds an attribute value that redelivered messages share, and that messages acked at the first attempt lack.

use std::collections::BTreeMap;

use pubscope_inspection::CorrelatedAttribute;
use pubscope_model::{Attributes, SignedDuration, Timestamp};

use crate::sample_ring::{ALLOCATION_OVERHEAD_BYTES, HeapSize, SampleRing};

/// The limits for each of the two groups of samples.
const MAX_SAMPLE_COUNT: usize = 100;
const MAX_GROUP_BYTES: usize = 3_000;
/// A sample omits the attributes that do not fit, so that a group always has capacity for `MIN_SAMPLE_COUNT` samples.
const MAX_SAMPLE_BYTES: usize = 400;
/// An attribute is compared only once each group has this many samples.
const MIN_SAMPLE_COUNT: usize = 5;
/// After `MAX_SAMPLE_COUNT` acks, at most one is sampled per interval.
const MIN_ACK_SAMPLE_INTERVAL: SignedDuration = SignedDuration::from_millis(5);
const MAX_REDELIVERY_AGE: SignedDuration = SignedDuration::from_seconds(60);
/// A correlated attribute occurs in at least `MIN_PERCENT` of the redeliveries, and in a percentage of the acks that is
/// lower by at least `MIN_MARGIN_PERCENT`.
const MIN_PERCENT: usize = 60;
const MIN_MARGIN_PERCENT: usize = 40;
const TERMINATOR: char = '\0';

#[derive(Debug)]
struct AttributeSample {
    time: Timestamp,
    /// Each key and each value, followed by `TERMINATOR`.
    text: Box<str>,
}

impl HeapSize for AttributeSample {
    fn get_heap_bytes(&self) -> usize {
        if self.text.is_empty() { 0 } else { self.text.len() + ALLOCATION_OVERHEAD_BYTES }
    }
}

impl AttributeSample {
    fn new(attributes: &Attributes, time: Timestamp) -> Self {
        let mut text = String::new();
        for (key, value) in attributes.iter() {
            let fits = text.len() + key.len() + value.len() < MAX_SAMPLE_BYTES;
            if fits && !key.contains(TERMINATOR) && !value.contains(TERMINATOR) {
                for part in [key, value] {
                    text.push_str(part);
                    text.push(TERMINATOR);
                }
            }
        }
        Self { time, text: text.into() }
    }

    fn iter_attributes(&self) -> impl Iterator<Item = (&str, &str)> {
        let mut parts = self.text.split_terminator(TERMINATOR);
        std::iter::from_fn(move || Some((parts.next()?, parts.next()?)))
    }
}

#[derive(Debug, Default)]
pub(crate) struct CorrelationDetector {
    redeliveries: SampleRing<AttributeSample>,
    acks: SampleRing<AttributeSample>,
    ack_count: usize,
}

impl CorrelationDetector {
    pub(crate) fn record_redelivery(&mut self, attributes: &Attributes, now: Timestamp) {
        self.redeliveries.push_item(AttributeSample::new(attributes, now), MAX_SAMPLE_COUNT, MAX_GROUP_BYTES);
    }

    pub(crate) fn record_first_attempt_ack(&mut self, attributes: &Attributes, now: Timestamp) {
        self.ack_count += 1;
        let is_interval_over =
            self.acks.get_items().back().is_none_or(|last| now - last.time > MIN_ACK_SAMPLE_INTERVAL);
        if self.ack_count <= MAX_SAMPLE_COUNT || is_interval_over {
            self.acks.push_item(AttributeSample::new(attributes, now), MAX_SAMPLE_COUNT, MAX_GROUP_BYTES);
        }
    }

    pub(crate) fn find_correlated_attribute(&self, now: Timestamp) -> Option<CorrelatedAttribute> {
        let acks = self.acks.get_items();
        let is_recent = |sample: &&AttributeSample| now - sample.time < MAX_REDELIVERY_AGE;
        let redeliveries: Vec<_> = self.redeliveries.get_items().iter().filter(is_recent).collect();
        if redeliveries.len() < MIN_SAMPLE_COUNT || acks.len() < MIN_SAMPLE_COUNT {
            return None;
        }
        let mut counts = BTreeMap::new();
        for attribute in redeliveries.iter().flat_map(|sample| sample.iter_attributes()) {
            *counts.entry(attribute).or_insert(0) += 1;
        }
        let get_ack_percent = |attribute| {
            let matching = acks.iter().filter(|sample| sample.iter_attributes().any(|other| other == attribute));
            matching.count() * 100 / acks.len()
        };
        let percents = counts.into_iter().map(|(attribute, count)| (attribute, count * 100 / redeliveries.len()));
        let candidates = percents.filter(|(_, percent)| *percent >= MIN_PERCENT);
        let margins = candidates
            .map(|(attribute, percent)| (percent.saturating_sub(get_ack_percent(attribute)), attribute, percent));
        let (_, (key, value), percent) = margins.filter(|(margin, ..)| *margin >= MIN_MARGIN_PERCENT).max()?;
        Some(CorrelatedAttribute { key: key.into(), value: value.into(), percent: percent as u32 })
    }

    pub(crate) fn get_heap_bytes(&self) -> usize {
        self.redeliveries.get_heap_bytes() + self.acks.get_heap_bytes()
    }
}
