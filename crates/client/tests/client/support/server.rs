//! A `Transport` that serves Pub/Sub and Cloud Storage in process, records requests and injects faults.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::{Arc, Mutex};

use pubscope_client::runtime::{Task, lock, now, sleep};
use pubscope_client::transport::{Failure, Reply, Request, Transport};
use pubscope_client::{Bytes, Client, Code, Message, SignedDuration, Subscription, Timestamp, Topic};
use pubscope_model::route::{self, Route};
use pubscope_model::{ErrorBody, Status};
use serde_json::Value;

use super::broker::RestBroker;
use super::{PROJECT, Recorder, SUBSCRIPTION, TOPIC};

/// Never connected to, since the transport handles every request.
const ENDPOINT: &str = "http://127.0.0.1:1";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operation {
    Publish,
    WaitingPull,
    ImmediatePull,
    Ack,
    Nack,
    Extend,
    Upload,
    Download,
    Get,
    Other,
}

#[derive(Clone, Debug)]
pub struct RecordedRequest {
    pub operation: Operation,
    pub path: String,
    pub headers: Vec<(String, String)>,
    /// `Null` if the body is not JSON.
    pub body: Value,
    pub time: Timestamp,
}

impl RecordedRequest {
    pub fn new(request: &Request) -> Self {
        let path = request.url.split_once("/v1/").map_or("/".into(), |(_, rest)| format!("/v1/{rest}"));
        let body: Value = serde_json::from_slice(&request.body).unwrap_or_default();
        let operation = match path.rsplit_once(':').map(|(_, verb)| verb) {
            _ if path.contains("uploadType=") => Operation::Upload,
            _ if path.contains("alt=media") => Operation::Download,
            Some("publish") => Operation::Publish,
            Some("pull") if body["returnImmediately"] == true => Operation::ImmediatePull,
            Some("pull") => Operation::WaitingPull,
            Some("acknowledge") => Operation::Ack,
            Some("modifyAckDeadline") if body["ackDeadlineSeconds"] == 0 => Operation::Nack,
            Some("modifyAckDeadline") => Operation::Extend,
            _ if request.method == "GET" => Operation::Get,
            _ => Operation::Other,
        };
        Self { operation, path, headers: request.headers.to_vec(), body, time: now() }
    }
}

#[derive(Clone, Debug)]
pub enum Fault {
    /// The connection is refused, so the server does not see the request.
    Refuse,
    /// The request is lost, and no response ever comes.
    Hang,
    /// The server responds with this error and does nothing.
    Fail(Code),
    /// The server responds with this status and body, and does nothing.
    Respond(u16, &'static str),
    /// The server handles the request, and then the connection breaks.
    DropResponse,
    /// The server handles the request after a delay, even if the client has cancelled it by then.
    DelayRequest(SignedDuration),
    DelayResponse(SignedDuration),
}

type FaultInjector = Box<dyn FnMut(&RecordedRequest) -> Option<Fault> + Send>;

#[derive(Clone, Default)]
pub struct Server {
    broker: Arc<RestBroker>,
    /// Cloud Storage objects by name.
    pub objects: Arc<Mutex<HashMap<String, Bytes>>>,
    requests: Recorder<RecordedRequest>,
    fault_injector: Arc<Mutex<Option<FaultInjector>>>,
}

impl Server {
    /// Returns a server with the topic [`TOPIC`], the subscription `config`, and `messages` in its backlog.
    pub async fn start(config: Subscription, messages: &[Message]) -> Self {
        let server = Self::default();
        let client = server.connect_directly();
        client.create_topic(Topic::new(TOPIC)).await.unwrap();
        client.create_subscription(config).await.unwrap();
        client.publish(TOPIC, messages).await.unwrap();
        server
    }

    pub fn connect(&self) -> Client {
        Client::new(ENDPOINT, PROJECT).with_transport(self.clone())
    }

    /// Returns a client whose requests are neither recorded nor subject to faults.
    pub fn connect_directly(&self) -> Client {
        Self { broker: self.broker.clone(), objects: self.objects.clone(), ..Self::default() }.connect()
    }

    pub fn inject_faults(&self, injector: impl FnMut(&RecordedRequest) -> Option<Fault> + Send + 'static) {
        *lock(&self.fault_injector) = Some(Box::new(injector));
    }

