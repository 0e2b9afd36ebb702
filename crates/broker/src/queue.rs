//! One subscription's unacked messages: their delivery states and their delivery order.

use std::collections::{BTreeSet, HashMap, VecDeque};
use std::sync::Arc;

use pubscope_inspection::{BlockedKey, DeliveryAttempt, DeliveryOutcome};
use pubscope_model::{SignedDuration, Timestamp};

use crate::flow_control::FlowControlPermit;
use crate::sample_ring::ALLOCATION_OVERHEAD_BYTES;
use crate::sequence_map::{SequenceMap, shrink_if_sparse};
use crate::stored::MessageRef;

const MAX_PREVIOUS_ATTEMPTS: usize = 10;
/// The memory of an ordering key that has unacked messages, in addition to the key's length.
const KEY_QUEUE_BYTES: usize = 200;
const MAX_UNUSED_KEY_QUEUES: usize = 64;
/// `ready` is deduplicated once its length exceeds twice the entry count by this many.
const MAX_STALE_READY_COUNT: usize = 1_000;

#[derive(Debug)]
pub(crate) struct Lease {
    pub lease_number: u64,
    pub start_time: Timestamp,
    pub deadline: Timestamp,
    pub consumer: Arc<str>,
    /// Counts against a stream's flow control until the lease is dropped.
    pub _permit: Option<FlowControlPermit>,
}

#[derive(Debug)]
pub(crate) enum DeliveryState {
    Waiting,
    Leased(Lease),
    /// Not deliverable until this time, because of the retry policy's backoff.
    BackingOff(Timestamp),
    /// Withheld from consumers for a dashboard. It is not a delivery, so its expiry does not count as a failure.
    Reserved {
        lease_number: u64,
        deadline: Timestamp,
    },
    /// Acked before an earlier message with the same ordering key. If that one fails, this one is redelivered too.
    AckedEarly,
}

#[derive(Debug)]
pub(crate) struct QueueEntry {
    pub message: MessageRef,
    pub state: DeliveryState,
    /// Nacks and expired deadlines.
    pub failure_count: u32,
    /// The latest deliveries that have ended without removing the message.
    /// It does not grow while the queue is over `max_attempt_bytes`.
    pub previous_attempts: Vec<DeliveryAttempt>,
    /// How the last delivery ended, if there was one.
    pub last_outcome: Option<DeliveryOutcome>,
}

impl QueueEntry {
    fn new(message: MessageRef, failure_count: u32) -> Self {
        Self {
            message,
            state: DeliveryState::Waiting,
            failure_count,
            previous_attempts: Vec::new(),
            last_outcome: None,
        }
    }

    /// Returns the current lease as a delivery attempt. `end_time` defaults to the lease's deadline.
    pub(crate) fn get_current_attempt(
        &self,
        outcome: DeliveryOutcome,
        end_time: Option<Timestamp>,
    ) -> Option<DeliveryAttempt> {
        let DeliveryState::Leased(lease) = &self.state else { return None };
        Some(DeliveryAttempt {
            number: self.failure_count + 1,
            start_time: lease.start_time,
            end_time: end_time.unwrap_or(lease.deadline),
            consumer: lease.consumer.clone(),
            outcome,
        })
    }

    pub(crate) fn list_attempts(&self) -> Vec<DeliveryAttempt> {
        let current_attempt = self.get_current_attempt(DeliveryOutcome::Leased, None);
        self.previous_attempts.iter().cloned().chain(current_attempt).collect()
    }

    fn get_attempt_bytes(&self) -> usize {
        match self.previous_attempts.capacity() {
            0 => 0,
            capacity => capacity * size_of::<DeliveryAttempt>() + ALLOCATION_OVERHEAD_BYTES,
        }
    }

