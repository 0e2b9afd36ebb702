use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;

use axum::body::Body;
use axum::http::Request;
use pubscope_inspection::{
    DeliveryOutcome, HistoryPage, HistoryQuery, InspectionService, MessageOrigin, PushResponse, RedeliverOutcome,
    RedeliverRequest,
};
use pubscope_model::Code;
use pubscope_server::{BrokerHandle, RESET_PATH};
use serde_json::json;

use crate::support::{HISTORY_LIMIT, MEMORY_LIMIT, TestServer, wait_until};

fn build_query() -> HistoryQuery {
    HistoryQuery { project: "app".into(), limit: 10, ..HistoryQuery::default() }
}

async fn query_page(server: &TestServer) -> HistoryPage {
    server.handle.query_history(build_query()).await.unwrap().unwrap()
}

async fn start_with_message(history_limit: usize) -> TestServer {
    let server = TestServer { handle: BrokerHandle::start_in_memory(None, MEMORY_LIMIT, history_limit) };
    server.create_topic_and_subscription("orders", json!({})).await;
    server.try_publish("orders", 1, 10).await.unwrap();
    server
}

#[tokio::test]
async fn a_query_sees_each_earlier_call_until_a_reset() {
    let server = start_with_message(HISTORY_LIMIT).await;
    let page = query_page(&server).await;
    assert_eq!(page.messages[0].record.origin, MessageOrigin::Published { service: "client".into() });
    let poll = HistoryQuery { known_revision: Some(page.revision), ..build_query() };
    assert_eq!(server.handle.query_history(poll.clone()).await, Ok(None));
    server.ack_messages("orders", &server.pull_messages("orders", 1).await).await;
    let counts = server.handle.query_history(poll).await.unwrap().unwrap().counts;
    assert_eq!((counts.all, counts.unacked), (1, 0));

    let error = server.handle.query_history(HistoryQuery { search: "a OR".into(), ..build_query() }).await.unwrap_err();
    assert_eq!(error.code, Code::InvalidArgument);

    server.send_request(Request::post(RESET_PATH).body(Body::empty()).unwrap()).await;
    let page = query_page(&server).await;
    assert_eq!((page.counts.all, page.coverage.used_bytes), (0, 0));
}

#[tokio::test]
async fn with_a_limit_of_zero_the_page_is_empty() {
    let page = query_page(&start_with_message(0).await).await;
    assert_eq!((page.messages.len(), page.coverage.limit_bytes), (0, 0));
}

#[tokio::test]
async fn a_redelivered_message_survives_a_restart() {
    let directory = tempfile::tempdir().unwrap();
    let server = TestServer::open_store(directory.path()).unwrap();
    server.create_topic_and_subscription("orders", json!({})).await;
    let message_ids = server.try_publish("orders", 1, 10).await.unwrap();
    server.ack_messages("orders", &server.pull_messages("orders", 1).await).await;
    let request = RedeliverRequest {
        subscription: "projects/app/subscriptions/orders".into(),
        message_id: message_ids[0].clone(),
        publish_time: query_page(&server).await.messages[0].message.get_publish_time(),
    };
    assert_eq!(server.handle.redeliver_message(request).await, Ok(RedeliverOutcome::Requeued));
    drop(server);
    let server = TestServer::open_store(directory.path()).unwrap();
    assert_eq!(server.pull_all_ids("orders").await, message_ids);
}

#[tokio::test]
async fn a_failed_push_has_its_status_and_the_start_of_its_body() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let endpoint = format!("http://{}/", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        let (mut stream, _) = listener.accept().unwrap();
        let mut reader = BufReader::new(stream.try_clone().unwrap());
        reader.skip_until(b'}').unwrap();
        stream.write_all(b"HTTP/1.1 500 Error\r\ncontent-length: 8\r\n\r\nKeyError").unwrap();
        // Closing with unread bytes would reset the connection.
        let _ = reader.skip_until(0);
    });
    let server = TestServer { handle: BrokerHandle::start_in_memory(None, MEMORY_LIMIT, HISTORY_LIMIT) };
    server.create_topic_and_subscription("orders", json!({ "pushConfig": { "pushEndpoint": endpoint } })).await;
    server.try_publish("orders", 1, 10).await.unwrap();
    let get_first_attempt =
        async || query_page(&server).await.messages[0].record.subscriptions[0].attempts.first().cloned();
    wait_until("the push fails", async || {
        get_first_attempt()
            .await
            .is_some_and(|attempt| attempt.delivery.outcome == DeliveryOutcome::PushFailed(Some(500)))
    })
    .await;
    let expected_response = PushResponse { status: Some(500), excerpt: "KeyError".into() };
    assert_eq!(get_first_attempt().await.unwrap().push_response, Some(expected_response));
}
