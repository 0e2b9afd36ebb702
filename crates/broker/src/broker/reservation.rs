//! Exclusive leases by message id, so that a dashboard can republish a message without receiving any other.

use pubscope_inspection::{RESERVATION_DURATION, Reservation, ReservationRequest};
use pubscope_model::{ResourceKind, Timestamp};

use super::{Broker, create_not_found_error};
use crate::Result;
use crate::ack_id::AckId;
use crate::queue::DeliveryState;
use crate::subscription::SubscriptionState;

impl Broker {
    /// With `includes_backoff`, a message that is in retry backoff is reserved too.
    pub fn reserve_messages(
        &mut self,
        name: &str,
        requests: &[ReservationRequest],
        includes_backoff: bool,
        now: Timestamp,
    ) -> Result<Vec<Reservation>> {
        let reserve_all = |subscription: &mut SubscriptionState| {
            requests.iter().map(|request| reserve_message(subscription, request, includes_backoff, now)).collect()
        };
        self.with_subscription_mut(self.get_subscription_id(name)?, now, reserve_all)
            .ok_or_else(|| create_not_found_error(ResourceKind::Subscription, name))
    }
}

fn reserve_message(
    subscription: &mut SubscriptionState,
    request: &ReservationRequest,
    includes_backoff: bool,
    now: Timestamp,
) -> Reservation {
    let Some(entry) = subscription.find_entry(&request.message_id, request.publish_time) else {
        return Reservation::NotFound;
    };
    let caller_lease_number =
        request.ack_id.as_ref().and_then(|text| text.parse::<AckId>().ok()).map(|ack_id| ack_id.lease_number);
    match &entry.state {
        DeliveryState::Waiting => {}
        DeliveryState::Leased(lease) if Some(lease.lease_number) == caller_lease_number => {}
        DeliveryState::BackingOff(_) if includes_backoff => {}
        DeliveryState::BackingOff(_) => return Reservation::InBackoff,
        DeliveryState::Leased(_) | DeliveryState::Reserved { .. } => return Reservation::LeasedElsewhere,
        DeliveryState::AckedEarly => return Reservation::NotFound,
    }
    let sequence_number = entry.message.sequence_number;
    let lease_number = subscription.allocate_lease_number();
    subscription.queue.reserve_message(sequence_number, lease_number, now + RESERVATION_DURATION);
    Reservation::Reserved(AckId { subscription_id: subscription.id, sequence_number, lease_number }.encode())
}
