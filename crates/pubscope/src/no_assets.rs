//! Replaces the `assets` module in a build without the `dashboard` feature.

use std::path::Path;

use axum::http::StatusCode;

const ERROR_MESSAGE: &str = "This binary was built without the `dashboard` feature, so it serves only the APIs.";

pub fn write_site(_output_directory: &Path) -> anyhow::Result<()> {
    anyhow::bail!(ERROR_MESSAGE)
}

pub async fn serve_asset() -> (StatusCode, &'static str) {
    (StatusCode::NOT_FOUND, ERROR_MESSAGE)
}
