//! Publishing in few requests. A request has one ordering key. Messages are sent in their exact order if that needs at
//! most `MAX_SEQUENTIAL_REQUESTS`, and are otherwise grouped by key, each group in order.

use std::collections::{HashMap, VecDeque};

use pubscope_client::{Client, Result, split_publish_batches};
use pubscope_model::{Message, limits};

/// A browser has six connections to a host, and the page's polls need some of them.
const MAX_CONCURRENT_REQUESTS: usize = 4;
const MAX_SEQUENTIAL_REQUESTS: usize = 50;
const MAX_GROUP_BYTES: usize = limits::MAX_PUBLISH_BYTES / 5;
const MAX_QUEUED_MESSAGES: usize = 50_000;
const MAX_QUEUED_BYTES: usize = 64_000_000;

struct Group<T> {
    topic: String,
    messages: Vec<Message>,
    /// The caller's value for each of `messages`.
    tags: Vec<T>,
    byte_count: usize,
}

pub(super) struct PublishQueue<T> {
    groups: VecDeque<Group<T>>,
    /// If false, each group is a run of consecutive messages, and the groups are sent one at a time.
    is_grouped_by_key: bool,
    /// Indexes in `groups`, by topic and ordering key. It is valid only until the first round.
    group_indexes: HashMap<(String, String), usize>,
    message_count: usize,
    byte_count: usize,
    has_full_group: bool,
}

/// One publish request and its result.
pub(super) struct SentRequest<T> {
    pub topic: String,
    pub messages: Vec<Message>,
    pub tags: Vec<T>,
    pub result: Result<Vec<String>>,
}

impl<T> Default for PublishQueue<T> {
    fn default() -> Self {
        Self {
            groups: VecDeque::new(),
            is_grouped_by_key: false,
            group_indexes: HashMap::new(),
            message_count: 0,
            byte_count: 0,
            has_full_group: false,
        }
    }
}

impl<T> PublishQueue<T> {
    pub(super) fn push(&mut self, topic: &str, message: Message, tag: T) {
        if !self.is_grouped_by_key && self.groups.len() > MAX_SEQUENTIAL_REQUESTS {
            self.group_by_key();
        }
        let group_key = (topic.to_owned(), message.ordering_key.clone());
        let index = self.group_indexes.entry(group_key).or_insert(self.groups.len());
        if !self.is_grouped_by_key && *index + 1 < self.groups.len() {
            *index = self.groups.len();
        }
        let index = *index;
        if index == self.groups.len() {
            self.groups.push_back(Group { topic: topic.into(), messages: Vec::new(), tags: Vec::new(), byte_count: 0 });
        }
        let group = &mut self.groups[index];
        group.byte_count += message.get_size_bytes();
        self.byte_count += message.get_size_bytes();
        self.message_count += 1;
        group.messages.push(message);
        group.tags.push(tag);
        self.has_full_group |=
            group.messages.len() >= limits::MAX_PUBLISH_MESSAGES || group.byte_count >= MAX_GROUP_BYTES;
    }

    fn group_by_key(&mut self) {
        let runs = std::mem::replace(self, Self { is_grouped_by_key: true, ..Self::default() }).groups;
        for Group { topic, messages, tags, .. } in runs {
            for (message, tag) in messages.into_iter().zip(tags) {
                self.push(&topic, message, tag);
            }
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.groups.is_empty()
    }

    /// Whether more messages would not make the requests larger, or would take too much memory.
    pub(super) fn is_full(&self) -> bool {
        self.has_full_group || self.message_count >= MAX_QUEUED_MESSAGES || self.byte_count >= MAX_QUEUED_BYTES
    }

    /// Sends the next request of each of the first few groups. After a failure the caller must stop, or a key's later
    /// messages would overtake the failed ones.
    pub(super) async fn publish_round(&mut self, client: &Client) -> Vec<SentRequest<T>> {
        let group_count = self.groups.len().min(if self.is_grouped_by_key { MAX_CONCURRENT_REQUESTS } else { 1 });
        let send_next_request = async |group: &mut Group<T>| {
            let length = split_publish_batches(&group.messages).next().map_or(0, <[Message]>::len);
            let messages: Vec<Message> = group.messages.drain(..length).collect();
            let result = client.publish(&group.topic, &messages).await;
            SentRequest { topic: group.topic.clone(), messages, tags: group.tags.drain(..length).collect(), result }
        };
        let mut groups: Vec<Group<T>> = self.groups.drain(..group_count).collect();
        let requests = futures::future::join_all(groups.iter_mut().map(send_next_request)).await;
        for group in groups.into_iter().rev().filter(|group| !group.messages.is_empty()) {
            self.groups.push_front(group);
        }
        requests
    }
}
