use std::str::FromStr;

use crate::id::InstanceId;

const TYPICAL_ENCODED_BYTES: usize = 40;

/// Identifies one delivery of one message on one subscription.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct AckId {
    pub subscription_id: InstanceId,
    pub sequence_number: u64,
    /// Increases with each delivery, which distinguishes a stale lease from the current one.
    pub lease_number: u64,
}

impl AckId {
    /// The lease number of an ack id that was looked up instead of delivered. It acks the message in any state.
    pub(crate) const ANY_LEASE: u64 = 0;

    /// Avoids `std::fmt`, because a pull encodes one ack id for each message.
    pub(crate) fn encode(self) -> String {
        let mut text = String::with_capacity(TYPICAL_ENCODED_BYTES);
        let mut digits = itoa::Buffer::new();
        for part in [self.subscription_id, self.sequence_number, self.lease_number] {
            if !text.is_empty() {
                text.push('-');
            }
            text.push_str(digits.format(part));
        }
        text
    }
}

impl FromStr for AckId {
    type Err = ();

    fn from_str(text: &str) -> Result<Self, ()> {
        let mut parts = text.splitn(3, '-').map(str::parse);
        let mut parse_next = || parts.next().and_then(Result::ok).ok_or(());
        Ok(Self { subscription_id: parse_next()?, sequence_number: parse_next()?, lease_number: parse_next()? })
    }
}
