//! Thresholds that the user sets on a subscription.

use pubscope_formats::format;
use pubscope_inspection::{Capabilities, MetricValue, Summary};
use pubscope_model::{Timestamp, get_resource_id};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct AlertRule {
    pub subscription: String,
    #[serde(rename = "backlog")]
    pub max_backlog: Option<u64>,
    #[serde(rename = "oldestSeconds")]
    pub max_oldest_age_seconds: Option<u64>,
    #[serde(rename = "redeliveriesAMinute")]
    pub max_redeliveries_per_minute: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum AlertCause {
    Backlog,
    OldestAge,
    RedeliveryRate,
    /// A metric is missing or stale, or is a lower bound that is below its threshold.
    Unknown,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Alert {
    pub subscription: String,
    pub cause: AlertCause,
    pub text: String,
}

impl AlertCause {
    pub fn get_name(self) -> &'static str {
        match self {
            Self::Backlog => "backlog",
            Self::OldestAge => "oldest message",
            Self::RedeliveryRate => "redeliveries a minute",
            Self::Unknown => "no data",
        }
    }
}

impl AlertRule {
    pub fn is_empty(&self) -> bool {
        self.max_backlog.or(self.max_oldest_age_seconds).or(self.max_redeliveries_per_minute).is_none()
    }

    /// A threshold that can't be evaluated raises an alert too, since no alert would imply a healthy subscription.
    pub fn evaluate_thresholds(
        &self,
        summary: Option<&Summary>,
        now: Timestamp,
        capabilities: &Capabilities,
    ) -> Vec<Alert> {
        let fresh_summary = summary.filter(|summary| now - summary.latest.end_time <= capabilities.max_sample_age);
        let backlog = fresh_summary.map_or(MetricValue::Unknown, |summary| summary.latest.stats.backlog);
        let oldest_age = fresh_summary
            .map_or(MetricValue::Unknown, |summary| summary.latest.get_oldest_age(summary.latest.end_time));
        // Where redeliveries are only ever a lower bound, the rule applies to the observed ones.
        let redelivery_rate =
            fresh_summary.and_then(|summary| Some(summary.recent.get_rate(summary.recent.counter_deltas?.redelivered)));
        let redeliveries =
            redelivery_rate.map_or(MetricValue::Unknown, |rate| MetricValue::Exact((rate * 60.0).round() as u64));
        let checks = [
            (AlertCause::Backlog, self.max_backlog, backlog, format::format_integer as fn(u64) -> String),
            (AlertCause::OldestAge, self.max_oldest_age_seconds, oldest_age, format::format_seconds),
            (AlertCause::RedeliveryRate, self.max_redeliveries_per_minute, redeliveries, format::format_integer),
        ];
        let id = get_resource_id(&self.subscription);
        let mut alerts = Vec::<Alert>::new();
        for (cause, threshold, metric_value, format_value) in checks {
            let Some(threshold) = threshold else { continue };
            let measured = format!("{id}: {} {}", cause.get_name(), format::format_metric(metric_value, format_value));
            let (cause, text) = match metric_value {
                _ if metric_value.get_value() > Some(threshold) => {
                    (cause, format!("{measured}, over {}", format_value(threshold)))
                }
                MetricValue::Exact(_) | MetricValue::Estimated(_) => continue,
                _ if alerts.iter().any(|alert| alert.cause == AlertCause::Unknown) => continue,
                MetricValue::LowerBound(_) => (
                    AlertCause::Unknown,
                    format!("{measured}, so it is unknown whether it is over {}", format_value(threshold)),
                ),
                MetricValue::Unknown => {
                    let stale_summary = summary.filter(|_| fresh_summary.is_none());
                    let age = stale_summary
                        .map(|summary| format!("; the last came {}", format::format_age(summary.latest.end_time, now)));
                    (AlertCause::Unknown, format!("{id}: no data for this alert{}", age.unwrap_or_default()))
                }
            };
            alerts.push(Alert { subscription: self.subscription.clone(), cause, text });
        }
        alerts
    }
}

fn contains_alert(alerts: &[Alert], alert: &Alert) -> bool {
    alerts.iter().any(|other| other.subscription == alert.subscription && other.cause == alert.cause)
}

pub fn find_raised_alerts(previous: &[Alert], current: &[Alert]) -> Vec<Alert> {
    current.iter().filter(|alert| !contains_alert(previous, alert)).cloned().collect()
}

/// Returns the alerts that have cleared, with updated text. An alert whose rule was removed, or whose metric has
/// become unknown, has not cleared.
pub fn find_cleared_alerts(previous: &[Alert], current: &[Alert], rules: &[AlertRule]) -> Vec<Alert> {
    let has_cleared = |alert: &&Alert| {
        let has_rule = rules.iter().any(|rule| rule.subscription == alert.subscription);
        let unknown = Alert { cause: AlertCause::Unknown, ..(*alert).clone() };
        has_rule && !contains_alert(current, alert) && !contains_alert(current, &unknown)
    };
    let to_cleared = |alert: &Alert| {
        let id = get_resource_id(&alert.subscription);
        let text = match alert.cause {
            AlertCause::Unknown => format!("{id}: the alert has data again"),
            cause => format!("{id}: the alert on {} has cleared", cause.get_name()),
        };
        Alert { text, ..alert.clone() }
    };
    previous.iter().filter(has_cleared).map(to_cleared).collect()
}

#[cfg(test)]
mod tests {
    use pubscope_inspection::{Backend, SubscriptionStats, TimeSeries};
    use pubscope_model::SignedDuration;

    use super::*;

    const NOW: Timestamp = Timestamp::from_millis(1_000_000);

    fn create_rule() -> AlertRule {
        AlertRule { subscription: "workers".into(), max_backlog: Some(11_000), ..AlertRule::default() }
    }

    fn check_backlog(backlog: MetricValue, age: SignedDuration) -> Vec<Alert> {
        let mut time_series = TimeSeries::new(NOW);
        time_series.record(NOW, SubscriptionStats { backlog, ..SubscriptionStats::default() });
        let summary = time_series.get_summary("workers", TimeSeries::MIN_RESOLUTION);
        create_rule().evaluate_thresholds(summary.as_ref(), NOW + age, Backend::Emulator.get_capabilities())
    }

    fn get_texts(alerts: Vec<Alert>) -> Vec<String> {
        alerts.into_iter().map(|alert| alert.text).collect()
    }

    #[test]
    fn a_rule_round_trips_in_its_stored_format() {
        let stored = r#"{"subscription":"workers","backlog":1,"oldestSeconds":2,"redeliveriesAMinute":3}"#;
        let rule: AlertRule = serde_json::from_str(stored).unwrap();
        assert_eq!(serde_json::to_string(&rule).unwrap(), stored);
    }

    #[test]
    fn a_lower_bound_below_the_threshold_is_unknown() {
        assert_eq!(
            get_texts(check_backlog(MetricValue::LowerBound(10_000), SignedDuration::ZERO)),
            ["workers: backlog at least 10,000, so it is unknown whether it is over 11,000"]
        );
        assert_eq!(check_backlog(MetricValue::LowerBound(11_001), SignedDuration::ZERO)[0].cause, AlertCause::Backlog);
        assert_eq!(check_backlog(MetricValue::Exact(10_000), SignedDuration::ZERO), []);
    }

    #[test]
    fn an_alert_clears_only_when_its_metric_is_known_to_be_within_the_threshold() {
        let firing = check_backlog(MetricValue::Exact(12_000), SignedDuration::ZERO);
        let stale = check_backlog(MetricValue::Exact(12_000), SignedDuration::from_seconds(60));
        let rules = [create_rule()];
        assert_eq!(get_texts(find_cleared_alerts(&firing, &[], &rules)), ["workers: the alert on backlog has cleared"]);
        assert_eq!(find_cleared_alerts(&firing, &stale, &rules), []);
        assert_eq!(find_cleared_alerts(&firing, &[], &[]), []);
        assert_eq!(find_raised_alerts(&firing, &stale), stale);
    }
}
