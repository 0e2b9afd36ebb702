//! Google's error model: a canonical code and a message.

use serde::Serialize;

use crate::{Attributes, RawJsonObject};

/// How much of a response body that is not Google's JSON becomes the error message.
const MAX_BODY_EXCERPT_BYTES: usize = 200;

/// A code's name and numbers in each protocol.
struct CodeMapping {
    code: Code,
    name: &'static str,
    http_status: u16,
    grpc_code: i32,
}

macro_rules! define_codes {
    ($($(#[$doc:meta])* $variant:ident $name:literal $http_status:literal $grpc_code:literal,)*) => {
        /// A canonical status code. Branch on this and not on the HTTP status, which several codes share.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Code { $($(#[$doc])* $variant),* }

        /// Indexed by `Code as usize`. An HTTP status that several codes share maps to the first of them.
        const CODE_MAPPINGS: &[CodeMapping] = &[$(
            CodeMapping { code: Code::$variant, name: $name, http_status: $http_status, grpc_code: $grpc_code }
        ),*];
    };
}

define_codes! {
    /// The request is invalid, whatever the server's state.
    InvalidArgument "INVALID_ARGUMENT" 400 3,
    /// The resource is not in the state that the call requires.
    FailedPrecondition "FAILED_PRECONDITION" 400 9,
    /// A value is past the valid range.
    OutOfRange "OUT_OF_RANGE" 400 11,
    /// The credentials are missing or invalid.
    Unauthenticated "UNAUTHENTICATED" 401 16,
    /// The caller lacks a permission.
    PermissionDenied "PERMISSION_DENIED" 403 7,
    /// The resource does not exist.
    NotFound "NOT_FOUND" 404 5,
    /// A resource with this name exists.
    AlreadyExists "ALREADY_EXISTS" 409 6,
    /// The call conflicted with a concurrent one.
    Aborted "ABORTED" 409 10,
    /// A quota, the memory limit or the disk space is exhausted.
    ResourceExhausted "RESOURCE_EXHAUSTED" 429 8,
    /// The call was cancelled, usually by the caller.
    Cancelled "CANCELLED" 499 1,
    /// The server failed internally.
    Internal "INTERNAL" 500 13,
    /// No other code applies.
    Unknown "UNKNOWN" 500 2,
    /// Data was lost or corrupted.
    DataLoss "DATA_LOSS" 500 15,
    /// The server does not support the call.
    Unimplemented "UNIMPLEMENTED" 501 12,
    /// The server is temporarily unreachable or overloaded.
    Unavailable "UNAVAILABLE" 503 14,
    /// The call timed out. It may still have taken effect.
    DeadlineExceeded "DEADLINE_EXCEEDED" 504 4,
}

impl Code {
    /// Returns the canonical name, such as `NOT_FOUND`.
    pub fn get_name(self) -> &'static str {
        CODE_MAPPINGS[self as usize].name
    }

    /// Returns the numeric gRPC status code.
    pub fn to_grpc(self) -> i32 {
        CODE_MAPPINGS[self as usize].grpc_code
    }

    /// Returns the HTTP status.
    pub fn to_http(self) -> u16 {
        CODE_MAPPINGS[self as usize].http_status
    }

    /// Returns the code with a canonical `name`, such as `NOT_FOUND`.
    pub fn from_name(name: &str) -> Option<Self> {
        CODE_MAPPINGS.iter().find(|mapping| mapping.name == name).map(|mapping| mapping.code)
    }

    /// Infers the code of a response that names none, such as a proxy's error page.
    pub fn from_http(http_status: u16) -> Self {
        match http_status {
            413 => Self::InvalidArgument,
            502 => Self::Unavailable,
            _ => CODE_MAPPINGS
                .iter()
                .find(|mapping| mapping.http_status == http_status)
                .map_or(Self::Unknown, |mapping| mapping.code),
        }
    }
}

/// The error that a call returns.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Status {
    /// The category of the error.
    pub code: Code,
    /// A description for people. Code should branch on `code` and `info` instead.
    pub message: String,
    /// The machine-readable cause, if there is one.
    pub info: Option<Box<ErrorInfo>>,
}

/// The machine-readable cause that Google adds to some errors.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct ErrorInfo {
    #[serde(rename = "@type")]
    type_url: &'static str,
    /// The cause, as a constant that is unique within `domain`.
    pub reason: String,
    /// The service that defines `reason`, such as `pubsub.googleapis.com`.
    pub domain: String,
    /// Details, whose keys depend on `reason`.
    pub metadata: Attributes,
}

impl ErrorInfo {
    const TYPE_URL: &str = "type.googleapis.com/google.rpc.ErrorInfo";
    /// The `reason` with which `metadata` maps each rejected ack id to its cause.
    pub const ACK_ID_FAILURE: &str = "EXACTLY_ONCE_ACKID_FAILURE";
}

/// Why pubscope itself, and not the service behind it, returned an error. The message of such an error names the fix.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LocalReason {
    /// The request's `Host` or `Origin` is not allowed.
    CallerNotAllowed,
    /// The request lacks this run's token, or its sign-in code is invalid.
    TokenRequired,
    /// The request would change something, and `--read-only` is set.
    ReadOnly,
    /// Application Default Credentials are missing, invalid or expired.
    CredentialsInvalid,
}

impl LocalReason {
    const ALL: [Self; 4] = [Self::CallerNotAllowed, Self::TokenRequired, Self::ReadOnly, Self::CredentialsInvalid];
    /// The `domain` of its [`ErrorInfo`].
    const DOMAIN: &str = "pubscope";

