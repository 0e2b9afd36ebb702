//! Finds the name of the service behind each client, with no change to the client.

mod directory;
mod lookup;
#[cfg(target_os = "linux")]
mod process_name;
#[cfg(target_os = "linux")]
mod socket_owner;

pub use directory::{ClientConnection, ServiceDirectory};
pub(crate) use directory::{format_push_consumer_name, get_product_name};
