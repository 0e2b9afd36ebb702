//! The client's tests. Most run on tokio's paused clock, against the broker's state machine behind `Transport`.
#![cfg(not(target_arch = "wasm32"))]

mod claim_check;
mod clock;
mod create_with_topic;
mod credentials;
mod dedupe;
mod drain;
mod leases;
mod publisher;
mod push;
mod recovery;
mod simulation;
mod support;
