//! The bindings that `package/src` wraps. A panic in an async export would end the process or hang its promise, so
//! nothing here may cause one.

#![cfg(target_arch = "wasm32")]
#![deny(clippy::unwrap_used, clippy::expect_used, clippy::indexing_slicing, clippy::panic)]

mod admin;
mod convert;
mod dedupe;
mod publishing;
mod push;
mod subscribing;
mod transport;

use js_sys::Function;
use pubscope_client::{ClaimCheck, Client, Code, Credentials, SignedDuration};
use pubscope_model::Status;
use wasm_bindgen::prelude::*;

use crate::convert::{JsPubSubError, call_async};

/// Smaller and faster than the standard library's.
#[global_allocator]
static ALLOCATOR: talc::wasm::WasmDynamicTalc = talc::wasm::new_wasm_dynamic_allocator();

fn create_token_credentials(get_token: Function) -> Credentials {
    Credentials::from_token(move || {
        let result = call_async(&get_token, &JsValue::UNDEFINED);
        async {
            match result.await {
                Ok(token) => Ok(token.as_string().unwrap_or_default()),
                Err(error) => {
                    Err(Status::new(Code::Unauthenticated, format!("The token callback failed: {error}")).into())
                }
            }
        }
    })
}

#[wasm_bindgen]
pub struct Core {
    client: Client,
    claim_check: Option<ClaimCheck>,
}

#[wasm_bindgen]
impl Core {
    #[wasm_bindgen(constructor)]
    pub fn new(
        endpoint: &str,
        project: &str,
        service_account_key: Option<String>,
        get_token: Option<Function>,
        http: Option<transport::Http>,
        retry_timeout_millis: Option<u32>,
    ) -> Result<Self, JsPubSubError> {
        let mut client = Client::new(endpoint, project);
        if let Some(key) = service_account_key {
            client = client.with_credentials(Credentials::from_service_account_key(&key)?);
        } else if let Some(get_token) = get_token {
            client = client.with_credentials(create_token_credentials(get_token));
        }
        if let Some(http) = http {
            client = client.with_transport(http);
        }
        if let Some(millis) = retry_timeout_millis {
            client = client.with_retry_timeout(SignedDuration::from_millis(millis.into()));
        }
        Ok(Self { client, claim_check: None })
    }

    #[wasm_bindgen(js_name = useClaimCheck)]
    pub fn use_claim_check(&mut self, buckets: Vec<String>, threshold: Option<usize>, endpoint: Option<String>) {
        let mut claim_check = ClaimCheck::new(&self.client, buckets);
        if let Some(threshold) = threshold {
            claim_check = claim_check.with_threshold(threshold);
        }
        if let Some(endpoint) = endpoint {
            claim_check = claim_check.with_endpoint(&endpoint);
        }
        self.claim_check = Some(claim_check);
    }
}