    fn end_lease(&mut self, outcome: DeliveryOutcome, has_attempt_budget: bool, now: Timestamp) {
        let Some(attempt) = self.get_current_attempt(outcome, Some(now)) else { return };
        self.last_outcome = Some(outcome);
        if self.previous_attempts.len() == MAX_PREVIOUS_ATTEMPTS
            || (!has_attempt_budget && !self.previous_attempts.is_empty())
        {
            self.previous_attempts.remove(0);
        } else if !has_attempt_budget {
            return;
        }
        self.previous_attempts.reserve_exact(1);
        self.previous_attempts.push(attempt);
    }

    fn get_deadline(&self) -> Option<Timestamp> {
        match self.state {
            DeliveryState::Leased(Lease { deadline, .. })
            | DeliveryState::BackingOff(deadline)
            | DeliveryState::Reserved { deadline, .. } => Some(deadline),
            DeliveryState::Waiting | DeliveryState::AckedEarly => None,
        }
    }
}

/// The messages of one ordering key. Only one batch of them is leased at a time.
#[derive(Debug, Default)]
struct OrderingKeyQueue {
    messages: VecDeque<u64>,
    leased_count: usize,
}

#[derive(Debug, Default)]
pub(crate) struct MessageQueue {
    entries: SequenceMap<QueueEntry>,
    /// Candidates for delivery. A key queue is represented by its first message. Stale candidates are skipped.
    ready: VecDeque<u64>,
    deadlines: BTreeSet<(Timestamp, u64)>,
    /// `None` if message ordering is disabled.
    key_queues: Option<HashMap<String, OrderingKeyQueue>>,
    byte_count: u64,
    leased_count: u64,
    key_queue_bytes: usize,
    /// The memory of every entry's `previous_attempts`.
    attempt_bytes: usize,
    pub max_attempt_bytes: usize,
}

impl MessageQueue {
    pub(crate) fn new(is_ordered: bool) -> Self {
        Self { key_queues: is_ordered.then(HashMap::new), ..Self::default() }
    }

    pub(crate) fn get_entries(&self) -> &SequenceMap<QueueEntry> {
        &self.entries
    }

    pub(crate) fn get_byte_count(&self) -> u64 {
        self.byte_count
    }

    pub(crate) fn get_leased_count(&self) -> u64 {
        self.leased_count
    }

    pub(crate) fn get_key_queue_bytes(&self) -> usize {
        self.key_queue_bytes
    }

    pub(crate) fn get_attempt_bytes(&self) -> usize {
        self.attempt_bytes
    }

    pub(crate) fn may_have_ready(&self) -> bool {
        !self.ready.is_empty()
    }

    /// Returns the earliest deadline of a lease, backoff or reservation, and the message's sequence number.
    pub(crate) fn get_first_deadline(&self) -> Option<(Timestamp, u64)> {
        self.deadlines.first().copied()
    }

    /// Has one item for each deadline: the consumer that holds the lease, or `None` for a backoff or a reservation.
    pub(crate) fn iter_lease_holders(&self) -> impl Iterator<Item = Option<&Arc<str>>> {
        self.deadlines.iter().map(|(_, sequence_number)| match &self.entries.get(*sequence_number)?.state {
            DeliveryState::Leased(lease) => Some(&lease.consumer),
            _ => None,
        })
    }

    fn get_key_queue(&self, message: &MessageRef) -> Option<&OrderingKeyQueue> {
        self.key_queues.as_ref()?.get(&message.ordering_key)
    }

    /// Whether an earlier message with the same ordering key is still unacked.
    pub(crate) fn has_unacked_predecessor(&self, message: &MessageRef) -> bool {
        self.get_key_queue(message)
            .is_some_and(|key_queue| key_queue.messages.front() != Some(&message.sequence_number))
    }

