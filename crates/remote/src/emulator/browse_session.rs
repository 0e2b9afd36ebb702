//! The state of a browse between two requests.

use pubscope_inspection::{Omission, PeekedMessage, ReaderId};
use pubscope_model::{Message, ReceivedMessage, Timestamp};

use super::accuracy::{Membership, Shadow};

/// Held by the only reader that may currently pull the browse shadow.
pub(super) struct BrowseSession {
    pub reader_id: ReaderId,
    pub last_read_time: Timestamp,
    /// `None` while the session starts, and while a page is read.
    pub progress: Option<BrowseProgress>,
}

pub(super) struct BrowseProgress {
    /// A copy, updated with the probe that started this browse.
    pub shadow: Shadow,
    pub end_time: Timestamp,
    /// Pulled from the shadow, and not yet returned to the reader.
    pub pending: Vec<PeekedMessage>,
    pub is_shadow_drained: bool,
    pub omission: Option<Omission>,
}

impl BrowseProgress {
    pub(super) fn add_received(&mut self, received: Vec<ReceivedMessage>, is_drained: bool) {
        let is_past_end = received.last().is_some_and(|last| last.message.get_publish_time() > self.end_time);
        self.is_shadow_drained = is_drained || is_past_end;
        for ReceivedMessage { message, .. } in received {
            let membership = self.shadow.get_membership(message.get_publish_time());
            if message.get_publish_time() <= self.end_time && membership != Membership::Phantom {
                self.pending.push(to_peeked_message(message, membership));
            }
        }
    }
}

pub(super) fn to_peeked_message(message: Message, membership: Membership) -> PeekedMessage {
    PeekedMessage { is_uncertain: membership == Membership::Uncertain, ..PeekedMessage::from(message) }
}
