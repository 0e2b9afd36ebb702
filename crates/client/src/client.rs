use std::sync::Arc;

use bytes::Bytes;
use pubscope_model::{ResourceKind, ResourceName, SignedDuration, Status, Timestamp, route};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::retry::{DEFAULT_RETRY_TIMEOUT, RetryLimit, RetryPolicy, RetrySchedule};
use crate::transport::{Failure, Http, Reply, Request, Transport};
use crate::url::normalize_endpoint;
use crate::{Credentials, Error, Result, runtime};

const DEFAULT_ATTEMPT_TIMEOUT: SignedDuration = SignedDuration::from_seconds(60);

/// A connection to one endpoint, with a default project. Clones are cheap and share connections.
#[derive(Clone)]
pub struct Client {
    transport: Arc<dyn Transport>,
    endpoint: Arc<str>,
    project: Arc<str>,
    /// The timeout of one attempt.
    pub(crate) timeout: SignedDuration,
    /// The total timeout of a publish or an ack, over all its attempts.
    pub(crate) retry_timeout: SignedDuration,
    pub(crate) retries_enabled: bool,
    use_keepalive: bool,
    credentials: Option<Credentials>,
}

impl Client {
    /// Google's global endpoint.
    pub const GOOGLE: &str = "https://pubsub.googleapis.com";

    /// Creates a client with no credentials. `endpoint` is a URL such as `http://localhost:8085`. A bare `host:port`
    /// means plain http, unless the host is under `googleapis.com`.
    pub fn new(endpoint: &str, project: &str) -> Self {
        Self {
            transport: Arc::new(Http::default()),
            endpoint: normalize_endpoint(endpoint).into(),
            project: project.into(),
            timeout: DEFAULT_ATTEMPT_TIMEOUT,
            retry_timeout: DEFAULT_RETRY_TIMEOUT,
            retries_enabled: true,
            use_keepalive: false,
            credentials: None,
        }
    }

    /// Creates a client for the emulator at `PUBSUB_EMULATOR_HOST`, or if that is unset, for Google Cloud with
    /// Application Default Credentials.
    #[cfg(all(feature = "adc", not(target_arch = "wasm32")))]
    pub fn from_env(project: &str) -> Self {
        match std::env::var("PUBSUB_EMULATOR_HOST") {
            Ok(host) if !host.is_empty() => Self::new(&host, project),
            _ => Self::new(Self::GOOGLE, project).with_credentials(Credentials::application_default(None)),
        }
    }

    /// Authenticates each request with `credentials`. They are sent only over https, or to loopback.
    pub fn with_credentials(&self, credentials: Credentials) -> Self {
        Self { credentials: Some(credentials), ..self.clone() }
    }

    /// Sends requests through `transport`, instead of reqwest or `fetch`.
    pub fn with_transport(&self, transport: impl Transport + 'static) -> Self {
        Self { transport: Arc::new(transport), ..self.clone() }
    }

    /// Returns a client for another Google API or a regional endpoint, with the same credentials and connections.
    pub fn with_endpoint(&self, endpoint: &str) -> Self {
        Self { endpoint: normalize_endpoint(endpoint).into(), ..self.clone() }
    }

    /// Returns a client with another default project, and the same credentials and connections.
    pub fn with_project(&self, project: &str) -> Self {
        Self { project: project.into(), ..self.clone() }
    }

    /// Sets the timeout of each attempt. The default is 60 seconds.
    pub fn with_timeout(&self, timeout: SignedDuration) -> Self {
        Self { timeout, ..self.clone() }
    }

    /// Limits how long a publish or an ack is retried, over all its attempts. The default is 600 seconds.
    pub fn with_retry_timeout(&self, retry_timeout: SignedDuration) -> Self {
        Self { retry_timeout, retries_enabled: true, ..self.clone() }
    }

    /// Sends each request once. A publish that is retried can arrive twice.
    pub fn without_retries(&self) -> Self {
        Self { retry_timeout: SignedDuration::ZERO, retries_enabled: false, ..self.clone() }
    }

    /// Sets `fetch`'s `keepalive`, so that the browser completes small requests after the page has closed.
    pub fn with_keepalive(&self) -> Self {
        Self { use_keepalive: true, ..self.clone() }
    }

    /// The base URL, with its scheme and no trailing slash.
    pub fn endpoint(&self) -> &str {
        &self.endpoint
    }

    /// Returns the server's current time, to about a second. It is the local time until a response has arrived.
    pub fn get_server_time(&self) -> Timestamp {
        runtime::now() + self.transport.get_clock_offset()
    }

    /// The id of the default project.
    pub fn project(&self) -> &str {
        &self.project
    }

    /// Returns the full name for an id in this client's project, validated so that it is safe in a URL.
    pub(crate) fn get_full_name(&self, kind: ResourceKind, id: &str) -> Result<String> {
        let name = kind.format_name(&self.project, id);
        ResourceName::parse(kind, &name)?;
        Ok(name)
    }

