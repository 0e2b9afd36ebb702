//! The outcomes of a topic's recorded messages on one subscription, by the messages' indexes in the topic.

use std::ops::Range;
use std::sync::Arc;

use pubscope_broker::MessageChange;
use pubscope_inspection::SubscriptionRecord;
use pubscope_model::filter::Filter;
use pubscope_model::{Message, Timestamp};

use crate::ServiceNameResolver;
use crate::filter_condition::explain_rejection;
use crate::indexed_ring::IndexedRing;
use crate::outcome::{Outcome, OutcomeFlags};

/// An estimate of the memory of a log with its name and filter, and of its entries in maps.
const LOG_OVERHEAD_BYTES: usize = 2_500;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Lifecycle {
    Attached,
    /// Its topic was deleted. It still delivers its backlog.
    Orphaned,
    Removed,
}

pub(crate) struct SubscriptionLog {
    pub name: Arc<str>,
    pub lifecycle: Lifecycle,
    filter: Filter,
    outcomes: IndexedRing<Outcome>,
    /// The flags of `outcomes`, stored apart so that counting reads one byte for each message.
    pub flags: IndexedRing<OutcomeFlags>,
    attempt_bytes: usize,
}

impl SubscriptionLog {
    pub(crate) fn new(name: Arc<str>, filter: Filter) -> Self {
        Self {
            name,
            lifecycle: Lifecycle::Attached,
            filter,
            outcomes: IndexedRing::default(),
            flags: IndexedRing::default(),
            attempt_bytes: 0,
        }
    }

    fn is_empty(&self) -> bool {
        self.outcomes.get_items().is_empty()
    }

    pub(crate) fn is_obsolete(&self) -> bool {
        self.lifecycle == Lifecycle::Removed && self.is_empty()
    }

    /// Returns the memory that eviction can free.
    pub(crate) fn get_used_bytes(&self) -> usize {
        let overhead_bytes =
            if self.lifecycle == Lifecycle::Removed && !self.is_empty() { LOG_OVERHEAD_BYTES } else { 0 };
        overhead_bytes + self.outcomes.get_heap_bytes() + self.flags.get_heap_bytes() + self.attempt_bytes
    }

    pub(crate) fn apply_change(&mut self, indexes: Range<u64>, change: &MessageChange, time: Timestamp) {
        if self.lifecycle == Lifecycle::Removed || indexes.is_empty() {
            return;
        }
        if *change == MessageChange::Restored {
            self.outcomes.extend_to_cover(indexes.clone());
            self.flags.extend_to_cover(indexes.clone());
        }
        self.update_outcomes(indexes, |outcome| outcome.apply_change(change, time));
    }

    pub(crate) fn handle_removal(&mut self, time: Timestamp) {
        self.lifecycle = Lifecycle::Removed;
        self.update_outcomes(self.outcomes.get_indexes(), |outcome| outcome.handle_subscription_removal(time));
    }

    fn update_outcomes(&mut self, indexes: Range<u64>, update: impl Fn(&mut Outcome)) {
        for index in indexes {
            let Some((outcome, flags)) = self.outcomes.get_mut(index).zip(self.flags.get_mut(index)) else { continue };
            self.attempt_bytes -= outcome.get_heap_bytes();
            update(outcome);
            self.attempt_bytes += outcome.get_heap_bytes();
            *flags = outcome.get_flags();
        }
    }

    pub(crate) fn evict_before(&mut self, index: u64) {
        self.outcomes.remove_before(index, |outcome| self.attempt_bytes -= outcome.get_heap_bytes());
        self.flags.remove_before(index, drop);
    }

    /// Returns `None` if the subscription never had `message`, which is at `index`.
    pub(crate) fn build_record(
        &self,
        index: u64,
        message: &Message,
        resolve_service_name: ServiceNameResolver,
    ) -> Option<SubscriptionRecord> {
        let build_filtered_state = || explain_rejection(&self.filter, &message.attributes);
        self.outcomes.get(index)?.build_record(&self.name, build_filtered_state, resolve_service_name)
    }
}
