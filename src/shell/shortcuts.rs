//! The list of keyboard shortcuts.

use leptos::prelude::*;

use crate::state::ProjectContext;
use crate::widgets::{Button, DescriptionList, Modal, load_on_demand};

const SHORTCUTS: [(&str, &str); 8] = [
    ("Ctrl K", "Jump to a resource or an action"),
    ("/", "Search on this page"),
    ("?", "This sheet"),
    ("Ctrl Enter", "Publish the draft"),
    ("↑ ↓ PgUp PgDn Home End", "Move among messages; with Shift, select"),
    ("Space", "Select the message"),
    ("Ctrl A", "Select all that match the search"),
    ("Esc", "Clear the selection, or close a dialog"),
];

pub fn open_shortcuts_dialog(project: ProjectContext) {
    project.modal.open("Keyboard", || load_on_demand!(workbench, || view! { <ShortcutsDialog /> }));
}

#[component]
fn ShortcutsDialog() -> impl IntoView {
    let modal: Modal = expect_context();
    let entries = SHORTCUTS.map(|(keys, description)| (keys.into(), description.into())).into();
    view! {
        <DescriptionList entries />
        <div class="buttons"><Button label="Close" on_click=move |()| modal.close() /></div>
    }
}
