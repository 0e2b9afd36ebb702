//! Joins messages into a trace, by lineage and by the value of a link.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, VecDeque};

use pubscope_inspection::{Trace, TraceLink, TraceRequest};
use pubscope_model::{Code, Status};

use crate::ServiceNameResolver;
use crate::link::{LinkValue, is_correlation_link, list_candidate_links};
use crate::recorder::Recorder;
use crate::scan::{MAX_PREDICATES, Scan, ScanCache};
use crate::topic_log::{Record, TopicLog};

pub const MAX_TRACE_MESSAGES: usize = 200;

/// The links to evaluate for a [`TraceRequest`].
pub struct TracePlan {
    project: String,
    sequence_number: u64,
    requested_link: Option<TraceLink>,
    /// A link's index is its bit in the scan's masks.
    links: Vec<LinkValue>,
}

/// The messages that have the requested message's value for one link.
#[derive(Default)]
struct LinkMatches {
    sequence_numbers: Vec<u64>,
    topic_count: usize,
}

/// The messages of a trace by sequence number, each with its topic and its index there.
type Members<'a> = BTreeMap<u64, (&'a TopicLog, u64, &'a Record)>;

fn find_link_matches(topics: &[&TopicLog], scan: &Scan, bit: usize) -> LinkMatches {
    let mut matches = LinkMatches::default();
    for topic in topics {
        let Some(masks) = scan.get_masks(topic) else { continue };
        let old_count = matches.sequence_numbers.len();
        let matching = masks.get_indexes().zip(masks.get_items()).filter(|(_, mask)| *mask & (1 << bit) != 0);
        let records = matching.filter_map(|(index, _)| topic.records.get(index));
        matches.sequence_numbers.extend(records.map(|record| record.sequence_number));
        matches.topic_count += usize::from(matches.sequence_numbers.len() > old_count);
    }
    matches
}

/// Ranks a value that few messages share across many topics first, after the trace id and a correlation id.
fn suggest_links(plan: &TracePlan, all_matches: &[(&TraceLink, LinkMatches)]) -> Vec<TraceLink> {
    let is_suggested = |(link, matches): &&(&TraceLink, LinkMatches)| {
        **link == TraceLink::TraceId || matches.sequence_numbers.len() > 1 || plan.requested_link.as_ref() == Some(link)
    };
    let mut suggested: Vec<_> = all_matches.iter().filter(is_suggested).collect();
    suggested.sort_by_key(|(link, matches)| {
        let match_count = matches.sequence_numbers.len();
        let is_too_common = match_count > MAX_TRACE_MESSAGES;
        let name_rank = (**link != TraceLink::TraceId, !is_correlation_link(link));
        (name_rank, is_too_common, Reverse(matches.topic_count), match_count)
    });
    suggested.into_iter().map(|(link, _)| (*link).clone()).chain([TraceLink::LineageOnly]).collect()
}

impl Recorder {
    /// Fails if the history does not hold the message, or the link is invalid.
    pub fn start_trace(&self, request: TraceRequest, cache: &mut ScanCache) -> Result<(TracePlan, Scan), Status> {
        let TraceRequest { project, message_id, publish_time, link: requested_link } = request;
        let record = message_id.parse().ok().and_then(|number| self.find_record(number)).map(|(_, _, record)| record);
        let has_publish_time =
            |record: &&Record| publish_time.is_none_or(|time| time == record.message.get_publish_time());
        let Some(record) = record.filter(has_publish_time) else {
            return Err(Status::new(Code::NotFound, format!("The history does not hold message {message_id:.40}.")));
        };
        let mut links = list_candidate_links(&record.message);
        links.truncate(MAX_PREDICATES - 1);
        if let Some(link) = &requested_link
            && links.iter().all(|candidate| candidate.link != *link)
        {
            links.extend(LinkValue::read(link.clone(), &record.message)?);
        }
        let mut scan = cache.take_link_scan(&links);
        self.start_scan(&mut scan, &self.list_project_topics(&project));
        Ok((TracePlan { project, sequence_number: record.sequence_number, requested_link, links }, scan))
    }

    /// `scan` must be the one that was returned with `plan`, and be finished.
    pub fn build_trace(&self, plan: &TracePlan, scan: &Scan, resolve_service_name: ServiceNameResolver) -> Trace {
        let topics = self.list_project_topics(&plan.project);
        let indexed_links = plan.links.iter().enumerate();
        let all_matches: Vec<_> =
            indexed_links.map(|(bit, value)| (&value.link, find_link_matches(&topics, scan, bit))).collect();
        let suggested_links = suggest_links(plan, &all_matches);
        let link = plan.requested_link.clone().unwrap_or_else(|| suggested_links[0].clone());
        let link_matches = all_matches.into_iter().find(|(candidate, _)| **candidate == link);
        let mut linked_numbers = link_matches.map(|(_, matches)| matches.sequence_numbers).unwrap_or_default();
        // Of too many messages, those that were published closest to the requested one are kept.
        linked_numbers.sort_by_key(|number| number.abs_diff(plan.sequence_number));
        let mut members = Members::new();
        self.add_lineage(plan.sequence_number, &mut members);
        for number in linked_numbers.iter().take(MAX_TRACE_MESSAGES) {
            self.add_lineage(*number, &mut members);
        }
        let omitted_count = linked_numbers.iter().filter(|number| !members.contains_key(number)).count() as u64;
        let messages = members
            .into_values()
            .map(|(topic, index, record)| topic.build_message(index, record, true, resolve_service_name))
            .collect();
        Trace { link, suggested_links, messages, omitted_count }
    }

    /// Adds a message with its sources and copies, transitively, for as long as `members` is not full.
    fn add_lineage<'a>(&'a self, sequence_number: u64, members: &mut Members<'a>) {
        let mut pending_numbers = VecDeque::from([sequence_number]);
        let mut visited_numbers = BTreeSet::new();
        while members.len() < MAX_TRACE_MESSAGES
            && let Some(number) = pending_numbers.pop_front()
        {
            if members.contains_key(&number) || !visited_numbers.insert(number) {
                continue;
            }
            if let Some((topic, index, record)) = self.find_record(number) {
                members.insert(number, (topic, index, record));
                pending_numbers.extend(record.get_source_number());
            }
            // The copies of an evicted source are still joined to each other.
            let copy_numbers = self.iter_topics().flat_map(|topic| topic.iter_copies(number));
            pending_numbers.extend(copy_numbers.take(MAX_TRACE_MESSAGES));
        }
    }
}
