//! Skipping duplicates, with an optional key callback and store from JavaScript.

use js_sys::Function;
use pubscope_client::runtime::Task;
use pubscope_client::{Dedupe, SeenStore};
use wasm_bindgen::prelude::*;

use crate::convert::{CallbackError, MessageFactory, NO_DELIVERY_ID, call_async};

#[wasm_bindgen]
#[derive(Default)]
pub struct Deduplication(pub(crate) Dedupe);

/// A store that is implemented by JavaScript callbacks.
struct CallbackStore {
    has: Function,
    add: Function,
}

impl SeenStore for CallbackStore {
    fn contains<'a>(&'a self, key: &'a str) -> Task<'a, Result<bool, String>> {
        let result = call_async(&self.has, &key.into());
        Box::pin(async { result.await.map(|value| value.is_truthy()).map_err(|error| error.to_string()) })
    }

    fn insert<'a>(&'a self, key: &'a str) -> Task<'a, Result<(), String>> {
        let result = call_async(&self.add, &key.into());
        Box::pin(async { result.await.map(drop).map_err(|error| error.to_string()) })
    }
}

#[wasm_bindgen]
impl Deduplication {
    #[wasm_bindgen(constructor)]
    pub fn new(
        factory: MessageFactory,
        get_key: Option<Function>,
        has: Option<Function>,
        add: Option<Function>,
    ) -> Self {
        let mut dedupe = Dedupe::default();
        if let (Some(has), Some(add)) = (has, add) {
            dedupe = dedupe.with_store(CallbackStore { has, add });
        }
        if let Some(get_key) = get_key {
            dedupe = dedupe.with_key(move |message| {
                let js_message = factory.create_message(NO_DELIVERY_ID, &message, None);
                match get_key.call1(&JsValue::UNDEFINED, &js_message) {
                    Ok(key) => Ok(key.as_string()),
                    Err(thrown_value) => Err(CallbackError(thrown_value).to_string()),
                }
            });
        }
        Self(dedupe)
    }

    /// Returns another handle to the same store, because passing one to a subscriber consumes it.
    #[wasm_bindgen(js_name = share)]
    pub fn clone_handle(&self) -> Self {
        Self(self.0.clone())
    }
}
