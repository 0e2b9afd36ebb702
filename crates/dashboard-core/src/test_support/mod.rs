//! The embedded broker behind an in-process transport, on tokio's paused clock. It also stands in for Google Cloud.

mod inspection;

use std::rc::Rc;
use std::sync::{Arc, Mutex, MutexGuard};

use futures::FutureExt;
use pubscope_broker::{AckAction, Broker, PageRequest, PullOptions};
use pubscope_client::Client;
use pubscope_client::runtime::{Task, lock, now, sleep};
use pubscope_client::transport::{Failure, Reply, Request, Transport};
use pubscope_inspection::{Backend, RecordRedriveRequest, ServerInfo};
use pubscope_model::api::{AckRequest, PublishRequest, PullRequest};
use pubscope_model::route::{self, ApiMethod, Route};
use pubscope_model::{ErrorBody, Message, ResourceKind, SignedDuration, Status, Subscription, Topic};
use pubscope_remote::google::GoogleCloudBackend;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::actions::SubscriptionController;
use crate::session::{Session, create_local_handler};

pub(crate) const PROJECT: &str = "shop";
pub(crate) const TOPIC: &str = "projects/shop/topics/orders";
pub(crate) const SUBSCRIPTION: &str = "projects/shop/subscriptions/workers";
/// Never connected to, since the transport handles every request.
const ENDPOINT: &str = "http://127.0.0.1:1";
const LATENCY: SignedDuration = SignedDuration::from_millis(1);
const BLOCKING_PULL_TIMEOUT: SignedDuration = SignedDuration::from_seconds(5);
const ONE_PAGE: PageRequest = PageRequest { size: 1_000, token: "" };

#[derive(Clone, Debug)]
pub(crate) struct RecordedRequest {
    /// `None` for a request to another API than Pub/Sub.
    pub route: Option<Route>,
    /// The path and the query, percent-decoded.
    pub target: String,
    pub body: Value,
}

impl RecordedRequest {
    pub(crate) fn is_call(&self, call: ApiMethod) -> bool {
        self.route.as_ref().is_some_and(|route| route.method == call)
    }
}

/// Returns a response to send in place of the broker's.
type Interceptor = Box<dyn FnMut(&RecordedRequest) -> Option<Result<Value, Status>> + Send>;

#[derive(Clone, Default)]
pub(crate) struct TestServer {
    broker: Arc<Mutex<Broker>>,
    requests: Arc<Mutex<Vec<RecordedRequest>>>,
    interceptor: Arc<Mutex<Option<Interceptor>>>,
    pub recorded_redrives: Arc<Mutex<Vec<RecordRedriveRequest>>>,
    /// How far the server's clock is ahead of the page's.
    pub clock_offset: SignedDuration,
}

fn parse_body<T: DeserializeOwned>(body: &Value) -> T {
    serde_json::from_str(&body.to_string()).unwrap()
}

impl TestServer {
    /// Also creates the topics that `configs` name.
    pub(crate) fn with_subscriptions(configs: &[&Subscription]) -> Self {
        let server = Self::default();
        for config in configs {
            for topic in config.get_dead_letter_topic().into_iter().chain([config.topic.as_str()]) {
                let _ = server.get_broker().create_topic(Topic::new(topic));
            }
            server.get_broker().create_subscription((*config).clone(), now()).unwrap();
        }
        server
    }

