//! The rows, up to `MAX_ROWS` and `MAX_BYTES`: one for each message, however often it is delivered.

use std::collections::{HashMap, VecDeque};
use std::rc::Rc;

use pubscope_formats::format;
use pubscope_inspection::{DeliveryAttempt, DeliveryOutcome, MAX_BYTES, MAX_ROWS, MessageRecord, PeekedMessage};
use pubscope_model::{Message, Timestamp};

/// Identifies a row until it is removed. Ids increase in the order of arrival.
pub type RowId = usize;

/// This page's lease on a message.
#[derive(Clone, Debug, PartialEq)]
pub struct Lease {
    pub ack_id: String,
    /// When the page nacks the message.
    pub release_at: Timestamp,
    /// When the ack deadline expires, unless the page extends it.
    pub expires_at: Timestamp,
}

/// How the page's lease on a message ended.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum LeaseEnd {
    Expired,
    Released,
    Nacked,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Row {
    pub message: Message,
    pub attempt: Option<u32>,
    /// How often it was delivered to this page.
    pub delivery_count: u32,
    /// The latest delivery to anyone, when it was browsed.
    pub last_delivery: Option<Box<DeliveryAttempt>>,
    pub lease: Option<Box<Lease>>,
    pub lease_end: Option<LeaseEnd>,
    /// The back end can't tell whether the subscription still holds it.
    pub is_uncertain: bool,
    pub is_selected: bool,
    pub record: Option<Rc<MessageRecord>>,
}

impl Row {
    pub fn format_attempt(&self) -> String {
        match (self.attempt.filter(|attempt| *attempt > 0), self.delivery_count) {
            (Some(attempt), _) if self.delivery_count < 2 || attempt >= self.delivery_count => attempt.to_string(),
            (_, 0) => "–".into(),
            (_, 1) => "delivered once".into(),
            (_, delivery_count) => format!("delivered {delivery_count} times"),
        }
    }

    pub fn is_redelivery(&self) -> bool {
        self.attempt.unwrap_or(0).max(self.delivery_count) > 1
    }

    pub fn format_state(&self, now: Timestamp) -> String {
        let format_remaining =
            |end_time: Timestamp| format::format_seconds((end_time - now).as_seconds().max(0).unsigned_abs());
        match (&self.lease, self.lease_end, self.last_delivery.as_deref()) {
            (Some(lease), ..) => format!("leased by this page · {}", format_remaining(lease.release_at)),
            (_, Some(LeaseEnd::Expired), _) => "ack deadline expired".into(),
            (_, Some(LeaseEnd::Released), _) => "nacked by this page".into(),
            (_, Some(LeaseEnd::Nacked), _) => "nacked".into(),
            _ if self.is_uncertain => "uncertain".into(),
            (.., Some(DeliveryAttempt { outcome: DeliveryOutcome::Leased, end_time, .. })) if *end_time > now => {
                format!("leased · {}", format_remaining(*end_time))
            }
            (.., Some(DeliveryAttempt { outcome: DeliveryOutcome::Leased, .. })) => "was leased".into(),
            _ if self.attempt.is_some() => "waiting".into(),
            _ => "unacked".into(),
        }
    }
}

#[derive(Default)]
pub struct MessageStore {
    /// A removed row leaves `None`, so that a row's index is always its id minus `first_row_id`.
    rows: VecDeque<Option<Box<Row>>>,
    first_row_id: RowId,
    row_ids_by_message_id: HashMap<String, RowId>,
    byte_count: usize,
    /// Rows that were evicted to make room for newer ones.
    pub evicted_count: u64,
    /// Rows whose id has since been given to another message.
    pub replaced_count: u64,
}

impl MessageStore {
    pub fn len(&self) -> usize {
        self.row_ids_by_message_id.len()
    }

    pub fn is_empty(&self) -> bool {
        self.row_ids_by_message_id.is_empty()
    }

    pub fn get_byte_count(&self) -> usize {
        self.byte_count
    }

    /// Every row's id is in this range.
    pub fn get_row_id_range(&self) -> std::ops::Range<RowId> {
        self.first_row_id..self.first_row_id + self.rows.len()
    }

    pub fn get(&self, row_id: RowId) -> Option<&Row> {
        self.rows.get(row_id.checked_sub(self.first_row_id)?)?.as_deref()
    }

    pub fn get_mut(&mut self, row_id: RowId) -> Option<&mut Row> {
        self.rows.get_mut(row_id.checked_sub(self.first_row_id)?)?.as_deref_mut()
    }

    pub fn find_row_id(&self, message_id: &str) -> Option<RowId> {
        self.row_ids_by_message_id.get(message_id).copied()
    }

    pub fn rows(&self) -> impl Iterator<Item = &Row> {
        self.rows.iter().filter_map(Option::as_deref)
    }

    pub fn rows_mut(&mut self) -> impl Iterator<Item = &mut Row> {
        self.rows.iter_mut().filter_map(Option::as_deref_mut)
    }

    pub fn has_room_for(&self, message: &Message) -> bool {
        self.row_ids_by_message_id.contains_key(&message.message_id)
            || (self.len() < MAX_ROWS && self.byte_count + message.get_size_bytes() <= MAX_BYTES)
    }

    /// Adds a row, or updates the message's existing one.
    pub fn upsert_row(&mut self, peeked: PeekedMessage) -> &mut Row {
        let PeekedMessage { message, attempt, mut deliveries, is_uncertain } = peeked;
        let row_id = match self.find_row_id(&message.message_id) {
            Some(row_id) if self.get(row_id).is_some_and(|row| row.message.publish_time == message.publish_time) => {
                row_id
            }
            Some(stale_row_id) => {
                // A server that has restarted reuses message ids.
                self.remove(stale_row_id);
                self.replaced_count += 1;
                self.append_row(message)
            }
            None => self.append_row(message),
        };
        let row = self.rows[row_id - self.first_row_id].get_or_insert_default();
        row.attempt = attempt.or(row.attempt);
        row.last_delivery = deliveries.pop().map(Box::new);
        row.is_uncertain = is_uncertain;
        row
    }

    fn append_row(&mut self, message: Message) -> RowId {
        let row_id = self.get_row_id_range().end;
        self.row_ids_by_message_id.insert(message.message_id.clone(), row_id);
        self.byte_count += message.get_size_bytes();
        self.rows.push_back(Some(Box::new(Row { message, ..Row::default() })));
        row_id
    }

    /// Adds a row, and evicts the oldest rows to stay within the limits.
    pub fn upsert_row_evicting_oldest(&mut self, peeked: PeekedMessage) {
        while !self.has_room_for(&peeked.message) && self.remove(self.first_row_id).is_some() {
            self.evicted_count += 1;
        }
        self.upsert_row(peeked);
    }

    pub fn remove(&mut self, row_id: RowId) -> Option<Box<Row>> {
        let row = self.rows.get_mut(row_id.checked_sub(self.first_row_id)?)?.take()?;
        self.row_ids_by_message_id.remove(&row.message.message_id);
        self.byte_count -= row.message.get_size_bytes();
        while self.rows.front().is_some_and(Option::is_none) {
            self.rows.pop_front();
            self.first_row_id += 1;
        }
        Some(row)
    }
}
