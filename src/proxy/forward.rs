//! One request's way to the upstream and back.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use arc_swap::ArcSwap;
use bytes::Bytes;
use http::header::{CONNECTION, CONTENT_LENGTH, CONTENT_TYPE, HOST, UPGRADE};
use http::request::Parts;
use http::{HeaderMap, HeaderValue, Method, Request, Response, StatusCode, Version};
use hyper::body::Incoming;
use hyper_rustls::{HttpsConnector, HttpsConnectorBuilder};
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use rustls::crypto::aws_lc_rs;

use super::body::{self, AnyBody, BoxError, Buffered, IDLE_LIMIT, Relay};
use super::capture::{Capture, Captures, Ending};
use crate::config::Upstream;
use crate::model::Routing;
use crate::wire;

const CALL_HEADER: &str = "x-outrigger-call";
const CONNECT_LIMIT: Duration = Duration::from_secs(10);
/// Below the 5 seconds after which uvicorn, and so vLLM, closes an idle connection under a call that reuses it.
const POOL_IDLE_LIMIT: Duration = Duration::from_secs(4);
const HOP_HEADERS: [&str; 6] =
    ["connection", "keep-alive", "proxy-connection", "te", "transfer-encoding", "upgrade"];

type UpstreamClient = Client<HttpsConnector<HttpConnector>, AnyBody>;

pub struct Forwarder {
    upstream: Upstream,
    client: UpstreamClient,
    /// HTTP/2 cannot carry an upgrade.
    http1_client: UpstreamClient,
    routing: Arc<ArcSwap<Routing>>,
    captures: Captures,
}

impl Forwarder {
    pub fn new(
        upstream: Upstream,
        routing: Arc<ArcSwap<Routing>>,
        captures: Captures,
    ) -> anyhow::Result<Self> {
        let mut tcp = HttpConnector::new();
        tcp.enforce_http(false);
        tcp.set_nodelay(true);
        tcp.set_connect_timeout(Some(CONNECT_LIMIT));
        let tls = || {
            let verified = HttpsConnectorBuilder::new()
                .with_provider_and_platform_verifier(aws_lc_rs::default_provider());
            verified
                .map(|tls| tls.https_or_http().enable_http1())
                .context("cannot load the system's CA certificates")
        };
        let mut clients = Client::builder(TokioExecutor::new());
        clients.pool_timer(TokioTimer::new()).pool_idle_timeout(POOL_IDLE_LIMIT);
        let client = clients.build(tls()?.enable_http2().wrap_connector(tcp.clone()));
        let http1_client = clients.build(tls()?.wrap_connector(tcp));
        Ok(Self { upstream, client, http1_client, routing, captures })
    }

    pub(super) async fn answer(
        self: Arc<Self>,
        request: Request<Incoming>,
    ) -> Result<Response<AnyBody>, Infallible> {
        let answered = if request.method() == Method::POST && wire::is_chat_path(request.uri().path()) {
            self.answer_chat(request).await
        } else if request.headers().get(UPGRADE).is_some_and(|protocol| protocol != "h2c") {
            self.upgrade(request).await
        } else {
            let (head, body) = request.into_parts();
            self.pass(&head, body::boxed(body)).await
        };
        Ok(answered.unwrap_or_else(bad_gateway))
    }

    async fn pass(&self, head: &Parts, body: AnyBody) -> Result<Response<AnyBody>, BoxError> {
        Ok(relay(send(&self.client, self.outgoing(head, body)?).await?, None))
    }

    async fn answer_chat(&self, request: Request<Incoming>) -> Result<Response<AnyBody>, BoxError> {
        let (head, body) = request.into_parts();
        let request = match body::buffer(body).await? {
            Buffered::Whole(bytes) => bytes,
            Buffered::TooLarge(body) => {
                self.captures.metrics.calls_dropped.increment();
                return self.pass(&head, body).await;
            }
        };
        let mut capture = self.captures.begin(&head.headers, request.clone());
        let id = HeaderValue::from_str(capture.call.id.as_ref())?;
        let mut response = match self.send_routed(&head, request, &mut capture).await {
            Ok(response) => {
                capture.begin_reply(response.status(), response.headers());
                relay(response, Some(capture))
            }
            Err(error) => {
                capture.end(Ending::UpstreamBroke);
                bad_gateway(error)
            }
        };
        response.headers_mut().insert(CALL_HEADER, id);
        Ok(response)
    }

