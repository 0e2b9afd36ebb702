use std::net::{TcpListener, TcpStream};

use axum::body::{Body, to_bytes};
use axum::http::Request;
use googleapis_tonic_google_pubsub_v1::google::pubsub::v1 as proto;
use pubscope_inspection::{FailureLevel, InspectionService, LikelyCause, LoggedRequest, MetricValue, RequestLogQuery};
use pubscope_server::{BrokerHandle, RESET_PATH};
use serde_json::{Value, json};

use crate::support::{TestServer, wait_until};

const TOPIC: &str = "projects/app/topics/orders";
const SUBSCRIPTION: &str = "projects/app/subscriptions/orders";

async fn start_server() -> TestServer {
    let server = TestServer { handle: BrokerHandle::start_in_memory(None, 100_000_000, 0) };
    server.create_topic_and_subscription("orders", json!({})).await;
    server
}

fn build_rest_request(user_agent: &str, method: &str, path: &str, body: Value) -> Request<Body> {
    let request = Request::builder().method(method).uri(format!("/v1/{path}")).header("user-agent", user_agent);
    request.body(body.to_string().into()).unwrap()
}

fn build_publish_request(user_agent: &str, topic: &str) -> Request<Body> {
    let body = json!({ "messages": [{ "data": "NDcxMQ==" }, { "data": "NDcxMg==" }] });
    build_rest_request(user_agent, "POST", &format!("{topic}:publish"), body)
}

async fn call_grpc_method(server: &TestServer, method: &str, message: impl prost::Message) {
    let encoded = message.encode_to_vec();
    let frame = [&[0][..], &(encoded.len() as u32).to_be_bytes(), &encoded].concat();
    let request = Request::post(format!("/google.pubsub.v1.{method}")).header("content-type", "application/grpc");
    let response = server.send_request(request.body(frame.into()).unwrap()).await;
    to_bytes(response.into_body(), usize::MAX).await.unwrap();
}

async fn list_failures(server: &TestServer, project: &str) -> Vec<LoggedRequest> {
    let query = RequestLogQuery { project: project.into(), is_alarms_only: false };
    let requests = server.handle.list_requests(query).await.unwrap().requests;
    requests.into_iter().filter(|request| request.failure.is_some()).collect()
}

#[tokio::test]
async fn a_publish_to_the_wrong_project_is_reported_in_both_projects_until_a_reset() {
    let server = start_server().await;
    let name = "projects/other/topics/orders";
    server.send_request(build_publish_request("pubscope-service/checkout", name)).await;
    for project in ["app", "other"] {
        let [request] = &list_failures(&server, project).await[..] else { panic!("expected one failure") };
        let failure = request.failure.as_ref().unwrap();
        assert_eq!([&*request.service, &request.method, &failure.code], ["checkout", "Publish", "NOT_FOUND"]);
        let expected_cause = LikelyCause::WrongProject { name: name.into(), projects: vec!["app".into()] };
        assert_eq!(failure.likely_cause, Some(expected_cause));
        assert_eq!(failure.payloads.iter().map(|payload| &payload.text).collect::<Vec<_>>(), ["4711", "4712"]);
        assert_eq!(server.handle.count_failed_requests(project.into()).await, Ok(1));
    }
    assert_eq!(list_failures(&server, "unrelated").await, []);
    server.send_request(Request::post(RESET_PATH).body(Body::empty()).unwrap()).await;
    assert_eq!(list_failures(&server, "app").await, []);
}

#[tokio::test]
async fn failed_grpc_calls_have_likely_causes() {
    let server = start_server().await;
    server.call_api("PUT", "topics/payments", json!({})).await;
    let misspelled_topic = "projects/app/topics/order";
    let missing_subscription = "projects/app/subscriptions/payments";
    let publish = proto::PublishRequest { topic: "orders".into(), messages: Vec::new() };
    call_grpc_method(&server, "Publisher/Publish", publish).await;
    let pull = proto::StreamingPullRequest { subscription: missing_subscription.into(), ..Default::default() };
    call_grpc_method(&server, "Subscriber/StreamingPull", pull).await;
    let name = "projects/app/subscriptions/audit".into();
    let subscription = proto::Subscription { name, topic: misspelled_topic.into(), ..Default::default() };
    call_grpc_method(&server, "Subscriber/CreateSubscription", subscription).await;

    let mut failures = list_failures(&server, "app").await;
    failures.sort_by_key(|request| request.id);
    let causes: Vec<_> = failures.into_iter().filter_map(|request| request.failure?.likely_cause).collect();
    let expected = [
        LikelyCause::IncompleteName { existing: TOPIC.into() },
        LikelyCause::WrongKind { name: missing_subscription.into(), existing: "projects/app/topics/payments".into() },
        LikelyCause::Misspelled { name: misspelled_topic.into(), existing: TOPIC.into() },
    ];
    assert_eq!(causes, expected);
}

#[tokio::test]
async fn idempotent_setup_is_routine_and_reads_by_a_browser_are_not_logged() {
    let server = start_server().await;
    server.send_request(build_rest_request("Mozilla/5.0", "GET", "projects/app/topics/absent", json!({}))).await;
    server.try_call("PUT", "topics/orders", "{}").await.unwrap_err();
    server.try_call("DELETE", "topics/absent", "").await.unwrap_err();
    server.try_call("PUT", "subscriptions/mail", json!({ "topic": "projects/app/topics/mail" })).await.unwrap_err();
    server.create_topic_and_subscription("mail", json!({})).await;
    let failures = list_failures(&server, "app").await;
    let levels: Vec<_> = failures.into_iter().filter_map(|request| Some(request.failure?.level)).collect();
    assert_eq!(levels, [FailureLevel::Routine; 3]);
    assert_eq!(server.handle.count_failed_requests("app".into()).await, Ok(0));
}

#[tokio::test]
async fn services_are_listed_with_their_resources_and_leases() {
    let server = start_server().await;
    server.send_request(build_publish_request("pubscope-service/checkout", TOPIC)).await;
    let path = format!("{SUBSCRIPTION}:pull");
    server.send_request(build_rest_request("worker/1.0", "POST", &path, json!({ "maxMessages": 5 }))).await;
    let services = server.handle.list_services("app".into()).await.unwrap().services;
    let [publisher, consumer] = &services[..] else { panic!("expected two services: {services:?}") };
    assert_eq!([&*publisher.name, &consumer.name], ["checkout", "worker"]);
    assert_eq!(publisher.topics, [TOPIC]);
    assert_eq!(consumer.subscriptions, [SUBSCRIPTION]);
    assert_eq!([publisher.leased_count, consumer.leased_count], [MetricValue::Exact(0), MetricValue::Exact(2)]);
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn calls_on_several_connections_of_one_process_share_a_row() {
    let server = start_server().await;
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let local = listener.local_addr().unwrap();
    let sockets = [(); 3].map(|()| TcpStream::connect(local).unwrap());
    for socket in &sockets {
        let connection = server.handle.get_service_directory().register_connection(socket.local_addr().unwrap(), local);
        let mut request = build_publish_request("node", "projects/app/topics/absent");
        request.extensions_mut().insert(Some(connection));
        server.send_request(request).await;
    }
    let program = std::env::current_exe().unwrap();
    let is_merged = async || match &list_failures(&server, "app").await[..] {
        [request] => request.call_count == 3 && program.ends_with(&*request.service),
        _ => false,
    };
    wait_until("the calls share one row that is named after this program", is_merged).await;
}
