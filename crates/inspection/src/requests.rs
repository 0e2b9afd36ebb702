//! The parameters of the methods of [`InspectionService`](crate::InspectionService). Resources are given by full name.

use pubscope_model::api::SeekTarget;
use pubscope_model::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use crate::{ObservedDelivery, ReservationRequest};

/// Identifies one browse or tail across its requests. The caller chooses it at random.
pub type ReaderId = u32;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SummariesRequest {
    pub project: String,
    /// These are returned with trends over `window`.
    pub visible_subscriptions: Vec<String>,
    /// Also returns the project's other subscriptions, without trends.
    pub include_all: bool,
    /// Zero requests only the backlog.
    pub window: SignedDuration,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SeriesRequest {
    pub subscription: String,
    /// Returns the samples that end at or after this time.
    pub since: Timestamp,
    pub window: SignedDuration,
    /// Takes a new sample, however recent the last one is.
    pub force_refresh: bool,
}

impl SeriesRequest {
    /// Requests every sample, the last of which is taken now.
    pub fn for_all_samples(subscription: &str, window: SignedDuration) -> Self {
        Self { subscription: subscription.into(), since: Timestamp::EPOCH, window, force_refresh: true }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct BrowseRequest {
    pub subscription: String,
    pub reader_id: ReaderId,
    /// The previous page's `next_cursor`, or `None` for the first page.
    pub cursor: Option<u64>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct TailRequest {
    pub topic: String,
    pub reader_id: ReaderId,
    /// True once the reader has received a page, so that a back end that has since closed it reports the interruption.
    #[serde(default)]
    pub is_started: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct DeliveriesRequest {
    pub subscription: String,
    pub message_id: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct LookupRequest {
    pub subscription: String,
    /// Each message's id and publish time. A broker that restarts in memory reuses its ids.
    pub messages: Vec<(String, Timestamp)>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ReserveRequest {
    pub subscription: String,
    pub messages: Vec<ReservationRequest>,
    /// Also reserves messages that are in retry backoff.
    pub includes_backoff: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PreviewSeekRequest {
    pub subscription: String,
    pub target: SeekTarget,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SeekWithUndoRequest {
    pub subscription: String,
    pub target: SeekTarget,
    /// The snapshot to create, which holds exactly the messages that the seek acks.
    pub snapshot: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct RecordDeliveriesRequest {
    pub subscription: String,
    pub deliveries: Vec<ObservedDelivery>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct VerifyAcksRequest {
    pub subscription: String,
    pub message_ids: Vec<String>,
}
