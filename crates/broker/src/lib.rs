//! A Pub/Sub broker as a state machine. It owns no socket and no clock: every call takes `now`.
//!
//! A driver makes its calls in this order:
//! 1. [`Broker::advance`] to the current time, then make any other calls.
//! 2. Wake all consumers of each subscription in [`Broker::take_reconfigured`], and one of each in
//!    [`Broker::take_subscriptions_to_notify`].
//! 3. If it persists state, write [`Broker::take_journal`] before responding. After [`Broker::with_staging`], report
//!    the outcome to [`Broker::resolve_staged`].
//! 4. After [`Broker::with_slice_size`], call [`Broker::run_job_slice`] for as long as [`Broker::has_jobs`].
//! 5. After [`Broker::with_history`], pass [`Broker::take_history_events`] to the recorder.
//! 6. Repeat no later than [`Broker::get_next_deadline`].

#![warn(unreachable_pub)]

mod ack_id;
mod acked_leases;
mod broker;
mod consumer_stats;
mod correlated_attribute;
mod delivery;
mod event;
mod flow_control;
mod id;
mod journal;
mod listing;
mod memory_usage;
mod queue;
mod sample_ring;
mod seek_merge;
mod sequence_map;
mod settings;
mod slice_budget;
mod stored;
mod subscription;
mod tail;
mod topic;

pub use broker::{Broker, JobId, RedeliverySource};
pub use delivery::{AckAction, PullOptions, PulledMessage, RejectedAckIds};
pub use event::{BatchOrigin, ChangedRange, CreatedSubscription, HistoryEvent, MessageChange, PublishedBatch};
pub use flow_control::OutstandingCounter;
pub use id::InstanceId;
pub use journal::{AckState, JournalEntry, PersistedState, ResourceRecord, StagedMessages, WriteOutcome};
pub use listing::PageRequest;
pub use stored::{MessageRef, SharedMessage, StoredMessage, get_stored_bytes};

pub type Result<T> = std::result::Result<T, pubscope_model::Status>;
