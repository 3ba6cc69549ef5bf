//! The hot path. It holds a routing snapshot and a bounded sender, and runs on threads of its own.

mod affinity;
mod body;
mod capture;
mod egress;
mod forward;
mod pool;
mod relay;
mod replicas;
mod route;
mod sites;
mod upgrade;
mod websocket;

use std::net::TcpListener;
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use arc_swap::ArcSwap;
pub use capture::{CapturedCall, Captures, Ending, Fallback, Queued, queue};
use forward::Forwarder;
use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use hyper_util::server::conn::auto;
use hyper_util::server::graceful::GracefulShutdown;
pub use replicas::{Replica, Replicas};
use sites::Sites;
use tokio_util::sync::CancellationToken;

use crate::config::{Config, Destinations};
use crate::model::Route;

/// How long calls in flight get to finish. Kubernetes allows 30 seconds in all.
const DRAIN_LIMIT: Duration = Duration::from_secs(20);
/// Every open stream keeps a read buffer of up to this size. It is also the limit on a request's head.
const BUFFER_BYTES: usize = 32 << 10;
const MAX_THREADS: usize = 4;
/// Room for a burst of new connections. The standard library's 128 would make some wait a second.
const BACKLOG: i32 = 4096;

/// Forwards until `stop`. Each thread ends once its calls in flight have.
///
/// A connection stays on one thread from the agent to the upstream, since waking another thread costs
/// more than forwarding a call does.
pub fn start(
    listener: &TcpListener,
    config: &Config,
    routing: &Arc<ArcSwap<Vec<Route>>>,
    replicas: &Arc<Replicas>,
    captures: &Captures,
    stop: &CancellationToken,
) -> anyhow::Result<Vec<JoinHandle<()>>> {
    listener.set_nonblocking(true)?;
    rustix::net::listen(listener, BACKLOG)?;
    let destinations = Arc::new(Destinations::new(config));
    let tls = forward::tls_config()?;
    let is_on_loopback = listener.local_addr()?.ip().to_canonical().is_loopback();
    let start_thread = |_| {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let context = runtime.enter();
        let listener = tokio::net::TcpListener::from_std(listener.try_clone()?)?;
        let forwarder = Arc::new(Forwarder::new(
            destinations.clone(),
            Sites { allowed: config.allowed_origins.clone(), is_on_loopback },
            &tls,
            routing.clone(),
            replicas.clone(),
            captures.clone(),
        ));
        drop(context);
        let stop = stop.clone();
        Ok(thread::Builder::new()
            .name("proxy".into())
            .spawn(move || runtime.block_on(accept(listener, forwarder, stop)))?)
    };
    let cores = thread::available_parallelism().map_or(1, usize::from);
    (0..(cores / 2).clamp(1, MAX_THREADS)).map(start_thread).collect()
}

async fn accept(listener: tokio::net::TcpListener, forwarder: Arc<Forwarder>, stop: CancellationToken) {
    let mut server = auto::Builder::new(TokioExecutor::new());
    // The default would close a kept-alive connection after 30 quiet seconds, which can race with a call.
    server
        .http1()
        .max_buf_size(BUFFER_BYTES)
        .auto_date_header(false)
        .timer(TokioTimer::new())
        .header_read_timeout(body::IDLE_LIMIT);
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
