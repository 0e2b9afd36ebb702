//! Loading one resource by name, or a list that is not part of the catalog.

use leptos::prelude::*;
use pubscope_client::{Code, Error};
use pubscope_dashboard_core::catalog::Catalog;
use pubscope_dashboard_core::route::format_list_href;
use pubscope_model::internal::is_internal_resource;
use pubscope_model::{Resource, ResourceKind, ResourceName, get_resource_id};

use crate::state::{Permissions, ProjectContext, start_polling, use_project};
use crate::widgets::{ErrorBanner, Keyed, Link, Paragraph, Placeholder, set_if_changed};

#[derive(Clone, Copy, PartialEq)]
enum LoadState {
    Loading,
    Failed,
    Loaded,
}

impl LoadState {
    fn new(is_loaded: bool, has_error: bool) -> Self {
        match (is_loaded, has_error) {
            (true, _) => Self::Loaded,
            (false, true) => Self::Failed,
            (false, false) => Self::Loading,
        }
    }
}

fn format_load_error(project: ProjectContext, kind: ResourceKind, name: &str, error: &Error) -> String {
    match (error.code(), ResourceName::split(name)) {
        (Code::PermissionDenied, _) => {
            format!("Its settings can't be shown. {}", project.get_session().format_error(error))
        }
        (Code::NotFound, Some(ResourceName { project, id, .. })) => {
            format!(
                "There is no {} \"{id}\" in project \"{project}\". It may have been deleted.",
                kind.get_singular_name()
            )
        }
        _ => project.get_session().format_error(error),
    }
}

#[component]
fn UnloadedResource(kind: ResourceKind, name: String, is_failed: bool) -> impl IntoView {
    let contents = if is_failed {
        let href = format_list_href(&use_project().get_id(), kind);
        let text = format!("All {}", kind.get_collection_name());
        view! { <div class="card empty-notice"><Link href text /></div> }.into_any()
    } else {
        view! { <Placeholder text="Loading…" /> }.into_any()
    };
    view! {
        <div class="title">
            <h1>{get_resource_id(&name).to_owned()}</h1>
            <span class="muted">{kind.get_singular_name()}</span>
        </div>
        {contents}
    }
}

/// Shows its children once the resource is found in the catalog or, for a user who may not list, by its name. If it is
/// deleted later they stay under an error banner, so that nothing typed is lost.
#[component]
pub fn ResourceLoader<R, F, V>(
    name: String,
    find_in_catalog: for<'a> fn(&'a Catalog, &str) -> Option<&'a R>,
    children: F,
) -> impl IntoView
where
    R: Resource + Default + PartialEq + Send + Sync + 'static,
    F: Fn(RwSignal<R>) -> V + Send + Sync + 'static,
    V: IntoView + 'static,
{
    let project = use_project();
    let name = StoredValue::new(name);
    let resource = RwSignal::new(R::default());
    let error_message = RwSignal::new(None::<String>);
    let get_listed = move || find_in_catalog(&project.get_catalog(), &name.get_value()).cloned();
    let set_resource = move |current: R| {
        set_if_changed(resource, current);
        set_if_changed(error_message, None);
    };
    let fetch_by_name = move || async move {
        let error = match project.get_session().client.get::<R>(&name.get_value()).await {
            Ok(current) => return set_resource(current),
            Err(error) => error,
        };
        // A user who may only publish or only pull can't read the settings, and can still use the page.
        if error.code() == Code::PermissionDenied {
            let json = serde_json::json!({ "name": name.get_value() }).to_string();
            set_if_changed(resource, serde_json::from_slice(json.as_bytes()).unwrap_or_default());
        }
        set_if_changed(error_message, Some(format_load_error(project, R::KIND, &name.get_value(), &error)));
    };
    if let Some(listed) = get_listed() {
        set_resource(listed);
    }
    let poll = start_polling(move || async move {
        if get_listed().is_none() {
            fetch_by_name().await;
        }
        project.capabilities.polling.resource_interval
    });
    Effect::new(move || match get_listed() {
        Some(listed) => set_resource(listed),
        None => poll.trigger_refresh(),
    });
    let get_new_error =
        move || error_message.get().filter(|message| project.catalog_error.read().as_ref() != Some(message));
    let get_state = move || LoadState::new(!resource.read().name().is_empty(), error_message.with(Option::is_some));
    let render_state = move |state| match state {
        LoadState::Loaded => children(resource).into_any(),
        _ => view! { <UnloadedResource kind=R::KIND name=name.get_value() is_failed={state == LoadState::Failed} /> }
            .into_any(),
    };
    view! {
        {move || get_new_error().map(|message| view! { <ErrorBanner message /> })}
        <Keyed key=get_state children=render_state />
    }
}

/// Keeps the project's list of `R` current, and shows its children once the list is read.
#[component]
pub fn ResourceListLoader<R>(resources: RwSignal<Vec<R>>, children: ChildrenFn) -> impl IntoView
where
    R: Resource + PartialEq + Send + Sync + 'static,
{
    let project = use_project();
    let is_loaded = RwSignal::new(false);
    let error_message = RwSignal::new(None::<String>);
    let poll = start_polling(move || async move {
        let session = project.get_session();
        match session.client.list::<R>().await {
            Ok(mut listed) => {
                listed.retain(|resource| !is_internal_resource(resource.name()));
                set_if_changed(resources, listed);
                set_if_changed(is_loaded, true);
                set_if_changed(error_message, None);
            }
            Err(error) => set_if_changed(error_message, Some(session.format_error(&error))),
        }
        project.capabilities.polling.resource_interval
    });
    // A toast follows each change that is made on this page.
    Effect::watch(move || project.toast.track(), move |_, _, _| poll.trigger_refresh(), false);
    let get_new_error = move || error_message.get().filter(|_| project.catalog_error.with(Option::is_none));
    let get_state = move || LoadState::new(is_loaded.get(), error_message.with(Option::is_some));
    let render_state = move |state| match state {
        LoadState::Loaded => children(),
        LoadState::Failed => view! { <Placeholder text="The list can't be read." /> }.into_any(),
        LoadState::Loading => view! { <Placeholder text="Loading…" /> }.into_any(),
    };
    view! {
        {move || get_new_error().map(|message| view! { <ErrorBanner message /> })}
        <Keyed key=get_state children=render_state />
    }
}

#[component]
pub fn MissingPermissions(permissions: Permissions) -> impl IntoView {
    move || {
        let missing = permissions.missing.get();
        let text = format!("Some buttons are off because you lack {}.", missing.join(", "));
        (!missing.is_empty()).then(|| view! { <Paragraph class="muted" text /> })
    }
}
