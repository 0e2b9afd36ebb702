//! Builds the page for a [`HistoryQuery`].

use std::collections::{BinaryHeap, HashSet};

use pubscope_inspection::{HistoryPage, HistoryQuery, MAX_HISTORY_PAGE_MESSAGES, OutcomeCounts, OutcomeFilter};
use pubscope_model::Timestamp;

use crate::ServiceNameResolver;
use crate::outcome::{OutcomeFlags, PRESENT_FLAG, get_filter_flag};
use crate::recorder::Recorder;
use crate::scan::Scan;
use crate::topic_log::TopicLog;

/// The limit on a page's payloads, attributes and ordering keys. The first message is returned regardless of its size.
pub const MAX_PAGE_BYTES: usize = 16_000_000;

/// The messages of one topic in a query's time range.
struct Selection<'a> {
    topic: &'a TopicLog,
    first_index: u64,
    /// 0 for a message that the query's search or subscription excludes.
    flags: Vec<OutcomeFlags>,
}

impl<'a> Selection<'a> {
    fn new(topic: &'a TopicLog, query: &HistoryQuery, scan: &Scan) -> Self {
        let records = &topic.records;
        let first_index = records
            .find_partition_index(|record| query.since.is_some_and(|since| record.message.get_publish_time() < since));
        let end_index = records
            .find_partition_index(|record| query.until.is_none_or(|until| record.message.get_publish_time() <= until));
        let mut flags = vec![0; end_index.saturating_sub(first_index) as usize];
        for log in topic.subscriptions.values() {
            if query.subscription.as_deref().is_none_or(|name| *name == *log.name) {
                log.flags.combine_into(first_index, &mut flags, |combined, log_flags| *combined |= log_flags);
            }
        }
        if query.subscription.is_none() {
            let discarded_flags = PRESENT_FLAG | get_filter_flag(Some(OutcomeFilter::NotDelivered));
            for combined in &mut flags {
                *combined = if *combined == 0 { discarded_flags } else { *combined };
            }
        }
        if !scan.is_blank() {
            let scanned_end = scan.get_masks(topic).map_or(0, |masks| masks.get_indexes().end);
            flags.truncate(scanned_end.saturating_sub(first_index) as usize);
        }
        if let Some(masks) = scan.get_masks(topic) {
            masks.combine_into(first_index, &mut flags, |combined, mask| *combined *= u8::from(*mask != 0));
        }
        Self { topic, first_index, flags }
    }

    /// Removes the newest message that has `flag`, with all later ones. Returns its sequence number and index.
    fn pop_newest(&mut self, flag: OutcomeFlags) -> Option<(u64, u64)> {
        let offset = self.flags.iter().rposition(|flags| flags & flag != 0)?;
        self.flags.truncate(offset);
        let index = self.first_index + offset as u64;
        Some((self.topic.records.get(index)?.sequence_number, index))
    }
}

fn count_outcomes(selections: &[Selection]) -> OutcomeCounts {
    let count_matches = |filter| {
        let flag = get_filter_flag(filter);
        let count_in = |selection: &Selection| selection.flags.iter().filter(|flags| *flags & flag != 0).count() as u64;
        selections.iter().map(count_in).sum()
    };
    OutcomeCounts {
        all: count_matches(None),
        unacked: count_matches(Some(OutcomeFilter::Unacked)),
        redelivered: count_matches(Some(OutcomeFilter::Redelivered)),
        dead_lettered: count_matches(Some(OutcomeFilter::DeadLettered)),
        not_delivered: count_matches(Some(OutcomeFilter::NotDelivered)),
    }
}

impl Recorder {
    fn list_query_topics(&self, query: &HistoryQuery) -> Vec<&TopicLog> {
        match (&query.topic, &query.subscription) {
            (Some(name), _) => self.find_topic(name).into_iter().collect(),
            // The subscription's topic may be in another project.
            (None, Some(name)) => {
                let has_subscription = |topic: &&TopicLog| topic.subscriptions.values().any(|log| *log.name == **name);
                self.iter_topics().filter(has_subscription).collect()
            }
            (None, None) => self.list_project_topics(&query.project),
        }
    }

    /// `scan` must be that of `query.search`.
    pub fn start_query(&self, query: &HistoryQuery, scan: &mut Scan) {
        self.start_scan(scan, &self.list_query_topics(query));
    }

    /// `scan` must have been started for `query`, and be finished.
    pub fn build_page(
        &self,
        query: &HistoryQuery,
        scan: &Scan,
        resolve_service_name: ServiceNameResolver,
    ) -> HistoryPage {
        let topics = self.list_query_topics(query);
        let mut selections: Vec<Selection> = topics.iter().map(|topic| Selection::new(topic, query, scan)).collect();
        let counts = count_outcomes(&selections);
        let flag = get_filter_flag(query.outcome);
        let mut newest_messages = BinaryHeap::new();
        for (selection_index, selection) in selections.iter_mut().enumerate() {
            newest_messages.extend(selection.pop_newest(flag).map(|newest| (newest, selection_index)));
        }
        let known_messages: HashSet<(&str, Timestamp)> =
            query.known_messages.iter().map(|(message_id, time)| (message_id.as_str(), *time)).collect();
        let mut messages = Vec::new();
        let mut page_bytes = 0;
        while messages.len() < query.limit.min(MAX_HISTORY_PAGE_MESSAGES)
            && let Some(((_, index), selection_index)) = newest_messages.pop()
        {
            let selection = &mut selections[selection_index];
            let Some(record) = selection.topic.records.get(index) else { break };
            let is_known = known_messages.contains(&(&record.message.message_id, record.message.get_publish_time()));
            let recorded = selection.topic.build_message(index, record, is_known, resolve_service_name);
            page_bytes += recorded.message.get_size_bytes();
            if page_bytes > MAX_PAGE_BYTES && !messages.is_empty() {
                break;
            }
            messages.push(recorded);
            newest_messages.extend(selection.pop_newest(flag).map(|newest| (newest, selection_index)));
        }
        let is_project_query = query.topic.is_none() && query.subscription.is_none();
        let coverage = self.get_coverage(&topics, is_project_query);
        HistoryPage { messages, counts, coverage, revision: scan.revision }
    }
}
