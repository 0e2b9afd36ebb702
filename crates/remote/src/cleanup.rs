//! Reporting the internal resources that could not be deleted. A later sweep deletes them.

use pubscope_client::{Code, Result};

pub fn log_failed_deletion(resource: &str, result: Result<()>) {
    let Err(error) = result else { return };
    if error.code() == Code::NotFound {
        return;
    }
    #[cfg(not(target_arch = "wasm32"))]
    tracing::warn!(?resource, error = ?error.to_string(), "Failed to delete a temporary resource");
    #[cfg(target_arch = "wasm32")]
    pubscope_client::runtime::warn(&format!("Failed to delete the temporary resource {resource}: {error}"));
}
