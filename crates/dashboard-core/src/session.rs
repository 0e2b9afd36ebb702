//! A dashboard's connection: the Pub/Sub API, and the back end's `InspectionService`.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::rc::Rc;

use bytes::Bytes;
use futures::FutureExt;
use futures::future::LocalBoxFuture;
use pubscope_client::{Client, Error, Result};
use pubscope_inspection::{
    Backend, Capabilities, InspectionRequest, InspectionService, InspectionTransport, SERVER_INFO_PATH, ServerInfo,
    handle_request,
};
use pubscope_remote::{format_unreachable_emulator, to_json};
use serde::de::DeserializeOwned;

/// Takes a request to the back end, and returns its response as JSON.
pub type InspectionHandler = Rc<dyn Fn(InspectionRequest) -> LocalBoxFuture<'static, Result<Bytes>>>;

/// Returns a handler that calls `service` in this process.
pub fn create_local_handler<S>(service: S) -> InspectionHandler
where
    S: InspectionService + Clone + 'static,
    Error: From<S::Error>,
{
    Rc::new(move |request| {
        let service = service.clone();
        async move { Ok(handle_request(&service, request).await?.into()) }.boxed_local()
    })
}

/// It is an [`InspectionService`], by way of [`InspectionTransport`].
#[derive(Clone)]
pub struct Session {
    /// Sends each request once: a page repeats its own reads, and never repeats a publish whose outcome is unknown.
    pub client: Client,
    pub server_info: Rc<ServerInfo>,
    /// The subscriptions in which this page has nacked a message that then had one delivery attempt left.
    pub near_attempt_limit: Rc<RefCell<BTreeSet<String>>>,
    inspection_handler: InspectionHandler,
}

impl Session {
    pub fn new(client: &Client, server_info: ServerInfo, inspection_handler: InspectionHandler) -> Self {
        Self {
            client: client.without_retries(),
            server_info: Rc::new(server_info),
            near_attempt_limit: Rc::default(),
            inspection_handler,
        }
    }

    /// Connects to the pubscope binary at the client's endpoint.
    pub async fn connect_to_binary(client: &Client) -> Result<Self> {
        let response = client.send_json_request("GET", SERVER_INFO_PATH, Bytes::new()).await?;
        let server_info = client.parse_response(&response)?;
        let shared_client = client.clone();
        let inspection_handler = move |request: InspectionRequest| {
            // A reader is also closed while the page unloads.
            let needs_keepalive = matches!(request, InspectionRequest::CloseReader(_));
            let client = if needs_keepalive { shared_client.with_keepalive() } else { shared_client.clone() };
            async move { client.send_json_request("POST", request.get_path(), to_json(&request)?).await }.boxed_local()
        };
        Ok(Self::new(client, server_info, Rc::new(inspection_handler)))
    }

    pub fn with_project(&self, project: &str) -> Self {
        Self { client: self.client.with_project(project), ..self.clone() }
    }

    pub fn get_capabilities(&self) -> &'static Capabilities {
        self.server_info.backend.get_capabilities()
    }

    /// Returns the error's message, with the next step where the error itself names none.
    pub fn format_error(&self, error: &Error) -> String {
        let ServerInfo { backend, address, is_served_by_binary, .. } = &*self.server_info;
        match error {
            Error::Unreachable { endpoint, .. } if *is_served_by_binary => {
                format!("Can't reach pubscope at {endpoint}. Check that it is running; this page reconnects by itself.")
            }
            Error::Timeout { after, .. } if *is_served_by_binary => format!(
                "{} at {address} did not answer within {after}. It, or pubscope, may be paused or overloaded.",
                self.get_capabilities().title,
            ),
            error if *backend == Backend::Google => pubscope_remote::google::format_error(error),
            Error::Unreachable { endpoint, .. } => format_unreachable_emulator(endpoint),
            error => error.to_string(),
        }
    }
}

impl InspectionTransport for Session {
    type Error = Error;

    async fn send_request<T: DeserializeOwned>(&self, request: InspectionRequest) -> Result<T> {
        let response = (self.inspection_handler)(request).await?;
        self.client.parse_response(&response)
    }
}
