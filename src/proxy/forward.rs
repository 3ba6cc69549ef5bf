//! One request's way to the upstream and back.

use std::convert::Infallible;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use arc_swap::ArcSwap;
use bytes::Bytes;
use http::header::{CONNECTION, CONTENT_LENGTH, CONTENT_TYPE, HOST, UPGRADE};
use http::request::Parts;
use http::{HeaderMap, HeaderValue, Method, Request, Response, StatusCode, Version};
use http_body_util::{BodyExt, Limited};
use hyper::body::Incoming;
use hyper_rustls::{HttpsConnector, HttpsConnectorBuilder};
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use rustls::ClientConfig;
use rustls_platform_verifier::ConfigVerifierExt;

use super::Replicas;
use super::body::{self, AnyBody, BoxError, Buffered, IDLE_LIMIT, Relay};
use super::capture::{Capture, Captures, EPISODE_HEADER, Ending, Fallback};
use super::route::{self, Choice, Offer};
use super::sites::Sites;
use crate::config::{Destination, Destinations, Upstream};
use crate::model::{CheckpointId, Route};
use crate::telemetry::Dropped;
use crate::wire::{self, Protocol};

const CALL_HEADER: &str = "x-outrigger-call";
const CONNECT_LIMIT: Duration = Duration::from_secs(10);
/// Below the 5 seconds after which uvicorn, and so vLLM, closes an idle connection under a call that reuses it.
const POOL_IDLE_LIMIT: Duration = Duration::from_secs(4);
/// For reading an error that the agent will not see.
const ERROR_BYTES: usize = 64 << 10;
const ERROR_PATIENCE: Duration = Duration::from_secs(1);
const HOP_HEADERS: [&str; 6] =
    ["connection", "keep-alive", "proxy-connection", "te", "transfer-encoding", "upgrade"];

type UpstreamClient = Client<HttpsConnector<HttpConnector>, AnyBody>;

