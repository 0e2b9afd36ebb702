//! Combines the routes of both protocols.

use axum::Router;
use axum::middleware::from_fn_with_state;

use crate::broker_handle::BrokerHandle;
use crate::request_limits::charge_request_body;
use crate::{grpc, rest};

/// Returns the routes of the REST, inspection and gRPC APIs, served by the broker behind `handle`.
pub fn router(handle: BrokerHandle) -> Router {
    let request_budget_layer = from_fn_with_state(handle.get_request_budget().clone(), charge_request_body);
    rest::create_router().merge(grpc::create_router()).layer(request_budget_layer).with_state(handle)
}
