use std::collections::BTreeSet;

use pubscope_inspection::Backend;
use pubscope_model::route::ApiMethod;
use pubscope_model::{Code, Message, Status, Subscription};

use super::{BACKENDS, DEAD_LETTER_TOPIC, DEAD_LETTERS};
use crate::actions::*;
use crate::test_support::*;

struct Fixture {
    server: TestServer,
    config: Subscription,
}

impl Fixture {
    fn new(messages: impl IntoIterator<Item = Message>) -> Self {
        Self::with_config(Subscription::new(DEAD_LETTERS, DEAD_LETTER_TOPIC), messages)
    }

    fn with_config(config: Subscription, messages: impl IntoIterator<Item = Message>) -> Self {
        let last_resort = Subscription::new("projects/shop/subscriptions/last-resort", "projects/shop/topics/last");
        let server = TestServer::with_subscriptions(&[&create_config(), &last_resort, &config]);
        server.publish(DEAD_LETTER_TOPIC, messages);
        Self { server, config }
    }

    async fn redrive(&self, backend: Backend, scope: Scope) -> BulkAckReport {
        let controller = self.server.open_controller(backend, DEAD_LETTERS);
        let plan = RedrivePlan::new(&controller.session, BTreeSet::new(), Some(TOPIC.into())).await.unwrap();
        controller.ack_messages(&self.config, scope, Some(&plan), &Job::default()).await
    }

    fn select_rows(&self, indexes: std::ops::Range<usize>) -> Scope {
        let messages = self.server.get_backlog(DEAD_LETTERS)[indexes].to_vec();
        Scope::Rows(messages.into_iter().map(|message| Target { message, attempt: None, ack_id: None }).collect())
    }

    /// The dead letters that are left, and the copies.
    fn count_messages(&self) -> (usize, usize) {
        (self.server.get_backlog(DEAD_LETTERS).len(), self.server.get_backlog(SUBSCRIPTION).len())
    }
}

