//! [`InspectionService`] as JSON. A request is `{"methodName": argument}`, and its response is the method's result.

use pubscope_model::{Code, Message, Status, Timestamp};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::*;

/// The path at which the binary takes requests, as a `POST`.
pub const INSPECTION_PATH: &str = "/pubscope/inspection";
/// The path for the requests that change a user's subscription. `--read-only` refuses it.
pub const ACTION_PATH: &str = "/pubscope/action";

/// Sends requests to wherever [`handle_request`] runs. Every transport is an [`InspectionService`].
#[expect(async_fn_in_trait, reason = "a transport runs in the page, on one thread")]
pub trait InspectionTransport {
    type Error: From<Status>;

    /// Returns the response, parsed from JSON.
    async fn send_request<T: DeserializeOwned>(&self, request: InspectionRequest) -> Result<T, Self::Error>;
}

/// From one line for each method, defines the request enum, the server's dispatch and the client's implementation.
macro_rules! define_envelope {
    ($($variant:ident => $method:ident($($argument:ident: $type:ty)?) -> $response:ty;)*) => {
        /// One call of the [`InspectionService`] method with the same name.
        #[derive(Clone, Debug, Serialize, Deserialize)]
        #[serde(rename_all = "camelCase")]
        pub enum InspectionRequest {
            $($variant$(($type))?,)*
        }

        /// Calls the method of `service` that `request` names. Returns its result as JSON.
        pub async fn handle_request<S: InspectionService>(
            service: &S,
            request: InspectionRequest,
        ) -> Result<Vec<u8>, S::Error> {
            let json = match request {
                $(InspectionRequest::$variant$(($argument))? => {
                    serde_json::to_vec(&service.$method($($argument)?).await?)
                })*
            };
            json.map_err(|error| Status::new(Code::Internal, error.to_string()).into())
        }

        impl<T: InspectionTransport> InspectionService for T {
            type Message = Message;
            type Error = T::Error;

            $(async fn $method(&self $(, $argument: $type)?) -> Result<$response, T::Error> {
                self.send_request(InspectionRequest::$variant$(($argument))?).await
            })*
        }
    };
}

define_envelope! {
    GetSummaries => get_summaries(request: SummariesRequest) -> Summaries;
    GetSeries => get_series(request: SeriesRequest) -> Series;
    GetServerTime => get_server_time() -> Timestamp;
    ListProjects => list_projects() -> Vec<String>;
    Browse => browse(request: BrowseRequest) -> MessagePage;
    ReadTail => read_tail(request: TailRequest) -> MessagePage;
    CloseReader => close_reader(reader_id: ReaderId) -> ();
    ReadFullBacklog => read_full_backlog(request: BrowseRequest) -> MessagePage;
    ListDeliveries => list_deliveries(request: DeliveriesRequest) -> Vec<DeliveryAttempt>;
    LookupAckIds => lookup_ack_ids(request: LookupRequest) -> Vec<Option<String>>;
    ReserveMessages => reserve_messages(request: ReserveRequest) -> Vec<Reservation>;
    SeekWithUndo => seek_with_undo(request: SeekWithUndoRequest) -> SeekOutcome;
    QueryHistory => query_history(query: HistoryQuery) -> Option<HistoryPage>;
    GetTrace => get_trace(request: TraceRequest) -> Trace;
    ListDeadLetterResponses => list_dead_letter_responses(request: DeadLetterResponsesRequest)
        -> Vec<Option<PushResponse>>;
    RedeliverMessage => redeliver_message(request: RedeliverRequest) -> RedeliverOutcome;
    RecordRedrive => record_redrive(request: RecordRedriveRequest) -> ();
    PreviewSeek => preview_seek(request: PreviewSeekRequest) -> SeekEffect;
    CountDiscarded => count_discarded(topic: String) -> MetricValue;
    CountLastAttempts => count_last_attempts(subscription: String) -> MetricValue;
    ListMissingGrants => list_missing_grants(subscription: String) -> Vec<MissingGrant>;
    RecordDeliveries => record_deliveries(request: RecordDeliveriesRequest) -> ();
    VerifyAcks => verify_acks(request: VerifyAcksRequest) -> Vec<String>;
    ListRequests => list_requests(query: RequestLogQuery) -> RequestLogPage;
    CountFailedRequests => count_failed_requests(project: String) -> u64;
    ListServices => list_services(project: String) -> ServiceList;
}

impl InspectionRequest {
    /// Returns the path that accepts this request.
    pub fn get_path(&self) -> &'static str {
        match self {
            Self::ReadFullBacklog(_) | Self::ReserveMessages(_) | Self::SeekWithUndo(_) | Self::RedeliverMessage(_) => {
                ACTION_PATH
            }
            _ => INSPECTION_PATH,
        }
    }

    /// Parses the body of a request to `path`.
    pub fn parse(path: &str, body: &[u8]) -> Result<Self, Status> {
        let request: Self = serde_json::from_slice(body)
            .map_err(|error| Status::invalid_argument(format!("The request body is not valid: {error}.")))?;
        let expected_path = request.get_path();
        if path != expected_path {
            return Err(Status::invalid_argument(format!("This request must be sent to {expected_path}, not {path}.")));
        }
        Ok(request)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_request_that_changes_a_subscription_is_refused_on_the_inspection_path() {
        let body = br#"{"readFullBacklog": {"subscription": "projects/p/subscriptions/s", "readerId": 1}}"#;
        assert!(InspectionRequest::parse(ACTION_PATH, body).is_ok());
        let error = InspectionRequest::parse(INSPECTION_PATH, body).unwrap_err();
        assert_eq!(error.code, Code::InvalidArgument);
    }
}
