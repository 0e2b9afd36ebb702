//! [`InspectionService`] on the test server's broker.

use pubscope_broker::{MessageRef, Result};
use pubscope_client::runtime::{lock, now};
use pubscope_inspection::*;
use pubscope_model::{Status, Timestamp};

use super::TestServer;

impl InspectionService for TestServer {
    type Message = MessageRef;
    type Error = Status;

    async fn get_summaries(&self, request: SummariesRequest) -> Result<Summaries> {
        Ok(self.get_broker().get_summaries(&request, now()))
    }

    async fn get_series(&self, request: SeriesRequest) -> Result<Series> {
        self.get_broker().get_series(&request.subscription, request.since, now())
    }

    async fn get_server_time(&self) -> Result<Timestamp> {
        Ok(now())
    }

    async fn record_redrive(&self, request: RecordRedriveRequest) -> Result<()> {
        lock(&self.recorded_redrives).push(request);
        Ok(())
    }

    async fn list_projects(&self) -> Result<Vec<String>> {
        Ok(self.get_broker().list_projects().into_iter().map(String::from).collect())
    }

    async fn browse(&self, request: BrowseRequest) -> Result<MessagePage<MessageRef>> {
        self.get_broker().browse_backlog(&request.subscription, request.cursor)
    }

    async fn read_tail(&self, request: TailRequest) -> Result<MessagePage<MessageRef>> {
        self.get_broker().read_tail(&request, now())
    }

    async fn close_reader(&self, reader_id: ReaderId) -> Result<()> {
        self.get_broker().close_tail(reader_id);
        Ok(())
    }

    async fn lookup_ack_ids(&self, request: LookupRequest) -> Result<Vec<Option<String>>> {
        self.get_broker().lookup_ack_ids(&request.subscription, &request.messages)
    }

    async fn reserve_messages(&self, request: ReserveRequest) -> Result<Vec<Reservation>> {
        self.get_broker().reserve_messages(&request.subscription, &request.messages, request.includes_backoff, now())
    }

    async fn seek_with_undo(&self, request: SeekWithUndoRequest) -> Result<SeekOutcome> {
        self.get_broker().seek_with_undo(&request.subscription, &request.target, request.snapshot.as_deref(), now())
    }

    async fn preview_seek(&self, request: PreviewSeekRequest) -> Result<SeekEffect> {
        let (effect, _) = self.get_broker().preview_seek(&request.subscription, &request.target, now())?;
        Ok(effect)
    }

    async fn count_last_attempts(&self, subscription: String) -> Result<MetricValue> {
        self.get_broker().count_last_attempts(&subscription).map(MetricValue::Exact)
    }
}
