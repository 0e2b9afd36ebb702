//! The Pub/Sub gRPC API. Publish, pull and ack call the broker directly. Admin methods are converted to JSON for
//! [`crate::api::admin`].

mod admin;
mod convert;
mod handler;
mod json;
mod messages;
mod shapes;
mod streaming;
mod wire;

use axum::Router;
use axum::extract::{Request, State};
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use googleapis_tonic_google_pubsub_v1::google::pubsub::v1 as proto;
use pubscope_model::{Code, Status};

use self::handler::{create_handler, get_method_name, serve_unary};
use crate::api::subscriber::{ConsumerAddress, format_consumer_name};
use crate::broker_handle::BrokerHandle;
use crate::grpc_status::grpc_error_response;

const SERVICES: [&str; 4] = [
    "google.pubsub.v1.Publisher",
    "google.pubsub.v1.Subscriber",
    "google.pubsub.v1.SchemaService",
    "google.iam.v1.IAMPolicy",
];
const READ_ONLY_METHOD_PREFIXES: [&str; 4] = ["Get", "List", "Validate", "Test"];

pub(crate) fn create_router() -> Router<BrokerHandle> {
    let mut router = Router::new();
    for service in SERVICES {
        router = router.route(&format!("/{service}/{{method}}"), post(handle_request));
    }
    router
}

/// Returns whether the gRPC method at `path` changes no resource and no message.
pub fn grpc_only_reads(path: &str) -> bool {
    READ_ONLY_METHOD_PREFIXES.iter().any(|prefix| get_method_name(path).starts_with(prefix))
}

async fn handle_request(State(handle): State<BrokerHandle>, request: Request) -> Response {
    let handle = &handle;
    let (parts, body) = request.into_parts();
    let uri = parts.uri.clone();
    let consumer = format_consumer_name(&parts, ConsumerAddress::IpAndPort);
    let request = Request::from_parts(parts, body);
    match get_method_name(uri.path()) {
        "Publish" => serve_unary(request, |decoded| messages::publish(handle, decoded, &consumer)).await,
        "Pull" => serve_unary(request, |decoded| messages::pull(handle, decoded, consumer.clone())).await,
        "Acknowledge" => serve_unary(request, |decoded| messages::acknowledge(handle, decoded, &consumer)).await,
        "ModifyAckDeadline" => {
            serve_unary(request, |decoded| messages::modify_ack_deadline(handle, decoded, &consumer)).await
        }
        "StreamingPull" => {
            let service = tower::service_fn(|requests: tonic::Request<_>| {
                let responses = streaming::open_stream(handle.clone(), requests.into_inner(), consumer.clone());
                async { Ok(tonic::Response::new(responses)) }
            });
            create_handler(uri.path()).streaming(service, request).await.into_response()
        }
        method_name => admin::serve_method(handle, method_name, request, &consumer).await.unwrap_or_else(|| {
            grpc_error_response(Status::new(Code::Unimplemented, format!("Pub/Sub has no method {method_name}.")))
        }),
    }
}
