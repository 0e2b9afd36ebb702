//! Compares the broker with a reference model, on a simulated clock, with a store that may reject writes and with
//! restarts from that store.

mod history;
mod simulation;
mod store;
mod subscription;

use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;
use pubscope_broker::WriteOutcome;

use crate::simulation::{Simulation, Step};
use crate::subscription::Settings;

const SUBSCRIPTION_COUNT: usize = 2;

prop_compose! {
    fn generate_settings()(
        is_ordered in prop::bool::weighted(0.7),
        accepts_only_red: bool,
        has_retry_policy: bool,
        has_dead_letter_policy: bool,
        is_exactly_once: bool,
        retains_acked: bool,
    ) -> Settings {
        Settings {
            is_ordered,
            accepts_only_red,
            has_retry_policy,
            has_dead_letter_policy,
            is_exactly_once,
            retains_acked,
        }
    }
}

fn generate_step() -> impl Strategy<Value = Step> {
    let publish = (select(vec!["", "a", "b"]), prop::bool::weighted(0.7));
    let rare_steps =
        vec![Step::CreateSnapshot, Step::SeekToSnapshot, Step::SeekToTime(0), Step::SeekToTime(20), Step::Restart];
    prop_oneof![
        16 => publish.prop_map(|(ordering_key, is_red)| Step::Publish { ordering_key, is_red }),
        14 => (1..5_usize).prop_map(Step::Pull),
        12 => any::<Index>().prop_map(Step::Ack),
        6 => any::<Index>().prop_map(Step::Nack),
        3 => any::<Index>().prop_map(Step::StaleAck),
        4 => any::<Index>().prop_map(Step::Redeliver),
        3 => Just(Step::FailRepeatedly),
        4 => (1..12_i64).prop_map(Step::Wait),
        9 => Just(Step::Flush(WriteOutcome::Written)),
        3 => Just(Step::Flush(WriteOutcome::Rejected)),
        7 => select(rare_steps),
        1 => select(vec![Step::Recreate, Step::CrashDuringDelete]),
    ]
}

/// Pulls and acks until nothing more is delivered.
fn drain_subscription(simulation: &mut Simulation, index: usize) {
    while simulation.pull_messages(index, 1_000) > 0 {
        for sequence_number in simulation.models[index].list_leased() {
            simulation.ack_message(index, sequence_number);
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 600,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn delivery_order_and_counters_match_the_model_and_no_message_is_lost(
        settings in prop::collection::vec(generate_settings(), SUBSCRIPTION_COUNT),
        has_topic_retention in prop::bool::weighted(0.3),
        steps in prop::collection::vec((0..SUBSCRIPTION_COUNT, generate_step(), any::<bool>()), 0..160),
        ends_with_restart: bool,
    ) {
        let mut simulation = Simulation::new(&settings, has_topic_retention);
        let mut final_steps = vec![Step::Wait(60), Step::Flush(WriteOutcome::Written), Step::Wait(60)];
        if ends_with_restart {
            final_steps.push(Step::Restart);
        }
        let final_steps = final_steps.into_iter().map(|step| (0, step, false));
        for (index, step, is_contended) in steps.into_iter().chain(final_steps) {
            simulation.run_step(index, step, is_contended);
            simulation.check_state();
            simulation.check_history();
        }
        for index in 0..SUBSCRIPTION_COUNT {
            drain_subscription(&mut simulation, index);
            prop_assert!(simulation.models[index].unacked.is_empty(), "some messages were never delivered");
        }
        simulation.check_history();
        simulation.delete_all_resources();
        let persisted = &simulation.store.persisted;
        prop_assert_eq!(persisted.messages.len(), 0, "the store has unreferenced messages");
        prop_assert_eq!(persisted.ack_states.len(), 0, "the store has ack states of deleted resources");
    }
}
