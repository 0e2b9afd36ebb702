//! The HTTP layer: `fetch` on WebAssembly, reqwest natively, or a custom [`Transport`].

#[cfg_attr(target_arch = "wasm32", path = "fetch.rs")]
#[cfg_attr(not(target_arch = "wasm32"), path = "native.rs")]
mod platform;

use std::sync::atomic::{AtomicI64, Ordering};

use bytes::Bytes;
pub(crate) use platform::Http;
use pubscope_model::{SignedDuration, Timestamp};

use crate::runtime::{MaybeSendSync, Task, now};

/// Sends a request once, and follows no redirect. Dropping the task aborts it.
pub trait Transport: MaybeSendSync {
    /// Returns the response, whatever its status. A [`Failure`] means that none arrived.
    fn send<'a>(&'a self, request: Request<'a>) -> Task<'a, Result<Reply, Failure>>;

    /// Returns how far the server's clock is ahead of the local one, or zero if that is unknown.
    fn get_clock_offset(&self) -> SignedDuration {
        SignedDuration::ZERO
    }
}

impl Transport for Http {
    fn send<'a>(&'a self, request: Request<'a>) -> Task<'a, Result<Reply, Failure>> {
        Box::pin(self.send_request(request))
    }

    fn get_clock_offset(&self) -> SignedDuration {
        let ClockOffset(millis) = &self.clock_offset;
        SignedDuration::from_millis(millis.load(Ordering::Relaxed))
    }
}

/// The offset of the server's clock in milliseconds, by the `Date` header of the latest response.
#[derive(Default)]
pub(crate) struct ClockOffset(AtomicI64);

impl ClockOffset {
    /// The header has whole seconds, and is delayed by the network. Within this error the local clock is more precise.
    const MAX_MEASUREMENT_ERROR_MILLIS: i64 = 2_000;
    const DATE_RESOLUTION_MILLIS: i64 = 1_000;

    fn record_date(&self, date: Timestamp, request_time: Timestamp) {
        let min_offset_millis = (date - now()).as_millis();
        let max_offset_millis = (date - request_time).as_millis() + Self::DATE_RESOLUTION_MILLIS;
        // A slow response, such as that of a blocking pull, gives an imprecise offset.
        if max_offset_millis - min_offset_millis > Self::MAX_MEASUREMENT_ERROR_MILLIS {
            return;
        }
        let is_significant = min_offset_millis.abs() > Self::MAX_MEASUREMENT_ERROR_MILLIS;
        let Self(millis) = self;
        millis.store(if is_significant { max_offset_millis } else { 0 }, Ordering::Relaxed);
    }
}

/// An HTTP request.
pub struct Request<'a> {
    /// In upper case.
    pub method: &'a str,
    /// Absolute, with its query.
    pub url: &'a str,
    /// Names and values, the credentials included.
    pub headers: &'a [(String, String)],
    /// Empty for no body.
    pub body: Bytes,
    /// Whether a browser should complete the request even if the page closes, as with `fetch`'s `keepalive`.
    pub outlive_page: bool,
}

/// An HTTP response.
pub struct Reply {
    /// The HTTP status code.
    pub status: u16,
    /// The whole body.
    pub body: Bytes,
}

/// The error message of a request that got no response.
pub struct Failure(pub String);
