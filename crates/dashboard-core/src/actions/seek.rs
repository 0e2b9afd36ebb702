//! Purge and Replay. A seek succeeds whether or not it changed anything, so each reports its effect.

use pubscope_client::runtime::now;
use pubscope_client::{Result, SeekTarget};
use pubscope_inspection::{
    Capabilities, InspectionService, MetricValue, PreviewSeekRequest, SeekEffect, SeekOutcome, SeekWithUndoRequest,
    Series, SeriesRequest, SubscriptionStats, UNDO_TTL,
};
use pubscope_model::{ResourceKind, SignedDuration, Snapshot, Subscription, Timestamp, limits};

use super::{ActionStatus, BulkAckReport, Job, Report, Scope, SubscriptionController};
use crate::session::Session;

/// Where a seek takes effect at once, a purge seeks this far ahead, so that it covers a publish in the same instant.
const PURGE_MARGIN: SignedDuration = SignedDuration::from_seconds(60);
// The `since` and `window` of the series that `fetch_series` requests.
const SERIES_LOOKBACK: SignedDuration = SignedDuration::from_seconds(600);
const SERIES_WINDOW: SignedDuration = SignedDuration::from_seconds(3_600);

#[derive(Clone, Debug, PartialEq)]
pub enum SeekGoal {
    Purge,
    Replay(SeekTarget),
}

#[derive(Clone, Debug)]
pub struct SeekRequest {
    pub goal: SeekGoal,
    /// The id of a snapshot to create first.
    pub snapshot_id: Option<String>,
    pub topic_retention: Option<SignedDuration>,
}

/// The snapshot that undoes a seek.
#[derive(Clone, Debug, PartialEq)]
pub struct Undo {
    pub snapshot: String,
    /// How long it can restore every message.
    pub duration: SignedDuration,
}

#[derive(Clone, Debug, PartialEq)]
pub enum SeekError {
    /// The back end can't seek an ordered subscription to a time.
    OrderedToTime,
    /// The replay time is later than the server time.
    FutureTime,
    /// Neither the subscription nor its topic retains acked messages.
    NothingRetained,
    /// Creating the undo snapshot failed, so no seek was sent.
    SnapshotFailed { error_message: String },
    /// Any other request failed.
    Request { error_message: String },
}

#[derive(Clone, Debug, PartialEq)]
pub struct SeekReport {
    pub goal: SeekGoal,
    pub effect: SeekEffect,
    pub backlog_before: MetricValue,
    /// `None` if the back end applies a seek asynchronously.
    pub backlog_after: Option<MetricValue>,
    pub undo: Option<Undo>,
    /// Set if the purge had to pull and ack.
    pub bulk_ack: Option<BulkAckReport>,
    pub error: Option<SeekError>,
}

impl SeekReport {
    pub fn has_no_effect(&self) -> bool {
        self.goal != SeekGoal::Purge
            && self.effect == SeekEffect { restored: MetricValue::Exact(0), acked: MetricValue::Exact(0) }
    }
}

impl Report for SeekReport {
    fn get_status(&self) -> ActionStatus {
        match &self.bulk_ack {
            _ if self.error.is_some() || self.has_no_effect() => ActionStatus::Failed,
            Some(bulk_ack) => bulk_ack.get_status(),
            None => ActionStatus::Complete,
        }
    }
}

/// Whether Pub/Sub refuses a snapshot of a backlog whose oldest message has this age.
pub fn is_too_old_for_snapshot(oldest_age: SignedDuration) -> bool {
    oldest_age.as_seconds() >= limits::SNAPSHOT_TTL.as_seconds() - limits::MIN_SNAPSHOT_TTL.as_seconds()
}

/// Returns how long a snapshot that is created now can restore a message of `oldest_age`: until the snapshot expires,
/// or until retention drops the message.
pub fn get_undo_duration(
    capabilities: &Capabilities,
    config: &Subscription,
    topic_retention: Option<SignedDuration>,
    oldest_age: SignedDuration,
) -> SignedDuration {
    let retention = config.message_retention_duration.unwrap_or(limits::DEFAULT_RETENTION);
    let get_remaining_seconds = |limit: SignedDuration| (limit.as_seconds() - oldest_age.as_seconds()).max(0);
    let snapshot_seconds = if capabilities.has_undo_snapshots {
        UNDO_TTL.as_seconds()
    } else {
        get_remaining_seconds(limits::SNAPSHOT_TTL)
    };
    let retention_seconds = get_remaining_seconds(retention.max(topic_retention.unwrap_or_default()));
    SignedDuration::from_seconds(snapshot_seconds.min(retention_seconds))
}

/// Returns a series whose last sample is fresh, if the back end can refresh on demand.
pub(super) async fn fetch_series(session: &Session, subscription: &str) -> Result<Series> {
    let request = SeriesRequest {
        subscription: subscription.into(),
        since: now() - SERIES_LOOKBACK,
        window: SERIES_WINDOW,
        force_refresh: true,
    };
    session.get_series(request).await
}

