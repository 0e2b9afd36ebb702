//! The listening sockets and the stop signals.

use std::io::ErrorKind;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

use anyhow::{Context, Result, anyhow};
use axum::Router;
use pubscope_server::ServiceDirectory;
use tokio::net::TcpListener;
use tokio_util::task::LocalPoolHandle;

use crate::cli::Cli;
use crate::connection::run_accept_loop;

pub struct Listeners(Vec<TcpListener>);

fn create_bind_error(address: SocketAddr, error: &std::io::Error) -> anyhow::Error {
    match (error.kind(), address.port()) {
        (ErrorKind::AddrInUse, 8085) => anyhow!(
            "Port 8085 is in use. If Google's emulator is running there, use `pubscope --emulator`. Otherwise choose \
             another port with --port."
        ),
        (ErrorKind::AddrInUse, port) => anyhow!("Port {port} is in use. Choose another with --port."),
        _ => anyhow!("Can't listen on {address}: {error}. Check --host and --port."),
    }
}

/// By default binds both loopback addresses, since `localhost` may mean either.
pub async fn bind_listeners(cli: &Cli) -> Result<Listeners> {
    let address = SocketAddr::new(cli.host.unwrap_or(Ipv4Addr::LOCALHOST.into()), cli.get_port());
    let primary_listener = TcpListener::bind(address).await.map_err(|error| create_bind_error(address, &error))?;
    let ipv6_address = SocketAddr::new(Ipv6Addr::LOCALHOST.into(), primary_listener.local_addr()?.port());
    let mut listeners = vec![primary_listener];
    if cli.host.is_none_or(|host| host == Ipv4Addr::UNSPECIFIED) {
        match TcpListener::bind(ipv6_address).await {
            Ok(ipv6_listener) => listeners.push(ipv6_listener),
            Err(error) if error.kind() == ErrorKind::AddrInUse && cli.get_port() != 0 => {
                return Err(create_bind_error(ipv6_address, &error));
            }
            // The machine has no IPv6.
            Err(_) => {}
        }
    }
    Ok(Listeners(listeners))
}

impl Listeners {
    /// Returns the base URL, with no trailing slash.
    pub fn get_url(&self) -> Result<String> {
        let address = self.0.first().context("nothing is listening")?.local_addr()?;
        Ok(match address.ip() {
            ip if ip.is_unspecified() || ip == IpAddr::from(Ipv4Addr::LOCALHOST) => {
                format!("http://localhost:{}", address.port())
            }
            _ => format!("http://{address}"),
        })
    }

    pub fn serve(self, app: Router, service_directory: Option<ServiceDirectory>) {
        let thread_pool = LocalPoolHandle::new(std::thread::available_parallelism().map_or(1, usize::from));
        for listener in self.0 {
            tokio::spawn(run_accept_loop(listener, app.clone(), service_directory.clone(), thread_pool.clone()));
        }
    }
}

/// Whether the process was started to outlive its terminal, as by `nohup`.
#[cfg(unix)]
#[allow(unsafe_code)]
fn is_hangup_ignored() -> bool {
    // SAFETY: all zeros is a valid `sigaction`, and with a null new action the call only writes to `current`.
    unsafe {
        let mut current: libc::sigaction = std::mem::zeroed();
        libc::sigaction(libc::SIGHUP, std::ptr::null(), &mut current) == 0 && current.sa_sigaction == libc::SIG_IGN
    }
}

/// Registers the handlers immediately, so that a signal during start-up is not missed.
#[cfg(unix)]
pub fn register_stop_signals() -> Result<impl Future<Output = ()>> {
    use tokio::signal::unix::{SignalKind, signal};
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    let mut hangup = if is_hangup_ignored() { None } else { Some(signal(SignalKind::hangup())?) };
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
            Some(()) = async { hangup.as_mut()?.recv().await } => {}
        }
    })
}

#[cfg(not(unix))]
pub fn register_stop_signals() -> Result<impl Future<Output = ()>> {
    Ok(async { drop(tokio::signal::ctrl_c().await) })
}
