use pubscope_inspection::{HistoryQuery, OutcomeFilter};
use pubscope_model::{SignedDuration, Timestamp};

/// Each outcome, with its label and its name in an address.
pub const OUTCOME_OPTIONS: [(Option<OutcomeFilter>, &str, &str); 5] = [
    (None, "All", ""),
    (Some(OutcomeFilter::Unacked), "Unacked", "unacked"),
    (Some(OutcomeFilter::Redelivered), "Redelivered", "redelivered"),
    (Some(OutcomeFilter::DeadLettered), "Dead-lettered", "dead-lettered"),
    (Some(OutcomeFilter::NotDelivered), "Not delivered", "not-delivered"),
];

/// A range of publish times.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum TimeRange {
    #[default]
    All,
    Last(SignedDuration),
    Between {
        since: Option<Timestamp>,
        until: Option<Timestamp>,
    },
}

/// Which recorded messages a table shows, apart from its search. Resources are given by full name.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct HistoryFilter {
    pub topic: Option<String>,
    pub subscription: Option<String>,
    pub outcome: Option<OutcomeFilter>,
    pub time_range: TimeRange,
}

impl HistoryFilter {
    /// A table that is paused leaves out what was published after `pause_time`.
    pub fn build_query(self, project: String, now: Timestamp, pause_time: Option<Timestamp>) -> HistoryQuery {
        let (since, until) = match self.time_range {
            TimeRange::All => (None, None),
            TimeRange::Last(duration) => (Some(pause_time.unwrap_or(now) - duration), None),
            TimeRange::Between { since, until } => (since, until),
        };
        HistoryQuery {
            project,
            topic: self.topic,
            subscription: self.subscription,
            outcome: self.outcome,
            since,
            until: until.into_iter().chain(pause_time).min(),
            ..HistoryQuery::default()
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn get_time(seconds: i64) -> Timestamp {
        Timestamp::from_millis(1_000 * seconds)
    }

    fn get_bounds(time_range: TimeRange, pause_time: Option<Timestamp>) -> [Option<i64>; 2] {
        let filter = HistoryFilter { time_range, ..HistoryFilter::default() };
        let query = filter.build_query("shop".into(), get_time(1_000), pause_time);
        [query.since, query.until].map(|time| time.map(Timestamp::as_seconds))
    }

    #[test]
    fn a_pause_stops_both_ends_of_a_moving_range_and_never_widens_a_fixed_one() {
        let last_minute = TimeRange::Last(SignedDuration::from_seconds(60));
        assert_eq!(get_bounds(last_minute, None), [Some(940), None]);
        assert_eq!(get_bounds(last_minute, Some(get_time(500))), [Some(440), Some(500)]);
        let fixed_range = TimeRange::Between { since: None, until: Some(get_time(100)) };
        assert_eq!(get_bounds(fixed_range, Some(get_time(500))), [None, Some(100)]);
    }
}
