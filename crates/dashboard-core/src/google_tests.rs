//! The Google Cloud back end as a page sees it, with the broker standing in for Pub/Sub.

use pubscope_client::runtime::{now, with_timeout};
use pubscope_inspection::{
    Backend, BrowseRequest, InspectionService, MetricValue, MissingGrant, Omission, SeriesRequest, SummariesRequest,
    TailRequest, TimeSeries,
};
use pubscope_model::internal::is_internal_resource;
use pubscope_model::route::ApiMethod;
use pubscope_model::{Code, SignedDuration, Snapshot, Status, Subscription};
use serde_json::{Value, json};

use crate::actions::{BrowseMode, Interruption, Job};
use crate::catalog::Catalog;
use crate::diagnostics::{Diagnosis, DiagnosticContext};
use crate::test_support::*;

async fn count_temporary_resources(server: &TestServer) -> usize {
    let subscriptions = server.connect().list::<Subscription>().await.unwrap();
    let snapshots = server.connect().list::<Snapshot>().await.unwrap();
    subscriptions.iter().filter(|subscription| is_internal_resource(&subscription.name)).count() + snapshots.len()
}

/// Mocks Monitoring: returns one point per minute for the first of `values` whose text is in the filter, or no series.
fn serve_metrics(server: &TestServer, values: &'static [(&'static str, u64)]) {
    server.intercept(|request| {
        let (_, value) = values.iter().find(|(text, _)| request.target.contains(text))?;
        let create_point = |minutes: i64| {
            let end_time = now() - SignedDuration::from_seconds(minutes * 60 + now().as_seconds() % 60);
            json!({ "interval": { "endTime": end_time }, "value": { "int64Value": value.to_string() } })
        };
        let points: Vec<Value> = (2..30).map(create_point).collect();
        let labels = json!({ "subscription_id": "workers", "topic_id": "orders" });
        Some(Ok(json!({ "timeSeries": [{ "resource": { "labels": labels }, "points": points }] })))
    });
}

async fn fetch_time_series(server: &TestServer) -> TimeSeries {
    let mut time_series = TimeSeries::default();
    let window = SignedDuration::from_seconds(3_600);
    let request = SeriesRequest { subscription: SUBSCRIPTION.into(), since: now(), window, force_refresh: false };
    time_series.merge(&server.open_session(Backend::Google).get_series(request).await.unwrap());
    time_series
}

fn get_diagnoses(config: &Subscription, time_series: &TimeSeries) -> Vec<Diagnosis> {
    let capabilities = Backend::Google.get_capabilities();
    let summary = time_series.get_summary(SUBSCRIPTION, capabilities.resolution);
    let context = DiagnosticContext {
        subscription: config,
        catalog: &Catalog::default(),
        summary: summary.as_ref(),
        capabilities,
        now: now(),
    };
    context.get_diagnostics().into_iter().map(|diagnostic| diagnostic.diagnosis).collect()
}

#[tokio::test(start_paused = true)]
async fn a_browse_survives_transient_errors_and_empty_pulls() {
    let server = TestServer::with_subscriptions(&[&create_config()]);
    server.publish(TOPIC, create_messages(1_500));
    let mut seek_errors = vec![Code::Unavailable, Code::NotFound];
    let create_failure = |code| Some(Err(Status::new(code, "Not yet.")));
    let mut pull_responses = vec![
        Some(Ok(json!({}))),
        None,
        create_failure(Code::DeadlineExceeded),
        create_failure(Code::Unavailable),
        create_failure(Code::NotFound),
    ];
    server.intercept(move |request| match request.route.as_ref()?.method {
        ApiMethod::Seek => create_failure(seek_errors.pop()?),
        ApiMethod::Pull => pull_responses.pop()?,
        _ => None,
    });
    let report =
        server.open_controller(Backend::Google, SUBSCRIPTION).browse(BrowseMode::Browse, &Job::default()).await;
    assert_eq!((report.message_count, report.interruption), (1_500, None));
    assert_eq!(report.omission, Some(Omission::EndUnconfirmed));
    assert_eq!(count_temporary_resources(&server).await, 0);
}

#[tokio::test(start_paused = true)]
async fn not_found_ends_a_browse_after_a_minute() {
    let server = TestServer::with_subscriptions(&[&create_config()]);
    server.intercept(|request| request.is_call(ApiMethod::Pull).then(|| Err(Status::new(Code::NotFound, "Gone."))));
    let start_time = now();
    let report =
        server.open_controller(Backend::Google, SUBSCRIPTION).browse(BrowseMode::Browse, &Job::default()).await;
    assert!(matches!(report.interruption, Some(Interruption::Error(_))));
    assert!((60..63).contains(&(now() - start_time).as_seconds()));
    assert_eq!(count_temporary_resources(&server).await, 0);
}