    pub(crate) fn get_broker(&self) -> MutexGuard<'_, Broker> {
        let mut broker = lock(&self.broker);
        broker.advance_time(now() + self.clock_offset);
        broker
    }

    pub(crate) fn intercept(
        &self,
        interceptor: impl FnMut(&RecordedRequest) -> Option<Result<Value, Status>> + Send + 'static,
    ) {
        *lock(&self.interceptor) = Some(Box::new(interceptor));
    }

    pub(crate) fn get_requests(&self) -> Vec<RecordedRequest> {
        lock(&self.requests).clone()
    }

    pub(crate) fn count_calls(&self, call: ApiMethod) -> usize {
        lock(&self.requests).iter().filter(|request| request.is_call(call)).count()
    }

    pub(crate) fn publish(&self, topic: &str, messages: impl IntoIterator<Item = Message>) {
        for message in messages {
            self.get_broker().publish(topic, vec![message], now() + self.clock_offset).unwrap();
        }
    }

    /// Returns the ack ids.
    pub(crate) fn pull(&self, subscription: &str, max_messages: usize) -> Vec<String> {
        let broker = &mut *self.get_broker();
        let id = broker.get_subscription_id(subscription).unwrap();
        let received = broker.pull(id, &PullOptions::new(max_messages, "worker".into()), now() + self.clock_offset);
        received.into_iter().map(|received| received.ack_id).collect()
    }

    pub(crate) fn settle(&self, subscription: &str, ack_ids: &[String], action: AckAction) {
        if !ack_ids.is_empty() {
            self.get_broker().apply_ack_action(subscription, ack_ids, action, now() + self.clock_offset).unwrap();
        }
    }

    pub(crate) fn nack(&self, subscription: &str, ack_ids: &[String]) {
        self.settle(subscription, ack_ids, AckAction::from_ack_deadline_seconds(0).unwrap());
    }

    /// The unacked messages, oldest first.
    pub(crate) fn get_backlog(&self, subscription: &str) -> Vec<Message> {
        let mut messages = Vec::new();
        let mut cursor = None;
        loop {
            let page = self.get_broker().browse_backlog(subscription, cursor).unwrap();
            messages.extend(page.messages.into_iter().map(|peeked| Message::clone(&peeked.message)));
            cursor = page.next_cursor;
            if cursor.is_none() {
                return messages;
            }
        }
    }

    pub(crate) fn connect(&self) -> Client {
        Client::new(ENDPOINT, PROJECT).with_transport(self.clone())
    }

    pub(crate) fn create_google_backend(&self) -> GoogleCloudBackend {
        GoogleCloudBackend::new(&self.connect(), ENDPOINT, ENDPOINT, false)
    }

    pub(crate) fn open_session(&self, backend: Backend) -> Session {
        let server_info = ServerInfo {
            backend,
            address: String::new(),
            projects: Vec::new(),
            is_read_only: false,
            is_served_by_binary: true,
        };
        let handler = match backend {
            Backend::Embedded => create_local_handler(self.clone()),
            _ => create_local_handler(self.create_google_backend()),
        };
        let delayed_handler = move |request| {
            let handler = handler.clone();
            async move {
                sleep(LATENCY).await;
                handler(request).await
            }
            .boxed_local()
        };
        Session::new(&self.connect(), server_info, Rc::new(delayed_handler))
    }

    pub(crate) fn open_controller(&self, backend: Backend, subscription: &str) -> SubscriptionController {
        let session = self.open_session(backend);
        SubscriptionController {
            session,
            subscription: subscription.into(),
            table: Rc::default(),
            on_change: Box::new(|| ()),
        }
    }

    async fn handle_pull(&self, subscription: &str, request: PullRequest) -> Result<Value, Status> {
        let deadline = now() + if request.return_immediately { SignedDuration::ZERO } else { BLOCKING_PULL_TIMEOUT };
        loop {
            let received = {
                let broker = &mut *self.get_broker();
                let (id, _) = broker.get_pull_subscription(subscription)?;
                broker.pull(
                    id,
                    &PullOptions::new(request.max_messages as usize, "page".into()),
                    now() + self.clock_offset,
                )
            };
            if !received.is_empty() || now() >= deadline {
                return Ok(json!({ "receivedMessages": received }));
            }
            sleep(SignedDuration::from_millis(50)).await;
        }
    }

    fn handle_call(&self, route: &Route, body: &Value) -> Result<Value, Status> {
        let name = route.get_resource_name();
        let server_time = now() + self.clock_offset;
        let broker = &mut *self.get_broker();
        Ok(match (route.method, route.kind) {
            (ApiMethod::Create, ResourceKind::Subscription) => {
                json!(broker.create_subscription(parse_body(body), server_time)?)
            }
            (ApiMethod::Create, ResourceKind::Snapshot) => {
                json!(broker.create_snapshot(&name, parse_body(body), server_time)?)
            }
            (ApiMethod::Get, ResourceKind::Topic) => json!(broker.get_topic(&name)?),
            (ApiMethod::Get, ResourceKind::Subscription) => json!(broker.get_subscription(&name)?),
            (ApiMethod::List, ResourceKind::Topic) => json!({ "topics": broker.list_topics(PROJECT, ONE_PAGE).0 }),
            (ApiMethod::List, ResourceKind::Subscription) => {
                json!({ "subscriptions": broker.list_subscriptions(PROJECT, ONE_PAGE).0 })
            }
            (ApiMethod::List, ResourceKind::Snapshot) => {
                json!({ "snapshots": broker.list_snapshots(PROJECT, ONE_PAGE).0 })
            }
            (ApiMethod::List, ResourceKind::Schema) | (ApiMethod::GetIamPolicy, _) => json!({}),
            (ApiMethod::ListAttached(kind), _) => {
                json!({ "subscriptions": broker.list_attached_resources(&name, kind, ONE_PAGE)?.0 })
            }
            (ApiMethod::Delete, ResourceKind::Subscription) => broker.delete_subscription(&name).map(|()| json!({}))?,
            (ApiMethod::Delete, ResourceKind::Snapshot) => broker.delete_snapshot(&name).map(|()| json!({}))?,
            (ApiMethod::Seek, _) => broker.seek(&name, &parse_body(body), server_time).map(|()| json!({}))?,
            (ApiMethod::Publish, _) => {
                let request: PublishRequest = parse_body(body);
                json!({ "messageIds": broker.publish(&name, request.messages, server_time)? })
            }
            (ApiMethod::Acknowledge | ApiMethod::ModifyAckDeadline, _) => {
                let request: AckRequest = parse_body(body);
                let action = match route.method {
                    ApiMethod::Acknowledge => AckAction::Ack,
                    _ => AckAction::from_ack_deadline_seconds(request.ack_deadline_seconds.unwrap_or(0))?,
                };
                broker.apply_ack_action(&name, &request.ack_ids, action, server_time).map(|_| json!({}))?
            }
            _ => panic!("the test server does not implement {route:?}"),
        })
    }

    async fn handle_request(&self, request: RecordedRequest) -> Result<Value, Status> {
        lock(&self.requests).push(request.clone());
        sleep(LATENCY).await;
        let intercepted = lock(&self.interceptor).as_mut().and_then(|interceptor| interceptor(&request));
        match (intercepted, &request.route) {
            (Some(response), _) => response,
            (None, Some(route)) if route.method == ApiMethod::Pull => {
                self.handle_pull(&route.get_resource_name(), parse_body(&request.body)).await
            }
            (None, Some(route)) => self.handle_call(route, &request.body),
            (None, None) => Ok(json!({})),
        }
    }
}

