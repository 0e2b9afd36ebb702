//! What the Pub/Sub API lacks and pubscope adds: backlog metrics, and reading without consuming.
//!
//! Each back end implements [`InspectionService`]. Between the page and the binary, a call travels as an
//! [`InspectionRequest`].

#![warn(unreachable_pub)]

mod actions;
mod backend;
mod envelope;
mod history;
mod metrics;
mod peek;
mod request_log;
mod requests;
mod service;
mod time_series;

pub use actions::*;
pub use backend::*;
pub use envelope::{ACTION_PATH, INSPECTION_PATH, InspectionRequest, InspectionTransport, handle_request};
pub use history::*;
pub use metrics::*;
pub use peek::*;
use pubscope_model::SignedDuration;
pub use request_log::*;
pub use requests::*;
pub use service::InspectionService;
pub use time_series::{PackedTimeSeries, TimeSeries};

/// The path at which the binary returns its [`ServerInfo`].
pub const SERVER_INFO_PATH: &str = "/pubscope/about";
/// The path at which a page exchanges the code in the printed link for this run's token.
pub const TOKEN_PATH: &str = "/pubscope/token";
/// The request header that carries the token.
pub const TOKEN_HEADER: &str = "x-pubscope-token";
/// The maximum number of rows in the message table, and so in any read that fills it.
pub const MAX_ROWS: usize = 100_000;
/// The maximum total size of those rows.
pub const MAX_BYTES: usize = 256_000_000;
/// A tail or browse that is not read for this long is closed. Browsers wake a hidden tab as seldom as once a minute.
pub const READER_IDLE_TIMEOUT: SignedDuration = SignedDuration::from_seconds(90);
