//! Leasing the targets by their ids, on a back end that can. No other message is touched.

use pubscope_client::runtime::rng;
use pubscope_inspection::{
    BrowseRequest, InspectionService, LookupRequest, MessagePage, Reservation, ReservationRequest, ReserveRequest,
};
use pubscope_model::{Message, ReceivedMessage, Timestamp};

use super::{BulkAckOperation, SkipReason, Target};
use crate::actions::Interruption;

impl BulkAckOperation<'_> {
    /// With `end_time`, processes every message that was published up to then, and otherwise `targets`.
    pub(super) async fn process_by_id(
        &mut self,
        targets: Vec<Target>,
        end_time: Option<Timestamp>,
    ) -> Result<(), Interruption> {
        let Some(end_time) = end_time else {
            let messages: Vec<Message> = targets.into_iter().map(|target| target.message).collect();
            self.process_messages(&messages, true).await?;
            return self.flush_pending().await;
        };
        let reader_id = rng().u32(..);
        let mut cursor = None;
        loop {
            let request = BrowseRequest { subscription: self.controller.subscription.clone(), reader_id, cursor };
            let page: MessagePage =
                self.controller.session.browse(request).await.map_err(|error| self.create_interruption(&error))?;
            let page_length = page.messages.len();
            let messages = page.messages.into_iter().map(|peeked| peeked.message);
            let messages: Vec<Message> = messages.filter(|message| message.get_publish_time() <= end_time).collect();
            self.process_messages(&messages, false).await?;
            cursor = page.next_cursor.filter(|_| messages.len() == page_length);
            if cursor.is_none() {
                return self.flush_pending().await;
            }
        }
    }

    /// `are_selected` means that the user selected `messages`, so those in retry backoff are reserved too.
    async fn process_messages(&mut self, mut messages: &[Message], are_selected: bool) -> Result<(), Interruption> {
        while !messages.is_empty() {
            let batch_size = self.get_batch_size().await?;
            let (batch, rest) = messages.split_at(batch_size.min(messages.len()));
            messages = rest;
            let routable: Vec<&Message> = batch.iter().filter(|message| self.check_route(message)).collect();
            let reservations = self
                .reserve_messages(&routable, are_selected)
                .await
                .map_err(|error| self.create_interruption(&error))?;
            let mut missing_ids = Vec::new();
            for (message, reservation) in routable.into_iter().zip(reservations) {
                match reservation {
                    Reservation::Reserved(ack_id) => {
                        self.leases.insert(ReceivedMessage {
                            ack_id,
                            message: message.clone(),
                            delivery_attempt: None,
                        });
                        self.add_pending(message);
                    }
                    Reservation::NotFound => missing_ids.push(message.message_id.clone()),
                    Reservation::LeasedElsewhere => self.skip_message(message, SkipReason::LeasedElsewhere),
                    Reservation::InBackoff => self.skip_message(message, SkipReason::InBackoff),
                }
            }
            if !missing_ids.is_empty() {
                self.remove_rows(&missing_ids);
            }
            if are_selected {
                self.report.missing_ids.extend(missing_ids);
            }
            self.flush_if_full().await?;
        }
        Ok(())
    }

    async fn reserve_messages(
        &self,
        messages: &[&Message],
        includes_backoff: bool,
    ) -> pubscope_client::Result<Vec<Reservation>> {
        let subscription = self.controller.subscription.clone();
        if self.plan.is_none() {
            // An ack duplicates nothing, so it also applies to a message that a consumer has leased.
            let messages =
                messages.iter().map(|message| (message.message_id.clone(), message.get_publish_time())).collect();
            let ack_ids: Vec<Option<String>> =
                self.controller.session.lookup_ack_ids(LookupRequest { subscription, messages }).await?;
            return Ok(ack_ids
                .into_iter()
                .map(|ack_id| ack_id.map_or(Reservation::NotFound, Reservation::Reserved))
                .collect());
        }
        let to_request = |message: &&Message| ReservationRequest {
            message_id: message.message_id.clone(),
            publish_time: message.get_publish_time(),
            ack_id: self.leases.get_ack_id(&message.message_id).cloned(),
        };
        let messages = messages.iter().map(to_request).collect();
        self.controller.session.reserve_messages(ReserveRequest { subscription, messages, includes_backoff }).await
    }
}
