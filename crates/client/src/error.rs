use pubscope_model::{Code, SignedDuration, Status};

/// The result of a call.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// The error of a call. Match on [`Error::code`] to treat local and remote causes alike.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The server, or validation before sending, rejected the call.
    #[error(transparent)]
    Status(#[from] Status),
    /// The connection failed. The request may or may not have arrived.
    #[error("Can't reach {endpoint}: {cause}.")]
    Unreachable {
        /// The client's base URL.
        endpoint: String,
        /// The underlying error.
        cause: String,
    },
    /// No response arrived within the timeout. The request may or may not have arrived.
    #[error("{endpoint} did not answer within {after}.")]
    Timeout {
        /// The client's base URL.
        endpoint: String,
        /// The timeout of the attempt.
        after: SignedDuration,
    },
    /// The response is not valid for the Pub/Sub API, so the endpoint is probably another service.
    #[error("{endpoint} did not answer as Pub/Sub does ({cause}). Check the host and port.")]
    UnexpectedResponse {
        /// The client's base URL.
        endpoint: String,
        /// The underlying error.
        cause: String,
    },
    /// An earlier message with this ordering key failed, so later ones are rejected until the key is resumed.
    #[error("The ordering key \"{key}\" is paused until it is resumed, since a publish failed: {cause}")]
    OrderingKeyPaused {
        /// The ordering key.
        key: String,
        /// The underlying error.
        cause: Box<Error>,
    },
    /// A handler failed or a payload did not decode, so the message was nacked.
    #[error("Message {message_id} was nacked: {cause}")]
    HandlerFailed {
        /// The id of the nacked message.
        message_id: String,
        /// The underlying error.
        cause: String,
    },
    /// The subscriber dropped messages before their handler ran, because their leases had ended.
    #[error("Dropped {message_count} buffered message(s) whose leases ended. The server will redeliver them.")]
    LeasesLost {
        /// How many messages were dropped.
        message_count: usize,
    },
    /// The callback of [`Credentials::from_token`](crate::Credentials::from_token) returned `UNAUTHENTICATED`. The
    /// request was not sent, and is retried for a limited time.
    #[error("{cause}")]
    TokenCallback {
        /// The underlying error.
        cause: String,
    },
    /// A publish that took several requests failed after the first.
    #[error("Only the first {} messages were published. {cause}", published_ids.len())]
    PartlyPublished {
        /// The ids of the messages that were published, in order.
        published_ids: Vec<String>,
        /// The underlying error.
        cause: Box<Error>,
    },
}

impl Error {
    /// Returns the gRPC status code that is closest to this error.
    pub fn code(&self) -> Code {
        match self {
            Self::Status(status) => status.code,
            Self::Unreachable { .. } => Code::Unavailable,
            Self::Timeout { .. } => Code::DeadlineExceeded,
            Self::UnexpectedResponse { .. } => Code::Unimplemented,
            Self::OrderingKeyPaused { .. } => Code::FailedPrecondition,
            Self::HandlerFailed { .. } | Self::LeasesLost { .. } => Code::Aborted,
            Self::TokenCallback { .. } => Code::Unauthenticated,
            Self::PartlyPublished { cause, .. } => cause.code(),
        }
    }

    /// Whether the call may have taken effect although it failed.
    pub fn is_outcome_unknown(&self) -> bool {
        use Code::*;
        matches!(self.code(), Unavailable | DeadlineExceeded | Unknown | Internal | Cancelled)
    }
}

impl From<Error> for Status {
    fn from(error: Error) -> Self {
        match error {
            Error::Status(status) => status,
            error => Status::new(error.code(), error.to_string()),
        }
    }
}
