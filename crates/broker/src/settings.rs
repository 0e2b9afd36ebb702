//! Google's default settings and update mask rules, and the values derived from a subscription's settings.

use pubscope_model::{DeliveryType, ExpirationPolicy, Resource, SignedDuration, Status, Subscription, fields, limits};
use serde_json::json;

use crate::Result;

const DEFAULT_TTL: SignedDuration = SignedDuration::from_days(31);
const DEFAULT_ACK_DEADLINE_SECONDS: i32 = 10;
const DEFAULT_EXACTLY_ONCE_ACK_DEADLINE_SECONDS: i32 = 60;
const DEFAULT_MAX_DELIVERY_ATTEMPTS: i32 = 5;
const DEFAULT_MIN_BACKOFF: SignedDuration = SignedDuration::from_seconds(10);
const DEFAULT_MAX_BACKOFF: SignedDuration = SignedDuration::from_seconds(600);
/// Google applies this backoff range to a failing push subscription that has no retry policy.
const MIN_PUSH_BACKOFF: SignedDuration = SignedDuration::from_millis(100);
const MAX_PUSH_BACKOFF: SignedDuration = SignedDuration::from_seconds(60);
/// Prevents the shift in `compute_backoff` from overflowing.
const MAX_BACKOFF_EXPONENT: u32 = 30;

/// Returns `current` with the fields in `mask` copied from `patch`. A path such as `pushConfig.pushEndpoint` copies
/// only the nested field.
pub(crate) fn apply_mask<R: Resource>(current: &R, patch: &R, mask: &[String]) -> Result<R> {
    if mask.is_empty() {
        return Err(Status::invalid_argument("updateMask must name at least one field."));
    }
    let mut merged = json!(current);
    let patch = json!(patch);
    for path in mask {
        let top_level_field = path.split('.').next().unwrap_or_default();
        fields::validate_editable(R::KIND, top_level_field)?;
        fields::set_path(&mut merged, path, fields::get_path(&patch, path).cloned());
    }
    serde_json::from_value(merged).map_err(|error| Status::invalid_argument(error.to_string()))
}

/// Sets each unset field to Google's default.
pub(crate) fn fill_defaults(config: &mut Subscription) {
    if config.ack_deadline_seconds == 0 {
        config.ack_deadline_seconds = if config.enable_exactly_once_delivery {
            DEFAULT_EXACTLY_ONCE_ACK_DEADLINE_SECONDS
        } else {
            DEFAULT_ACK_DEADLINE_SECONDS
        };
    }
    config.message_retention_duration.get_or_insert(limits::DEFAULT_RETENTION);
    config.dead_letter_policy.take_if(|policy| policy.dead_letter_topic.is_empty());
    if let Some(policy) = config.dead_letter_policy.as_mut().filter(|policy| policy.max_delivery_attempts == 0) {
        policy.max_delivery_attempts = DEFAULT_MAX_DELIVERY_ATTEMPTS;
    }
    if let Some(policy) = &mut config.retry_policy {
        let max_backoff = *policy.maximum_backoff.get_or_insert(DEFAULT_MAX_BACKOFF);
        policy.minimum_backoff.get_or_insert(max_backoff.min(DEFAULT_MIN_BACKOFF));
    }
    config.extra_fields.retain(|_, value| !value.is_null());
    config.push_config.get_or_insert_default();
    config.expiration_policy.get_or_insert(ExpirationPolicy::from_ttl(DEFAULT_TTL));
    config.extra_fields.insert("state".into(), "ACTIVE".into());
}

/// Returns the period of inactivity after which the subscription expires, or `None` if it never expires.
pub(crate) fn get_positive_ttl(config: &Subscription) -> Option<SignedDuration> {
    config.get_ttl().filter(|ttl| *ttl > SignedDuration::ZERO)
}

/// Returns the redelivery delay after `failure_count` failures. It doubles with each failure.
pub(crate) fn compute_backoff(config: &Subscription, failure_count: u32) -> SignedDuration {
    let (min_backoff, max_backoff) = match &config.retry_policy {
        Some(policy) => (policy.minimum_backoff.unwrap_or_default(), policy.maximum_backoff.unwrap_or_default()),
        None if config.get_delivery_type() != DeliveryType::Pull => (MIN_PUSH_BACKOFF, MAX_PUSH_BACKOFF),
        None => return SignedDuration::ZERO,
    };
    let exponent = failure_count.saturating_sub(1).min(MAX_BACKOFF_EXPONENT);
    min_backoff.saturating_mul(1 << exponent).min(max_backoff)
}