#[tokio::test(start_paused = true)]
async fn two_concurrent_redrives_publish_each_message_once() {
    for backend in BACKENDS {
        for selects_rows in [false, true] {
            let fixture = Fixture::new(create_messages(300));
            let scope = if selects_rows { fixture.select_rows(0..300) } else { Scope::All };
            let (first, second) =
                tokio::join!(fixture.redrive(backend, scope.clone()), fixture.redrive(backend, scope));
            assert_eq!(fixture.count_messages(), (0, 300), "{backend:?}");
            assert_eq!(first.acked_count + second.acked_count, 300, "{backend:?}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn messages_leased_elsewhere_make_the_result_partial() {
    let fixture = Fixture::new(create_messages(10));
    fixture.server.pull(DEAD_LETTERS, 3);
    let report = fixture.redrive(Backend::Embedded, Scope::All).await;
    assert_eq!((report.get_status(), report.acked_count), (ActionStatus::Partial, 7));
    assert_eq!(report.skipped_by_reason, [(SkipReason::LeasedElsewhere, 3)].into());
    assert_eq!(fixture.count_messages(), (3, 7));
}

#[tokio::test(start_paused = true)]
async fn messages_in_backoff_make_the_result_partial() {
    for backend in BACKENDS {
        let retry_policy = serde_json::from_str(r#"{"minimumBackoff":"300s"}"#).unwrap();
        let config = Subscription { retry_policy, ..Subscription::new(DEAD_LETTERS, DEAD_LETTER_TOPIC) };
        let fixture = Fixture::with_config(config, create_messages(10));
        fixture.server.nack(DEAD_LETTERS, &fixture.server.pull(DEAD_LETTERS, 3));
        let report = fixture.redrive(backend, Scope::All).await;
        assert_eq!((report.get_status(), report.acked_count), (ActionStatus::Partial, 7), "{backend:?}");
    }
}

#[test]
fn the_edit_preview_counts_matches() {
    let mut preview = EditPreview::default();
    for body in ["price: NaN", "price: 3"] {
        preview.add_message(&Message::new(body), "NaN", "0");
    }
    let example = Some(("price: NaN".into(), "price: 0".into()));
    assert_eq!(preview, EditPreview { checked_count: 2, match_count: 1, example });
}

#[tokio::test(start_paused = true)]
async fn each_copy_is_reported_to_the_history_with_its_original() {
    let fixture = Fixture::new(create_messages(3));
    let list_ids =
        |subscription| fixture.server.get_backlog(subscription).into_iter().map(|message| message.message_id);
    let original_ids = list_ids(DEAD_LETTERS);
    fixture.redrive(Backend::Embedded, Scope::All).await;
    let request = fixture.server.recorded_redrives.lock().unwrap().remove(0);
    assert_eq!(request.subscription, DEAD_LETTERS);
    assert_eq!(request.message_ids, original_ids.zip(list_ids(SUBSCRIPTION)).collect::<Vec<_>>());
}

#[tokio::test(start_paused = true)]
async fn a_copy_keeps_the_trace_context() {
    let fixture = Fixture::new([Message::new("a").with_attribute("googclient_traceparent", "00-ab-cd-01")]);
    fixture.redrive(Backend::Embedded, Scope::All).await;
    let copies = fixture.server.get_backlog(SUBSCRIPTION);
    assert_eq!(copies[0].attributes.get("googclient_traceparent"), Some("00-ab-cd-01"));
}

#[tokio::test(start_paused = true)]
async fn interleaved_keys_are_grouped_and_keep_their_order() {
    for backend in BACKENDS {
        let add_key = |(index, message): (usize, Message)| message.with_ordering_key((index % 100).to_string());
        let fixture = Fixture::new(create_messages(3_000).enumerate().map(add_key));
        assert_eq!(fixture.redrive(backend, Scope::All).await.acked_count, 3_000);
        assert_eq!(fixture.server.count_calls(ApiMethod::Publish), 100, "{backend:?}");
        let mut copies = fixture.server.get_backlog(SUBSCRIPTION);
        copies.retain(|copy| copy.ordering_key == "7");
        let expected: Vec<String> = (7..3_000).step_by(100).map(|index| index.to_string()).collect();
        assert_eq!(get_payloads(&copies), expected);
    }
}

#[tokio::test(start_paused = true)]
async fn searching_for_one_message_never_dead_letters_another() {
    for backend in BACKENDS {
        let config =
            Subscription::new(DEAD_LETTERS, DEAD_LETTER_TOPIC).with_dead_letters("projects/shop/topics/last", 5);
        let fixture = Fixture::with_config(config, create_messages(13));
        let mut redriven_count = 0;
        for _ in 0..6 {
            let last_index = 12 - redriven_count;
            let report = fixture.redrive(backend, fixture.select_rows(last_index..last_index + 1)).await;
            redriven_count += report.acked_count;
            assert_eq!(fixture.count_messages(), (13 - redriven_count, redriven_count), "{backend:?}");
            if report.interruption == Some(Interruption::LastAttemptReached) {
                break;
            }
        }
        assert_eq!(redriven_count, if backend == Backend::Embedded { 6 } else { 4 });
    }
}

#[tokio::test(start_paused = true)]
async fn searching_for_the_first_message_pulls_no_other() {
    let fixture = Fixture::new(create_messages(500));
    let report = fixture.redrive(Backend::Google, fixture.select_rows(0..1)).await;
    assert_eq!((report.acked_count, report.other_message_count), (1, 0));
}

#[tokio::test(start_paused = true)]
async fn a_failed_publish_acks_nothing_and_releases_the_leases() {
    for backend in BACKENDS {
        let fixture = Fixture::new(create_messages(10));
        let error = Status::new(Code::PermissionDenied, "No.");
        fixture.server.intercept(move |request| request.is_call(ApiMethod::Publish).then(|| Err(error.clone())));
        assert_eq!(fixture.redrive(backend, Scope::All).await.get_status(), ActionStatus::Failed);
        assert_eq!(fixture.server.pull(DEAD_LETTERS, 100).len(), 10, "{backend:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_failed_ack_is_reported_as_duplicates() {
    for backend in BACKENDS {
        let fixture = Fixture::new(create_messages(10));
        let error = Status::new(Code::PermissionDenied, "No.");
        fixture.server.intercept(move |request| request.is_call(ApiMethod::Acknowledge).then(|| Err(error.clone())));
        let report = fixture.redrive(backend, Scope::All).await;
        assert_eq!((report.get_status(), report.acked_count, report.duplicated_count), (ActionStatus::Partial, 0, 10));
        assert_eq!(fixture.count_messages(), (10, 10));
    }
}
