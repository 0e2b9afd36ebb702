//! The behaviour that the REST and gRPC APIs share.

pub(crate) mod admin;
pub(crate) mod subscriber;
