use std::error::Error;
use std::sync::OnceLock;

use pubscope_model::Timestamp;

use super::{ClockOffset, Failure, Reply, Request};
use crate::runtime::now;

#[derive(Default)]
pub(crate) struct Http {
    // Each client is built on first use, since reading the system's certificates is slow.
    http_client: OnceLock<reqwest::Result<reqwest::Client>>,
    https_client: OnceLock<reqwest::Result<reqwest::Client>>,
    pub(super) clock_offset: ClockOffset,
}

fn parse_date(response: &reqwest::Response) -> Option<Timestamp> {
    let header = response.headers().get(reqwest::header::DATE)?.to_str().ok()?;
    let date = httpdate::parse_http_date(header).ok()?;
    Some(Timestamp::from_millis(date.duration_since(std::time::UNIX_EPOCH).ok()?.as_millis() as i64))
}

fn build_client(is_https: bool) -> reqwest::Result<reqwest::Client> {
    let builder = reqwest::Client::builder().redirect(reqwest::redirect::Policy::none());
    // Google's APIs compress a response only for a user agent that contains "gzip".
    let builder = builder.user_agent(concat!("pubscope-client/", env!("CARGO_PKG_VERSION"), " (gzip)")).gzip(true);
    if is_https {
        return builder.build();
    }
    // Plain http means a local emulator, which a proxy from the environment could not reach.
    builder.no_proxy().tls_certs_only([]).build()
}

impl Http {
    pub(crate) async fn send_request(&self, request: Request<'_>) -> Result<Reply, Failure> {
        let is_https = request.url.starts_with("https:");
        let client_cell = if is_https { &self.https_client } else { &self.http_client };
        let build_result = client_cell.get_or_init(|| build_client(is_https));
        let client = build_result.as_ref().map_err(|error| Failure(error.to_string()))?;
        let method =
            request.method.parse().map_err(|_| Failure(format!("invalid HTTP method {:?}", request.method)))?;
        let mut builder = client.request(method, request.url);
        for (name, value) in request.headers {
            builder = builder.header(name, value);
        }
        // Google rejects a POST without `content-length`.
        if !request.body.is_empty() || !matches!(request.method, "GET" | "DELETE") {
            builder = builder.header("content-length", request.body.len()).body(request.body);
        }
        let request_time = now();
        let response = builder.send().await?;
        if let Some(date) = parse_date(&response) {
            self.clock_offset.record_date(date, request_time);
        }
        Ok(Reply { status: response.status().as_u16(), body: response.bytes().await? })
    }
}

impl From<reqwest::Error> for Failure {
    fn from(error: reqwest::Error) -> Self {
        let root_cause = std::iter::successors(Some(&error as &dyn Error), |&error| error.source()).last();
        Self(root_cause.unwrap_or(&error).to_string())
    }
}
