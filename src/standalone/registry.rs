//! Which tabs are open on one emulator, and what their `ShadowManager` owns there, in the browser's storage. It
//! lets the last tab to close, or else the next one to open, delete those resources.

use pubscope_client::runtime::now;
use pubscope_inspection::READER_IDLE_TIMEOUT;
use pubscope_model::{ResourceKind, Timestamp};
use pubscope_remote::emulator::ShadowManager;
use serde::{Deserialize, Serialize};

use crate::browser::storage::{self, StorageArea};

#[derive(Default, PartialEq, Serialize, Deserialize)]
struct OwnedResources {
    owner_id: String,
    /// Each as its collection and its id.
    resources: Vec<(String, String)>,
}

pub struct Registry {
    tab_key_prefix: String,
    resources_key: String,
}

impl Registry {
    pub fn new(endpoint: &str) -> Self {
        Self { tab_key_prefix: format!("tab:{endpoint}:"), resources_key: format!("shadows:{endpoint}") }
    }

    /// Must be called again within `READER_IDLE_TIMEOUT`.
    pub fn register_tab(&self, tab_id: u32) {
        storage::save_json(&format!("{}{tab_id}", self.tab_key_prefix), &now());
    }

    /// Returns whether another tab is open, or `None` where the storage is disabled.
    pub fn unregister_tab(&self, tab_id: u32) -> Option<bool> {
        storage::remove_value(&format!("{}{tab_id}", self.tab_key_prefix));
        let is_open = |key: &String| now() - storage::load_json::<Timestamp>(key) < READER_IDLE_TIMEOUT;
        let (open_keys, crashed_keys): (Vec<_>, Vec<_>) =
            StorageArea::Local.list_keys(&self.tab_key_prefix)?.into_iter().partition(is_open);
        for key in crashed_keys {
            storage::remove_value(&key);
        }
        Some(!open_keys.is_empty())
    }

    pub fn save_resources(&self, manager: &ShadowManager) {
        let resources =
            manager.list_owned_resources().into_iter().map(|(kind, id)| (kind.get_collection_name().into(), id));
        let owned = OwnedResources { owner_id: manager.get_owner_id(), resources: resources.collect() };
        if owned != storage::load_json(&self.resources_key) {
            storage::save_json(&self.resources_key, &owned);
        }
    }

    pub fn load_owner_id(&self) -> Option<String> {
        StorageArea::Local.load_json::<OwnedResources>(&self.resources_key).map(|owned| owned.owner_id)
    }

    pub fn load_resources(&self) -> Vec<(ResourceKind, String)> {
        let owned: OwnedResources = storage::load_json(&self.resources_key);
        owned
            .resources
            .into_iter()
            .filter_map(|(collection, id)| Some((ResourceKind::from_collection(&collection)?, id)))
            .collect()
    }
}
