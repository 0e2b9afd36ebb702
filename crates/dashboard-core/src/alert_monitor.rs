//! Evaluating the user's alert rules, in any project, and tracking which alerts are raised.

use pubscope_client::runtime::{now, with_timeout};
use pubscope_inspection::{InspectionService, Summaries, SummariesRequest};
use pubscope_model::{ResourceName, SignedDuration, Timestamp};

use crate::alerts::{Alert, AlertRule, find_cleared_alerts, find_raised_alerts};
use crate::session::Session;

/// How long the page says that an alert has cleared.
const CLEARED_NOTICE_DURATION: SignedDuration = SignedDuration::from_seconds(60);
const RATE_WINDOW: SignedDuration = SignedDuration::from_seconds(60);

fn get_project(rule: &AlertRule) -> &str {
    ResourceName::split(&rule.subscription).map_or("", |name| name.project)
}

/// Returns no summaries if the request fails, which makes each rule alert that it has no data.
async fn fetch_summaries(session: &Session, project: &str, rules: &[&AlertRule]) -> Summaries {
    let needs_only_backlog =
        rules.iter().all(|rule| rule.max_oldest_age_seconds.or(rule.max_redeliveries_per_minute).is_none());
    let request = SummariesRequest {
        project: project.into(),
        visible_subscriptions: rules.iter().map(|rule| rule.subscription.clone()).collect(),
        include_all: false,
        window: if needs_only_backlog { SignedDuration::ZERO } else { RATE_WINDOW },
    };
    let timeout = session.get_capabilities().polling.metrics_timeout;
    match with_timeout(timeout, session.get_summaries(request)).await {
        Some(Ok(summaries)) => summaries,
        _ => Summaries { now: now(), ..Summaries::default() },
    }
}

/// Returns the alerts that `rules` raise now. Sends one request for each project.
pub async fn evaluate_rules(session: &Session, rules: &[AlertRule]) -> Vec<Alert> {
    let mut alerts = Vec::new();
    let mut evaluated_projects = Vec::new();
    for project in rules.iter().map(get_project) {
        if evaluated_projects.contains(&project) {
            continue;
        }
        evaluated_projects.push(project);
        let project_rules: Vec<&AlertRule> = rules.iter().filter(|rule| get_project(rule) == project).collect();
        let summaries = fetch_summaries(session, project, &project_rules).await;
        for rule in project_rules {
            let summary = summaries.subscriptions.iter().find(|summary| summary.name == rule.subscription);
            alerts.extend(rule.evaluate_thresholds(summary, summaries.now, session.get_capabilities()));
        }
    }
    alerts
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum AlertTransition {
    Raised,
    Cleared,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct AlertState {
    pub raised: Vec<Alert>,
    /// The alerts that cleared recently, each with the time when it did.
    pub cleared: Vec<(Alert, Timestamp)>,
}

impl AlertState {
    /// Replaces the raised alerts with `alerts`. Returns the changes, to notify the user of.
    pub fn update(&mut self, alerts: Vec<Alert>, rules: &[AlertRule], now: Timestamp) -> Vec<(AlertTransition, Alert)> {
        let is_raised_again = |alert: &Alert| find_raised_alerts(&alerts, std::slice::from_ref(alert)).is_empty();
        self.cleared.retain(|(alert, time)| now - *time < CLEARED_NOTICE_DURATION && !is_raised_again(alert));
        let mut transitions = Vec::new();
        for alert in find_raised_alerts(&self.raised, &alerts) {
            transitions.push((AlertTransition::Raised, alert));
        }
        for alert in find_cleared_alerts(&self.raised, &alerts, rules) {
            self.cleared.push((alert.clone(), now));
            transitions.push((AlertTransition::Cleared, alert));
        }
        self.raised = alerts;
        transitions
    }
}

#[cfg(all(test, not(target_arch = "wasm32")))]
mod tests {
    use pubscope_broker::AckAction;
    use pubscope_inspection::Backend;

    use super::*;
    use crate::test_support::{SUBSCRIPTION, TOPIC, TestServer, create_config, create_messages, sleep_seconds};

    #[tokio::test(start_paused = true)]
    async fn an_alert_notifies_once_when_raised_and_once_when_cleared() {
        let server = TestServer::with_subscriptions(&[&create_config()]);
        let session = server.open_session(Backend::Embedded);
        let rules = [AlertRule { subscription: SUBSCRIPTION.into(), max_backlog: Some(2), ..AlertRule::default() }];
        let mut state = AlertState::default();
        let mut evaluate_after = async |seconds| {
            sleep_seconds(seconds).await;
            let transitions = state.update(evaluate_rules(&session, &rules).await, &rules, now());
            (transitions.into_iter().map(|(transition, _)| transition).collect::<Vec<_>>(), state.cleared.len())
        };
        server.publish(TOPIC, create_messages(3));
        assert_eq!(evaluate_after(2).await, (vec![AlertTransition::Raised], 0));
        assert_eq!(evaluate_after(2).await, (vec![], 0));
        server.settle(SUBSCRIPTION, &server.pull(SUBSCRIPTION, 3), AckAction::Ack);
        assert_eq!(evaluate_after(2).await, (vec![AlertTransition::Cleared], 1));
        assert_eq!(evaluate_after(61).await, (vec![], 0));
    }
}
