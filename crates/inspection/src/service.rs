//! The interface that each back end implements.

use pubscope_model::{Status, Timestamp};
use serde::Serialize;

use crate::*;

fn create_unsupported_error(operation: &str) -> Status {
    Status::failed_precondition(format!("This back end does not support {operation}."))
}

/// The operations that the dashboard needs and the Pub/Sub API lacks.
///
/// A method with a default body is optional: [`Capabilities`] tells a caller whether a back end implements it. A string
/// parameter is a resource's full name.
#[expect(async_fn_in_trait, reason = "the futures are Send in the binary, and are not in the page")]
#[expect(unused_variables, reason = "the default bodies ignore their parameters")]
pub trait InspectionService {
    /// A message as the back end holds it. It is serialized as a [`Message`](pubscope_model::Message).
    type Message: Serialize;
    type Error: From<Status>;

    /// Returns the latest metrics of several subscriptions.
    async fn get_summaries(&self, request: SummariesRequest) -> Result<Summaries, Self::Error>;

    /// Returns the samples of one subscription.
    async fn get_series(&self, request: SeriesRequest) -> Result<Series, Self::Error>;

    /// Returns the time by the clock that sets publish times.
    async fn get_server_time(&self) -> Result<Timestamp, Self::Error>;

    /// Returns the ids of the projects that are known to exist.
    async fn list_projects(&self) -> Result<Vec<String>, Self::Error>;

    /// Returns the next page of a backlog, and takes no lease.
    async fn browse(&self, request: BrowseRequest) -> Result<MessagePage<Self::Message>, Self::Error>;

    /// Returns what was published to a topic since the reader's previous request.
    async fn read_tail(&self, request: TailRequest) -> Result<MessagePage<Self::Message>, Self::Error>;

    /// Ends a browse or a tail, and deletes what was created for it.
    async fn close_reader(&self, reader_id: ReaderId) -> Result<(), Self::Error>;

    /// Like [`browse`](Self::browse), but drains the subscription itself and seeks it back, so it omits no message.
    async fn read_full_backlog(&self, request: BrowseRequest) -> Result<MessagePage<Self::Message>, Self::Error> {
        Err(create_unsupported_error("Read full backlog").into())
    }

    /// Returns the latest deliveries of one message, also for a while after it was acked or dead-lettered.
    async fn list_deliveries(&self, request: DeliveriesRequest) -> Result<Vec<DeliveryAttempt>, Self::Error> {
        Err(create_unsupported_error("delivery history").into())
    }

    /// Returns an ack id for each message that is still unacked, and makes no delivery.
    async fn lookup_ack_ids(&self, request: LookupRequest) -> Result<Vec<Option<String>>, Self::Error> {
        Err(create_unsupported_error("acking by message id").into())
    }

    /// Takes an exclusive lease on each message, and makes no delivery.
    async fn reserve_messages(&self, request: ReserveRequest) -> Result<Vec<Reservation>, Self::Error> {
        Err(create_unsupported_error("leasing by message id").into())
    }

    /// Seeks, and in the same step saves the messages that the seek acks.
    async fn seek_with_undo(&self, request: SeekWithUndoRequest) -> Result<SeekOutcome, Self::Error> {
        Err(create_unsupported_error("undo snapshots").into())
    }

    /// Searches the history. Returns `None` if it has not changed since `known_revision`.
    async fn query_history(&self, query: HistoryQuery) -> Result<Option<HistoryPage>, Self::Error> {
        Err(create_unsupported_error("History").into())
    }

    /// Returns the recorded messages that are joined to one message.
    async fn get_trace(&self, request: TraceRequest) -> Result<Trace, Self::Error> {
        Err(create_unsupported_error("traces").into())
    }

    /// Returns, for each dead letter in order, the last push response of its source message on the subscription that
    /// dead-lettered it. A back end that records no push responses returns an empty list.
    async fn list_dead_letter_responses(
        &self,
        request: DeadLetterResponsesRequest,
    ) -> Result<Vec<Option<PushResponse>>, Self::Error> {
        Ok(Vec::new())
    }

    /// Delivers a recorded message to one subscription again, with the same id, or ends its retry backoff.
    async fn redeliver_message(&self, request: RedeliverRequest) -> Result<RedeliverOutcome, Self::Error> {
        Err(create_unsupported_error("redelivering one message").into())
    }

    /// Reports which copies a dashboard's redrive published, so that traces can join them to their originals.
    async fn record_redrive(&self, request: RecordRedriveRequest) -> Result<(), Self::Error> {
        Ok(())
    }

    /// Returns the logged API calls that concern a project.
    async fn list_requests(&self, query: RequestLogQuery) -> Result<RequestLogPage, Self::Error> {
        Err(create_unsupported_error("the request log").into())
    }

    /// Returns how many failed calls raise an alarm in the project with the id `project`.
    async fn count_failed_requests(&self, project: String) -> Result<u64, Self::Error> {
        Err(create_unsupported_error("the request log").into())
    }

    /// Returns the services that publish or consume in the project with the id `project`.
    async fn list_services(&self, project: String) -> Result<ServiceList, Self::Error> {
        Err(create_unsupported_error("listing services").into())
    }

    /// Returns how many messages a seek would restore and ack.
    async fn preview_seek(&self, request: PreviewSeekRequest) -> Result<SeekEffect, Self::Error> {
        Ok(SeekEffect::default())
    }

    /// Returns how many messages `topic` discarded because it had no subscription.
    async fn count_discarded(&self, topic: String) -> Result<MetricValue, Self::Error> {
        Ok(MetricValue::Unknown)
    }

    /// Returns how many messages a pull could receive on their last delivery attempt.
    async fn count_last_attempts(&self, subscription: String) -> Result<MetricValue, Self::Error> {
        Ok(MetricValue::Unknown)
    }

    /// Returns the roles that Pub/Sub's service agent lacks for the dead letters of `subscription`.
    async fn list_missing_grants(&self, subscription: String) -> Result<Vec<MissingGrant>, Self::Error> {
        Ok(Vec::new())
    }

    /// Reports a dashboard's deliveries to a back end that can't observe them.
    async fn record_deliveries(&self, request: RecordDeliveriesRequest) -> Result<(), Self::Error> {
        Ok(())
    }

    /// Reports a dashboard's acks. Returns the ids of the messages whose ack is known to have had no effect.
    async fn verify_acks(&self, request: VerifyAcksRequest) -> Result<Vec<String>, Self::Error> {
        Ok(Vec::new())
    }
}
