//! The formats that users read and write: JSON, payloads, message files and topology files. Nothing here does I/O.

#![warn(unreachable_pub)]

pub mod fields;
pub mod files;
pub mod format;
pub mod json;
pub mod payload;
pub mod search;
pub mod topology;
