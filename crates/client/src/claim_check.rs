//! The claim-check pattern: a large payload goes to Cloud Storage, and the message carries its `gs://` reference.

use bytes::Bytes;
use pubscope_model::{Code, Message, SignedDuration, Status, route};

use crate::retry::{RetryLimit, RetryPolicy};
use crate::runtime::{now, rng};
use crate::{Client, Result};

/// Marks a message whose body is a reference. Its value is the payload's size in bytes.
const SIZE_ATTRIBUTE: &str = "pubscope-claim-check";
/// A subscriber downloads one payload at a time, so one failing object must not block it for the full retry timeout.
const MAX_DOWNLOAD_RETRY_TIMEOUT: SignedDuration = SignedDuration::from_seconds(60);
const HTTP_PRECONDITION_FAILED: u16 = 412;
const DEFAULT_THRESHOLD_BYTES: usize = 1_000_000;
const MAX_THRESHOLD_BYTES: usize = 7_000_000;

/// Stores large payloads in Cloud Storage for a publisher, and loads them for a subscriber.
///
/// ```no_run
/// # use pubscope_client::{ClaimCheck, Client, Message, PublisherOptions, SubscriberOptions};
/// # async fn example(client: Client) -> pubscope_client::Result<()> {
/// let claim_check = ClaimCheck::new(&client, ["my-bucket"]);
///
/// let options = PublisherOptions { claim_check: Some(claim_check.clone()), ..PublisherOptions::default() };
/// client.publisher_with("videos", options).publish(Message::new(vec![0_u8; 20_000_000])).await?;
///
/// let options = SubscriberOptions { claim_check: Some(claim_check), ..SubscriberOptions::default() };
/// let subscriber = client.subscriber_with("videos-workers", options);
/// subscriber.run(async |message: Message| println!("{} bytes", message.data.len())).await?;
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct ClaimCheck {
    storage: Client,
    /// A publisher writes to the first. A subscriber reads from these and no others.
    buckets: Vec<String>,
    threshold_bytes: usize,
}

impl ClaimCheck {
    /// Uses the client's credentials on Google's Cloud Storage, for payloads over 1 MB.
    pub fn new(client: &Client, buckets: impl IntoIterator<Item = impl Into<String>>) -> Self {
        let storage = client.with_endpoint("https://storage.googleapis.com");
        Self {
            storage,
            buckets: buckets.into_iter().map(Into::into).collect(),
            threshold_bytes: DEFAULT_THRESHOLD_BYTES,
        }
    }

    /// Uses another Cloud Storage endpoint, such as that of an emulator.
    pub fn with_endpoint(self, endpoint: &str) -> Self {
        Self { storage: self.storage.with_endpoint(endpoint), ..self }
    }

    /// Payloads of more than this many bytes are stored. The maximum is 7 MB, the capacity of a REST request.
    pub fn with_threshold(self, bytes: usize) -> Self {
        Self { threshold_bytes: bytes.min(MAX_THRESHOLD_BYTES), ..self }
    }

    pub(crate) fn exceeds_threshold(&self, message: &Message) -> bool {
        message.data.len() > self.threshold_bytes
    }

    /// Returns the size that a reference declares for its payload, or `None` if `message` is not a reference.
    pub(crate) fn get_payload_size(message: &Message) -> Option<usize> {
        let size = message.attributes.get(SIZE_ATTRIBUTE)?;
        // Parsed as `u32`, so that sums of sizes stay far from overflow whatever a publisher declares.
        Some(size.parse::<u32>().unwrap_or(0) as usize)
    }

    /// Replaces the payload with a reference. Returns the payload, which must be uploaded before the publish.
    pub(crate) fn replace_payload(&self, message: &mut Message) -> Result<Bytes> {
        let bucket = self.buckets.first().ok_or_else(|| Status::invalid_argument("The claim check has no bucket."))?;
        let reference =
            format!("gs://{bucket}/pubscope/{}-{:016x}{:016x}", now().as_millis(), rng().u64(..), rng().u64(..));
        message.attributes.insert(SIZE_ATTRIBUTE.into(), message.data.len().to_string());
        Ok(std::mem::replace(&mut message.data, reference.into()))
    }

