//! The Pub/Sub REST API, and pubscope's inspection and reset endpoints.

use std::error::Error;
use std::sync::Arc;

use axum::body::{Body, Bytes};
use axum::extract::{Request, State};
use axum::http::request::Parts;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::{any, post};
use axum::{Extension, Router};
use http_body_util::LengthLimitError;
use pubscope_broker::{AckAction, PulledMessage, Result};
use pubscope_inspection::InspectionRequest;
use pubscope_model::api::{AckRequest, PublishRequest, PublishResponse, PullRequest};
use pubscope_model::route::{ApiMethod, Route};
use pubscope_model::{Code, ErrorBody, Message, ResourceKind, Status, fields};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::api::admin::{QueryParams, create_invalid_body_error, handle_admin_request};
use crate::api::subscriber::{
    ConsumerAddress, build_pull_options, format_consumer_name, get_pull_timeout, settle_ack_ids,
};
use crate::broker_handle::BrokerHandle;
use crate::buffer_budget::BufferCharge;
use crate::calls::{Call, Method, PayloadExcerpts, list_referenced_resources};
use crate::request_limits::{
    MAX_ADMIN_VALUES, MAX_BODY_BYTES, MAX_ID_LIST_VALUES, MAX_PUBLISH_VALUES, check_json_value_count,
};

/// A POST to this path deletes all resources and messages, for use between tests.
pub const RESET_PATH: &str = "/pubscope/reset";

/// JSON pointers to the number and boolean fields that may be sent as strings.
const QUOTABLE_FIELD_PATHS: [&str; 4] =
    ["/maxMessages", "/returnImmediately", "/ackDeadlineSeconds", "/deadLetterPolicy/maxDeliveryAttempts"];
/// An estimate of the JSON size of a delivered message's ids, publish time and keys.
const MESSAGE_OVERHEAD_BYTES: usize = 200;

pub(crate) fn create_router() -> Router<BrokerHandle> {
    Router::new()
        .route("/v1/{*call}", any(handle_api_request))
        .route(pubscope_inspection::INSPECTION_PATH, post(handle_inspection))
        .route(pubscope_inspection::ACTION_PATH, post(handle_inspection))
        .route(RESET_PATH, post(handle_reset))
}

pub fn json_response(body: impl Into<Bytes>) -> Response {
    ([(header::CONTENT_TYPE, "application/json")], body.into()).into_response()
}

pub fn error_response(status: Status) -> Response {
    let code = StatusCode::from_u16(status.code.to_http()).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
    // The extension is for the request log.
    (code, Extension(status.clone()), json_response(encode_json(&ErrorBody::from(status)))).into_response()
}

fn encode_json(value: &impl Serialize) -> Vec<u8> {
    // This fails only for a map whose keys are not strings, and no response has one.
    serde_json::to_vec(value).unwrap_or_default()
}

fn parse_body<'a, T: Deserialize<'a>>(body: &'a [u8]) -> Result<T> {
    serde_json::from_slice(if body.is_empty() { b"{}" } else { body }).map_err(create_invalid_body_error)
}

/// Also accepts snake case keys, and numbers and booleans in quotes. Google does too, and its examples rely on it.
fn parse_body_leniently<T: DeserializeOwned>(body: &[u8]) -> Result<T> {
    let mut body = fields::convert_keys_to_camel_case(Value::Object(parse_body(body)?));
    for parent_path in ["", "/subscription"] {
        for field_path in QUOTABLE_FIELD_PATHS {
            if let Some(field) = body.pointer_mut(parent_path).and_then(|parent| parent.pointer_mut(field_path))
                && let Some(Ok(unquoted)) = field.as_str().map(serde_json::from_str)
            {
                *field = unquoted;
            }
        }
    }
    serde_json::from_value(body).map_err(create_invalid_body_error)
}

fn convert_body_error(error: axum::Error) -> Status {
    for cause in std::iter::successors(Some(&error as &dyn Error), |&cause| cause.source()) {
        if cause.is::<LengthLimitError>() {
            return Status::invalid_argument(format!(
                "Request body exceeds the limit of 16 MiB ({MAX_BODY_BYTES} bytes)."
            ));
        }
        if let Some(status) = cause.downcast_ref::<Status>() {
            return status.clone();
        }
    }
    Status::invalid_argument(format!("Failed to read request body: {error}."))
}

async fn read_body(body: Body) -> Result<Bytes> {
    axum::body::to_bytes(body, MAX_BODY_BYTES).await.map_err(convert_body_error)
}

/// A response body that counts against the response budget until it has been sent.
struct ChargedBody {
    json: Vec<u8>,
    _charge: BufferCharge,
}

impl AsRef<[u8]> for ChargedBody {
    fn as_ref(&self) -> &[u8] {
        &self.json
    }
}

fn charge_response_body(handle: &BrokerHandle, json: Vec<u8>) -> Bytes {
    let charge = handle.get_response_budget().create_charge();
    charge.add_bytes(json.len());
    Bytes::from_owner(ChargedBody { json, _charge: charge })
}

async fn handle_inspection(State(handle): State<BrokerHandle>, request: Request) -> Response {
    let response_json = async {
        let (parts, body) = request.into_parts();
        let body = read_body(body).await?;
        check_json_value_count(&body, MAX_ID_LIST_VALUES)?;
        pubscope_inspection::handle_request(&handle, InspectionRequest::parse(parts.uri.path(), &body)?).await
    };
    response_json.await.map_or_else(error_response, json_response)
}

