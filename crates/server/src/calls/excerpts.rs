//! The start of a publish's payloads, copied before the broker takes ownership of them.

use pubscope_inspection::PayloadExcerpt;

const BUFFER_BYTES: usize = 2_048;
const MAX_EXCERPT_COUNT: usize = 8;

/// Its buffer is inline, so that a successful publish allocates nothing for it.
pub(crate) struct PayloadExcerpts {
    buffer: [u8; BUFFER_BYTES],
    /// The full length of each of the first payloads.
    payload_lengths: [usize; MAX_EXCERPT_COUNT],
    pub(super) payload_count: usize,
}

fn get_slot_bytes(payload_count: usize) -> usize {
    BUFFER_BYTES / payload_count.clamp(2, MAX_EXCERPT_COUNT)
}

impl PayloadExcerpts {
    pub(crate) fn new<'a>(payloads: impl ExactSizeIterator<Item = &'a [u8]>) -> Self {
        let payload_count = payloads.len();
        let mut excerpts = Self { buffer: [0; _], payload_lengths: [0; _], payload_count };
        let slots = excerpts.buffer.chunks_exact_mut(get_slot_bytes(payload_count));
        for ((slot, payload_length), payload) in slots.zip(&mut excerpts.payload_lengths).zip(payloads) {
            let copied_length = payload.len().min(slot.len());
            slot[..copied_length].copy_from_slice(&payload[..copied_length]);
            *payload_length = payload.len();
        }
        excerpts
    }

    pub(super) fn iter_excerpts(&self) -> impl Iterator<Item = PayloadExcerpt> {
        let slots = self.buffer.chunks_exact(get_slot_bytes(self.payload_count));
        slots.zip(self.payload_lengths).take(self.payload_count).map(|(slot, payload_length)| {
            let copied_length = payload_length.min(slot.len());
            let text = String::from_utf8_lossy(&slot[..copied_length]).into_owned();
            PayloadExcerpt { text, omitted_bytes: payload_length - copied_length }
        })
    }
}
