//! One thread's connections to upstreams that speak plain HTTP.
//!
//! Those are near by, so the proxy's own time shows. The general client, which serves TLS and HTTP/2, spends more
//! of it on each call than all the rest of the proxy does.

use std::sync::{Arc, Mutex, Weak};
use std::time::{Duration, Instant};

use http::header::HOST;
use http::uri::Authority;
use http::{HeaderValue, Request, Response};
use hyper::body::Incoming;
use hyper::client::conn::http1::{self, SendRequest};
use tower_service::Service;

use super::body::{AnyBody, BoxError};
use super::egress::Egress;
use crate::sync::lock;

/// Below the 5 seconds after which uvicorn, and so vLLM, closes an idle connection under a call that reuses it.
pub const POOL_IDLE_LIMIT: Duration = Duration::from_secs(4);

struct Connection {
    server: Authority,
    host: HeaderValue,
    sender: SendRequest<AnyBody>,
}

/// Each with the time since which it is idle, the latest last.
type Idle = Mutex<Vec<(Connection, Instant)>>;

pub struct Pool {
    egress: Egress,
    idle: Arc<Idle>,
}

/// A connection whose reply is being read. If this is dropped, the connection closes after that reply.
pub struct Lease {
    connection: Connection,
    idle: Arc<Idle>,
}

impl Lease {
    pub fn give_back(self) {
        // It is not ready if the upstream has answered before it had the whole request.
        if self.connection.sender.is_ready() {
            lock(&self.idle).push((self.connection, Instant::now()));
        }
    }
}

impl Pool {
    /// It must be made within the runtime that will use it.
    pub fn new(egress: Egress) -> Self {
        let idle = Arc::default();
        tokio::spawn(keep_closing_the_old(Arc::downgrade(&idle)));
        Self { egress, idle }
    }

    pub async fn send(&self, mut request: Request<AnyBody>) -> Result<(Response<Incoming>, Lease), BoxError> {
        let url = std::mem::take(request.uri_mut());
        let server = url.authority().ok_or("the upstream's URL has no host")?;
        *request.uri_mut() = url.path_and_query().cloned().map(Into::into).unwrap_or_default();
        loop {
            let (mut connection, is_reused) = match self.take_idle(server) {
                Some(connection) => (connection, true),
                None => (Box::pin(self.connect(&url, server)).await?, false),
            };
            request.headers_mut().insert(HOST, connection.host.clone());
            match connection.sender.try_send_request(request).await {
                Ok(response) => return Ok((response, Lease { connection, idle: self.idle.clone() })),
                // The request comes back only if none of it was sent, so no call is made twice.
                Err(mut failure) => match failure.take_message().filter(|_| is_reused) {
                    Some(unsent) => request = unsent,
                    None => return Err(failure.into_error().into()),
                },
            }
        }
    }

    fn take_idle(&self, server: &Authority) -> Option<Connection> {
        let mut idle = lock(&self.idle);
        loop {
            let place =
                idle.iter().rposition(|(connection, _)| connection.server.as_str() == server.as_str())?;
            let (connection, since) = idle.remove(place);
            if since.elapsed() < POOL_IDLE_LIMIT && connection.sender.is_ready() {
                return Some(connection);
            }
        }
    }

    async fn connect(&self, url: &http::Uri, server: &Authority) -> Result<Connection, BoxError> {
        let (sender, connection) = http1::handshake(self.egress.clone().call(url.clone()).await?).await?;
        // Its failure reaches whoever waits for a reply.
        tokio::spawn(connection);
        let host = server.as_str().rsplit('@').next().unwrap_or_default();
        Ok(Connection { server: server.clone(), host: HeaderValue::from_str(host)?, sender })
    }
}

async fn keep_closing_the_old(idle: Weak<Idle>) {
    while let Some(idle) = idle.upgrade() {
        lock(&idle).retain(|(_, since)| since.elapsed() < POOL_IDLE_LIMIT);
        drop(idle);
        tokio::time::sleep(POOL_IDLE_LIMIT).await;
    }
}
