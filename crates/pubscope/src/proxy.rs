//! Forwarding the Pub/Sub API to the emulator or to Google, and handling the dashboard's inspection requests.
//!
//! Only known routes are forwarded, to an endpoint that is fixed at startup. The caller's headers are not forwarded.

use axum::Router;
use axum::body::Bytes;
use axum::extract::{DefaultBodyLimit, State};
use axum::http::{Method, StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use axum::routing::{any, post};
use pubscope_client::{Client, Error, Result};
use pubscope_inspection::InspectionRequest;
use pubscope_model::route::{ApiMethod, Route};
use pubscope_model::{Code, ResourceKind, SignedDuration, Status};
use pubscope_remote::emulator::ShadowManager;
use pubscope_remote::format_unreachable_emulator;
use pubscope_remote::google::GoogleCloudBackend;
use pubscope_server::{error_response, json_response};

const MAX_BODY_BYTES: usize = 16 << 20;
const FORWARDED_QUERY_PARAMETERS: [&str; 6] =
    ["pageSize", "pageToken", "updateMask", "schemaId", "view", "options.requestedPolicyVersion"];
/// The emulator keeps a pull with no messages open for 90 seconds.
const UPSTREAM_TIMEOUT: SignedDuration = SignedDuration::from_seconds(100);

#[derive(Clone)]
pub struct ProxyState {
    pub client: Client,
    pub backend: RemoteBackend,
}

#[derive(Clone)]
pub enum RemoteBackend {
    Emulator(ShadowManager),
    Google(GoogleCloudBackend),
}

impl RemoteBackend {
    pub async fn run(&self) {
        match self {
            Self::Emulator(shadow_manager) => shadow_manager.run().await,
            Self::Google(google_backend) => google_backend.run().await,
        }
    }

    pub async fn shut_down(&self) {
        match self {
            Self::Emulator(shadow_manager) => drop(shadow_manager.shut_down().await),
            Self::Google(google_backend) => google_backend.shut_down().await,
        }
    }

    fn to_error_response(&self, error: Error) -> Response {
        error_response(match (self, error) {
            (Self::Emulator(_), Error::Unreachable { endpoint, .. }) => {
                Status::new(Code::Unavailable, format_unreachable_emulator(&endpoint))
            }
            (_, error) => error.into(),
        })
    }
}

pub fn build_router(proxy_state: ProxyState, projects: &[String]) -> Router {
    for project in projects {
        match &proxy_state.backend {
            RemoteBackend::Emulator(shadow_manager) => shadow_manager.track_project(project),
            RemoteBackend::Google(google_backend) => google_backend.track_project(project),
        }
    }
    Router::new()
        .route("/v1/{*call}", any(handle_api_request))
        .route(pubscope_inspection::INSPECTION_PATH, post(handle_inspection))
        .route(pubscope_inspection::ACTION_PATH, post(handle_inspection))
        .layer(DefaultBodyLimit::max(MAX_BODY_BYTES))
        .with_state(proxy_state)
}

async fn handle_inspection(State(ProxyState { backend, .. }): State<ProxyState>, uri: Uri, body: Bytes) -> Response {
    let request = match InspectionRequest::parse(uri.path(), &body) {
        Ok(request) => request,
        Err(status) => return error_response(status),
    };
    // Runs in a separate task, so that a caller that disconnects leaves no snapshot behind.
    let task = tokio::spawn(async move {
        let response_json = match &backend {
            RemoteBackend::Emulator(shadow_manager) => {
                pubscope_inspection::handle_request(shadow_manager, request).await
            }
            RemoteBackend::Google(google_backend) => pubscope_inspection::handle_request(google_backend, request).await,
        };
        response_json.map_or_else(|error| backend.to_error_response(error), json_response)
    });
    task.await.unwrap_or_else(|_| StatusCode::INTERNAL_SERVER_ERROR.into_response())
}

async fn handle_api_request(State(proxy_state): State<ProxyState>, method: Method, uri: Uri, body: Bytes) -> Response {
    forward_request(&proxy_state, &method, &uri, body)
        .await
        .unwrap_or_else(|error| proxy_state.backend.to_error_response(error))
}

async fn forward_request(
    ProxyState { client, backend }: &ProxyState,
    method: &Method,
    uri: &Uri,
    body: Bytes,
) -> Result<Response> {
    let create_not_found_error =
        || Status::new(Code::NotFound, format!("Pub/Sub has no call {method} {}.", uri.path()));
    let route = Route::parse(method.as_str(), uri.path()).ok_or_else(create_not_found_error)?;
    // Validating the names prevents path traversal, and prevents a name from selecting another API method.
    pubscope_model::validate_project_id(&route.project)?;
    if !route.id.is_empty() {
        let (id, revision) =
            route.id.split_once('@').filter(|_| route.kind == ResourceKind::Schema).unwrap_or((&route.id, ""));
        pubscope_model::validate_id(route.kind, id)?;
        if !revision.chars().all(|c| c.is_ascii_alphanumeric()) {
            return Err(create_not_found_error().into());
        }
    }
    let is_forwarded =
        |pair: &&str| pair.split_once('=').is_some_and(|(name, _)| FORWARDED_QUERY_PARAMETERS.contains(&name));
    let query_pairs: Vec<&str> = uri.query().unwrap_or_default().split('&').filter(is_forwarded).collect();
    let path = format!("{}?{}", uri.path(), query_pairs.join("&"));
    let response = client
        .with_timeout(UPSTREAM_TIMEOUT)
        .send_raw_request(method.as_str(), path.trim_end_matches('?'), "application/json", body)
        .await?;
    if !(200..300).contains(&response.status) {
        return Err(client.parse_error_response(&response));
    }
    if let RemoteBackend::Emulator(shadow_manager) = backend {
        shadow_manager.track_project(&route.project);
        match (route.method, route.kind) {
            // If this fails, the discovery loop finds the subscription a moment later.
            (ApiMethod::Create, ResourceKind::Subscription) => {
                let _ = shadow_manager.handle_created_subscription(&route.get_resource_name()).await;
            }
            (ApiMethod::Delete, ResourceKind::Subscription) => {
                shadow_manager.untrack_subscription(&route.get_resource_name())
            }
            _ => {}
        }
    }
    Ok(json_response(response.body))
}
