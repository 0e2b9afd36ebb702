//! Access control for the binary. A cross-origin page must not read or publish, including through DNS rebinding.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use axum::Router;
use axum::extract::{Request, State};
use axum::http::uri::Authority;
use axum::http::{HeaderName, Version, header};
use axum::middleware::{Next, from_fn_with_state};
use axum::response::Response;
use pubscope_client::{Credentials, is_loopback};
use pubscope_inspection::{ACTION_PATH, TOKEN_HEADER, TOKEN_PATH};
use pubscope_model::route::Route;
use pubscope_model::{LocalReason, Status};
use pubscope_server::{RESET_PATH, error_response, grpc_error_response, grpc_only_reads};
use tower_http::cors::{AllowHeaders, AllowMethods, AllowOrigin, CorsLayer};
use tower_http::decompression::RequestDecompressionLayer;

use crate::cli::Cli;
use crate::health::HEALTH_PATH;
use crate::token::{self, Token};

/// Contains `internal_secret`, which exempts the demo's requests from `--read-only`.
const INTERNAL_HEADER: &str = "x-pubscope-own";
const CORS_MAX_AGE: Duration = Duration::from_secs(600);

pub struct AccessControl {
    allowed_hosts: Vec<String>,
    allowed_origins: Vec<String>,
    read_only: bool,
    pub token: Option<Token>,
    internal_secret: String,
}

fn get_header_text(request: &Request, name: HeaderName) -> Option<&str> {
    request.headers().get(name).map(|value| value.to_str().unwrap_or_default())
}

fn get_header_bytes<'a>(request: &'a Request, name: &str) -> &'a [u8] {
    request.headers().get(name).map_or(&[], |value| value.as_bytes())
}

fn requires_token(path: &str) -> bool {
    path.starts_with("/v1/") || (path.starts_with("/pubscope/") && path != TOKEN_PATH && path != HEALTH_PATH)
}

fn is_mutation(request: &Request) -> bool {
    let path = request.uri().path();
    let route = Route::parse(request.method().as_str(), path);
    let is_rest_mutation = route.is_some_and(|route| !route.method.is_read_only());
    let is_grpc_mutation = path.starts_with("/google.") && !grpc_only_reads(path);
    is_rest_mutation || is_grpc_mutation || [RESET_PATH, ACTION_PATH].contains(&path)
}

/// No page can send such a request: browsers do not support HTTP/2 without TLS.
fn is_grpc(request: &Request) -> bool {
    request.version() == Version::HTTP_2
        && get_header_text(request, header::CONTENT_TYPE)
            .is_some_and(|content_type| content_type.starts_with("application/grpc"))
}

fn deny_caller(message: String) -> Result<(), Status> {
    Err(Status::from_local_reason(LocalReason::CallerNotAllowed, message))
}

impl AccessControl {
    pub fn new(cli: &Cli) -> Result<Self> {
        let allowed_hosts = cli
            .allow_host
            .iter()
            .map(|name| name.trim().split(':').next().unwrap_or_default().to_ascii_lowercase())
            .collect();
        let token = cli.google.then(Token::new).transpose()?;
        Ok(Self {
            allowed_hosts,
            allowed_origins: cli.allow_origin.clone(),
            read_only: cli.read_only,
            token,
            internal_secret: token::generate_secret()?,
        })
    }

    /// For the binary's own calls to its embedded broker.
    pub fn create_internal_credentials(&self, service_name: &str) -> Credentials {
        let headers = vec![
            (INTERNAL_HEADER.to_owned(), self.internal_secret.clone()),
            ("user-agent".to_owned(), format!("pubscope-service/{service_name}")),
        ];
        Credentials::from_headers(move || std::future::ready(Ok(headers.clone())))
    }

    /// DNS rebinding can resolve another site's domain to this machine, but never an IP address or a name with no dot.
    fn check_host(&self, authority: &str) -> Result<(), Status> {
        let host = authority.parse::<Authority>().map(|parsed| parsed.host().to_ascii_lowercase()).unwrap_or_default();
        let is_ip_address = host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok();
        if is_ip_address || (!host.is_empty() && !host.contains('.')) || self.allowed_hosts.contains(&host) {
            return Ok(());
        }
        deny_caller(format!(
            "pubscope does not answer to the name \"{host}\". To allow it, start it with --allow-host {host}"
        ))
    }

    fn check_origin(&self, origin: &str, authority: &str) -> Result<(), Status> {
        let is_same_origin = ["http://", "https://"]
            .iter()
            .any(|scheme| origin.strip_prefix(scheme).is_some_and(|rest| rest.eq_ignore_ascii_case(authority)));
        match &self.token {
            _ if is_same_origin => Ok(()),
            Some(_) => {
                deny_caller("With --google, pubscope answers only its own page; --allow-origin does not apply.".into())
            }
            None if is_loopback(origin) || self.allowed_origins.iter().any(|allowed| allowed == origin) => Ok(()),
            None => deny_caller(format!(
                "Pages from {origin} may not call pubscope. To allow them, start it with --allow-origin {origin}"
            )),
        }
    }

    fn authorize_request(&self, request: &Request) -> Result<(), Status> {
        if !is_grpc(request) {
            let authority = get_header_text(request, header::HOST)
                .or(request.uri().authority().map(Authority::as_str))
                .unwrap_or_default();
            self.check_host(authority)?;
            if let Some(origin) = get_header_text(request, header::ORIGIN) {
                self.check_origin(origin, authority)?;
            }
        }
        if let Some(token) = &self.token
            && requires_token(request.uri().path())
            && !token.matches(get_header_bytes(request, TOKEN_HEADER))
        {
            return Err(Status::from_local_reason(
                LocalReason::TokenRequired,
                "Open the link that pubscope printed in its terminal. It changes with each run.",
            ));
        }
        let is_internal = || token::constant_time_eq(&self.internal_secret, get_header_bytes(request, INTERNAL_HEADER));
        if self.read_only && !is_internal() && is_mutation(request) {
            let message = "pubscope was started with --read-only, so it refuses this.";
            return Err(Status::from_local_reason(LocalReason::ReadOnly, message));
        }
        Ok(())
    }
}

async fn check_request(State(access_control): State<Arc<AccessControl>>, request: Request, next: Next) -> Response {
    match access_control.authorize_request(&request) {
        Ok(()) => next.run(request).await,
        Err(status) if is_grpc(&request) => grpc_error_response(status),
        Err(status) => {
            // A page from an allowed origin may read the error.
            let origin = request.headers().get(header::ORIGIN).filter(|origin| {
                access_control.token.is_none()
                    && access_control.check_origin(origin.to_str().unwrap_or_default(), "").is_ok()
            });
            let mut response = error_response(status);
            if let Some(origin) = origin {
                response.headers_mut().insert(header::ACCESS_CONTROL_ALLOW_ORIGIN, origin.clone());
            }
            response
        }
    }
}

pub fn add_access_layers(app: Router, access_control: Arc<AccessControl>) -> Router {
    // CORS can allow every origin, because `check_request` runs first.
    let cors = CorsLayer::new()
        .allow_origin(AllowOrigin::mirror_request())
        .allow_methods(AllowMethods::mirror_request())
        .allow_headers(AllowHeaders::mirror_request())
        .max_age(CORS_MAX_AGE);
    app.layer(RequestDecompressionLayer::new()).layer(cors).layer(from_fn_with_state(access_control, check_request))
}