    /// Messages must be pushed in the order of their sequence numbers.
    pub(crate) fn push(&mut self, message: MessageRef, failure_count: u32) {
        let sequence_number = message.sequence_number;
        let mut is_first_of_key = true;
        if let Some(key_queues) = &mut self.key_queues
            && !message.ordering_key.is_empty()
        {
            let key_queue = key_queues.entry(message.ordering_key.clone()).or_default();
            key_queue.messages.push_back(sequence_number);
            is_first_of_key = key_queue.messages.len() == 1;
            if is_first_of_key {
                self.key_queue_bytes += KEY_QUEUE_BYTES + message.ordering_key.len();
            }
        }
        if is_first_of_key {
            self.ready.push_back(sequence_number);
        }
        self.byte_count += message.get_size_bytes() as u64;
        self.entries.push(sequence_number, QueueEntry::new(message, failure_count));
    }

    /// Like [`Self::push`], for a message that is not in the queue and may be older than those that are.
    pub(crate) fn insert(&mut self, message: MessageRef) {
        let sequence_number = message.sequence_number;
        if let Some(key_queues) = &mut self.key_queues
            && !message.ordering_key.is_empty()
        {
            let numbers = &mut key_queues.entry(message.ordering_key.clone()).or_default().messages;
            if numbers.is_empty() {
                self.key_queue_bytes += KEY_QUEUE_BYTES + message.ordering_key.len();
            }
            numbers.insert(numbers.partition_point(|number| *number < sequence_number), sequence_number);
        }
        self.byte_count += message.get_size_bytes() as u64;
        self.mark_ready(&message);
        self.entries.insert(sequence_number, QueueEntry::new(message, 0));
    }

    pub(crate) fn is_ordering_key_leased(&self, ordering_key: &str) -> bool {
        let key_queue = self.key_queues.as_ref().and_then(|key_queues| key_queues.get(ordering_key));
        key_queue.is_some_and(|key_queue| key_queue.leased_count > 0)
    }

    /// Every state transition goes through this function, which keeps the deadlines and the counters consistent.
    fn set_state(
        &mut self,
        sequence_number: u64,
        state: DeliveryState,
        lease_end: Option<(DeliveryOutcome, Timestamp)>,
    ) -> Option<&mut QueueEntry> {
        let entry = self.entries.get_mut(sequence_number)?;
        if let Some(deadline) = entry.get_deadline() {
            self.deadlines.remove(&(deadline, sequence_number));
        }
        if let Some((outcome, now)) = lease_end {
            let has_attempt_budget = self.attempt_bytes < self.max_attempt_bytes;
            self.attempt_bytes -= entry.get_attempt_bytes();
            entry.end_lease(outcome, has_attempt_budget, now);
            self.attempt_bytes += entry.get_attempt_bytes();
        }
        let was_leased = matches!(entry.state, DeliveryState::Leased(_));
        let is_leased = matches!(state, DeliveryState::Leased(_));
        let leased_count_delta = i8::from(is_leased) - i8::from(was_leased);
        self.leased_count = self.leased_count.saturating_add_signed(leased_count_delta.into());
        if let Some(key_queues) = &mut self.key_queues
            && let Some(key_queue) = key_queues.get_mut(&entry.message.ordering_key)
        {
            key_queue.leased_count = key_queue.leased_count.saturating_add_signed(leased_count_delta.into());
        }
        entry.state = state;
        if let Some(deadline) = entry.get_deadline() {
            self.deadlines.insert((deadline, sequence_number));
        }
        Some(entry)
    }

    /// Leases messages for as long as `grant_lease` returns a lease for the next one.
    pub(crate) fn lease_messages(&mut self, mut grant_lease: impl FnMut(&QueueEntry) -> Option<Lease>) {
        while let Some(&first) = self.ready.front() {
            let waiting = self.entries.get(first).filter(|entry| matches!(entry.state, DeliveryState::Waiting));
            let is_key_available = |entry: &&QueueEntry| {
                self.get_key_queue(&entry.message)
                    .is_none_or(|key_queue| key_queue.leased_count == 0 && key_queue.messages.front() == Some(&first))
            };
            let Some(entry) = waiting.filter(is_key_available) else {
                self.ready.pop_front();
                continue;
            };
            let Some(lease) = grant_lease(entry) else { return };
            let mut follower_leases = Vec::new();
            let key_queue = self.get_key_queue(&entry.message);
            for sequence_number in key_queue.into_iter().flat_map(|key_queue| key_queue.messages.iter().skip(1)) {
                let follower =
                    self.entries.get(*sequence_number).filter(|entry| matches!(entry.state, DeliveryState::Waiting));
                let Some(lease) = follower.and_then(&mut grant_lease) else { break };
                follower_leases.push((*sequence_number, lease));
            }
            self.ready.pop_front();
            self.set_state(first, DeliveryState::Leased(lease), None);
            for (sequence_number, lease) in follower_leases {
                self.set_state(sequence_number, DeliveryState::Leased(lease), None);
            }
        }
    }

