//! Each diagnosis and its near misses, on the embedded broker with simulated consumers.

use pubscope_broker::AckAction;
use pubscope_client::runtime::now;
use pubscope_inspection::{Backend, PushOrExportResult, TimeSeries};
use pubscope_model::{Message, SignedDuration, Subscription, Topic};
use serde_json::json;

use super::Diagnosis::*;
use super::{Diagnosis, Diagnostic, DiagnosticContext, SuggestedAction};
use crate::catalog::Catalog;
use crate::test_support::*;

const DEAD_LETTER_TOPIC: &str = "projects/shop/topics/dead";

struct Scenario {
    server: TestServer,
    config: Subscription,
    other_subscriptions: Vec<Subscription>,
}

impl Scenario {
    /// `settings` are added to those of the default subscription.
    fn new(settings: serde_json::Value) -> Self {
        let mut config = json!(create_config());
        config.as_object_mut().unwrap().extend(settings.as_object().unwrap().clone());
        Self::with_others(serde_json::from_value(config).unwrap(), Vec::new())
    }

    fn with_others(config: Subscription, other_subscriptions: Vec<Subscription>) -> Self {
        let server = TestServer::with_subscriptions(&other_subscriptions.iter().chain([&config]).collect::<Vec<_>>());
        let config = server.get_broker().get_subscription(&config.name).unwrap();
        Self { server, config, other_subscriptions }
    }

    fn publish(&self, count: usize) {
        let messages = create_messages(count).map(|message| message.with_attribute("country", "DE"));
        self.server.publish(&self.config.topic, messages);
    }

    fn pull(&self, max_messages: usize) -> Vec<String> {
        self.server.pull(&self.config.name, max_messages)
    }

    fn settle(&self, ack_ids: &[String], action: AckAction) {
        self.server.settle(&self.config.name, ack_ids, action);
    }

    fn nack(&self, ack_ids: &[String]) {
        self.server.nack(&self.config.name, ack_ids);
    }

    /// Calls `step` once a second.
    async fn run_for_seconds(&self, seconds: usize, mut step: impl FnMut()) {
        for _ in 0..seconds {
            step();
            sleep_seconds(1).await;
        }
    }

    fn get_diagnostics(&self) -> Vec<Diagnostic> {
        let series = self.server.get_broker().get_series(&self.config.name, Default::default(), now()).unwrap();
        let mut time_series = TimeSeries::default();
        time_series.merge(&series);
        let mut summary = time_series.get_summary(&self.config.name, TimeSeries::MIN_RESOLUTION).unwrap();
        summary.consumer_stats = series.consumer_stats;
        let subscriptions = self.other_subscriptions.iter().chain([&self.config]).cloned().collect();
        let catalog = Catalog::new(vec![Topic::new(TOPIC), Topic::new(DEAD_LETTER_TOPIC)], subscriptions);
        let capabilities = Backend::Embedded.get_capabilities();
        DiagnosticContext {
            subscription: &self.config,
            catalog: &catalog,
            summary: Some(&summary),
            capabilities,
            now: now(),
        }
        .get_diagnostics()
    }

    fn get_diagnoses(&self) -> Vec<Diagnosis> {
        self.get_diagnostics().into_iter().map(|diagnostic| diagnostic.diagnosis).collect()
    }
}

#[tokio::test(start_paused = true)]
async fn no_traffic_and_healthy_traffic_have_no_diagnosis() {
    for settings in [json!({}), json!({ "retryPolicy": {} }), json!({ "filter": "attributes:country" })] {
        let scenario = Scenario::new(settings);
        scenario.run_for_seconds(60, || ()).await;
        assert_eq!(scenario.get_diagnoses(), []);
        let step = || {
            scenario.settle(&scenario.pull(100), AckAction::Ack);
            scenario.publish(20);
        };
        scenario.run_for_seconds(60, step).await;
        assert_eq!(scenario.get_diagnoses(), []);
    }
}

