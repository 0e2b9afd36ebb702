//! A [`TimeSeries`] in a seventh of the memory, for a broker that keeps one for each of thousands of subscriptions.

use pubscope_model::Timestamp;

use super::{DOWNSAMPLE_INTERVAL, TimeSeries};
use crate::{Counters, MetricValue, Sample, SubscriptionStats};

/// The start time, the flags and four gauges precede the counters.
const FIRST_COUNTER_INDEX: usize = 6;
const FIELD_COUNT: usize = FIRST_COUNTER_INDEX + Counters::COUNT;
/// The buffer grows by this much at a time, since doubling would waste up to half of it.
const GROWTH_BYTES: usize = 512;

// The bits of a sample's flags. The lowest two encode the `MetricValue` variant of its backlog.
const BACKLOG_VARIANT_MASK: u64 = 0b11;
const HAS_BACKLOG_BYTES: u64 = 1 << 2;
const HAS_OLDEST_PUBLISH_TIME: u64 = 1 << 3;
const HAS_LEASED_COUNT: u64 = 1 << 4;
const COUNTERS_MISSING: u64 = 1 << 5;

/// Records samples as [`TimeSeries`] does. All but the last two are stored as differences from their successors.
pub struct PackedTimeSeries {
    /// A stack of samples, with the newest on top. Each is a mask of its nonzero differences, above those differences.
    packed: Vec<u8>,
    latest: TimeSeries,
}

/// Pushes a zigzag-encoded variable-length integer, with its low bits on top.
fn push_varint(stack: &mut Vec<u8>, value: i64) {
    let start = stack.len();
    let mut bits = ((value << 1) ^ (value >> 63)) as u64;
    while bits >= 0x80 {
        stack.push(bits as u8 | 0x80);
        bits >>= 7;
    }
    stack.push(bits as u8);
    stack[start..].reverse();
}

fn pop_varint(stack: &mut &[u8]) -> i64 {
    let mut bits = 0;
    let mut shift = 0;
    while let Some(byte) = stack.split_off_last() {
        bits |= u64::from(byte & 0x7f) << shift;
        shift += 7;
        if byte & 0x80 == 0 {
            break;
        }
    }
    (bits >> 1) as i64 ^ -((bits & 1) as i64)
}

/// Returns a sample's fields, relative to its successor `next`.
fn get_differences(sample: &Sample, next: &Sample) -> [i64; FIELD_COUNT] {
    let values = flatten_sample(&sample.stats, sample.start_time);
    let next_values = flatten_sample(&next.stats, next.start_time);
    std::array::from_fn(|index| values[index].wrapping_sub(next_values[index]) as i64)
}

fn flatten_sample(stats: &SubscriptionStats, start: Timestamp) -> [u64; FIELD_COUNT] {
    let variant = match stats.backlog {
        MetricValue::Exact(_) => 0,
        MetricValue::LowerBound(_) => 1,
        MetricValue::Estimated(_) => 2,
        MetricValue::Unknown => 3,
    };
    let flag_bits = [
        (stats.backlog_bytes.is_some(), HAS_BACKLOG_BYTES),
        (stats.oldest_publish_time.is_some(), HAS_OLDEST_PUBLISH_TIME),
        (stats.leased_count.is_some(), HAS_LEASED_COUNT),
        (stats.counters_missing, COUNTERS_MISSING),
    ];
    let flags = flag_bits.iter().filter(|(is_set, _)| *is_set).fold(variant, |flags, (_, bit)| flags | bit);
    let mut values = [0; FIELD_COUNT];
    values[..FIRST_COUNTER_INDEX].copy_from_slice(&[
        start.as_micros() as u64,
        flags,
        stats.backlog.get_value().unwrap_or(0),
        stats.backlog_bytes.unwrap_or(0),
        // Stored as an age, which varies less between samples than the publish time.
        stats.oldest_publish_time.map_or(0, |oldest| start.as_micros().wrapping_sub(oldest.as_micros()) as u64),
        stats.leased_count.unwrap_or(0),
    ]);
    values[FIRST_COUNTER_INDEX..].copy_from_slice(&stats.counters.to_array());
    values
}

fn build_sample(values: [u64; FIELD_COUNT], end_time: Timestamp) -> Sample {
    let [start, flags, backlog, bytes, oldest_age, leased, counters @ ..] = values;
    let stats = SubscriptionStats {
        backlog: match flags & BACKLOG_VARIANT_MASK {
            0 => MetricValue::Exact(backlog),
            1 => MetricValue::LowerBound(backlog),
            2 => MetricValue::Estimated(backlog),
            _ => MetricValue::Unknown,
        },
        backlog_bytes: (flags & HAS_BACKLOG_BYTES != 0).then_some(bytes),
        oldest_publish_time: (flags & HAS_OLDEST_PUBLISH_TIME != 0)
            .then_some(Timestamp::from_micros(start.wrapping_sub(oldest_age) as i64)),
        leased_count: (flags & HAS_LEASED_COUNT != 0).then_some(leased),
        counters: Counters::from_array(counters),
        counters_missing: flags & COUNTERS_MISSING != 0,
    };
    Sample { start_time: Timestamp::from_micros(start as i64), end_time, stats }
}

