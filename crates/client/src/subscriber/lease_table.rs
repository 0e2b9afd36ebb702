//! The messages that a subscriber holds: their order, their leases and flow control. Nothing here reads a clock or does
//! I/O.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

use futures::channel::oneshot;
use pubscope_model::{ReceivedMessage, SignedDuration, Timestamp};

use super::SubscriberOptions;
use super::settings::{MIN_ACK_DEADLINE, SubscriptionSettings};
use crate::{ClaimCheck, Result};

/// The ack deadline that each extension requests. Google's clients use no less with exactly-once delivery.
const EXTENSION: SignedDuration = SignedDuration::from_seconds(60);
/// The first extension is sent this long after the pull, which leaves time for retries before [`MIN_ACK_DEADLINE`].
const FIRST_EXTENSION_DELAY: SignedDuration = SignedDuration::from_seconds(4);
/// An extension that is still unconfirmed after this long is sent again.
const EXTENSION_RETRY_INTERVAL: SignedDuration = SignedDuration::from_seconds(2);
/// See [`LeaseTable::is_prefetch_limited`].
const PREFETCH_DIVISOR: usize = 4;

/// Identifies one delivery. Ids increase in the order of arrival.
pub(super) type LeaseId = u64;

enum Stage {
    Buffered(ReceivedMessage),
    /// Given to the consumer.
    Dispatched,
    /// Dispatched, and not settled within `max_extension`. It is excluded from flow control, but can still be acked.
    Abandoned,
}

struct Lease {
    stage: Stage,
    ack_id: String,
    message_id: Arc<str>,
    ordering_key: String,
    /// The last lease from the same pull response.
    last_id_of_pull: LeaseId,
    /// The size for flow control, a claim-check payload included.
    bytes: usize,
    receive_time: Timestamp,
    /// The end of the last ack deadline that the server confirmed.
    expiry_time: Timestamp,
    /// `None` if the lease is not extended again.
    next_extension_time: Option<Timestamp>,
    /// Whether the server rejected `ack_id`, or delivered the message again.
    is_lost: bool,
}

impl Lease {
    fn is_buffered(&self) -> bool {
        matches!(self.stage, Stage::Buffered(_))
    }

