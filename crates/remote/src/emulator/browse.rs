//! Browse: returns the older messages of a full read, and then those of the browse shadow.

use pubscope_client::Result;
use pubscope_client::runtime::now;
use pubscope_inspection::{MessagePage, Omission, PeekedMessage, ReaderId};
use pubscope_model::{Message, ReceivedMessage, SignedDuration, Status, Subscription, limits};

use super::ShadowManager;
use super::accuracy::{MessageInfo, Probe, Shadow};
use super::browse_session::{BrowseProgress, BrowseSession, to_peeked_message};
use super::count::OPEN_POLL_INTERVAL;
use super::owner::ResourceRole;
use super::probe::{ProbeError, to_probe_error};

/// A waiting reader takes over the session of a reader that has been idle for this long.
const SESSION_IDLE_TIMEOUT: SignedDuration = SignedDuration::from_seconds(5);
pub(super) const MAX_PULLS_PER_PAGE: usize = 5;
const MAX_PULLS_FOR_FIRST_PAGE: usize = 2;
/// A browse starts again if its shadow is lost.
const MAX_START_ATTEMPTS: usize = 3;
const MAX_PAGE_BYTES: usize = 1_000_000;
/// The cursor of a reader that is waiting for the shadow, and of one that is reading it.
const CURSOR_WAITING: u64 = 0;
const CURSOR_READING: u64 = 1;

/// Returns how many of the leading `messages` fit in one page.
pub(super) fn get_page_length<'a>(messages: impl Iterator<Item = &'a Message>) -> usize {
    let mut byte_count = 0;
    let fits_in_page = |message: &&Message| {
        let has_capacity = byte_count < MAX_PAGE_BYTES;
        byte_count += message.get_size_bytes();
        has_capacity
    };
    messages.take(limits::MAX_PULL_MESSAGES).take_while(fits_in_page).count()
}

impl ShadowManager {
    pub(super) async fn read_browse_page(
        &self,
        name: &str,
        reader_id: ReaderId,
        cursor: Option<u64>,
    ) -> Result<MessagePage> {
        self.ensure_tracked(name).await?;
        let result = match cursor {
            Some(CURSOR_READING) => self.continue_browse(name, reader_id).await,
            _ if self.acquire_browse_session(name, reader_id) => self.start_browse(name).await,
            _ => return Ok(MessagePage { next_cursor: Some(CURSOR_WAITING), ..MessagePage::default() }),
        };
        // Stays `None`, which ends the session, after an error or the last page.
        let mut next_progress = None;
        let result = result.map(|mut progress| {
            let length = get_page_length(progress.pending.iter().map(|peeked| &peeked.message));
            let messages = progress.pending.drain(..length).collect();
            let has_more = !progress.is_shadow_drained || !progress.pending.is_empty();
            let page =
                MessagePage { messages, next_cursor: has_more.then_some(CURSOR_READING), omission: progress.omission };
            if has_more {
                next_progress = Some(progress);
            }
            page
        });
        self.with_tracked(name, |tracked| {
            let previous_session = tracked.browse_session.take_if(|session| session.reader_id == reader_id);
            if previous_session.is_some() && next_progress.is_some() {
                tracked.browse_session =
                    Some(BrowseSession { reader_id, last_read_time: now(), progress: next_progress });
            }
        });
        result
    }

    /// Returns false if another reader is using the shadow.
    fn acquire_browse_session(&self, name: &str, reader_id: ReaderId) -> bool {
        let is_busy = |other: &BrowseSession| {
            let is_in_request = other.progress.is_none();
            other.reader_id != reader_id && (is_in_request || now() - other.last_read_time < SESSION_IDLE_TIMEOUT)
        };
        let is_acquired = self.with_tracked(name, |tracked| {
            if tracked.browse_session.as_ref().is_some_and(is_busy) {
                return false;
            }
            tracked.browse_session = Some(BrowseSession { reader_id, last_read_time: now(), progress: None });
            true
        });
        is_acquired.unwrap_or(true)
    }

