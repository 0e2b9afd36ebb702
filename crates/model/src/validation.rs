//! Google's rules for a resource's settings. The broker enforces them, and the dashboard's forms check them first.
//!
//! Each error names the field, its value and the limit.

use std::fmt::Display;
use std::ops::RangeInclusive;

use crate::fields::UnknownField;
use crate::filter::Filter;
use crate::{Attributes, DeliveryType, ResourceKind, SignedDuration, Status, Subscription, Topic, limits};

const MAX_LABEL_LENGTH: usize = 63;
const MIN_EXPIRATION_TTL: SignedDuration = SignedDuration::from_days(1);

fn require_in_range<T: PartialOrd + Display>(
    field: &str,
    value: Option<T>,
    range: RangeInclusive<T>,
) -> Result<(), Status> {
    match value.filter(|value| !range.contains(value)) {
        Some(value) => {
            Err(Status::invalid_argument(format!("{field} ({value}) must be {} to {}.", range.start(), range.end())))
        }
        None => Ok(()),
    }
}

/// Returns `None` for 0, which selects a numeric field's default.
fn ignore_zero(value: i32) -> Option<i32> {
    (value != 0).then_some(value)
}

/// Checks a resource's labels against Google's rules.
///
/// # Errors
/// `INVALID_ARGUMENT` if there are more than 64 labels, or a key or a value is too long or has an invalid character.
pub fn validate_labels(labels: &Attributes) -> Result<(), Status> {
    require_in_range("The number of labels", Some(labels.len()), 0..=limits::MAX_LABEL_COUNT)?;
    let is_letter = |c: char| c.is_ascii_lowercase() || !c.is_ascii();
    let is_allowed = |c: char| is_letter(c) || c.is_ascii_digit() || c == '_' || c == '-';
    let is_valid_text = |text: &str| text.chars().count() <= MAX_LABEL_LENGTH && text.chars().all(is_allowed);
    let is_valid_label =
        |key: &str, value: &str| key.starts_with(is_letter) && is_valid_text(key) && is_valid_text(value);
    match labels.iter().find(|(key, value)| !is_valid_label(key, value)) {
        Some((key, _)) => Err(Status::invalid_argument(format!(
            "Label \"{key}\": keys and values are up to {MAX_LABEL_LENGTH} lower-case letters, digits, _ and -, and \
             a key starts with a letter."
        ))),
        None => Ok(()),
    }
}

fn reject_unknown_fields(kind: ResourceKind, unknown_fields: &[UnknownField]) -> Result<(), Status> {
    unknown_fields.first().map_or(Ok(()), |field| Err(field.to_status(kind)))
}

impl Topic {
    /// Checks the topic's settings, but not its name.
    ///
    /// # Errors
    /// `INVALID_ARGUMENT` for the first unknown field or invalid value.
    pub fn validate(&self) -> Result<(), Status> {
        reject_unknown_fields(ResourceKind::Topic, &self.find_unknown_fields())?;
        self.validate_values()
    }

    /// Like [`Topic::validate`], but accepts fields that this version does not know.
    ///
    /// # Errors
    /// `INVALID_ARGUMENT` for the first invalid value.
    pub fn validate_values(&self) -> Result<(), Status> {
        require_in_range("messageRetentionDuration", self.message_retention_duration, limits::RETENTION)?;
        validate_labels(&self.labels)
    }
}

impl Subscription {
    /// Checks the subscription's settings, but not its names. An omitted field, or a number that is 0, is valid: the
    /// server applies its default.
    ///
    /// # Errors
    /// `INVALID_ARGUMENT` for the first unknown field, invalid value or conflict between settings.
    pub fn validate(&self) -> Result<(), Status> {
        reject_unknown_fields(ResourceKind::Subscription, &self.find_unknown_fields())?;
        self.validate_values()
    }

