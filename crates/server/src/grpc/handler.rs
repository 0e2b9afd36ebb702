//! Runs a method through tonic, with this crate's codec and request limits.

use axum::extract::Request;
use axum::response::{IntoResponse, Response};
use pubscope_model::Status;
use tonic::codec::CompressionEncoding;
use tonic::server::Grpc;

use super::wire::{Codec, ResponseWithMessages};
use crate::grpc_status::to_grpc_status;
use crate::request_limits::{FieldLimit, MAX_BODY_BYTES};

pub(super) fn get_method_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or_default()
}

fn get_field_limit(path: &str) -> FieldLimit {
    match get_method_name(path) {
        "Publish" => FieldLimit::PUBLISH,
        "Acknowledge" | "ModifyAckDeadline" | "StreamingPull" => FieldLimit::ID_LIST,
        name if name.contains("Schema") || name == "ValidateMessage" => FieldLimit::SCHEMA,
        _ => FieldLimit::ADMIN,
    }
}

pub(super) fn create_handler<Req, Resp>(path: &str) -> Grpc<Codec<Req, Resp>>
where
    Resp: prost::Message + 'static,
    Req: prost::Message + Default + 'static,
{
    let grpc = Grpc::new(Codec::new(get_field_limit(path)));
    grpc.accept_compressed(CompressionEncoding::Gzip).max_decoding_message_size(MAX_BODY_BYTES)
}

pub(super) async fn serve_unary<Req, Resp, Fut>(request: Request, run_method: impl Fn(Req) -> Fut + Send) -> Response
where
    Req: prost::Message + Default + 'static,
    Resp: prost::Message + 'static,
    Fut: Future<Output = Result<ResponseWithMessages<Resp>, Status>> + Send,
{
    let service = tower::service_fn(move |request_message: tonic::Request<Req>| {
        let response = run_method(request_message.into_inner());
        async { response.await.map(tonic::Response::new).map_err(to_grpc_status) }
    });
    create_handler(request.uri().path()).unary(service, request).await.into_response()
}