    pub(crate) fn extend_lease(&mut self, sequence_number: u64, deadline: Timestamp) {
        if let Some(QueueEntry { state: DeliveryState::Leased(lease), .. }) = self.entries.get_mut(sequence_number) {
            self.deadlines.remove(&(lease.deadline, sequence_number));
            lease.deadline = deadline;
            self.deadlines.insert((deadline, sequence_number));
        }
    }

    pub(crate) fn reserve_message(&mut self, sequence_number: u64, lease_number: u64, deadline: Timestamp) {
        self.set_state(sequence_number, DeliveryState::Reserved { lease_number, deadline }, None);
    }

    pub(crate) fn ack_early(&mut self, sequence_number: u64, now: Timestamp) {
        let lease_end = Some((DeliveryOutcome::Acked, now));
        if let Some(entry) = self.set_state(sequence_number, DeliveryState::AckedEarly, lease_end) {
            let message = entry.message.clone();
            self.mark_ready(&message);
        }
    }

    /// Ends a lease without an ack, and revokes the leases and early acks of later messages with the same ordering key.
    /// Returns the sequence numbers of those messages.
    pub(crate) fn fail_delivery(
        &mut self,
        sequence_number: u64,
        outcome: DeliveryOutcome,
        backoff: SignedDuration,
        now: Timestamp,
    ) -> Vec<u64> {
        let state = if backoff > SignedDuration::ZERO {
            DeliveryState::BackingOff(now + backoff)
        } else {
            DeliveryState::Waiting
        };
        let Some(entry) = self.set_state(sequence_number, state, Some((outcome, now))) else { return Vec::new() };
        entry.failure_count += 1;
        let message = entry.message.clone();
        let get_state = |follower: &u64| self.entries.get(*follower).map(|entry| &entry.state);
        let same_key = self.get_key_queue(&message).into_iter().flat_map(|key_queue| &key_queue.messages).copied();
        let revoked: Vec<u64> = same_key
            .skip_while(|&other| other <= sequence_number)
            .filter(|follower| !matches!(get_state(follower), Some(DeliveryState::Reserved { .. })))
            .take_while(|follower| {
                matches!(get_state(follower), Some(DeliveryState::Leased(_) | DeliveryState::AckedEarly))
            })
            .collect();
        for follower in &revoked {
            self.set_state(*follower, DeliveryState::Waiting, Some((DeliveryOutcome::Revoked, now)));
        }
        self.mark_ready(&message);
        revoked
    }

    pub(crate) fn restart_backoff(&mut self, sequence_number: u64, backoff: SignedDuration, now: Timestamp) {
        if backoff > SignedDuration::ZERO {
            self.set_state(sequence_number, DeliveryState::BackingOff(now + backoff), None);
        } else {
            self.end_backoff(sequence_number);
        }
    }

    /// Returns the entries in order, and an iterator that frees one index entry per iteration.
    pub(crate) fn into_parts(self) -> (impl Iterator<Item = QueueEntry> + Send, impl Iterator<Item = ()> + Send) {
        let deadlines = self.deadlines.into_iter().map(drop);
        let key_queues = self.key_queues.into_iter().flatten().map(drop);
        (self.entries.into_values(), deadlines.chain(key_queues))
    }

