//! The root component. It finds out what serves the page: the pubscope binary, or a host of static files.

use leptos::prelude::*;
use pubscope_client::{Client, Code, Credentials, Error, Result};
use pubscope_dashboard_core::session::Session;
use pubscope_inspection::{TOKEN_HEADER, TOKEN_PATH};
use pubscope_remote::to_json;

use crate::browser::{self, location, storage, theme};
use crate::shell::{Shell, WelcomePage};
use crate::standalone::StandaloneApp;
use crate::widgets::{ErrorBanner, TaskScope, load_on_demand};

const TOKEN_STORAGE_KEY: &str = "token";
/// With `--google`, the printed link has this fragment, followed by a single-use code.
const CODE_PREFIX: &str = "#code=";

/// Exchanges `code` for the token that this tab and later ones send.
async fn exchange_code(client: &Client, code: &str) -> Result<()> {
    let response = client.send_json_request("POST", TOKEN_PATH, to_json(&code)?).await?;
    storage::save_text(TOKEN_STORAGE_KEY, &client.parse_response::<String>(&response)?);
    Ok(())
}

async fn open_session() -> Result<Session> {
    let client = Client::new(&window().location().origin().unwrap_or_default(), "");
    let mut exchange_error = None;
    if let Some(code) = location::get_hash().strip_prefix(CODE_PREFIX) {
        location::replace_url("#/");
        exchange_error = exchange_code(&client, code).await.err();
    }
    let session = match Session::connect_to_binary(&client).await {
        Err(error) if error.code() == Code::Unauthenticated => {
            // Read for each request, so that a tab picks up the token of a new run from another tab.
            let get_headers = || {
                let token = storage::load_text(TOKEN_STORAGE_KEY).unwrap_or_default();
                std::future::ready(Ok(vec![(TOKEN_HEADER.into(), token)]))
            };
            Session::connect_to_binary(&client.with_credentials(Credentials::from_headers(get_headers))).await
        }
        session => session,
    };
    session.map_err(|error| exchange_error.unwrap_or(error))
}

#[component]
pub fn App() -> impl IntoView {
    let connection = RwSignal::new_local(None);
    TaskScope::new().spawn(async move { connection.set(Some(open_session().await)) });
    browser::add_window_listener("hashchange", |_: web_sys::Event| {
        if location::get_hash().starts_with(CODE_PREFIX) {
            location::reload();
        }
    });
    theme::apply_theme();
    move || match connection.get() {
        None => ().into_any(),
        Some(Ok(session)) => view! { <Shell session /> }.into_any(),
        Some(Err(Error::Status(status))) if status.get_local_reason().is_some() => view! {
            <WelcomePage title="Can't open the dashboard">
                <ErrorBanner message=status.message />
            </WelcomePage>
        }
        .into_any(),
        Some(Err(_)) => load_on_demand!(standalone, || view! { <StandaloneApp /> }),
    }
}
