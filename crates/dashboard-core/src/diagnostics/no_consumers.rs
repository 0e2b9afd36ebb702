use pubscope_formats::format;
use pubscope_model::{DeliveryType, SignedDuration, limits};

use super::{Diagnosis, Diagnostic, DiagnosticContext, Severity, SuggestedAction};

/// An open stream requests messages at least every 20 s, and a blocking pull lasts as long.
const MAX_PULL_INTERVAL: SignedDuration = SignedDuration::from_seconds(30);

/// Whether a retry backoff, rather than a missing consumer, may explain `idle_seconds` without a delivery.
fn may_be_backing_off(context: &DiagnosticContext, idle_seconds: u32) -> bool {
    let Some(policy) = &context.subscription.retry_policy else { return false };
    if context.capabilities.supports_message_lookup {
        let last_pull_time = context.summary.and_then(|summary| summary.consumer_stats.last_pull_time);
        return last_pull_time.is_some_and(|time| context.now - time < MAX_PULL_INTERVAL);
    }
    i64::from(idle_seconds) < policy.maximum_backoff.unwrap_or(*limits::BACKOFF.end()).as_seconds()
}

pub(super) fn check(context: &DiagnosticContext) -> Option<Diagnostic> {
    let summary = context.summary?;
    let deltas = context.get_counter_deltas()?;
    let age = context.get_oldest_age_seconds()?;
    let leased_count = summary.latest.stats.leased_count.unwrap_or(0);
    let is_idle = deltas.delivered + deltas.acked + leased_count == 0;
    // After a restart the messages are old, but the consumers have had no time to reconnect.
    let is_sustained = age.min(summary.recent.seconds.into()) >= context.get_min_duration_seconds();
    let expects_consumer =
        context.subscription.get_delivery_type() == DeliveryType::Pull && !context.holds_dead_letters();
    if !is_idle || !is_sustained || !expects_consumer || may_be_backing_off(context, summary.recent.seconds) {
        return None;
    }
    let description = format!(
        "It holds {}, the oldest for {}, and nothing was delivered in the last {}.",
        context.format_backlog()?,
        format::format_seconds(age),
        format::format_seconds(summary.recent.seconds.into())
    );
    Some(Diagnostic::new(
        Severity::Warning,
        Diagnosis::NoConsumers,
        description,
        SuggestedAction::Browse(String::new()),
    ))
}
