use js_sys::{Array, Promise};
use pubscope_client::push;
use wasm_bindgen::prelude::*;

use crate::convert::{JsPubSubError, MessageFactory, NO_DELIVERY_ID, iter_pairs, spawn_promise};

/// Returns the message and its subscription.
#[wasm_bindgen(js_name = parsePush, unchecked_return_type = "[import('./message.js').Message, string]")]
pub fn parse_push(
    factory: &MessageFactory,
    headers: Vec<String>,
    body: &[u8],
    is_unwrapped: bool,
) -> Result<Array, JsPubSubError> {
    let header_pairs: Vec<(String, String)> = iter_pairs(headers).collect();
    let headers: Vec<(&str, &str)> = header_pairs.iter().map(|(name, value)| (name.as_str(), value.as_str())).collect();
    let pushed = if is_unwrapped { push::parse_unwrapped(&headers, body) } else { push::parse(&headers, body)? };
    let message = factory.create_message(NO_DELIVERY_ID, &pushed.message, pushed.delivery_attempt);
    Ok(Array::of2(&message, &pushed.subscription.into()))
}

#[wasm_bindgen]
pub struct Verifier(push::Verifier);

#[wasm_bindgen]
impl Verifier {
    #[wasm_bindgen(constructor)]
    pub fn new(audience: &str, email: &str, keys_url: Option<String>) -> Self {
        let mut verifier = push::Verifier::new(audience, email);
        if let Some(url) = keys_url {
            verifier = verifier.with_keys_url(&url);
        }
        Self(verifier)
    }

    #[wasm_bindgen(unchecked_return_type = "Promise<void>")]
    pub fn verify(&self, authorization: Option<String>) -> Promise {
        let verifier = self.0.clone();
        spawn_promise(async move { verifier.verify(authorization.as_deref()).await.map(|()| JsValue::UNDEFINED) })
    }
}
