//! Starting and stopping the selected backend.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use axum::Router;
use axum::routing::get;
use pubscope_client::{Client, Credentials, is_loopback};
use pubscope_inspection::{SERVER_INFO_PATH, ServerInfo};
use pubscope_model::internal::INTERNAL_PROJECT_ID;
use pubscope_remote::emulator::{HostKind, ShadowManager, ShadowOptions};
use pubscope_remote::google::{self, GoogleCloudBackend};
use pubscope_server::{BrokerHandle, BrokerOptions, ServiceDirectory, json_response};

use crate::cli::{Cli, read_env_var};
use crate::in_process::InProcessTransport;
use crate::proxy::{self, ProxyState, RemoteBackend};

const BYTES_PER_MEGABYTE: usize = 1_000_000;
const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(20);

#[derive(Clone)]
pub enum Backend {
    Embedded(BrokerHandle),
    Remote(Arc<ProxyState>),
}

fn start_embedded_broker(cli: &Cli) -> Result<BrokerHandle> {
    let memory_limit = cli.memory_limit.saturating_mul(BYTES_PER_MEGABYTE);
    let history_limit = cli.history_limit.saturating_mul(BYTES_PER_MEGABYTE);
    if cli.in_memory || cli.demo {
        return Ok(BrokerHandle::start_in_memory(cli.export_dir.clone(), memory_limit, history_limit));
    }
    let data_dir = cli.data_dir.clone().or_else(|| Some(dirs::data_dir()?.join("pubscope")));
    let data_dir =
        data_dir.context("Can't find the user's data directory. Specify one with --data-dir, or use --in-memory.")?;
    let export_dir = cli.export_dir.clone().unwrap_or_else(|| data_dir.join("exports"));
    Ok(BrokerHandle::start(BrokerOptions { data_dir: Some(data_dir), export_dir, memory_limit, history_limit })?)
}

/// Whether credentials can be found without querying the metadata server.
fn has_credentials_file() -> bool {
    let config_directory = if cfg!(windows) {
        read_env_var("APPDATA").map(PathBuf::from)
    } else {
        dirs::home_dir().map(|home| home.join(".config"))
    };
    let default_directory = config_directory.map(|directory| directory.join("gcloud"));
    let mut gcloud_directories =
        read_env_var("CLOUDSDK_CONFIG").map(PathBuf::from).into_iter().chain(default_directory);
    read_env_var("GOOGLE_APPLICATION_CREDENTIALS").is_some()
        || gcloud_directories.any(|directory| directory.join("application_default_credentials.json").exists())
}

fn connect_to_google_cloud(cli: &Cli) -> Result<ProxyState> {
    let client = Client::new(cli.endpoint.as_deref().unwrap_or(Client::GOOGLE), "");
    // With an endpoint on this machine, nothing is sent anywhere else.
    let loopback_endpoint = is_loopback(client.endpoint()).then(|| client.endpoint());
    let monitoring_client = client
        .with_endpoint(cli.monitoring_endpoint.as_deref().or(loopback_endpoint).unwrap_or(google::MONITORING_ENDPOINT));
    for endpoint in [client.endpoint(), monitoring_client.endpoint()] {
        ensure!(
            endpoint.starts_with("https://") || is_loopback(endpoint),
            "Credentials are not sent to {endpoint} over plain http. Use https."
        );
    }
    let may_use_metadata_server = (loopback_endpoint.is_none() && read_env_var("NO_GCE_CHECK").is_none())
        || read_env_var("GCE_METADATA_HOST").is_some();
    ensure!(
        has_credentials_file() || may_use_metadata_server,
        "No credentials were found. Run `gcloud auth application-default login`, or set GOOGLE_APPLICATION_CREDENTIALS \
         to a key file."
    );
    let authenticated_client = client.with_credentials(Credentials::application_default(cli.quota_project.clone()));
    let google_backend = GoogleCloudBackend::new(
        &authenticated_client,
        monitoring_client.endpoint(),
        loopback_endpoint.unwrap_or(google::RESOURCE_MANAGER_ENDPOINT),
        cli.read_only,
    );
    Ok(ProxyState { client: authenticated_client, backend: RemoteBackend::Google(google_backend) })
}

fn connect_to_emulator(cli: &Cli, address: &str) -> Result<ProxyState> {
    let client = Client::new(address, "");
    let port = url::Url::parse(client.endpoint()).ok().and_then(|url| url.port_or_known_default());
    ensure!(port.is_some(), "\"{address}\" is not an address. Write it as HOST:PORT, such as localhost:8085.");
    ensure!(
        !is_loopback(client.endpoint()) || port != Some(cli.get_port()),
        "pubscope can't serve on the emulator's own port. Choose another --port."
    );
    let options = ShadowOptions { host_kind: HostKind::Binary, creates_shadows: !cli.no_shadows };
    Ok(ProxyState { backend: RemoteBackend::Emulator(ShadowManager::new(&client, options)), client })
}

