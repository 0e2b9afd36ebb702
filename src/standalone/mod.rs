//! The page as static files, with no binary. It asks where to connect, and runs the `InspectionService` itself.

mod connect_form;
mod registry;
mod tabs;

use leptos::prelude::*;
use pubscope_client::{Client, Credentials};
use pubscope_dashboard_core::route::format_project_href;
use pubscope_dashboard_core::session::{InspectionHandler, Session, create_local_handler};
use pubscope_inspection::{Backend, ServerInfo};
use pubscope_model::route::percent_encode;
use pubscope_model::validate_project_id;
use pubscope_remote::google::{GoogleCloudBackend, MONITORING_ENDPOINT, RESOURCE_MANAGER_ENDPOINT};
use web_sys::UrlSearchParams;

use self::connect_form::{ConnectForm, ConnectionSettings, DEFAULT_ENDPOINT, is_google_endpoint};
use crate::browser::{self, location, storage};
use crate::shell::Shell;
use crate::state::get_current_route;
use crate::widgets::{Keyed, TaskScope};

const ENDPOINT_STORAGE_KEY: &str = "endpoint";

/// Looks in the query before the `#`, and then in the one after it.
fn get_query_parameter(name: &str) -> Option<String> {
    let page_query = window().location().search().unwrap_or_default();
    let hash = location::get_hash();
    let hash_query = hash.split_once('?').map_or("", |(_, query)| query);
    [page_query.as_str(), hash_query].into_iter().find_map(|query| UrlSearchParams::new_with_str(query).ok()?.get(name))
}

fn start_google_backend(client: &Client) -> InspectionHandler {
    let backend = GoogleCloudBackend::new(client, MONITORING_ENDPOINT, RESOURCE_MANAGER_ENDPOINT, false);
    let running_backend = backend.clone();
    TaskScope::new().spawn(async move { running_backend.run().await });
    let closing_backend = backend.clone();
    browser::add_window_listener("pagehide", move |_: web_sys::Event| {
        let backend = closing_backend.clone();
        wasm_bindgen_futures::spawn_local(async move { backend.shut_down().await });
    });
    create_local_handler(backend)
}

/// Writes the connection into the URL, so that a reload or a copied link opens the same page.
fn save_connection(endpoint: &str, project: &str) {
    let is_in_project = get_current_route().project.as_deref() == Some(project);
    let hash = if is_in_project { location::get_hash() } else { format_project_href(project) };
    location::replace_url(&format!(
        "?endpoint={}{}",
        percent_encode(endpoint),
        hash.split('?').next().unwrap_or_default()
    ));
    storage::save_text(ENDPOINT_STORAGE_KEY, endpoint);
}

fn open_session(settings: ConnectionSettings) -> Session {
    let ConnectionSettings { endpoint, project, access_token } = settings;
    let mut client = Client::new(&endpoint, "");
    let (backend, inspection_handler) = if is_google_endpoint(client.endpoint()) {
        client = client.with_credentials(Credentials::from_token(move || std::future::ready(Ok(access_token.clone()))));
        (Backend::Google, start_google_backend(&client))
    } else {
        (Backend::Emulator, tabs::start_shared_shadow_manager(&client))
    };
    save_connection(client.endpoint(), &project);
    let address = client.endpoint().split_once("://").map_or("", |(_, address)| address).to_owned();
    let server_info =
        ServerInfo { backend, address, projects: vec![project], is_read_only: false, is_served_by_binary: false };
    Session::new(&client, server_info, inspection_handler)
}

#[component]
pub fn StandaloneApp() -> impl IntoView {
    let requested_endpoint = get_query_parameter("endpoint");
    let project = get_query_parameter("project").or(get_current_route().project).unwrap_or_default();
    let can_skip_form = requested_endpoint.as_deref().is_some_and(|endpoint| !is_google_endpoint(endpoint))
        && validate_project_id(&project).is_ok();
    let endpoint = requested_endpoint.or(storage::load_text(ENDPOINT_STORAGE_KEY)).unwrap_or(DEFAULT_ENDPOINT.into());
    let initial_settings = ConnectionSettings { endpoint, project, access_token: String::new() };
    let settings = RwSignal::new(can_skip_form.then(|| initial_settings.clone()));
    let on_connect = Callback::new(move |accepted_settings| settings.set(Some(accepted_settings)));
    let render_page = move |settings| match settings {
        Some(settings) => view! { <Shell session=open_session(settings) /> }.into_any(),
        None => view! { <ConnectForm initial_settings=initial_settings.clone() on_connect /> }.into_any(),
    };
    view! { <Keyed key=move || settings.get() children=render_page /> }
}
