use pubscope_client::runtime::now;
use pubscope_inspection::{Backend, MetricValue};
use pubscope_model::route::ApiMethod;
use serde_json::json;

use super::DEAD_LETTER_TOPIC;
use crate::actions::*;
use crate::messages::{MessageTable, Search};
use crate::test_support::*;

fn count_selected(table: &MessageTable) -> usize {
    table.iter_selected().count()
}

#[tokio::test(start_paused = true)]
async fn only_toggled_rows_are_selected() {
    let server = TestServer::with_subscriptions(&[&create_config()]);
    server.publish(TOPIC, create_messages(3));
    let controller = server.open_controller(Backend::Embedded, SUBSCRIPTION);
    controller.browse(BrowseMode::Browse, &Job::default()).await;
    let table = &mut *controller.table.borrow_mut();
    table.scan_rows(|| false);
    let row_id = table.get_row_id(0).unwrap();
    table.toggle_row(row_id);
    assert_eq!(count_selected(table), 1);
    table.toggle_row(row_id);
    assert_eq!(count_selected(table), 0);

    table.set_search(Search::matching_nothing());
    table.scan_rows(|| false);
    table.select_all(true);
    assert_eq!(count_selected(table), 0);
}

#[tokio::test(start_paused = true)]
async fn last_attempts_are_counted_before_a_pull() {
    let config = create_config().with_dead_letters(DEAD_LETTER_TOPIC, 5);
    let server = TestServer::with_subscriptions(&[&config]);
    server.publish(TOPIC, create_messages(2));
    let session = server.open_session(Backend::Embedded);
    for _ in 0..4 {
        assert_eq!(count_last_attempts(&session, &config).await, MetricValue::Exact(0));
        server.nack(SUBSCRIPTION, &server.pull(SUBSCRIPTION, 2));
    }
    assert_eq!(count_last_attempts(&session, &config).await, MetricValue::Exact(2));
    let google_session = server.open_session(Backend::Google);
    assert_eq!(count_last_attempts(&google_session, &config).await, MetricValue::Unknown);
    assert_eq!(count_last_attempts(&google_session, &create_config()).await, MetricValue::Exact(0));
}

#[tokio::test(start_paused = true)]
async fn a_cancelled_pull_leases_no_later_message() {
    let server = TestServer::with_subscriptions(&[&create_config()]);
    let controller = server.open_controller(Backend::Google, SUBSCRIPTION);
    let job = Job::default();
    let cancel_and_publish = async {
        sleep_seconds(1).await;
        job.get_cancellation().cancel();
        sleep_seconds(1).await;
        server.publish(TOPIC, create_messages(1));
        sleep_seconds(1).await;
    };
    let (report, ()) = tokio::join!(controller.pull(10, &job), cancel_and_publish);
    assert_eq!(report, PullReport { pulled_count: 0, interruption: Some(Interruption::Cancelled) });
    assert_eq!(server.pull(SUBSCRIPTION, 1).len(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_pull_on_google_cloud_continues_after_an_empty_response() {
    let server = TestServer::with_subscriptions(&[&create_config()]);
    server.publish(TOPIC, create_messages(500));
    let mut pull_count = 0;
    server.intercept(move |request| {
        pull_count += usize::from(request.is_call(ApiMethod::Pull));
        let is_empty =
            request.is_call(ApiMethod::Pull) && (pull_count == 1 || request.body["returnImmediately"] == true);
        is_empty.then(|| Ok(json!({})))
    });
    let report = server.open_controller(Backend::Google, SUBSCRIPTION).pull(500, &Job::default()).await;
    assert_eq!(report, PullReport { pulled_count: 500, interruption: None });
}

#[tokio::test(start_paused = true)]
async fn an_ack_after_the_subscription_was_recreated_claims_nothing() {
    let server = TestServer::with_subscriptions(&[&create_config()]);
    server.publish(TOPIC, create_messages(2));
    let controller = server.open_controller(Backend::Embedded, SUBSCRIPTION);
    controller.pull(2, &Job::default()).await;
    server.get_broker().delete_subscription(SUBSCRIPTION).unwrap();
    server.get_broker().create_subscription(create_config(), now()).unwrap();
    let targets = controller.table.borrow().store.rows().map(Target::from).collect();
    let report = controller.ack_messages(&create_config(), Scope::Rows(targets), None, &Job::default()).await;
    assert_eq!((report.acked_count, report.missing_ids.len()), (0, 2));
    assert!(controller.table.borrow().is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_stalled_tail_reports_its_gap() {
    let server = TestServer::with_subscriptions(&[&create_config()]);
    let tail = Tail::new(server.open_session(Backend::Embedded), TOPIC.into(), Default::default());
    tail.read_next_page(&|| ()).await.unwrap();
    sleep_seconds(30).await;
    tail.read_next_page(&|| ()).await.unwrap();
    assert_eq!(tail.format_status(), "0 messages received.");
    sleep_seconds(120).await;
    tail.read_next_page(&|| ()).await.unwrap();
    assert!(tail.format_status().contains("interrupted for 2 min"), "{}", tail.format_status());
}
