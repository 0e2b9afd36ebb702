//! Logs the outcome of each request, without its query string, headers or body.

use axum::extract::Request;
use axum::middleware::Next;
use axum::response::Response;
use pubscope_model::{Code, Status};

use crate::grpc_status::from_grpc_status;

/// Logs a failed request. The message of an error that may quote the request's payload or credentials is left out.
pub(crate) fn log_failure(method: &str, path: &str, status: &Status) {
    let may_quote_request = matches!(status.code, Code::InvalidArgument | Code::Unauthenticated | Code::Unknown);
    let error = (!may_quote_request).then_some(status.message.as_str());
    tracing::warn!(method, path, code = status.code.get_name(), error, "Request failed");
}

/// Returns the error that `response` carries, if any.
fn get_error_status(response: &Response) -> Option<Status> {
    if let Some(status) = response.extensions().get::<Status>() {
        return Some(status.clone());
    }
    if let Some(status) = response.extensions().get::<tonic::Status>() {
        return Some(from_grpc_status(status));
    }
    let http_status = response.status();
    let is_error = http_status.is_client_error() || http_status.is_server_error();
    is_error.then(|| Status::new(Code::from_http(http_status.as_u16()), format!("HTTP {http_status}")))
}

/// Middleware that logs each failed request as a warning, and each other request at the debug level.
pub async fn log_request(request: Request, next: Next) -> Response {
    let method = request.method().clone();
    let uri = request.uri().clone();
    let response = next.run(request).await;
    match get_error_status(&response) {
        Some(status) => log_failure(method.as_str(), uri.path(), &status),
        None => tracing::debug!(method = method.as_str(), path = uri.path(), "Request succeeded"),
    }
    response
}
