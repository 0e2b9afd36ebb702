//! A project's topics and subscriptions, and how they connect.

use pubscope_client::{Client, Result};
use pubscope_model::internal::is_internal_resource;
use pubscope_model::{DELETED_TOPIC, Message, Resource, Subscription, Topic, dead_letter};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Catalog {
    /// Sorted by name, as is `subscriptions`.
    topics: Vec<Topic>,
    subscriptions: Vec<Subscription>,
    /// Indices into `subscriptions`, sorted by topic.
    by_topic: Vec<usize>,
    /// Indices into `subscriptions`, sorted by dead-letter topic.
    by_dead_letter_topic: Vec<usize>,
    /// False until every page has loaded.
    pub is_complete: bool,
}

/// A line of the sidebar's tree.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum TreeRow<'a> {
    Topic(&'a Topic),
    /// Heads the subscriptions whose topic is in another project, or deleted.
    OrphanHeader,
    Subscription(&'a Subscription),
}

/// One sort serves every list, since each copy of the algorithm costs the page several kilobytes.
pub fn sort_indices_by_key<'a>(length: usize, get_key: &dyn Fn(usize) -> &'a str) -> Vec<usize> {
    sort_indices(length, &|left, right| get_key(left).cmp(get_key(right)))
}

pub fn sort_indices(length: usize, compare: &dyn Fn(usize, usize) -> std::cmp::Ordering) -> Vec<usize> {
    let mut indices: Vec<usize> = (0..length).collect();
    indices.sort_unstable_by(|&left, &right| compare(left, right).then(left.cmp(&right)));
    indices
}

fn sort_by_name<R: Resource + Default>(mut resources: Vec<R>) -> Vec<R> {
    let sorted_indices = sort_indices_by_key(resources.len(), &|index| resources[index].name());
    sorted_indices.into_iter().map(|index| std::mem::take(&mut resources[index])).collect()
}

fn get_dead_letter_key(subscription: &Subscription) -> &str {
    subscription.get_dead_letter_topic().unwrap_or_default()
}

/// Whether a name has every word of a search, in any case.
pub fn matches_name_search(name: &str, search: &str) -> bool {
    search
        .split_whitespace()
        .all(|word| name.as_bytes().windows(word.len()).any(|part| part.eq_ignore_ascii_case(word.as_bytes())))
}

impl Catalog {
    pub fn new(topics: Vec<Topic>, mut subscriptions: Vec<Subscription>) -> Self {
        subscriptions.retain(|subscription| !is_internal_resource(&subscription.name));
        let topics = sort_by_name(topics);
        let subscriptions = sort_by_name(subscriptions);
        let by_topic = sort_indices_by_key(subscriptions.len(), &|index| &subscriptions[index].topic);
        let by_dead_letter_topic =
            sort_indices_by_key(subscriptions.len(), &|index| get_dead_letter_key(&subscriptions[index]));
        Self { topics, subscriptions, by_topic, by_dead_letter_topic, is_complete: true }
    }

    /// Reads every page of both lists. `on_first_page` receives the first pages if more follow.
    pub async fn load(client: &Client, on_first_page: Option<&dyn Fn(Self)>) -> Result<Self> {
        let (mut topics, mut subscriptions) =
            futures::future::try_join(client.list_page::<Topic>(""), client.list_page::<Subscription>("")).await?;
        let has_more_pages = !topics.next_page_token.is_empty() || !subscriptions.next_page_token.is_empty();
        if let Some(on_first_page) = on_first_page.filter(|_| has_more_pages) {
            on_first_page(Self { is_complete: false, ..Self::new(topics.items.clone(), subscriptions.items.clone()) });
        }
        while !topics.next_page_token.is_empty() {
            let page = client.list_page(&topics.next_page_token).await?;
            topics.items.extend(page.items);
            topics.next_page_token = page.next_page_token;
        }
        while !subscriptions.next_page_token.is_empty() {
            let page = client.list_page(&subscriptions.next_page_token).await?;
            subscriptions.items.extend(page.items);
            subscriptions.next_page_token = page.next_page_token;
        }
        Ok(Self::new(topics.items, subscriptions.items))
    }

    pub fn topics(&self) -> &[Topic] {
        &self.topics
    }

    pub fn subscriptions(&self) -> &[Subscription] {
        &self.subscriptions
    }

    pub fn is_empty(&self) -> bool {
        self.topics.is_empty() && self.subscriptions.is_empty()
    }

    pub fn get_topic(&self, name: &str) -> Option<&Topic> {
        self.topics.binary_search_by(|topic| topic.name.as_str().cmp(name)).ok().map(|index| &self.topics[index])
    }

    pub fn find_subscription_index(&self, name: &str) -> Option<usize> {
        self.subscriptions.binary_search_by(|subscription| subscription.name.as_str().cmp(name)).ok()
    }

    pub fn get_subscription(&self, name: &str) -> Option<&Subscription> {
        self.find_subscription_index(name).map(|index| &self.subscriptions[index])
    }

    /// Returns the subscriptions whose key is `needle`. `sorted_indices` must be sorted by `get_key`.
    fn find_by_key<'a>(
        &'a self,
        sorted_indices: &'a [usize],
        get_key: fn(&Subscription) -> &str,
        needle: &'a str,
    ) -> impl Iterator<Item = &'a Subscription> {
        let start_index = sorted_indices.partition_point(|&index| get_key(&self.subscriptions[index]) < needle);
        sorted_indices[start_index..]
            .iter()
            .map(|&index| &self.subscriptions[index])
            .take_while(move |subscription| get_key(subscription) == needle)
    }

    /// Covers only this project. A topic can have subscriptions in other projects too.
    pub fn iter_topic_subscriptions<'a>(&'a self, topic: &'a str) -> impl Iterator<Item = &'a Subscription> {
        self.find_by_key(&self.by_topic, |subscription| &subscription.topic, topic)
    }

    /// The subscriptions whose dead letters go to this topic.
    pub fn iter_dead_letter_sources<'a>(&'a self, topic: &'a str) -> impl Iterator<Item = &'a Subscription> {
        self.find_by_key(&self.by_dead_letter_topic, get_dead_letter_key, topic)
    }

    /// Returns the topic that a dead letter was first published to.
    pub fn get_origin_topic(&self, message: &Message) -> Option<&str> {
        let source = self.get_subscription(&dead_letter::get_source_subscription(message)?)?;
        Some(source.topic.as_str()).filter(|topic| *topic != DELETED_TOPIC)
    }

    /// Each topic followed by its subscriptions, then the subscriptions whose topic is elsewhere or deleted.
    pub fn iter_tree_rows(&self) -> impl Iterator<Item = TreeRow<'_>> {
        let attached = self.topics.iter().flat_map(|topic| {
            std::iter::once(TreeRow::Topic(topic))
                .chain(self.iter_topic_subscriptions(&topic.name).map(TreeRow::Subscription))
        });
        let mut orphans =
            self.subscriptions.iter().filter(|subscription| self.get_topic(&subscription.topic).is_none()).peekable();
        attached.chain(orphans.peek().map(|_| TreeRow::OrphanHeader)).chain(orphans.map(TreeRow::Subscription))
    }
}
