use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;
use std::sync::Arc;

use futures::{FutureExt, StreamExt};
use js_sys::{Array, Function, Promise};
use pubscope_client::{Deliveries, Delivery, FromMessage, Message, Reply, SignedDuration, SubscriberOptions};
use pubscope_model::Status;
use wasm_bindgen::prelude::*;

use crate::Core;
use crate::convert::{JsPubSubError, MessageFactory, NO_DELIVERY_ID, call_async, spawn_promise};
use crate::dedupe::Deduplication;

#[wasm_bindgen]
pub struct Subscriber {
    inner: pubscope_client::Subscriber,
    factory: MessageFactory,
    stream: Rc<RefCell<Option<Deliveries>>>,
    unsettled: Rc<RefCell<UnsettledDeliveries>>,
}

/// The deliveries that JavaScript has received and has not yet acked or nacked.
#[derive(Default)]
struct UnsettledDeliveries {
    by_id: HashMap<u32, Delivery>,
    last_id: u32,
}

struct HandlerInput {
    message: Message,
    delivery_attempt: Option<u32>,
}

impl FromMessage for HandlerInput {
    fn decode(delivery: &Delivery) -> Result<Self, String> {
        Ok(Self { message: Message::clone(delivery), delivery_attempt: delivery.get_delivery_attempt() })
    }
}

#[wasm_bindgen]
impl Core {
    #[allow(clippy::too_many_arguments, reason = "plain values cross from JavaScript with the least code")]
    #[wasm_bindgen(js_name = subscriber)]
    pub fn create_subscriber(
        &self,
        name: &str,
        factory: MessageFactory,
        on_error: Function,
        max_outstanding: Option<usize>,
        max_outstanding_bytes: Option<usize>,
        max_extension_millis: Option<u32>,
        recovery_timeout_millis: Option<u32>,
        idle_timeout_millis: Option<u32>,
        dedupe: Option<Deduplication>,
    ) -> Subscriber {
        let defaults = SubscriberOptions::default();
        let to_duration = |millis: u32| SignedDuration::from_millis(millis.into());
        let options = SubscriberOptions {
            max_outstanding: max_outstanding.unwrap_or(defaults.max_outstanding),
            max_outstanding_bytes: max_outstanding_bytes.unwrap_or(defaults.max_outstanding_bytes),
            max_extension: max_extension_millis.map_or(defaults.max_extension, to_duration),
            recovery_timeout: recovery_timeout_millis.map_or(defaults.recovery_timeout, to_duration),
            idle_timeout: idle_timeout_millis.map_or(defaults.idle_timeout, to_duration),
            #[allow(clippy::arc_with_non_send_sync)]
            on_error: Arc::new(move |error| {
                // An exception from the error callback has nowhere to be reported.
                let _ = on_error.call1(&JsValue::UNDEFINED, &JsPubSubError(error).into());
            }),
            dedupe: dedupe.map(|dedupe| dedupe.0),
            claim_check: self.claim_check.clone(),
        };
        Subscriber {
            inner: self.client.subscriber_with(name, options),
            factory,
            stream: Rc::default(),
            unsettled: Rc::default(),
        }
    }
}

#[wasm_bindgen]
impl Subscriber {
    /// Waits for a message, and with `take_all` also takes those that are already buffered. Resolves to an empty array
    /// when the stream has ended.
    #[wasm_bindgen(js_name = next, unchecked_return_type = "Promise<import('./message.js').Message[]>")]
    pub fn receive_messages(&self, take_all: bool) -> Promise {
        let mut stream = self.stream.take().unwrap_or_else(|| self.inner.messages());
        let stream_cell = self.stream.clone();
        let unsettled = self.unsettled.clone();
        let factory = self.factory.clone();
        spawn_promise(async move {
            let messages = Array::new();
            let mut next_item = stream.next().await;
            while let Some(mut delivery) = next_item.transpose()? {
                let delivery_id = unsettled.borrow().last_id.wrapping_add(1).max(NO_DELIVERY_ID + 1);
                messages.push(&factory.create_message(delivery_id, &delivery, delivery.get_delivery_attempt()));
                // JavaScript has its own copy of the payload, and may never settle this delivery.
                drop(delivery.take_data());
                let unsettled = &mut *unsettled.borrow_mut();
                unsettled.by_id.insert(delivery_id, delivery);
                unsettled.last_id = delivery_id;
                next_item = if take_all { stream.next().now_or_never().flatten() } else { None };
            }
            stream_cell.replace(Some(stream));
            Ok(messages.into())
        })
    }

    /// Acks or nacks a delivery. With `with_response`, returns a promise of the server's response. A `delivery_id` that
    /// is already settled changes nothing.
    #[wasm_bindgen(js_name = settle, unchecked_return_type = "Promise<void> | undefined")]
    pub fn settle_delivery(&self, delivery_id: u32, is_ack: bool, with_response: bool) -> Option<Promise> {
        let Some(delivery) = self.unsettled.borrow_mut().by_id.remove(&delivery_id) else {
            let error_message = if delivery_id == NO_DELIVERY_ID {
                "A handler settles its message by returning."
            } else {
                "The message was already acked or nacked."
            };
            return with_response.then(|| {
                let error = Status::failed_precondition(error_message);
                spawn_promise(std::future::ready(Err(error.into())))
            });
        };
        let ack_future = if is_ack { delivery.ack() } else { delivery.nack() };
        with_response.then(|| spawn_promise(ack_future.map(|result| result.map(|()| JsValue::UNDEFINED))))
    }

    /// `handler` returns `false` for a nack. Resolves to the counts of acked, nacked and duplicate messages.
    #[wasm_bindgen(unchecked_return_type = "Promise<[number, number, number]>")]
    pub fn run(&self, handler: Function, limit: Option<usize>) -> Promise {
        let subscriber = self.inner.clone();
        let factory = self.factory.clone();
        spawn_promise(async move {
            let convert_reply = |value: JsValue| if value == JsValue::FALSE { Reply::Nack } else { Reply::Ack };
            let handle_message = |input: HandlerInput| {
                let message = factory.create_message(NO_DELIVERY_ID, &input.message, input.delivery_attempt);
                call_async(&handler, &message).map(move |result| result.map(convert_reply))
            };
            let stats = match limit {
                Some(limit) => subscriber.drain(limit, handle_message).await?,
                None => subscriber.run(handle_message).await?,
            };
            let counts = [stats.acked, stats.nacked, stats.duplicates].map(|count| JsValue::from(count as f64));
            Ok(counts.iter().collect::<Array>().into())
        })
    }

    pub fn stop(&self) {
        self.inner.stop();
    }

    #[wasm_bindgen(js_name = giveBack)]
    pub fn nack_unsettled(&self) {
        let deliveries = std::mem::take(&mut self.unsettled.borrow_mut().by_id);
        // Dropping a delivery nacks it.
        drop(deliveries);
    }
}