#[tokio::test(start_paused = true)]
async fn a_lost_consumer_is_found_with_or_without_a_retry_policy() {
    for settings in [json!({}), json!({ "retryPolicy": {} })] {
        let scenario = Scenario::new(settings);
        scenario.publish(5);
        scenario.settle(&scenario.pull(1), AckAction::Ack);
        scenario.run_for_seconds(5, || ()).await;
        assert_eq!(scenario.get_diagnoses(), []);
        scenario.run_for_seconds(60, || ()).await;
        assert_eq!(scenario.get_diagnoses(), [NoConsumers]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_consumer_that_waits_for_a_backoff_is_not_lost() {
    let scenario = Scenario::new(json!({ "retryPolicy": { "minimumBackoff": "300s" } }));
    scenario.publish(5);
    scenario.run_for_seconds(120, || scenario.nack(&scenario.pull(10))).await;
    assert_eq!(scenario.get_diagnoses(), []);
}

#[test]
fn an_old_backlog_just_after_a_restart_has_no_diagnosis() {
    use pubscope_inspection::{MetricValue, SubscriptionStats};
    let diagnose_after = |seconds| {
        let start_time = pubscope_model::Timestamp::from_millis(1_800_000_000_000);
        let oldest_publish_time = Some(start_time - SignedDuration::from_seconds(3_600));
        let mut time_series = TimeSeries::new(start_time);
        time_series.record(
            start_time,
            SubscriptionStats { backlog: MetricValue::Exact(500), oldest_publish_time, ..SubscriptionStats::default() },
        );
        let now = start_time + SignedDuration::from_seconds(seconds);
        time_series.extend_last_sample(now);
        let summary = time_series.get_summary(SUBSCRIPTION, TimeSeries::MIN_RESOLUTION);
        let capabilities = Backend::Embedded.get_capabilities();
        let context = DiagnosticContext {
            subscription: &create_config(),
            catalog: &Catalog::default(),
            summary: summary.as_ref(),
            capabilities,
            now,
        };
        context.get_diagnostics().into_iter().map(|diagnostic| diagnostic.diagnosis).collect::<Vec<_>>()
    };
    assert_eq!([diagnose_after(3), diagnose_after(40)], [vec![], vec![NoConsumers]]);
}

#[tokio::test(start_paused = true)]
async fn a_poison_message_amid_healthy_traffic_is_named() {
    let scenario = Scenario::new(json!({}));
    let step = || {
        scenario.publish(20);
        let ack_ids = scenario.pull(100);
        scenario.nack(&ack_ids[..1]);
        scenario.settle(&ack_ids[1..], AckAction::Ack);
    };
    scenario.run_for_seconds(2, step).await;
    assert_eq!(scenario.get_diagnoses(), []);
    scenario.run_for_seconds(30, step).await;
    assert_eq!(scenario.get_diagnoses(), [FailingMessage]);
    assert_eq!(scenario.get_diagnostics()[0].suggested_action, SuggestedAction::ShowMessage("1".into()));
}

#[tokio::test(start_paused = true)]
async fn a_lease_that_is_extended_for_ever_is_named() {
    for messages_per_second in [0, 20] {
        let scenario = Scenario::new(json!({}));
        scenario.publish(1);
        let leased_ack_ids = scenario.pull(1);
        let step = || {
            scenario.settle(&leased_ack_ids, AckAction::Extend(SignedDuration::from_seconds(10)));
            scenario.publish(messages_per_second);
            scenario.settle(&scenario.pull(100), AckAction::Ack);
        };
        scenario.run_for_seconds(25, step).await;
        assert_eq!(scenario.get_diagnoses(), []);
        scenario.run_for_seconds(60, step).await;
        assert_eq!(scenario.get_diagnoses(), [LongLease]);
        assert_eq!(scenario.get_diagnostics()[0].suggested_action, SuggestedAction::ShowMessage("1".into()));
    }
}

#[tokio::test(start_paused = true)]
async fn a_failing_push_behind_a_filter_has_one_diagnosis() {
    let push_config = json!({ "pushEndpoint": "http://127.0.0.1:1/push" });
    let scenario = Scenario::new(json!({ "pushConfig": push_config, "filter": r#"attributes.country = "DE""# }));
    let id = scenario.server.get_broker().get_subscription_id(SUBSCRIPTION).unwrap();
    let step = || {
        scenario.publish(5);
        scenario.nack(&scenario.pull(100));
        let push_result = PushOrExportResult { time: now(), status: Some(401), error: Some("401".into()) };
        scenario.server.get_broker().record_push_result(id, push_result);
    };
    scenario.run_for_seconds(40, step).await;
    assert_eq!(scenario.get_diagnoses(), [PushFailing]);
}

#[tokio::test(start_paused = true)]
async fn a_storm_names_an_attribute_only_against_acked_messages() {
    for (acked_country, expected_search) in [("DE", ""), ("FR", r#"attributes.country = "DE""#)] {
        let scenario = Scenario::new(json!({}));
        scenario.publish(10);
        let step = || {
            let messages = create_messages(5).map(|message| message.with_attribute("country", acked_country));
            scenario.server.publish(TOPIC, messages);
            let ack_ids = scenario.pull(100);
            scenario.nack(&ack_ids[..10]);
            scenario.settle(&ack_ids[10..], AckAction::Ack);
        };
        scenario.run_for_seconds(40, step).await;
        assert_eq!(scenario.get_diagnoses(), [RedeliveryStorm]);
        assert_eq!(scenario.get_diagnostics()[0].suggested_action, SuggestedAction::Browse(expected_search.into()));
    }
}

#[tokio::test(start_paused = true)]
async fn frequent_expiries_mean_a_short_ack_deadline() {
    for (expired_per_ten, is_expected) in [(4, true), (0, false)] {
        let scenario = Scenario::new(json!({}));
        let step = || {
            scenario.publish(10);
            let ack_ids = scenario.pull(100);
            scenario.settle(&ack_ids[..ack_ids.len() * (10 - expired_per_ten) / 10], AckAction::Ack);
        };
        scenario.run_for_seconds(60, step).await;
        assert_eq!(scenario.get_diagnoses().contains(&ShortAckDeadline), is_expected);
    }
}

#[tokio::test(start_paused = true)]
async fn the_leases_of_a_crashed_consumer_do_not_mean_a_short_ack_deadline() {
    let scenario = Scenario::new(json!({}));
    scenario.publish(10);
    scenario.pull(10);
    scenario.run_for_seconds(20, || ()).await;
    assert_eq!(scenario.get_diagnoses(), [NoConsumers]);
}

#[tokio::test(start_paused = true)]
async fn a_slow_consumer_falls_behind_and_then_drains() {
    let scenario = Scenario::new(json!({}));
    let step = |published_count| {
        scenario.publish(published_count);
        scenario.settle(&scenario.pull(10), AckAction::Ack);
    };
    scenario.run_for_seconds(2, || step(30)).await;
    assert_eq!(scenario.get_diagnoses(), []);
    scenario.run_for_seconds(60, || step(30)).await;
    assert_eq!(scenario.get_diagnoses(), [FallingBehind]);
    scenario.run_for_seconds(40, || step(0)).await;
    assert_eq!(scenario.get_diagnoses(), [Draining]);
}

#[tokio::test(start_paused = true)]
async fn a_filter_that_matches_a_few_messages_is_not_reported() {
    let scenario = Scenario::new(json!({ "filter": "attributes:urgent" }));
    scenario.run_for_seconds(5, || scenario.publish(10)).await;
    assert_eq!(scenario.get_diagnoses(), [FilterMatchesNothing]);
    scenario.server.publish(TOPIC, [Message::new("a").with_attribute("urgent", "yes")]);
    scenario.run_for_seconds(1, || ()).await;
    assert_eq!(scenario.get_diagnoses(), []);
}

#[tokio::test(start_paused = true)]
async fn a_blocked_key_needs_repeated_failures() {
    let scenario = Scenario::new(json!({ "enableMessageOrdering": true }));
    scenario.server.publish(TOPIC, create_messages(3).map(|message| message.with_ordering_key("a")));
    scenario.run_for_seconds(1, || scenario.nack(&scenario.pull(1))).await;
    assert_eq!(scenario.get_diagnoses(), []);
    scenario.run_for_seconds(15, || scenario.nack(&scenario.pull(1))).await;
    assert_eq!(scenario.get_diagnoses(), [BlockedKey]);
}

#[tokio::test(start_paused = true)]
async fn dead_letters_are_lost_only_without_a_subscription() {
    let config = create_config().with_dead_letters(DEAD_LETTER_TOPIC, 5);
    assert_eq!(Scenario::with_others(config.clone(), Vec::new()).get_diagnoses(), [DeadLettersLost]);

    let dead_letters = Subscription::new("projects/shop/subscriptions/dead-letters", DEAD_LETTER_TOPIC);
    let source = Scenario::with_others(config.clone(), vec![dead_letters.clone()]);
    assert_eq!(source.get_diagnoses(), []);
    source.publish(1);
    source.run_for_seconds(6, || source.nack(&source.pull(1))).await;
    assert_eq!(source.get_diagnoses(), [DeadLettering]);

    let dead_letters = Scenario { server: source.server, config: dead_letters, other_subscriptions: vec![config] };
    assert_eq!(dead_letters.get_diagnoses(), [DeadLettersWaiting]);
    dead_letters.run_for_seconds(1, || dead_letters.settle(&dead_letters.pull(1), AckAction::Ack)).await;
    assert_eq!(dead_letters.get_diagnoses(), []);
}
