//! Parsing endpoint URLs.

use std::net::Ipv4Addr;

fn strip_scheme(url: &str) -> Option<&str> {
    url.split_once(':')?.1.strip_prefix("//")
}

/// Returns `endpoint` with a scheme and without a trailing slash.
pub(crate) fn normalize_endpoint(endpoint: &str) -> String {
    let is_google = endpoint.split(':').next().is_some_and(|host| host.ends_with(".googleapis.com"));
    let scheme = match strip_scheme(endpoint) {
        Some(_) => "",
        None if is_google => "https://",
        None => "http://",
    };
    format!("{scheme}{}", endpoint.trim_end_matches('/'))
}

/// Whether the host of `url` is `localhost` or a loopback address.
pub fn is_loopback(url: &str) -> bool {
    let authority = strip_scheme(url).unwrap_or(url).split(['/', '?', '#', '\\']).next().unwrap_or_default();
    let host = match authority.rsplit_once(':') {
        Some((host, port)) if port.bytes().all(|byte| byte.is_ascii_digit()) => host,
        _ => authority,
    };
    matches!(host, "localhost" | "[::1]") || host.parse::<Ipv4Addr>().is_ok_and(|address| address.is_loopback())
}
