//! The operator's own copy of the tools. `docs/sandboxes.md` has the protocol.

use anyhow::{Context, bail, ensure};
use reqwest::header::HeaderMap;
use reqwest::{Method, RequestBuilder};
use serde::Deserialize;
use serde_json::json;

use super::mcp::McpServer;
use super::{EnvError, Environment};
use crate::config::{Sandbox, SandboxProtocol};
use crate::llm;
use crate::model::{Message, Rollout, Task};
use crate::plugin::Simulated;

const MOST_REPLY_BYTES: usize = 16 << 20;

/// A sandbox, and the way to it.
pub(super) struct Connection<'a> {
    client: &'a reqwest::Client,
    sandbox: &'a Sandbox,
    api_key: Option<String>,
}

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

impl Environment {
    /// The rollout's last reply is the action.
    pub(super) async fn ask_sandbox(
        &self,
        name: &str,
        task: &Task,
        rollout: &mut Rollout,
    ) -> Result<Simulated, EnvError> {
        let ask = async {
            let connection = self.connect(name).await?;
            match connection.sandbox.protocol {
                SandboxProtocol::Http => connection.answer(task, rollout).await,
                SandboxProtocol::Mcp => McpServer(connection).answer(task, rollout).await,
            }
        };
        ask.await.map_err(|error| EnvError::Unavailable(format!("sandbox {name}: {error:#}")))
    }

    /// A sandbox that misses this ends the session by its own clock.
    pub(super) async fn close_sandbox(&self, rollout: &mut Rollout) {
        if let (Some(name), Some(session)) = (&rollout.conditions.sandbox, rollout.session.take())
            && let Ok(connection) = self.connect(name).await
        {
            McpServer(connection).close(&session).await;
        }
    }

    async fn connect(&self, name: &str) -> anyhow::Result<Connection<'_>> {
        let sandbox = self.config.sandboxes.get(name).context("it is no longer in the config")?;
        let client = || std::future::ready(llm::client(self.config.rollouts.timeout));
        let client = self.client.get_or_try_init(client).await?;
        Ok(Connection { client, sandbox, api_key: llm::api_key(sandbox.api_key_env.as_ref())? })
    }
}

impl Connection<'_> {
    pub fn request(&self, method: Method) -> RequestBuilder {
        let request = self.client.request(method, self.sandbox.url.clone());
        self.api_key.iter().fold(request, RequestBuilder::bearer_auth)
    }

    async fn answer(&self, task: &Task, rollout: &Rollout) -> anyhow::Result<Simulated> {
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
        let (_, body) = send(self.request(Method::POST).json(&body), |_| false).await?;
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
        let (state, done) = (state.unwrap_or_default(), done.unwrap_or_default());
        Ok(Simulated::Answer { messages: results.collect(), state, done })
    }
}

/// Reads to the end of the reply, or until it `is_whole`. No error quotes the URL or the body, where a key may be.
pub(super) async fn send(
    request: RequestBuilder,
    is_whole: impl Fn(&[u8]) -> bool,
) -> anyhow::Result<(HeaderMap, Vec<u8>)> {
    let mut response = request.send().await.map_err(reqwest::Error::without_url)?;
    if !response.status().is_success() {
        bail!("it answered {}; check its url, protocol and api_key_env, and its own log", response.status());
    }
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await.map_err(reqwest::Error::without_url)? {
        body.extend(chunk);
        ensure!(body.len() <= MOST_REPLY_BYTES, "its reply is over {} MiB", MOST_REPLY_BYTES >> 20);
        if is_whole(&body) {
            break;
        }
    }
    Ok((std::mem::take(response.headers_mut()), body))
}
