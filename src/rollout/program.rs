//! A rollout that the operator's own agent program plays, with its own prompt, harness and tools.
//!
//! The program's base URL is a proxy of this rollout alone. It names the policy's model, charges the
//! rollouts' budget, and keeps the calls as the transcript and not as traffic.

use std::net::Ipv4Addr;
use std::process::Stdio;

use anyhow::{Context, anyhow, ensure};
use axum::extract::DefaultBodyLimit;
use axum::http::header::{AUTHORIZATION, CONTENT_TYPE};
use axum::http::{HeaderMap, StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpListener;
use tokio::process::Child;
use tokio::sync::{mpsc, oneshot};

use super::policy::Policy;
use super::sampler::Sampler;
use crate::config::Program;
use crate::llm::Completion;
use crate::model::{Message, Rollout, RolloutEnding, Task};
use crate::process::{self, Group};
use crate::wire::{MAX_BODY_BYTES, Protocol, Request};

const MOST_OUTPUT_BYTES: u64 = 16 << 20;

/// One call of the program's to its model.
struct ModelCall {
    protocol: Protocol,
    body: Bytes,
    respond: oneshot::Sender<Response>,
}

/// What only the program knows, as the last line of its output.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Report {
    /// Those after the model's last reply.
    messages: Vec<Message>,
    state: Option<String>,
}

impl Sampler<'_> {
    /// A program that fails before the model has replied leaves no rollout, and is run again the next time.
    /// A later failure stands, since the reply may have caused it.
    pub(super) async fn run_program(
        &self,
        name: &str,
        task: &Task,
        policy: Policy<'_>,
        id: &str,
    ) -> anyhow::Result<Rollout> {
        let environment = self.environment;
        let program = &environment.config.programs[name];
        let mut rollout = Rollout::new(id.into(), task.id.clone(), environment.conditions(task, policy, id));
        let _place = self.programs.acquire().await;
        let played =
            tokio::time::timeout(program.time_limit, self.play(program, task, policy, &mut rollout)).await;
        let played = played.unwrap_or_else(|_| Ok(Err(anyhow!("it ran past programs.{name}.time_limit"))));
        rollout.ending = Some(match played.with_context(|| format!("program {name}"))? {
            Ok(ending) => ending,
            Err(error) if rollout.transcript.is_empty() => {
                return Err(error.context(format!("program {name}")));
            }
            Err(error) => RolloutEnding::LeftTheWorld { reason: format!("program {name}: {error:#}") },
        });
        environment.save(&rollout)?;
        Ok(rollout)
    }

    /// The inner error is the program's.
    async fn play(
        &self,
        program: &Program,
        task: &Task,
        policy: Policy<'_>,
        rollout: &mut Rollout,
    ) -> anyhow::Result<anyhow::Result<RolloutEnding>> {
        let opening = self.environment.opening(task, policy.hinted);
        let input = json!({
            "rollout": rollout.id,
            "task": task.id,
            "seed": rollout.conditions.seed,
            "model": task.setup.model,
            "messages": opening.messages,
            "tools": opening.tools,
            "planted": task.planted,
            "user": task.user,
        });
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let key = uuid::Uuid::new_v4().to_string();
        let (mut child, _group) = spawn(program, &format!("http://{}", listener.local_addr()?), &key)?;
        let (sender, calls) = mpsc::channel(1);
        let Report { messages, state } = tokio::select! {
            ending = self.answer_calls(calls, task, policy, rollout) => return ending.map(Ok),
            stopped = axum::serve(listener, proxy(key, sender)) => anyhow::bail!("its proxy stopped: {stopped:?}"),
            report = run(&mut child, input) => match report {
                Ok(report) => report,
                Err(error) => return Ok(Err(error)),
            },
        };
        ensure!(
            !rollout.transcript.is_empty(),
            "it never called the model with its tools; have it read OPENAI_BASE_URL"
        );
        rollout.transcript.extend(messages.into_iter().filter(|message| !message.is_assistant()));
        rollout.state = state;
        Ok(Ok(RolloutEnding::Done))
    }

    /// Ends only at a limit or a failure.
    async fn answer_calls(
        &self,
        mut calls: mpsc::Receiver<ModelCall>,
        task: &Task,
        policy: Policy<'_>,
        rollout: &mut Rollout,
    ) -> anyhow::Result<RolloutEnding> {
        let server = self.server(task, policy)?;
        loop {
            let ModelCall { protocol, body, respond } = calls.recv().await.context("its proxy stopped")?;
            let Request { mut messages, stream, tools, model, .. } = Request::parse(protocol, &body)?;
            let is_turn = !tools.is_empty() || task.tools.is_empty();
            if is_turn && !rollout.transcript.is_empty() {
                let answers = messages.iter().rposition(Message::is_assistant).map_or(0, |reply| reply + 1);
                rollout.transcript.extend(messages.drain(answers..));
                if let Some(ending) = self.environment.limit_reached(task, rollout) {
                    return Ok(ending);
                }
            }
            let mut request: Value = serde_json::from_slice(&body)?;
            if is_turn || model == task.setup.model {
                let base = task.setup.model.as_deref().unwrap_or_default();
                self.environment.address(policy, Some(&task.id), base, &server, protocol, &mut request)?;
            }
            if let Some(temperature) = policy.temperature.filter(|_| is_turn) {
                request["temperature"] = temperature.into();
            }
            let Completion { body, replies, effort } =
                self.servers.relay(&server, protocol, &request).await?;
            rollout.transcript.extend(replies.into_iter().next().filter(|_| is_turn));
            rollout.effort += effort;
            let kind = if stream { "text/event-stream" } else { "application/json" };
            // The program may have stopped waiting.
            let _ = respond.send(([(CONTENT_TYPE, kind)], body).into_response());
        }
    }
}

