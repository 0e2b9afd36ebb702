//! What a user does with messages. Each action returns a typed report, which [`wording`] turns into text.

mod browse;
mod bulk_ack;
mod controller;
mod job;
mod leases;
mod publish;
mod publish_queue;
mod pull;
mod redrive;
mod seek;
mod tail;
pub mod wording;

#[cfg(all(test, not(target_arch = "wasm32")))]
mod tests;

pub use browse::{BrowseMode, BrowseReport, scan_backlog};
pub use bulk_ack::{BulkAckKind, BulkAckReport, Scope, SkipReason, Target};
pub use controller::{MAX_LEASE_DURATION, NackReport, SubscriptionController};
pub use job::{Cancellation, Job};
pub use publish::{PublishProgress, PublishReport, list_topic_subscriptions, publish_messages};
pub use pull::{PullReport, count_last_attempts};
pub use redrive::{Destination, Edit, EditPreview, RedrivePlan};
pub use seek::{
    SeekError, SeekGoal, SeekReport, SeekRequest, Undo, fetch_stats, get_undo_duration, is_too_old_for_snapshot,
    preview_seek, seek,
};
pub use tail::Tail;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ActionStatus {
    /// All that was requested is done.
    Complete,
    /// Some of it is done, or may be. The report says what is left, and why.
    Partial,
    /// None of it is done.
    Failed,
}

/// The result of an action. It is displayed as sentences for the user.
pub trait Report: std::fmt::Display {
    fn get_status(&self) -> ActionStatus;
}

/// Why an action ended early.
#[derive(Clone, Debug, PartialEq)]
pub enum Interruption {
    Cancelled,
    /// The message names the cause and the next step.
    Error(String),
    /// The message table has reached its limit of rows or bytes.
    TableFull,
    /// The search for the targets has leased the maximum number of other messages.
    TooManyOtherMessages,
    /// The search for the targets has received another message on its last delivery attempt.
    LastAttemptReached,
}

impl Interruption {
    /// The status of an action that this interrupted.
    fn get_status(&self, has_effect: bool) -> ActionStatus {
        if matches!(self, Self::Error(_)) && !has_effect { ActionStatus::Failed } else { ActionStatus::Partial }
    }
}
