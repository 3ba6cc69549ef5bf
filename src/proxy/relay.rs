//! A reply that passes through unchanged while a copy is kept.

use std::pin::Pin;
use std::task::{Context, Poll};

use bytes::Bytes;
use http_body::{Body, Frame, SizeHint};
use tokio::time::{Instant, Sleep};

use super::body::{BoxError, IDLE_LIMIT};
use super::capture::{Capture, Ending};
use super::pool::Lease;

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
    use futures_util::{StreamExt, stream};
    use http_body_util::{BodyExt, StreamBody};

    use super::*;
    use crate::proxy::body::boxed;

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
