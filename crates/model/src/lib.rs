//! Pub/Sub's data model, shared by the client and the broker. Nothing here does I/O or reads a clock.

#![warn(missing_docs, unreachable_pub, clippy::missing_errors_doc)]

pub mod api;
pub mod base64;
pub mod fields;
pub mod filter;
pub mod internal;
pub mod limits;
pub mod route;

mod attributes;
mod document;
mod message;
mod name;
mod resource;
mod settings;
mod status;
mod time;
mod validation;

pub use attributes::Attributes;
pub use bytes::Bytes;
pub use document::RawJsonObject;
pub use message::{Message, ReceivedMessage, dead_letter};
pub use name::{ResourceKind, ResourceName, get_resource_id, validate_id, validate_project_id};
pub use resource::*;
pub use settings::*;
pub use status::{Code, ErrorBody, ErrorInfo, LocalReason, Status};
pub use time::{ParseTimeError, SignedDuration, Timestamp};
pub use validation::validate_labels;