    /// Like [`Subscription::validate`], but accepts fields that this version does not know.
    ///
    /// # Errors
    /// `INVALID_ARGUMENT` for the first invalid value or conflict between settings.
    pub fn validate_values(&self) -> Result<(), Status> {
        require_in_range("ackDeadlineSeconds", ignore_zero(self.ack_deadline_seconds), limits::ACK_DEADLINE_SECONDS)?;
        require_in_range("messageRetentionDuration", self.message_retention_duration, limits::RETENTION)?;
        self.validate_expiration()?;
        let max_attempts =
            self.dead_letter_policy.as_ref().and_then(|policy| ignore_zero(policy.max_delivery_attempts));
        require_in_range("deadLetterPolicy.maxDeliveryAttempts", max_attempts, limits::DELIVERY_ATTEMPTS)?;
        self.validate_retry_policy()?;
        require_in_range("The length of filter in bytes", Some(self.filter.len()), 0..=limits::MAX_FILTER_BYTES)?;
        Filter::parse(&self.filter)
            .map_err(|error| Status::invalid_argument(format!("The filter is not valid. {error}.")))?;
        self.validate_delivery()?;
        validate_labels(&self.labels)
    }

    fn validate_expiration(&self) -> Result<(), Status> {
        let Some(policy) = &self.expiration_policy else { return Ok(()) };
        if let Some(ttl_json) = policy.extra_fields.get("ttl") {
            return Err(Status::invalid_argument(format!(
                "expirationPolicy.ttl ({ttl_json}) must be a duration such as 86400s."
            )));
        }
        let Some(ttl) = policy.ttl else { return Ok(()) };
        let retention = self.message_retention_duration.unwrap_or(limits::DEFAULT_RETENTION);
        if ttl < retention.max(MIN_EXPIRATION_TTL) {
            return Err(Status::invalid_argument(format!(
                "expirationPolicy.ttl ({ttl}) must be at least {MIN_EXPIRATION_TTL} and at least \
                 messageRetentionDuration ({retention})."
            )));
        }
        Ok(())
    }

    fn validate_retry_policy(&self) -> Result<(), Status> {
        let Some(policy) = &self.retry_policy else { return Ok(()) };
        require_in_range("retryPolicy.minimumBackoff", policy.minimum_backoff, limits::BACKOFF)?;
        require_in_range("retryPolicy.maximumBackoff", policy.maximum_backoff, limits::BACKOFF)?;
        match policy.minimum_backoff.zip(policy.maximum_backoff) {
            Some((min, max)) if min > max => Err(Status::invalid_argument(format!(
                "retryPolicy.minimumBackoff ({min}) must not exceed retryPolicy.maximumBackoff ({max})."
            ))),
            _ => Ok(()),
        }
    }

    fn validate_delivery(&self) -> Result<(), Status> {
        if self.iter_delivery_types().count() > 1 {
            return Err(Status::invalid_argument(
                "Only one of pushConfig, bigqueryConfig, cloudStorageConfig and bigtableConfig may be set.",
            ));
        }
        let delivery = self.get_delivery_type();
        if self.enable_exactly_once_delivery && delivery != DeliveryType::Pull {
            return Err(Status::invalid_argument("enableExactlyOnceDelivery is for pull subscriptions only."));
        }
        match delivery {
            // The endpoint is not quoted, because it may contain a secret.
            DeliveryType::Push { endpoint }
                if !endpoint.starts_with("http://") && !endpoint.starts_with("https://") =>
            {
                Err(Status::invalid_argument("pushConfig.pushEndpoint must start with https:// or http://."))
            }
            _ => Ok(()),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use crate::Subscription;

    #[test]
    fn an_error_names_the_field_the_value_and_the_limit() {
        let cases = [
            (json!({ "ackDeadlineSeconds": 601 }), "ackDeadlineSeconds (601) must be 10 to 600."),
            (
                json!({ "messageRetentionDuration": "599s" }),
                "messageRetentionDuration (599s) must be 600s to 2678400s.",
            ),
            (
                json!({ "deadLetterPolicy": { "maxDeliveryAttempts": 4 } }),
                "deadLetterPolicy.maxDeliveryAttempts (4) must be 5 to 100.",
            ),
            (
                json!({ "expirationPolicy": { "ttl": "86400s" } }),
                "expirationPolicy.ttl (86400s) must be at least 86400s and at least \
                 messageRetentionDuration (604800s).",
            ),
            (
                json!({ "retryPolicy": { "minimumBackoff": "9s", "maximumBackoff": "5s" } }),
                "retryPolicy.minimumBackoff (9s) must not exceed retryPolicy.maximumBackoff (5s).",
            ),
        ];
        for (settings, expected) in cases {
            let subscription: Subscription = serde_json::from_value(settings).unwrap();
            assert_eq!(subscription.validate().unwrap_err().message, expected);
        }
        assert_eq!(Subscription::default().validate(), Ok(()));
    }
}
