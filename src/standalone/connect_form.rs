//! Asks where to connect.

use leptos::prelude::*;
use pubscope_client::{Client, Error};
use pubscope_model::{SignedDuration, Status, Topic, validate_project_id};
use pubscope_remote::format_unreachable_emulator;
use pubscope_remote::google::is_pubsub_endpoint;

use crate::shell::WelcomePage;
use crate::widgets::{Binding, ErrorBanner, Field, InputKind, Select, TaskScope, TextInput};

pub const DEFAULT_ENDPOINT: &str = "localhost:8085";
const SERVICES: [(&str, &str); 2] = [("Google's emulator", DEFAULT_ENDPOINT), ("Google Cloud", Client::GOOGLE)];
const CONNECT_TIMEOUT: SignedDuration = SignedDuration::from_seconds(5);

#[derive(Clone, PartialEq)]
pub struct ConnectionSettings {
    pub endpoint: String,
    pub project: String,
    /// For Google Cloud. It is never stored.
    pub access_token: String,
}

/// The host alone decides this, so no link and no setting can send the token elsewhere.
pub fn is_google_endpoint(endpoint: &str) -> bool {
    is_pubsub_endpoint(Client::new(endpoint.trim(), "").endpoint())
}

#[derive(Debug, thiserror::Error)]
enum ConnectError {
    #[error("{}", .0.message)]
    InvalidProject(Status),
    #[error("Paste an access token.")]
    MissingToken,
    #[error("{}", format_unreachable_emulator(.endpoint))]
    Unreachable { endpoint: String },
    #[error("{0}")]
    Request(Error),
}

async fn test_connection(settings: &ConnectionSettings) -> Result<(), ConnectError> {
    validate_project_id(&settings.project).map_err(ConnectError::InvalidProject)?;
    if is_google_endpoint(&settings.endpoint) {
        return if settings.access_token.is_empty() { Err(ConnectError::MissingToken) } else { Ok(()) };
    }
    let client = Client::new(&settings.endpoint, &settings.project).without_retries().with_timeout(CONNECT_TIMEOUT);
    match client.list_page::<Topic>("").await {
        Ok(_) => Ok(()),
        Err(Error::Unreachable { endpoint, .. }) => Err(ConnectError::Unreachable { endpoint }),
        Err(error) => Err(ConnectError::Request(error)),
    }
}

#[component]
pub fn ConnectForm(initial_settings: ConnectionSettings, on_connect: Callback<ConnectionSettings>) -> impl IntoView {
    let task_scope = TaskScope::new();
    let endpoint = RwSignal::new(initial_settings.endpoint);
    let project = RwSignal::new(initial_settings.project);
    let access_token = RwSignal::new(String::new());
    let error_message = RwSignal::new(None::<String>);
    let is_google = Memo::new(move |_| is_google_endpoint(&endpoint.get()));
    let selected_index =
        Binding::new(move || usize::from(is_google.get()), move |index| endpoint.set(SERVICES[index].1.into()));
    let options = SERVICES.map(|(label, _)| label.into()).into();
    let handle_submit = move |event: web_sys::SubmitEvent| {
        event.prevent_default();
        let settings = ConnectionSettings {
            endpoint: endpoint.get().trim().into(),
            project: project.get().trim().into(),
            access_token: access_token.get().trim().into(),
        };
        task_scope.spawn(async move {
            match test_connection(&settings).await {
                Ok(()) => on_connect.run(settings),
                Err(error) => error_message.set(Some(error.to_string())),
            }
        });
    };
    let hint =
        "What \"gcloud auth print-access-token\" prints. It stays in this tab's memory, and goes only to Google.";
    view! {
        <WelcomePage title="Connect to Pub/Sub">
            <form on:submit=handle_submit>
                <Field label="Service"><Select options selected_index /></Field>
                <Field label="Endpoint"><TextInput placeholder=DEFAULT_ENDPOINT value=endpoint /></Field>
                <Field label="Project id"><TextInput placeholder="my-project" value=project /></Field>
                <Show when=move || is_google.get()>
                    <Field label="Access token" hint><TextInput kind=InputKind::Password value=access_token /></Field>
                </Show>
                {move || error_message.get().map(|message| view! { <ErrorBanner message /> })}
                <div class="buttons"><button type="submit" class="primary">"Connect"</button></div>
            </form>
        </WelcomePage>
    }
}
