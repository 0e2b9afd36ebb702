//! Application Default Credentials, through Google's own library.

use std::error::Error;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use google_cloud_auth::credentials::{self, Builder, CacheableResource};
use google_cloud_auth::errors::CredentialsError;
use pubscope_model::{Code, LocalReason, Status};

use super::{Credentials, Headers, create_unauthenticated_error};
use crate::Result;
use crate::runtime::lock;

const SCOPE: &str = "https://www.googleapis.com/auth/cloud-platform";
const SETUP_HINT: &str =
    "Run `gcloud auth application-default login`, or set GOOGLE_APPLICATION_CREDENTIALS to a key file.";
const OAUTH_ERROR_CODES: [&str; 6] =
    ["invalid_rapt", "invalid_grant", "invalid_client", "unauthorized_client", "invalid_scope", "access_denied"];

/// The library's own messages can quote the token endpoint's response or the credentials file, so only OAuth's error
/// code is passed on.
fn format_oauth_error_code(error: &(dyn Error + 'static)) -> String {
    let error_chain = std::iter::successors(Some(error), |&error| error.source());
    let text: String = error_chain.map(ToString::to_string).collect();
    let code = OAUTH_ERROR_CODES.into_iter().find(|code| text.contains(code));
    code.map(|code| format!(" ({code})")).unwrap_or_default()
}

fn create_credentials_error(message: String) -> crate::Error {
    Status::from_local_reason(LocalReason::CredentialsInvalid, message).into()
}

/// Returns the credentials file in `CLOUDSDK_CONFIG`. The library searches only gcloud's default directory.
fn find_relocated_file() -> Option<PathBuf> {
    let directory = std::env::var_os("CLOUDSDK_CONFIG").filter(|directory| !directory.is_empty())?;
    let path = PathBuf::from(directory).join("application_default_credentials.json");
    (std::env::var_os("GOOGLE_APPLICATION_CREDENTIALS").is_none() && path.exists()).then_some(path)
}

fn load_credentials(quota_project: Option<&str>) -> Result<credentials::Credentials> {
    let create_unreadable_error =
        || create_credentials_error(format!("The credentials file can't be read. {SETUP_HINT}"));
    let create_unknown_type_error =
        || create_credentials_error(format!("The credentials file has an unsupported format or type. {SETUP_HINT}"));
    // The library's builders share no trait.
    macro_rules! build {
        ($builder:expr) => {
            match quota_project {
                Some(project) => $builder.with_quota_project_id(project).build(),
                None => $builder.build(),
            }
        };
    }
    let result = match find_relocated_file() {
        None => build!(Builder::default().with_scopes([SCOPE])),
        Some(path) => {
            let contents = std::fs::read(path).map_err(|_| create_unreadable_error())?;
            let json: serde_json::Value = serde_json::from_slice(&contents).map_err(|_| create_unknown_type_error())?;
            match json["type"].as_str().unwrap_or_default() {
                "authorized_user" => build!(credentials::user_account::Builder::new(json).with_scopes([SCOPE])),
                "service_account" => build!(credentials::service_account::Builder::new(json)),
                "impersonated_service_account" => {
                    build!(credentials::impersonated::Builder::new(json).with_scopes([SCOPE]))
                }
                "external_account" => build!(credentials::external_account::Builder::new(json).with_scopes([SCOPE])),
                "external_account_authorized_user" => {
                    build!(credentials::external_account_authorized_user::Builder::new(json))
                }
                _ => return Err(create_unknown_type_error()),
            }
        }
    };
    result.map_err(|error| if error.is_loading() { create_unreadable_error() } else { create_unknown_type_error() })
}

fn convert_credentials_error(error: &CredentialsError) -> crate::Error {
    if error.is_transient() {
        let message = format!("No token could be fetched. Check the network. With no credentials yet: {SETUP_HINT}");
        return Status::new(Code::Unavailable, message).into();
    }
    create_credentials_error(format!(
        "The credentials have expired or were refused{}. {SETUP_HINT}",
        format_oauth_error_code(error)
    ))
}

async fn fetch_headers(credentials: credentials::Credentials) -> Result<Headers> {
    match credentials.headers(Default::default()).await.map_err(|error| convert_credentials_error(&error))? {
        CacheableResource::New { data, .. } => {
            Ok(data.iter().filter_map(|(name, value)| Some((name.to_string(), value.to_str().ok()?.into()))).collect())
        }
        CacheableResource::NotModified => Err(create_unauthenticated_error("google-cloud-auth returned no token.")),
    }
}

/// The library caches a failure permanently. So a failure of cached credentials causes a reload, and only a failure of
/// the reloaded ones is reported. A new login then needs no restart.
async fn fetch_headers_with_reload(
    cache: &Mutex<Option<credentials::Credentials>>,
    quota_project: Option<&str>,
) -> Result<Headers> {
    let cached_credentials = lock(cache).clone();
    if let Some(credentials) = cached_credentials
        && let Ok(headers) = fetch_headers(credentials).await
    {
        return Ok(headers);
    }
    let reloaded_credentials = load_credentials(quota_project)?;
    *lock(cache) = Some(reloaded_credentials.clone());
    fetch_headers(reloaded_credentials).await
}

impl Credentials {
    /// Finds credentials as Google's libraries do: in `GOOGLE_APPLICATION_CREDENTIALS`, then gcloud's file
    /// (under `CLOUDSDK_CONFIG`, if that is set), then the metadata server.
    /// A quota project is sent only if it is given here or the credentials name one.
    pub fn application_default(quota_project: Option<String>) -> Self {
        let cache = Arc::new(Mutex::new(None));
        Self::from_headers(move || {
            let cache = cache.clone();
            let quota_project = quota_project.clone();
            async move { fetch_headers_with_reload(&cache, quota_project.as_deref()).await }
        })
    }
}
