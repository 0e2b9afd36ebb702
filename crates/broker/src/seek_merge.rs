//! A seek as a merge, in publish order, of a subscription's messages with those restored from its topic or a snapshot.

use std::borrow::Borrow;

use pubscope_model::Timestamp;

use crate::journal::AckState;
use crate::stored::MessageRef;

/// Which of the subscription's existing messages are unacked after the seek, in addition to the restored ones.
#[derive(Clone, Copy)]
pub(crate) enum KeepRule {
    Nothing,
    /// Those that are unacked now.
    Backlog,
    PublishedSince(Timestamp),
}

/// The effect of a seek on one message, before the subscription's filter is applied.
pub(crate) struct Transition<M> {
    pub message: M,
    /// `None` if the subscription did not reference the message.
    pub old_ack_state: Option<AckState>,
    pub is_unacked: bool,
}

/// Merges three iterators that are each sorted by sequence number. `M` is [`MessageRef`] or a reference to one.
/// `unacked` includes each message's failure count.
pub(crate) fn merge_seek<M: Borrow<MessageRef>>(
    unacked: impl Iterator<Item = (M, u32)>,
    acked: impl Iterator<Item = M>,
    restored: impl Iterator<Item = M>,
    keep_rule: KeepRule,
) -> impl Iterator<Item = Transition<M>> {
    let mut unacked = unacked.peekable();
    let mut acked = acked.peekable();
    let mut restored = restored.peekable();
    let get_sequence_number = |message: &M| message.borrow().sequence_number;
    std::iter::from_fn(move || {
        let first_unacked = unacked.peek().map(|(message, _)| get_sequence_number(message));
        let first_numbers =
            [first_unacked, acked.peek().map(get_sequence_number), restored.peek().map(get_sequence_number)];
        let sequence_number = first_numbers.into_iter().flatten().min()?;
        let restored_message = restored.next_if(|message| get_sequence_number(message) == sequence_number);
        let is_restored = restored_message.is_some();
        let (message, old_ack_state) = if first_unacked == Some(sequence_number) {
            unacked.next().map(|(message, failure_count)| (message, Some(AckState::Unacked { failure_count })))?
        } else if let Some(message) = acked.next_if(|message| get_sequence_number(message) == sequence_number) {
            (message, Some(AckState::Acked))
        } else {
            (restored_message?, None)
        };
        let is_kept = match keep_rule {
            KeepRule::Nothing => false,
            KeepRule::Backlog => matches!(old_ack_state, Some(AckState::Unacked { .. })),
            KeepRule::PublishedSince(time) => message.borrow().get_publish_time() >= time,
        };
        Some(Transition { message, old_ack_state, is_unacked: is_restored || is_kept })
    })
}
