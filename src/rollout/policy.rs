//! Who plays a rollout, and which rollouts are theirs.

use serde::{Serialize, Serializer};
use serde_json::{Value, json};

use super::environment::Environment;
use crate::config::{Config, Model};
use crate::llm::ModelServer;
use crate::model::{
    Addition, Checkpoint, CheckpointId, Conditions, ExampleSet, HistoryKind, Prompt, Rollout, StoredExample,
    Task, TaskId, digest, stable_fraction,
};
use crate::store;
use crate::sync::lock;
use crate::wire::{Dialogue, Protocol, with_prompt};

const EXAMPLE_SETS_KEPT: usize = 4;

/// Who answers, and how. The default is the task's base model, sampled as its agent samples.
#[derive(Clone, Copy, Default, Serialize)]
pub struct Policy<'a> {
    pub checkpoint: Option<&'a CheckpointId>,
    /// In the place of a checkpoint, one that is being tried out.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub prompt: Option<&'a Prompt>,
    /// On top of the checkpoint, examples that are being tried out.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub addition: Option<&'a Addition<'a>>,
    /// Another model, in the place of the agent's.
    pub endpoint: Option<&'a Endpoint>,
    pub temperature: Option<f64>,
    /// Another seed gives other rollouts.
    pub seed: u32,
    pub hinted: bool,
    /// Whether the learnt worlds answer even if the agent has a sandbox.
    pub avoids_sandbox: bool,
    /// The name of the operator's program that plays the agent.
    pub program: Option<&'a String>,
}

pub struct Endpoint(pub Model);

/// Another key or price gives the same rollouts.
impl Serialize for Endpoint {
    fn serialize<S: Serializer>(&self, output: S) -> Result<S::Ok, S::Error> {
        self.0.identity().serialize(output)
    }
}

impl<'a> Policy<'a> {
    /// The gate takes this many times its usual rollouts where it has few sources, or a slice has fallen.
    pub const REPEATS_IN_DOUBT: usize = 4;

    /// How the gate plays a task, and how many times. A rollout is found again by its policy, so whatever
    /// reads or counts the gate's rollouts must ask here too.
    pub fn at_gate(
        config: &'a Config,
        task: &Task,
        checkpoint: Option<&'a CheckpointId>,
        temperature: Option<f64>,
    ) -> (Self, usize) {
        let program = config.gate_program_of(&task.setup.agent);
        let policy = Self { checkpoint, temperature, program, ..Self::default() };
        (policy, policy.worthwhile(task, config.gate.rollouts.get()))
    }

    /// A policy that is greedy gives the same rollout each time.
    pub fn worthwhile(self, task: &Task, count: usize) -> usize {
        if self.is_greedy(task) { 1 } else { count }
    }

    pub fn is_greedy(self, task: &Task) -> bool {
        self.temperature.or_else(|| task.setup.sampling.get("temperature")?.as_f64()) == Some(0.0)
    }
}

/// Some servers take only 31 bits.
pub(super) fn seed_from(content: &impl Serialize) -> u64 {
    (stable_fraction(content) * f64::from(1 << 30)) as u64
}

/// Whether the agent would send this turn as a continuation of what the provider holds. The proxy adds no
/// examples to those, so a rollout that had some would show a gain that no user gets.
fn would_be_continued(history: Option<HistoryKind>, request: &Value) -> bool {
    let roles = request["messages"].as_array().into_iter().flatten().map(|message| &message["role"]);
    match history {
        None | Some(HistoryKind::Messages) => false,
        Some(HistoryKind::Conversation) => true,
        Some(HistoryKind::PreviousResponse) => {
            roles.skip_while(|role| *role != "assistant").any(|role| role == "user")
        }
    }
}

impl Environment {
    /// Makes a request for the base model ask the policy instead, as the proxy would.
    pub fn address(
        &self,
        policy: Policy,
        task: Option<&TaskId>,
        base: &str,
        server: &ModelServer,
        protocol: Protocol,
        request: &mut Value,
    ) -> anyhow::Result<()> {
        let foundation = policy.checkpoint.map(|id| self.store.foundation(id)).transpose()?.flatten();
        let prompt = policy.prompt.or(foundation.as_ref().and_then(|it| it.prompt.as_ref()));
        if let Some(changed) =
            prompt.and_then(|prompt| with_prompt(protocol, request.to_string().as_bytes(), prompt))
        {
            *request = serde_json::from_slice(&changed)?;
        }
        if !would_be_continued(server.api.history, request) {
            self.add_examples(policy, task, protocol, request)?;
        }
        let adapter = foundation.as_ref().filter(|_| prompt.is_none()).map(|it| &it.id);
        request["model"] = match (policy.endpoint, adapter) {
            (Some(endpoint), _) => json!(endpoint.0.model),
            (None, Some(adapter)) if !server.adapters.protocol.applies_adapters_in(protocol) => {
                anyhow::bail!(
                    "SGLang would ignore {adapter} on /v1/responses; have the agent use chat completions"
                )
            }
            (None, Some(adapter)) => json!(server.adapters.protocol.model(base, adapter)),
            (None, None) => json!(base),
        };
        Ok(())
    }

