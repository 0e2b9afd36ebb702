//! Browser APIs.

pub mod codec_worker;
pub mod files;
pub mod focus;
pub mod location;
pub mod notifications;
pub mod storage;
pub mod theme;
pub mod time;

use futures::channel::oneshot;
use leptos::prelude::*;
use pubscope_client::runtime::with_timeout;
use pubscope_model::SignedDuration;
use wasm_bindgen::prelude::*;
use wasm_bindgen_futures::JsFuture;
use web_sys::EventTarget;

/// A hidden tab paints no frames.
const FRAME_TIMEOUT: SignedDuration = SignedDuration::from_millis(250);

struct Listener {
    target: EventTarget,
    event_name: &'static str,
    closure: Closure<dyn Fn(JsValue)>,
}

impl Listener {
    fn register(target: EventTarget, event_name: &'static str, handler: Box<dyn Fn(JsValue)>) {
        let closure = Closure::wrap(handler);
        let _ = target.add_event_listener_with_callback(event_name, closure.as_ref().unchecked_ref());
        // The current component owns it, and drops it when it is disposed.
        StoredValue::new_local(Self { target, event_name, closure });
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        let _ = self.target.remove_event_listener_with_callback(self.event_name, self.closure.as_ref().unchecked_ref());
    }
}

/// Listens until the current component is disposed.
pub fn add_listener<E: JsCast>(target: &EventTarget, event_name: &'static str, handler: impl Fn(E) + 'static) {
    Listener::register(target.clone(), event_name, Box::new(move |event| handler(event.unchecked_into())));
}

pub fn add_window_listener<E: JsCast>(event_name: &'static str, handler: impl Fn(E) + 'static) {
    add_listener(&window(), event_name, handler);
}

/// Resolves before the next paint, or after `FRAME_TIMEOUT`.
pub async fn wait_for_frame() {
    let (sender, receiver) = oneshot::channel();
    request_animation_frame(move || _ = sender.send(()));
    with_timeout(FRAME_TIMEOUT, receiver).await;
}

/// Lets the browser paint and take input, without the minimum delay of a timer.
pub async fn yield_to_event_loop() {
    let Ok(channel) = web_sys::MessageChannel::new() else { return };
    let message_received = js_sys::Promise::new(&mut |resolve, _| channel.port1().set_onmessage(Some(&resolve)));
    let _ = channel.port2().post_message(&JsValue::NULL);
    let _ = JsFuture::from(message_received).await;
    channel.port1().close();
}

#[derive(Debug, thiserror::Error)]
#[error("The browser does not allow copying here. It does on localhost and over https.")]
pub struct ClipboardError;

pub async fn copy_to_clipboard(text: &str) -> Result<(), ClipboardError> {
    let clipboard = window().navigator().clipboard();
    if clipboard.is_undefined() {
        return Err(ClipboardError);
    }
    JsFuture::from(clipboard.write_text(text)).await.map_err(|_| ClipboardError)?;
    Ok(())
}
