//! One session with an MCP server. Dropping it ends it too, in the background.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Context, anyhow};
use rmcp::model::{
    CallToolRequestParams, CallToolResult, ClientCapabilities, ClientConfig, ErrorCode, Implementation,
    ProtocolVersion,
};
use rmcp::service::{ClientInitializeError, ClientLifecycleMode, ClientServiceExt, RunningService};
use rmcp::{RoleClient, ServiceError};
use serde_json::{Map, Value, json};
use tokio::time::timeout;

use super::http::{HttpClient, HttpFault};
use crate::model::{Message, ToolCall, text_of};
use crate::plugin::read_only_hint;
use crate::world::connection::{Connection, MOST_REPLY_BYTES};

const MOST_PAGES_OF_TOOLS: usize = 32;
const TOO_SLOW: &str = "it gave no answer within rollouts.timeout";

pub struct Session {
    /// Empty if the server keeps no sessions.
    pub id: String,
    pub read_only_hints: BTreeMap<String, bool>,
    service: RunningService<RoleClient, ClientConfig>,
    timeout: Duration,
}

impl Session {
    /// Asks for a revision with `initialize` first. 2026-07-28 has no sessions, so a server that speaks both
    /// could no longer keep rollouts apart by them.
    pub async fn open(connection: &Connection<'_>) -> anyhow::Result<Self> {
        let start = |lifecycle| timeout(connection.timeout, Self::start(connection, lifecycle));
        let started = match start(ClientLifecycleMode::Initialize).await.ok().context(TOO_SLOW)? {
            Err(error) if is_refusal(&error) => {
                let preferred_versions = vec![ProtocolVersion::V_2026_07_28];
                match start(ClientLifecycleMode::Discover { preferred_versions })
                    .await
                    .ok()
                    .context(TOO_SLOW)?
                {
                    // Both were refused, and the first refusal has its HTTP status.
                    Err(second) if is_refusal(&second) => Err(error),
                    started => started,
                }
            }
            started => started,
        };
        let mut session = started.map_err(|error| start_fault(&error))?;
        session.read_only_hints = session.list_read_only_hints().await.unwrap_or_default();
        Ok(session)
    }

    async fn start(
        connection: &Connection<'_>,
        lifecycle: ClientLifecycleMode,
    ) -> Result<Self, Box<ClientInitializeError>> {
        let identity = Implementation::new("outrigger", env!("CARGO_PKG_VERSION"));
        let config = ClientConfig::new(ClientCapabilities::default(), identity)
            .with_protocol_version(ProtocolVersion::LATEST_WITH_INITIALIZE);
        let client = HttpClient::new(connection);
        let service = config.serve_with_lifecycle(client.transport(connection), lifecycle).await?;
        Ok(Self {
            id: client.session_id(),
            read_only_hints: BTreeMap::new(),
            service,
            timeout: connection.timeout,
        })
    }

    /// A server that lists no tools leaves their effects unknown.
    async fn list_read_only_hints(&self) -> Option<BTreeMap<String, bool>> {
        let listing = self.service.list_all_tools_with_max_pages(MOST_PAGES_OF_TOOLS);
        let tools = timeout(self.timeout, listing).await.ok()?.ok()?.items;
        Some(
            tools
                .iter()
                .filter_map(|tool| Some((tool.name.to_string(), read_only_hint(&json!(tool))?)))
                .collect(),
        )
    }

    /// What an agent would be told is wrong with its call is a result too.
    pub async fn call(&self, call: &ToolCall, meta: &Value) -> anyhow::Result<Message> {
        let message = |text, is_error| Message::result(Some(call.id.clone()), text, is_error);
        let written = Some(call.function.arguments.trim()).filter(|it| !it.is_empty()).unwrap_or("{}");
        let Ok(arguments) = serde_json::from_str::<Map<String, Value>>(written) else {
            return Ok(message("Error: the arguments are not a JSON object.".into(), true));
        };
        let mut request = CallToolRequestParams::new(call.function.name.clone()).with_arguments(arguments);
        request.meta = Some(serde_json::from_value(meta.clone())?);
        match timeout(self.timeout, self.service.call_tool(request)).await.ok().context(TOO_SLOW)? {
            Ok(result) => Ok(message(result_text(&result), result.is_error == Some(true))),
            Err(ServiceError::McpError(error)) if error.code == ErrorCode::INVALID_PARAMS => {
                Ok(message(error.message.into(), true))
            }
            Err(error) => Err(call_fault(&error)),
        }
    }

    pub async fn close(mut self) {
        // A server may refuse this, and the protocol allows it to.
        let _ = self.service.close_with_timeout(self.timeout).await;
    }
}

/// Its text parts and embedded text resources, or else its structured content.
fn result_text(result: &CallToolResult) -> String {
    let part_text = |part| {
        let part = json!(part);
        part["text"].as_str().or(part["resource"]["text"].as_str()).map(String::from)
    };
    let text: String = result.content.iter().filter_map(part_text).collect();
    match &result.structured_content {
        Some(structured) if text.is_empty() => text_of(structured),
        _ => text,
    }
}

/// Whether the server turned down this way to start, as opposed to failing for the moment.
fn is_refusal(error: &ClientInitializeError) -> bool {
    match error {
        ClientInitializeError::JsonRpcError(error) => error.code != ErrorCode::INTERNAL_ERROR,
        ClientInitializeError::UncorrelatedErrorResponse { .. } => true,
        ClientInitializeError::TransportError { error, .. } => {
            HttpFault::within(error).is_some_and(HttpFault::is_bad_request)
        }
        _ => false,
    }
}

// rmcp's own errors quote the server's replies, where a key may be. So these two put them in our words.

fn start_fault(error: &ClientInitializeError) -> anyhow::Error {
    match error {
        ClientInitializeError::TransportError { error, .. } if let Some(fault) = HttpFault::within(error) => {
            anyhow!("{fault}")
        }
        ClientInitializeError::JsonRpcError(error) => {
            anyhow!("it refused an MCP session, with error {}", error.code.0)
        }
        ClientInitializeError::NoCompatibleProtocolVersion { .. } => {
            anyhow!("it speaks none of the revisions of MCP that docs/sandboxes.md lists")
        }
        _ => anyhow!("it did not complete MCP's handshake; check its url and protocol, and its own log"),
    }
}

fn call_fault(error: &ServiceError) -> anyhow::Error {
    match error {
        ServiceError::TransportSend(error) if let Some(fault) = HttpFault::within(error) => {
            anyhow!("{fault}")
        }
        ServiceError::McpError(error) => anyhow!("error {}", error.code.0),
        ServiceError::TransportClosed => {
            anyhow!("its reply broke off, or is over {} MiB", MOST_REPLY_BYTES >> 20)
        }
        _ => anyhow!("it gave no MCP result for tools/call"),
    }
}
