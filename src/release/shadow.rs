//! Has a checkpoint answer copies of live calls. No user sees its replies, and no tool is run.

use std::collections::BTreeSet;

use anyhow::bail;
use futures_util::future::try_join_all;
use serde_json::Value;

use super::delivery;
use super::stages::Releases;
use super::watch::TrialProgress;
use crate::llm::{LlmError, ModelServer, chat_request};
use crate::model::*;
use crate::plugin::tool_names;
use crate::rollout::{Environment, Policy};
use crate::stats;
use crate::wire::Protocol;

const AT_ONCE: usize = 8;
/// A server that refuses this many copies is taken to refuse them all, and the next stage begins.
const MOST_SKIPPED: usize = 200;

/// One call, answered by both.
struct ComparedReplies {
    /// What is wrong with the reply that was served, and with the checkpoint's.
    faults: [Option<String>; 2],
    calls_the_same_tools: bool,
}

impl Releases<'_> {
    pub(super) async fn shadow(
        self,
        environment: &Environment,
        route: &Route,
        trial: &LiveTrial,
    ) -> anyhow::Result<TrialProgress> {
        let server = self.servers.live_as_agent(&route.target)?;
        let wanted = self.config.release.shadow_calls;
        delivery::load(self.store, &server, &trial.checkpoint).await?;
        let mut tally = self.store.get(&trial.id)?.unwrap_or_else(|| Shadowing::new(&trial.id));
        let is_complete = |tally: &Shadowing| tally.calls >= wanted || tally.skipped >= MOST_SKIPPED;
        while !is_complete(&tally) {
            let calls =
                self.next_calls(&route.target, &mut tally.after, AT_ONCE.min(wanted - tally.calls))?;
            let comparisons =
                try_join_all(calls.iter().map(|call| self.compare(environment, &server, route, trial, call)))
                    .await?;
            tally.skipped += comparisons.iter().filter(|comparison| comparison.is_none()).count();
            for ComparedReplies { faults: [served, own], calls_the_same_tools } in
                comparisons.into_iter().flatten()
            {
                tally.calls += 1;
                tally.agreed += usize::from(calls_the_same_tools);
                tally.failed += usize::from(own.is_some() && served.is_none());
                tally.mended += usize::from(own.is_none() && served.is_some());
                tally.first_failure = tally.first_failure.or(own.filter(|_| served.is_none()));
            }
            self.store.put(&tally)?;
            if calls.is_empty() {
                break;
            }
        }
        let mut progress = format!("the shadow has {} of {wanted} calls", tally.calls);
        let is_complete = is_complete(&tally);
        progress.extend(
            (tally.skipped > 0).then(|| format!(", and the server refused copies of {} more", tally.skipped)),
        );
        let limit = self.config.release.max_shadow_failures.0;
        Ok(TrialProgress { measures: measures(&tally, limit, is_complete), progress, is_complete })
    }

    /// The ids of live calls are in the order of time.
    fn next_calls(self, target: &Target, after: &mut CallId, count: usize) -> anyhow::Result<Vec<Call>> {
        let mut calls = Vec::new();
        let now = CallId::fresh();
        for call in self.store.archive().after::<Call>(after.clone().as_ref()) {
            let call = call?;
            if call.id > now || calls.len() == count {
                break;
            }
            *after = call.id.clone();
            if call.outcome == Outcome::Ok
                && call.setup.target().as_ref() == Some(target)
                && self.store.archive().has_request_of(&call)?
            {
                calls.push(call);
            }
        }
        Ok(calls)
    }

    /// None if the server refuses the copy whoever is asked, as it may once secrets are redacted.
    async fn compare(
        self,
        environment: &Environment,
        server: &ModelServer,
        route: &Route,
        trial: &LiveTrial,
        call: &Call,
    ) -> anyhow::Result<Option<ComparedReplies>> {
        let Preamble { system, tools, .. } = self.store.archive().require(&call.preamble)?;
        let mut messages = [system, self.store.archive().request(call)?].concat();
        unsign_if_masked(&mut messages);
        let offered = tool_names(&tools, &messages);
        let request = chat_request(call.setup.sampling.clone(), messages.iter(), tools);
        let ask = async |checkpoint: Option<&CheckpointId>| {
            let mut request = request.clone();
            let policy = Policy { checkpoint, ..Policy::default() };
            environment.address(policy, None, &route.target.model, server, Protocol::Chat, &mut request)?;
            match self.servers.sample(server, request, 1).await {
                Ok(mut completion) => anyhow::Ok(Ok(completion.replies.swap_remove(0))),
                Err(error) => Ok(Err(error.downcast::<LlmError>()?)),
            }
        };
        let own = match ask(Some(&trial.checkpoint)).await? {
            Ok(reply) => Ok(reply),
            Err(error) if is_the_servers(&error, &trial.checkpoint) => {
                bail!("the model server gave {}", named(&error))
            }
            Err(error) => match ask(route.checkpoint.as_ref()).await? {
                Ok(_) => Err(named(&error)),
                Err(error) if error.would_recur() => return Ok(None),
                Err(error) => bail!("the model server gave {}", named(&error)),
            },
        };
        let served = call.output.first().cloned().unwrap_or_default();
        let called =
            |reply: &Message| BTreeSet::from_iter(reply.tool_calls.iter().map(|it| it.function.name.clone()));
        Ok(Some(ComparedReplies {
            calls_the_same_tools: own.as_ref().is_ok_and(|own| called(own) == called(&served)),
            faults: [fault(&served, &offered), own.map_or_else(Some, |own| fault(&own, &offered))],
        }))
    }
}

