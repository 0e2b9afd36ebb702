//! With `--google`, the per-run token that every API call needs, and the single-use code that a page exchanges for it.

use std::sync::{Arc, Mutex};

use anyhow::{Result, anyhow};
use axum::Router;
use axum::routing::post;
use pubscope_client::runtime::lock;
use pubscope_inspection::TOKEN_PATH;
use pubscope_model::{Code, LocalReason, Status, base64};
use pubscope_server::{error_response, json_response};
use subtle::ConstantTimeEq;

pub fn generate_secret() -> Result<String> {
    let mut bytes = [0; 24];
    getrandom::fill(&mut bytes).map_err(|error| anyhow!("Failed to generate random bytes: {error}"))?;
    Ok(base64::encode_url(&bytes))
}

pub fn constant_time_eq(secret: &str, candidate: &[u8]) -> bool {
    secret.as_bytes().ct_eq(candidate).into()
}

#[derive(Clone)]
pub struct Token {
    value: String,
    codes: Arc<Mutex<Codes>>,
}

struct Codes {
    current: String,
    last_used: Option<String>,
}

impl Token {
    pub fn new() -> Result<Self> {
        let codes = Codes { current: generate_secret()?, last_used: None };
        Ok(Self { value: generate_secret()?, codes: Arc::new(Mutex::new(codes)) })
    }

    pub fn matches(&self, candidate: &[u8]) -> bool {
        constant_time_eq(&self.value, candidate)
    }

    /// The code is in the fragment, which a browser never sends.
    pub fn format_link(&self, url: &str) -> String {
        format!("{url}/#code={}", lock(&self.codes).current)
    }

    fn exchange_code(&self, candidate: &str, url: &str) -> Result<String, Status> {
        let next_code = generate_secret().map_err(|error| Status::new(Code::Internal, error.to_string()))?;
        let mut codes = lock(&self.codes);
        if constant_time_eq(&codes.current, candidate.as_bytes()) {
            let used_code = std::mem::replace(&mut codes.current, next_code);
            codes.last_used = Some(used_code);
            return Ok(self.value.clone());
        }
        let is_reused = codes.last_used.as_ref().is_some_and(|code| constant_time_eq(code, candidate.as_bytes()));
        // `format_link` locks `codes` again.
        drop(codes);
        if is_reused {
            println!("That link was used already. For another browser: {}", self.format_link(url));
        }
        Err(Status::from_local_reason(
            LocalReason::TokenRequired,
            "This link works once. Open the latest one that pubscope printed in its terminal.",
        ))
    }

    pub fn build_router(&self, url: &str) -> Router {
        let token = self.clone();
        let url = url.to_owned();
        let exchange_code = async move |body: String| {
            let code: String = serde_json::from_str(&body).unwrap_or_default();
            match token.exchange_code(&code, &url) {
                Ok(value) => json_response(serde_json::Value::from(value).to_string()),
                Err(status) => error_response(status),
            }
        };
        Router::new().route(TOKEN_PATH, post(exchange_code))
    }
}