async fn handle_reset(State(handle): State<BrokerHandle>) -> Response {
    if handle.is_stored() {
        return error_response(Status::failed_precondition("Only a broker started with --in-memory can be reset."));
    }
    handle.lock_call_log().clear();
    let result = handle.commit(|broker, _| {
        broker.reset();
        Ok("{}")
    });
    result.await.map_or_else(error_response, json_response)
}

/// What the call log needs from the body of a request.
#[derive(Default)]
struct BodyDetails {
    references: Vec<(ResourceKind, String)>,
    payloads: Option<PayloadExcerpts>,
    created_schema: Option<String>,
}

async fn handle_api_request(State(handle): State<BrokerHandle>, request: Request) -> Response {
    let (parts, body) = request.into_parts();
    let consumer = format_consumer_name(&parts, ConsumerAddress::Ip);
    let path = parts.uri.path();
    let body = read_body(body).await;
    let Some(route) = Route::parse(parts.method.as_str(), path) else {
        let status = Status::new(Code::NotFound, format!("Pub/Sub has no call {} {path}.", parts.method));
        let call = Call::new(&consumer, Method::Unknown, path.trim_start_matches("/v1/"));
        handle.record_call::<()>(call, &Err(status.clone()));
        return error_response(status);
    };
    let name = route.get_resource_name();
    let mut details = BodyDetails::default();
    let result = match body {
        Ok(body) => dispatch_api_request(&handle, &parts, &route, &name, &consumer, body, &mut details).await,
        Err(status) => Err(status),
    };
    let resource = details.created_schema.as_deref().unwrap_or(name.trim_end_matches('/'));
    let call = Call::new(&consumer, Method::Api(route.method, route.kind), resource);
    handle.record_call(Call { references: &details.references, payloads: details.payloads.as_ref(), ..call }, &result);
    result.map_or_else(error_response, |json| json_response(charge_response_body(&handle, json)))
}

async fn dispatch_api_request(
    handle: &BrokerHandle,
    parts: &Parts,
    route: &Route,
    name: &str,
    consumer: &Arc<str>,
    body: Bytes,
    details: &mut BodyDetails,
) -> Result<Vec<u8>> {
    let max_values = match route.method {
        ApiMethod::Publish => MAX_PUBLISH_VALUES,
        ApiMethod::Acknowledge | ApiMethod::ModifyAckDeadline => MAX_ID_LIST_VALUES,
        _ => MAX_ADMIN_VALUES,
    };
    check_json_value_count(&body, max_values)?;
    match route.method {
        ApiMethod::Publish => {
            let PublishRequest::<Vec<Message>> { messages } = parse_body(&body).inspect_err(|_| {
                details.payloads = Some(PayloadExcerpts::new([&body[..]].into_iter()));
            })?;
            drop(body);
            details.payloads = Some(PayloadExcerpts::new(messages.iter().map(|message| &message.data[..])));
            let message_ids = handle.publish(name, messages, consumer.clone()).await?;
            Ok(encode_json(&PublishResponse { message_ids }))
        }
        ApiMethod::Pull => {
            let request: PullRequest = parse_body_leniently(&body)?;
            let options = build_pull_options(handle, request.max_messages, consumer.clone())?;
            let received = handle.pull(name, &options, get_pull_timeout(request.return_immediately)).await?;
            Ok(encode_pull_response(&received))
        }
        ApiMethod::Acknowledge | ApiMethod::ModifyAckDeadline => {
            let AckRequest::<Vec<String>> { ack_ids, ack_deadline_seconds } = parse_body_leniently(&body)?;
            let action = match route.method {
                ApiMethod::Acknowledge => AckAction::Ack,
                _ => AckAction::from_ack_deadline_seconds(ack_deadline_seconds.unwrap_or(0))?,
            };
            settle_ack_ids(handle, name, &ack_ids, action).await?;
            Ok(b"{}".into())
        }
        _ => {
            let query: QueryParams = serde_urlencoded::from_str(parts.uri.query().unwrap_or_default())
                .map_err(|error| Status::invalid_argument(format!("The query is not valid: {error}.")))?;
            let body = parse_body_leniently(&body)?;
            details.references = list_referenced_resources(&body);
            details.created_schema = query.get_created_schema(route);
            let response = handle_admin_request(handle, route, &query, body).await?;
            Ok(encode_json(&response))
        }
    }
}

/// Written with [`pubscope_model::Message::write_json`], since it carries payloads.
fn encode_pull_response(received: &[PulledMessage]) -> Vec<u8> {
    // Base64 takes 4 bytes for every 3.
    let estimate_bytes = |delivery: &PulledMessage| delivery.message.get_size_bytes() * 4 / 3 + MESSAGE_OVERHEAD_BYTES;
    let mut json = Vec::with_capacity(received.iter().map(estimate_bytes).sum());
    for PulledMessage { ack_id, message, delivery_attempt } in received {
        let prefix = if json.is_empty() { r#"{"receivedMessages":["# } else { "," };
        // The broker's ack ids are digits and dashes, which need no escaping.
        for part in [prefix, r#"{"ackId":""#, ack_id, r#"","message":"#] {
            json.extend(part.as_bytes());
        }
        message.write_json(&mut json);
        if let Some(attempt) = delivery_attempt {
            json.extend(format!(r#","deliveryAttempt":{attempt}"#).as_bytes());
        }
        json.push(b'}');
    }
    json.extend(if received.is_empty() { b"{}" } else { b"]}" });
    json
}
