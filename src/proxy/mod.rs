//! The hot path. It holds a routing snapshot and a bounded sender, and runs on threads of its own.

mod body;
mod capture;
mod forward;

use std::sync::Arc;
use std::time::Duration;

pub use capture::{CapturedCall, Ending, Queued, queue};
pub use forward::Forwarder;
use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use hyper_util::server::conn::auto;
use hyper_util::server::graceful::GracefulShutdown;
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;

/// How long calls in flight get to finish. Kubernetes allows 30 seconds in all.
const DRAIN_LIMIT: Duration = Duration::from_secs(20);

/// Forwards until `stop`. The thread ends once the calls in flight have.
pub fn start(
    listener: std::net::TcpListener,
    forwarder: Forwarder,
    stop: CancellationToken,
) -> std::io::Result<std::thread::JoinHandle<()>> {
    let runtime = tokio::runtime::Builder::new_multi_thread().thread_name("proxy").enable_all().build()?;
    listener.set_nonblocking(true)?;
    let listener = {
        let _context = runtime.enter();
        TcpListener::from_std(listener)?
    };
    std::thread::Builder::new()
        .name("proxy".into())
        .spawn(move || runtime.block_on(accept(listener, Arc::new(forwarder), stop)))
}

async fn accept(listener: TcpListener, forwarder: Arc<Forwarder>, stop: CancellationToken) {
    let mut server = auto::Builder::new(TokioExecutor::new());
    // The default would close a kept-alive connection after 30 quiet seconds, which can race with a call.
    server.http1().auto_date_header(false).timer(TokioTimer::new()).header_read_timeout(body::IDLE_LIMIT);
    let connections = GracefulShutdown::new();
    while let Some(accepted) = stop.run_until_cancelled(listener.accept()).await {
        let stream = match accepted {
            Ok((stream, _)) => stream,
            Err(error) => {
                tracing::warn!("the proxy cannot accept a connection: {error}");
                tokio::time::sleep(Duration::from_millis(100)).await;
                continue;
            }
        };
        // It fails only on a closed socket, which the connection itself reports.
        let _ = stream.set_nodelay(true);
        let forwarder = forwarder.clone();
        let service = service_fn(move |request| forwarder.clone().answer(request));
        let connection = server.serve_connection_with_upgrades(TokioIo::new(stream), service).into_owned();
        tokio::spawn(connections.watch(connection));
    }
    drop(listener);
    if tokio::time::timeout(DRAIN_LIMIT, connections.shutdown()).await.is_err() {
        tracing::warn!("calls still running after {DRAIN_LIMIT:?} were cut");
    }
}
