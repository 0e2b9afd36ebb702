//! The history of the embedded broker's recent messages. Nothing here does I/O, reads a clock or takes a lock.
//!
//! A driver moves the broker's events through an [`EventQueue`] into the [`Recorder`]. To answer a request, it calls
//! [`Recorder::scan_slice`] on the request's [`Scan`] until that is finished, and then builds the result.

#![warn(unreachable_pub)]

mod event_queue;
mod filter_condition;
mod indexed_ring;
mod link;
mod outcome;
mod query;
mod recorder;
mod scan;
mod subscription_log;
mod topic_log;
mod trace;

pub use event_queue::{EventQueue, QueuedEvents};
pub use query::MAX_PAGE_BYTES;
pub use recorder::Recorder;
pub use scan::{Scan, ScanCache, ScanStatus};
pub use trace::{MAX_TRACE_MESSAGES, TracePlan};

/// Maps the name of a client, as the broker knows it, to the name of its service.
pub type ServiceNameResolver<'a> = &'a dyn Fn(&std::sync::Arc<str>) -> std::sync::Arc<str>;

/// The reference counts of an `Arc` and the allocator's rounding.
const ALLOCATION_OVERHEAD_BYTES: usize = 24;
