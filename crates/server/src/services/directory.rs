//! Maps client names to service names.

use std::collections::HashMap;
use std::net::SocketAddr;
use std::sync::Arc;

use axum::http::HeaderValue;
use parking_lot::{Mutex, RwLock};
use pubscope_inspection::BROWSER_SERVICE_NAME;

use super::lookup::{LookupResult, LookupWorkers};

/// A user agent of the form `pubscope-service/NAME` sets the service name.
const SERVICE_PRODUCT_PREFIX: &str = "pubscope-service/";
const MAX_CLIENTS: usize = 20_000;
const MAX_USER_AGENTS_PER_CONNECTION: usize = 32;

struct Client {
    /// Keeps the allocation alive, so that no other name has its address.
    name: Arc<str>,
    user_agent_name: Arc<str>,
    /// `None` if the user agent takes precedence.
    lookup_result: Option<Arc<LookupResult>>,
}

#[derive(Default)]
struct Shared {
    /// By the address of the name's allocation, because processes that use REST on one host have equal names.
    clients: RwLock<HashMap<usize, Client>>,
    workers: LookupWorkers,
}

#[derive(Clone, Default)]
pub struct ServiceDirectory(Arc<Shared>);

/// Returns the first product of `user_agent`, such as `curl/8.5.0`.
pub(crate) fn get_product_name(user_agent: Option<&HeaderValue>) -> &str {
    let user_agent = user_agent.and_then(|value| value.to_str().ok()).unwrap_or_default();
    match user_agent.split(' ').next().unwrap_or_default() {
        "" => "client",
        product if product.starts_with("Mozilla/") => BROWSER_SERVICE_NAME,
        product => product,
    }
}

/// Returns the port of `endpoint`, and its host unless that is loopback. The rest of the URL may hold secrets.
pub(crate) fn format_push_consumer_name(endpoint: &str) -> Arc<str> {
    let Ok(url) = reqwest::Url::parse(endpoint) else { return "push".into() };
    match (url.host_str().unwrap_or_default(), url.port()) {
        ("localhost" | "127.0.0.1" | "[::1]", Some(port)) => format!("push :{port}").into(),
        (host, Some(port)) => format!("push {host}:{port}").into(),
        (host, None) => format!("push {host}").into(),
    }
}

/// Returns the service name that the user agent in `client_name` implies.
fn parse_user_agent_name(client_name: &str) -> &str {
    let product = client_name.split(" at ").next().unwrap_or_default();
    let name = product.strip_prefix(SERVICE_PRODUCT_PREFIX).filter(|name| !name.is_empty());
    name.unwrap_or_else(|| product.split('/').next().unwrap_or_default())
}

fn get_allocation_address(name: &Arc<str>) -> usize {
    Arc::as_ptr(name).addr()
}

/// Removes the clients whose name is no longer referenced and, if few are, all whose connection is closed.
fn evict_clients(clients: &mut HashMap<usize, Client>) {
    clients.retain(|_, client| Arc::strong_count(&client.name) > 1);
    if clients.len() > MAX_CLIENTS * 3 / 4 {
        clients.retain(|_, client| client.lookup_result.as_ref().is_some_and(|result| Arc::strong_count(result) > 1));
    }
}

impl ServiceDirectory {
    /// Starts to look up the service at `peer`. Each request on the connection must have the result as an extension.
    pub fn register_connection(&self, peer: SocketAddr, local: SocketAddr) -> Arc<ClientConnection> {
        self.create_connection(peer, self.0.workers.start_lookup(peer, local))
    }

    fn create_connection(&self, peer: SocketAddr, lookup_result: Arc<LookupResult>) -> Arc<ClientConnection> {
        Arc::new(ClientConnection { peer, lookup_result, directory: self.clone(), client_names: Mutex::default() })
    }

    /// `client_name` must be a clone of the `Arc` that a request was given. For a copy of its text, and while the
    /// look-up is in progress, the result is the name from the user agent.
    pub fn get_service_name(&self, client_name: &Arc<str>) -> Arc<str> {
        self.get_final_service_name(client_name).unwrap_or_else(|| parse_user_agent_name(client_name).into())
    }

    /// Like [`Self::get_service_name`], but returns `None` while the look-up is in progress.
    pub fn get_final_service_name(&self, client_name: &Arc<str>) -> Option<Arc<str>> {
        let clients = self.0.clients.read();
        let Some(client) = clients.get(&get_allocation_address(client_name)) else {
            return Some(parse_user_agent_name(client_name).into());
        };
        let found_name = match &client.lookup_result {
            Some(result) => result.get()?.as_ref(),
            None => None,
        };
        Some(found_name.unwrap_or(&client.user_agent_name).clone())
    }