impl Transport for TestServer {
    fn send<'a>(&'a self, request: Request<'a>) -> Task<'a, Result<Reply, Failure>> {
        let target = request.url.trim_start_matches(ENDPOINT);
        let path = target.split('?').next().unwrap();
        let recorded = RecordedRequest {
            route: Route::parse(request.method, path),
            target: route::percent_decode(target),
            body: serde_json::from_slice(&request.body).unwrap_or_default(),
        };
        Box::pin(async move {
            let (status, body) = match self.handle_request(recorded).await {
                Ok(body) => (200, body),
                Err(status) => (status.code.to_http(), json!(ErrorBody::from(status))),
            };
            Ok(Reply { status, body: body.to_string().into() })
        })
    }

    fn get_clock_offset(&self) -> SignedDuration {
        self.clock_offset
    }
}

pub(crate) fn create_config() -> Subscription {
    Subscription::new(SUBSCRIPTION, TOPIC)
}

/// Their payloads are "0", "1" and so on.
pub(crate) fn create_messages(count: usize) -> impl Iterator<Item = Message> {
    (0..count).map(|index| Message::new(index.to_string()))
}

pub(crate) fn get_payloads(messages: &[Message]) -> Vec<String> {
    messages.iter().map(|message| str::from_utf8(&message.data).unwrap().into()).collect()
}

pub(crate) async fn sleep_seconds(seconds: i64) {
    sleep(SignedDuration::from_seconds(seconds)).await;
}
