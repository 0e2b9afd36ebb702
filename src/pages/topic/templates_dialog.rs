use leptos::prelude::*;
use pubscope_dashboard_core::draft::{BodyFormat, Draft};

use super::draft_storage::DraftStorage;
use crate::components::{ConfirmForm, SubmitAction};
use crate::state::ActionResult;
use crate::widgets::{Button, Field, TextInput, Variant};

#[component]
fn TemplateRow(storage: StoredValue<DraftStorage>, name: String) -> impl IntoView {
    let aria_label = format!("Delete {name}");
    let label = name.clone();
    let delete_template = move |()| {
        storage.get_value().update_store(|store| store.templates.retain(|(other, _)| *other != name));
    };
    view! {
        <div class="toolbar">
            <span>{label}</span>
            <Button label="Delete" variant=Variant::Quiet aria_label on_click=delete_template />
        </div>
    }
}

fn save_template(storage: &DraftStorage, name: &str, draft: Draft) -> ActionResult {
    if draft.format == BodyFormat::File {
        return ActionResult::failed("A file is too large to keep as a template.");
    }
    let is_saved = storage.update_store(|store| {
        store.current_draft = draft;
        store.save_template(name);
    });
    if is_saved {
        ActionResult::complete(format!("Saved the template {name}."))
    } else {
        ActionResult::failed("The browser's storage is full or switched off, so the template was not kept.")
    }
}

#[component]
pub fn TemplatesDialog(storage: StoredValue<DraftStorage>, draft: RwSignal<Draft>) -> impl IntoView {
    let name = RwSignal::new(String::new());
    let store = storage.get_value().store;
    let action =
        SubmitAction::from_sync(move || Ok(save_template(&storage.get_value(), name.get().trim(), draft.get())));
    view! {
        <ConfirmForm label="Save" progress_label="Saving" is_ready=move || !name.get().trim().is_empty() action>
            <Field
                label="Template name"
                hint="Kept in this browser, for this topic. It replaces one with the same name."
            >
                <TextInput value=name />
            </Field>
            {move || store.get().templates.into_iter().map(|(name, _)| view! {
                <TemplateRow storage name />
            }).collect_view()}
        </ConfirmForm>
    }
}
