//! Publishing one message or many. No request is ever repeated.

use std::cell::RefCell;

use pubscope_client::Result;
use pubscope_model::Message;
use pubscope_model::internal::is_internal_resource;

use super::publish_queue::{PublishQueue, SentRequest};
use super::{ActionStatus, Interruption, Job, Report};
use crate::draft::DraftError;
use crate::session::Session;

/// Returns the full names of the user's subscriptions to a topic, in any project.
pub async fn list_topic_subscriptions(session: &Session, topic: &str) -> Result<Vec<String>> {
    let mut names = session.client.list_topic_subscriptions(topic).await?;
    names.retain(|name| !is_internal_resource(name));
    Ok(names)
}

/// Which of a list of messages were sent, so that a later call continues with the others.
#[derive(Debug, Default)]
pub struct PublishProgress {
    /// True also where the outcome is unknown.
    is_sent: Vec<bool>,
    sent_count: usize,
}

impl PublishProgress {
    pub fn new(message_count: usize) -> RefCell<Self> {
        RefCell::new(Self { is_sent: vec![false; message_count], sent_count: 0 })
    }

    pub fn get_sent_count(&self) -> usize {
        self.sent_count
    }

    pub fn get_remaining_count(&self) -> usize {
        self.is_sent.len() - self.sent_count
    }

    /// No message at or after this index was sent.
    pub fn get_sent_end(&self) -> usize {
        self.is_sent.iter().rposition(|is_sent| *is_sent).map_or(0, |index| index + 1)
    }

    fn find_unsent(&self, start: usize) -> Option<usize> {
        (start..self.is_sent.len()).find(|index| !self.is_sent[*index])
    }

    fn mark_sent(&mut self, indexes: &[usize]) {
        for index in indexes {
            self.is_sent[*index] = true;
        }
        self.sent_count += indexes.len();
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct PublishReport {
    pub requested_count: usize,
    pub published_count: usize,
    /// Their request failed in a way that does not say whether they were published.
    pub unknown_count: usize,
    pub first_id: String,
    pub last_id: String,
    /// The topic has no subscription.
    pub was_discarded: bool,
    pub interruption: Option<Interruption>,
}

impl PublishReport {
    /// Ids are decimal numbers, and concurrent requests receive theirs in any order.
    fn extend_id_range(&mut self, message_id: &str) {
        let compare_with = |other_id: &str| (message_id.len(), message_id).cmp(&(other_id.len(), other_id));
        if self.first_id.is_empty() || compare_with(&self.first_id).is_lt() {
            self.first_id = message_id.into();
        }
        if compare_with(&self.last_id).is_gt() {
            self.last_id = message_id.into();
        }
    }
}

impl Report for PublishReport {
    fn get_status(&self) -> ActionStatus {
        match &self.interruption {
            Some(interruption) => interruption.get_status(self.published_count > 0),
            None => ActionStatus::Complete,
        }
    }
}

/// Publishes the messages that `progress` has not yet marked, creating each from its index.
pub async fn publish_messages(
    session: &Session,
    topic: &str,
    progress: &RefCell<PublishProgress>,
    create_message: &dyn Fn(usize) -> Result<Message, DraftError>,
    job: &Job,
) -> PublishReport {
    let mut report = PublishReport { requested_count: progress.borrow().get_remaining_count(), ..Default::default() };
    let mut next_index = progress.borrow().find_unsent(0);
    let mut creation_error = None;
    while next_index.is_some() && creation_error.is_none() && report.interruption.is_none() {
        let Some(permit_count) = job.acquire_rate_permits().await else {
            report.interruption = Some(Interruption::Cancelled);
            break;
        };
        let mut queue = PublishQueue::default();
        for _ in 0..permit_count {
            let Some(index) = next_index.filter(|_| !queue.is_full()) else { break };
            match create_message(index) {
                Ok(message) => queue.push(topic, message, index),
                Err(error) => {
                    creation_error = Some(Interruption::Error(error.to_string()));
                    break;
                }
            }
            next_index = progress.borrow().find_unsent(index + 1);
        }
        while !queue.is_empty() && report.interruption.is_none() {
            if job.is_cancelled() {
                report.interruption = Some(Interruption::Cancelled);
                break;
            }
            for request in queue.publish_round(&session.client).await {
                record_request(session, request, &mut progress.borrow_mut(), &mut report, job);
            }
        }
    }
    report.interruption = report.interruption.or(creation_error);
    report
}

fn record_request(
    session: &Session,
    request: SentRequest<usize>,
    progress: &mut PublishProgress,
    report: &mut PublishReport,
    job: &Job,
) {
    match request.result {
        Ok(message_ids) => {
            progress.mark_sent(&request.tags);
            report.published_count += message_ids.len();
            for message_id in &message_ids {
                report.extend_id_range(message_id);
            }
            job.add_progress(request.tags.len());
        }
        Err(error) => {
            if error.is_outcome_unknown() {
                progress.mark_sent(&request.tags);
                report.unknown_count += request.tags.len();
            }
            report.interruption = Some(Interruption::Error(session.format_error(&error)));
        }
    }
}
