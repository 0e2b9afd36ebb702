//! The History page's address, which holds its query, its open message and how that message's trace is linked.

use pubscope_inspection::TraceLink;
use pubscope_model::route::{percent_decode, percent_encode};
use pubscope_model::{ResourceKind, get_resource_id};

use super::filter::{HistoryFilter, OUTCOME_OPTIONS, TimeRange};
use crate::route::format_history_href;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct HistoryLocation {
    pub search: String,
    pub filter: HistoryFilter,
    pub message_id: Option<String>,
    pub trace_link: Option<TraceLink>,
}

fn format_trace_link(link: &TraceLink) -> String {
    match link {
        TraceLink::LineageOnly => "lineage".into(),
        TraceLink::TraceId => "trace-id".into(),
        TraceLink::Attribute(key) => format!("attributes.{key}"),
        TraceLink::JsonField(path) => path.clone(),
    }
}

fn parse_trace_link(text: String) -> Option<TraceLink> {
    match text.as_str() {
        "lineage" => Some(TraceLink::LineageOnly),
        "trace-id" => Some(TraceLink::TraceId),
        path if path.starts_with('$') => Some(TraceLink::JsonField(text)),
        attribute => attribute.strip_prefix("attributes.").map(|key| TraceLink::Attribute(key.into())),
    }
}

impl HistoryLocation {
    /// Returns the address that lists one message and opens its trace.
    pub fn for_message(message_id: &str) -> Self {
        Self { message_id: Some(message_id.into()), ..Self::default() }
    }

    /// Ignores a parameter that is unknown or invalid.
    pub fn parse(project: &str, hash: &str) -> Self {
        let query = hash.split_once('?').map_or("", |(_, query)| query);
        let get_parameter = |name: &str| {
            let mut parameters = query.split('&').filter_map(|pair| pair.split_once('='));
            parameters.find(|(key, value)| *key == name && !value.is_empty()).map(|(_, value)| percent_decode(value))
        };
        let since = get_parameter("since").and_then(|text| text.parse().ok());
        let until = get_parameter("until").and_then(|text| text.parse().ok());
        let time_range = match get_parameter("last").and_then(|text| text.parse().ok()) {
            Some(duration) => TimeRange::Last(duration),
            None if since.or(until).is_some() => TimeRange::Between { since, until },
            None => TimeRange::All,
        };
        let outcome_name = get_parameter("outcome").unwrap_or_default();
        let outcome_option = OUTCOME_OPTIONS.into_iter().find(|(.., name)| *name == outcome_name);
        let filter = HistoryFilter {
            topic: get_parameter("topic").map(|id| ResourceKind::Topic.format_name(project, &id)),
            subscription: None,
            outcome: outcome_option.and_then(|(outcome, ..)| outcome),
            time_range,
        };
        Self {
            search: get_parameter("search").unwrap_or_default(),
            filter,
            message_id: get_parameter("message"),
            trace_link: get_parameter("link").and_then(parse_trace_link),
        }
    }

    pub fn format_href(&self, project: &str) -> String {
        let (last, since, until) = match self.filter.time_range {
            TimeRange::All => (None, None, None),
            TimeRange::Last(duration) => (Some(duration), None, None),
            TimeRange::Between { since, until } => (None, since, until),
        };
        let outcome_option = OUTCOME_OPTIONS.into_iter().find(|(outcome, ..)| *outcome == self.filter.outcome);
        let parameters = [
            ("search", Some(self.search.clone())),
            ("topic", self.filter.topic.as_deref().map(|name| get_resource_id(name).into())),
            ("outcome", outcome_option.map(|(.., name)| name.into())),
            ("last", last.map(|duration| duration.to_string())),
            ("since", since.map(|time| time.to_string())),
            ("until", until.map(|time| time.to_string())),
            ("message", self.message_id.clone()),
            ("link", self.trace_link.as_ref().map(format_trace_link)),
        ];
        let mut href = format_history_href(project);
        let mut separator = '?';
        for (name, value) in parameters {
            if let Some(value) = value.filter(|value| !value.is_empty()) {
                href += &format!("{separator}{name}={}", percent_encode(&value));
                separator = '&';
            }
        }
        href
    }
}

#[cfg(test)]
mod tests {
    use pubscope_model::{SignedDuration, Timestamp};

    use super::*;
    use crate::route::{Page, Route};

    #[test]
    fn any_location_parses_back_from_its_address() {
        let mut rng = fastrand::Rng::with_seed(1);
        let texts = ["a&b=c", "50% #1?", "$.order[\"x y\"] > 3", "é/ü+"];
        for _ in 0..200 {
            let text = rng.choice(texts).unwrap();
            let time = Timestamp::from_micros(rng.i64(0..2_000_000_000_000_000));
            let time_ranges = [
                TimeRange::All,
                TimeRange::Last(SignedDuration::from_seconds(900)),
                TimeRange::Between { since: Some(time), until: None },
            ];
            let links = [TraceLink::TraceId, TraceLink::Attribute(text.into()), TraceLink::JsonField("$.a".into())];
            let location = HistoryLocation {
                search: text.into(),
                filter: HistoryFilter {
                    topic: rng.bool().then(|| "projects/shop/topics/a+b".into()),
                    subscription: None,
                    outcome: rng.choice(OUTCOME_OPTIONS).unwrap().0,
                    time_range: rng.choice(time_ranges).unwrap(),
                },
                message_id: rng.bool().then(|| "17".into()),
                trace_link: rng.choice(links).filter(|_| rng.bool()),
            };
            let href = location.format_href("shop");
            assert_eq!(HistoryLocation::parse("shop", &href), location);
            assert_eq!(Route::parse(&href).page, Page::History);
        }
    }

    #[test]
    fn an_empty_location_has_no_query() {
        assert_eq!(HistoryLocation::default().format_href("shop"), "#/projects/shop/history");
    }
}
