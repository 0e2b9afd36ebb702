//! Calls a broker's REST API with no socket.

use std::path::Path;
use std::time::Duration;

use axum::body::{Body, to_bytes};
use axum::http::Request;
use axum::response::Response;
use pubscope_server::{BrokerHandle, BrokerOptions, OpenError, router};
use serde_json::{Value, json};
use tower::ServiceExt;

pub const MEMORY_LIMIT: usize = 1_000_000_000;
pub const HISTORY_LIMIT: usize = 10_000_000;

pub struct TestServer {
    pub handle: BrokerHandle,
}

impl Drop for TestServer {
    fn drop(&mut self) {
        self.handle.stop();
    }
}

pub async fn wait_until(description: &str, mut condition: impl AsyncFnMut() -> bool) {
    let poll = async {
        while !condition().await {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    };
    let result = tokio::time::timeout(Duration::from_secs(60), poll).await;
    result.unwrap_or_else(|_| panic!("timed out waiting until {description}"));
}

impl TestServer {
    pub fn open_store(data_directory: &Path) -> Result<Self, OpenError> {
        let export_dir = data_directory.join("exports");
        let options = BrokerOptions {
            data_dir: Some(data_directory.into()),
            export_dir,
            memory_limit: MEMORY_LIMIT,
            history_limit: HISTORY_LIMIT,
        };
        Ok(Self { handle: BrokerHandle::start(options)? })
    }

    pub async fn send_request(&self, request: Request<Body>) -> Response {
        router(self.handle.clone()).oneshot(request).await.unwrap()
    }

    /// Returns the response's JSON, or the error's. `path` is relative to the project.
    pub async fn try_call(&self, method: &str, path: &str, body: impl ToString) -> Result<Value, Value> {
        let request = Request::builder().method(method).uri(format!("/v1/projects/app/{path}"));
        let response = self.send_request(request.body(body.to_string().into()).unwrap()).await;
        let is_success = response.status().is_success();
        let mut json: Value =
            serde_json::from_slice(&to_bytes(response.into_body(), usize::MAX).await.unwrap()).unwrap();
        if is_success { Ok(json) } else { Err(json["error"].take()) }
    }

    pub async fn call_api(&self, method: &str, path: &str, body: Value) -> Value {
        self.try_call(method, path, body).await.unwrap_or_else(|error| panic!("{method} {path}: {error}"))
    }

    /// Creates a topic and a subscription, both named `id`.
    pub async fn create_topic_and_subscription(&self, id: &str, mut subscription: Value) {
        subscription["topic"] = self.call_api("PUT", &format!("topics/{id}"), json!({})).await["name"].take();
        self.call_api("PUT", &format!("subscriptions/{id}"), subscription).await;
    }

    /// Publishes `count` messages of about `message_bytes` bytes of `x`, and returns their ids.
    pub async fn try_publish(&self, id: &str, count: usize, message_bytes: usize) -> Result<Vec<String>, Value> {
        let message = format!(r#"{{"data":"{}"}}"#, "eHh4".repeat(message_bytes.div_ceil(3)));
        let body = format!(r#"{{"messages":[{}]}}"#, vec![message; count].join(","));
        let mut response = self.try_call("POST", &format!("topics/{id}:publish"), body).await?;
        Ok(serde_json::from_value(response["messageIds"].take()).unwrap())
    }

    /// Pulls up to `max_messages`, and returns each message's id and ack id.
    pub async fn pull_messages(&self, id: &str, max_messages: usize) -> Vec<(String, String)> {
        let options = pubscope_broker::PullOptions::new(max_messages, "test".into());
        let received =
            self.handle.pull(&format!("projects/app/subscriptions/{id}"), &options, Duration::ZERO).await.unwrap();
        received.into_iter().map(|received| (received.message.message_id.clone(), received.ack_id)).collect()
    }

    /// Leases the whole backlog, and returns its message ids.
    pub async fn pull_all_ids(&self, id: &str) -> Vec<String> {
        let mut message_ids = Vec::new();
        loop {
            let received = self.pull_messages(id, 1_000).await;
            if received.is_empty() {
                return message_ids;
            }
            message_ids.extend(received.into_iter().map(|(message_id, _)| message_id));
        }
    }

    pub async fn ack_messages(&self, id: &str, received: &[(String, String)]) {
        let ack_ids: Vec<&String> = received.iter().map(|(_, ack_id)| ack_id).collect();
        self.call_api("POST", &format!("subscriptions/{id}:acknowledge"), json!({ "ackIds": ack_ids })).await;
    }

    pub async fn purge_backlog(&self, id: &str) {
        self.call_api("POST", &format!("subscriptions/{id}:seek"), json!({ "time": "2200-01-01T00:00:00Z" })).await;
    }
}
