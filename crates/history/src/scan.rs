//! Tests recorded messages against predicates, a slice at a time. Cached results leave only new messages to test.

use std::collections::{HashMap, VecDeque};

use pubscope_formats::search::Search;
use pubscope_model::{Message, Status};

use crate::indexed_ring::IndexedRing;
use crate::link::LinkValue;
use crate::recorder::Recorder;
use crate::topic_log::{TopicLog, TopicLogId};

/// The memory of the messages that one slice tests.
const SLICE_BYTES: usize = 2_000_000;
const MAX_CACHED_SCANS: usize = 8;

/// A bit for each predicate that a message satisfies.
pub(crate) type MatchMask = u8;
pub(crate) const MAX_PREDICATES: usize = MatchMask::BITS as usize;

type Predicate = Box<dyn Fn(&Message) -> bool + Send>;

#[derive(PartialEq)]
pub(crate) enum ScanKey {
    Search(String),
    Links(Vec<LinkValue>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ScanStatus {
    Finished,
    Unfinished,
}

/// The results of a search, or of a trace's links, for the messages tested so far.
pub struct Scan {
    key: ScanKey,
    /// Empty for a blank search.
    predicates: Vec<Predicate>,
    masks: HashMap<TopicLogId, IndexedRing<MatchMask>>,
    pending_topic_ids: Vec<TopicLogId>,
    /// Later messages are left for the next request, so that publishers cannot prolong a scan.
    last_sequence_number: u64,
    /// The recorder's revision when the scan started.
    pub(crate) revision: u64,
}

impl Scan {
    fn new(key: ScanKey, predicates: Vec<Predicate>) -> Self {
        Self {
            key,
            predicates,
            masks: HashMap::new(),
            pending_topic_ids: Vec::new(),
            last_sequence_number: 0,
            revision: 0,
        }
    }

    pub(crate) fn is_blank(&self) -> bool {
        self.predicates.is_empty()
    }

    pub(crate) fn get_masks(&self, topic: &TopicLog) -> Option<&IndexedRing<MatchMask>> {
        self.masks.get(&topic.id)
    }
}

/// The latest scans, least recently used first.
#[derive(Default)]
pub struct ScanCache(VecDeque<Scan>);

impl ScanCache {
    fn take_scan(&mut self, key: &ScanKey) -> Option<Scan> {
        self.0.remove(self.0.iter().position(|scan| scan.key == *key)?)
    }

    /// Removes the scan of `search_text` from the cache, or creates it. Fails if `search_text` is invalid.
    pub fn take_search_scan(&mut self, search_text: &str) -> Result<Scan, Status> {
        let key = ScanKey::Search(search_text.into());
        if let Some(scan) = self.take_scan(&key) {
            return Ok(scan);
        }
        let search = Search::parse(search_text).map_err(|error| Status::invalid_argument(error.to_string()))?;
        let mut predicates: Vec<Predicate> = Vec::new();
        if !search.is_empty() {
            predicates.push(Box::new(move |message| search.matches(message)));
        }
        Ok(Scan::new(key, predicates))
    }

    pub(crate) fn take_link_scan(&mut self, links: &[LinkValue]) -> Scan {
        let key = ScanKey::Links(links.to_vec());
        let build_predicate = |link: &LinkValue| Box::new(link.clone().build_predicate()) as Predicate;
        self.take_scan(&key).unwrap_or_else(|| Scan::new(key, links.iter().map(build_predicate).collect()))
    }

    pub fn insert_scan(&mut self, scan: Scan) {
        if scan.is_blank() {
            return;
        }
        self.0.retain(|cached| cached.key != scan.key);
        if self.0.len() == MAX_CACHED_SCANS {
            self.0.pop_front();
        }
        self.0.push_back(scan);
    }
}

impl Recorder {
    pub(crate) fn start_scan(&self, scan: &mut Scan, topics: &[&TopicLog]) {
        scan.revision = self.get_revision();
        scan.last_sequence_number = self.get_last_sequence_number();
        scan.masks.retain(|id, masks| {
            let Some(topic) = self.get_topic(*id) else { return false };
            masks.remove_before(topic.records.get_indexes().start, drop);
            true
        });
        if !scan.is_blank() {
            scan.pending_topic_ids = topics.iter().map(|topic| topic.id).collect();
        }
    }

    /// Events may be applied between two slices.
    pub fn scan_slice(&self, scan: &mut Scan) -> ScanStatus {
        let mut scanned_bytes = 0;
        while let Some(&id) = scan.pending_topic_ids.last() {
            if let Some(topic) = self.get_topic(id) {
                let masks = scan.masks.entry(id).or_default();
                masks.remove_before(topic.records.get_indexes().start, drop);
                while let Some(record) = topic.records.get(masks.get_indexes().end)
                    && record.sequence_number <= scan.last_sequence_number
                {
                    if scanned_bytes >= SLICE_BYTES {
                        return ScanStatus::Unfinished;
                    }
                    scanned_bytes += record.message_bytes;
                    let results = scan.predicates.iter().map(|predicate| predicate(&record.message));
                    masks.push(results.enumerate().map(|(bit, is_match)| MatchMask::from(is_match) << bit).sum());
                }
            }
            scan.pending_topic_ids.pop();
        }
        ScanStatus::Finished
    }
}
