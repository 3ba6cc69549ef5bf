//! One request's way to the upstream and back.

use std::convert::Infallible;
use std::ops::Range;
use std::sync::{Arc, Once};
use std::time::Duration;

use anyhow::Context;
use arc_swap::ArcSwap;
use bytes::Bytes;
use http::header::{
    AUTHORIZATION, CONNECTION, CONTENT_ENCODING, CONTENT_LENGTH, CONTENT_TYPE, HOST, UPGRADE,
};
use http::request::Parts;
use http::uri::Scheme;
use http::{HeaderMap, HeaderName, HeaderValue, Method, Request, Response, StatusCode, Version};
use http_body_util::{BodyExt, Limited};
use hyper::body::Incoming;
use hyper_rustls::{HttpsConnector, HttpsConnectorBuilder};
use hyper_util::client::legacy::Client;
use hyper_util::rt::{TokioExecutor, TokioTimer};
use rustls::ClientConfig;
use rustls_platform_verifier::ConfigVerifierExt;

use super::Replicas;
use super::body::{self, AnyBody, BoxError, Buffered, IDLE_LIMIT};
use super::capture::{Capture, Captures, EPISODE_HEADER, Ending, Fallback};
use super::egress::Egress;
use super::pool::{Lease, POOL_IDLE_LIMIT, Pool};
use super::relay::Relay;
use super::route::{self, Choice, Offer};
use super::sites::Sites;
use crate::config::{Destination, Destinations, Upstream};
use crate::model::{CheckpointId, Route};
use crate::telemetry::Dropped;
use crate::wire::{self, Dialect, Protocol};

const CALL_HEADER: HeaderName = HeaderName::from_static("x-outrigger-call");
/// For reading an error that the agent will not see.
const ERROR_BYTES: usize = 64 << 10;
const ERROR_PATIENCE: Duration = Duration::from_secs(1);
const HOP_HEADERS: [&str; 6] =
    ["connection", "keep-alive", "proxy-connection", "te", "transfer-encoding", "upgrade"];

pub(super) type UpstreamClient = Client<HttpsConnector<Egress>, AnyBody>;

static SIGNATURE_ADVICE: Once = Once::new();

/// A checkpoint's reply, or why it gave none.
type Answer = Result<Response<Replying>, Fallback>;

/// The body of an upstream's reply, with its connection if that is the pool's.
pub(super) struct Replying {
    pub body: Incoming,
    pub lease: Option<Lease>,
}

/// A call as it is sent for a checkpoint.
struct Rerouted<'a> {
    destination: &'a Destination<'a>,
    head: &'a Parts,
    checkpoint: &'a CheckpointId,
    body: Bytes,
}

pub struct Forwarder {
    destinations: Arc<Destinations>,
    sites: Sites,
    pool: Pool,
    tls_client: UpstreamClient,
    /// HTTP/2 cannot carry an upgrade.
    pub(super) http1_client: UpstreamClient,
    routing: Arc<ArcSwap<Vec<Route>>>,
    replicas: Arc<Replicas>,
    pub(super) captures: Captures,
}

pub fn tls_config() -> anyhow::Result<ClientConfig> {
    ClientConfig::with_platform_verifier().context("cannot load the system's CA certificates")
}

impl Forwarder {
    pub fn new(
        destinations: Arc<Destinations>,
        sites: Sites,
        tls: &ClientConfig,
        routing: Arc<ArcSwap<Vec<Route>>>,
        replicas: Arc<Replicas>,
        captures: Captures,
    ) -> Self {
        let tcp = Egress::new(tls);
        let tls = || HttpsConnectorBuilder::new().with_tls_config(tls.clone()).https_or_http().enable_http1();
        let mut clients = Client::builder(TokioExecutor::new());
        clients.timer(TokioTimer::new()).pool_timer(TokioTimer::new()).pool_idle_timeout(POOL_IDLE_LIMIT);
        let tls_client = clients.build(tls().enable_http2().wrap_connector(tcp.clone()));
        let http1_client = clients.build(tls().wrap_connector(tcp.clone()));
        Self {
            destinations,
            sites,
            pool: Pool::new(tcp),
            tls_client,
            http1_client,
            routing,
            replicas,
            captures,
        }
    }