    fn add_examples(
        &self,
        policy: Policy,
        task: Option<&TaskId>,
        protocol: Protocol,
        request: &mut Value,
    ) -> anyhow::Result<()> {
        let set = policy.checkpoint.map(|id| self.example_set(id)).transpose()?.flatten();
        if set.is_none() && policy.addition.is_none() {
            return Ok(());
        }
        let body = request.to_string();
        let Some(dialogue) = Dialogue::read(protocol, body.as_bytes()) else { return Ok(()) };
        let picked =
            policy.checkpoint.zip(set.as_ref()).map(|(id, set)| self.picked(id, set, task, &dialogue));
        let picked = picked.transpose()?.flatten();
        if let Some(addition) = policy.addition.or(picked.as_ref()) {
            *request = serde_json::from_slice(&dialogue.with(addition))?;
        }
        Ok(())
    }

    /// A task that is itself an example gets none of its own user's, which would give its answer away.
    pub(super) fn picked<'s>(
        &self,
        id: &CheckpointId,
        set: &'s ExampleSet,
        task: Option<&TaskId>,
        dialogue: &Dialogue,
    ) -> store::Result<Option<Addition<'s>>> {
        let own = task.map(|task| self.store.get::<StoredExample>(format!("{id}/{task}")));
        let own_source = own.transpose()?.flatten().map(|it| it.entry.source);
        Ok(set.addition(&dialogue.asked(), |tool| dialogue.offers(tool), own_source))
    }

    pub(super) fn example_set(&self, id: &CheckpointId) -> store::Result<Option<ExampleSet>> {
        let mut sets = lock(&self.example_sets);
        sets.retain(|(known, set)| known != id || self.store.is_current(id, set));
        if let Some((_, set)) = sets.iter().find(|(known, _)| known == id) {
            return Ok(Some(set.clone()));
        }
        let set = self.store.example_set(&self.store.require::<Checkpoint>(id)?)?;
        sets.splice(..0, set.clone().map(|set| (id.clone(), set)));
        sets.truncate(EXAMPLE_SETS_KEPT);
        Ok(set)
    }

    /// Those of the policy's first `count` rollouts on the task that are stored.
    pub fn stored_rollouts(&self, task: &Task, policy: Policy, count: usize) -> store::Result<Vec<Rollout>> {
        self.series(task, policy, count).into_iter().filter_map(|id| self.store.get(id).transpose()).collect()
    }

    /// The ids of the policy's first `count` rollouts on the task.
    pub fn series(&self, task: &Task, policy: Policy, count: usize) -> Vec<String> {
        let sandbox = self.conditions(task, policy, "").sandbox.map(|name| &self.config.sandboxes[&name].url);
        let program = policy.program.and_then(|name| self.config.programs.get(name));
        let limits = &self.config.rollouts;
        let policy = Policy { avoids_sandbox: false, ..policy };
        let series = digest(&(
            &task.id,
            policy,
            sandbox,
            program.map(|it| (&it.command, limits.max_turns, limits.max_tokens)),
        ));
        (0..count).map(|index| format!("rollout-{series}-{index}")).collect()
    }

    pub fn conditions(&self, task: &Task, policy: Policy, rollout: &str) -> Conditions {
        let uses_sandbox = !policy.avoids_sandbox && policy.program.is_none();
        Conditions {
            checkpoint: policy.checkpoint.cloned(),
            seed: seed_from(&rollout),
            hinted: policy.hinted,
            sandbox: self.usual_conditions(task).sandbox.filter(|_| uses_sandbox),
            program: policy.program.cloned(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_first_turn_is_sent_whole_by_an_agent_that_continues_responses() {
        let is_continued = |history, roles: &[&str]| {
            let messages = Value::from_iter(roles.iter().map(|role| json!({"role": role})));
            would_be_continued(Some(history), &json!({"messages": messages}))
        };
        let (first, second) = (["system", "user", "assistant", "tool"], ["user", "assistant", "user"]);
        assert!(!is_continued(HistoryKind::PreviousResponse, &first));
        assert!(is_continued(HistoryKind::PreviousResponse, &second));
        assert!(is_continued(HistoryKind::Conversation, &first));
        assert!(!is_continued(HistoryKind::Messages, &second));
    }
}
