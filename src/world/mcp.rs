//! A sandbox that speaks the Model Context Protocol, over streamable HTTP. Each rollout has its own session.

use std::collections::BTreeMap;

use anyhow::{Context, bail};
use reqwest::header::{ACCEPT, HeaderMap};
use reqwest::{Method, RequestBuilder};
use serde_json::{Map, Value, json};

use super::connection::{Connection, send};
use crate::model::{Message, Rollout, Task, ToolCall, text_of};
use crate::plugin::{Simulated, read_only_hint};
use crate::wire::sse;

const VERSION: &str = "2025-06-18";
const SESSION_HEADER: &str = "mcp-session-id";
/// Of its list of tools.
const MOST_PAGES: usize = 32;

pub(super) struct McpServer<'a>(pub Connection<'a>);

impl McpServer<'_> {
    /// A call that failed may have run. So its session is given up, and the next try makes the rollout's
    /// earlier calls again in a new one.
    pub async fn answer(&self, task: &Task, rollout: &mut Rollout) -> anyhow::Result<Simulated> {
        let (session, first_turn) = match rollout.session.take() {
            Some(session) => (session, rollout.turns().count() - 1),
            None => {
                let session = self.open().await?;
                rollout.read_only_hints = self.read_only_hints(&session).await;
                (session, 0)
            }
        };
        let meta = json!({
            "outrigger/rollout": rollout.id,
            "outrigger/seed": rollout.conditions.seed,
            "outrigger/planted": task.planted,
        });
        let calls = rollout.turns().skip(first_turn).map(|(reply, _)| reply.tool_calls.clone());
        let mut messages = Vec::new();
        for calls in calls.collect::<Vec<_>>() {
            messages.clear();
            for call in &calls {
                match self.call(&session, call, &meta).await {
                    Ok(result) => messages.push(result),
                    Err(error) => {
                        self.close(&session).await;
                        // A server with no sessions would see the earlier calls twice.
                        rollout.session = Some(session).filter(String::is_empty);
                        return Err(error);
                    }
                }
            }
        }
        rollout.session = Some(session);
        Ok(Simulated::Answer { messages, state: String::new(), done: false })
    }

    pub async fn close(&self, session: &str) {
        if !session.is_empty() {
            // A server may refuse this, and the protocol allows it to.
            let _ = self.request(Method::DELETE, session).send().await;
        }
    }

    /// Gives the session's id, which is empty if the server keeps none.
    async fn open(&self) -> anyhow::Result<String> {
        let client = json!({"name": "outrigger", "version": env!("CARGO_PKG_VERSION")});
        let hello = json!({"protocolVersion": VERSION, "capabilities": {}, "clientInfo": client});
        let (headers, response) = self.ask("", "initialize", hello).await?;
        if response.get("result").is_none() {
            bail!("it refused a session of MCP {VERSION}: {}", response["error"]["message"]);
        }
        let session = headers.get(SESSION_HEADER).map_or(Ok(""), |session| session.to_str())?;
        let ready = json!({"jsonrpc": "2.0", "method": "notifications/initialized"});
        send(self.request(Method::POST, session).json(&ready), |_| false).await?;
        Ok(session.into())
    }

    /// A server that lists no tools leaves their effects unknown.
    async fn read_only_hints(&self, session: &str) -> BTreeMap<String, bool> {
        let mut hints = BTreeMap::new();
        let mut params = json!({});
        for _ in 0..MOST_PAGES {
            let Ok((_, response)) = self.ask(session, "tools/list", params).await else { break };
            let tools = response["result"]["tools"].as_array().into_iter().flatten();
            hints.extend(
                tools.filter_map(|tool| Some((tool["name"].as_str()?.into(), read_only_hint(tool)?))),
            );
            let Some(cursor) = response["result"]["nextCursor"].as_str() else { break };
            params = json!({"cursor": cursor});
        }
        hints
    }

    /// What an agent would be told is wrong with its call is a result too.
    async fn call(&self, session: &str, call: &ToolCall, meta: &Value) -> anyhow::Result<Message> {
        let result = |text, is_error| Ok(Message::result(Some(call.id.clone()), text, is_error));
        let written = Some(call.function.arguments.trim()).filter(|it| !it.is_empty()).unwrap_or("{}");
        let Ok(arguments) = serde_json::from_str::<Map<String, Value>>(written) else {
            return result("Error: the arguments are not a JSON object.".into(), true);
        };
        let request = json!({"name": call.function.name, "arguments": arguments, "_meta": meta});
        let (_, response) = self.ask(session, "tools/call", request).await?;
        const INVALID_PARAMS: i64 = -32602;
        match (response.get("result"), &response["error"]) {
            (Some(given), _) => {
                let text = Some(text_of(&given["content"])).filter(|text| !text.is_empty());
                result(text.unwrap_or_else(|| text_of(&given["structuredContent"])), given["isError"] == true)
            }
            (None, error) if error["code"] == INVALID_PARAMS => result(text_of(&error["message"]), true),
            (None, error) => bail!("error {}", error["code"]),
        }
    }

    async fn ask(&self, session: &str, method: &str, params: Value) -> anyhow::Result<(HeaderMap, Value)> {
        let id = uuid::Uuid::new_v4().to_string();
        let request = json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params});
        let response_in = |body: &[u8]| {
            let text = String::from_utf8_lossy(body);
            let streamed = sse::events(&text).filter_map(|event| serde_json::from_str(&event.data).ok());
            serde_json::from_str::<Value>(&text).into_iter().chain(streamed).find(|it| it["id"] == *id)
        };
        // A server may keep its stream open after it has answered.
        let is_whole = |body: &[u8]| {
            (body.ends_with(b"\n\n") || body.ends_with(b"\n\r\n")) && response_in(body).is_some()
        };
        let (headers, body) = send(self.request(Method::POST, session).json(&request), is_whole).await?;
        Ok((headers, response_in(&body).with_context(|| format!("it gave no MCP response to {method}"))?))
    }

    fn request(&self, method: Method, session: &str) -> RequestBuilder {
        let request = self.0.request(method).header(ACCEPT, "application/json, text/event-stream");
        let request = request.header("mcp-protocol-version", VERSION);
        if session.is_empty() { request } else { request.header(SESSION_HEADER, session) }
    }
}