    fn has_ended(&self, now: Timestamp) -> bool {
        self.is_lost || now >= self.expiry_time
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum AckKind {
    Ack,
    Nack,
}

/// An ack or a nack that the server has not confirmed.
pub(super) struct PendingAck {
    pub ack_id: String,
    pub queue_time: Timestamp,
    pub result_sender: Option<oneshot::Sender<Result<()>>>,
}

/// The result of [`LeaseTable::check_leases`].
#[derive(Default)]
pub(super) struct LeaseCheck {
    /// The leases to extend now. `due_ack_ids` has the same order.
    pub due_lease_ids: Vec<LeaseId>,
    pub due_ack_ids: Vec<String>,
    /// Whether a dispatched message has exceeded `max_extension` since the last check.
    pub has_abandoned_message: bool,
}

#[derive(Default)]
pub(super) struct LeaseTable {
    pub settings: SubscriptionSettings,
    max_outstanding: usize,
    max_outstanding_bytes: u64,
    max_extension: SignedDuration,
    /// Whether a message waits until the previous one with its ordering key is settled.
    serialize_by_key: bool,
    /// How many more messages a bounded run may pull.
    pub remaining_limit: Option<usize>,

    leases: HashMap<LeaseId, Lease>,
    last_lease_id: LeaseId,
    lease_by_message_id: HashMap<Arc<str>, LeaseId>,
    /// The buffered messages that wait for no other. Ids that are no longer in `leases` are skipped.
    ready_ids: VecDeque<LeaseId>,
    /// The leases of each serialized key, in order. Only the first is ready or dispatched.
    key_queues: HashMap<String, VecDeque<LeaseId>>,
    pub pending_acks: Vec<PendingAck>,
    pub pending_nacks: Vec<PendingAck>,

    /// Messages that the pulls in flight may return.
    requested_count: usize,
    buffered_count: usize,
    abandoned_count: usize,
    /// Acks and nacks that are pending or in flight.
    unconfirmed_count: usize,
    total_dispatched_count: usize,
    /// Buffered messages dropped since [`LeaseTable::take_dropped_count`].
    dropped_count: usize,
    buffered_bytes: u64,
    dispatched_bytes: u64,
    is_consumer_waiting: bool,
}

impl LeaseTable {
    pub(super) fn new(options: &SubscriberOptions, serialize_by_key: bool, limit: Option<usize>) -> Self {
        Self {
            max_outstanding: options.max_outstanding.max(1),
            max_outstanding_bytes: options.max_outstanding_bytes.max(1) as u64,
            max_extension: options.max_extension,
            serialize_by_key,
            remaining_limit: limit,
            ..Self::default()
        }
    }

    /// Returns the number of messages counted against `max_outstanding`: requested, buffered, being handled, or
    /// awaiting the confirmation of an ack or a nack.
    pub(super) fn get_outstanding_count(&self) -> usize {
        self.requested_count + self.leases.len() - self.abandoned_count + self.unconfirmed_count
    }

    /// Whether every message is settled and every ack or nack has its result.
    pub(super) fn is_empty(&self) -> bool {
        self.leases.is_empty() && self.unconfirmed_count == 0
    }

    /// Dropping a stream nacks all that it prefetched. So where delivery attempts may count, a stream prefetches only a
    /// quarter of what it has dispatched, and a loop that takes one message pulls one.
    fn is_prefetch_limited(&self) -> bool {
        !self.serialize_by_key && self.settings.may_dead_letter
    }

    /// Reserves capacity for a pull of up to `max_messages`. Returns `None` if there is none.
    pub(super) fn reserve_capacity(&mut self, max_messages: usize) -> Option<usize> {
        let mut count = self.max_outstanding.saturating_sub(self.get_outstanding_count()).min(max_messages);
        if self.is_prefetch_limited() {
            let prefetch_limit = self.total_dispatched_count / PREFETCH_DIVISOR + usize::from(self.is_consumer_waiting);
            count = count.min(prefetch_limit.saturating_sub(self.requested_count + self.buffered_count));
        }
        if count == 0 || self.buffered_bytes + self.dispatched_bytes >= self.max_outstanding_bytes {
            return None;
        }
        self.requested_count += count;
        Some(count)
    }

    /// Buffers the result of a pull, and releases its reservation of `requested_count`.
    pub(super) fn buffer_messages(&mut self, requested_count: usize, messages: Vec<ReceivedMessage>, now: Timestamp) {
        self.requested_count -= requested_count;
        self.remaining_limit = self.remaining_limit.map(|limit| limit.saturating_sub(messages.len()));
        let last_id_of_pull = self.last_lease_id + messages.len() as u64;
        for received in messages {
            self.insert_lease(received, last_id_of_pull, now);
        }
    }

    fn insert_lease(&mut self, mut received: ReceivedMessage, last_id_of_pull: LeaseId, now: Timestamp) {
        self.last_lease_id += 1;
        let lease_id = self.last_lease_id;
        let message = &received.message;
        let message_id = Arc::<str>::from(message.message_id.as_str());
        if let Some(superseded_id) = self.lease_by_message_id.insert(message_id.clone(), lease_id) {
            self.mark_lost(superseded_id);
        }
        let bytes = message.get_size_bytes().saturating_add(ClaimCheck::get_payload_size(message).unwrap_or(0));
        let ordering_key = if self.settings.may_be_ordered { message.ordering_key.clone() } else { String::new() };
        let mut is_ready = true;
        if self.serialize_by_key && !ordering_key.is_empty() {
            let queue = self.key_queues.entry(ordering_key.clone()).or_default();
            is_ready = queue.is_empty();
            queue.push_back(lease_id);
        }
        if is_ready {
            self.ready_ids.push_back(lease_id);
        }
        self.buffered_count += 1;
        self.buffered_bytes += bytes as u64;
        let lease = Lease {
            ack_id: std::mem::take(&mut received.ack_id),
            stage: Stage::Buffered(received),
            message_id,
            ordering_key,
            last_id_of_pull,
            bytes,
            receive_time: now,
            expiry_time: now + self.settings.ack_deadline,
            next_extension_time: (self.max_extension > MIN_ACK_DEADLINE).then(|| now + FIRST_EXTENSION_DELAY),
            is_lost: false,
        };
        self.leases.insert(lease_id, lease);
    }

    /// Records whether the consumer is waiting for a message. Returns whether that allows a new pull.
    pub(super) fn set_consumer_waiting(&mut self, is_waiting: bool) -> bool {
        let was_waiting = std::mem::replace(&mut self.is_consumer_waiting, is_waiting);
        is_waiting && !was_waiting && self.is_prefetch_limited()
    }

    /// Returns the next message for the consumer. Messages whose leases have ended are dropped instead.
    pub(super) fn dispatch_next(&mut self, now: Timestamp) -> Option<(LeaseId, ReceivedMessage)> {
        loop {
            let lease_id = self.ready_ids.pop_front()?;
            let Some(lease) = self.leases.get_mut(&lease_id) else { continue };
            if lease.has_ended(now) {
                self.drop_lease(lease_id);
                continue;
            }
            let bytes = lease.bytes as u64;
            // A claim-check payload is downloaded on dispatch, so it waits until it fits. One that can never fit is
            // dispatched alone.
            let needs_download = match &lease.stage {
                Stage::Buffered(received) => ClaimCheck::get_payload_size(&received.message).is_some(),
                _ => false,
            };
            if needs_download && self.dispatched_bytes > 0 && self.dispatched_bytes + bytes > self.max_outstanding_bytes
            {
                self.ready_ids.push_front(lease_id);
                return None;
            }
            let Stage::Buffered(received) = std::mem::replace(&mut lease.stage, Stage::Dispatched) else { continue };
            self.buffered_count -= 1;
            self.buffered_bytes -= bytes;
            self.dispatched_bytes += bytes;
            self.total_dispatched_count = self.total_dispatched_count.saturating_add(1);
            return Some((lease_id, received));
        }
    }

    /// Replaces the declared size of a dispatched claim-check message with its size after the download.
    pub(super) fn set_dispatched_size(&mut self, lease_id: LeaseId, bytes: usize) {
        if let Some(lease @ Lease { stage: Stage::Dispatched, .. }) = self.leases.get_mut(&lease_id) {
            self.dispatched_bytes = self.dispatched_bytes - lease.bytes as u64 + bytes as u64;
            lease.bytes = bytes;
        }
    }

    /// Removes a lease, and makes the next message with its ordering key ready.
    fn remove_lease(&mut self, lease_id: LeaseId) -> Option<Lease> {
        let lease = self.leases.remove(&lease_id)?;
        match lease.stage {
            Stage::Buffered(_) => {
                self.buffered_count -= 1;
                self.buffered_bytes -= lease.bytes as u64;
                // A bounded run counts only the messages that it dispatches.
                self.remaining_limit = self.remaining_limit.map(|limit| limit.saturating_add(1));
            }
            Stage::Dispatched => self.dispatched_bytes -= lease.bytes as u64,
            Stage::Abandoned => self.abandoned_count -= 1,
        }
        if self.lease_by_message_id.get(&lease.message_id) == Some(&lease_id) {
            self.lease_by_message_id.remove(&lease.message_id);
        }
        if let Some(queue) = self.key_queues.get_mut(&lease.ordering_key)
            && let Ok(index) = queue.binary_search(&lease_id)
        {
            queue.remove(index);
            match queue.front() {
                Some(&next_id) if index == 0 => self.ready_ids.push_front(next_id),
                Some(_) => {}
                None => {
                    self.key_queues.remove(&lease.ordering_key);
                }
            }
        }
        Some(lease)
    }

    /// Queues an ack or a nack. Its result goes to `result_sender`. Returns whether other tasks must be woken.
    pub(super) fn settle_lease(
        &mut self,
        lease_id: LeaseId,
        kind: AckKind,
        result_sender: oneshot::Sender<Result<()>>,
        now: Timestamp,
    ) -> bool {
        let Some(lease) = self.remove_lease(lease_id) else { return false };
        if kind == AckKind::Nack && lease.is_lost {
            // The server redelivers it already. A nack could end the lease of the newer delivery.
            let _ = result_sender.send(Ok(()));
            return true;
        }
        let queue = if kind == AckKind::Ack { &mut self.pending_acks } else { &mut self.pending_nacks };
        let must_wake = queue.is_empty() || !lease.ordering_key.is_empty();
        queue.push(PendingAck { ack_id: lease.ack_id, queue_time: now, result_sender: Some(result_sender) });
        self.unconfirmed_count += 1;
        // An ordered subscription redelivers the later messages of the key anyway. If the setting is unknown, each
        // nack may cost a delivery attempt, which is preferable to handling a key out of order.
        if kind == AckKind::Nack && !lease.ordering_key.is_empty() {
            self.nack_buffered(Some(&lease.ordering_key), now);
        }
        must_wake
    }

    /// Nacks the buffered messages with `ordering_key`, or all of them.
    pub(super) fn nack_buffered(&mut self, ordering_key: Option<&str>, now: Timestamp) {
        let is_selected =
            |lease: &Lease| lease.is_buffered() && ordering_key.is_none_or(|key| key == lease.ordering_key);
        for lease_id in self.select_leases(&is_selected) {
            if let Some(lease) = self.remove_lease(lease_id) {
                self.pending_nacks.push(PendingAck { ack_id: lease.ack_id, queue_time: now, result_sender: None });
                self.unconfirmed_count += 1;
            }
        }
    }

    fn select_leases(&self, is_selected: &dyn Fn(&Lease) -> bool) -> Vec<LeaseId> {
        self.leases.iter().filter(|(_, lease)| is_selected(lease)).map(|(lease_id, _)| *lease_id).collect()
    }

    /// Releases the capacity of `count` acks or nacks that have a final result.
    pub(super) fn complete_acks(&mut self, count: usize) {
        self.unconfirmed_count -= count;
    }

    /// Drops the buffered messages that follow `lease_id` in its pull and have its ordering key. The server redelivers
    /// them after that message, so handling them now would break the order.
    fn drop_successors(&mut self, lease_id: LeaseId) {
        let Some(lease) = self.leases.get(&lease_id).filter(|lease| !lease.ordering_key.is_empty()) else { return };
        let ordering_key = lease.ordering_key.clone();
        for later_id in lease_id + 1..=lease.last_id_of_pull {
            if self.leases.get(&later_id).is_some_and(|later| later.is_buffered() && later.ordering_key == ordering_key)
            {
                self.remove_lease(later_id);
                self.dropped_count += 1;
            }
        }
    }

    /// Drops a message that no handler has seen, and its successors. No nack is sent, because the message may be leased
    /// to another consumer by now.
    fn drop_lease(&mut self, lease_id: LeaseId) {
        self.drop_successors(lease_id);
        if self.remove_lease(lease_id).is_some() {
            self.dropped_count += 1;
        }
    }

    /// Drops a message if it is buffered, and in any case its successors.
    pub(super) fn drop_if_buffered(&mut self, lease_id: LeaseId) {
        match self.leases.get(&lease_id) {
            Some(lease) if lease.is_buffered() => self.drop_lease(lease_id),
            _ => self.drop_successors(lease_id),
        }
    }

    /// Drops a dispatched message that has not reached its handler, if its lease has ended. Returns whether it did.
    pub(super) fn drop_if_ended(&mut self, lease_id: LeaseId, now: Timestamp) -> bool {
        let has_ended = self.leases.get(&lease_id).is_some_and(|lease| lease.has_ended(now));
        if has_ended {
            self.remaining_limit = self.remaining_limit.map(|limit| limit.saturating_add(1));
            self.drop_lease(lease_id);
        }
        has_ended
    }

    /// Records that the server has ended a lease. Returns whether the lease is in the table.
    pub(super) fn mark_lost(&mut self, lease_id: LeaseId) -> bool {
        let Some(lease) = self.leases.get_mut(&lease_id) else { return false };
        lease.is_lost = true;
        lease.next_extension_time = None;
        self.drop_if_buffered(lease_id);
        true
    }

    pub(super) fn take_dropped_count(&mut self) -> usize {
        std::mem::take(&mut self.dropped_count)
    }

    /// Returns the ack deadline that extensions request.
    pub(super) fn get_extension(&self) -> SignedDuration {
        if self.settings.is_exactly_once { EXTENSION } else { self.max_extension.clamp(MIN_ACK_DEADLINE, EXTENSION) }
    }

    /// Records that the server accepted an `extension` that was sent at `send_time`.
    pub(super) fn confirm_extension(
        &mut self,
        lease_id: LeaseId,
        extension: SignedDuration,
        send_time: Timestamp,
        now: Timestamp,
    ) {
        let Some(lease) = self.leases.get_mut(&lease_id).filter(|lease| !lease.is_lost) else { return };
        let expiry_time = send_time + extension;
        // Without exactly-once delivery the server also accepts an extension that arrives too late to have an effect.
        if now < lease.expiry_time || self.settings.is_exactly_once {
            lease.expiry_time = expiry_time;
        }
        let is_last_extension = expiry_time - lease.receive_time >= self.max_extension;
        let renewal_time = send_time + SignedDuration::from_millis(extension.as_millis() / 2);
        lease.next_extension_time = (!is_last_extension).then_some(renewal_time);
    }

    /// Drops buffered messages whose leases have expired, abandons dispatched ones that have exceeded `max_extension`,
    /// and returns the leases that are due for an extension.
    pub(super) fn check_leases(&mut self, now: Timestamp) -> LeaseCheck {
        for lease_id in self.select_leases(&|lease| now >= lease.expiry_time) {
            self.drop_if_buffered(lease_id);
        }
        self.ready_ids.retain(|lease_id| self.leases.contains_key(lease_id));

        let mut lease_check = LeaseCheck::default();
        for (lease_id, lease) in &mut self.leases {
            let is_overdue = now >= lease.expiry_time && now - lease.receive_time >= self.max_extension;
            if is_overdue && matches!(lease.stage, Stage::Dispatched) {
                lease.stage = Stage::Abandoned;
                lease.next_extension_time = None;
                self.abandoned_count += 1;
                self.dispatched_bytes -= lease.bytes as u64;
                lease_check.has_abandoned_message = true;
            }
            if lease.next_extension_time.is_some_and(|time| time <= now) {
                lease.next_extension_time = Some(now + EXTENSION_RETRY_INTERVAL);
                lease_check.due_lease_ids.push(*lease_id);
                lease_check.due_ack_ids.push(lease.ack_id.clone());
            }
        }
        lease_check
    }
}
