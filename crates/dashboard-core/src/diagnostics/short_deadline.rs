use pubscope_formats::format;

use super::{Diagnosis, Diagnostic, DiagnosticContext, Severity, SuggestedAction};

const MIN_EXPIRED_COUNT: u64 = 3;
/// As a share of all deliveries.
const MIN_EXPIRED_PERCENT: u64 = 20;

pub(super) fn check(context: &DiagnosticContext) -> Option<Diagnostic> {
    let deadline = context.subscription.ack_deadline_seconds;
    let deltas = context.get_counter_deltas()?;
    let has_many_expiries =
        deltas.expired >= MIN_EXPIRED_COUNT && deltas.expired * 100 >= deltas.delivered * MIN_EXPIRED_PERCENT;
    // The leases of a consumer that has crashed expire too, but it acks nothing and does not pull them again.
    let is_consumer_active = deltas.acked + deltas.redelivered_after_expiry > 0;
    let description = if let Some(duration) = context.summary?.consumer_stats.slowest_late_ack {
        format!("A handler acked after {}, and the deadline is {deadline} s.", format::format_duration(duration))
    } else if has_many_expiries && is_consumer_active {
        let expired = format::format_integer(deltas.expired);
        let delivered = format::format_integer(deltas.delivered.max(deltas.expired));
        format!("{expired} of {delivered} deliveries outlasted the deadline of {deadline} s.")
    } else {
        return None;
    };
    Some(Diagnostic::new(
        Severity::Warning,
        Diagnosis::ShortAckDeadline,
        description + " Raise it, or extend leases.",
        SuggestedAction::Settings,
    ))
}
