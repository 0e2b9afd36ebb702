//! RS256 signatures: through WebCrypto on WebAssembly, and AWS-LC natively.

#[cfg_attr(target_arch = "wasm32", path = "web.rs")]
#[cfg_attr(not(target_arch = "wasm32"), path = "native.rs")]
mod platform;

pub(crate) use platform::{sign, verify};