    /// Applies `fault` to every request for the next `seconds`.
    pub fn start_outage(&self, seconds: i64, fault: Fault) {
        let end_time = now() + SignedDuration::from_seconds(seconds);
        self.inject_faults(move |request| (request.time < end_time).then(|| fault.clone()));
    }

    /// Applies `fault` to every request of one `operation`.
    pub fn fail_operation(&self, operation: Operation, fault: Fault) {
        self.inject_faults(move |request| (request.operation == operation).then(|| fault.clone()));
    }

    pub fn get_requests(&self, operation: Operation) -> Vec<RecordedRequest> {
        self.requests.to_vec().into_iter().filter(|request| request.operation == operation).collect()
    }

    /// Waits for every lease to expire, and returns the payloads that [`SUBSCRIPTION`] still has.
    pub async fn read_backlog(&self) -> Vec<String> {
        sleep(SignedDuration::from_seconds(601)).await;
        let messages = self.connect_directly().pull_immediately(SUBSCRIPTION, 1_000).await.unwrap();
        messages.iter().map(|received| String::from_utf8_lossy(&received.message.data).into()).collect()
    }

    async fn handle_request(self, method: String, request: RecordedRequest, body: Bytes) -> Reply {
        let (path, query) = request.path.split_once('?').unwrap_or((&request.path, ""));
        if let Operation::Upload | Operation::Download = request.operation {
            return self.handle_storage_request(request.operation, path, query, body);
        }
        let Some(route) = Route::parse(&method, path) else { return create_text_response(404, "Not Found") };
        match self.broker.handle_request(&route, request.body).await {
            Ok(json) => Reply { status: 200, body: json.to_string().into() },
            Err(status) => create_error_response(status),
        }
    }

    /// Behaves as Cloud Storage does for a caller without `storage.objects.delete`.
    fn handle_storage_request(&self, operation: Operation, path: &str, query: &str, body: Bytes) -> Reply {
        let objects = &mut *lock(&self.objects);
        if operation == Operation::Download {
            return match objects.get(&route::percent_decode(path.rsplit('/').next().unwrap())) {
                Some(payload) => Reply { status: 200, body: payload.clone() },
                None => create_text_response(404, "No such object"),
            };
        }
        let name =
            route::percent_decode(query.split('&').find_map(|parameter| parameter.strip_prefix("name=")).unwrap());
        if let Entry::Vacant(entry) = objects.entry(name) {
            entry.insert(body);
            return create_text_response(200, "{}");
        }
        match query.contains("ifGenerationMatch=0") {
            true => create_text_response(412, "Precondition Failed"),
            false => create_text_response(403, "The caller lacks storage.objects.delete"),
        }
    }
}

fn create_text_response(status: u16, text: &'static str) -> Reply {
    Reply { status, body: text.into() }
}

fn create_error_response(status: Status) -> Reply {
    Reply { status: status.code.to_http(), body: serde_json::to_vec(&ErrorBody::from(status)).unwrap().into() }
}

impl Transport for Server {
    fn send<'a>(&'a self, request: Request<'a>) -> Task<'a, Result<Reply, Failure>> {
        let recorded = RecordedRequest::new(&request);
        self.requests.push(recorded.clone());
        let fault = lock(&self.fault_injector).as_mut().and_then(|injector| injector(&recorded));
        let response = self.clone().handle_request(request.method.into(), recorded, request.body);
        Box::pin(async move {
            // Each request takes some time, so that a loop of requests advances the paused clock.
            sleep(SignedDuration::from_millis(1)).await;
            match fault {
                None => Ok(response.await),
                Some(Fault::Refuse) => Err(Failure("connection refused".into())),
                Some(Fault::Hang) => std::future::pending().await,
                Some(Fault::Fail(code)) => Ok(create_error_response(Status::new(code, "Injected failure."))),
                Some(Fault::Respond(status, text)) => Ok(create_text_response(status, text)),
                Some(Fault::DropResponse) => {
                    response.await;
                    Err(Failure("connection reset".into()))
                }
                Some(Fault::DelayRequest(delay)) => {
                    let task = tokio::spawn(async move {
                        sleep(delay).await;
                        response.await
                    });
                    Ok(task.await.unwrap())
                }
                Some(Fault::DelayResponse(delay)) => {
                    let response = response.await;
                    sleep(delay).await;
                    Ok(response)
                }
            }
        })
    }
}
