use leptos::prelude::*;

use super::project_picker::open_project_picker;
use crate::state::use_project;
use crate::widgets::{Button, Keyed, Placeholder};

#[derive(Clone, Copy, PartialEq)]
enum CatalogState {
    Loading,
    Failed,
    Empty,
    Populated,
}

/// Often the project id is the wrong one.
#[component]
fn EmptyProject() -> impl IntoView {
    let project = use_project();
    let connection_help = project.capabilities.is_emulator_host.then(|| {
        view! {
            <p>"To connect a service, give it this variable."</p>
            <pre>{format!("PUBSUB_EMULATOR_HOST={}", project.get_session().server_info.address)}</pre>
        }
    });
    view! {
        <div class="card empty">
            <h2>{format!("Project \"{}\" has no topics or subscriptions", project.get_id())}</h2>
            <p>
                "They appear as soon as they are created. If some should be here by now, check the project id: "
                "it must be the one that your services use."
            </p>
            <div class="toolbar">
                <Button label="Switch project" on_click=move |()| open_project_picker(project) />
            </div>
            {connection_help}
        </div>
    }
}

/// Shows its children once the catalog is read and is not empty.
#[component]
pub fn CatalogGate(children: ChildrenFn) -> impl IntoView {
    let project = use_project();
    let get_state = move || match project.catalog.get() {
        Some(catalog) if catalog.is_empty() => CatalogState::Empty,
        Some(_) => CatalogState::Populated,
        None if project.catalog_error.with(Option::is_some) => CatalogState::Failed,
        None => CatalogState::Loading,
    };
    let failure_text = if project.capabilities.enforces_iam {
        "The lists can't be read. If you may not list, open a topic or subscription by name with Ctrl K."
    } else {
        "The lists can't be read."
    };
    let render_state = move |state| match state {
        CatalogState::Populated => children(),
        CatalogState::Empty => view! { <EmptyProject /> }.into_any(),
        CatalogState::Failed => view! { <Placeholder text=failure_text /> }.into_any(),
        CatalogState::Loading => view! { <Placeholder text="Loading…" /> }.into_any(),
    };
    view! { <Keyed key=get_state children=render_state /> }
}