    fn add_client(&self, name: &Arc<str>, lookup_result: &Arc<LookupResult>) {
        let user_agent_name = parse_user_agent_name(name);
        let uses_lookup = user_agent_name != BROWSER_SERVICE_NAME && !name.starts_with(SERVICE_PRODUCT_PREFIX);
        let client = Client {
            name: name.clone(),
            user_agent_name: user_agent_name.into(),
            lookup_result: uses_lookup.then(|| lookup_result.clone()),
        };
        let mut clients = self.0.clients.write();
        if clients.len() >= MAX_CLIENTS {
            evict_clients(&mut clients);
        }
        if clients.len() < MAX_CLIENTS {
            clients.insert(get_allocation_address(name), client);
        }
    }
}

pub struct ClientConnection {
    pub(crate) peer: SocketAddr,
    lookup_result: Arc<LookupResult>,
    directory: ServiceDirectory,
    /// By product name.
    client_names: Mutex<Vec<(Box<str>, Arc<str>)>>,
}

impl ClientConnection {
    /// Returns the client name of `product` on this connection. `format_name` is called only the first time.
    pub(crate) fn get_client_name(&self, product: &str, format_name: impl FnOnce() -> String) -> Arc<str> {
        let mut client_names = self.client_names.lock();
        if let Some((_, name)) = client_names.iter().find(|(known_product, _)| **known_product == *product) {
            return name.clone();
        }
        let name: Arc<str> = format_name().into();
        if client_names.len() < MAX_USER_AGENTS_PER_CONNECTION {
            client_names.push((product.into(), name.clone()));
            self.directory.add_client(&name, &self.lookup_result);
        }
        name
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn connect_client(directory: &ServiceDirectory, product: &str) -> (Arc<ClientConnection>, Arc<str>) {
        let connection = directory.create_connection(([127, 0, 0, 1], 1).into(), Arc::default());
        let name = connection.get_client_name(product, || format!("{product} at 127.0.0.1"));
        (connection, name)
    }

    #[test]
    fn clients_with_equal_names_have_their_own_service_names() {
        let directory = ServiceDirectory::default();
        let (first_connection, first_name) = connect_client(&directory, "node");
        let (second_connection, second_name) = connect_client(&directory, "node");
        assert_eq!(directory.get_final_service_name(&first_name), None);
        assert_eq!(&*directory.get_service_name(&first_name), "node");
        first_connection.lookup_result.set(Some("payment.js".into())).unwrap();
        second_connection.lookup_result.set(Some("shipping.js".into())).unwrap();
        assert_eq!(&*directory.get_service_name(&first_name), "payment.js");
        assert_eq!(&*directory.get_service_name(&second_name), "shipping.js");
    }

    #[test]
    fn the_user_agent_names_browsers_declared_services_and_clients_that_were_not_found() {
        let directory = ServiceDirectory::default();
        let cases = [
            ("browser", Some("chromium"), "browser"),
            ("pubscope-service/unzip", Some("pubscope"), "unzip"),
            ("curl/8.5.0", None, "curl"),
        ];
        for (product, found_name, expected) in cases {
            let (connection, name) = connect_client(&directory, product);
            connection.lookup_result.set(found_name.map(Arc::from)).unwrap();
            assert_eq!(&*directory.get_service_name(&name), expected);
        }
    }

    #[test]
    fn eviction_bounds_the_directory_and_keeps_open_connections() {
        let directory = ServiceDirectory::default();
        let (connection, name) = connect_client(&directory, "node");
        connection.lookup_result.set(Some("payment.js".into())).unwrap();
        let _referenced_names: Vec<_> = (0..2 * MAX_CLIENTS).map(|_| connect_client(&directory, "curl").1).collect();
        assert!(directory.0.clients.read().len() <= MAX_CLIENTS);
        assert_eq!(&*directory.get_service_name(&name), "payment.js");
    }

    #[test]
    fn a_push_consumer_name_omits_credentials_path_and_query() {
        let cases = [
            ("http://localhost:8080/push?token=secret", "push :8080"),
            ("https://user:secret@shipping/push", "push shipping"),
        ];
        for (endpoint, expected) in cases {
            let name = format_push_consumer_name(endpoint);
            assert_eq!(&*ServiceDirectory::default().get_service_name(&name), expected);
        }
    }
}
