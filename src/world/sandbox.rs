//! The operator's own copy of the tools. `docs/sandboxes.md` has the protocol.

use std::sync::Arc;

use anyhow::{Context, ensure};
use reqwest::Method;
use serde::Deserialize;
use serde_json::json;

use super::connection::{Connection, send};
use super::mcp::McpSandboxes;
use crate::config::{Config, SandboxProtocol};
use crate::llm;
use crate::model::{Message, Rollout, Task};
use crate::plugin::Simulated;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct HttpAnswer {
    #[serde(default)]
    results: Vec<HttpResult>,
    state: Option<String>,
    done: Option<bool>,
    unknown: Option<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct HttpResult {
    content: String,
    is_error: Option<bool>,
}

pub(super) struct Sandboxes {
    config: Arc<Config>,
    client: tokio::sync::OnceCell<reqwest::Client>,
    mcp: McpSandboxes,
}

impl Sandboxes {
    pub fn new(config: Arc<Config>) -> Self {
        Self { config, client: Default::default(), mcp: McpSandboxes::new() }
    }

    /// The rollout's last reply is the action.
    pub async fn ask(&self, name: &str, task: &Task, rollout: &mut Rollout) -> anyhow::Result<Simulated> {
        let ask = async {
            let connection = self.connect(name).await?;
            match connection.sandbox.protocol {
                SandboxProtocol::Http => ask_by_http(&connection, task, rollout).await,
                SandboxProtocol::Mcp => self.mcp.answer(&connection, task, rollout).await,
            }
        };
        ask.await.with_context(|| format!("sandbox {name}"))
    }

    /// A sandbox that misses this ends the session by its own clock.
    pub async fn close(&self, rollout: &mut Rollout) {
        if rollout.session.is_some()
            && let Some(name) = &rollout.conditions.sandbox
            && let Ok(connection) = self.connect(name).await
        {
            self.mcp.close(&connection, rollout).await;
        }
        rollout.session = None;
    }

    async fn connect(&self, name: &str) -> anyhow::Result<Connection<'_>> {
        let sandbox = self.config.sandboxes.get(name).context("it is no longer in the config")?;
        let timeout = self.config.rollouts.timeout;
        let client = || std::future::ready(llm::client(timeout));
        let client = self.client.get_or_try_init(client).await?;
        let api_key = llm::api_key(sandbox.api_key_env.as_ref())?;
        Ok(Connection { client, sandbox, api_key, timeout })
    }
}

async fn ask_by_http(
    connection: &Connection<'_>,
    task: &Task,
    rollout: &Rollout,
) -> anyhow::Result<Simulated> {
    let (action, played) = rollout.transcript.split_last().context("there is no action")?;
    let body = json!({
        "rollout": rollout.id,
        "task": task.id,
        "seed": rollout.conditions.seed,
        "turn": rollout.turns().count() - 1,
        "tools": task.tools,
        "planted": task.planted,
        "earlier": task.opening.iter().chain(played).collect::<Vec<_>>(),
        "state": rollout.state.as_deref().unwrap_or_default(),
        "action": action,
    });
    let body = send(connection.request(Method::POST).json(&body)).await?;
    let HttpAnswer { results, state, done, unknown } = serde_json::from_slice(&body)
        .context("its reply has neither `results` nor `unknown` as documented")?;
    if let Some(why) = unknown {
        return Ok(Simulated::Unknown(why));
    }
    let calls = &action.tool_calls;
    ensure!(results.len() == calls.len(), "it gave {} results for {} calls", results.len(), calls.len());
    let results = calls.iter().zip(results).map(|(call, HttpResult { content, is_error })| {
        Message::result(Some(call.id.clone()), content, is_error.unwrap_or_default())
    });
    let state = state.unwrap_or_default();
    let done = done.unwrap_or_default();
    Ok(Simulated::Answer { messages: results.collect(), state, done })
}
