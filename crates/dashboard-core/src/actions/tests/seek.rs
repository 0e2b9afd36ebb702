use pubscope_broker::AckAction;
use pubscope_client::SeekTarget;
use pubscope_client::runtime::now;
use pubscope_inspection::{Backend, MetricValue, SeekEffect};
use pubscope_model::{Message, SignedDuration, Subscription};

use super::BACKENDS;
use crate::actions::*;
use crate::test_support::*;

async fn run_seek(
    server: &TestServer,
    backend: Backend,
    config: &Subscription,
    goal: SeekGoal,
    snapshot_id: Option<&str>,
) -> SeekReport {
    let request = SeekRequest { goal, snapshot_id: snapshot_id.map(String::from), topic_retention: None };
    seek(&server.open_controller(backend, SUBSCRIPTION), config, request, &Job::default()).await
}

#[tokio::test(start_paused = true)]
async fn a_replay_counts_what_it_restores_and_acks_and_can_be_undone() {
    let config = Subscription { retain_acked_messages: true, ..create_config() };
    let server = TestServer::with_subscriptions(&[&config]);
    server.publish(TOPIC, [Message::new("old"), Message::new("old")]);
    sleep_seconds(7_200).await;
    server.publish(TOPIC, [Message::new("recent")]);
    server.settle(SUBSCRIPTION, &server.pull(SUBSCRIPTION, 3)[2..], AckAction::Ack);

    let target = SeekTarget::Time(now() - SignedDuration::from_seconds(3_600));
    let expected = SeekEffect { restored: MetricValue::Exact(1), acked: MetricValue::Exact(2) };
    assert_eq!(preview_seek(&server.open_session(Backend::Embedded), SUBSCRIPTION, target.clone()).await, expected);
    let report = run_seek(&server, Backend::Embedded, &config, SeekGoal::Replay(target), Some("undo")).await;
    assert_eq!(report.effect, expected);
    assert_eq!(get_payloads(&server.get_backlog(SUBSCRIPTION)), ["recent"]);

    let undo = SeekGoal::Replay(SeekTarget::Snapshot(report.undo.unwrap().snapshot));
    run_seek(&server, Backend::Embedded, &config, undo, None).await;
    assert_eq!(get_payloads(&server.get_backlog(SUBSCRIPTION))[..2], ["old", "old"]);
}

#[tokio::test(start_paused = true)]
async fn an_undo_works_for_as_long_as_the_report_says() {
    let config =
        Subscription { message_retention_duration: Some(SignedDuration::from_seconds(600)), ..create_config() };
    for backend in BACKENDS {
        let server = TestServer::with_subscriptions(&[&config]);
        server.publish(TOPIC, create_messages(3));
        sleep_seconds(240).await;
        let undo = run_seek(&server, backend, &config, SeekGoal::Purge, Some("undo")).await.undo.unwrap();
        assert!(server.get_backlog(SUBSCRIPTION).is_empty());
        assert!((355..=360).contains(&undo.duration.as_seconds()), "{backend:?}: {:?}", undo.duration);
        sleep_seconds(undo.duration.as_seconds() - 2).await;
        server.get_broker().seek(SUBSCRIPTION, &SeekTarget::Snapshot(undo.snapshot), now()).unwrap();
        assert_eq!(server.get_backlog(SUBSCRIPTION).len(), 3);
    }
}

#[tokio::test(start_paused = true)]
async fn a_purge_uses_the_clock_of_the_server() {
    let mut server = TestServer::with_subscriptions(&[&create_config()]);
    server.clock_offset = SignedDuration::from_seconds(600);
    server.publish(TOPIC, create_messages(3));
    run_seek(&server, Backend::Google, &create_config(), SeekGoal::Purge, None).await;
    assert!(server.get_backlog(SUBSCRIPTION).is_empty());
}

#[test]
fn a_backlog_within_an_hour_of_seven_days_is_too_old_for_a_snapshot() {
    assert!(!is_too_old_for_snapshot(SignedDuration::from_seconds(7 * 86_400 - 3_601)));
    assert!(is_too_old_for_snapshot(SignedDuration::from_seconds(7 * 86_400 - 3_599)));
}