/// Returns the latest stats that describe the backlog.
pub async fn fetch_stats(session: &Session, subscription: &str) -> SubscriptionStats {
    let samples = fetch_series(session, subscription).await.unwrap_or_default().samples;
    samples.into_iter().map(|sample| sample.stats).rfind(SubscriptionStats::describes_backlog).unwrap_or_default()
}

/// The counts are unknown if the back end can't preview a seek.
pub async fn preview_seek(session: &Session, subscription: &str, target: SeekTarget) -> SeekEffect {
    session.preview_seek(PreviewSeekRequest { subscription: subscription.into(), target }).await.unwrap_or_default()
}

pub async fn seek(
    controller: &SubscriptionController,
    config: &Subscription,
    request: SeekRequest,
    job: &Job,
) -> SeekReport {
    let mut report = SeekReport {
        goal: request.goal.clone(),
        effect: SeekEffect::default(),
        backlog_before: MetricValue::Unknown,
        backlog_after: None,
        undo: None,
        bulk_ack: None,
        error: None,
    };
    report.error = run_seek(controller, config, &request, job, &mut report).await.err();
    report
}

fn validate_replay(
    capabilities: &Capabilities,
    config: &Subscription,
    request: &SeekRequest,
    server_time: Timestamp,
) -> Result<(), SeekError> {
    let SeekGoal::Replay(SeekTarget::Time(time)) = request.goal else { return Ok(()) };
    if config.enable_message_ordering && !capabilities.can_seek_ordered_to_time {
        Err(SeekError::OrderedToTime)
    } else if time > server_time {
        Err(SeekError::FutureTime)
    } else if !config.retain_acked_messages && request.topic_retention.is_none() {
        Err(SeekError::NothingRetained)
    } else {
        Ok(())
    }
}

async fn run_seek(
    controller: &SubscriptionController,
    config: &Subscription,
    request: &SeekRequest,
    job: &Job,
    report: &mut SeekReport,
) -> Result<(), SeekError> {
    let session = &controller.session;
    let capabilities = session.get_capabilities();
    let name = &controller.subscription;
    let to_seek_error = |error| SeekError::Request { error_message: session.format_error(&error) };
    let stats_before = fetch_stats(session, name).await;
    report.backlog_before = stats_before.backlog;
    let server_time = session.get_server_time().await.map_err(to_seek_error)?;
    validate_replay(capabilities, config, request, server_time)?;
    let target = match &request.goal {
        SeekGoal::Purge if capabilities.has_synchronous_seek => SeekTarget::Time(server_time + PURGE_MARGIN),
        SeekGoal::Purge => SeekTarget::Time(server_time),
        SeekGoal::Replay(target) => target.clone(),
    };
    let to_undo = |snapshot: Snapshot| {
        let oldest_publish_time = match stats_before.oldest_publish_time {
            Some(publish_time) => publish_time,
            None if capabilities.has_undo_snapshots => server_time,
            None => snapshot.expire_time.unwrap_or_default() - limits::SNAPSHOT_TTL,
        };
        let duration =
            get_undo_duration(capabilities, config, request.topic_retention, server_time - oldest_publish_time);
        Undo { snapshot: snapshot.name, duration }
    };
    if capabilities.has_undo_snapshots {
        let snapshot =
            request.snapshot_id.as_ref().map(|id| ResourceKind::Snapshot.format_name(session.client.project(), id));
        let undo_request = SeekWithUndoRequest { subscription: name.clone(), target, snapshot };
        let outcome: SeekOutcome = session.seek_with_undo(undo_request).await.map_err(to_seek_error)?;
        report.effect = outcome.effect;
        report.undo = outcome.snapshot.map(to_undo);
    } else {
        if request.goal != SeekGoal::Purge {
            report.effect = preview_seek(session, name, target.clone()).await;
        }
        if let Some(snapshot_id) = &request.snapshot_id
            && report.effect.acked != MetricValue::Exact(0)
        {
            let result = session.client.create_snapshot(snapshot_id, name).await;
            let snapshot =
                result.map_err(|error| SeekError::SnapshotFailed { error_message: session.format_error(&error) })?;
            report.undo = Some(to_undo(snapshot));
        }
        if request.goal == SeekGoal::Purge && config.enable_message_ordering && !capabilities.can_seek_ordered_to_time {
            report.bulk_ack = Some(controller.ack_messages(config, Scope::All, None, job).await);
        } else {
            session.client.seek(name, target).await.map_err(to_seek_error)?;
        }
    }
    controller.change_table(|table| table.remove_where(|_| true));
    if capabilities.has_synchronous_seek {
        let backlog_after = fetch_stats(session, name).await.backlog;
        report.backlog_after = Some(backlog_after);
        if report.effect.restored == MetricValue::Unknown
            && let MetricValue::Exact(acked_count) = report.effect.acked
            && let MetricValue::Exact(count_before) = stats_before.backlog
            && let MetricValue::Exact(count_after) = backlog_after
        {
            report.effect.restored = MetricValue::Exact((count_after + acked_count).saturating_sub(count_before));
        }
    }
    Ok(())
}
