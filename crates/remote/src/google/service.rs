//! [`InspectionService`] on Google Cloud.

use pubscope_client::{Error, Result};
use pubscope_inspection::{
    BrowseRequest, InspectionService, MessagePage, MissingGrant, ReaderId, Series, SeriesRequest, Summaries,
    SummariesRequest, TailRequest,
};
use pubscope_model::{LocalReason, Message, Status, Timestamp};

use super::GoogleCloudBackend;

impl GoogleCloudBackend {
    fn ensure_can_create_resources(&self) -> Result<()> {
        if self.read_only {
            let message =
                "This needs a temporary subscription, and with --read-only nothing is created on Google Cloud.";
            return Err(Status::from_local_reason(LocalReason::ReadOnly, message).into());
        }
        Ok(())
    }
}

impl InspectionService for GoogleCloudBackend {
    type Message = Message;
    type Error = Error;

    async fn get_summaries(&self, request: SummariesRequest) -> Result<Summaries> {
        let SummariesRequest { project, visible_subscriptions, include_all, window } = request;
        self.track_project(&project);
        Ok(self.fetch_summaries(&project, &visible_subscriptions, include_all, window).await)
    }

    async fn get_series(&self, request: SeriesRequest) -> Result<Series> {
        self.fetch_series(&request.subscription, request.window).await
    }

    async fn get_server_time(&self) -> Result<Timestamp> {
        Ok(self.pubsub.get_server_time())
    }

    async fn list_projects(&self) -> Result<Vec<String>> {
        self.search_projects().await
    }

    async fn browse(&self, request: BrowseRequest) -> Result<MessagePage> {
        self.ensure_can_create_resources()?;
        self.read_browse_page(&request.subscription, request.reader_id, request.cursor).await
    }

    async fn read_tail(&self, request: TailRequest) -> Result<MessagePage> {
        self.ensure_can_create_resources()?;
        self.read_tail_page(&request.topic, request.reader_id, request.is_started).await
    }

    async fn close_reader(&self, reader_id: ReaderId) -> Result<()> {
        self.delete_reader(reader_id).await;
        Ok(())
    }

    async fn list_missing_grants(&self, subscription: String) -> Result<Vec<MissingGrant>> {
        self.find_missing_grants(&subscription).await
    }
}
