use pubscope_inspection::Backend;
use pubscope_model::route::ApiMethod;
use pubscope_model::{Code, Message, Status};

use crate::actions::*;
use crate::draft::{BodyFormat, Draft, DraftError, MAX_EDITABLE_BYTES};
use crate::test_support::*;

fn create_keyed_message(index: usize) -> Result<Message, DraftError> {
    Ok(Message::new(index.to_string()).with_ordering_key((index % 100).to_string()))
}

#[tokio::test(start_paused = true)]
async fn a_retry_sends_only_the_messages_that_were_not_sent() {
    let server = TestServer::with_subscriptions(&[&create_config()]);
    let session = server.open_session(Backend::Embedded);
    let mut request_count = 0;
    server.intercept(move |_| {
        request_count += 1;
        (request_count == 30).then(|| Err(Status::new(Code::PermissionDenied, "No.")))
    });
    let progress = PublishProgress::new(2_000);
    let first = publish_messages(&session, TOPIC, &progress, &create_keyed_message, &Job::default()).await;
    assert_eq!(first.get_status(), ActionStatus::Partial);
    let second = publish_messages(&session, TOPIC, &progress, &create_keyed_message, &Job::default()).await;
    assert_eq!(second.get_status(), ActionStatus::Complete);

    let mut payloads = get_payloads(&server.get_backlog(SUBSCRIPTION));
    payloads.sort_by_key(|payload| payload.parse::<usize>().unwrap());
    assert_eq!(payloads, get_payloads(&create_messages(2_000).collect::<Vec<_>>()));
    assert_eq!(server.count_calls(ApiMethod::Publish), 101);
}

#[tokio::test(start_paused = true)]
async fn a_few_messages_with_mixed_keys_keep_their_exact_order() {
    let server = TestServer::with_subscriptions(&[&create_config()]);
    let session = server.open_session(Backend::Embedded);
    let create_message =
        |index: usize| Ok(Message::new(index.to_string()).with_ordering_key(["a", "", "", "b"][index % 4]));
    publish_messages(&session, TOPIC, &PublishProgress::new(20), &create_message, &Job::default()).await;
    assert_eq!(get_payloads(&server.get_backlog(SUBSCRIPTION)), get_payloads(&create_messages(20).collect::<Vec<_>>()));
}

#[tokio::test(start_paused = true)]
async fn a_request_with_an_unknown_outcome_is_not_repeated() {
    let server = TestServer::with_subscriptions(&[&create_config()]);
    server.intercept(|_| Some(Err(Status::new(Code::DeadlineExceeded, "Timed out."))));
    let progress = PublishProgress::new(1);
    let session = server.open_session(Backend::Embedded);
    let report = publish_messages(&session, TOPIC, &progress, &create_keyed_message, &Job::default()).await;
    assert_eq!((report.unknown_count, progress.borrow().get_remaining_count()), (1, 0));
    assert_eq!(server.count_calls(ApiMethod::Publish), 1);
}

#[tokio::test(start_paused = true)]
async fn every_rate_sends_all_messages() {
    for rate in [0.5, 1_000.0, 9_999_999_999.0, 1e300] {
        let server = TestServer::with_subscriptions(&[&create_config()]);
        let session = server.open_session(Backend::Embedded);
        let job = Job::new(Some(rate), |_| ());
        let report = publish_messages(&session, TOPIC, &PublishProgress::new(5), &create_keyed_message, &job).await;
        assert_eq!(report.published_count, 5, "rate {rate}");
    }
}

#[test]
fn placeholders_are_filled_in_a_body_too_large_to_edit() {
    let body = "x".repeat(MAX_EDITABLE_BYTES) + "{{counter}}";
    let file = Some(("pasted".into(), body.into()));
    let draft = Draft { format: BodyFormat::File, file, expands_placeholders: true, ..Draft::default() };
    assert!(draft.build_message(42).unwrap().data.ends_with(b"x42"));
}
