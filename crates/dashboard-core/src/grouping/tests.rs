use std::cell::{Cell, RefCell};
use std::rc::Rc;

use futures::FutureExt;
use pubscope_inspection::{
    DeliveryAttempt, DeliveryOutcome, InspectionRequest, InspectionTransport, MAX_ROWS, MessageOrigin, MessageRecord,
    MessageState, RecordedAttempt, SubscriptionRecord,
};
use pubscope_model::{Message, Status};
use serde::de::DeserializeOwned;

use super::*;
use crate::messages::Search;

/// The id of each message is its index.
fn create_table(row_count: usize, create_message: impl Fn(usize) -> Message) -> MessageTable {
    let mut table = MessageTable::default();
    for index in 0..row_count {
        table.store.upsert_row(Message { message_id: index.to_string(), ..create_message(index) }.into());
    }
    table.scan_rows(|| false);
    table
}

fn create_dead_letter(subscription_id: &str) -> Message {
    Message::new("{}")
        .with_attribute(dead_letter::PROJECT, "shop")
        .with_attribute(dead_letter::SUBSCRIPTION, subscription_id)
}

fn group_rows(table: &MessageTable, grouping: Grouping, responses: &DeadLetterResponses) -> Vec<Group> {
    let mut scan = GroupScan::new(grouping, list_matching_row_ids(table));
    assert!(scan.scan_rows(table, responses, || false));
    scan.into_groups()
}

fn group_by_column(table: &MessageTable, expression: &str) -> Vec<Group> {
    group_rows(table, Grouping::Column(Column::parse(expression).unwrap()), &DeadLetterResponses::default())
}

fn format_groups(groups: &[Group]) -> Vec<String> {
    groups.iter().map(|group| format!("{} × {}", group.get_row_count(), group.key.format_label())).collect()
}

fn list_selected_ids(table: &MessageTable) -> Vec<&str> {
    table.iter_selected().map(|row| row.message.message_id.as_str()).collect()
}