    async fn start_browse(&self, name: &str) -> Result<BrowseProgress> {
        let _operation = self.begin_operation()?;
        let mut max_count_age = Some(OPEN_POLL_INTERVAL);
        for _ in 0..MAX_START_ATTEMPTS {
            self.count_backlog(name, max_count_age.take()).await?;
            self.ensure_tracked(name).await?;
            let config_and_shadow =
                self.with_tracked(name, |tracked| Some((tracked.config.clone(), tracked.shadow.clone()?)));
            let Some((source, shadow)) = config_and_shadow.flatten() else { continue };
            match self.read_first_page(&source, shadow).await {
                Ok(progress) => return Ok(progress),
                Err(ProbeError::Request(error)) => return Err(error),
                Err(ProbeError::ShadowLost) => self.retire_shadows(name),
            }
        }
        let inexact_reason = self.with_tracked(name, |tracked| tracked.inexact_reason.clone()).flatten();
        let cause = inexact_reason.map(|inexact_reason| inexact_reason.format_warning()).unwrap_or_default();
        Err(Status::failed_precondition(format!("{cause} Use Pull instead.")).into())
    }

    async fn read_first_page(&self, source: &Subscription, mut shadow: Shadow) -> Result<BrowseProgress, ProbeError> {
        let shadow_id = self.get_resource_id(ResourceRole::BrowseShadow, shadow.number);
        let snapshot_times = self.seek_shadow_to_source(&shadow_id, source).await?;
        let (received, is_drained) =
            self.pull_page(&shadow_id, MAX_PULLS_FOR_FIRST_PAGE).await.map_err(to_probe_error)?;
        let messages = received.iter().map(|received| MessageInfo::from(&received.message)).collect();
        let probe = Probe {
            start_time: snapshot_times.start_time,
            estimated_oldest_time: snapshot_times.estimated_oldest_time,
            messages,
            is_truncated: !is_drained,
        };
        let is_source_empty = shadow.apply_probe(&probe, None).is_source_empty;
        let external_delivery_count = self.count_external_deliveries_if_needed(&source.name).await;
        let older_peeked = self.with_tracked(&source.name, |tracked| {
            let (older, membership) =
                tracked.get_older_messages(probe.estimated_oldest_time, external_delivery_count)?;
            let is_current = !is_source_empty && older.get_oldest_time() <= Some(probe.estimated_oldest_time);
            is_current.then(|| {
                older.messages.values().map(|message| to_peeked_message(message.clone(), membership)).collect()
            })
        });
        let older_peeked: Option<Vec<PeekedMessage>> = older_peeked.flatten();
        let is_complete = shadow.is_complete() || older_peeked.is_some();
        let mut progress = BrowseProgress {
            shadow,
            end_time: snapshot_times.end_time,
            pending: older_peeked.unwrap_or_default(),
            is_shadow_drained: false,
            omission: (!is_complete).then_some(Omission::OlderThanShadow),
        };
        progress.add_received(received, is_drained);
        Ok(progress)
    }

    async fn continue_browse(&self, name: &str, reader_id: ReaderId) -> Result<BrowseProgress> {
        let progress = self.with_tracked(name, |tracked| {
            tracked.browse_session.as_mut().filter(|session| session.reader_id == reader_id)?.progress.take()
        });
        let create_interrupted_error =
            || Status::failed_precondition("The browse was interrupted by another tab or a restart. Browse again.");
        let mut progress = progress.flatten().ok_or_else(create_interrupted_error)?;
        if progress.pending.is_empty() {
            let shadow_id = self.get_resource_id(ResourceRole::BrowseShadow, progress.shadow.number);
            match self.pull_page(&shadow_id, MAX_PULLS_PER_PAGE).await.map_err(to_probe_error) {
                Ok((received, is_drained)) => progress.add_received(received, is_drained),
                Err(ProbeError::ShadowLost) => return Err(create_interrupted_error().into()),
                Err(ProbeError::Request(error)) => return Err(error),
            }
        }
        Ok(progress)
    }

    /// Pulls up to `max_pulls` times. Also returns whether the subscription was drained.
    pub(super) async fn pull_page(&self, subscription: &str, max_pulls: usize) -> Result<(Vec<ReceivedMessage>, bool)> {
        let mut received: Vec<ReceivedMessage> = Vec::new();
        for _ in 0..max_pulls {
            let batch = self.pull_messages(subscription, limits::MAX_PULL_MESSAGES).await?;
            if batch.is_empty() {
                return Ok((received, true));
            }
            received.extend(batch);
            let byte_count: usize = received.iter().map(|received| received.message.get_size_bytes()).sum();
            if byte_count >= MAX_PAGE_BYTES {
                break;
            }
        }
        Ok((received, false))
    }
}
