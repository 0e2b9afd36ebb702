//! The light and dark themes. Until the user chooses one, the page follows the system.

use leptos::prelude::{document, window};

use super::storage;

const STORAGE_KEY: &str = "theme";

pub fn apply_theme() {
    if let Some((root, theme)) = document().document_element().zip(storage::load_text(STORAGE_KEY)) {
        let _ = root.set_attribute("data-theme", &theme);
    }
}

pub fn toggle_theme() {
    let is_dark = match storage::load_text(STORAGE_KEY) {
        Some(theme) => theme == "dark",
        None => {
            window().match_media("(prefers-color-scheme: dark)").ok().flatten().is_some_and(|query| query.matches())
        }
    };
    storage::save_text(STORAGE_KEY, if is_dark { "light" } else { "dark" });
    apply_theme();
}
