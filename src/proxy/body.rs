//! Bodies of any kind, and reading a request's whole.

use std::time::Duration;

use bytes::Bytes;
use futures_util::{StreamExt, stream};
use http_body::{Body, Frame};
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, BodyStream, Full, StreamBody};
use hyper::body::Incoming;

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
