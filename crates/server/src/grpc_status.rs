//! Converts between [`Status`] and gRPC's status, for the gRPC API and for the middleware in front of it.

use std::collections::HashMap;
use std::error::Error;
use std::sync::Arc;

use axum::response::Response;
use pubscope_model::{Code, Status};
use tonic_types::{ErrorDetails, StatusExt};

/// The result keeps `status` as its source, for [`from_grpc_status`].
pub(crate) fn to_grpc_status(status: Status) -> tonic::Status {
    let code = status.code.to_grpc().into();
    let mut grpc_status = match &status.info {
        None => tonic::Status::new(code, &status.message),
        Some(info) => {
            let metadata: HashMap<_, _> = info.metadata.iter().map(|(key, value)| (key.into(), value.into())).collect();
            let details = ErrorDetails::with_error_info(&info.reason, &info.domain, metadata);
            tonic::Status::with_error_details(code, &status.message, details)
        }
    };
    grpc_status.set_source(Arc::new(status));
    grpc_status
}

/// Reverses [`to_grpc_status`]. An error that tonic raised itself is about the request's framing, size or encoding.
pub(crate) fn from_grpc_status(grpc_status: &tonic::Status) -> Status {
    let mut causes = std::iter::successors(grpc_status.source(), |&cause| cause.source());
    let status = causes.find_map(|cause| cause.downcast_ref::<Status>());
    status.cloned().unwrap_or_else(|| Status::new(Code::Internal, grpc_status.message()))
}

pub fn grpc_error_response(status: Status) -> Response {
    to_grpc_status(status).into_http()
}