impl Backend {
    pub fn start(cli: &Cli) -> Result<Self> {
        let proxy_state = match cli.get_emulator_address() {
            Some(address) => connect_to_emulator(cli, &address)?,
            None if cli.google => connect_to_google_cloud(cli)?,
            None => return start_embedded_broker(cli).map(Self::Embedded),
        };
        let backend = proxy_state.backend.clone();
        tokio::spawn(async move { backend.run().await });
        Ok(Self::Remote(Arc::new(proxy_state)))
    }

    fn get_kind(&self) -> pubscope_inspection::Backend {
        match self {
            Self::Embedded(_) => pubscope_inspection::Backend::Embedded,
            Self::Remote(proxy_state) if matches!(proxy_state.backend, RemoteBackend::Emulator(_)) => {
                pubscope_inspection::Backend::Emulator
            }
            Self::Remote(_) => pubscope_inspection::Backend::Google,
        }
    }

    pub fn get_service_directory(&self) -> Option<ServiceDirectory> {
        match self {
            Self::Embedded(broker_handle) => Some(broker_handle.get_service_directory().clone()),
            Self::Remote(_) => None,
        }
    }

    /// Returns the `HOST:PORT` that the user's services connect to.
    fn get_service_address<'a>(&'a self, url: &'a str) -> &'a str {
        let endpoint = if let Self::Remote(proxy_state) = self { proxy_state.client.endpoint() } else { url };
        endpoint.split_once("://").map_or(endpoint, |(_, address)| address)
    }

    /// Returns the client that applies topologies. It works before the sockets are served. On the emulator it goes
    /// through `api`, the proxy, so that shadows are created.
    pub fn create_setup_client(&self, url: &str, api: Router) -> Client {
        match self {
            Self::Remote(proxy_state) if matches!(proxy_state.backend, RemoteBackend::Google(_)) => {
                proxy_state.client.clone()
            }
            _ => Client::new(url, "").with_transport(InProcessTransport(api)),
        }
    }

    /// For the demo's traffic.
    pub fn create_internal_client(&self, url: &str, credentials: Credentials) -> Client {
        let client = Client::new(url, "");
        if is_loopback(url) { client.with_credentials(credentials) } else { client }
    }

    pub fn build_router(&self, cli: &Cli, projects: Vec<String>, url: &str) -> Router {
        let api = match self {
            Self::Embedded(broker_handle) => pubscope_server::router(broker_handle.clone()),
            Self::Remote(proxy_state) => proxy::build_router(ProxyState::clone(proxy_state), &projects),
        };
        let server_info = ServerInfo {
            backend: self.get_kind(),
            address: self.get_service_address(url).into(),
            projects,
            is_read_only: cli.read_only,
            is_served_by_binary: true,
        };
        let backend = self.clone();
        let get_server_info = async move || {
            let mut server_info = server_info.clone();
            if let Self::Embedded(broker_handle) = &backend {
                let first_project = broker_handle
                    .with_broker(|broker, _| broker.list_projects().first().map(|project| project.to_string()));
                if let Some(project) = first_project {
                    server_info.projects.push(project);
                }
            }
            json_response(serde_json::json!(server_info).to_string())
        };
        api.route(SERVER_INFO_PATH, get(get_server_info))
    }

    pub fn format_startup_message(&self, cli: &Cli, url: &str) -> String {
        let title = self.get_kind().get_capabilities().title;
        let address = self.get_service_address(url);
        match self {
            Self::Embedded(_) if cli.demo || cli.in_memory => {
                format!("{title}, in memory. Point services at it with PUBSUB_EMULATOR_HOST={address}")
            }
            Self::Embedded(_) => format!("{title}. Point services at it with PUBSUB_EMULATOR_HOST={address}"),
            Self::Remote(proxy_state) => match &proxy_state.backend {
                RemoteBackend::Emulator(shadow_manager) if shadow_manager.creates_shadows() => format!(
                    "{title} at {address}. Backlogs are counted through subscriptions in the project \
                     {INTERNAL_PROJECT_ID}, which appear in each topic's own list. --no-shadows turns them off."
                ),
                _ => format!("{title} at {address}"),
            },
        }
    }

    pub async fn stop(&self) {
        match self {
            Self::Embedded(broker_handle) => broker_handle.stop(),
            // The next run sweeps the resources that are not deleted within `SHUTDOWN_TIMEOUT`.
            Self::Remote(proxy_state) => {
                drop(tokio::time::timeout(SHUTDOWN_TIMEOUT, proxy_state.backend.shut_down()).await)
            }
        }
    }
}
