use js_sys::{Promise, Reflect, Uint8Array};
use pubscope_model::Timestamp;
use wasm_bindgen::prelude::*;
use wasm_bindgen_futures::JsFuture;
use web_sys::{AbortController, Headers, RequestInit, RequestRedirect, Response};

use super::{ClockOffset, Failure, Reply, Request};
use crate::runtime::now;

/// Browsers reject a `keepalive` request with a body over 64 KiB.
const MAX_KEEPALIVE_BODY_BYTES: usize = 60_000;

#[wasm_bindgen]
extern "C" {
    // The global, since Node and workerd have no `window`.
    #[wasm_bindgen(catch)]
    fn fetch(url: &str, init: &RequestInit) -> Result<Promise, JsValue>;
}

#[derive(Default)]
pub(crate) struct Http {
    pub(super) clock_offset: ClockOffset,
}

struct AbortOnDrop {
    controller: Option<AbortController>,
}

impl Drop for AbortOnDrop {
    fn drop(&mut self) {
        if let Some(controller) = &self.controller {
            controller.abort();
        }
    }
}

impl Http {
    pub(crate) async fn send_request(&self, request: Request<'_>) -> Result<Reply, Failure> {
        let headers = Headers::new()?;
        for (name, value) in request.headers {
            headers.set(name, value)?;
        }
        let init = RequestInit::new();
        init.set_method(request.method);
        init.set_headers(&headers);
        init.set_redirect(RequestRedirect::Manual);
        if !request.body.is_empty() {
            init.set_body(&Uint8Array::from(&request.body[..]));
        }
        let mut guard = AbortOnDrop { controller: None };
        if request.outlive_page && request.body.len() < MAX_KEEPALIVE_BODY_BYTES {
            Reflect::set(&init, &"keepalive".into(), &JsValue::TRUE)?;
        } else {
            let controller = AbortController::new()?;
            init.set_signal(Some(&controller.signal()));
            guard.controller = Some(controller);
        }
        let request_time = now();
        let response: Response = JsFuture::from(fetch(request.url, &init)?).await?.unchecked_into();
        let date_millis = response.headers().get("date")?.map(|date| js_sys::Date::parse(&date));
        if let Some(millis) = date_millis.filter(|millis| millis.is_finite()) {
            self.clock_offset.record_date(Timestamp::from_millis(millis as i64), request_time);
        }
        let body = JsFuture::from(response.array_buffer()?).await?;
        guard.controller = None;
        Ok(Reply { status: response.status(), body: Uint8Array::new(&body).to_vec().into() })
    }
}

impl From<JsValue> for Failure {
    fn from(error: JsValue) -> Self {
        let get_property = |object: &JsValue, name: &str| Reflect::get(object, &name.into()).ok();
        let cause = get_property(&error, "cause").and_then(|cause| get_property(&cause, "message")?.as_string());
        let message = cause.filter(|cause| !cause.is_empty()).or_else(|| get_property(&error, "message")?.as_string());
        Self(message.unwrap_or_else(|| "network error".into()))
    }
}
