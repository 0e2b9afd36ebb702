//! The decoders with large dependencies. The broker links them to enforce schemas. The dashboard runs them in a worker
//! that it loads on demand, where a slow or malicious payload can neither block nor crash the page.

#![warn(unreachable_pub)]

mod avro;
mod avro_json;
mod compression;
mod error;
mod protobuf;
mod schema;
#[cfg(any(target_arch = "wasm32", test))]
pub mod worker;

pub use compression::{decompress_gzip, decompress_zstd};
pub use error::{DecompressionError, PayloadError, SchemaError};
pub use schema::Schema;
