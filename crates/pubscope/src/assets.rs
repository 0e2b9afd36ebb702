//! The dashboard's files, which the build script compressed.

use std::path::Path;

use anyhow::{Context, Result};
use axum::http::{HeaderMap, HeaderName, StatusCode, Uri, header};
use axum::response::{IntoResponse, Response};

struct Asset {
    name: &'static str,
    etag: &'static str,
    brotli: &'static [u8],
}

static ASSETS: &[Asset] = include!(concat!(env!("OUT_DIR"), "/assets.rs"));

const CONTENT_SECURITY_POLICY: &str = concat!(
    "default-src 'none'; script-src 'self' 'wasm-unsafe-eval' ",
    env!("SCRIPT_HASH"),
    "; style-src ",
    env!("STYLE_HASH"),
    "; img-src 'self'; connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
);

impl Asset {
    fn decompress(&self) -> std::io::Result<Vec<u8>> {
        let mut contents = Vec::new();
        brotli::BrotliDecompress(&mut &*self.brotli, &mut contents)?;
        Ok(contents)
    }
}

pub fn write_site(directory: &Path) -> Result<()> {
    write_assets(directory).with_context(|| format!("Can't write to {}", directory.display()))
}

fn write_assets(directory: &Path) -> std::io::Result<()> {
    std::fs::create_dir_all(directory)?;
    for asset in ASSETS {
        std::fs::write(directory.join(asset.name), asset.decompress()?)?;
    }
    // A static host sends no policy header, so the page embeds the policy. It connects to any endpoint the user enters.
    let policy =
        CONTENT_SECURITY_POLICY.replace("connect-src 'self'", "connect-src *").replace("; frame-ancestors 'none'", "");
    let meta_tag = format!("<meta http-equiv=\"Content-Security-Policy\" content=\"{policy}\" />");
    let index_path = directory.join("index.html");
    let html = std::fs::read_to_string(&index_path)?;
    std::fs::write(&index_path, html.replacen("<title>", &format!("{meta_tag}\n    <title>"), 1))
}

pub async fn serve_asset(uri: Uri, headers: HeaderMap) -> Response {
    let name = if uri.path() == "/" { "index.html" } else { uri.path().trim_start_matches('/') };
    let Some(asset) = ASSETS.iter().find(|asset| asset.name == name) else {
        return (StatusCode::NOT_FOUND, "Not Found").into_response();
    };
    let header_contains = |name: HeaderName, text| {
        headers.get(name).and_then(|value| value.to_str().ok()).is_some_and(|value| value.contains(text))
    };
    let response_headers = [
        (header::CONTENT_TYPE, mime_guess::from_path(name).first_raw().unwrap_or("application/octet-stream")),
        (header::ETAG, asset.etag),
        (header::CACHE_CONTROL, "no-cache"),
        (header::VARY, "accept-encoding"),
        (header::CONTENT_SECURITY_POLICY, CONTENT_SECURITY_POLICY),
        (header::X_FRAME_OPTIONS, "DENY"),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::REFERRER_POLICY, "same-origin"),
    ];
    if header_contains(header::IF_NONE_MATCH, asset.etag) {
        (StatusCode::NOT_MODIFIED, response_headers).into_response()
    } else if header_contains(header::ACCEPT_ENCODING, "br") {
        (response_headers, [(header::CONTENT_ENCODING, "br")], asset.brotli).into_response()
    } else {
        (response_headers, asset.decompress().map_err(|_| StatusCode::INTERNAL_SERVER_ERROR)).into_response()
    }
}
