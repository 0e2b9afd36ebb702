//! The messages on a page: stored, searched, sorted and selected.

mod column;
mod history_rows;
mod store;
mod table;

pub use column::{Column, ColumnError};
pub use pubscope_formats::search::{Search, SearchError};
pub use store::{Lease, LeaseEnd, MessageStore, Row, RowId};
pub use table::MessageTable;
