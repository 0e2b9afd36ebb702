//! The threads that look up who is at the other end of a connection.

use std::collections::HashMap;
use std::net::{IpAddr, SocketAddr};
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

const MAX_QUEUED_LOOKUPS: usize = 1_024;
/// Under a continuous stream of new connections, process look-ups run for one part in this many of the time.
const THROTTLE_FACTOR: u32 = 20;
/// Look-ups are not delayed until they have run for this duration divided by [`THROTTLE_FACTOR`].
const THROTTLE_ALLOWANCE: Duration = Duration::from_secs(10);
/// A container's address is reused soon after the container stops.
const HOST_NAME_TTL: Duration = Duration::from_secs(10);

/// Empty while the look-up is in progress, and `None` if it found no name.
pub(super) type LookupResult = OnceLock<Option<Arc<str>>>;

struct Lookup {
    peer: SocketAddr,
    local: SocketAddr,
    result: Arc<LookupResult>,
}

impl Drop for Lookup {
    fn drop(&mut self) {
        self.result.get_or_init(|| None);
    }
}

/// Each thread starts on first use. They are separate so that a slow DNS server delays no process look-up.
#[derive(Default)]
pub(super) struct LookupWorkers {
    process_queue: OnceLock<SyncSender<Lookup>>,
    host_queue: OnceLock<SyncSender<Lookup>>,
}

fn spawn_worker(run_worker: fn(Receiver<Lookup>)) -> SyncSender<Lookup> {
    let (sender, receiver) = sync_channel(MAX_QUEUED_LOOKUPS);
    if let Err(error) = std::thread::Builder::new().name("service-lookup".into()).spawn(move || run_worker(receiver)) {
        tracing::warn!(%error, "Failed to start the thread that looks up service names");
    }
    sender
}

impl LookupWorkers {
    pub(super) fn start_lookup(&self, peer: SocketAddr, local: SocketAddr) -> Arc<LookupResult> {
        let queue = if peer.ip().to_canonical().is_loopback() || peer.ip() == local.ip() {
            self.process_queue.get_or_init(|| spawn_worker(run_process_worker))
        } else {
            self.host_queue.get_or_init(|| spawn_worker(run_host_worker))
        };
        let result = Arc::<LookupResult>::default();
        // If the queue is full, the look-up is dropped, which completes it with no name.
        let _ = queue.try_send(Lookup { peer, local, result: result.clone() });
        result
    }
}

#[cfg(target_os = "linux")]
use super::socket_owner::find_owner_names;

#[cfg(not(target_os = "linux"))]
fn find_owner_names(_sockets: &[(SocketAddr, SocketAddr)]) -> Vec<Option<Arc<str>>> {
    Vec::new()
}

fn run_process_worker(queue: Receiver<Lookup>) {
    let mut throttle_end_time = Instant::now();
    while let Ok(first_lookup) = queue.recv() {
        let start_time = Instant::now();
        let lookups: Vec<Lookup> =
            [first_lookup].into_iter().chain(queue.try_iter().take(MAX_QUEUED_LOOKUPS)).collect();
        let sockets: Vec<_> = lookups.iter().map(|lookup| (lookup.peer, lookup.local)).collect();
        for (lookup, name) in lookups.into_iter().zip(find_owner_names(&sockets)) {
            lookup.result.get_or_init(|| name);
        }
        throttle_end_time = throttle_end_time.max(start_time) + start_time.elapsed() * THROTTLE_FACTOR;
        std::thread::sleep(throttle_end_time.saturating_duration_since(Instant::now() + THROTTLE_ALLOWANCE));
    }
}

/// Returns the first label of the reverse DNS name of `address`, which for a container is the container's name.
fn find_host_name(address: IpAddr) -> Option<Arc<str>> {
    let host_name = dns_lookup::lookup_addr(&address).ok().filter(|name| name.parse::<IpAddr>().is_err())?;
    host_name.split('.').next().filter(|label| !label.is_empty()).map(Arc::from)
}

fn run_host_worker(queue: Receiver<Lookup>) {
    let mut cache = HashMap::<IpAddr, (Option<Arc<str>>, Instant)>::new();
    for lookup in queue {
        cache.retain(|_, (_, lookup_time)| lookup_time.elapsed() < HOST_NAME_TTL);
        if cache.len() >= MAX_QUEUED_LOOKUPS {
            cache.clear();
        }
        let address = lookup.peer.ip().to_canonical();
        let (name, _) = cache.entry(address).or_insert_with(|| (find_host_name(address), Instant::now()));
        lookup.result.get_or_init(|| name.clone());
    }
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use std::net::{TcpListener, TcpStream};

    use super::*;

    #[test]
    fn a_loopback_connection_is_named_after_the_program_that_opened_it() {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let local = listener.local_addr().unwrap();
        let _client = TcpStream::connect(local).unwrap();
        let (_server, peer) = listener.accept().unwrap();
        let workers = LookupWorkers::default();
        let program = std::env::current_exe().unwrap();
        assert_eq!(workers.start_lookup(peer, local).wait().as_deref(), program.file_name().unwrap().to_str());
        assert_eq!(*workers.start_lookup(local, local).wait(), None);
    }
}
