//! What the page polls for, and how long it waits between polls.

use std::collections::VecDeque;

use pubscope_inspection::{Capabilities, PollingPolicy, SummariesRequest};
use pubscope_model::{Code, SignedDuration, Timestamp};

/// The longest delay after an error that ends once the network is back or the user has signed in again.
const TRANSIENT_ERROR_DELAY: SignedDuration = SignedDuration::from_seconds(5);
/// A slow read is followed by a delay of this multiple of its duration, up to the maximum.
const CATALOG_DELAY_FACTOR: i64 = 20;
const MAX_SLOW_CATALOG_DELAY: SignedDuration = SignedDuration::from_seconds(10);
/// The catalog counts as slow only if this many consecutive reads were.
const CATALOG_DURATION_COUNT: usize = 4;
const SUMMARIES_DELAY_FACTOR: i64 = 4;
const MAX_SLOW_SUMMARIES_DELAY: SignedDuration = SignedDuration::from_seconds(3);
/// A slower response, as in a suspended tab, would set the clock back and make old metrics look new.
const MAX_CLOCK_ROUND_TRIP: SignedDuration = SignedDuration::from_seconds(2);

/// Slows the polling of a large catalog, but not after one read that was slow because the machine was busy.
#[derive(Default)]
pub struct CatalogBackoff {
    recent_durations: VecDeque<SignedDuration>,
}

impl CatalogBackoff {
    /// Returns the delay after a read that took `elapsed`, and failed with `error_code` if it did.
    pub fn record_read(
        &mut self,
        policy: &PollingPolicy,
        error_code: Option<Code>,
        elapsed: SignedDuration,
    ) -> SignedDuration {
        self.recent_durations.push_front(elapsed);
        self.recent_durations.truncate(CATALOG_DURATION_COUNT);
        let min_duration = self.recent_durations.iter().copied().fold(elapsed, SignedDuration::min);
        get_catalog_delay(policy, error_code, min_duration)
    }
}

fn get_catalog_delay(policy: &PollingPolicy, error_code: Option<Code>, elapsed: SignedDuration) -> SignedDuration {
    let min_delay = match error_code {
        Some(Code::Unavailable | Code::DeadlineExceeded | Code::Unauthenticated) => {
            policy.catalog_interval.min(TRANSIENT_ERROR_DELAY)
        }
        _ => policy.catalog_interval,
    };
    min_delay.max(elapsed.saturating_mul(CATALOG_DELAY_FACTOR).min(MAX_SLOW_CATALOG_DELAY))
}

/// Returns the delay after a read of the summaries that took `elapsed`.
pub fn get_summaries_delay(policy: &PollingPolicy, elapsed: SignedDuration) -> SignedDuration {
    policy.summaries_interval.max(elapsed.saturating_mul(SUMMARIES_DELAY_FACTOR).min(MAX_SLOW_SUMMARIES_DELAY))
}

/// Returns how far the server's clock is ahead of the page's, unless the response took too long to tell.
pub fn measure_clock_offset(server_time: Timestamp, request_time: Timestamp, now: Timestamp) -> Option<SignedDuration> {
    (now - request_time < MAX_CLOCK_ROUND_TRIP).then_some(server_time - now)
}

/// The subscriptions that are on screen.
#[derive(Clone, Default, PartialEq)]
pub struct VisibleSubscriptions {
    /// Such as in the sidebar.
    pub outside_table: Vec<String>,
    /// `None` unless the table of subscriptions is open. It sorts by the metrics of all, also those out of view.
    pub in_table: Option<Vec<String>>,
}

impl VisibleSubscriptions {
    /// Returns `None` if no subscription is on screen. Only the table draws trends, over `window`.
    pub fn build_request(
        self,
        project: String,
        window: SignedDuration,
        capabilities: &Capabilities,
    ) -> Option<SummariesRequest> {
        let include_all = self.in_table.is_some();
        let mut visible_subscriptions = self.in_table.unwrap_or_default();
        let window = if visible_subscriptions.is_empty() { SignedDuration::ZERO } else { window };
        // `include_all` covers the sidebar, so billed reads of its trends are left out.
        if !(include_all && capabilities.has_external_metrics) {
            for name in self.outside_table {
                if !visible_subscriptions.contains(&name) {
                    visible_subscriptions.push(name);
                }
            }
        }
        (!visible_subscriptions.is_empty()).then_some(SummariesRequest {
            project,
            visible_subscriptions,
            include_all,
            window,
        })
    }
}

#[cfg(test)]
mod tests {
    use pubscope_inspection::Backend;

    use super::*;

    const SECOND: SignedDuration = SignedDuration::from_seconds(1);

    #[test]
    fn a_transient_error_shortens_the_delay_and_a_slow_read_lengthens_it() {
        let google = &Backend::Google.get_capabilities().polling;
        let get_seconds = |code| get_catalog_delay(google, code, SignedDuration::ZERO).as_seconds();
        assert_eq!([None, Some(Code::PermissionDenied), Some(Code::Unavailable)].map(get_seconds), [60, 60, 5]);
        let embedded = &Backend::Embedded.get_capabilities().polling;
        assert_eq!(get_catalog_delay(embedded, None, SECOND).as_seconds(), 10);
        assert_eq!(get_summaries_delay(embedded, SignedDuration::from_millis(500)).as_seconds(), 2);
    }

    #[test]
    fn only_consecutive_slow_reads_lengthen_the_delay() {
        let policy = &Backend::Emulator.get_capabilities().polling;
        let mut backoff = CatalogBackoff::default();
        let get_delay_millis =
            |millis| backoff.record_read(policy, None, SignedDuration::from_millis(millis)).as_millis();
        let delays = [10, 900, 900, 900, 900, 10].map(get_delay_millis);
        assert_eq!(delays, [1_500, 1_500, 1_500, 1_500, 10_000, 1_500]);
    }

    #[test]
    fn a_delayed_response_does_not_set_the_clock() {
        let get_time = |seconds| Timestamp::EPOCH + SignedDuration::from_seconds(seconds);
        assert_eq!(measure_clock_offset(get_time(102), get_time(100), get_time(101)), Some(SECOND));
        assert_eq!(measure_clock_offset(get_time(100), get_time(100), get_time(160)), None);
    }

    #[test]
    fn the_sidebar_adds_no_billed_trends_to_the_table() {
        let build_request = |in_table: Option<&str>, backend: Backend| {
            let in_table = in_table.map(|name| vec![name.to_owned()]);
            let visible = VisibleSubscriptions { outside_table: vec!["a".into(), "b".into()], in_table };
            let request = visible.build_request("shop".into(), SECOND, backend.get_capabilities()).unwrap();
            (request.visible_subscriptions.join(","), request.window)
        };
        assert_eq!(build_request(Some("b"), Backend::Embedded), ("b,a".into(), SECOND));
        assert_eq!(build_request(Some("b"), Backend::Google), ("b".into(), SECOND));
        assert_eq!(build_request(None, Backend::Google), ("a,b".into(), SignedDuration::ZERO));
    }
}
