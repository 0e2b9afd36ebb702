//! The REST calls that the tests need, mapped to the broker's state machine. No other test file uses its API.

use std::pin::pin;
use std::sync::Mutex;

use pubscope_broker::{AckAction, Broker, PageRequest, PullOptions};
use pubscope_client::runtime::{lock, now, with_timeout};
use pubscope_model::api::{AckRequest, PublishRequest, PullRequest, SeekTarget};
use pubscope_model::route::{ApiMethod, Route};
use pubscope_model::{Message, ResourceKind, SignedDuration, Status, Subscription, Topic};
use serde_json::{Value, from_value, json};
use tokio::sync::Notify;

/// How long an idle pull is held, as on Google Cloud.
const PULL_TIMEOUT: SignedDuration = SignedDuration::from_seconds(20);
/// An attribute added to each pulled message, so that a handler can tell deliveries of one message apart.
pub const ACK_ID_ATTRIBUTE: &str = "ack-id";

#[derive(Default)]
pub struct RestBroker {
    broker: Mutex<Broker>,
    changed: Notify,
}

impl RestBroker {
    pub async fn handle_request(&self, route: &Route, body: Value) -> Result<Value, Status> {
        let response = match route.method {
            ApiMethod::Pull => self.pull_messages(&route.get_resource_name(), from_value(body).unwrap()).await,
            _ => self.handle_immediate_request(route, body),
        };
        self.changed.notify_waiters();
        response
    }

    fn handle_immediate_request(&self, route: &Route, body: Value) -> Result<Value, Status> {
        let name = route.get_resource_name();
        let broker = &mut *lock(&self.broker);
        broker.advance_time(now());
        Ok(match (route.method, route.kind) {
            (ApiMethod::Create, ResourceKind::Topic) => json!(broker.create_topic(from_value::<Topic>(body).unwrap())?),
            (ApiMethod::Create, _) => {
                json!(broker.create_subscription(from_value::<Subscription>(body).unwrap(), now())?)
            }
            (ApiMethod::Get, ResourceKind::Topic) => json!(broker.get_topic(&name)?),
            (ApiMethod::Get, _) => json!(broker.get_subscription(&name)?),
            (ApiMethod::ListAttached(kind), _) => {
                let (names, _) = broker.list_attached_resources(&name, kind, PageRequest { size: 1_000, token: "" })?;
                json!({ "subscriptions": names })
            }
            (ApiMethod::Delete, ResourceKind::Topic) => broker.delete_topic(&name).map(|()| json!({}))?,
            (ApiMethod::Delete, _) => broker.delete_subscription(&name).map(|()| json!({}))?,
            (ApiMethod::Seek, _) => {
                broker.seek(&name, &from_value::<SeekTarget>(body).unwrap(), now()).map(|()| json!({}))?
            }
            (ApiMethod::Publish, _) => {
                let request: PublishRequest = serde_json::from_str(&body.to_string()).unwrap();
                json!({ "messageIds": broker.publish(&name, request.messages, now())? })
            }
            (ApiMethod::Acknowledge | ApiMethod::ModifyAckDeadline, _) => {
                let request: AckRequest = from_value(body).unwrap();
                let action = match route.method {
                    ApiMethod::Acknowledge => AckAction::Ack,
                    _ => AckAction::from_ack_deadline_seconds(request.ack_deadline_seconds.unwrap_or(0))?,
                };
                let rejected = broker.apply_ack_action(&name, &request.ack_ids, action, now())?;
                if rejected != Default::default() {
                    return Err(Status::from_rejected_ack_ids(rejected.stale, rejected.unordered));
                }
                json!({})
            }
            _ => panic!("the test broker does not implement {route:?}"),
        })
    }

    async fn pull_messages(&self, subscription: &str, request: PullRequest) -> Result<Value, Status> {
        let deadline = now() + if request.return_immediately { SignedDuration::ZERO } else { PULL_TIMEOUT };
        loop {
            let changed = pin!(self.changed.notified());
            let wake_time = {
                let broker = &mut *lock(&self.broker);
                broker.advance_time(now());
                let id = broker.get_pull_subscription(subscription)?.0;
                let leased = broker.pull(id, &PullOptions::new(request.max_messages as usize, "test".into()), now());
                if !leased.is_empty() || now() >= deadline {
                    let messages = leased.into_iter().map(|received| {
                        let message = Message::clone(&received.message);
                        json!({
                            "ackId": received.ack_id,
                            "message": message.with_attribute(ACK_ID_ATTRIBUTE, &received.ack_id),
                            "deliveryAttempt": received.delivery_attempt,
                        })
                    });
                    return Ok(json!({ "receivedMessages": messages.collect::<Vec<_>>() }));
                }
                broker.get_next_deadline().map_or(deadline, |broker_deadline| broker_deadline.min(deadline))
            };
            with_timeout(wake_time - now(), changed).await;
        }
    }
}
