use js_sys::{Array, JSON, Uint8Array};
use pubscope_model::base64::encode_url;
use wasm_bindgen::prelude::*;

const ALGORITHM: &str = "RSASSA-PKCS1-v1_5";

#[wasm_bindgen(js_namespace = ["crypto", "subtle"])]
extern "C" {
    #[wasm_bindgen(catch, js_name = importKey)]
    async fn subtle_import_key(
        format: &str,
        key: JsValue,
        algorithm: JsValue,
        extractable: bool,
        usages: Array,
    ) -> Result<JsValue, JsValue>;
    #[wasm_bindgen(catch, js_name = sign)]
    async fn subtle_sign(algorithm: &str, key: JsValue, data: Uint8Array) -> Result<JsValue, JsValue>;
    #[wasm_bindgen(catch, js_name = verify)]
    async fn subtle_verify(
        algorithm: &str,
        key: JsValue,
        signature: Uint8Array,
        data: Uint8Array,
    ) -> Result<JsValue, JsValue>;
}

async fn import_key(format: &str, key: JsValue, usage: &str) -> Result<JsValue, JsValue> {
    let algorithm = JSON::parse(&format!(r#"{{"name":"{ALGORITHM}","hash":"SHA-256"}}"#))?;
    subtle_import_key(format, key, algorithm, false, Array::of1(&usage.into())).await
}

pub(crate) async fn sign(pkcs8: &[u8], data: &[u8]) -> Option<Vec<u8>> {
    let key = import_key("pkcs8", Uint8Array::from(pkcs8).into(), "sign").await.ok()?;
    let signature = subtle_sign(ALGORITHM, key, data.into()).await.ok()?;
    Some(Uint8Array::new(&signature).to_vec())
}

pub(crate) async fn verify(modulus: &[u8], exponent: &[u8], data: &[u8], signature: &[u8]) -> bool {
    let verification = async {
        let jwk =
            JSON::parse(&format!(r#"{{"kty":"RSA","n":"{}","e":"{}"}}"#, encode_url(modulus), encode_url(exponent)))?;
        let key = import_key("jwk", jwk, "verify").await?;
        subtle_verify(ALGORITHM, key, signature.into(), data.into()).await
    };
    verification.await == Ok(JsValue::TRUE)
}
