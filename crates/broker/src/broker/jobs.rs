//! Work proportional to a backlog runs in slices, so that no call blocks the others.

use std::collections::VecDeque;
use std::ops::Range;

use pubscope_model::Timestamp;

use super::Broker;
use crate::id::InstanceId;
use crate::journal::JournalEntry;
use crate::slice_budget::{JobStatus, SliceBudget};
use crate::stored::MessageRef;
use crate::subscription::SubscriptionState;

/// Jobs are numbered in the order in which they start.
pub type JobId = u64;

pub(super) enum Job {
    /// Journals the entries that the iterator yields. Advancing the iterator also frees the memory that it owns.
    Drain(Box<dyn Iterator<Item = Option<JournalEntry>> + Send>),
    /// Journals a new snapshot's messages at `indexes`.
    JournalSnapshot {
        name: String,
        id: InstanceId,
        indexes: Range<usize>,
    },
    /// Waits for the jobs in `prerequisites`, and then continues the subscription's seek.
    Seek {
        subscription_id: InstanceId,
        prerequisites: Range<JobId>,
    },
    /// Ends the leases and backoffs that are due, and removes expired messages.
    ExpireSubscriptionMessages(InstanceId),
    ExpireTopicMessages(String),
}

pub(super) struct Jobs {
    /// Unfinished jobs run round-robin.
    queue: VecDeque<(JobId, Job)>,
    next_id: JobId,
    slice_size: usize,
    pub budget: SliceBudget,
}

impl Default for Jobs {
    fn default() -> Self {
        Self { queue: VecDeque::new(), next_id: 0, slice_size: usize::MAX, budget: SliceBudget::unlimited() }
    }
}

impl Jobs {
    pub(super) fn start_slice(&mut self) {
        self.budget = SliceBudget::new(self.slice_size);
    }

    pub(super) fn enqueue(&mut self, job: Job) {
        self.queue.push_back((self.next_id, job));
        self.next_id += 1;
    }
}

impl Broker {
    /// Limits the bulk work of each call to `message_count` messages, and leaves the rest for
    /// [`Broker::run_job_slice`]. By default a call does all of its work at once.
    pub fn with_slice_size(mut self, message_count: usize) -> Self {
        self.jobs.slice_size = message_count;
        self.jobs.start_slice();
        self
    }

    pub fn has_jobs(&self) -> bool {
        !self.jobs.queue.is_empty()
    }

    /// The values before and after a call delimit the ids of the jobs that the call left unfinished.
    pub fn get_next_job_id(&self) -> JobId {
        self.jobs.next_id
    }

    pub fn are_jobs_finished(&self, job_ids: &Range<JobId>) -> bool {
        !self.jobs.queue.iter().any(|(id, _)| job_ids.contains(id))
    }

    pub fn run_job_slice(&mut self, now: Timestamp) {
        self.jobs.start_slice();
        while let Some((id, mut job)) = self.jobs.queue.pop_front() {
            if self.run_job(&mut job, now) == JobStatus::Unfinished {
                self.jobs.queue.push_back((id, job));
                return;
            }
        }
    }

    /// Runs `job` for as long as the current slice allows, and enqueues it if it is unfinished.
    pub(super) fn start_job(&mut self, mut job: Job, now: Timestamp) {
        if self.run_job(&mut job, now) == JobStatus::Unfinished {
            self.jobs.enqueue(job);
        }
    }

    fn run_job(&mut self, job: &mut Job, now: Timestamp) -> JobStatus {
        match job {
            Job::Drain(entries) => self.drain_into_journal(entries),
            Job::JournalSnapshot { name, id, indexes } => self.journal_snapshot(name, *id, indexes),
            Job::Seek { prerequisites, .. } if !self.are_jobs_finished(prerequisites) => JobStatus::Unfinished,
            Job::Seek { subscription_id, .. } => self.continue_seek(*subscription_id, now),
            Job::ExpireSubscriptionMessages(id) => self.expire_subscription_messages(*id, now),
            Job::ExpireTopicMessages(name) => self.expire_topic_messages(name, now),
        }
    }

    /// Runs `work` on a subscription with the remaining budget of the current slice.
    pub(super) fn run_within_budget(
        &mut self,
        id: InstanceId,
        now: Timestamp,
        work: impl FnOnce(&mut SubscriptionState, &mut SliceBudget) -> JobStatus,
    ) -> JobStatus {
        let mut budget = self.jobs.budget;
        let status = self.with_subscription_mut(id, now, |subscription| work(subscription, &mut budget));
        self.jobs.budget = budget;
        status.unwrap_or(JobStatus::Finished)
    }

    fn drain_into_journal(&mut self, entries: &mut dyn Iterator<Item = Option<JournalEntry>>) -> JobStatus {
        while self.jobs.budget.try_spend() {
            let Some(entry) = entries.next() else { return JobStatus::Finished };
            self.journal.extend(entry);
        }
        JobStatus::Unfinished
    }

    /// Releases the messages of the deleted resource `owner_id`, and removes its ack states from the store. A `None` in
    /// `messages` stands for other memory that was freed.
    pub(super) fn release_messages(
        &mut self,
        owner_id: InstanceId,
        messages: impl Iterator<Item = Option<MessageRef>> + Send + 'static,
    ) {
        let mut entries =
            messages.map(move |message| Some(JournalEntry::AckState(owner_id, message?.sequence_number, None)));
        if self.drain_into_journal(&mut entries) == JobStatus::Unfinished {
            self.jobs.enqueue(Job::Drain(Box::new(entries)));
        }
    }
}
