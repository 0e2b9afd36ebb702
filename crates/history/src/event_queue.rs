//! The bounded queue between the broker and the recorder. It never blocks: when it is full, it discards.

use pubscope_broker::{HistoryEvent, MessageChange};
use pubscope_model::Timestamp;

/// An estimate of an event's memory, with the names that it references.
const EVENT_BYTES: usize = 2 * size_of::<HistoryEvent>();

#[derive(Default)]
pub struct QueuedEvents {
    pub(crate) events: Vec<HistoryEvent>,
    /// When changes were last discarded, which invalidates every recorded state.
    pub(crate) overflow_time: Option<Timestamp>,
}

pub struct EventQueue {
    queued: QueuedEvents,
    message_bytes: usize,
    event_bytes: usize,
    limit_bytes: usize,
}

impl EventQueue {
    /// `limit_bytes` applies to messages, and separately to events. Either exceeds it by one publish at most.
    pub fn new(limit_bytes: usize) -> Self {
        Self { queued: QueuedEvents::default(), message_bytes: 0, event_bytes: 0, limit_bytes }
    }

    pub fn is_empty(&self) -> bool {
        self.queued.events.is_empty() && self.queued.overflow_time.is_none()
    }

    pub fn push_events(&mut self, events: Vec<HistoryEvent>, now: Timestamp) {
        for mut event in events {
            match &mut event {
                // The recorder treats a batch with no messages as a gap in its topic's history.
                HistoryEvent::Published(batch) if self.message_bytes >= self.limit_bytes => batch.messages = Vec::new(),
                HistoryEvent::Published(batch) => self.message_bytes += batch.byte_count,
                HistoryEvent::Changed(_, range) => {
                    if let MessageChange::PushResponded(response) = &range.change {
                        self.event_bytes += response.excerpt.len();
                    }
                }
                _ => {}
            }
            self.event_bytes += EVENT_BYTES;
            self.queued.events.push(event);
        }
        if self.event_bytes > self.limit_bytes {
            self.queued.events.retain(|event| !matches!(event, HistoryEvent::Published(_) | HistoryEvent::Changed(..)));
            self.queued.overflow_time = Some(now);
            self.message_bytes = 0;
            self.event_bytes = 0;
        }
    }

    pub fn take_events(&mut self) -> QueuedEvents {
        self.message_bytes = 0;
        self.event_bytes = 0;
        std::mem::take(&mut self.queued)
    }
}
