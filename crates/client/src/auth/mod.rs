//! Authenticating requests. Emulators need no credentials.

#[cfg(all(feature = "adc", not(target_arch = "wasm32")))]
mod adc;
mod service_account;

use std::sync::Arc;

use pubscope_model::{Code, Status};

use crate::runtime::{Callback, MaybeSend, MaybeSendSync, Task};
use crate::url::is_loopback;
use crate::{Error, Result};

type Headers = Vec<(String, String)>;

/// Supplies the authentication headers of each request. They are never sent over plain http, except to loopback.
#[derive(Clone)]
pub struct Credentials(Callback<(), Task<'static, Result<Headers>>>);

fn create_unauthenticated_error(message: impl Into<String>) -> Error {
    Status::new(Code::Unauthenticated, message).into()
}

fn build_bearer_headers(token: &str) -> Result<Headers> {
    let token = token.trim_ascii();
    // An HTTP library's own error would quote the token.
    if token.is_empty() || !token.bytes().all(|byte| byte.is_ascii_graphic()) {
        return Err(create_unauthenticated_error(
            "The access token is empty, or contains characters other than printable ASCII.",
        ));
    }
    Ok(vec![("authorization".into(), format!("Bearer {token}"))])
}

impl Credentials {
    /// Calls `get_headers` before each request, and sends the headers that it returns.
    pub fn from_headers<F>(get_headers: impl Fn() -> F + MaybeSendSync + 'static) -> Self
    where
        F: Future<Output = Result<Headers>> + MaybeSend + 'static,
    {
        Self(Arc::new(move |()| Box::pin(get_headers())))
    }

    /// Calls `get_token` for an OAuth access token before each request. The callback must cache and refresh the token.
    /// If it fails with `UNAUTHENTICATED` or a transient code, it is called again when the request is retried.
    pub fn from_token<F>(get_token: impl Fn() -> F + MaybeSendSync + 'static) -> Self
    where
        F: Future<Output = Result<String>> + MaybeSend + 'static,
    {
        Self::from_headers(move || {
            let token = get_token();
            async move {
                match token.await {
                    Ok(token) => build_bearer_headers(&token),
                    Err(error) if error.code() == Code::Unauthenticated => {
                        Err(Error::TokenCallback { cause: error.to_string() })
                    }
                    Err(error) => Err(error),
                }
            }
        })
    }

    pub(crate) async fn fetch_headers(&self, endpoint: &str) -> Result<Headers> {
        if !endpoint.starts_with("https://") && !is_loopback(endpoint) {
            return Err(create_unauthenticated_error(format!(
                "Credentials are not sent to {endpoint} over plain http. Use https."
            )));
        }
        let Self(get_headers) = self;
        get_headers(()).await
    }
}
