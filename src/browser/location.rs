//! The page's URL.

use leptos::prelude::window;
use wasm_bindgen::JsValue;

pub fn get_hash() -> String {
    window().location().hash().unwrap_or_default()
}

pub fn navigate(hash: &str) {
    let _ = window().location().set_hash(hash);
}

/// Changes the URL without adding an entry to the browser's history.
pub fn replace_url(url: &str) {
    let _ = window().history().and_then(|history| history.replace_state_with_url(&JsValue::NULL, "", Some(url)));
}

pub fn reload() {
    let _ = window().location().reload();
}