/// It is down, busy, or lacks the adapter, which SGLang says with a 400 that names it.
fn is_the_servers(error: &LlmError, checkpoint: &CheckpointId) -> bool {
    match error {
        LlmError::Refused { status, body, .. } => {
            matches!(status.as_u16(), 404 | 429 | 503)
                || status.as_u16() == 400 && body.contains(checkpoint.as_ref())
        }
        LlmError::Unreachable(error) => error.is_connect(),
        LlmError::Unreadable | LlmError::Misfit(_) | LlmError::OnlyReasoned => false,
    }
}

/// A server's own words may quote the call, so they are not kept.
fn named(error: &LlmError) -> String {
    match error {
        LlmError::Refused { status, .. } => format!("the status {status}"),
        LlmError::Unreachable(_) => "no answer".into(),
        LlmError::Unreadable | LlmError::Misfit(_) | LlmError::OnlyReasoned => "a malformed reply".into(),
    }
}

fn fault(reply: &Message, offered: &[String]) -> Option<String> {
    let calls = || reply.tool_calls.iter().map(|call| &call.function);
    let is_broken =
        |it: &Function| !it.arguments.is_empty() && serde_json::from_str::<Value>(&it.arguments).is_err();
    let faults = [
        (calls().count() == 0 && reply.text().trim().is_empty(), "an empty reply"),
        (calls().any(|it| !offered.contains(&it.name)), "a call of a tool that was not offered"),
        (calls().any(is_broken), "arguments that are not JSON"),
    ];
    faults.into_iter().find(|(applies, _)| *applies).map(|(_, fault)| fault.into())
}

/// The interval holds for one look, so it decides only when the shadow is complete.
fn measures(tally: &Shadowing, limit: f64, is_complete: bool) -> Vec<Measure> {
    let Shadowing { calls, failed, mended, agreed, .. } = *tally;
    let rise = stats::mean_difference(
        &[vec![1.0; failed], vec![-1.0; mended], vec![0.0; calls - failed - mended]].concat(),
    );
    let is_blocked = is_complete && rise.is_some_and(|rise| rise.interval[0] > limit);
    let example =
        tally.first_failure.as_ref().map(|fault| format!(", first with {fault}")).unwrap_or_default();
    let broken = Measure {
        outcome: if is_blocked { GateOutcome::Blocked } else { GateOutcome::Passed },
        reason: format!("in the shadow it broke {failed} and mended {mended} of {calls} replies{example}"),
        threshold: Some(limit),
        ..Measure::estimated("broken replies", rise, calls)
    };
    let agreement = Measure::estimated("same tools", stats::share(agreed as f64, calls as f64), calls);
    vec![
        broken,
        Measure { reason: format!("it called the same tools in {agreed} of {calls} replies"), ..agreement },
    ]
}
