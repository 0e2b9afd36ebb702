//! The in-memory log of API calls behind the Requests page and the list of services.

mod call;
mod cause;
mod excerpts;
mod log;
mod service_list;

pub(crate) use call::{Call, Method, list_referenced_resources};
pub(crate) use cause::diagnose_failure;
pub(crate) use excerpts::PayloadExcerpts;
pub(crate) use log::CallLog;
pub(crate) use service_list::build_service_list;
