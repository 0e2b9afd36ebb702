//! The log of API calls, and the services that made them.

use std::sync::Arc;

use pubscope_model::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use crate::MetricValue;

/// The service name of every browser page, the dashboard included.
pub const BROWSER_SERVICE_NAME: &str = "browser";
/// A failure raises an alarm for this long after its last occurrence.
pub const FAILURE_ALARM_DURATION: SignedDuration = SignedDuration::from_seconds(15 * 60);

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct RequestLogQuery {
    pub project: String,
    /// Returns only the failures whose level is [`FailureLevel::Alarm`].
    pub is_alarms_only: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct RequestLogPage {
    /// Failures by level, then successful calls. Within each, the row that was added last is first.
    pub requests: Vec<LoggedRequest>,
    /// The number of rows, of any project, that were evicted because the log was full.
    pub evicted_count: u64,
}

/// The calls that have the same service, method, resource and result.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct LoggedRequest {
    pub id: u64,
    pub service: Arc<str>,
    /// The user agent and address of the latest call.
    pub client: Arc<str>,
    /// The name of the gRPC method, also for a REST call.
    pub method: String,
    /// As the client sent it, so it may not be a valid name.
    pub resource: String,
    pub call_count: u64,
    pub first_time: Timestamp,
    pub last_time: Timestamp,
    pub failure: Option<RequestFailure>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct RequestFailure {
    /// The name of the status code, such as `NOT_FOUND`.
    pub code: String,
    pub message: String,
    pub level: FailureLevel,
    pub likely_cause: Option<LikelyCause>,
    /// Of the latest rejected publishes, newest first.
    pub payloads: Vec<PayloadExcerpt>,
    /// The number of rejected messages that `payloads` omits.
    pub omitted_payload_count: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum FailureLevel {
    Alarm,
    /// It is older than [`FAILURE_ALARM_DURATION`], may yet become routine, or names no project.
    Notice,
    /// It is part of an idiom, such as creating a resource unless it exists.
    Routine,
}

/// Why a call named a resource that does not exist. Each `name` is that resource's full name.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum LikelyCause {
    /// Each of `projects` has a resource with the same kind and id.
    WrongProject { name: String, projects: Vec<String> },
    /// The id is that of `existing`, which is of another kind.
    WrongKind { name: String, existing: String },
    /// The id is similar to that of `existing`.
    Misspelled { name: String, existing: String },
    /// The call gave only the id of `existing`.
    IncompleteName { existing: String },
}

/// The start of a payload.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PayloadExcerpt {
    /// Invalid UTF-8 is replaced with U+FFFD.
    pub text: String,
    pub omitted_bytes: usize,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ServiceList {
    /// Sorted by name.
    pub services: Vec<Service>,
    pub omitted_count: usize,
}

/// The clients that have the same service name, and what they use in one project.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Service {
    pub name: Arc<str>,
    /// The full names of the topics that it published to, sorted.
    pub topics: Vec<String>,
    /// The full names of the subscriptions that it consumes, sorted.
    pub subscriptions: Vec<String>,
    /// `None` for a push endpoint, which makes no calls.
    pub last_seen_time: Option<Timestamp>,
    pub leased_count: MetricValue,
}