    pub(crate) fn build_resource_path(&self, kind: ResourceKind, id: &str, suffix: &str) -> Result<String> {
        Ok(format!("/v1/{}{suffix}", route::encode_resource_path(&self.get_full_name(kind, id)?)))
    }

    pub(crate) fn build_collection_path(&self, kind: ResourceKind) -> Result<String> {
        pubscope_model::validate_project_id(&self.project)?;
        Ok(format!("/v1/projects/{}/{}", route::percent_encode(&self.project), kind.get_collection_name()))
    }

    /// Sends one request to any path of the endpoint, without retries, and returns the response whatever its status.
    ///
    /// # Errors
    ///
    /// [`Error::Unreachable`] or [`Error::Timeout`] if no response arrives, or the error of the credentials.
    pub async fn send_raw_request(&self, method: &str, path: &str, content_type: &str, body: Bytes) -> Result<Reply> {
        let url = format!("{}{path}", self.endpoint);
        let response = async {
            let mut headers = match &self.credentials {
                Some(credentials) => credentials.fetch_headers(&self.endpoint).await?,
                None => Vec::new(),
            };
            if !body.is_empty() {
                headers.push(("content-type".into(), content_type.into()));
            }
            let request = Request { method, url: &url, headers: &headers, body, outlive_page: self.use_keepalive };
            let result = self.transport.send(request).await;
            result.map_err(|Failure(cause)| Error::Unreachable { endpoint: self.endpoint.to_string(), cause })
        };
        match runtime::with_timeout(self.timeout, response).await {
            Some(result) => result,
            None => Err(Error::Timeout { endpoint: self.endpoint.to_string(), after: self.timeout }),
        }
    }

    /// Like [`Client::send_raw_request`] with a JSON body, but returns only the body of a successful response.
    ///
    /// # Errors
    ///
    /// Those of [`Client::send_raw_request`], and that of [`Client::parse_error_response`] if the status is not 2xx.
    pub async fn send_json_request(&self, method: &str, path: &str, body: Bytes) -> Result<Bytes> {
        let response = self.send_raw_request(method, path, "application/json", body).await?;
        if (200..300).contains(&response.status) {
            Ok(response.body)
        } else {
            Err(self.parse_error_response(&response))
        }
    }

    /// Converts an unsuccessful response to an error.
    pub fn parse_error_response(&self, response: &Reply) -> Error {
        // Pub/Sub's own "not found" is JSON. Anything else comes from a server that lacks the route.
        if response.status == 404 && !response.body.trim_ascii_start().starts_with(b"{") {
            return Error::UnexpectedResponse { endpoint: self.endpoint.to_string(), cause: "HTTP 404".into() };
        }
        Status::from_response(response.status, &response.body).into()
    }

    /// Sends a request with a limited number of attempts.
    pub(crate) async fn send_with_limited_attempts(
        &self,
        policy: RetryPolicy,
        method: &str,
        path: &str,
        body: Bytes,
    ) -> Result<Bytes> {
        self.send_with_retry(policy, RetryLimit::Attempts, method, path, body).await
    }

    /// Returns the limit of a publish or an ack that began at `start_time`.
    pub(crate) fn get_retry_deadline(&self, start_time: Timestamp) -> RetryLimit {
        RetryLimit::Deadline(start_time + self.retry_timeout)
    }

    pub(crate) fn create_retry_schedule(&self, policy: RetryPolicy, limit: RetryLimit) -> RetrySchedule {
        let retry_timeout = self.retries_enabled.then_some(self.retry_timeout);
        RetrySchedule::new(policy, limit, self.timeout, retry_timeout)
    }

    pub(crate) async fn send_with_retry(
        &self,
        policy: RetryPolicy,
        limit: RetryLimit,
        method: &str,
        path: &str,
        body: Bytes,
    ) -> Result<Bytes> {
        let mut schedule = self.create_retry_schedule(policy, limit);
        loop {
            let client = self.with_timeout(schedule.get_attempt_timeout(runtime::now()));
            match client.send_json_request(method, path, body.clone()).await {
                Ok(response) => return Ok(response),
                Err(error) => schedule.wait_for_retry(error).await?,
            }
        }
    }

    /// Parses a response's JSON body.
    ///
    /// # Errors
    ///
    /// [`Error::UnexpectedResponse`] if `body` does not deserialize as `T`.
    pub fn parse_response<T: DeserializeOwned>(&self, body: &[u8]) -> Result<T> {
        serde_json::from_slice(body).map_err(|error| Error::UnexpectedResponse {
            endpoint: self.endpoint.to_string(),
            cause: error.to_string(),
        })
    }
}

pub(crate) fn serialize_json(body: &impl Serialize) -> Result<Bytes> {
    serde_json::to_vec(body).map(Bytes::from).map_err(|error| Status::invalid_argument(error.to_string()).into())
}
