//! Tasks and their rollouts as rows for Hugging Face `datasets` and TRL. `docs/export.md` gives the columns.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::chat::Chat;
use crate::config::Config;
use crate::model::*;
use crate::plugin::Session;
use crate::rollout::Environment;
use crate::store::Store;
use crate::task::{self, Holds};

/// As for a single score.
const PASS_MARK: f64 = 0.5;

#[derive(Clone, Copy, PartialEq)]
pub enum Rows {
    Sft,
    Preferences,
    Tasks,
}

#[derive(Clone, Copy)]
pub struct Dataset<'a> {
    pub store: &'a Store,
    pub config: &'a Config,
    pub session: &'a Session<'a>,
    pub environment: &'a Environment,
    pub rows: Rows,
    pub agent: Option<&'a str>,
    pub split: Split,
}

impl Dataset<'_> {
    /// Holds ids, and the rollouts of one task at a time.
    pub fn write(self, mut emit: impl FnMut(Value) -> anyhow::Result<()>) -> anyhow::Result<()> {
        let Self { store, config, session, .. } = self;
        let holds = Holds::read(store, config, session)?;
        let mut is_first = true;
        let mut rollouts: BTreeMap<TaskId, Vec<String>> = BTreeMap::new();
        if self.rows != Rows::Tasks {
            for rollout in store.all::<Rollout>() {
                let Rollout { id, task, conditions, .. } = rollout?;
                // Such a one saw more than the task's opening, or had other tools.
                if !conditions.hinted && conditions.program.is_none() {
                    rollouts.entry(task).or_default().push(id);
                }
            }
        }
        let pilots = store.all().collect::<Result<Vec<Pilot>, _>>()?;
        for id in store.current_task_ids()? {
            // It may have been erased since the export began.
            let Some(task) = store.get::<Task>(&id)? else { continue };
            let is_wanted = task.side.split == self.split
                && self.agent.is_none_or(|agent| agent == task.setup.agent)
                && holds.on(&task).is_none()
                && !task::failed_its_pilot(store, config, &task, &pilots)?;
            if !is_wanted {
                continue;
            }
            let of_task =
                TaskRows { dataset: self, task: &task, rollouts: rollouts.remove(&id).unwrap_or_default() };
            let rows = match self.rows {
                Rows::Sft => of_task.completions()?,
                Rows::Preferences => of_task.preferences()?,
                Rows::Tasks => of_task.description()?.into_iter().collect(),
            };
            for mut row in rows {
                if std::mem::take(&mut is_first) {
                    mark_as_first(&mut row);
                }
                emit(row)?;
            }
        }
        Ok(())
    }
}

/// `datasets` fixes each column's type from the start of a file, and takes messages as free JSON only if
/// their keys differ there. Without this key, a tool that first appears later would fail the load.
fn mark_as_first(row: &mut Value) {
    let columns = row.as_object_mut().into_iter().flat_map(|columns| columns.values_mut());
    for message in columns.filter_map(|column| column.get_mut(0)) {
        message["first_row"] = true.into();
    }
}

/// What one task's rows are made from.
struct TaskRows<'a> {
    dataset: Dataset<'a>,
    task: &'a Task,
    rollouts: Vec<String>,
}

