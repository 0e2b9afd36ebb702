//! [`InspectionService`] on the emulator.

use pubscope_client::runtime::now;
use pubscope_client::{Error, Result};
use pubscope_inspection::{
    BrowseRequest, InspectionService, MessagePage, PreviewSeekRequest, ReaderId, RecordDeliveriesRequest, SeekEffect,
    Series, SeriesRequest, Summaries, SummariesRequest, TailRequest, TimeSeries, VerifyAcksRequest,
};
use pubscope_model::{Message, ResourceKind, Timestamp};

use super::ShadowManager;

/// A count starts again if the subscription is deleted or recreated during it.
const MAX_SERIES_ATTEMPTS: usize = 3;

impl InspectionService for ShadowManager {
    type Message = Message;
    type Error = Error;

    async fn get_summaries(&self, request: SummariesRequest) -> Result<Summaries> {
        self.track_project(&request.project);
        let now = now();
        let name_prefix = ResourceKind::Subscription.format_name(&request.project, "");
        let mut subscriptions = Vec::new();
        for (name, tracked) in &mut self.lock_state().subscriptions {
            let resolution = TimeSeries::MIN_RESOLUTION;
            if request.visible_subscriptions.contains(name) {
                tracked.listed_at = now;
                subscriptions.extend(tracked.time_series.get_summary_with_trends(
                    name,
                    resolution,
                    now,
                    request.window,
                ));
            } else if request.include_all && name.starts_with(&name_prefix) {
                subscriptions.extend(tracked.time_series.get_summary(name, resolution));
            }
        }
        Ok(Summaries { now, subscriptions, warning: None })
    }

    async fn get_series(&self, request: SeriesRequest) -> Result<Series> {
        for _ in 0..MAX_SERIES_ATTEMPTS {
            let series = self.try_get_series(&request.subscription, request.since, request.force_refresh).await?;
            if let Some(series) = series {
                return Ok(series);
            }
        }
        Ok(Series { now: now(), ..Series::default() })
    }

    async fn get_server_time(&self) -> Result<Timestamp> {
        let (_, latest_time) = self.lock_state().owner.get_emulator_time_bounds();
        Ok(latest_time)
    }

    async fn list_projects(&self) -> Result<Vec<String>> {
        Ok(self.get_projects())
    }

    async fn browse(&self, request: BrowseRequest) -> Result<MessagePage> {
        self.read_browse_page(&request.subscription, request.reader_id, request.cursor).await
    }

    async fn read_full_backlog(&self, request: BrowseRequest) -> Result<MessagePage> {
        self.read_full_backlog_page(&request.subscription, request.reader_id, request.cursor).await
    }

    async fn read_tail(&self, request: TailRequest) -> Result<MessagePage> {
        self.read_tail_page(&request.topic, request.reader_id, request.is_started).await
    }

    async fn close_reader(&self, reader_id: ReaderId) -> Result<()> {
        for tracked in self.lock_state().subscriptions.values_mut() {
            tracked.browse_session.take_if(|session| session.reader_id == reader_id);
        }
        self.lock_state().full_reads.remove(&reader_id);
        self.close_tail(reader_id).await;
        Ok(())
    }

    async fn preview_seek(&self, request: PreviewSeekRequest) -> Result<SeekEffect> {
        self.compute_seek_effect(&request.subscription, request.target).await
    }

    async fn record_deliveries(&self, request: RecordDeliveriesRequest) -> Result<()> {
        self.lock_state().internal_delivery_count += request.deliveries.len() as i64;
        self.with_tracked(&request.subscription, |tracked| tracked.record_deliveries(request.deliveries));
        Ok(())
    }

    async fn verify_acks(&self, request: VerifyAcksRequest) -> Result<Vec<String>> {
        self.find_ineffective_acks(&request.subscription, request.message_ids).await
    }
}