    /// Returns the percent-encoded bucket and object names of `reference`.
    fn parse_reference(&self, reference: &[u8]) -> Result<(String, String)> {
        let parts = str::from_utf8(reference).ok().and_then(|text| text.strip_prefix("gs://")?.split_once('/'));
        let parts = parts.filter(|(_, object)| !matches!(*object, "" | "." | ".."));
        let (bucket, object) =
            parts.ok_or_else(|| Status::invalid_argument("The claim check's body is not a gs:// reference."))?;
        if !self.buckets.iter().any(|allowed_bucket| allowed_bucket == bucket) {
            let message =
                format!("The message refers to the bucket \"{bucket}\", which this subscriber was not given.");
            return Err(Status::new(Code::PermissionDenied, message).into());
        }
        Ok((route::percent_encode(bucket), route::percent_encode(object)))
    }

    /// Sends a request about the object `reference`, with retries. Errors from Cloud Storage name the object.
    async fn send_request(
        &self,
        reference: &[u8],
        method: &str,
        path: &str,
        body: Bytes,
        limit: RetryLimit,
    ) -> Result<Bytes> {
        let mut schedule = self.storage.create_retry_schedule(RetryPolicy::PUBLISH, limit);
        loop {
            let storage = self.storage.with_timeout(schedule.get_attempt_timeout(now()));
            let error = match storage.send_raw_request(method, path, "application/octet-stream", body.clone()).await {
                Ok(response) if response.status == 200 => return Ok(response.body),
                // Object names are random, so the object that exists is from an attempt whose response was lost.
                Ok(response) if response.status == HTTP_PRECONDITION_FAILED && method == "POST" => {
                    return Ok(Bytes::new());
                }
                Ok(response) => {
                    let Status { code, message, .. } = Status::from_response(response.status, &response.body);
                    let object = String::from_utf8_lossy(reference);
                    Status::new(code, format!("Cloud Storage returned {} for {object}: {message}", code.get_name()))
                        .into()
                }
                Err(error) => error,
            };
            schedule.wait_for_retry(error).await?;
        }
    }

    pub(crate) async fn upload_payload(&self, reference: &[u8], payload: Bytes, limit: RetryLimit) -> Result<()> {
        let (bucket, object) = self.parse_reference(reference)?;
        // Without the precondition a retry overwrites the object, which requires `storage.objects.delete`.
        let path = format!("/upload/storage/v1/b/{bucket}/o?uploadType=media&name={object}&ifGenerationMatch=0");
        self.send_request(reference, "POST", &path, payload, limit).await.map(drop)
    }

    /// Returns `message` with its stored payload instead of the reference.
    pub(crate) async fn download_payload(claim_check: Option<&Self>, message: &Message) -> Result<Message> {
        let claim_check = claim_check.ok_or_else(|| {
            Status::failed_precondition(
                "The payload is in Cloud Storage. Give the subscriber a claim check with its bucket.",
            )
        })?;
        let (bucket, object) = claim_check.parse_reference(&message.data)?;
        let path = format!("/storage/v1/b/{bucket}/o/{object}?alt=media");
        let limit = RetryLimit::Deadline(now() + claim_check.storage.retry_timeout.min(MAX_DOWNLOAD_RETRY_TIMEOUT));
        let data = claim_check.send_request(&message.data, "GET", &path, Bytes::new(), limit).await?;
        let user_attributes = message.attributes.iter().filter(|(key, _)| *key != SIZE_ATTRIBUTE);
        let attributes = user_attributes.map(|(key, value)| (key.into(), value.into())).collect();
        Ok(Message { data, attributes, ..message.clone() })
    }
}