/// A checkpoint's reply, or why it gave none.
type Answer = Result<Response<Incoming>, Fallback>;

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
    client: UpstreamClient,
    /// HTTP/2 cannot carry an upgrade.
    http1_client: UpstreamClient,
    routing: Arc<ArcSwap<Vec<Route>>>,
    replicas: Arc<Replicas>,
    captures: Captures,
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
        let mut tcp = HttpConnector::new();
        tcp.enforce_http(false);
        tcp.set_nodelay(true);
        tcp.set_connect_timeout(Some(CONNECT_LIMIT));
        let tls = || HttpsConnectorBuilder::new().with_tls_config(tls.clone()).https_or_http().enable_http1();
        let mut clients = Client::builder(TokioExecutor::new());
        clients.timer(TokioTimer::new()).pool_timer(TokioTimer::new()).pool_idle_timeout(POOL_IDLE_LIMIT);
        let client = clients.build(tls().enable_http2().wrap_connector(tcp.clone()));
        let http1_client = clients.build(tls().wrap_connector(tcp));
        Self { destinations, sites, client, http1_client, routing, replicas, captures }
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
        let protocol = Protocol::of_path(head.uri.path()).filter(|_| head.method == Method::POST);
        let is_json = || {
            head.headers
                .get(CONTENT_TYPE)
                .is_some_and(|kind| kind.as_bytes().starts_with(b"application/json"))
        };
        let reads_model = self.destinations.reads_model();
        if protocol.is_none() && !(reads_model && is_json()) {
            return self.pass(&head, None, body::boxed(body)).await;
        }
        let request = match body::buffer(body).await? {
            Buffered::Whole(bytes) => bytes,
            Buffered::TooLarge(body) => {
                protocol.inspect(|_| self.captures.metrics.dropped(Dropped::TooLarge));
                // Without the model, the call could go to another vendor than the one it is meant for.
                if self.destinations.needs_model(head.uri.path()) {
                    return Err(
                        "the request is too large to be routed by its model; use a path prefix".into()
                    );
                }
                return self.pass(&head, None, body).await;
            }
        };
        let routing = self.routing.load_full();
        let is_routed = routing.iter().any(|route| route.in_service().next().is_some());
        let model = (reads_model || is_routed).then(|| wire::model_name(&request)).flatten();
        let name = model.as_ref().map(|(name, _)| name.as_str());
        let Some(protocol) = protocol else { return self.pass(&head, name, body::whole(request)).await };

        let destination = self.destination(&head, name)?;
        let base = name.or_else(|| wire::deployment(destination.path));
        let route = base.and_then(|name| route::route_of(&routing, &destination, name));
        let call = route::Call { destination: &destination, protocol, head: &head, body: &request };
        let Choice { offers, arm, place, has_stepped_aside } =
            route.map(|route| route::choose(route, &call, &self.captures.affinity)).unwrap_or_default();
        let mut capture = self.captures.begin(protocol, &destination, &head, request.clone());
        capture.set_arm(arm, place);
        if has_stepped_aside {
            self.captures.metrics.prompts_aside.inc();
        }
        let id = capture.id().map(|id| HeaderValue::from_str(id.as_ref())).transpose()?;
        let mut response = match self
            .send_routed(&destination, &head, request, model.as_ref(), offers, &mut capture)
            .await
        {
            Ok(response) => {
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

    async fn pass(
        &self,
        head: &Parts,
        model: Option<&str>,
        body: AnyBody,
    ) -> Result<Response<AnyBody>, BoxError> {
        let request = outgoing(&self.destination(head, model)?, head, body)?;
        Ok(relay(send(&self.client, request).await?, None))
    }

    /// Asks for each checkpoint in turn, by changing the bytes of the model's name or the messages. If the
    /// upstream lacks them or fails on them, sends the call as the agent wrote it.
    async fn send_routed(
        &self,
        destination: &Destination<'_>,
        head: &Parts,
        request: Bytes,
        model: Option<&(String, Range<usize>)>,
        offers: Vec<Offer<'_>>,
        capture: &mut Capture,
    ) -> Result<Response<Incoming>, BoxError> {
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
                Ok(response) => return Ok(response),
                Err(fallback) => capture.fall_back(fallback),
            }
        }
        send(&self.client, outgoing(destination, head, body::whole(request))?).await
    }

    async fn ask(&self, server: &Upstream, call: &Rerouted<'_>) -> Result<Answer, BoxError> {
        let mut request =
            outgoing_to(server.url(call.destination.path), call.head, body::whole(call.body.clone()))?;
        request.headers_mut().remove(CONTENT_LENGTH);
        let response = send(&self.client, request).await?;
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

    /// Joins the two connections, if the upstream agrees to switch protocols.
    async fn upgrade(&self, mut request: Request<Incoming>) -> Result<Response<AnyBody>, BoxError> {
        let agent = hyper::upgrade::on(&mut request);
        let (head, body) = request.into_parts();
        let query = url::form_urlencoded::parse(head.uri.query().unwrap_or_default().as_bytes());
        let model = query.into_owned().find(|(name, _)| name == "model").map(|(_, model)| model);
        let mut outgoing = outgoing(&self.destination(&head, model.as_deref())?, &head, body::boxed(body))?;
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

    fn destination<'a>(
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

/// SGLang answers 400 for an adapter that it lacks, and names it.
async fn why_refused(response: Response<Incoming>, checkpoint: &CheckpointId) -> Fallback {
    let body =
        tokio::time::timeout(ERROR_PATIENCE, Limited::new(response.into_body(), ERROR_BYTES).collect()).await;
    let body = body.ok().and_then(Result::ok).map(|body| body.to_bytes()).unwrap_or_default();
    match memchr::memmem::find(&body, checkpoint.as_ref().as_bytes()) {
        Some(_) => Fallback::AdapterGone,
        None => Fallback::AdapterFailed,
    }
}

fn outgoing(destination: &Destination, head: &Parts, body: AnyBody) -> Result<Request<AnyBody>, BoxError> {
    outgoing_to(destination.server.url.url(destination.path), head, body)
}

fn outgoing_to(url: String, head: &Parts, body: AnyBody) -> Result<Request<AnyBody>, BoxError> {
    let mut request = Request::builder().method(&head.method).uri(url).body(body)?;
    *request.headers_mut() = head.headers.clone();
    request.headers_mut().remove(HOST);
    remove_hop_headers(request.headers_mut());
    Ok(request)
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
