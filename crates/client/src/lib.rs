//! A client for Google Cloud Pub/Sub's REST API that runs natively and on WebAssembly.
//!
//! ```no_run
//! use pubscope_client::{Client, Message, Subscription, Topic};
//!
//! # async fn example() -> pubscope_client::Result<()> {
//! let client = Client::new("http://localhost:8085", "demo");
//! client.create_topic(Topic::new("orders")).await?;
//! client.create_subscription(Subscription::new("orders-workers", "orders")).await?;
//! client.publish("orders", &[Message::new("hello")]).await?;
//! for received in client.pull("orders-workers", 10).await? {
//!     client.acknowledge("orders-workers", &[received.ack_id]).await?;
//! }
//! # Ok(()) }
//! ```
//!
//! Wherever a call takes a name, an id in the client's project and a full resource name both work. A malformed
//! name is `INVALID_ARGUMENT`. Besides the errors that it lists, a call that sends a request can fail with
//! [`Error::Unreachable`], [`Error::Timeout`], [`Error::UnexpectedResponse`], `UNAUTHENTICATED` or `PERMISSION_DENIED`.

#![warn(missing_docs, unreachable_pub, clippy::missing_errors_doc)]
// The same types serve threads natively, and JavaScript callbacks on WebAssembly.
#![cfg_attr(target_arch = "wasm32", allow(clippy::arc_with_non_send_sync))]

pub mod runtime;
pub mod transport;

pub mod push;

mod acks;
mod admin;
mod auth;
mod claim_check;
mod client;
mod crypto;
mod error;
mod messaging;
mod publisher;
mod resources;
mod retry;
mod schemas;
mod subscriber;
mod topology;
mod url;

pub use admin::AdminRequest;
pub use auth::Credentials;
pub use claim_check::ClaimCheck;
pub use client::Client;
pub use error::{Error, Result};
pub use messaging::split_publish_batches;
pub use publisher::{PublishFuture, Publisher, PublisherOptions};
pub use pubscope_model::api::{Page, SeekTarget};
pub use pubscope_model::{
    Bytes, Code, Message, RawJsonObject, ReceivedMessage, ResourceKind, Schema, SignedDuration, Snapshot, Subscription,
    Timestamp, Topic,
};
pub use subscriber::*;
pub use topology::{Action, Step, Topology};
pub use url::is_loopback;

#[cfg(all(doctest, feature = "adc"))]
#[doc = include_str!("../../../docs/rust.md")]
struct GuideExamples;
