//! StreamingPull. Messages are leased only when the connection can accept them. When a stream closes, its leases last
//! until their deadlines, since a client may still ack them through another stream or a unary call.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use futures::{FutureExt, Stream, TryStreamExt, stream};
use pubscope_broker::{AckAction, InstanceId, OutstandingCounter, PullOptions, PulledMessage, RejectedAckIds, Result};
use pubscope_model::{Code, SignedDuration, Status, Timestamp, is_default, limits};
use tonic::Streaming;

use super::proto::streaming_pull_response::{
    AcknowledgeConfirmation, ModifyAckDeadlineConfirmation, SubscriptionProperties,
};
use super::proto::{StreamingPullRequest, StreamingPullResponse};
use super::wire::{MAX_RESPONSE_BYTES, ResponseWithMessages};
use crate::api::subscriber::MIN_RESPONSE_BYTES;
use crate::broker_handle::{BrokerHandle, get_current_time};
use crate::calls::{Call, Method};
use crate::grpc_status::to_grpc_status;
use crate::request_log::log_failure;
use crate::waiters::{FlowControl, Waiter};

const PATH: &str = "/google.pubsub.v1.Subscriber/StreamingPull";
/// An idle stream pulls at this interval, so that it stays listed as a consumer and the subscription does not expire.
const IDLE_PULL_INTERVAL: Duration = Duration::from_secs(20);
/// An open stream updates its last-seen time in the call log at most this often.
const ACTIVITY_INTERVAL: SignedDuration = SignedDuration::from_seconds(1);

struct StreamingPullSession {
    handle: BrokerHandle,
    requests: Streaming<StreamingPullRequest>,
    subscription: String,
    subscription_id: InstanceId,
    waiter: Arc<Waiter>,
    consumer: Arc<str>,
    ack_deadline: SignedDuration,
    flow_control: FlowControl,
    /// The first request, until its acks have been handled.
    first_request: Option<StreamingPullRequest>,
    properties: SubscriptionProperties,
    last_activity_time: Timestamp,
}

pub(super) fn open_stream(
    handle: BrokerHandle,
    mut requests: Streaming<StreamingPullRequest>,
    consumer: Arc<str>,
) -> impl Stream<Item = std::result::Result<ResponseWithMessages<StreamingPullResponse>, tonic::Status>> + use<> {
    let start_session = async move {
        let Ok(Some(first_request)) = requests.message().await else {
            return Err(Status::invalid_argument("The stream had no request."));
        };
        let subscription = first_request.subscription.clone();
        let result = StreamingPullSession::new(handle.clone(), requests, first_request, consumer.clone());
        handle.record_call(Call::new(&consumer, Method::StreamingPull, &subscription), &result);
        Ok(stream::try_unfold(result?, async |mut session| {
            let response = session.get_next_response().await?;
            Ok::<_, Status>(response.map(|response| (response, session)))
        }))
    };
    let responses = stream::once(start_session).try_flatten();
    // The request log sees only the response headers, which are sent before any of these errors.
    responses.inspect_err(|status| log_failure("POST", PATH, status)).map_err(to_grpc_status)
}

fn parse_stream_deadline(seconds: i32) -> Result<SignedDuration> {
    let range = limits::ACK_DEADLINE_SECONDS;
    if !range.contains(&seconds) {
        return Err(Status::invalid_argument(format!(
            "stream_ack_deadline_seconds ({seconds}) must be {} to {}.",
            range.start(),
            range.end()
        )));
    }
    Ok(SignedDuration::from_seconds(seconds.into()))
}

/// A `limit` of zero or less means no limit.
fn parse_limit(limit: i64) -> usize {
    usize::try_from(limit).ok().filter(|limit| *limit > 0).unwrap_or(usize::MAX)
}

impl StreamingPullSession {
    fn new(
        handle: BrokerHandle,
        requests: Streaming<StreamingPullRequest>,
        first_request: StreamingPullRequest,
        consumer: Arc<str>,
    ) -> Result<Self> {
        let subscription_id = handle
            .with_broker(|broker, _| broker.get_pull_subscription(&first_request.subscription).map(|(id, _)| id))?;
        let ack_deadline = parse_stream_deadline(first_request.stream_ack_deadline_seconds)?;
        let flow_control = FlowControl {
            outstanding: OutstandingCounter::default(),
            max_messages: parse_limit(first_request.max_outstanding_messages),
            max_bytes: parse_limit(first_request.max_outstanding_bytes),
        };
        handle.register_stream(subscription_id, consumer.clone());
        Ok(Self {
            waiter: Arc::new(Waiter::with_flow_control(flow_control.clone())),
            subscription: first_request.subscription.clone(),
            consumer,
            ack_deadline,
            flow_control,
            first_request: Some(first_request),
            properties: SubscriptionProperties::default(),
            last_activity_time: get_current_time(),
            handle,
            requests,
            subscription_id,
        })
    }

    /// Returns `None` when the request stream has ended or failed.
    async fn get_next_response(&mut self) -> Result<Option<ResponseWithMessages<StreamingPullResponse>>> {
        let mut request = self.first_request.take();
        loop {
            // Pending acks are read before more messages are leased. Otherwise a large backlog would starve them.
            if request.is_none() {
                match self.requests.message().now_or_never() {
                    Some(Ok(Some(next_request))) => request = Some(next_request),
                    Some(_) => return Ok(None),
                    None => {}
                }
            }
            let confirmations = match request.take() {
                Some(request) => self.handle_request(request).await?,
                None => None,
            };
            let received = self.lease_messages()?;
            self.record_activity();
            if confirmations.is_some() || !received.is_empty() {
                let subscription_properties = Some(self.properties);
                let other_fields =
                    StreamingPullResponse { subscription_properties, ..confirmations.unwrap_or_default() };
                return Ok(Some(ResponseWithMessages { received, other_fields }));
            }
            tokio::select! {
                result = self.requests.message() => match result {
                    Ok(Some(next_request)) => request = Some(next_request),
                    _ => return Ok(None),
                },
                _ = tokio::time::timeout(IDLE_PULL_INTERVAL, self.waiter.wait_until_woken()) => {}
            }
        }
    }