fn push_sample(stack: &mut Vec<u8>, sample: &Sample, next: &Sample) {
    const MAX_VARINT_BYTES: usize = 10;
    // The fields, the gap and the mask.
    const MAX_SAMPLE_BYTES: usize = MAX_VARINT_BYTES * (FIELD_COUNT + 2);
    if stack.capacity() - stack.len() < MAX_SAMPLE_BYTES {
        stack.reserve_exact(GROWTH_BYTES);
    }
    let gap = next.start_time.as_micros().wrapping_sub(sample.end_time.as_micros());
    let mut mask = 0;
    for difference in get_differences(sample, next).into_iter().chain([gap]).rev() {
        mask = mask << 1 | i64::from(difference != 0);
        if difference != 0 {
            push_varint(stack, difference);
        }
    }
    push_varint(stack, mask);
}

fn pop_sample(stack: &mut &[u8], next: &Sample) -> Sample {
    let mask = pop_varint(stack);
    let mut pop_field = |index: usize| if mask >> index & 1 == 1 { pop_varint(stack) } else { 0 };
    let mut values = flatten_sample(&next.stats, next.start_time);
    for (index, value) in values.iter_mut().enumerate() {
        *value = value.wrapping_add_signed(pop_field(index));
    }
    let gap = pop_field(FIELD_COUNT);
    build_sample(values, Timestamp::from_micros(next.start_time.as_micros().wrapping_sub(gap)))
}

impl PackedTimeSeries {
    pub fn new(now: Timestamp) -> Self {
        Self { packed: Vec::new(), latest: TimeSeries::new(now) }
    }

    /// See [`TimeSeries::extend_last_sample`].
    pub fn extend_last_sample(&mut self, now: Timestamp) {
        self.latest.extend_last_sample(now);
    }

    /// See [`TimeSeries::record`].
    pub fn record(&mut self, now: Timestamp, stats: SubscriptionStats) {
        let is_downsample_due = now - self.latest.last_downsample_time >= DOWNSAMPLE_INTERVAL;
        if is_downsample_due {
            self.latest = self.unpack_since(Timestamp::from_micros(i64::MIN));
            self.packed.clear();
        }
        self.latest.record(now, stats);
        // Only the last sample still changes, so the one before it can be the base for the differences.
        let samples = &mut self.latest.samples;
        while samples.len() > 2 {
            push_sample(&mut self.packed, &samples[0], &samples[1]);
            samples.pop_front();
        }
        if is_downsample_due {
            samples.shrink_to_fit();
            self.packed.shrink_to_fit();
        }
    }

    /// Unpacks the last sample that starts before `since`, and all later ones.
    pub fn unpack_since(&self, since: Timestamp) -> TimeSeries {
        let mut series = self.latest.clone();
        let mut stack = self.packed.as_slice();
        while let Some(next) = series.samples.front().filter(|next| next.start_time >= since && !stack.is_empty()) {
            let sample = pop_sample(&mut stack, next);
            series.samples.push_front(sample);
        }
        series
    }

    pub fn get_heap_bytes(&self) -> usize {
        self.packed.capacity() + self.latest.samples.capacity() * size_of::<Sample>()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};
    use pubscope_model::SignedDuration;

    use super::*;

    fn generate_stats() -> impl Strategy<Value = SubscriptionStats> {
        let generate_count = || prop_oneof![0..3u64, any::<u64>()];
        let backlog = prop_oneof![
            generate_count().prop_map(MetricValue::Exact),
            generate_count().prop_map(MetricValue::LowerBound),
            generate_count().prop_map(MetricValue::Estimated),
            Just(MetricValue::Unknown),
        ];
        let gauges = (prop::option::of(generate_count()), any::<Option<i64>>(), prop::option::of(generate_count()));
        (backlog, gauges, prop::array::uniform(generate_count()), any::<bool>()).prop_map(
            |(backlog, (backlog_bytes, oldest_micros, leased_count), counters, counters_missing)| SubscriptionStats {
                backlog,
                backlog_bytes,
                oldest_publish_time: oldest_micros.map(Timestamp::from_micros),
                leased_count,
                counters: Counters::from_array(counters),
                counters_missing,
            },
        )
    }

    proptest! {
        #![proptest_config(Config {
            cases: 64,
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..Config::default()
        })]

        #[test]
        fn unpacking_equals_an_unpacked_time_series(
            steps in prop::collection::vec(
                (prop_oneof![0..3_000i64, 0..200_000i64], any::<bool>(), generate_stats()),
                1..150,
            ),
        ) {
            let mut now = Timestamp::from_millis(1_800_000_000_000);
            let mut expected = TimeSeries::new(now);
            let mut packed = PackedTimeSeries::new(now);
            for (elapsed_millis, extends_last_sample, stats) in steps {
                now = now + SignedDuration::from_millis(elapsed_millis);
                if extends_last_sample {
                    expected.extend_last_sample(now);
                    packed.extend_last_sample(now);
                }
                expected.record(now, stats);
                packed.record(now, stats);
                let since = now - SignedDuration::from_seconds(100);
                prop_assert_eq!(packed.unpack_since(since).get_series(now, since), expected.get_series(now, since));
            }
            prop_assert_eq!(packed.unpack_since(Timestamp::EPOCH), expected);
        }
    }
}
