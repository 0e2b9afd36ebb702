use axum::body::{Body, Bytes};
use axum::http::Request;
use futures::{FutureExt, StreamExt, stream};
use pubscope_server::BrokerHandle;
use serde_json::json;

use crate::support::TestServer;

async fn start_server() -> TestServer {
    let server = TestServer { handle: BrokerHandle::start_in_memory(None, 100_000_000, 0) };
    server.create_topic_and_subscription("orders", json!({})).await;
    server
}

#[tokio::test]
async fn json_with_too_many_values_is_rejected_before_it_is_parsed() {
    let server = start_server().await;
    let cases = [
        ("POST", "topics/orders:publish", "messages", "{},"),
        ("POST", "subscriptions/orders:acknowledge", "ackIds", "\"\","),
        ("PUT", "topics/other", "messageTransforms", "{},"),
    ];
    for (method, path, field, element) in cases {
        // The body is truncated, so parsing it first would give a different error.
        let body = format!("{{\"{field}\":[{}", element.repeat(600_000));
        let error = server.try_call(method, path, body).await.unwrap_err();
        assert!(error["message"].as_str().unwrap().starts_with("Request body has more than"), "{error}");
    }
}

#[tokio::test]
async fn protobuf_with_too_many_fields_is_rejected_before_it_is_decoded() {
    let server = start_server().await;
    let empty_fields = b"\x12\x00".repeat(1 << 20);
    let nested_fields = [&b"\x12\x80\x80\x80\x01"[..], &empty_fields].concat();
    let cases = [
        ("Publish", &empty_fields),
        ("Publish", &nested_fields),
        ("Acknowledge", &empty_fields),
        ("UpdateTopic", &nested_fields),
    ];
    for (method, message) in cases {
        let frame = [&[0][..], &(message.len() as u32).to_be_bytes(), message].concat();
        let request = Request::post(format!("/google.pubsub.v1.Publisher/{method}")).body(frame.into()).unwrap();
        let status = tonic::Status::from_header_map(server.send_request(request).await.headers()).unwrap();
        assert_eq!(status.code(), tonic::Code::InvalidArgument);
        assert!(status.message().starts_with("Request body has more than"), "{status}");
    }
}

#[tokio::test]
async fn the_largest_valid_publish_is_accepted() {
    let attributes: serde_json::Map<_, _> = (0..100).map(|index| (index.to_string(), json!(",[{"))).collect();
    let message = json!({ "data": "eHh4", "orderingKey": "key", "attributes": attributes });
    start_server().await.call_api("POST", "topics/orders:publish", json!({ "messages": vec![message; 1_000] })).await;
}

#[tokio::test]
async fn stalled_uploads_are_limited_and_do_not_block_small_requests() {
    let server = start_server().await;
    let start_upload = || {
        let first_chunk = stream::iter([Ok::<_, std::io::Error>(Bytes::from(vec![b' '; 9_900_000]))]);
        let body = Body::from_stream(first_chunk.chain(stream::pending()));
        server.send_request(Request::post("/v1/projects/app/topics/orders:publish").body(body).unwrap()).boxed()
    };
    let mut stalled_uploads = [start_upload(), start_upload()];
    assert!(stalled_uploads.iter_mut().all(|upload| upload.now_or_never().is_none()));
    assert_eq!(server.try_publish("orders", 1, 1_000_000).await.unwrap_err()["status"], "UNAVAILABLE");
    server.try_publish("orders", 10, 1_000).await.unwrap();
    drop(stalled_uploads);
    server.try_publish("orders", 1, 1_000_000).await.unwrap();
}