    /// Asks for the live checkpoint. If the upstream does not know it, sends the call as the agent wrote it.
    async fn send_routed(
        &self,
        head: &Parts,
        request: Bytes,
        capture: &mut Capture,
    ) -> Result<Response<Incoming>, BoxError> {
        let routing = self.routing.load_full();
        if let Some((rerouted, checkpoint)) = wire::reroute(&request, &routing) {
            capture.call.checkpoint = Some(checkpoint.clone());
            let mut outgoing = self.outgoing(head, body::whole(rerouted))?;
            outgoing.headers_mut().remove(CONTENT_LENGTH);
            let response = send(&self.client, outgoing).await?;
            if response.status() != StatusCode::NOT_FOUND {
                return Ok(response);
            }
            capture.call.checkpoint = None;
            self.captures.metrics.checkpoint_fallbacks.increment();
        }
        send(&self.client, self.outgoing(head, body::whole(request))?).await
    }

    /// Joins the two connections, if the upstream agrees to switch protocols.
    async fn upgrade(&self, mut request: Request<Incoming>) -> Result<Response<AnyBody>, BoxError> {
        let agent = hyper::upgrade::on(&mut request);
        let (head, body) = request.into_parts();
        let mut outgoing = self.outgoing(&head, body::boxed(body))?;
        outgoing.headers_mut().insert(CONNECTION, HeaderValue::from_static("upgrade"));
        outgoing.headers_mut().insert(UPGRADE, head.headers[UPGRADE].clone());
        let mut response = send(&self.http1_client, outgoing).await?;
        if response.status() != StatusCode::SWITCHING_PROTOCOLS {
            return Ok(relay(response, None));
        }
        let upstream = hyper::upgrade::on(&mut response);
        tokio::spawn(async {
            let (agent, upstream) = tokio::try_join!(agent, upstream).ok()?;
            tokio::io::copy_bidirectional(&mut TokioIo::new(agent), &mut TokioIo::new(upstream)).await.ok()
        });
        Ok(response.map(body::boxed))
    }

    fn outgoing(&self, head: &Parts, body: AnyBody) -> Result<Request<AnyBody>, BoxError> {
        let url = self.upstream.url(head.uri.path_and_query().map_or("/", |path| path.as_str()));
        let mut request = Request::builder().method(&head.method).uri(url).body(body)?;
        *request.headers_mut() = head.headers.clone();
        request.headers_mut().remove(HOST);
        remove_hop_headers(request.headers_mut());
        Ok(request)
    }
}

async fn send(client: &UpstreamClient, request: Request<AnyBody>) -> Result<Response<Incoming>, BoxError> {
    Ok(tokio::time::timeout(IDLE_LIMIT, client.request(request)).await??)
}

fn relay(mut response: Response<Incoming>, capture: Option<Capture>) -> Response<AnyBody> {
    remove_hop_headers(response.headers_mut());
    // Answering in an old upstream's HTTP/1.0 would make a broken stream look like a finished one.
    *response.version_mut() = Version::HTTP_11;
    response.map(|body| body::boxed(Relay::new(body, capture)))
}

fn remove_hop_headers(headers: &mut HeaderMap) {
    let listed = headers.get_all(CONNECTION).iter().filter_map(|value| value.to_str().ok());
    let listed: Vec<String> =
        listed.flat_map(|names| names.split(',')).map(|name| name.trim().into()).collect();
    for name in listed.iter().map(String::as_str).chain(HOP_HEADERS) {
        headers.remove(name);
    }
}

/// In the shape of OpenAI's errors, so that SDKs show the message.
fn bad_gateway(error: BoxError) -> Response<AnyBody> {
    let message = format!("outrigger could not forward the call: {:#}", anyhow::Error::from_boxed(error));
    let error = serde_json::json!({"error": {"message": message, "type": "upstream_error"}});
    let mut response = Response::new(body::whole(error.to_string()));
    *response.status_mut() = StatusCode::BAD_GATEWAY;
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
    response
}
