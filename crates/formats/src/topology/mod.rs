//! A project's topology as a file.

mod alias_limit;
mod error;
mod read;
mod write;

pub use error::TopologyError;
pub use read::{UnknownFields, parse_topology_file, parse_topology_variable};
pub use write::{Export, format_as_gcloud_script, format_as_yaml};

/// The format version, which is also the default for a file with no `version`.
const VERSION: u64 = 1;
