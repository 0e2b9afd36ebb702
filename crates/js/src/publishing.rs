use js_sys::Promise;
use pubscope_client::{Message, PublishFuture, PublisherOptions, SignedDuration};
use wasm_bindgen::prelude::*;

use crate::Core;
use crate::convert::{iter_pairs, spawn_promise};

/// The maximum number of messages in a batch. `sender.ts` decodes positions with the same number.
const BATCH_POSITION_STRIDE: f64 = 1_000.0;

#[wasm_bindgen]
pub struct Publisher {
    inner: pubscope_client::Publisher,
    latest_future: Option<PublishFuture>,
}

#[wasm_bindgen]
impl Core {
    #[wasm_bindgen(js_name = publisher)]
    pub fn create_publisher(
        &self,
        topic: &str,
        max_messages: Option<usize>,
        max_bytes: Option<usize>,
        max_delay_millis: Option<u32>,
        max_outstanding: Option<usize>,
        max_outstanding_bytes: Option<usize>,
    ) -> Publisher {
        let defaults = PublisherOptions::default();
        let options = PublisherOptions {
            max_messages: max_messages.unwrap_or(defaults.max_messages),
            max_bytes: max_bytes.unwrap_or(defaults.max_bytes),
            max_delay: max_delay_millis.map_or(defaults.max_delay, |millis| SignedDuration::from_millis(millis.into())),
            max_outstanding: max_outstanding.unwrap_or(defaults.max_outstanding),
            max_outstanding_bytes: max_outstanding_bytes.unwrap_or(defaults.max_outstanding_bytes),
            claim_check: self.claim_check.clone(),
            ..defaults
        };
        Publisher { inner: self.client.publisher_with(topic, options), latest_future: None }
    }
}

#[wasm_bindgen]
impl Publisher {
    /// Returns the id of the message's batch times 1,000, plus its index in the batch. One promise per batch costs far
    /// less than one per message.
    pub fn publish(&mut self, data: Vec<u8>, attributes: Option<Vec<String>>, ordering_key: Option<String>) -> f64 {
        let attributes = iter_pairs(attributes.unwrap_or_default()).collect();
        let ordering_key = ordering_key.unwrap_or_default();
        let publish_future = self.inner.publish(Message { attributes, ordering_key, ..Message::new(data) });
        let (batch_id, index) = publish_future.get_batch_position();
        self.latest_future = Some(publish_future);
        batch_id as f64 * BATCH_POSITION_STRIDE + index as f64
    }

    /// Resolves to the message ids of the latest message's batch, one per line. One string is passed to JavaScript
    /// faster than a thousand.
    #[wasm_bindgen(js_name = latestBatch, unchecked_return_type = "Promise<string>")]
    pub fn wait_for_latest_batch(&mut self) -> Promise {
        let latest_future = self.latest_future.take();
        spawn_promise(async {
            let Some(publish_future) = latest_future else { return Ok("".into()) };
            let message_ids = publish_future.wait_for_batch_ids().await?;
            Ok(message_ids.join("\n").into())
        })
    }

    /// Returns `None` if there is capacity already.
    #[wasm_bindgen(unchecked_return_type = "Promise<void> | undefined")]
    pub fn ready(&self) -> Option<Promise> {
        if self.inner.has_capacity() {
            return None;
        }
        let publisher = self.inner.clone();
        Some(spawn_promise(async move {
            publisher.ready().await;
            Ok(JsValue::UNDEFINED)
        }))
    }

    #[wasm_bindgen(unchecked_return_type = "Promise<void>")]
    pub fn flush(&self) -> Promise {
        let publisher = self.inner.clone();
        spawn_promise(async move { publisher.flush().await.map(|()| JsValue::UNDEFINED) })
    }

    #[wasm_bindgen(js_name = refuse)]
    pub fn record_failure(&self, ordering_key: &str, error_message: String) {
        self.inner.record_failure(ordering_key, pubscope_model::Status::invalid_argument(error_message).into());
    }

    pub fn resume(&self, ordering_key: &str) {
        self.inner.resume(ordering_key);
    }
}
