//! Modal dialogs.

use std::cell::Cell;

use leptos::html::Dialog;
use leptos::prelude::*;

use super::keyed::Keyed;
use crate::browser::focus::restore_lost_focus;

thread_local! {
    static OPEN_DIALOG_COUNT: Cell<usize> = const { Cell::new(0) };
}

#[derive(Clone)]
struct OpenDialog {
    title: String,
    contents: ViewFn,
}

/// Shows one dialog at a time, in a [`ModalHost`]. The dialog's contents get it as context.
#[derive(Clone, Copy)]
pub struct Modal {
    /// Increases whenever a dialog opens or closes.
    generation: RwSignal<u32>,
    dialog: StoredValue<Option<OpenDialog>>,
}

impl Modal {
    pub fn new() -> Self {
        Self { generation: RwSignal::new(0), dialog: StoredValue::new(None) }
    }

    pub fn open(self, title: impl Into<String>, contents: impl Into<ViewFn>) {
        self.set_dialog(Some(OpenDialog { title: title.into(), contents: contents.into() }));
    }

    pub fn is_any_open() -> bool {
        OPEN_DIALOG_COUNT.get() > 0
    }

    pub fn close(self) {
        self.set_dialog(None);
    }

    fn set_dialog(self, dialog: Option<OpenDialog>) {
        self.dialog.try_set_value(dialog);
        self.generation.try_update(|generation| *generation += 1);
    }
}

#[component]
fn ModalDialog(modal: Modal, dialog: OpenDialog) -> impl IntoView {
    provide_context(modal);
    let element = NodeRef::<Dialog>::new();
    element.on_load(|element| queue_microtask(move || _ = element.show_modal()));
    let opener = StoredValue::new_local(document().active_element());
    OPEN_DIALOG_COUNT.set(OPEN_DIALOG_COUNT.get() + 1);
    on_cleanup(move || {
        OPEN_DIALOG_COUNT.set(OPEN_DIALOG_COUNT.get() - 1);
        restore_lost_focus(opener.try_get_value().flatten());
    });
    let aria_label = dialog.title.clone();
    view! {
        <dialog node_ref=element aria-label=aria_label on:cancel=move |_: web_sys::Event| modal.close()>
            <h2>{dialog.title}</h2>
            {dialog.contents.run()}
        </dialog>
    }
}

#[component]
pub fn ModalHost(modal: Modal) -> impl IntoView {
    view! {
        <Keyed key=move || modal.generation.get() let:_generation>
            {modal.dialog.get_value().map(|dialog| view! { <ModalDialog modal dialog /> })}
        </Keyed>
    }
}