    pub async fn answer(
        self: Arc<Self>,
        request: Request<Incoming>,
    ) -> Result<Response<AnyBody>, Infallible> {
        if let Some(why) = self.sites.refusal(&request) {
            let message = format!("outrigger refused the call: {why}");
            return Ok(error_reply(StatusCode::FORBIDDEN, "permission_error", &message));
        }
        let answered = if request.headers().get(UPGRADE).is_some_and(|protocol| protocol != "h2c") {
            Box::pin(self.upgrade(request)).await
        } else {
            self.forward(request).await
        };
        Ok(answered.unwrap_or_else(bad_gateway))
    }

    async fn forward(&self, request: Request<Incoming>) -> Result<Response<AnyBody>, BoxError> {
        let (head, body) = request.into_parts();
        let path = head.uri.path();
        let api = Dialect::of_path(path).filter(|_| head.method == Method::POST);
        if let Some(Err(api)) = api {
            self.captures.metrics.dropped(api.into());
        }
        if head.method == Method::GET && wire::is_poll(path) {
            return Box::pin(self.poll(&head, body::boxed(body))).await;
        }
        let dialect = api.and_then(Result::ok);
        let in_path = wire::model_in_path(path);
        let is_json = || {
            head.headers
                .get(CONTENT_TYPE)
                .is_some_and(|kind| kind.as_bytes().starts_with(b"application/json"))
        };
        let reads_model = self.destinations.reads_model();
        if dialect.is_none() && !(reads_model && is_json()) {
            return self.pass(&head, in_path.as_deref(), body::boxed(body)).await;
        }
        let request = match body::buffer(body).await? {
            Buffered::Whole(bytes) => bytes,
            Buffered::TooLarge(body) => {
                dialect.inspect(|_| self.captures.metrics.dropped(Dropped::TooLarge));
                // Without the model, the call could go to another vendor than the one it is meant for.
                if in_path.is_none() && self.destinations.needs_model(path) {
                    return Err(
                        "the request is too large to be routed by its model; use a path prefix".into()
                    );
                }
                return self.pass(&head, in_path.as_deref(), body).await;
            }
        };
        let routing = self.routing.load_full();
        let is_routed = routing.iter().any(|route| route.in_service().next().is_some());
        let plain = if reads_model || is_routed { decoded(&head, &request) } else { Bytes::new() };
        let model = (!plain.is_empty()).then(|| wire::model_name(&plain)).flatten();
        let name = in_path.as_deref().or(model.as_ref().map(|(name, _)| name.as_str()));
        let Some(dialect) = dialect else { return self.pass(&head, name, body::whole(request)).await };

        let destination = self.destination(&head, name)?;
        let base = name.or_else(|| wire::deployment(destination.path));
        // A signature covers the body, so no checkpoint may change that.
        let route =
            base.and_then(|name| route::route_of(&routing, &destination, name)).filter(|_| !is_signed(&head));
        let choose = |(route, protocol)| {
            let call =
                route::Call { destination: &destination, dialect, protocol, head: &head, body: &plain };
            route::choose(route, &call, &self.captures.affinity)
        };
        let Choice { offers, arm, place, has_stepped_aside } =
            route.zip(dialect.served_as().ok()).map(choose).unwrap_or_default();
        let mut capture = self.captures.begin(dialect, &destination, &head, request.clone());
        capture.set_arm(arm, place);
        if has_stepped_aside {
            self.captures.metrics.prompts_aside.inc();
        }
        let id = capture.id().map(|id| HeaderValue::from_str(id.as_ref())).transpose()?;
        let routed = match offers.is_empty() {
            true => Ok(None),
            // Boxed, since every call would otherwise carry the room for it.
            false => {
                Box::pin(self.send_routed(&destination, &head, plain, model.as_ref(), offers, &mut capture))
                    .await
            }
        };
        let answered = match routed.transpose() {
            Some(answered) => answered,
            None => self.send(outgoing(&destination, &head, body::whole(request))?).await,
        };
        let mut response = match answered {
            Ok(response) => {
                if response.status() == StatusCode::FORBIDDEN && is_signed(&head) {
                    SIGNATURE_ADVICE.call_once(|| {
                        tracing::warn!(
                            "a signed call was refused; sign it for the upstream's host, or use an API key"
                        )
                    });
                }
                capture.begin_reply(response.status(), response.headers());
                relay(response, Some(capture))
            }
            Err(error) => {
                capture.end(Ending::UpstreamBroke);
                bad_gateway(error)
            }
        };
        id.map(|id| response.headers_mut().insert(CALL_HEADER, id));
        Ok(response)
    }

