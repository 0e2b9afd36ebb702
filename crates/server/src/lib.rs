//! Runs the broker: supplies its clock, timers and store, serves it over REST and gRPC, and delivers the messages of
//! push and export subscriptions.
//!
//! `rest` and `grpc` each decode their own protocol, and call the shared `api` layer and [`BrokerHandle`].

#![warn(unreachable_pub)]

mod api;
mod broker_handle;
mod buffer_budget;
mod call_recording;
mod calls;
mod delivery_worker;
mod export_directory;
mod files;
mod grpc;
mod grpc_status;
mod history;
mod inspection;
mod request_limits;
mod request_log;
mod rest;
mod router;
mod services;
mod startup;
mod store;
mod waiters;

pub use broker_handle::BrokerHandle;
pub use grpc::grpc_only_reads;
pub use grpc_status::grpc_error_response;
pub use request_log::log_request;
pub use rest::{RESET_PATH, error_response, json_response};
pub use router::router;
pub use services::{ClientConnection, ServiceDirectory};
pub use startup::BrokerOptions;
pub use store::{OpenError, Store};
