//! A broker and a recorder on a simulated clock.

use std::sync::Arc;

use pubscope_broker::{AckAction, Broker, PullOptions, Result};
use pubscope_history::{Recorder, ScanCache, ScanStatus};
use pubscope_inspection::{HistoryPage, HistoryQuery, MessageRecord, Trace, TraceLink, TraceRequest};
use pubscope_model::{Message, SignedDuration, Timestamp, Topic};
use serde_json::{Value, json};

pub const LIMIT_BYTES: usize = 2_000_000;

pub struct Fixture {
    pub broker: Broker,
    pub recorder: Recorder,
    pub now: Timestamp,
    pub scan_cache: ScanCache,
}

pub fn format_topic(id: &str) -> String {
    format!("projects/p/topics/{id}")
}

pub fn format_subscription(id: &str) -> String {
    format!("projects/p/subscriptions/{id}")
}

pub fn build_query(search: &str) -> HistoryQuery {
    HistoryQuery { project: "p".into(), search: search.into(), limit: 100, ..HistoryQuery::default() }
}

fn resolve_service_name(client: &Arc<str>) -> Arc<str> {
    format!("{client} service").into()
}

impl Fixture {
    /// Has the topics `orders`, `invoices` and `dead`.
    pub fn new(limit_bytes: usize) -> Self {
        let now = Timestamp::from_millis(1_800_000_000_000);
        let mut broker = Broker::default().with_history();
        for id in ["orders", "invoices", "dead"] {
            broker.create_topic(Topic::new(format_topic(id))).unwrap();
        }
        Self { broker, recorder: Recorder::new(limit_bytes, now), now, scan_cache: ScanCache::default() }
    }

    pub fn advance_clock(&mut self, seconds: i64) {
        self.now = self.now + SignedDuration::from_seconds(seconds);
        self.broker.advance_time(self.now);
    }

    pub fn create_subscription(&mut self, id: &str, topic_id: &str, mut config: Value) {
        config["name"] = json!(format_subscription(id));
        config["topic"] = json!(format_topic(topic_id));
        self.broker.create_subscription(serde_json::from_value(config).unwrap(), self.now).unwrap();
    }

    /// Advances the clock by a second first. Returns the id of the first message.
    pub fn publish_messages(&mut self, topic_id: &str, messages: Vec<Message>) -> String {
        self.advance_clock(1);
        self.broker.publish_as("shop".into(), &format_topic(topic_id), messages, self.now).unwrap().swap_remove(0)
    }

    pub fn pull_ack_ids(&mut self, id: &str) -> Vec<String> {
        let id = self.broker.get_subscription_id(&format_subscription(id)).unwrap();
        let received = self.broker.pull(id, &PullOptions::new(1_000, "worker".into()), self.now);
        received.into_iter().map(|received| received.ack_id).collect()
    }

    pub fn pull_and_settle(&mut self, id: &str, action: AckAction) {
        let ack_ids = self.pull_ack_ids(id);
        self.broker.apply_ack_action(&format_subscription(id), &ack_ids, action, self.now).unwrap();
    }

    pub fn apply_events(&mut self) {
        self.recorder.apply_events(self.broker.take_history_events());
    }

    pub fn query_page(&mut self, query: &HistoryQuery) -> HistoryPage {
        self.apply_events();
        let mut scan = self.scan_cache.take_search_scan(&query.search).unwrap();
        self.recorder.start_query(query, &mut scan);
        while self.recorder.scan_slice(&mut scan) == ScanStatus::Unfinished {}
        let page = self.recorder.build_page(query, &scan, &resolve_service_name);
        self.scan_cache.insert_scan(scan);
        page
    }

    pub fn query_ids(&mut self, query: &HistoryQuery) -> Vec<String> {
        self.query_page(query).messages.into_iter().map(|recorded| recorded.message.message_id).collect()
    }

    pub fn get_record(&mut self, message_id: &str) -> MessageRecord {
        self.query_page(&build_query(&format!("messageId:{message_id}"))).messages.swap_remove(0).record
    }

    pub fn get_trace(&mut self, message_id: &str, link: Option<TraceLink>) -> Result<Trace> {
        self.apply_events();
        let request = TraceRequest { project: "p".into(), message_id: message_id.into(), publish_time: None, link };
        let (plan, mut scan) = self.recorder.start_trace(request, &mut self.scan_cache)?;
        while self.recorder.scan_slice(&mut scan) == ScanStatus::Unfinished {}
        let trace = self.recorder.build_trace(&plan, &scan, &resolve_service_name);
        self.scan_cache.insert_scan(scan);
        Ok(trace)
    }
}
