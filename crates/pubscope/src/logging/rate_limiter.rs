//! Limits how many log lines one kind of event produces.

use std::time::{Duration, Instant};

const WINDOW: Duration = Duration::from_secs(10);
const MAX_EVENTS_PER_WINDOW: u32 = 10;

#[derive(Debug, PartialEq)]
pub enum Decision {
    /// `suppressed_count` is the number of events suppressed since the last one that was allowed.
    Allow {
        suppressed_count: u64,
    },
    Suppress,
}

pub struct RateLimiter {
    window_start: Instant,
    allowed_count: u32,
    suppressed_count: u64,
}

impl RateLimiter {
    pub fn new(now: Instant) -> Self {
        Self { window_start: now, allowed_count: 0, suppressed_count: 0 }
    }

    pub fn check_event(&mut self, now: Instant) -> Decision {
        if now.duration_since(self.window_start) >= WINDOW {
            self.window_start = now;
            self.allowed_count = 0;
        }
        if self.allowed_count == MAX_EVENTS_PER_WINDOW {
            self.suppressed_count += 1;
            return Decision::Suppress;
        }
        self.allowed_count += 1;
        Decision::Allow { suppressed_count: std::mem::take(&mut self.suppressed_count) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_next_window_reports_the_suppressed_count() {
        let start = Instant::now();
        let mut limiter = RateLimiter::new(start);
        let allowed_count = (0..25).filter(|_| limiter.check_event(start) != Decision::Suppress).count();
        assert_eq!(allowed_count, 10);
        assert_eq!(limiter.check_event(start + WINDOW), Decision::Allow { suppressed_count: 15 });
        assert_eq!(limiter.check_event(start + WINDOW), Decision::Allow { suppressed_count: 0 });
    }
}