#[tokio::test(start_paused = true)]
async fn a_stalled_tail_does_not_start_again() {
    let server = TestServer::with_subscriptions(&[&create_config()]);
    let backend = server.create_google_backend();
    let read_tail = |is_started| backend.read_tail(TailRequest { topic: TOPIC.into(), reader_id: 1, is_started });
    read_tail(false).await.unwrap();
    with_timeout(SignedDuration::from_seconds(120), backend.run()).await;
    assert_eq!(read_tail(true).await.unwrap_err().code(), Code::FailedPrecondition);
    assert_eq!(count_temporary_resources(&server).await, 0);
}

#[tokio::test(start_paused = true)]
async fn the_next_run_deletes_orphaned_resources_except_a_reader_that_may_be_in_use() {
    let server = TestServer::with_subscriptions(&[&create_config()]);
    let request = BrowseRequest { subscription: SUBSCRIPTION.into(), reader_id: 1, cursor: None };
    server.create_google_backend().browse(request).await.unwrap();
    let next_run = server.create_google_backend();
    next_run.track_project(PROJECT);
    with_timeout(SignedDuration::from_seconds(1_800), next_run.run()).await;
    assert_eq!(count_temporary_resources(&server).await, 2);
    with_timeout(SignedDuration::from_seconds(1_000), next_run.run()).await;
    assert_eq!(count_temporary_resources(&server).await, 0);
    assert!(server.get_broker().get_subscription(SUBSCRIPTION).is_ok());
}

#[tokio::test(start_paused = true)]
async fn an_absent_delta_series_is_zero_and_an_absent_gauge_is_unknown() {
    let server = TestServer::with_subscriptions(&[&create_config()]);
    serve_metrics(&server, &[("num_unacked", 5_000), ("oldest_unacked", 4_000)]);
    assert_eq!(get_diagnoses(&create_config(), &fetch_time_series(&server).await), [Diagnosis::NoConsumers]);

    serve_metrics(&server, &[("sent_message_count", 5)]);
    assert_eq!(fetch_time_series(&server).await.get_latest_sample().unwrap().stats.backlog, MetricValue::Unknown);
}

#[tokio::test(start_paused = true)]
async fn filtered_messages_are_counted() {
    let config = Subscription { filter: "attributes:urgent".into(), ..create_config() };
    let server = TestServer::with_subscriptions(&[&config]);
    serve_metrics(&server, &[("num_unacked", 0), ("message_sizes", 90), (r#"delivery_type="filter""#, 90)]);
    assert_eq!(get_diagnoses(&config, &fetch_time_series(&server).await), [Diagnosis::FilterMatchesNothing]);
}

#[tokio::test(start_paused = true)]
async fn every_monitoring_request_selects_one_project() {
    let server = TestServer::with_subscriptions(&[&create_config()]);
    fetch_time_series(&server).await;
    let visible_subscriptions = vec![SUBSCRIPTION.into()];
    let request = SummariesRequest {
        project: PROJECT.into(),
        visible_subscriptions,
        include_all: true,
        window: SignedDuration::from_seconds(300),
    };
    server.create_google_backend().get_summaries(request).await.unwrap();
    let mut requests = server.get_requests();
    requests.retain(|request| request.target.contains("/timeSeries"));
    assert_eq!(requests.len(), 12);
    assert!(requests.iter().all(|request| request.target.contains(r#"AND project="shop""#)));
}

#[tokio::test(start_paused = true)]
async fn a_group_with_a_broad_role_does_not_hide_missing_grants() {
    let server = TestServer::with_subscriptions(&[&create_config().with_dead_letters("projects/shop/topics/dead", 5)]);
    let agent = "serviceAccount:service-4711@gcp-sa-pubsub.iam.gserviceaccount.com";
    let bindings = json!([
        { "role": "roles/editor", "members": ["group:team@example.com"] },
        { "role": "roles/pubsub.publisher", "members": [agent] },
    ]);
    let response = json!({ "name": "projects/4711", "bindings": bindings });
    server.intercept(move |request| request.route.is_none().then(|| Ok(response.clone())));

    let missing: Vec<MissingGrant> =
        server.open_session(Backend::Google).list_missing_grants(SUBSCRIPTION.into()).await.unwrap();
    assert_eq!(missing.len(), 1);
    assert_eq!(missing[0].role, "roles/pubsub.subscriber");
    assert_eq!(missing[0].groups, ["team@example.com"]);
}
