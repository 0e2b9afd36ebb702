//! Showing History: which messages to request, the page's address, and each outcome in words.

mod filter;
mod location;
pub mod wording;

pub use filter::{HistoryFilter, OUTCOME_OPTIONS, TimeRange};
pub use location::HistoryLocation;
