//! Inspection of Google's emulator and of Google Cloud, which offer only their public APIs. It runs in the binary, or
//! in the static page.

#![warn(unreachable_pub)]
// The backends are shared between threads in the binary, but are single-threaded in the page.
#![cfg_attr(target_arch = "wasm32", allow(clippy::arc_with_non_send_sync))]

pub mod cleanup;
pub mod emulator;
pub mod google;

mod redeliveries;

use bytes::Bytes;
use pubscope_client::Result;
use pubscope_model::{Code, Status};
use serde::Serialize;

pub fn to_json(value: &impl Serialize) -> Result<Bytes> {
    let json = serde_json::to_vec(value).map_err(|error| Status::new(Code::Internal, error.to_string()))?;
    Ok(json.into())
}

/// The error message for an emulator at `endpoint` that can't be reached.
pub fn format_unreachable_emulator(endpoint: &str) -> String {
    format!(
        "Can't reach the emulator at {endpoint}. Check the host and port, or start it with `gcloud beta emulators \
         pubsub start --host-port={}`.",
        endpoint.rsplit('/').next().unwrap_or_default()
    )
}
