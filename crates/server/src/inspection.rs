//! [`InspectionService`] on the embedded broker.

use std::sync::Arc;

use pubscope_broker::{Broker, MessageRef, Result, get_stored_bytes};
use pubscope_inspection::{
    BrowseRequest, DeadLetterResponsesRequest, DeliveriesRequest, DeliveryAttempt, HistoryPage, HistoryQuery,
    InspectionService, LookupRequest, MessagePage, MetricValue, PreviewSeekRequest, PushResponse, ReaderId,
    RecordRedriveRequest, RedeliverOutcome, RedeliverRequest, RequestLogPage, RequestLogQuery, Reservation,
    ReserveRequest, SeekEffect, SeekOutcome, SeekWithUndoRequest, Series, SeriesRequest, ServiceList, Summaries,
    SummariesRequest, TailRequest, Trace, TraceRequest, format_consumer,
};
use pubscope_model::{ResourceKind, ResourceName, Status, Timestamp};

use crate::broker_handle::{BrokerHandle, get_current_time};
use crate::history::History;
use crate::store::ACK_STATE_ROW_BYTES;

/// Must precede a read of the whole backlog of `subscription`, which is incomplete while a seek is in progress.
async fn wait_for_seek(handle: &BrokerHandle, subscription: &str) {
    handle.wait_for_job_progress(|broker| !broker.is_seeking(subscription)).await;
}

/// Returns a function from a client's name to its service's.
fn create_name_resolver(handle: &BrokerHandle) -> impl Fn(&Arc<str>) -> Arc<str> + Send + use<> {
    let handle = handle.clone();
    move |client_name| handle.get_service_directory().get_service_name(client_name)
}

impl InspectionService for BrokerHandle {
    type Message = MessageRef;
    type Error = Status;

    async fn get_summaries(&self, request: SummariesRequest) -> Result<Summaries> {
        Ok(self.with_broker(|broker, now| broker.get_summaries(&request, now)))
    }

    async fn get_series(&self, request: SeriesRequest) -> Result<Series> {
        self.with_broker(|broker, now| broker.get_series(&request.subscription, request.since, now))
    }

    async fn get_server_time(&self) -> Result<Timestamp> {
        Ok(self.with_broker(|_, now| now))
    }

    async fn list_projects(&self) -> Result<Vec<String>> {
        Ok(self.with_broker(|broker, _| broker.list_projects().into_iter().map(String::from).collect()))
    }

    async fn browse(&self, request: BrowseRequest) -> Result<MessagePage<MessageRef>> {
        wait_for_seek(self, &request.subscription).await;
        self.with_broker(|broker, _| broker.browse_backlog(&request.subscription, request.cursor))
    }

    async fn read_tail(&self, request: TailRequest) -> Result<MessagePage<MessageRef>> {
        self.with_broker(|broker, now| broker.read_tail(&request, now))
    }

    async fn close_reader(&self, reader_id: ReaderId) -> Result<()> {
        self.with_broker(|broker, _| broker.close_tail(reader_id));
        Ok(())
    }

    async fn list_deliveries(&self, request: DeliveriesRequest) -> Result<Vec<DeliveryAttempt>> {
        let mut attempts =
            self.with_broker(|broker, _| broker.list_deliveries(&request.subscription, &request.message_id))?;
        for attempt in &mut attempts {
            let service_name = self.get_service_directory().get_service_name(&attempt.consumer);
            attempt.consumer = format_consumer(&service_name, &attempt.consumer).into();
        }
        Ok(attempts)
    }

    async fn lookup_ack_ids(&self, request: LookupRequest) -> Result<Vec<Option<String>>> {
        wait_for_seek(self, &request.subscription).await;
        self.with_broker(|broker, _| broker.lookup_ack_ids(&request.subscription, &request.messages))
    }

    async fn reserve_messages(&self, request: ReserveRequest) -> Result<Vec<Reservation>> {
        let ReserveRequest { subscription, messages, includes_backoff } = request;
        wait_for_seek(self, &subscription).await;
        self.with_broker(|broker, now| broker.reserve_messages(&subscription, &messages, includes_backoff, now))
    }

