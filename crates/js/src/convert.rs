//! Converting errors, callbacks and messages between Rust and JavaScript.

use std::fmt;

use futures::future::LocalBoxFuture;
use js_sys::{Array, Function, Promise, Reflect};
use pubscope_client::{Error, Message};
use wasm_bindgen::prelude::*;
use wasm_bindgen_futures::JsFuture;

/// The delivery id of a message that JavaScript cannot ack or nack by id, such as one passed to a handler.
pub const NO_DELIVERY_ID: u32 = 0;

/// Converts to a JavaScript `Error` with Google's `status` and its gRPC `code`.
pub struct JsPubSubError(pub Error);

impl<E: Into<Error>> From<E> for JsPubSubError {
    fn from(error: E) -> Self {
        Self(error.into())
    }
}

impl From<JsPubSubError> for JsValue {
    fn from(JsPubSubError(error): JsPubSubError) -> Self {
        let js_error = js_sys::Error::new(&error.to_string());
        // Setting a property of a new `Error` cannot fail.
        let _ = Reflect::set(&js_error, &"status".into(), &error.code().get_name().into());
        let _ = Reflect::set(&js_error, &"code".into(), &error.code().to_grpc().into());
        js_error.into()
    }
}

/// Runs `future` on the event loop, and returns a promise of its result.
pub fn spawn_promise(future: impl Future<Output = Result<JsValue, Error>> + 'static) -> Promise {
    // Not generic, so that the WebAssembly contains one copy.
    fn spawn_boxed(future: LocalBoxFuture<'static, Result<JsValue, Error>>) -> Promise {
        wasm_bindgen_futures::future_to_promise(async { future.await.map_err(|error| JsPubSubError(error).into()) })
    }
    spawn_boxed(Box::pin(future))
}

/// The value that a user's callback threw or rejected with.
pub struct CallbackError(pub JsValue);

impl fmt::Display for CallbackError {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self(thrown_value) = self;
        let message = Reflect::get(thrown_value, &"message".into()).ok().and_then(|message| message.as_string());
        let message = message.or_else(|| thrown_value.as_string());
        f.write_str(message.as_deref().unwrap_or("the callback threw a value without a message"))
    }
}

/// Calls a user's callback immediately. The future awaits the return value if that is a promise.
pub fn call_async(
    callback: &Function,
    argument: &JsValue,
) -> impl Future<Output = Result<JsValue, CallbackError>> + use<> {
    let result = callback.call1(&JsValue::UNDEFINED, argument);
    async {
        match result.map_err(CallbackError)?.dyn_into::<Promise>() {
            Ok(promise) => JsFuture::from(promise).await.map_err(CallbackError),
            Err(value) => Ok(value),
        }
    }
}

#[wasm_bindgen]
extern "C" {
    /// Builds JavaScript `Message` objects. One call per message is far cheaper than one per property.
    #[wasm_bindgen(typescript_type = "import('./message.js').Factory")]
    #[derive(Clone)]
    pub type MessageFactory;

    #[wasm_bindgen(method, js_name = make)]
    fn create_from_fields(
        this: &MessageFactory,
        delivery_id: u32,
        message_id: &str,
        data: &[u8],
        flat_attributes: Option<Array>,
        ordering_key: Option<&str>,
        publish_time_millis: f64,
        delivery_attempt: u32,
    ) -> JsValue;
}

impl MessageFactory {
    pub fn create_message(&self, delivery_id: u32, message: &Message, delivery_attempt: Option<u32>) -> JsValue {
        let flat_attributes = if message.attributes.is_empty() {
            None
        } else {
            Some(message.attributes.iter().flat_map(|(key, value)| [key, value]).map(JsValue::from).collect())
        };
        let ordering_key = Some(message.ordering_key.as_str()).filter(|key| !key.is_empty());
        self.create_from_fields(
            delivery_id,
            &message.message_id,
            &message.data,
            flat_attributes,
            ordering_key,
            message.get_publish_time().as_millis() as f64,
            delivery_attempt.unwrap_or(0),
        )
    }
}

/// Returns the pairs of a list of alternating keys and values.
pub fn iter_pairs(keys_and_values: Vec<String>) -> impl Iterator<Item = (String, String)> {
    let mut items = keys_and_values.into_iter();
    std::iter::from_fn(move || items.next().zip(items.next()))
}
