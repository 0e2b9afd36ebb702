//! HTTP/1 and HTTP/2 on each connection. `axum::serve` would limit a connection to 200 streams, and each streaming pull
//! is a stream that stays open.

use std::sync::Arc;
use std::time::Duration;

use axum::{BoxError, Extension, Router};
use hyper_util::rt::{TokioExecutor, TokioIo};
use hyper_util::server::conn::auto;
use hyper_util::service::TowerToHyperService;
use pubscope_server::{ClientConnection, ServiceDirectory};
use tokio::io::{AsyncRead, AsyncWrite, copy_bidirectional_with_sizes, duplex};
use tokio::net::{TcpListener, TcpStream};
use tokio_util::task::{AbortOnDropHandle, LocalPoolHandle};
use tower::Layer;

const IO_BUFFER_BYTES: usize = 128 << 10;
const MAX_CONCURRENT_STREAMS: u32 = 10_000;
/// How long to wait for the last frames to be sent, since a peer may never close its side.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(5);
/// An accept error such as EMFILE repeats until a connection closes, so retrying at once would spin.
const ACCEPT_RETRY_DELAY: Duration = Duration::from_millis(50);

/// Each connection stays on one thread. Otherwise HTTP/2 would hand every frame from one thread to another.
pub async fn run_accept_loop(
    listener: TcpListener,
    app: Router,
    service_directory: Option<ServiceDirectory>,
    thread_pool: LocalPoolHandle,
) {
    loop {
        let (stream, peer) = match listener.accept().await {
            Ok(connection) => connection,
            Err(error) => {
                tracing::error!(%error, "Failed to accept a connection");
                tokio::time::sleep(ACCEPT_RETRY_DELAY).await;
                continue;
            }
        };
        let directory_and_address = service_directory.as_ref().zip(stream.local_addr().ok());
        let client = directory_and_address.map(|(directory, local)| directory.register_connection(peer, local));
        let stream = stream.into_std();
        let app = app.clone();
        thread_pool.spawn_pinned(async move || handle_connection(TcpStream::from_std(stream?)?, client, app).await);
    }
}

async fn handle_connection(
    mut socket: TcpStream,
    client: Option<Arc<ClientConnection>>,
    app: Router,
) -> Result<(), BoxError> {
    socket.set_nodelay(true)?;
    let mut preface = [0; 3];
    socket.peek(&mut preface).await?;
    if preface != *b"PRI" {
        return serve_http(socket, client, app).await;
    }
    // HTTP/2 reads 8 KB at a time, and writes each frame separately. A pipe batches those into fewer system calls.
    let (http_end, mut socket_end) = duplex(IO_BUFFER_BYTES);
    let pipe = async move {
        copy_bidirectional_with_sizes(&mut socket, &mut socket_end, IO_BUFFER_BYTES, IO_BUFFER_BYTES).await
    };
    let pipe = AbortOnDropHandle::new(tokio::spawn(pipe));
    let result = serve_http(http_end, client, app).await;
    let _ = tokio::time::timeout(DRAIN_TIMEOUT, pipe).await;
    result
}

async fn serve_http(
    io: impl AsyncRead + AsyncWrite + Unpin + 'static,
    client: Option<Arc<ClientConnection>>,
    app: Router,
) -> Result<(), BoxError> {
    let mut builder = auto::Builder::new(TokioExecutor::new());
    builder.http2().max_concurrent_streams(MAX_CONCURRENT_STREAMS);
    let service = TowerToHyperService::new(Extension(client).layer(app));
    builder.serve_connection(TokioIo::new(io), service).await
}