    fn get_name(self) -> &'static str {
        match self {
            Self::CallerNotAllowed => "CALLER_NOT_ALLOWED",
            Self::TokenRequired => "TOKEN_REQUIRED",
            Self::ReadOnly => "READ_ONLY",
            Self::CredentialsInvalid => "CREDENTIALS_INVALID",
        }
    }

    fn get_code(self) -> Code {
        match self {
            Self::CallerNotAllowed | Self::ReadOnly => Code::PermissionDenied,
            Self::TokenRequired | Self::CredentialsInvalid => Code::Unauthenticated,
        }
    }
}

impl Status {
    /// Creates an error that pubscope itself raises, with `reason` in its [`ErrorInfo`].
    pub fn from_local_reason(reason: LocalReason, message: impl Into<String>) -> Self {
        let info = ErrorInfo {
            type_url: ErrorInfo::TYPE_URL,
            reason: reason.get_name().into(),
            domain: LocalReason::DOMAIN.into(),
            metadata: Attributes::default(),
        };
        Self { info: Some(Box::new(info)), ..Self::new(reason.get_code(), message) }
    }

    /// Returns the reason if pubscope itself raised this error.
    pub fn get_local_reason(&self) -> Option<LocalReason> {
        let info = self.info.as_ref().filter(|info| info.domain == LocalReason::DOMAIN)?;
        LocalReason::ALL.into_iter().find(|reason| reason.get_name() == info.reason)
    }

    /// Creates an error with no [`ErrorInfo`].
    pub fn new(code: Code, message: impl Into<String>) -> Self {
        Self { code, message: message.into(), info: None }
    }

    /// Creates an `INVALID_ARGUMENT` error.
    pub fn invalid_argument(message: impl Into<String>) -> Self {
        Self::new(Code::InvalidArgument, message)
    }

    /// Creates a `FAILED_PRECONDITION` error.
    pub fn failed_precondition(message: impl Into<String>) -> Self {
        Self::new(Code::FailedPrecondition, message)
    }

    /// Creates the error with which an exactly-once subscription rejects ack ids. `stale_ack_ids` have no current
    /// lease, and `unordered_ack_ids` were acked before an earlier message with the same ordering key.
    pub fn from_rejected_ack_ids(stale_ack_ids: Vec<String>, unordered_ack_ids: Vec<String>) -> Self {
        let stale_entries = stale_ack_ids.into_iter().map(|id| (id, "PERMANENT_FAILURE_INVALID_ACK_ID".into()));
        let unordered_entries =
            unordered_ack_ids.into_iter().map(|id| (id, "TRANSIENT_FAILURE_UNORDERED_ACK_ID".into()));
        let info = ErrorInfo {
            type_url: ErrorInfo::TYPE_URL,
            reason: ErrorInfo::ACK_ID_FAILURE.into(),
            domain: "pubsub.googleapis.com".into(),
            metadata: stale_entries.chain(unordered_entries).collect(),
        };
        let message = "Some ack ids were refused: their leases ended, or an earlier message with their key is unacked.";
        Self { info: Some(Box::new(info)), ..Self::invalid_argument(message) }
    }

    /// Parses an error response. A `body` that is not Google's JSON is truncated and used as the message.
    pub fn from_response(http_status: u16, body: &[u8]) -> Self {
        let error = RawJsonObject::parse(body).ok().and_then(|response| response.get::<RawJsonObject>("error"));
        let code = error.as_ref().and_then(|error| Code::from_name(&error.get_string("status")));
        let code = code.unwrap_or(Code::from_http(http_status));
        let message = match &error {
            Some(error) => error.get_string("message"),
            None => {
                let excerpt = &body[..body.len().min(MAX_BODY_EXCERPT_BYTES)];
                String::from_utf8_lossy(excerpt.trim_ascii()).into()
            }
        };
        let details: Vec<RawJsonObject> = error.and_then(|error| error.get("details")).unwrap_or_default();
        let info_json = details.iter().find(|detail| detail.get_string("@type") == ErrorInfo::TYPE_URL);
        let info = info_json.map(|info| ErrorInfo {
            type_url: ErrorInfo::TYPE_URL,
            reason: info.get_string("reason"),
            domain: info.get_string("domain"),
            metadata: info.get("metadata").unwrap_or_default(),
        });
        let message = if message.is_empty() { format!("{} (HTTP {http_status})", code.get_name()) } else { message };
        Self { code, message, info: info.map(Box::new) }
    }
}

/// The JSON body of an error response.
#[derive(Serialize)]
pub struct ErrorBody {
    error: ErrorFields,
}

#[derive(Serialize)]
struct ErrorFields {
    code: u16,
    message: String,
    status: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    details: Vec<ErrorInfo>,
}

impl From<Status> for ErrorBody {
    fn from(Status { code, message, info }: Status) -> Self {
        let details = info.into_iter().map(|info| *info).collect();
        Self { error: ErrorFields { code: code.to_http(), message, status: code.get_name().into(), details } }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_local_reason_survives_json_and_is_never_inferred_from_text() {
        for reason in LocalReason::ALL {
            let body = serde_json::to_vec(&ErrorBody::from(Status::from_local_reason(reason, "No."))).unwrap();
            assert_eq!(Status::from_response(reason.get_code().to_http(), &body).get_local_reason(), Some(reason));
        }
        assert_eq!(Status::from_response(404, b"Cannot GET /pubscope/about").get_local_reason(), None);
    }
}
