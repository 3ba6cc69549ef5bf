//! Copies of calls, on their way to the recorder.

use std::sync::{Arc, mpsc};

use bytes::Bytes;
use http::header::CONTENT_ENCODING;
use http::{HeaderMap, StatusCode};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::model::{CallId, CheckpointId, Id, Time};
use crate::telemetry::Metrics;
use crate::wire::MAX_BODY_BYTES;

const EPISODE_HEADER: &str = "x-outrigger-episode";
const QUEUE_BYTES: usize = 256 << 20;
/// What a queued call costs besides its bodies.
const OVERHEAD_BYTES: usize = 1024;

/// A call's bodies, unparsed. It has no field that could hold a credential header or a query.
#[derive(Clone, Debug)]
pub struct CapturedCall {
    pub id: CallId,
    pub at: Time,
    pub episode_label: Option<String>,
    pub checkpoint: Option<CheckpointId>,
    pub request: Bytes,
    pub request_encoding: Option<String>,
    /// None if the upstream never answered.
    pub status: Option<StatusCode>,
    pub reply: Vec<u8>,
    pub reply_encoding: Option<String>,
    pub ending: Ending,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Ending {
    Whole,
    UpstreamBroke,
    AgentLeft,
}

/// Holds the call's room in the queue until it is dropped.
pub struct Queued {
    pub call: CapturedCall,
    _room: OwnedSemaphorePermit,
}

/// The sending end of a queue that is bounded in bytes. It never waits: what does not fit is counted and dropped.
#[derive(Clone)]
pub struct Captures {
    sender: mpsc::Sender<Queued>,
    room: Arc<Semaphore>,
    pub(super) metrics: Arc<Metrics>,
}

pub fn queue(metrics: Arc<Metrics>) -> (Captures, mpsc::Receiver<Queued>) {
    let (sender, receiver) = mpsc::channel();
    (Captures { sender, room: Arc::new(Semaphore::new(QUEUE_BYTES)), metrics }, receiver)
}

impl Captures {
    pub(super) fn begin(&self, headers: &HeaderMap, request: Bytes) -> Capture {
        let call = CapturedCall {
            id: CallId::fresh(),
            at: chrono::Utc::now(),
            episode_label: text(headers, EPISODE_HEADER),
            checkpoint: None,
            request,
            request_encoding: text(headers, CONTENT_ENCODING.as_str()),
            status: None,
            reply: Vec::new(),
            reply_encoding: None,
            ending: Ending::AgentLeft,
        };
        Capture { call, too_large: false, queue: self.clone() }
    }

    fn send(&self, call: CapturedCall) -> Option<()> {
        let bytes = call.request.len() + call.reply.capacity() + OVERHEAD_BYTES;
        let room = self.room.clone().try_acquire_many_owned(bytes.try_into().ok()?).ok()?;
        self.sender.send(Queued { call, _room: room }).ok()
    }
}

/// A call in flight. Dropping it queues what has come, however the call ended.
pub(super) struct Capture {
    pub call: CapturedCall,
    too_large: bool,
    queue: Captures,
}

impl Capture {
    pub fn begin_reply(&mut self, status: StatusCode, headers: &HeaderMap) {
        self.call.status = Some(status);
        self.call.reply_encoding = text(headers, CONTENT_ENCODING.as_str());
    }

    pub fn extend_reply(&mut self, bytes: &[u8]) {
        self.too_large |= self.call.reply.len() + bytes.len() > MAX_BODY_BYTES;
        if self.too_large {
            self.call.reply = Vec::new();
        } else {
            self.call.reply.extend_from_slice(bytes);
        }
    }

    pub fn end(mut self, ending: Ending) {
        self.call.ending = ending;
    }
}

impl Drop for Capture {
    fn drop(&mut self) {
        let reply = std::mem::take(&mut self.call.reply);
        if self.too_large || self.queue.send(CapturedCall { reply, ..self.call.clone() }).is_none() {
            self.queue.metrics.calls_dropped.increment();
        }
    }
}

fn text(headers: &HeaderMap, name: &str) -> Option<String> {
    headers
        .get(name)
        .filter(|value| !value.is_empty())
        .map(|value| String::from_utf8_lossy(value.as_bytes()).into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_full_queue_drops_and_counts_until_there_is_room() {
        let metrics = Arc::<Metrics>::default();
        let (captures, receiver) = queue(metrics.clone());
        let request = Bytes::from(vec![0; QUEUE_BYTES / 3]);
        let call = || drop(captures.begin(&HeaderMap::new(), request.clone()));
        (0..5).for_each(|_| call());
        assert_eq!(receiver.try_iter().count(), 2);
        call();
        assert_eq!(receiver.try_iter().count(), 1);
        assert!(metrics.render().contains("outrigger_calls_dropped_total 3\n"));
    }
}
