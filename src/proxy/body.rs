//! Bodies that pass through unchanged while a copy is kept.

use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use bytes::Bytes;
use futures_util::{StreamExt, stream};
use http_body::{Body, Frame, SizeHint};
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, BodyStream, Full, StreamBody};
use hyper::body::Incoming;
use tokio::time::{Instant, Sleep};

use super::capture::{Capture, Ending};
use super::pool::Lease;
use crate::wire::MAX_BODY_BYTES;

/// How long a peer may be silent. It is longer than the official SDKs wait, so theirs is the limit that agents meet.
pub const IDLE_LIMIT: Duration = Duration::from_mins(15);

pub type BoxError = Box<dyn std::error::Error + Send + Sync>;
pub type AnyBody = UnsyncBoxBody<Bytes, BoxError>;

pub fn boxed(body: impl Body<Data = Bytes, Error: Into<BoxError>> + Send + 'static) -> AnyBody {
    body.map_err(Into::into).boxed_unsync()
}

pub fn whole(bytes: impl Into<Bytes>) -> AnyBody {
    boxed(Full::new(bytes.into()))
}

pub enum Buffered {
    Whole(Bytes),
    /// Still to be forwarded, from its first byte.
    TooLarge(AnyBody),
}

pub async fn buffer(mut body: Incoming) -> Result<Buffered, BoxError> {
    // A length that a request only claims must not reserve much.
    let mut start = Vec::with_capacity(body.size_hint().lower().min(1 << 20) as usize);
    while let Some(frame) = tokio::time::timeout(IDLE_LIMIT, body.frame()).await? {
        start.extend_from_slice(&frame?.into_data().unwrap_or_default());
        if start.len() > MAX_BODY_BYTES {
            let frames = stream::iter([Ok(Frame::data(start.into()))]).chain(BodyStream::new(body));
            return Ok(Buffered::TooLarge(boxed(StreamBody::new(frames))));
        }
    }
    Ok(Buffered::Whole(start.into_boxed_slice().into()))
}

/// The upstream's reply. If it breaks or falls silent, the agent sees a break and never a clean end.
pub struct Relay<B> {
    upstream: B,
    capture: Option<Capture>,
    lease: Option<Lease>,
    /// Set from when it is first waited for, which a short reply never is.
    silence: Option<Pin<Box<Sleep>>>,
    /// Held back for one poll, since hyper drops what it has not flushed when a body fails.
    failure: Option<BoxError>,
}

impl<B: Body> Relay<B> {
    pub fn new(upstream: B, capture: Option<Capture>, lease: Option<Lease>) -> Self {
        let mut relay = Self { upstream, capture, lease, silence: None, failure: None };
        relay.end_if_whole();
        relay
    }

    /// hyper does not poll past the last byte of a body whose length it knows.
    fn end_if_whole(&mut self) {
        if self.upstream.is_end_stream() {
            self.end(Ending::Whole);
        }
    }

    fn end(&mut self, ending: Ending) {
        if let Some(capture) = self.capture.take() {
            capture.end(ending);
        }
        self.lease.take().filter(|_| ending == Ending::Whole).into_iter().for_each(Lease::give_back);
    }
}

impl<B: Body<Data = Bytes, Error: Into<BoxError>> + Unpin> Body for Relay<B> {
    type Data = Bytes;
    type Error = BoxError;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context,
    ) -> Poll<Option<Result<Frame<Bytes>, BoxError>>> {
        if let Some(failure) = self.failure.take() {
            return Poll::Ready(Some(Err(failure)));
        }
        let failure = match Pin::new(&mut self.upstream).poll_frame(context) {
            Poll::Ready(Some(Ok(frame))) => {
                if let (Some(capture), Some(bytes)) = (&mut self.capture, frame.data_ref()) {
                    capture.extend_reply(bytes);
                }
                self.silence
                    .iter_mut()
                    .for_each(|silence| silence.as_mut().reset(Instant::now() + IDLE_LIMIT));
                self.end_if_whole();
                return Poll::Ready(Some(Ok(frame)));
            }
            Poll::Ready(None) => {
                self.end(Ending::Whole);
                return Poll::Ready(None);
            }
            Poll::Ready(Some(Err(error))) => error.into(),
            Poll::Pending => {
                let silence = self.silence.get_or_insert_with(|| Box::pin(tokio::time::sleep(IDLE_LIMIT)));
                std::task::ready!(silence.as_mut().poll(context));
                "the upstream fell silent".into()
            }
        };
        self.end(Ending::UpstreamBroke);
        self.failure = Some(failure);
        context.waker().wake_by_ref();
        Poll::Pending
    }

    fn is_end_stream(&self) -> bool {
        self.failure.is_none() && self.upstream.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.upstream.size_hint()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn only_silence_ends_a_slow_stream() {
        let slow = stream::iter(0..3).then(|_| async {
            tokio::time::sleep(IDLE_LIMIT * 9 / 10).await;
            Ok::<_, BoxError>(Frame::data(Bytes::from("piece")))
        });
        let mut relay = Relay::new(boxed(StreamBody::new(slow.chain(stream::pending()))), None, None);
        for _ in 0..3 {
            assert!(relay.frame().await.unwrap().is_ok());
        }
        assert_eq!(relay.frame().await.unwrap().unwrap_err().to_string(), "the upstream fell silent");
    }
}
