use leptos::prelude::*;
use pubscope_model::{ResourceKind, get_resource_id};

use super::dialogs::open_delete_dialog;
use crate::state::use_project;
use crate::widgets::{Button, Variant};

#[component]
pub fn DeleteButton(
    kind: ResourceKind,
    name: String,
    /// The default denies it only with `--read-only`.
    #[prop(optional)]
    denial_reason: Option<Signal<Option<String>>>,
    /// For a table's row, as opposed to the resource's own page.
    #[prop(optional)]
    is_in_row: bool,
) -> impl IntoView {
    let project = use_project();
    let denial_reason = denial_reason.unwrap_or_else(|| project.require_write_access());
    let aria_label = format!("Delete {}", get_resource_id(&name));
    let on_click = Callback::new(move |()| open_delete_dialog(project, kind, name.clone()));
    if is_in_row {
        view! { <Button label="Delete" variant=Variant::Quiet aria_label denial_reason on_click /> }.into_any()
    } else {
        view! { <Button label="Delete" in_palette=true denial_reason on_click /> }.into_any()
    }
}
