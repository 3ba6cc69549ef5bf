//! Copies of calls, on their way to the recorder.

use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use bytes::Bytes;
use http::header::CONTENT_ENCODING;
use http::request::Parts;
use http::{HeaderMap, HeaderValue, Method, StatusCode};

use super::affinity::{Affinity, Assignment, Place};
use crate::config::{Destination, Server};
use crate::model::{Api, Arm, CallId, CheckpointId, Id, Time};
use crate::telemetry::{Dropped, Metrics};
use crate::wire::{self, Dialect, MAX_BODY_BYTES, Reply, Request};

pub(super) const EPISODE_HEADER: &str = "x-outrigger-episode";
const QUEUE_BYTES: i64 = 128 << 20;
/// What a queued call costs besides its bodies.
const OVERHEAD_BYTES: usize = 1024;
/// A reply that has streamed this long will go on for a while, and its request is most of what it holds.
const PACK_AFTER: Duration = Duration::from_millis(50);
/// Compressing a larger request would hold up the other calls on this thread.
const PACK_BYTES: usize = 256 << 10;
/// Reading a larger reply would, too.
const READ_BYTES: usize = 1 << 20;
const CREDENTIAL_PARAMETERS: [&str; 4] = ["key", "api_key", "api-key", "access_token"];
/// A shorter key is a placeholder such as `EMPTY`, and masking it would spoil ordinary text.
const CREDENTIAL_BYTES: usize = 12;

/// A call's bodies, unparsed, and the few headers that the recorder reads.
pub struct CapturedCall {
    pub id: CallId,
    pub at: Time,
    pub dialect: Dialect,
    /// Whether it only fetches a response that was asked for earlier.
    pub is_poll: bool,
    pub api: Api,
    pub model_in_path: Option<String>,
    pub agent: Arc<str>,
    pub upstream: Arc<Server>,
    pub checkpoint: Option<CheckpointId>,
    pub arm: Option<Arm>,
    /// Why its first choice of checkpoint did not answer.
    pub fallback: Option<Fallback>,
    pub episode_label: Option<String>,
    pub parent_call: Option<String>,
    pub trace_parent: Option<String>,
    /// Those that may name its user or its session.
    pub client_headers: Vec<(String, String)>,
    /// The caller's keys, only so that they can be masked where a body repeats them.
    pub credentials: Vec<String>,
    pub request: Bytes,
    pub request_encoding: Option<String>,
    /// None if the upstream never answered.
    pub status: Option<StatusCode>,
    pub reply: Vec<u8>,
    pub reply_encoding: Option<String>,
    pub first_byte_after: Option<Duration>,
    pub duration: Duration,
    pub ending: Ending,
    /// None if the proxy has told it of this call already.
    pub affinity: Option<Arc<Affinity>>,
}

impl CapturedCall {
    /// Notes who answered, for a canary or a promotion that comes before its conversation ends.
    pub fn remember(&self, request: &Request, reply: &Reply) {
        if let Some(affinity) = &self.affinity {
            self.tell(affinity, Place::of(&self.agent, self.episode_label.as_deref(), request), reply);
        }
    }

    /// The next call may come before the recorder has read this one.
    fn remember_now(&mut self, place: Place) {
        let body = Some(&self.reply).filter(|reply| reply.len() <= READ_BYTES);
        let body = body.and_then(|reply| wire::decode(reply, self.reply_encoding.as_deref()).ok());
        if let Some(body) = body.filter(|body| body.len() <= READ_BYTES)
            && let Some(affinity) = self.affinity.take()
        {
            self.tell(&affinity, place, &Reply::parse(self.dialect, &body));
        }
    }

    fn tell(&self, affinity: &Affinity, place: Place, reply: &Reply) {
        let assignment = Assignment { checkpoint: self.checkpoint.clone(), arm: self.arm.clone() };
        affinity.remember(place, reply, self.dialect.continues_by_id(), &assignment);
    }

