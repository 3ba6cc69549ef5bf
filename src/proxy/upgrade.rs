//! A request to switch protocols, such as to a WebSocket.

use std::sync::Arc;

use http::header::{CONNECTION, SEC_WEBSOCKET_EXTENSIONS, UPGRADE};
use http::{HeaderValue, Request, Response, StatusCode};
use hyper::body::Incoming;
use hyper_util::rt::TokioIo;

use super::body::{self, AnyBody, BoxError, IDLE_LIMIT};
use super::forward::{Forwarder, Replying, outgoing, relay};
use super::websocket;
use crate::config::Destination;
use crate::telemetry::Dropped;
use crate::wire::{self, Dialect, Protocol, Unrecorded};

const REALTIME_PATHS: [&str; 2] = ["/realtime", "BidiGenerateContent"];

impl Forwarder {
    /// Joins the two connections, if the upstream agrees.
    pub(super) async fn upgrade(
        self: Arc<Self>,
        mut request: Request<Incoming>,
    ) -> Result<Response<AnyBody>, BoxError> {
        let agent = hyper::upgrade::on(&mut request);
        let (head, body) = request.into_parts();
        let query = url::form_urlencoded::parse(head.uri.query().unwrap_or_default().as_bytes());
        let model = query.into_owned().find(|(name, _)| name == "model").map(|(_, model)| model);
        let path = head.uri.path();
        let has_calls = Protocol::of_path(path) == Some(Protocol::Responses);
        let destination = self.destination(&head, model.as_deref())?;
        let server = destination.server.clone();
        let mut outgoing = outgoing(&destination, &head, body::boxed(body))?;
        outgoing.headers_mut().insert(CONNECTION, HeaderValue::from_static("upgrade"));
        outgoing.headers_mut().insert(UPGRADE, head.headers[UPGRADE].clone());
        if has_calls {
            // Compressed messages could not be read on their way.
            outgoing.headers_mut().remove(SEC_WEBSOCKET_EXTENSIONS);
        }
        let mut response = tokio::time::timeout(IDLE_LIMIT, self.http1_client.request(outgoing)).await??;
        if response.status() != StatusCode::SWITCHING_PROTOCOLS {
            return Ok(relay(response.map(|body| Replying { body, lease: None }), None));
        }
        if REALTIME_PATHS.iter().any(|realtime| path.contains(realtime)) {
            self.captures.metrics.dropped(Unrecorded::Realtime.into());
        }
        let upstream = hyper::upgrade::on(&mut response);
        tokio::spawn(async move {
            let Ok((agent, upstream)) = tokio::try_join!(agent, upstream) else { return };
            let [mut agent, mut upstream] = [agent, upstream].map(TokioIo::new);
            if !has_calls {
                return drop(tokio::io::copy_bidirectional(&mut agent, &mut upstream).await);
            }
            let begin = |request: bytes::Bytes| {
                let model = wire::model_name(&request).map(|(name, _)| name);
                let by_model = self.destination(&head, model.as_deref()).ok()?;
                let destination = Destination { server: &server, ..by_model };
                Some(self.captures.begin(Dialect::ResponsesOverWebSocket, &destination, &head, request))
            };
            if !websocket::relay(agent, upstream, begin).await {
                self.captures.metrics.dropped(Dropped::Unreadable);
            }
        });
        Ok(response.map(body::boxed))
    }
}
