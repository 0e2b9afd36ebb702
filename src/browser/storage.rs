//! Values that the browser stores. The format's version is part of each key.

use leptos::prelude::window;
use serde::Serialize;
use serde::de::DeserializeOwned;

const KEY_PREFIX: &str = "pubscope:1:";

#[derive(Clone, Copy)]
pub enum StorageArea {
    /// `localStorage`, which lasts between visits.
    Local,
    /// `sessionStorage`, which lasts for the tab.
    Session,
}

impl StorageArea {
    /// Returns `None` if the storage is disabled.
    fn open(self) -> Option<web_sys::Storage> {
        match self {
            Self::Local => window().local_storage().ok()?,
            Self::Session => window().session_storage().ok()?,
        }
    }

    fn load_text(self, key: &str) -> Option<String> {
        self.open()?.get_item(&format!("{KEY_PREFIX}{key}")).ok()?
    }

    fn save_text(self, key: &str, text: &str) -> bool {
        self.open().is_some_and(|storage| storage.set_item(&format!("{KEY_PREFIX}{key}"), text).is_ok())
    }

    pub fn load_json<T: DeserializeOwned>(self, key: &str) -> Option<T> {
        serde_json::from_slice(self.load_text(key)?.as_bytes()).ok()
    }

    /// Returns false if the storage is full or disabled.
    pub fn save_json(self, key: &str, value: &impl Serialize) -> bool {
        serde_json::to_string(value).is_ok_and(|json| self.save_text(key, &json))
    }

    /// Returns the keys that start with `prefix`, or `None` if the storage is disabled.
    pub fn list_keys(self, prefix: &str) -> Option<Vec<String>> {
        let storage = self.open()?;
        let stored_keys = (0..storage.length().ok()?).filter_map(|index| storage.key(index).ok()?);
        let keys = stored_keys.filter_map(|key| Some(key.strip_prefix(KEY_PREFIX)?.to_owned()));
        Some(keys.filter(|key| key.starts_with(prefix)).collect())
    }
}

pub fn load_text(key: &str) -> Option<String> {
    StorageArea::Local.load_text(key)
}

pub fn save_text(key: &str, text: &str) {
    StorageArea::Local.save_text(key, text);
}

pub fn load_json<T: DeserializeOwned + Default>(key: &str) -> T {
    StorageArea::Local.load_json(key).unwrap_or_default()
}

/// Returns false if the storage is full or disabled.
pub fn save_json(key: &str, value: &impl Serialize) -> bool {
    StorageArea::Local.save_json(key, value)
}

pub fn remove_value(key: &str) {
    if let Some(storage) = StorageArea::Local.open() {
        let _ = storage.remove_item(&format!("{KEY_PREFIX}{key}"));
    }
}