    async fn send(&self, request: Request<AnyBody>) -> Result<Response<Replying>, BoxError> {
        let (response, lease) = if request.uri().scheme() == Some(&Scheme::HTTP) {
            let (response, lease) = tokio::time::timeout(IDLE_LIMIT, self.pool.send(request)).await??;
            (response, Some(lease))
        } else {
            (tokio::time::timeout(IDLE_LIMIT, self.tls_client.request(request)).await??, None)
        };
        Ok(response.map(|body| Replying { body, lease }))
    }

    /// Fetches a response, which may be the end of one that ran in the background.
    async fn poll(&self, head: &Parts, body: AnyBody) -> Result<Response<AnyBody>, BoxError> {
        let destination = self.destination(head, None)?;
        let response = self.send(outgoing(&destination, head, body)?).await?;
        let mut capture = self.captures.begin(Protocol::Responses.into(), &destination, head, Bytes::new());
        capture.begin_reply(response.status(), response.headers());
        Ok(relay(response, Some(capture)))
    }

    async fn pass(
        &self,
        head: &Parts,
        model: Option<&str>,
        body: AnyBody,
    ) -> Result<Response<AnyBody>, BoxError> {
        let request = outgoing(&self.destination(head, model)?, head, body)?;
        Ok(relay(self.send(request).await?, None))
    }

    /// Asks for each checkpoint in turn, by changing the bytes of the model's name or the messages. None if the
    /// upstream lacks them or fails on them.
    async fn send_routed(
        &self,
        destination: &Destination<'_>,
        head: &Parts,
        request: Bytes,
        model: Option<&(String, Range<usize>)>,
        offers: Vec<Offer<'_>>,
        capture: &mut Capture,
    ) -> Result<Option<Response<Replying>>, BoxError> {
        for Offer { checkpoint, adapter, rewritten } in offers {
            let is_for_replicas = destination.server.has_replicas && adapter.is_some();
            let moved = rewritten.as_deref().filter(|_| adapter.is_some()).and_then(wire::model_name);
            let body = rewritten.map_or_else(|| request.clone(), Bytes::from);
            let body = match (adapter, moved.as_ref().or(model)) {
                (None, _) => body,
                (Some(adapter), Some((base, place))) => {
                    let name = serde_json::to_vec(&destination.server.adapters.model(base, adapter))?;
                    [&body[..place.start], &name, &body[place.end..]].concat().into()
                }
                (Some(_), None) => continue,
            };
            capture.route_to(checkpoint);
            let call = Rerouted { destination, head, checkpoint: adapter.unwrap_or(checkpoint), body };
            let answer = match is_for_replicas {
                true => self.ask_replicas(&call).await,
                false => self.ask(&destination.server.url, &call).await?,
            };
            match answer {
                Ok(response) => return Ok(Some(response)),
                Err(fallback) => capture.fall_back(fallback),
            }
        }
        Ok(None)
    }

    async fn ask(&self, server: &Upstream, call: &Rerouted<'_>) -> Result<Answer, BoxError> {
        let mut request =
            outgoing_to(server.url(call.destination.path), call.head, body::whole(call.body.clone()))?;
        request.headers_mut().remove(CONTENT_LENGTH);
        request.headers_mut().remove(CONTENT_ENCODING);
        let response = self.send(request).await?;
        // Any other failure, such as a rate limit, would only come again and add to the load.
        Ok(Err(match response.status().as_u16() {
            404 => Fallback::AdapterGone,
            400 => why_refused(response, call.checkpoint).await,
            422 | 500 => Fallback::AdapterFailed,
            _ => return Ok(Ok(response)),
        }))
    }

