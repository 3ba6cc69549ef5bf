//! rmcp's HTTP client, wrapped. Its errors lose the URL and the body before rmcp can log them, and the
//! session's id, which rmcp keeps to itself, is noted.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use http::{HeaderName, HeaderValue, Method, StatusCode};
use rmcp::model::ClientJsonRpcMessage;
use rmcp::transport::common::client_side_sse::BoxedSseResponse;
use rmcp::transport::common::http_header::HEADER_SESSION_ID;
use rmcp::transport::streamable_http_client::{
    StreamableHttpClient, StreamableHttpClientTransportConfig, StreamableHttpError,
    StreamableHttpPostResponse, StreamableHttpResponseLimits,
};
use rmcp::transport::{DynamicTransportError, StreamableHttpClientTransport};

use crate::world::connection::{Connection, MOST_REPLY_BYTES, ReplyFault};

type Headers = HashMap<HeaderName, HeaderValue>;
type HttpResult<T> = Result<T, StreamableHttpError<HttpFault>>;

#[derive(Clone)]
pub struct HttpClient {
    inner: reqwest::Client,
    session_id: Arc<OnceLock<String>>,
}

#[derive(Debug, thiserror::Error)]
pub enum HttpFault {
    #[error(transparent)]
    Reply(#[from] ReplyFault),
    #[error("{0:#}")]
    Network(anyhow::Error),
    #[error("it gave no MCP response; check its url and protocol")]
    NotMcp,
}

/// For a session that this process does not hold. A server may refuse this, and the protocol allows it to.
pub async fn delete_session(connection: &Connection<'_>, id: &str) {
    if !id.is_empty() {
        let _ = connection.request(Method::DELETE).header(HEADER_SESSION_ID, id).send().await;
    }
}

impl HttpClient {
    pub fn new(connection: &Connection<'_>) -> Self {
        Self { inner: connection.client.clone(), session_id: Arc::default() }
    }

    pub fn transport(&self, connection: &Connection<'_>) -> StreamableHttpClientTransport<Self> {
        let mut config = StreamableHttpClientTransportConfig::with_uri(connection.sandbox.url.as_str())
            // rmcp would go on in a new session that has seen none of the earlier calls.
            .reinit_on_expired_session(false);
        config.auth_header = connection.api_key.clone();
        StreamableHttpClientTransport::with_client(self.clone(), config)
    }

    /// Empty if the server has given none.
    pub fn session_id(&self) -> String {
        self.session_id.get().cloned().unwrap_or_default()
    }
}

impl StreamableHttpClient for HttpClient {
    type Error = HttpFault;

    async fn post_message(
        &self,
        uri: Arc<str>,
        message: ClientJsonRpcMessage,
        session: Option<Arc<str>>,
        key: Option<String>,
        headers: Headers,
    ) -> HttpResult<StreamableHttpPostResponse> {
        let mut limits = StreamableHttpResponseLimits::default();
        limits.max_json_response_size = MOST_REPLY_BYTES;
        limits.max_sse_event_size = MOST_REPLY_BYTES;
        let posting =
            self.inner.post_message_with_response_limits(uri, message, session, key, headers, limits);
        let response = posting.await.map_err(without_quotes)?;
        if let StreamableHttpPostResponse::Json(_, Some(id)) | StreamableHttpPostResponse::Sse(_, Some(id)) =
            &response
        {
            self.session_id.get_or_init(|| id.clone());
        }
        Ok(response)
    }

    /// Only to resume a reply. We have no use for what a server says unasked.
    async fn get_stream(
        &self,
        uri: Arc<str>,
        session: Option<Arc<str>>,
        last_event: Option<String>,
        key: Option<String>,
        headers: Headers,
    ) -> HttpResult<BoxedSseResponse> {
        if last_event.is_none() {
            return Err(StreamableHttpError::ServerDoesNotSupportSse);
        }
        let stream = self.inner.get_stream_with_max_sse_event_size(
            uri,
            session,
            last_event,
            key,
            headers,
            MOST_REPLY_BYTES,
        );
        stream.await.map_err(|error| match error {
            // At these two, rmcp stops trying.
            StreamableHttpError::SessionExpired => StreamableHttpError::SessionExpired,
            StreamableHttpError::ServerDoesNotSupportSse => StreamableHttpError::ServerDoesNotSupportSse,
            error => without_quotes(error),
        })
    }

    async fn delete_session(
        &self,
        uri: Arc<str>,
        session: Arc<str>,
        key: Option<String>,
        headers: Headers,
    ) -> HttpResult<()> {
        self.inner.delete_session(uri, session, key, headers).await.map_err(without_quotes)
    }
}

impl HttpFault {
    pub fn within(error: &DynamicTransportError) -> Option<&Self> {
        match error.error.downcast_ref()? {
            StreamableHttpError::Client(fault) => Some(fault),
            _ => None,
        }
    }

    /// Whether the server found fault with the request itself, and not with its key or its time.
    pub fn is_bad_request(&self) -> bool {
        let Self::Reply(ReplyFault::Status(status)) = self else { return false };
        status.is_client_error() && ![401, 403, 408, 429].contains(&status.as_u16())
    }
}

fn without_quotes(error: StreamableHttpError<reqwest::Error>) -> StreamableHttpError<HttpFault> {
    let fault = match error {
        StreamableHttpError::Client(error) => HttpFault::Network(error.without_url().into()),
        StreamableHttpError::ResponseBodyTooLarge { .. } => ReplyFault::TooLarge.into(),
        error => status_of(&error).map_or(HttpFault::NotMcp, |status| ReplyFault::Status(status).into()),
    };
    StreamableHttpError::Client(fault)
}

fn status_of(error: &StreamableHttpError<reqwest::Error>) -> Option<StatusCode> {
    match error {
        StreamableHttpError::HttpStatus(error) => StatusCode::from_u16(error.status).ok(),
        StreamableHttpError::AuthRequired(_) => Some(StatusCode::UNAUTHORIZED),
        StreamableHttpError::InsufficientScope(_) => Some(StatusCode::FORBIDDEN),
        StreamableHttpError::SessionExpired => Some(StatusCode::NOT_FOUND),
        // rmcp gives any other status only in words, as "HTTP 400 Bad Request: the body".
        StreamableHttpError::UnexpectedServerResponse(text) => {
            text.strip_prefix("HTTP ")?.get(..3)?.parse().ok()
        }
        _ => None,
    }
}
