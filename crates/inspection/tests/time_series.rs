use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use pubscope_inspection::{MetricValue, SubscriptionStats, TimeSeries};
use pubscope_model::{SignedDuration, Timestamp};

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 2_000,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn incremental_merges_reproduce_the_source_series(
        steps in prop::collection::vec((0..2_500_i64, 0..3_u64, any::<bool>()), 1..40),
    ) {
        let mut now = Timestamp::EPOCH;
        let mut source = TimeSeries::default();
        let mut copy = TimeSeries::default();
        for (elapsed_millis, backlog, is_polled) in steps.into_iter().chain([(1, 9, true)]) {
            now = now + SignedDuration::from_millis(elapsed_millis);
            let stats = SubscriptionStats { backlog: MetricValue::Exact(backlog), ..SubscriptionStats::default() };
            source.extend_last_sample(now);
            source.record(now, stats);
            if is_polled {
                let since = copy.get_latest_sample().map_or(Timestamp::EPOCH, |latest| latest.end_time);
                copy.merge(&source.get_series(now, since));
            }
        }
        prop_assert_eq!(copy.get_series(now, Timestamp::EPOCH), source.get_series(now, Timestamp::EPOCH));
    }
}
