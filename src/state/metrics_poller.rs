//! One subscription's time series, kept up to date.

use leptos::prelude::*;
use pubscope_client::Code;
use pubscope_client::runtime::now;
use pubscope_inspection::{ConsumerStats, InspectionService, MetricValue, Series, SeriesRequest, TimeSeries};
use pubscope_model::{SignedDuration, Timestamp};

use super::polling::{PollHandle, start_polling};
use super::project::ProjectContext;
use crate::widgets::set_if_changed;

/// At some time after `request_time`, no message published before `min_publish_time` had a lease.
#[derive(Clone, Copy)]
pub struct LeaseBound {
    pub min_publish_time: Timestamp,
    pub request_time: Timestamp,
}

#[derive(Clone, Copy)]
pub struct MetricsPoller {
    project: ProjectContext,
    pub time_series: RwSignal<TimeSeries>,
    pub consumer_stats: RwSignal<ConsumerStats>,
    /// Why the metrics are not exact, or have stopped.
    pub warning: RwSignal<Option<String>>,
    pub resolution: RwSignal<SignedDuration>,
    /// Increases when the subscription is found to be deleted or recreated.
    pub generation: RwSignal<u32>,
    pub lease_bound: RwSignal<Option<LeaseBound>>,
    force_refresh: StoredValue<bool>,
    poll: StoredValue<Option<PollHandle>>,
}

impl MetricsPoller {
    pub fn start(project: ProjectContext, subscription: String) -> Self {
        let poller = Self {
            project,
            time_series: RwSignal::default(),
            consumer_stats: RwSignal::default(),
            warning: RwSignal::default(),
            resolution: RwSignal::new(project.capabilities.resolution),
            generation: RwSignal::default(),
            lease_bound: RwSignal::default(),
            force_refresh: StoredValue::new(false),
            poll: StoredValue::new(None),
        };
        let poll = start_polling(move || poller.poll_series(subscription.clone()));
        poller.poll.set_value(Some(poll));
        Effect::watch(move || project.chart_window.track(), move |_, _, _| poll.trigger_refresh(), false);
        poller
    }

    /// Takes a new sample now, such as after an action.
    pub fn refresh_now(self) {
        self.force_refresh.try_set_value(true);
        if let Some(poll) = self.poll.try_get_value().flatten() {
            poll.trigger_refresh();
        }
    }

    fn get_latest_backlog(self) -> Option<MetricValue> {
        self.time_series.with(|time_series| Some(time_series.get_latest_sample()?.stats.backlog))
    }

    fn apply_series(self, series: Series, request_time: Timestamp) {
        self.project.update_clock_offset(series.now, request_time);
        let previous_backlog = self.get_latest_backlog();
        let is_restarted = self.time_series.try_update(|time_series| time_series.merge(&series)) == Some(false);
        if is_restarted && previous_backlog.is_some() {
            self.generation.update(|generation| *generation += 1);
        }
        // The sidebar shows the same metric, and would be up to a second behind.
        if previous_backlog != self.get_latest_backlog() {
            self.project.refresh_summaries();
        }
        set_if_changed(self.resolution, series.full_refresh_resolution.unwrap_or(self.project.capabilities.resolution));
        if let Some(min_publish_time) = series.min_leased_publish_time {
            self.lease_bound.set(Some(LeaseBound { min_publish_time, request_time }));
        }
        set_if_changed(self.consumer_stats, series.consumer_stats);
        set_if_changed(self.warning, series.warning);
    }

    async fn poll_series(self, subscription: String) -> SignedDuration {
        let session = self.project.get_session();
        let last_end_time = self.time_series.with(|time_series| Some(time_series.get_latest_sample()?.end_time));
        let request = SeriesRequest {
            subscription,
            since: last_end_time.unwrap_or(Timestamp::EPOCH),
            window: self.project.chart_window.get(),
            force_refresh: self.force_refresh.try_update_value(std::mem::take) == Some(true),
        };
        let request_time = now();
        match session.get_series(request).await {
            Ok(series) => self.apply_series(series, request_time),
            Err(error) if error.code() == Code::NotFound && last_end_time.is_some() => {
                self.time_series.set(TimeSeries::default());
                self.generation.update(|generation| *generation += 1);
            }
            Err(error) => {
                let is_shown_by_shell = self.project.catalog_error.with(Option::is_some);
                set_if_changed(self.warning, (!is_shown_by_shell).then(|| session.format_error(&error)));
            }
        }
        self.project.capabilities.polling.series_interval
    }
}
