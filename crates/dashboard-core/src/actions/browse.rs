//! Reading a backlog: into the table, or only to count it.

use std::collections::HashSet;

use pubscope_client::Result;
use pubscope_client::runtime::{rng, sleep};
use pubscope_inspection::{BrowseRequest, InspectionService, MessagePage, Omission, PeekedMessage};
use pubscope_model::SignedDuration;

use super::{ActionStatus, Interruption, Job, Report, SubscriptionController};
use crate::messages::LeaseEnd;
use crate::session::Session;

const EMPTY_PAGE_DELAY: SignedDuration = SignedDuration::from_millis(100);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum BrowseMode {
    /// Takes no lease.
    Browse,
    /// Like `Browse`, and keeps no row.
    Count,
    /// Drains the subscription and seeks it back, which ends every lease.
    FullRead,
}

#[derive(Clone, Debug, PartialEq)]
pub struct BrowseReport {
    pub mode: BrowseMode,
    pub message_count: usize,
    /// The part of `message_count` that the subscription may not hold.
    pub uncertain_count: usize,
    pub omission: Option<Omission>,
    pub interruption: Option<Interruption>,
}

impl Report for BrowseReport {
    fn get_status(&self) -> ActionStatus {
        match &self.interruption {
            Some(interruption) => interruption.get_status(self.message_count > 0),
            None if self.omission.is_some() || self.uncertain_count > 0 => ActionStatus::Partial,
            None => ActionStatus::Complete,
        }
    }
}

/// Passes each page of a backlog to `handle_page`, which returns false if it has no room for all of it.
pub async fn scan_backlog(
    session: &Session,
    subscription: &str,
    mode: BrowseMode,
    job: &Job,
    handle_page: &mut dyn FnMut(Vec<PeekedMessage>) -> bool,
) -> (Option<Omission>, Option<Interruption>) {
    let reader_id = rng().u32(..);
    let mut cursor = None;
    let mut omission = None;
    let interruption = loop {
        let request = BrowseRequest { subscription: subscription.into(), reader_id, cursor };
        let read_page = async {
            match mode {
                BrowseMode::FullRead => session.read_full_backlog(request).await,
                BrowseMode::Browse | BrowseMode::Count => session.browse(request).await,
            }
        };
        // The first request creates what `close_reader` deletes, so it is never abandoned.
        let result: Option<Result<MessagePage>> = match cursor {
            None => Some(read_page.await),
            Some(_) => job.run_until_cancelled(read_page).await,
        };
        let page = match result {
            Some(Ok(page)) => page,
            Some(Err(error)) => break Some(Interruption::Error(session.format_error(&error))),
            None => break Some(Interruption::Cancelled),
        };
        cursor = page.next_cursor;
        omission = page.omission.or(omission);
        let is_empty = page.messages.is_empty();
        if !handle_page(page.messages) {
            break Some(Interruption::TableFull);
        }
        if cursor.is_none() {
            break None;
        }
        if is_empty {
            sleep(EMPTY_PAGE_DELAY).await;
        }
    };
    // The back end closes an idle reader by itself.
    let _ = session.close_reader(reader_id).await;
    (omission, interruption)
}

impl SubscriptionController {
    /// Except in `BrowseMode::Count`, replaces the rows that the page has not leased with the present backlog.
    pub async fn browse(&self, mode: BrowseMode, job: &Job) -> BrowseReport {
        let mut message_ids = HashSet::new();
        let mut uncertain_count = 0;
        let mut is_first_page = true;
        let mut handle_page = |messages: Vec<PeekedMessage>| {
            if std::mem::take(&mut is_first_page) && mode != BrowseMode::Count {
                if mode == BrowseMode::FullRead {
                    self.end_leases(LeaseEnd::Released, |_, _| true);
                }
                self.change_table(|table| table.remove_where(|row| row.lease.is_none()));
            }
            let previous_count = message_ids.len();
            let has_room = self.change_table(|table| {
                for peeked in messages {
                    if mode != BrowseMode::Count && !table.store.has_room_for(&peeked.message) {
                        return false;
                    }
                    if message_ids.insert(peeked.message.message_id.clone()) && peeked.is_uncertain {
                        uncertain_count += 1;
                    }
                    if mode != BrowseMode::Count {
                        table.store.upsert_row(peeked).lease_end = None;
                    }
                }
                true
            });
            job.add_progress(message_ids.len() - previous_count);
            has_room
        };
        let (omission, interruption) =
            scan_backlog(&self.session, &self.subscription, mode, job, &mut handle_page).await;
        BrowseReport { mode, message_count: message_ids.len(), uncertain_count, omission, interruption }
    }
}
