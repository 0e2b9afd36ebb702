//! Runs a decoder in a web worker, which is loaded on demand and terminated after each payload.

use js_sys::{Array, Promise, Uint8Array};
use pubscope_client::runtime::with_timeout;
use pubscope_model::SignedDuration;
use wasm_bindgen::JsCast;
use wasm_bindgen_futures::JsFuture;
use web_sys::{MessageEvent, Worker, WorkerOptions, WorkerType};

const DECODE_TIMEOUT: SignedDuration = SignedDuration::from_seconds(20);

#[derive(Debug, thiserror::Error)]
pub enum WorkerError {
    #[error("the decoder did not load")]
    NotLoaded,
    #[error("decoding took more than {} seconds", DECODE_TIMEOUT.as_seconds())]
    Timeout,
    /// With the decoder's message.
    #[error("{0}")]
    InvalidPayload(String),
}

struct WorkerGuard(Worker);

impl Drop for WorkerGuard {
    fn drop(&mut self) {
        self.0.terminate();
    }
}

/// `definition` is the schema's, for a decoder that needs one.
pub async fn run_decoder(decoder_name: &str, definition: &str, payload: &[u8]) -> Result<Vec<u8>, WorkerError> {
    let options = WorkerOptions::new();
    options.set_type(WorkerType::Module);
    let guard = WorkerGuard(Worker::new_with_options("codec-worker.js", &options).map_err(|_| WorkerError::NotLoaded)?);
    let worker = &guard.0;
    let response = Promise::new(&mut |resolve, reject| {
        worker.set_onmessage(Some(&resolve));
        worker.set_onerror(Some(&reject));
    });
    let request = Array::of3(&decoder_name.into(), &definition.into(), &Uint8Array::from(payload));
    worker.post_message(&request).map_err(|_| WorkerError::NotLoaded)?;
    let event = with_timeout(DECODE_TIMEOUT, JsFuture::from(response)).await.ok_or(WorkerError::Timeout)?;
    let data = event.map_err(|_| WorkerError::NotLoaded)?.unchecked_into::<MessageEvent>().data();
    match data.as_string() {
        Some(error_message) => Err(WorkerError::InvalidPayload(error_message)),
        None => Ok(data.unchecked_ref::<Uint8Array>().to_vec()),
    }
}
