//! Watching a topic's messages as they are published.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use pubscope_client::Result;
use pubscope_client::runtime::{now, rng, sleep};
use pubscope_formats::format::{self, format_count, format_integer};
use pubscope_inspection::{InspectionService, MessagePage, Omission, PeekedMessage, TailRequest};
use pubscope_model::{SignedDuration, Timestamp};

use crate::messages::{MessageStore, MessageTable};
use crate::session::Session;

const IDLE_POLL_INTERVAL: SignedDuration = SignedDuration::from_millis(150);

pub struct Tail {
    session: Session,
    topic: String,
    reader_id: u32,
    table: Rc<RefCell<MessageTable>>,
    /// `Some` while paused. Like the table, it evicts the oldest messages when full.
    pause_buffer: RefCell<Option<MessageStore>>,
    received_count: Cell<u64>,
    pause_evicted_count: Cell<u64>,
    /// `None` until the first page.
    last_read_time: Cell<Option<Timestamp>>,
    /// The total time for which the back end recorded nothing for this tail.
    gap_millis: Cell<Option<i64>>,
    /// Dropped by the back end, because the page read too slowly.
    overflow_count: Cell<u64>,
}

impl Tail {
    pub fn new(session: Session, topic: String, table: Rc<RefCell<MessageTable>>) -> Self {
        Self {
            session,
            topic,
            reader_id: rng().u32(..),
            table,
            pause_buffer: RefCell::default(),
            received_count: Cell::default(),
            pause_evicted_count: Cell::default(),
            last_read_time: Cell::default(),
            gap_millis: Cell::default(),
            overflow_count: Cell::default(),
        }
    }

    /// Reads the next page into the table, then sleeps if no more is available. The first call starts the tail.
    pub async fn read_next_page(&self, on_change: &dyn Fn()) -> Result<()> {
        let request_time = now();
        let is_started = self.last_read_time.get().is_some();
        let request = TailRequest { topic: self.topic.clone(), reader_id: self.reader_id, is_started };
        let page: MessagePage = self.session.read_tail(request).await?;
        let previous_read_time = self.last_read_time.replace(Some(request_time)).unwrap_or(request_time);
        self.received_count.update(|count| count + page.messages.len() as u64);
        match page.omission {
            Some(Omission::TailInterrupted) => {
                self.gap_millis.update(|total| Some(total.unwrap_or(0) + (now() - previous_read_time).as_millis()));
            }
            Some(Omission::TailOverflow { dropped_count }) => self.overflow_count.update(|total| total + dropped_count),
            _ => {}
        }
        if !page.messages.is_empty() {
            self.store_messages(page.messages.into_iter());
            on_change();
        }
        if page.next_cursor.is_none() {
            sleep(IDLE_POLL_INTERVAL).await;
        }
        Ok(())
    }

    /// Adds `messages` to the table, or to `pause_buffer` while paused.
    fn store_messages(&self, messages: impl Iterator<Item = PeekedMessage>) {
        let mut table = self.table.borrow_mut();
        let mut pause_buffer = self.pause_buffer.borrow_mut();
        let count_removed = |store: &MessageStore| store.evicted_count + store.replaced_count;
        let previous_removed_count = count_removed(&table.store);
        let store = pause_buffer.as_mut().unwrap_or(&mut table.store);
        for message in messages {
            store.upsert_row_evicting_oldest(message);
        }
        if count_removed(&table.store) > previous_removed_count {
            table.prune_removed_rows();
        }
    }

    pub fn pause(&self) {
        self.pause_buffer.borrow_mut().get_or_insert_default();
    }

    pub fn resume(&self) {
        let Some(mut buffer) = self.pause_buffer.take() else { return };
        self.pause_evicted_count.update(|count| count + buffer.evicted_count);
        self.store_messages(buffer.get_row_id_range().filter_map(|row_id| Some(buffer.remove(row_id)?.message.into())));
    }

    pub fn format_status(&self) -> String {
        let table = self.table.borrow();
        let mut sentences = vec![format!("{} received.", format_count(self.received_count.get(), "message"))];
        let mut evicted_count = table.store.evicted_count + self.pause_evicted_count.get();
        if let Some(buffer) = &*self.pause_buffer.borrow() {
            evicted_count += buffer.evicted_count;
            sentences.push(format!("Paused, with {} waiting.", format_integer(buffer.len() as u64)));
        }
        if evicted_count > 0 {
            let evicted = format_integer(evicted_count);
            sentences.push(format!("The oldest {evicted} dropped: the table keeps 100,000 rows or 256 MB."));
        }
        if table.store.replaced_count > 0 {
            let replaced = format_count(table.store.replaced_count, "row");
            sentences.push(format!("{replaced} replaced, since the server restarted and used their ids again."));
        }
        if let Some(gap_millis) = self.gap_millis.get() {
            let gap = format::format_duration(SignedDuration::from_millis(gap_millis));
            sentences.push(format!("The tail was interrupted for {gap}, and missed what was published in that gap."));
        }
        if self.overflow_count.get() > 0 {
            let missed = format_count(self.overflow_count.get(), "message");
            sentences.push(format!("The tail fell behind and missed {missed}."));
        }
        sentences.join(" ")
    }

    pub async fn close(&self) {
        // The back end closes an idle reader by itself.
        let _ = self.session.close_reader(self.reader_id).await;
    }
}
