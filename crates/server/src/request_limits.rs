//! Limits that are checked before a request is parsed. A parsed value takes up to 100 times its encoded size.

use std::sync::Arc;

use axum::BoxError;
use axum::body::{Body, Bytes};
use axum::extract::{Request, State};
use axum::middleware::Next;
use axum::response::Response;
use futures::StreamExt;
use prost::encoding::{DecodeContext, WireType, decode_key, decode_varint, skip_field};
use pubscope_broker::Result;
use pubscope_model::{Code, Status};

use crate::buffer_budget::BufferBudget;
use crate::grpc_status::to_grpc_status;

/// Enough for 10 MB of messages in base64. It is above Pub/Sub's own limit, so that the broker's error names that one.
pub(crate) const MAX_BODY_BYTES: usize = 16 << 20;
/// The largest valid publish has about 106,000 values: 1,000 messages with 100 attributes each.
pub(crate) const MAX_PUBLISH_VALUES: usize = 120_000;
/// For requests that list ack ids or message ids.
pub(crate) const MAX_ID_LIST_VALUES: usize = 500_000;
/// For all other requests.
pub(crate) const MAX_ADMIN_VALUES: usize = 20_000;
/// A body up to this size is accepted even when the budget is exhausted, so that acks and deletes always work.
const MAX_EXEMPT_BODY_BYTES: usize = 128 << 10;

fn check_value_count(value_count: usize, max_values: usize) -> Result<()> {
    if value_count > max_values {
        return Err(Status::invalid_argument(format!("Request body has more than {max_values} values.")));
    }
    Ok(())
}

/// Fails if the JSON text `body` has more than `max_values` array elements and object members in total.
pub(crate) fn check_json_value_count(body: &[u8], max_values: usize) -> Result<()> {
    // Each value follows one of these bytes. Counting those inside strings too gives a fast upper bound.
    if memchr::memchr3_iter(b',', b'[', b'{', body).nth(max_values).is_none() {
        return Ok(());
    }
    let mut value_count = 0;
    let mut is_in_string = false;
    let mut bytes = body.iter();
    while let Some(byte) = bytes.next() {
        match byte {
            b'"' => is_in_string = !is_in_string,
            b'\\' if is_in_string => {
                // Skips the escaped byte.
                bytes.next();
            }
            b',' | b'[' | b'{' if !is_in_string => {
                value_count += 1;
                check_value_count(value_count, max_values)?;
            }
            _ => {}
        }
    }
    Ok(())
}

/// Returns the contents of each field, which are empty unless it is length-delimited. Stops at a malformed field.
fn iter_protobuf_fields(mut encoded: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        let (field_number, wire_type) = decode_key(&mut encoded).ok()?;
        if wire_type != WireType::LengthDelimited {
            skip_field(wire_type, field_number, &mut encoded, DecodeContext::default()).ok()?;
            return Some(&[][..]);
        }
        let length = usize::try_from(decode_varint(&mut encoded).ok()?).ok()?;
        encoded.split_off(..length)
    })
}

/// How many fields a Protobuf request may have.
#[derive(Clone, Copy)]
pub(crate) struct FieldLimit {
    max_values: usize,
    /// How many levels of length-delimited fields are counted as nested messages. Without the schema they cannot be
    /// distinguished from bytes, so a level that may contain a payload is never counted.
    nested_levels: usize,
}

impl FieldLimit {
    pub(crate) const PUBLISH: Self = Self { max_values: MAX_PUBLISH_VALUES, nested_levels: 1 };
    pub(crate) const ID_LIST: Self = Self { max_values: MAX_ID_LIST_VALUES, nested_levels: 0 };
    /// For the schema service, whose requests hold definitions and payloads but no nested lists.
    pub(crate) const SCHEMA: Self = Self { max_values: MAX_ADMIN_VALUES, nested_levels: 0 };
    pub(crate) const ADMIN: Self = Self { max_values: MAX_ADMIN_VALUES, nested_levels: 3 };

    pub(crate) fn check_request(self, encoded: &[u8]) -> Result<()> {
        self.count_fields(encoded, self.nested_levels, &mut 0)
    }

    fn count_fields(self, encoded: &[u8], nested_levels: usize, value_count: &mut usize) -> Result<()> {
        for contents in iter_protobuf_fields(encoded) {
            *value_count += 1;
            check_value_count(*value_count, self.max_values)?;
            if nested_levels > 0 {
                self.count_fields(contents, nested_levels - 1, value_count)?;
            }
        }
        Ok(())
    }
}

/// Middleware that charges the request's body to `budget` until the response is ready. Reading a large body fails with
/// a `tonic::Status` while the budget is exhausted.
pub(crate) async fn charge_request_body(State(budget): State<BufferBudget>, request: Request, next: Next) -> Response {
    // The requests of a stream are handled one at a time, for as long as it is open.
    if request.uri().path().ends_with("/StreamingPull") {
        return next.run(request).await;
    }
    let charge = Arc::new(budget.create_charge());
    let body_charge = charge.clone();
    let charge_chunk = move |chunk: std::result::Result<Bytes, axum::Error>| -> std::result::Result<Bytes, BoxError> {
        let chunk = chunk?;
        let body_bytes = body_charge.add_bytes(chunk.len());
        if body_bytes > MAX_EXEMPT_BODY_BYTES && body_charge.is_budget_exhausted() {
            let message = "Too many large requests are in progress. Retry, or raise --memory-limit.";
            return Err(to_grpc_status(Status::new(Code::Unavailable, message)).into());
        }
        Ok(chunk)
    };
    let request = request.map(|body| Body::from_stream(body.into_data_stream().map(charge_chunk)));
    let response = next.run(request).await;
    drop(charge);
    response
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn separators_inside_json_strings_are_not_counted() {
        let body = br#"{"a":",,,[[[{{{\",,,","b":"\\"}"#;
        assert_eq!(check_json_value_count(body, 2), Ok(()));
        assert!(check_json_value_count(body, 1).is_err());
    }
}
