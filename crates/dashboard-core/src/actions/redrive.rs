//! The topics that dead letters are republished to, and the subscriptions that receive them.

use std::collections::{BTreeMap, BTreeSet};

use pubscope_client::{Code, Result};
use pubscope_model::filter::Filter;
use pubscope_model::{DELETED_TOPIC, Message, Subscription, Topic, dead_letter};

use super::{SkipReason, list_topic_subscriptions};
use crate::draft::{Draft, DraftError};
use crate::session::Session;

const MATCH_ALL: Filter = Filter::All(Vec::new());
const MATCH_NONE: Filter = Filter::Any(Vec::new());

#[derive(Clone, Debug, Default, PartialEq)]
pub enum Edit {
    #[default]
    None,
    /// For a single message.
    Replace(Box<Draft>),
    /// Replaces text in the body, and sets attributes; an empty value removes one.
    Patch { find: String, replace: String, attributes: Vec<(String, String)> },
}

/// Returns the body with `find` replaced, or `None` if it is not text or does not contain `find`.
fn replace_text(message: &Message, find: &str, replace: &str) -> Option<String> {
    let text = str::from_utf8(&message.data).ok()?;
    (!find.is_empty() && text.contains(find)).then(|| text.replace(find, replace))
}

/// What replacing a text does to the messages that were checked.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct EditPreview {
    pub checked_count: usize,
    pub match_count: usize,
    /// The text around the first match, before and after the replacement.
    pub example: Option<(String, String)>,
}

impl EditPreview {
    pub fn add_message(&mut self, message: &Message, find: &str, replace: &str) {
        const CONTEXT_BYTES: usize = 40;
        self.checked_count += 1;
        let text = str::from_utf8(&message.data).unwrap_or_default();
        let Some((before, after)) = text.split_once(find).filter(|_| !find.is_empty()) else { return };
        self.match_count += 1;
        self.example.get_or_insert_with(|| {
            let before = &before[before.ceil_char_boundary(before.len().saturating_sub(CONTEXT_BYTES))..];
            let excerpt = format!("{before}{find}{}", &after[..after.floor_char_boundary(CONTEXT_BYTES)]);
            let edited = excerpt.replace(find, replace);
            (excerpt, edited)
        });
    }
}

impl Edit {
    fn apply(&self, original: &Message) -> Result<Message, DraftError> {
        let mut message = original.copy_for_republish();
        match self {
            Self::None => {}
            Self::Replace(draft) => message = draft.build_message(1)?,
            Self::Patch { find, replace, attributes } => {
                if let Some(text) = replace_text(&message, find, replace) {
                    message.data = text.into();
                }
                let is_edited = |key: &str| attributes.iter().any(|(edited, _)| edited == key);
                let unchanged = message
                    .attributes
                    .iter()
                    .filter(|(key, _)| !is_edited(key))
                    .map(|(key, value)| (key.to_owned(), value.to_owned()));
                let assigned = attributes.iter().filter(|(key, value)| !key.is_empty() && !value.is_empty()).cloned();
                message.attributes = unchanged.chain(assigned).collect();
            }
        }
        message.validate().map_err(DraftError::InvalidMessage)?;
        Ok(message)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Destination {
    /// The subscriptions that dead-lettered the messages for this topic.
    pub source_subscriptions: Vec<String>,
    /// Each receives the copies that match its filter.
    pub subscriptions: Vec<(String, Filter)>,
    /// Whether the topic has message transforms.
    pub has_transforms: bool,
}

impl Destination {
    async fn fetch(session: &Session, topic: &str, sources: Vec<String>) -> Result<Self> {
        let capabilities = session.get_capabilities();
        let topic_config = session.client.get::<Topic>(topic).await;
        let has_transforms = capabilities.applies_all_settings
            && topic_config.is_ok_and(|config| config.extra_fields.contains_key("messageTransforms"));
        let mut subscriptions = Vec::new();
        for name in list_topic_subscriptions(session, topic).await? {
            match session.client.get::<Subscription>(&name).await {
                Ok(config) if config.detached => {}
                Ok(config) => {
                    let filter = Filter::parse(&config.filter).ok().filter(|_| capabilities.applies_filters);
                    subscriptions.push((name, filter.unwrap_or(MATCH_ALL)));
                }
                // A subscription that the user can't read is listed, but is not assumed to receive anything.
                Err(error) if error.code() == Code::PermissionDenied => subscriptions.push((name, MATCH_NONE)),
                Err(error) => return Err(error),
            }
        }
        Ok(Self { source_subscriptions: sources, subscriptions, has_transforms })
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct RedrivePlan {
    /// By topic.
    pub destinations: BTreeMap<String, Destination>,
    /// Source subscriptions that were deleted, or whose topic was deleted.
    pub deleted_source_subscriptions: Vec<String>,
    target_topic: Option<String>,
    pub edit: Edit,
}

impl RedrivePlan {
    /// Routes the dead letters of each of `sources` to its topic, or all of them to `target_topic` if that is set.
    pub async fn new(session: &Session, sources: BTreeSet<String>, target_topic: Option<String>) -> Result<Self> {
        let mut topics: BTreeMap<String, Vec<String>> = BTreeMap::new();
        let mut plan = Self { target_topic, ..Self::default() };
        if let Some(topic) = &plan.target_topic {
            topics.insert(session.client.get::<Topic>(topic).await?.name, Vec::new());
        } else {
            for source in sources {
                match session.client.get::<Subscription>(&source).await {
                    Ok(config) if config.topic != DELETED_TOPIC => topics.entry(config.topic).or_default().push(source),
                    Err(error) if !matches!(error.code(), Code::NotFound | Code::InvalidArgument) => return Err(error),
                    _ => plan.deleted_source_subscriptions.push(source),
                }
            }
        }
        for (topic, sources) in topics {
            let destination = Destination::fetch(session, &topic, sources).await?;
            plan.destinations.insert(topic, destination);
        }
        Ok(plan)
    }

    pub fn can_deliver(&self) -> bool {
        self.destinations.values().any(|destination| !destination.subscriptions.is_empty())
    }

    /// Whether each of `copies` matches a planned subscription of `topic` that is among `existing_subscriptions`.
    pub fn has_receivers(&self, topic: &str, existing_subscriptions: &[String], copies: &[Message]) -> bool {
        let planned = self.destinations.get(topic).into_iter().flat_map(|destination| &destination.subscriptions);
        let filters: Vec<&Filter> =
            planned.filter(|(name, _)| existing_subscriptions.contains(name)).map(|(_, filter)| filter).collect();
        copies.iter().all(|copy| filters.iter().any(|filter| filter.matches(&copy.attributes)))
    }

    /// Returns the destination topic and the copy to publish, or the reason to skip `message`.
    pub fn route_message(&self, message: &Message) -> Result<(&str, Message), SkipReason> {
        let mut destinations = self.destinations.iter();
        let (topic, destination) = if self.target_topic.is_some() {
            destinations.next().ok_or(SkipReason::NotADeadLetter)?
        } else {
            let source = dead_letter::get_source_subscription(message).ok_or(SkipReason::NotADeadLetter)?;
            let matching = destinations.find(|(_, destination)| destination.source_subscriptions.contains(&source));
            matching.ok_or(SkipReason::UnknownSourceTopic { source })?
        };
        let copy =
            self.edit.apply(message).map_err(|error| SkipReason::InvalidCopy { error_message: error.to_string() })?;
        if !destination.subscriptions.iter().any(|(_, filter)| filter.matches(&copy.attributes)) {
            return Err(SkipReason::NoReceiver { topic: topic.clone() });
        }
        Ok((topic, copy))
    }
}
