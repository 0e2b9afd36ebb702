//! A transport implemented in JavaScript, which on Node costs a third as much as `fetch`.

use js_sys::{Array, Promise, Uint8Array};
use pubscope_client::runtime::Task;
use pubscope_client::transport::{Failure, Reply, Request, Transport};
use wasm_bindgen::prelude::*;
use wasm_bindgen_futures::JsFuture;

#[wasm_bindgen]
extern "C" {
    #[wasm_bindgen(typescript_type = "import('./platform.js').Http")]
    pub type Http;
    type PendingRequest;

    #[wasm_bindgen(method, catch)]
    fn start(this: &Http, method: &str, url: &str, headers: Array, body: &[u8]) -> Result<PendingRequest, JsValue>;
    #[wasm_bindgen(method, getter)]
    fn chunks(this: &PendingRequest) -> Promise;
    #[wasm_bindgen(method, getter)]
    fn status(this: &PendingRequest) -> u16;
    #[wasm_bindgen(method)]
    fn end(this: &PendingRequest);
}

struct EndOnDrop(PendingRequest);

impl Drop for EndOnDrop {
    fn drop(&mut self) {
        self.0.end();
    }
}

impl Transport for Http {
    fn send<'a>(&'a self, request: Request<'a>) -> Task<'a, Result<Reply, Failure>> {
        Box::pin(async move {
            let headers = request.headers.iter().map(|(name, value)| Array::of2(&name.into(), &value.into()));
            let guard = EndOnDrop(self.start(request.method, request.url, headers.collect(), &request.body)?);
            let EndOnDrop(pending_request) = &guard;
            let chunks: Array = JsFuture::from(pending_request.chunks()).await?.unchecked_into();
            let iter_chunks = || chunks.iter().map(Uint8Array::unchecked_from_js);
            let mut body = vec![0; iter_chunks().map(|chunk| chunk.length() as usize).sum()];
            let mut remaining_body = &mut body[..];
            for chunk in iter_chunks() {
                chunk.copy_to(remaining_body.split_off_mut(..chunk.length() as usize).unwrap_or_default());
            }
            Ok(Reply { status: pending_request.status(), body: body.into() })
        })
    }
}