impl TaskRows<'_> {
    /// A row for each reply, so that no loss falls on the world's answers.
    fn completions(&self) -> anyhow::Result<Vec<Value>> {
        let passed = self.attempts()?.into_iter().filter(|(_, reward)| *reward >= PASS_MARK);
        let reference = self.chat(&self.task.reference).map(|chat| (chat, "reference"));
        let chats: Vec<_> = reference.into_iter().chain(passed.map(|(chat, _)| (chat, "rollout"))).collect();
        let mut rows = Vec::new();
        for (index, (chat, origin)) in chats.iter().enumerate() {
            let taught = chats[..index].iter().map(|(earlier, _)| chat.shared_with(earlier)).max();
            for turn in taught.unwrap_or(self.task.opening.len())..chat.len() {
                if chat.is_reply(turn) {
                    let completion = &chat[turn..=turn];
                    rows.push(
                        self.row(json!({"prompt": chat[..turn], "completion": completion, "origin": origin})),
                    );
                }
            }
        }
        Ok(rows)
    }

    /// The best rollout against the worst, the next against the next, and so on.
    fn preferences(&self) -> anyhow::Result<Vec<Value>> {
        let attempts = self.attempts()?;
        let mut rows = Vec::from_iter(self.correction()?);
        let pairs = attempts.iter().zip(attempts.iter().rev());
        for ((better, _), (worse, _)) in pairs.take_while(|(better, worse)| better.1 > worse.1) {
            rows.extend(self.pair(better, worse, "rollouts"));
        }
        Ok(rows)
    }

    /// The reference's reply against the recorded one, if they part where the episode is blamed.
    fn correction(&self) -> anyhow::Result<Option<Value>> {
        let store = self.dataset.store;
        let task = self.task;
        let Some(mined) = store.get::<Mined>(&task.source)? else { return Ok(None) };
        let Some(Transcript { messages, .. }) = store.transcript_of(&mined)? else { return Ok(None) };
        // A ported task has a newer system prompt than its episode.
        let preamble = |messages: &[Message]| messages.iter().take_while(|it| it.role == "system").count();
        let old = preamble(&messages);
        let new = preamble(&task.opening);
        let Some(right) = self.chat(&task.reference) else { return Ok(None) };
        let blames = mined.standing_findings().filter(|finding| finding.weight >= SETTLING_WEIGHT);
        Ok(blames.filter_map(|finding| messages.get(old..=finding.turn as usize)).find_map(|recorded| {
            let blamed = Chat::of(task.opening[..new].iter().chain(recorded))?;
            let turn = right.shared_with(&blamed);
            let is_fork = turn >= task.opening.len() && turn + 1 == blamed.len() && right.is_reply(turn);
            (is_fork && !right.calls_alike(&blamed, turn))
                .then(|| self.pair(&right.ending_at(turn), &blamed, "correction"))?
        }))
    }

    /// None unless the two part at a reply. If they part at an answer, the difference is the world's.
    fn pair(&self, better: &Chat, worse: &Chat, origin: &str) -> Option<Value> {
        let turn = better.shared_with(worse);
        (better.is_reply(turn) && worse.is_reply(turn)).then(|| {
            let prompt = &better[..turn];
            let chosen = &better[turn..];
            let rejected = &worse[turn..];
            self.row(json!({"prompt": prompt, "chosen": chosen, "rejected": rejected, "origin": origin}))
        })
    }

    fn description(&self) -> anyhow::Result<Option<Value>> {
        let Dataset { environment, session, .. } = self.dataset;
        let task = self.task;
        let criteria = serde_json::to_string(&environment.criteria(session, task)?)?;
        Ok(self.chat(&task.reference).and_then(|chat| {
            let (prompt, reference) = chat.split_at_checked(task.opening.len())?;
            Some(self.row(json!({
                "prompt": prompt,
                "reference": reference,
                "turns": task.turns,
                "criteria": criteria,
                "hint": task.hint.as_deref().unwrap_or_default(),
            })))
        }))
    }

    /// The distinct rollouts that today's scorers have paid, the best first. Of like ones, the lowest reward counts.
    fn attempts(&self) -> anyhow::Result<Vec<(Chat, f64)>> {
        let Dataset { store, environment, session, .. } = self.dataset;
        let scoring = environment.scoring_setup(session, self.task)?;
        let mut distinct = BTreeMap::new();
        for id in &self.rollouts {
            if let Some(rollout) = store.get::<Rollout>(id)?.filter(|rollout| rollout.scored_by == scoring)
                && let (Some(reward), Some(chat)) = (rollout.reward(), self.chat(&rollout.transcript))
            {
                let (_, lowest) = distinct.entry(digest(&&chat[..])).or_insert((chat, reward));
                *lowest = reward.min(*lowest);
            }
        }
        let mut attempts: Vec<_> = distinct.into_values().collect();
        attempts.sort_by(|a, b| b.1.total_cmp(&a.1));
        Ok(attempts)
    }

    /// The opening, and `added` up to its last reply.
    fn chat(&self, added: &[Message]) -> Option<Chat> {
        Chat::of(self.task.opening.iter().chain(&added[..=added.iter().rposition(Message::is_assistant)?]))
    }

    /// The tools are text, which TRL parses, since their schemas have no common type.
    fn row(&self, mut columns: Value) -> Value {
        let Task { id, setup, slice, side, tools, .. } = self.task;
        columns["tools"] = json!(tools).to_string().into();
        columns["task"] = json!(id);
        columns["agent"] = json!(setup.agent);
        columns["slice"] = json!(slice);
        columns["split"] = json!(side.split);
        columns
    }
}