    pub(crate) fn end_backoff(&mut self, sequence_number: u64) {
        if let Some(entry) = self.set_state(sequence_number, DeliveryState::Waiting, None) {
            let message = entry.message.clone();
            self.mark_ready(&message);
        }
    }

    /// Makes a message, or the first of its key queue, a candidate for delivery.
    fn mark_ready(&mut self, message: &MessageRef) {
        match self.get_key_queue(message) {
            Some(key_queue) if key_queue.leased_count > 0 => {}
            Some(key_queue) => {
                if let Some(&first) = key_queue.messages.front() {
                    self.ready.push_back(first);
                }
            }
            None => self.ready.push_back(message.sequence_number),
        }
    }

    /// Removes a message. Also returns the sequence number of the next message with the same ordering key, if that one
    /// was acked early and must now be removed too.
    pub(crate) fn remove(&mut self, sequence_number: u64) -> Option<(QueueEntry, Option<u64>)> {
        let entry = self.entries.remove(sequence_number)?;
        let was_leased = matches!(entry.state, DeliveryState::Leased(_));
        if let Some(deadline) = entry.get_deadline() {
            self.deadlines.remove(&(deadline, sequence_number));
        }
        self.leased_count -= u64::from(was_leased);
        self.byte_count -= entry.message.get_size_bytes() as u64;
        self.attempt_bytes -= entry.get_attempt_bytes();
        let mut early_acked_follower = None;
        if let Some(key_queues) = &mut self.key_queues
            && let Some(key_queue) = key_queues.get_mut(&entry.message.ordering_key)
        {
            key_queue.leased_count -= usize::from(was_leased);
            if let Ok(index) = key_queue.messages.binary_search(&sequence_number) {
                key_queue.messages.remove(index);
                shrink_if_sparse(&mut key_queue.messages);
            }
            match key_queue.messages.front().and_then(|next| self.entries.get(*next)) {
                Some(QueueEntry { state: DeliveryState::AckedEarly, message, .. }) => {
                    early_acked_follower = Some(message.sequence_number)
                }
                Some(_) => self.mark_ready(&entry.message),
                None => self.remove_key_queue(&entry.message.ordering_key),
            }
        }
        self.prune_ready();
        Some((entry, early_acked_follower))
    }

    fn remove_key_queue(&mut self, ordering_key: &str) {
        let Some(key_queues) = &mut self.key_queues else { return };
        key_queues.remove(ordering_key);
        self.key_queue_bytes -= KEY_QUEUE_BYTES + ordering_key.len();
        if key_queues.capacity() > 4 * key_queues.len() + MAX_UNUSED_KEY_QUEUES {
            key_queues.shrink_to(2 * key_queues.len());
        }
    }

    /// Removes stale candidates, so that the size of `ready` stays proportional to the entry count.
    fn prune_ready(&mut self) {
        let first_number = self.entries.first().map_or(u64::MAX, |entry| entry.message.sequence_number);
        while self.ready.pop_front_if(|sequence_number| *sequence_number < first_number).is_some() {}
        if self.ready.len() > 2 * self.entries.len() + MAX_STALE_READY_COUNT {
            let mut seen = BTreeSet::new();
            self.ready.retain(|sequence_number| {
                self.entries.get(*sequence_number).is_some() && seen.insert(*sequence_number)
            });
        }
        if self.ready.capacity() > 4 * self.entries.len() {
            shrink_if_sparse(&mut self.ready);
        }
    }

    /// Returns the oldest message's ordering key, if that message has failed more than once and blocks later ones.
    pub(crate) fn find_blocked_key(&self) -> Option<BlockedKey> {
        let QueueEntry { message, .. } = self.entries.first().filter(|entry| entry.failure_count > 1)?;
        let blocked_message_count = self.get_key_queue(message)?.messages.len() as u64 - 1;
        (blocked_message_count > 0).then(|| BlockedKey {
            key: message.ordering_key.clone(),
            message_id: message.message_id.clone(),
            blocked_message_count,
        })
    }
}