    async fn seek_with_undo(&self, request: SeekWithUndoRequest) -> Result<SeekOutcome> {
        let SeekWithUndoRequest { subscription, target, snapshot } = request;
        wait_for_seek(self, &subscription).await;
        let estimate_added_bytes = |broker: &Broker| {
            let max_snapshot_count = if snapshot.is_some() { broker.count_unacked_messages(&subscription) } else { 0 };
            ACK_STATE_ROW_BYTES * (max_snapshot_count + broker.count_seek_additions(&subscription, &target))
        };
        let _reservation = self.reserve_space(estimate_added_bytes).await?;
        self.commit(|broker, now| broker.seek_with_undo(&subscription, &target, snapshot.as_deref(), now)).await
    }

    async fn query_history(&self, query: HistoryQuery) -> Result<Option<HistoryPage>> {
        let resolve_service_name = create_name_resolver(self);
        self.get_history().run_blocking(move |history| history.query_page(&query, &resolve_service_name)).await
    }

    async fn get_trace(&self, request: TraceRequest) -> Result<Trace> {
        let resolve_service_name = create_name_resolver(self);
        self.get_history().run_blocking(move |history| history.get_trace(request, &resolve_service_name)).await
    }

    async fn list_dead_letter_responses(
        &self,
        request: DeadLetterResponsesRequest,
    ) -> Result<Vec<Option<PushResponse>>> {
        let list_responses = move |history: &History| {
            let recorder = history.lock_recorder();
            Ok(request.message_ids.iter().map(|message_id| recorder.find_dead_letter_response(message_id)).collect())
        };
        self.get_history().run_blocking(list_responses).await
    }

    async fn redeliver_message(&self, request: RedeliverRequest) -> Result<RedeliverOutcome> {
        let lookup = self.get_history().run_blocking(move |history| {
            let source = history.lock_recorder().find_redelivery_source(&request);
            Ok((request, source))
        });
        let (request, source) = lookup.await?;
        wait_for_seek(self, &request.subscription).await;
        let added_bytes = source.as_ref().map_or(0, |source| get_stored_bytes(&source.message) + ACK_STATE_ROW_BYTES);
        let _reservation = self.reserve_space(|_| added_bytes).await?;
        self.commit(|broker, now| broker.redeliver_message(&request, source, now)).await
    }

    async fn record_redrive(&self, request: RecordRedriveRequest) -> Result<()> {
        ResourceName::parse(ResourceKind::Subscription, &request.subscription)?;
        let recording = self.get_history().run_blocking(move |history| {
            history.lock_recorder().record_redrive(&request);
            Ok(())
        });
        recording.await
    }

    async fn preview_seek(&self, request: PreviewSeekRequest) -> Result<SeekEffect> {
        wait_for_seek(self, &request.subscription).await;
        let (effect, _) =
            self.with_broker(|broker, now| broker.preview_seek(&request.subscription, &request.target, now))?;
        Ok(effect)
    }

    async fn list_requests(&self, query: RequestLogQuery) -> Result<RequestLogPage> {
        Ok(self.lock_call_log().list_requests(&query, get_current_time()))
    }

    async fn count_failed_requests(&self, project: String) -> Result<u64> {
        Ok(self.lock_call_log().count_alarms(&project, get_current_time()))
    }

    async fn list_services(&self, project: String) -> Result<ServiceList> {
        Ok(self.build_service_list(&project))
    }

    async fn count_discarded(&self, topic: String) -> Result<MetricValue> {
        self.with_broker(|broker, _| broker.count_discarded_messages(&topic)).map(MetricValue::Exact)
    }

    async fn count_last_attempts(&self, subscription: String) -> Result<MetricValue> {
        self.with_broker(|broker, _| broker.count_last_attempts(&subscription)).map(MetricValue::Exact)
    }
}
