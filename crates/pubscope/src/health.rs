//! The health check.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use axum::Router;
use axum::http::StatusCode;
use axum::routing::get;

pub const HEALTH_PATH: &str = "/pubscope/health";

#[derive(Clone, Default)]
pub struct Health {
    is_topology_pending: Arc<AtomicBool>,
}

impl Health {
    /// The health check fails while `is_pending` is true, which is while the emulator lacks the declared topology.
    pub fn set_topology_pending(&self, is_pending: bool) {
        self.is_topology_pending.store(is_pending, Ordering::Relaxed);
    }

    pub fn build_router(&self) -> Router {
        let health = self.clone();
        let handle_request = async move || {
            if health.is_topology_pending.load(Ordering::Relaxed) {
                (StatusCode::SERVICE_UNAVAILABLE, "Waiting for the emulator, to apply the topology.")
            } else {
                (StatusCode::OK, "ok")
            }
        };
        Router::new().route(HEALTH_PATH, get(handle_request))
    }
}
