//! What the ids of tasks and batches are made from.
//!
//! These types are apart from the stored records, so that a record can gain a field and keep its id. If an id
//! changed, every task would be made, calibrated and trained on again.

use serde::Serialize;
use serde_json::{Map, Value};

use super::{
    BatchId, CheckpointId, Criterion, Id, Message, Method, PilotPlan, Setup, Target, Task, TaskId, TaskUser,
};

#[derive(Serialize)]
struct SetupContent<'a> {
    agent: &'a str,
    upstream: &'a Option<String>,
    model: &'a Option<String>,
    sampling: &'a Map<String, Value>,
}

#[derive(Serialize)]
struct UserContent<'a> {
    goal: &'a str,
    facts: Vec<FactContent<'a>>,
}

#[derive(Serialize)]
struct FactContent<'a> {
    name: &'a str,
    value: &'a str,
}

#[derive(Serialize)]
struct TargetContent<'a> {
    agent: &'a str,
    upstream: &'a Option<String>,
    model: &'a str,
}

#[derive(Serialize)]
struct PilotContent<'a> {
    environment: &'a str,
    steps: u32,
    scoring: &'a str,
}

impl<'a> From<&'a Setup> for SetupContent<'a> {
    fn from(setup: &'a Setup) -> Self {
        Self {
            agent: &setup.agent,
            upstream: &setup.upstream,
            model: &setup.model,
            sampling: &setup.sampling,
        }
    }
}

impl<'a> From<&'a TaskUser> for UserContent<'a> {
    fn from(user: &'a TaskUser) -> Self {
        let facts = user.facts.iter().map(|fact| FactContent { name: &fact.name, value: &fact.value });
        Self { goal: &user.goal, facts: facts.collect() }
    }
}

/// Gives the task the id that follows from its source, its version and what it asks.
pub fn identified_task(task: Task) -> Task {
    let content = (
        SetupContent::from(&task.setup),
        &task.tools,
        &task.opening,
        &task.reference,
        task.turns,
        &task.planted,
        task.user.as_ref().map(UserContent::from),
        &task.rubric,
        &task.criteria,
        &task.slice,
    );
    Task { id: TaskId::of(&(&task.source, &task.version, content)), ..task }
}

/// Of a task in an operator's eval set, which has one reply and criteria of its own.
pub fn eval_task_id(
    source: &str,
    setup: &Setup,
    tools: &[Value],
    opening: &[Message],
    reference: &Message,
    criteria: &[Criterion],
) -> TaskId {
    TaskId::of(&(source, SetupContent::from(setup), tools, opening, reference, criteria))
}

pub fn batch_id(
    target: &Target,
    parent: Option<&CheckpointId>,
    tasks: &[TaskId],
    method: &Method,
    pilot: Option<&PilotPlan>,
) -> BatchId {
    let target = TargetContent { agent: &target.agent, upstream: &target.upstream, model: &target.model };
    let pilot = pilot.map(|plan| PilotContent {
        environment: &plan.environment,
        steps: plan.steps,
        scoring: &plan.scoring,
    });
    BatchId::of(&(target, parent, tasks, method, pilot))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::model::digest_bytes;

    /// The texts are those that the first release hashed.
    #[test]
    fn ids_are_made_from_the_same_text_in_every_release() {
        let task = json!({
            "id": "", "source": "episode-1", "user_keys": [], "split_key": "key", "split": "train", "slice": "calls",
            "setup": {"agent": "desk", "model": "small", "sampling": {"temperature": 0}},
            "tools": [], "opening": [{"role": "user", "content": "Hi"}], "reference": [], "turns": 2, "planted": [],
            "user": {"goal": "Leave", "facts": [{"name": "room", "value": "7"}]},
            "rubric": [{"rule": "says", "text": "Bye"}], "criteria": [], "plugin": {"name": "", "hash": ""},
        });
        let text = concat!(
            r#"["episode-1",null,[{"agent":"desk","upstream":null,"model":"small","sampling":{"temperature":0}},[],"#,
            r#"[{"role":"user","content":"Hi"}],[],2,[],{"goal":"Leave","facts":[{"name":"room","value":"7"}]},"#,
            r#"[{"rule":"says","text":"Bye"}],[],"calls"]]"#,
        );
        let task = identified_task(serde_json::from_value(task).unwrap());
        assert_eq!(task.id, TaskId::with_suffix(&digest_bytes(text.as_bytes())));

        let pilot = PilotPlan { environment: "calls".into(), steps: 3, scoring: "a".into() };
        let method = Method::Echo { weight: 0.5 };
        let id =
            batch_id(&task.setup.target().unwrap(), None, &[TaskId::with_suffix("1")], &method, Some(&pilot));
        let text = concat!(
            r#"[{"agent":"desk","upstream":null,"model":"small"},null,["task-1"],{"name":"echo","weight":0.5},"#,
            r#"{"environment":"calls","steps":3,"scoring":"a"}]"#,
        );
        assert_eq!(id, BatchId::with_suffix(&digest_bytes(text.as_bytes())));
    }
}
