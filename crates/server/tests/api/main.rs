//! Tests the server through its APIs, with no socket.

mod history;
mod request_limits;
mod request_log;
mod store;
#[path = "../support/mod.rs"]
mod support;
mod waking;