    fn pack_request(&mut self) {
        if self.request_encoding.is_none()
            && self.request.len() <= PACK_BYTES
            && let Ok(packed) = zstd::bulk::compress(&self.request, 1)
        {
            self.request = Bytes::copy_from_slice(&packed);
            self.request_encoding = Some("zstd".into());
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Ending {
    Whole,
    UpstreamBroke,
    AgentLeft,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fallback {
    AdapterGone,
    AdapterFailed,
}

/// Holds the call's room in the queue until it is dropped.
pub struct Queued {
    pub call: Box<CapturedCall>,
    bytes: i64,
    metrics: Arc<Metrics>,
}

impl Drop for Queued {
    fn drop(&mut self) {
        self.metrics.queue_bytes.sub(self.bytes);
    }
}

/// The sending end of a queue that is bounded in bytes. It never waits: what does not fit is counted and dropped.
#[derive(Clone)]
pub struct Captures {
    sender: mpsc::Sender<Queued>,
    pub(super) metrics: Arc<Metrics>,
    pub(super) affinity: Arc<Affinity>,
}

pub fn queue(metrics: Arc<Metrics>) -> (Captures, mpsc::Receiver<Queued>) {
    let (sender, receiver) = mpsc::channel();
    (Captures { sender, metrics, affinity: Arc::default() }, receiver)
}

impl Captures {
    pub(super) fn begin(
        &self,
        dialect: Dialect,
        destination: &Destination,
        head: &Parts,
        request: Bytes,
    ) -> Capture {
        // Most requests have few headers, and going through those is quicker than hashing each name.
        let header =
            |name: &str| head.headers.iter().find(|(own, _)| own.as_str() == name).map(|(_, value)| value);
        let call = CapturedCall {
            id: CallId::fresh(),
            at: chrono::Utc::now(),
            dialect,
            is_poll: request.is_empty() && head.method == Method::GET,
            api: Api::of_dialect(dialect, destination.path, |name| header(name)?.to_str().ok()),
            model_in_path: wire::model_in_path(destination.path),
            agent: destination.agent.clone(),
            upstream: destination.server.clone(),
            checkpoint: None,
            arm: None,
            fallback: None,
            episode_label: text(header(EPISODE_HEADER)),
            parent_call: text(header("x-outrigger-parent")),
            trace_parent: text(header("traceparent")),
            client_headers: client_headers(head),
            credentials: credentials(head),
            request,
            request_encoding: text(head.headers.get(CONTENT_ENCODING)),
            status: None,
            reply: Vec::new(),
            reply_encoding: None,
            first_byte_after: None,
            duration: Duration::ZERO,
            ending: Ending::AgentLeft,
            affinity: Some(self.affinity.clone()),
        };
        self.metrics.calls_in_flight.inc();
        Capture { call: Some(Box::new(call)), place: None, started: Instant::now(), queue: self.clone() }
    }

    fn send(&self, call: Box<CapturedCall>) {
        let bytes = (call.request.len() + call.reply.capacity() + OVERHEAD_BYTES) as i64;
        self.metrics.queue_bytes.add(bytes);
        let queued = Queued { call, bytes, metrics: self.metrics.clone() };
        if self.metrics.queue_bytes.get() > QUEUE_BYTES {
            self.metrics.dropped(Dropped::QueueFull);
        } else if self.sender.send(queued).is_err() {
            self.metrics.dropped(Dropped::Store);
        }
    }
}

/// A call in flight. Dropping it queues what has come, however the call ended.
pub(super) struct Capture {
    /// None once the reply is too large to record.
    call: Option<Box<CapturedCall>>,
    place: Option<Place>,
    started: Instant,
    queue: Captures,
}

impl Capture {
    pub fn id(&self) -> Option<&CallId> {
        self.call.as_ref().map(|call| &call.id)
    }

    pub fn route_to(&mut self, checkpoint: &CheckpointId) {
        if let Some(call) = &mut self.call {
            call.checkpoint = Some(checkpoint.clone());
        }
    }

    pub fn set_arm(&mut self, arm: Option<Arm>, place: Option<Place>) {
        self.place = place;
        if let Some(call) = &mut self.call {
            call.arm = arm;
        }
    }

    pub fn fall_back(&mut self, fallback: Fallback) {
        self.queue.metrics.checkpoint_fallbacks.inc();
        if let Some(call) = &mut self.call {
            call.checkpoint = None;
            call.fallback.get_or_insert(fallback);
        }
    }

    pub fn begin_reply(&mut self, status: StatusCode, headers: &HeaderMap) {
        if let Some(call) = &mut self.call {
            call.status = Some(status);
            call.reply_encoding = text(headers.get(CONTENT_ENCODING));
        }
    }

    pub fn extend_reply(&mut self, bytes: &[u8]) {
        self.call.take_if(|call| call.reply.len() + bytes.len() > MAX_BODY_BYTES);
        if let Some(call) = &mut self.call {
            let elapsed = self.started.elapsed();
            if elapsed - *call.first_byte_after.get_or_insert(elapsed) >= PACK_AFTER {
                call.pack_request();
            }
            call.reply.extend_from_slice(bytes);
        }
    }

    pub fn end(mut self, ending: Ending) {
        if let Some(call) = &mut self.call {
            call.ending = ending;
        }
    }
}

impl Drop for Capture {
    fn drop(&mut self) {
        self.queue.metrics.calls_in_flight.dec();
        let Some(mut call) = self.call.take() else { return self.queue.metrics.dropped(Dropped::TooLarge) };
        call.duration = self.started.elapsed();
        self.place.inspect(|place| call.remember_now(*place));
        self.queue.send(call);
    }
}

pub(super) fn client_headers(head: &Parts) -> Vec<(String, String)> {
    let names = head.headers.keys().map(|name| name.as_str()).filter(|name| wire::is_client_header(name));
    names.filter_map(|name| Some((name.into(), text(head.headers.get(name))?))).collect()
}

fn credentials(head: &Parts) -> Vec<String> {
    let in_headers = head.headers.iter().filter(|(name, _)| wire::KEY_HEADERS.contains(&name.as_str()));
    let in_headers =
        in_headers.filter_map(|(_, value)| value.to_str().ok()?.rsplit(' ').next().map(String::from));
    let query = url::form_urlencoded::parse(head.uri.query().unwrap_or_default().as_bytes());
    let in_query =
        query.filter(|(name, _)| CREDENTIAL_PARAMETERS.contains(&name.as_ref())).map(|(_, key)| key.into());
    in_headers.chain(in_query).filter(|key| key.len() >= CREDENTIAL_BYTES).collect()
}

fn text(header: Option<&HeaderValue>) -> Option<String> {
    header.filter(|value| !value.is_empty()).map(|value| String::from_utf8_lossy(value.as_bytes()).into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_full_queue_drops_and_counts_until_there_is_room() {
        let metrics = Arc::<Metrics>::default();
        let (captures, receiver) = queue(metrics.clone());
        let request = Bytes::from(vec![0; QUEUE_BYTES as usize / 3]);
        let server = Arc::new(Server {
            name: None,
            url: "http://upstream".parse().unwrap(),
            adapters: crate::config::AdapterProtocol::Vllm,
            has_replicas: false,
        });
        let destination = Destination { agent: &"agent".into(), server: &server, path: "/" };
        let (head, ()) = http::Request::new(()).into_parts();
        let call = || drop(captures.begin(wire::Protocol::Chat.into(), &destination, &head, request.clone()));
        (0..5).for_each(|_| call());
        assert_eq!(receiver.try_iter().count(), 2);
        call();
        assert_eq!(receiver.try_iter().count(), 1);
        assert!(metrics.render().contains("outrigger_calls_dropped_total{reason=\"queue_full\"} 3\n"));
    }
}
