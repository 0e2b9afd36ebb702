//! Statistics on how a subscription's consumers behave, in bounded memory.

use std::collections::BTreeMap;
use std::sync::Arc;

use pubscope_inspection::{ConsumerStats, DeliveryAttempt, PushOrExportResult};
use pubscope_model::{Attributes, SignedDuration, Timestamp};

use crate::correlated_attribute::CorrelationDetector;
use crate::sample_ring::{ALLOCATION_OVERHEAD_BYTES, HeapSize, SampleRing};

const MAX_LATENCY_COUNT: usize = 1_000;
const LATENCY_WINDOW_SECONDS: u32 = 300;
const MAX_CONSUMERS: usize = 10_000;
const MAX_CONSUMER_NAMES: usize = 20;
/// A consumer's name and its entry in the map.
const CONSUMER_BYTES: usize = 150;
const MAX_FINISHED_COUNT: usize = 1_000;
const RECENT_WINDOW: SignedDuration = SignedDuration::from_seconds(60);

#[derive(Debug)]
struct LatencySample {
    /// Since the Unix epoch, modulo 2^32.
    ack_second: u32,
    millis: u32,
}

impl HeapSize for LatencySample {}

/// The deliveries of a message that was acked or dead-lettered.
#[derive(Debug)]
pub(crate) struct FinishedMessage {
    pub sequence_number: u64,
    pub earlier_attempts: Box<[DeliveryAttempt]>,
    pub last_attempt: Option<DeliveryAttempt>,
}

impl HeapSize for FinishedMessage {
    fn get_heap_bytes(&self) -> usize {
        match size_of_val(&*self.earlier_attempts) {
            0 => 0,
            bytes => bytes + ALLOCATION_OVERHEAD_BYTES,
        }
    }
}

#[derive(Debug, Default)]
pub(crate) struct StatsCollector {
    latencies: SampleRing<LatencySample>,
    correlation_detector: CorrelationDetector,
    /// When each consumer last pulled.
    consumers: BTreeMap<Arc<str>, Timestamp>,
    last_pull_time: Option<Timestamp>,
    last_prune_time: Timestamp,
    /// The time of the last late ack, and the longest handling time among the recent ones.
    late_ack: Option<(Timestamp, SignedDuration)>,
    finished_messages: SampleRing<FinishedMessage>,
    pub last_push_result: Option<PushOrExportResult>,
}

impl StatsCollector {
    pub(crate) fn record_pull(&mut self, consumer: &Arc<str>, now: Timestamp) {
        self.last_pull_time = Some(now);
        if now - self.last_prune_time > RECENT_WINDOW {
            self.last_prune_time = now;
            self.consumers.retain(|_, pull_time| now - *pull_time < RECENT_WINDOW);
        }
        if self.consumers.len() < MAX_CONSUMERS || self.consumers.contains_key(consumer) {
            self.consumers.insert(consumer.clone(), now);
        }
    }

    pub(crate) fn remove_consumer(&mut self, consumer: &str) {
        self.consumers.remove(consumer);
    }

    pub(crate) fn record_redelivery(&mut self, attributes: &Attributes, now: Timestamp) {
        self.correlation_detector.record_redelivery(attributes, now);
    }

    /// `first_attempt_attributes` are those of a message that never failed.
    pub(crate) fn record_ack(
        &mut self,
        latency: SignedDuration,
        first_attempt_attributes: Option<&Attributes>,
        now: Timestamp,
    ) {
        let millis = latency.as_millis().clamp(0, u32::MAX.into()) as u32;
        let sample = LatencySample { ack_second: now.as_seconds() as u32, millis };
        self.latencies.push_item(sample, MAX_LATENCY_COUNT, usize::MAX);
        if let Some(attributes) = first_attempt_attributes {
            self.correlation_detector.record_first_attempt_ack(attributes, now);
        }
    }

    pub(crate) fn record_late_ack(&mut self, handling_time: SignedDuration, now: Timestamp) {
        let previous_max = self.get_slowest_late_ack(now).unwrap_or_default();
        self.late_ack = Some((now, handling_time.max(previous_max)));
    }

    pub(crate) fn record_finished(&mut self, message: FinishedMessage, max_log_bytes: usize) {
        self.finished_messages.push_item(message, MAX_FINISHED_COUNT, max_log_bytes);
    }

    pub(crate) fn get_finished_deliveries(&self, sequence_number: u64) -> Vec<DeliveryAttempt> {
        let Some(message) =
            self.finished_messages.get_items().iter().rfind(|message| message.sequence_number == sequence_number)
        else {
            return Vec::new();
        };
        message.earlier_attempts.iter().chain(&message.last_attempt).cloned().collect()
    }

    pub(crate) fn discard_samples(&mut self) {
        self.latencies = SampleRing::default();
        self.correlation_detector = CorrelationDetector::default();
        self.finished_messages = SampleRing::default();
    }

    pub(crate) fn get_heap_bytes(&self) -> usize {
        self.latencies.get_heap_bytes()
            + self.correlation_detector.get_heap_bytes()
            + self.finished_messages.get_heap_bytes()
            + CONSUMER_BYTES * self.consumers.len()
    }

    fn get_slowest_late_ack(&self, now: Timestamp) -> Option<SignedDuration> {
        self.late_ack.filter(|(ack_time, _)| now - *ack_time < RECENT_WINDOW).map(|(_, handling_time)| handling_time)
    }

    /// Returns the statistics that are cheap enough to compute for every subscription each second.
    pub(crate) fn get_summary_stats(&self, now: Timestamp) -> ConsumerStats {
        ConsumerStats {
            slowest_late_ack: self.get_slowest_late_ack(now),
            last_push_result: self.last_push_result.clone(),
            last_pull_time: self.last_pull_time,
            ..ConsumerStats::default()
        }
    }

    pub(crate) fn get_detailed_stats(&self, now: Timestamp) -> ConsumerStats {
        let active_consumers = self.consumers.iter().filter(|(_, pull_time)| now - **pull_time < RECENT_WINDOW);
        ConsumerStats {
            latency: self.get_latency_percentiles(now),
            consumer_count: active_consumers.clone().count(),
            consumers: active_consumers.take(MAX_CONSUMER_NAMES).map(|(name, _)| name.to_string()).collect(),
            correlated_attribute: self.correlation_detector.find_correlated_attribute(now),
            ..self.get_summary_stats(now)
        }
    }

    /// Returns the 50th and the 99th percentile.
    fn get_latency_percentiles(&self, now: Timestamp) -> Option<(SignedDuration, SignedDuration)> {
        let is_recent = |sample: &&LatencySample| {
            (now.as_seconds() as u32).wrapping_sub(sample.ack_second) < LATENCY_WINDOW_SECONDS
        };
        let mut sorted_millis: Vec<u32> =
            self.latencies.get_items().iter().filter(is_recent).map(|sample| sample.millis).collect();
        sorted_millis.sort_unstable();
        let get_percentile = |percent: usize| {
            let index = (sorted_millis.len() * percent).div_ceil(100).checked_sub(1)?;
            Some(SignedDuration::from_millis(sorted_millis[index].into()))
        };
        get_percentile(50).zip(get_percentile(99))
    }
}