    /// Goes on to the next while one is down, or has lost the checkpoint.
    async fn ask_replicas(&self, call: &Rerouted<'_>) -> Answer {
        let label =
            call.head.headers.get(EPISODE_HEADER).map(HeaderValue::as_bytes).filter(|it| !it.is_empty());
        for replica in self.replicas.holding(call.destination.server.name.as_deref(), call.checkpoint, label)
        {
            match self.ask(&replica, call).await {
                Ok(Ok(response)) if matches!(response.status().as_u16(), 502 | 503) => {}
                Ok(Err(Fallback::AdapterGone)) | Err(_) => {}
                Ok(answer) => return answer,
            }
            self.replicas.doubt();
        }
        Err(Fallback::AdapterGone)
    }

    pub(super) fn destination<'a>(
        &'a self,
        head: &'a Parts,
        model: Option<&str>,
    ) -> Result<Destination<'a>, &'static str> {
        let path = head.uri.path_and_query().map_or("/", |path| path.as_str());
        self.destinations
            .choose(path, model)
            .ok_or("no upstream matches its path or model, and there is no default `upstream`")
    }
}

/// Empty if it cannot be decoded, so that it is only forwarded.
fn decoded(head: &Parts, request: &Bytes) -> Bytes {
    let Some(encoding) = head.headers.get(CONTENT_ENCODING) else { return request.clone() };
    wire::decode(request, encoding.to_str().ok()).map(|plain| plain.into_owned().into()).unwrap_or_default()
}

fn is_signed(head: &Parts) -> bool {
    head.headers.get(AUTHORIZATION).is_some_and(|value| value.as_bytes().starts_with(b"AWS4-"))
}

/// SGLang answers 400 for an adapter that it lacks, and names it.
async fn why_refused(response: Response<Replying>, checkpoint: &CheckpointId) -> Fallback {
    let body =
        tokio::time::timeout(ERROR_PATIENCE, Limited::new(response.into_body().body, ERROR_BYTES).collect())
            .await;
    let body = body.ok().and_then(Result::ok).map(|body| body.to_bytes()).unwrap_or_default();
    match memchr::memmem::find(&body, checkpoint.as_ref().as_bytes()) {
        Some(_) => Fallback::AdapterGone,
        None => Fallback::AdapterFailed,
    }
}

pub(super) fn outgoing(
    destination: &Destination,
    head: &Parts,
    body: AnyBody,
) -> Result<Request<AnyBody>, BoxError> {
    outgoing_to(destination.server.url.url(destination.path), head, body)
}

fn outgoing_to(url: String, head: &Parts, body: AnyBody) -> Result<Request<AnyBody>, BoxError> {
    let mut request = Request::builder().method(&head.method).uri(url).body(body)?;
    *request.headers_mut() = head.headers.clone();
    request.headers_mut().remove(HOST);
    remove_hop_headers(request.headers_mut());
    Ok(request)
}

pub(super) fn relay(mut response: Response<Replying>, capture: Option<Capture>) -> Response<AnyBody> {
    remove_hop_headers(response.headers_mut());
    // Answering in an old upstream's HTTP/1.0 would make a broken stream look like a finished one.
    *response.version_mut() = Version::HTTP_11;
    response.map(|Replying { body, lease }| body::boxed(Relay::new(body, capture, lease)))
}

fn remove_hop_headers(headers: &mut HeaderMap) {
    let listed = headers.get_all(CONNECTION).iter().filter_map(|value| value.to_str().ok());
    let listed = Vec::from_iter(listed.flat_map(|names| names.split(',')).map(str::trim));
    let is_listed = |name: &str| listed.iter().any(|it| it.eq_ignore_ascii_case(name));
    let is_of_the_hop = |name: &&HeaderName| HOP_HEADERS.contains(&name.as_str()) || is_listed(name.as_str());
    for name in Vec::from_iter(headers.keys().filter(is_of_the_hop).cloned()) {
        headers.remove(name);
    }
}

fn bad_gateway(error: BoxError) -> Response<AnyBody> {
    let message = format!("outrigger could not forward the call: {:#}", anyhow::Error::from_boxed(error));
    error_reply(StatusCode::BAD_GATEWAY, "upstream_error", &message)
}

/// In the shape of OpenAI's errors, so that SDKs show the message.
fn error_reply(status: StatusCode, kind: &str, message: &str) -> Response<AnyBody> {
    let error = serde_json::json!({"error": {"message": message, "type": kind}});
    let mut response = Response::new(body::whole(error.to_string()));
    *response.status_mut() = status;
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
    response
}
