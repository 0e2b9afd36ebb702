//! Sends requests to an in-memory broker, without a socket.

use axum::Router;
use axum::body::{Body, Bytes, to_bytes};
use axum::http::Request;
use futures::FutureExt;
use pubscope_model::RawJsonObject;
use pubscope_server::{BrokerHandle, BrokerOptions, router};
use tower::ServiceExt;

use crate::split_first_line;

const SETUP_REQUESTS: &str = r#"PUT /v1/projects/p/topics/ttt {}
PUT /v1/projects/p/subscriptions/sss {"topic":"projects/p/topics/ttt","retainAckedMessages":true}
POST /v1/projects/p/topics/ttt:publish {"messages":[{"data":"YQ=="}]}"#;

/// The runtime is never run and has no I/O, so a push or an export that an input configures is never sent.
fn with_broker(run_target: impl FnOnce(&Router)) {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build().expect("a runtime starts");
    let _runtime_guard = runtime.enter();
    let options =
        BrokerOptions { data_dir: None, export_dir: "".into(), memory_limit: 100_000_000, history_limit: 1_000_000 };
    let broker = router(BrokerHandle::start(options).expect("a broker in memory starts"));
    for line in SETUP_REQUESTS.lines() {
        assert_eq!(send_rest_request(&broker, line).map(|(status, _)| status), Some(200));
    }
    run_target(&broker);
}

/// Returns the status and the body, or `None` for a request that blocks, as an idle pull does.
fn send_request(broker: &Router, request: Request<Body>) -> Option<(u16, Bytes)> {
    let Ok(response) = broker.clone().oneshot(request).now_or_never()?;
    Some((response.status().as_u16(), to_bytes(response.into_body(), usize::MAX).now_or_never()?.ok()?))
}

fn send_rest_request(broker: &Router, line: &str) -> Option<(u16, Bytes)> {
    let mut parts = line.splitn(3, ' ');
    let request = Request::builder().method(parts.next()?).uri(parts.next()?);
    send_request(broker, request.body(parts.next().unwrap_or_default().to_owned().into()).ok()?)
}

/// Each line is a method, a path and a body. Invalid input must not cause a 500, and every error must be in Google's
/// JSON format.
pub fn fuzz_rest(input: &[u8]) {
    with_broker(|broker| {
        for line in String::from_utf8_lossy(input).lines() {
            let Some((status, body)) = send_rest_request(broker, line).filter(|(_, body)| !body.is_empty()) else {
                continue;
            };
            assert_ne!(status, 500);
            assert_eq!(pubscope_formats::json::validate_json(&body), Ok(()));
            assert!(
                status == 200
                    || RawJsonObject::parse(&body)
                        .is_ok_and(|response| !response.get_string("error.message").is_empty())
            );
        }
    });
}

/// The first line is a method, and the rest is its request. Listing must succeed afterwards in both protocols.
pub fn fuzz_grpc(input: &[u8]) {
    let (method, message) = split_first_line(input);
    let send_grpc_request = |broker: &Router, method: &str, message: &[u8]| {
        let frame = [&[0][..], &(message.len() as u32).to_be_bytes(), message].concat();
        let request = Request::post(format!("/google.pubsub.v1.Subscriber/{method}"));
        send_request(broker, request.header("content-type", "application/grpc").body(frame.into()).ok()?)
    };
    with_broker(|broker| {
        send_grpc_request(broker, &method, message);
        for collection in ["Topics", "Subscriptions", "Snapshots", "Schemas"] {
            let rest_response = send_rest_request(broker, &format!("GET /v1/projects/p/{}", collection.to_lowercase()));
            let grpc_response = send_grpc_request(broker, &format!("List{collection}"), b"\n\nprojects/p");
            assert!(rest_response.is_some_and(|(status, _)| status == 200));
            assert!(grpc_response.is_some_and(|(_, frame)| !frame.is_empty()));
        }
    });
}
