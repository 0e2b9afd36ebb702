//! User-facing text for Google Cloud's errors.

use pubscope_client::Error;
use pubscope_model::Code;

/// Returns the message of `error`, followed by a suggested fix if one is known.
pub fn format_error(error: &Error) -> String {
    let info = match error {
        Error::Status(status) if status.get_local_reason().is_some() => return error.to_string(),
        Error::Status(status) => status.info.as_deref(),
        _ => None,
    };
    let get_metadata = |key| info.and_then(|info| info.metadata.get(key));
    let reason = info.map_or("", |info| info.reason.as_str());
    let suggestion = match (reason, error.code()) {
        ("SERVICE_DISABLED", _) => {
            let service = get_metadata("service").unwrap_or("pubsub.googleapis.com");
            format!("Enable it with `gcloud services enable {service}`.")
        }
        ("USER_PROJECT_DENIED", _) => {
            "Ask for serviceusage.services.use on the quota project, or name another with --quota-project.".into()
        }
        ("ACCESS_TOKEN_SCOPE_INSUFFICIENT", _) => "Sign in again with the cloud-platform scope.".into(),
        (_, Code::PermissionDenied) => {
            let permission =
                get_metadata("permission").unwrap_or("a role that allows this, such as roles/pubsub.editor");
            format!("Ask for {permission}.")
        }
        (_, Code::Unauthenticated) => {
            "The credentials have expired or were refused. Run `gcloud auth application-default login`, or paste a \
             new token."
                .into()
        }
        (_, Code::ResourceExhausted) => {
            "A quota is used up, which production shares. Wait a minute before you try again.".into()
        }
        (_, Code::Unavailable | Code::Internal | Code::Unknown | Code::DeadlineExceeded) => {
            "Google Cloud did not complete the request. Check the network, and try again in a moment.".into()
        }
        _ => return error.to_string(),
    };
    format!("{}. {suggestion}", error.to_string().trim_end_matches('.'))
}
