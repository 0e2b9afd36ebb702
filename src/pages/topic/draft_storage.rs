//! Where the browser stores a topic's drafts. With live data, the draft and the sent messages last only for the tab.

use std::cell::RefCell;
use std::collections::BTreeMap;

use leptos::prelude::*;
use pubscope_dashboard_core::draft::{Draft, DraftStore};

use crate::browser::storage::StorageArea;
use crate::state::ProjectContext;

const KEY_CATEGORY: &str = "drafts";

thread_local! {
    /// By storage key. They include their files, which are too large for the browser's storage.
    static OPEN_DRAFTS: RefCell<BTreeMap<String, Draft>> = RefCell::default();
}

/// Each change starts from what is stored, so that two tabs keep each other's templates.
#[derive(Clone)]
pub struct DraftStorage {
    key: String,
    holds_live_data: bool,
    pub store: RwSignal<DraftStore>,
}

impl DraftStorage {
    pub fn open(project: ProjectContext, topic: &str) -> Self {
        let storage = Self {
            key: project.get_storage_key(KEY_CATEGORY, topic),
            holds_live_data: project.capabilities.holds_live_data,
            store: RwSignal::default(),
        };
        storage.store.set(storage.load_store());
        storage
    }

    fn load_store(&self) -> DraftStore {
        let mut store: DraftStore = StorageArea::Local.load_json(&self.key).unwrap_or_default();
        if let Some(DraftStore { current_draft, sent_drafts, .. }) = StorageArea::Session.load_json(&self.key) {
            store.current_draft = current_draft;
            store.sent_drafts = sent_drafts;
        }
        store
    }

    fn save_store(&self, store: &DraftStore) -> bool {
        if !self.holds_live_data {
            return StorageArea::Local.save_json(&self.key, store);
        }
        StorageArea::Session.save_json(&self.key, &DraftStore { templates: Vec::new(), ..store.clone() });
        let persistent_store: DraftStore = StorageArea::Local.load_json(&self.key).unwrap_or_default();
        let persistent_store =
            DraftStore { templates: store.templates.clone(), counter: store.counter, ..persistent_store };
        StorageArea::Local.save_json(&self.key, &persistent_store)
    }

    /// Returns whether the browser stored the change. It also works after the user has left the page.
    pub fn update_store(&self, update: impl FnOnce(&mut DraftStore)) -> bool {
        let mut store = self.load_store();
        update(&mut store);
        let is_saved = self.save_store(&store);
        self.store.try_set(store);
        is_saved
    }

    /// Returns the draft that was last edited, as a signal whose changes are stored.
    pub fn bind_current_draft(&self) -> RwSignal<Draft> {
        let open_draft = OPEN_DRAFTS.with_borrow(|drafts| drafts.get(&self.key).cloned());
        let draft = RwSignal::new(open_draft.unwrap_or_else(|| self.store.get_untracked().current_draft));
        let storage = self.clone();
        Effect::new(move |previous_run: Option<()>| {
            let current_draft = draft.get();
            OPEN_DRAFTS.with_borrow_mut(|drafts| drafts.insert(storage.key.clone(), current_draft.clone()));
            if previous_run.is_some() {
                storage.update_store(|store| store.current_draft = current_draft);
            }
        });
        draft
    }

    /// Deletes the sent messages of every topic, on every back end.
    pub fn clear_all_sent_drafts(&self) {
        for area in [StorageArea::Local, StorageArea::Session] {
            for key in area.list_keys(&format!("{KEY_CATEGORY}:")).unwrap_or_default() {
                if let Some(mut store) = area.load_json::<DraftStore>(&key) {
                    store.clear_sent_drafts();
                    area.save_json(&key, &store);
                }
            }
        }
        self.store.set(self.load_store());
    }
}
