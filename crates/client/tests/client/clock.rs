//! The `simulated-clock` feature.

use pubscope_client::runtime::{now, sleep};
use pubscope_model::SignedDuration;

#[tokio::test(start_paused = true)]
async fn now_advances_by_exactly_the_duration_slept() {
    let start_time = now();
    sleep(SignedDuration::from_seconds(3600)).await;
    assert_eq!(now() - start_time, SignedDuration::from_seconds(3600));
}

#[tokio::test]
async fn now_is_the_system_time_when_the_clock_is_not_paused() {
    let system_millis = std::time::UNIX_EPOCH.elapsed().unwrap().as_millis() as i64;
    let difference_millis = now().as_micros() / 1000 - system_millis;
    assert!(difference_millis.abs() < 600_000, "now() differs from the system time by {difference_millis} ms");
}