    fn record_activity(&mut self) {
        let now = get_current_time();
        if now - self.last_activity_time >= ACTIVITY_INTERVAL {
            self.last_activity_time = now;
            let call = Call::new(&self.consumer, Method::StreamingPull, &self.subscription);
            self.handle.lock_call_log().record_stream_activity(call, now);
        }
    }

    fn lease_messages(&mut self) -> Result<Vec<PulledMessage>> {
        let buffer_bytes = self.handle.get_stream_buffer_bytes().clamp(MIN_RESPONSE_BYTES, MAX_RESPONSE_BYTES);
        let options = PullOptions {
            max_bytes: self.flow_control.get_available_bytes().min(buffer_bytes),
            ack_deadline: Some(self.ack_deadline),
            outstanding: Some(self.flow_control.outstanding.clone()),
            ..PullOptions::new(self.flow_control.get_available_messages(), self.consumer.clone())
        };
        self.handle.pull_by_name(&self.subscription, &options, &self.waiter, |id, config| {
            if id != self.subscription_id {
                return Err(Status::new(Code::Unavailable, "The subscription was recreated. Open a new stream."));
            }
            self.properties = SubscriptionProperties {
                exactly_once_delivery_enabled: config.enable_exactly_once_delivery,
                message_ordering_enabled: config.enable_message_ordering,
            };
            Ok(())
        })
    }

    /// Returns the response that `request` requires, if any.
    async fn handle_request(&mut self, request: StreamingPullRequest) -> Result<Option<StreamingPullResponse>> {
        if request == StreamingPullRequest::default() {
            // A keep-alive. Newer clients reconnect unless they receive a response.
            return Ok(Some(StreamingPullResponse::default()));
        }
        let ack_id_count = request.modify_deadline_ack_ids.len();
        let deadline_count = request.modify_deadline_seconds.len();
        if ack_id_count != deadline_count {
            return Err(Status::invalid_argument(format!(
                "modify_deadline_ack_ids ({ack_id_count}) and modify_deadline_seconds ({deadline_count}) differ in \
                 length."
            )));
        }
        if request.stream_ack_deadline_seconds != 0 {
            self.ack_deadline = parse_stream_deadline(request.stream_ack_deadline_seconds)?;
        }
        let ack_confirmation = self.acknowledge_messages(request.ack_ids).await?;
        let deadline_confirmation =
            self.modify_ack_deadlines(request.modify_deadline_ack_ids, request.modify_deadline_seconds).await?;
        let response = StreamingPullResponse {
            acknowledge_confirmation: (!is_default(&ack_confirmation)).then_some(ack_confirmation),
            modify_ack_deadline_confirmation: (!is_default(&deadline_confirmation)).then_some(deadline_confirmation),
            ..StreamingPullResponse::default()
        };
        let needs_response = self.properties.exactly_once_delivery_enabled && !is_default(&response);
        Ok(needs_response.then_some(response))
    }

    async fn acknowledge_messages(&mut self, ack_ids: Vec<String>) -> Result<AcknowledgeConfirmation> {
        let (accepted, rejected) = self.settle_messages(ack_ids, AckAction::Ack).await?;
        Ok(AcknowledgeConfirmation {
            ack_ids: accepted,
            invalid_ack_ids: rejected.stale,
            unordered_ack_ids: rejected.unordered,
            ..AcknowledgeConfirmation::default()
        })
    }

    /// `deadline_seconds` has one element for each of `ack_ids`.
    async fn modify_ack_deadlines(
        &mut self,
        ack_ids: Vec<String>,
        deadline_seconds: Vec<i32>,
    ) -> Result<ModifyAckDeadlineConfirmation> {
        let mut ack_ids_by_deadline = BTreeMap::<i32, Vec<String>>::new();
        for (seconds, ack_id) in deadline_seconds.into_iter().zip(ack_ids) {
            ack_ids_by_deadline.entry(seconds).or_default().push(ack_id);
        }
        let mut confirmation = ModifyAckDeadlineConfirmation::default();
        for (seconds, ack_ids) in ack_ids_by_deadline {
            let (accepted, rejected) =
                self.settle_messages(ack_ids, AckAction::from_ack_deadline_seconds(seconds)?).await?;
            confirmation.ack_ids.extend(accepted);
            confirmation.invalid_ack_ids.extend(rejected.stale);
        }
        Ok(confirmation)
    }

    /// Returns the ack ids that were accepted, and those that were rejected.
    async fn settle_messages(
        &mut self,
        mut ack_ids: Vec<String>,
        action: AckAction,
    ) -> Result<(Vec<String>, RejectedAckIds)> {
        if ack_ids.is_empty() {
            return Ok((ack_ids, RejectedAckIds::default()));
        }
        let rejected = self.handle.settle(&self.subscription, &ack_ids, action).await?;
        let rejected_ids: HashSet<&String> = rejected.stale.iter().chain(&rejected.unordered).collect();
        ack_ids.retain(|ack_id| !rejected_ids.contains(ack_id));
        Ok((ack_ids, rejected))
    }
}

impl Drop for StreamingPullSession {
    fn drop(&mut self) {
        self.handle.unregister_stream(self.subscription_id, self.consumer.clone());
    }
}