fn create_region_table() -> MessageTable {
    let payloads = [r#"{"r":"us"}"#, r#"{"r":"eu"}"#, "text", r#"{"r":"eu"}"#, "{}", r#"{"r":"eu"} "#, r#"{"r":""}"#];
    create_table(payloads.len(), |index| Message::new(payloads[index]))
}

#[test]
fn groups_are_largest_first_and_include_rows_without_the_value() {
    let groups = group_by_column(&create_region_table(), "$.r");
    assert_eq!(format_groups(&groups), ["3 × eu", "2 × No value", "1 × us", "1 × Empty string"]);
}

#[test]
fn selecting_a_group_replaces_the_selection_with_its_matching_rows() {
    let mut table = create_region_table();
    table.set_search(Search::parse("NOT messageId:3").unwrap());
    table.select_all(true);
    group_by_column(&table, "$.r")[0].select_rows(&mut table);
    assert_eq!(list_selected_ids(&table), ["1", "5"]);
    assert_eq!(table.get_selected_count(), 2);
}

#[test]
fn a_removed_row_and_a_reused_message_id_are_not_selected() {
    let mut table = create_region_table();
    let groups = group_by_column(&table, "$.r");
    table.remove_where(|row| row.message.message_id == "1");
    let publish_time = Some(Timestamp::from_millis(1));
    table.store.upsert_row(Message { message_id: "3".into(), publish_time, ..Message::new("{}") }.into());
    groups[0].select_rows(&mut table);
    assert_eq!(list_selected_ids(&table), ["5"]);
}

#[test]
fn values_that_differ_beyond_the_label_are_separate_groups() {
    let table =
        create_table(2, |index| Message::new("").with_attribute("error", format!("{}{index}", "x".repeat(400))));
    assert_eq!(format_groups(&group_by_column(&table, "error")), vec![format!("1 × {}…", "x".repeat(300)); 2]);
}

#[test]
fn a_full_table_of_distinct_values_is_scanned_in_slices_and_has_an_other_group() {
    let table =
        create_table(MAX_ROWS, |index| Message::new(if index < 5 { "{}".into() } else { format!("[{index}]") }));
    let mut scan = GroupScan::new(Grouping::Column(Column::parse("$[0]").unwrap()), list_matching_row_ids(&table));
    let mut slice_count = 1;
    while !scan.scan_rows(&table, &DeadLetterResponses::default(), || true) {
        slice_count += 1;
    }
    assert_eq!(slice_count, MAX_ROWS.div_ceil(ROWS_PER_DEADLINE_CHECK));
    let labels = format_groups(&scan.into_groups());
    assert_eq!(labels.len(), MAX_GROUPS + 1);
    assert_eq!([&labels[0], &labels[MAX_GROUPS]], ["5 × No value", "99896 × Other (99,896 values)"]);
}

#[test]
fn dead_letters_are_grouped_by_source_subscription() {
    let table = create_table(3, |index| create_dead_letter(if index == 0 { "audit" } else { "billing" }));
    let groups = group_rows(&table, Grouping::SourceSubscription, &DeadLetterResponses::default());
    let expected_groups = ["2 × projects/shop/subscriptions/billing", "1 × projects/shop/subscriptions/audit"];
    assert_eq!(format_groups(&groups), expected_groups);
}

#[test]
fn a_recorded_row_is_grouped_by_its_latest_push_response() {
    let create_subscription_record = |(start_millis, status): (i64, Option<u16>)| {
        let start_time = Timestamp::from_millis(start_millis);
        let outcome = status.map_or(DeliveryOutcome::Nacked, |status| DeliveryOutcome::PushFailed(Some(status)));
        let delivery = DeliveryAttempt { number: 1, start_time, end_time: start_time, consumer: "".into(), outcome };
        let push_response = status.map(|status| PushResponse { status: Some(status), excerpt: "".into() });
        let attempts = vec![RecordedAttempt { delivery, client_name: "grpc-node at 127.0.0.1".into(), push_response }];
        SubscriptionRecord { subscription: "s".into(), state: MessageState::Unacked, attempts, delivery_count: 1 }
    };
    let mut table = create_table(2, |_| Message::new("{}"));
    table.store.get_mut(0).unwrap().record = Some(Rc::new(MessageRecord {
        topic: "t".into(),
        origin: MessageOrigin::Published { service: "order.py".into() },
        subscriptions: [(2, Some(503)), (1, Some(500)), (3, None)].map(create_subscription_record).into(),
        late_subscriptions: Vec::new(),
    }));
    let groups = group_rows(&table, Grouping::PushResponse, &DeadLetterResponses::default());
    assert_eq!(format_groups(&groups), ["1 × HTTP 503", "1 × No value"]);
}

/// Returns one of two responses, or none, by the message id modulo 4.
#[derive(Default)]
struct MockTransport {
    request_count: Cell<usize>,
}

impl InspectionTransport for MockTransport {
    type Error = Status;

    async fn send_request<T: DeserializeOwned>(&self, request: InspectionRequest) -> Result<T, Status> {
        let InspectionRequest::ListDeadLetterResponses(request) = request else { panic!("unexpected {request:?}") };
        self.request_count.set(self.request_count.get() + 1);
        let get_response = |message_id: &String| match message_id.parse::<usize>().unwrap() % 4 {
            0 => None,
            1 => Some(PushResponse { status: None, excerpt: "timeout".into() }),
            _ => Some(PushResponse { status: Some(500), excerpt: "TypeError".into() }),
        };
        let responses: Vec<_> = request.message_ids.iter().map(get_response).collect();
        Ok(serde_json::from_slice(&serde_json::to_vec(&responses).unwrap()).unwrap())
    }
}

#[test]
fn the_push_responses_of_5000_dead_letters_take_one_request() {
    let table =
        create_table(5_001, |index| if index == 1 { Message::new("{}") } else { create_dead_letter("billing") });
    let row_ids = list_matching_row_ids(&table);
    let table = RefCell::new(table);
    let transport = MockTransport::default();
    let fetch = DeadLetterResponses::fetch_for_rows(&transport, "shop", &table, &row_ids);
    let responses = fetch.now_or_never().unwrap().unwrap();
    assert_eq!(transport.request_count.get(), 1);
    assert_eq!(suggest_groupings(&table.borrow(), &responses)[0], Grouping::PushResponse);
    let groups = group_rows(&table.borrow(), Grouping::PushResponse, &responses);
    assert_eq!(
        format_groups(&groups),
        ["2500 × HTTP 500: TypeError", "1252 × No value", "1249 × no response: timeout"]
    );
}

#[test]
fn suggestions_have_few_groups_and_exclude_identifiers() {
    let list_titles = |table: &MessageTable| -> Vec<String> {
        suggest_groupings(table, &DeadLetterResponses::default()).iter().map(Grouping::format_title).collect()
    };
    let create_message = |index: usize| {
        let payload = format!(r#"{{"id":{index},"version":1,"paid":{}}}"#, index % 2);
        Message::new(payload).with_attribute("shard", (index % 5).to_string())
    };
    let expected_titles = ["$.paid", "attributes.shard", "$.version", "Push response", "Source subscription"];
    assert_eq!(list_titles(&create_table(2_000, create_message)), expected_titles);
    assert_eq!(list_titles(&create_table(10, create_message)), expected_titles);
    assert_eq!(list_titles(&MessageTable::default()), expected_titles[3..]);
}