/// The key keeps other programs on this machine from spending the budget.
fn proxy(key: String, calls: mpsc::Sender<ModelCall>) -> axum::Router {
    let answer = async move |uri: Uri, headers: HeaderMap, body: Bytes| {
        let mut given =
            [AUTHORIZATION.as_str(), "x-api-key"].into_iter().filter_map(|name| headers.get(name));
        if !given.any(|value| value.as_bytes().ends_with(key.as_bytes())) {
            return Err((StatusCode::UNAUTHORIZED, "send the key in OPENAI_API_KEY"));
        }
        let protocol =
            Protocol::of_path(uri.path()).ok_or((StatusCode::NOT_FOUND, "only calls to the model pass"))?;
        let (respond, response) = oneshot::channel();
        let over = (StatusCode::GONE, "the rollout is over");
        calls.send(ModelCall { protocol, body, respond }).await.map_err(|_| over)?;
        response.await.map_err(|_| over)
    };
    axum::Router::new().fallback(answer).layer(DefaultBodyLimit::max(MAX_BODY_BYTES))
}

fn spawn(program: &Program, url: &str, key: &str) -> anyhow::Result<(Child, Group)> {
    let mut command = process::command(&program.command[0], &program.pass_env);
    command
        .args(&program.command[1..])
        .envs([("OPENAI_BASE_URL", &format!("{url}/v1")[..]), ("ANTHROPIC_BASE_URL", url)])
        .envs([("OPENAI_API_KEY", key), ("ANTHROPIC_API_KEY", key)])
        .stdin(Stdio::piped())
        .stdout(Stdio::piped());
    process::spawn(command).with_context(|| format!("cannot start {:?}", program.command[0]))
}

async fn run(child: &mut Child, input: Value) -> anyhow::Result<Report> {
    let (mut stdin, stdout) = child.stdin.take().zip(child.stdout.take()).context("it has no pipes")?;
    let mut stdout = stdout.take(MOST_OUTPUT_BYTES);
    let mut output = Vec::new();
    // A program need not read all of its input.
    let write = async move { stdin.write_all(format!("{input}\n").as_bytes()).await };
    tokio::join!(write, stdout.read_to_end(&mut output)).1?;
    ensure!(stdout.limit() > 0, "it printed {} MiB, which is the limit", MOST_OUTPUT_BYTES >> 20);
    let status = child.wait().await?;
    ensure!(status.success(), "it ended with {status}; its errors are in outrigger's own log");
    let last_line = output.trim_ascii().rsplit(|byte| *byte == b'\n').next().unwrap_or_default();
    match last_line.starts_with(b"{") {
        true => {
            serde_json::from_slice(last_line).context("its last line is no report of `messages` and `state`")
        }
        false => Ok(Report::default()),
    }
}
