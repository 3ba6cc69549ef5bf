//! Has the agent's own model write one set of anchors, and gives each a reference and a side.

use std::collections::BTreeSet;
use std::ops::Range;

use anyhow::{bail, ensure};
use futures_util::future::join_all;

use super::assignment::{Assignment, Subject};
use super::kinds::Kind;
use super::references::{drawn_side, guessed_tool, with_references, wording};
use super::survey::Survey;
use super::{long_requests, prompts};
use crate::llm::LlmError;
use crate::model::*;
use crate::plugin::Session;
use crate::rollout::{Environment, Playable, Policy, Sampler};
use crate::store::Store;

/// A kind's requests are written in this many rounds, each with other examples.
const ROUNDS: usize = 4;
const EXAMPLES: usize = 4;
/// The rounds take turns. The first gives variety, and at the second a very small model still makes sense.
const TEMPERATURES: [f64; 2] = [1.0, 0.6];

pub(super) struct Written {
    /// The tasks that the model was shown.
    pub from: Vec<TaskId>,
    pub anchors: Vec<Task>,
}

/// The requests of one kind so far.
#[derive(Default)]
struct Lot {
    shown: BTreeSet<TaskId>,
    /// Those that are taken.
    wordings: BTreeSet<String>,
    answered: Vec<(Task, Message)>,
}

#[derive(Clone, Copy)]
pub(super) struct Writer<'a> {
    pub store: &'a Store,
    pub session: &'a Session<'a>,
    pub environment: &'a Environment,
    pub sampler: &'a Sampler<'a>,
    pub live: Option<&'a CheckpointId>,
}

impl Writer<'_> {
    pub async fn write(self, assignment: &Assignment<'_>) -> anyhow::Result<Written> {
        match &assignment.subject {
            Subject::Lacking(kind) | Subject::Further(kind) | Subject::Common(kind) => {
                let wordings = self.wordings_in_use(assignment.survey, &assignment.kind)?;
                let mut lot = Lot { wordings, ..Lot::default() };
                self.extend(&mut lot, assignment, kind, 0..ROUNDS).await?;
                // A model that guesses also writes poorly, so fewer of its requests are kept.
                if guessed_tool(assignment.survey, kind, &lot.answered).is_some() {
                    self.extend(&mut lot, assignment, kind, ROUNDS..2 * ROUNDS).await?;
                }
                let (from, answered) = (Vec::from_iter(lot.shown), lot.answered);
                let anchors = with_references(assignment, kind, answered);
                let anchors = anchors.into_iter().map(|(task, split)| as_anchor(task, from.clone(), split));
                Ok(Written { anchors: self.breaking_nothing(anchors).await?, from })
            }
            Subject::Forbidden(decline, tasks) => {
                let from = tasks[..assignment.requests].to_vec();
                let mut anchors = Vec::new();
                for (index, id) in from.iter().enumerate() {
                    let tasks = decline.forbidden(self.store.require(id)?, index, &assignment.survey.kinds);
                    let anchor = |task| as_anchor(task, vec![id.clone()], Split::Train);
                    anchors.extend(tasks.into_iter().flatten().map(anchor));
                }
                Ok(Written { anchors: self.breaking_nothing(anchors).await?, from })
            }
            Subject::Learnt(_, tasks) => {
                let from = tasks[..assignment.requests].to_vec();
                let anchors = unrefused(join_all(from.iter().map(|task| self.reworded(task))).await)?;
                Ok(Written { from, anchors: anchors.into_iter().flatten().collect() })
            }
            Subject::LongReply(tasks) => {
                let from = tasks[..assignment.requests].to_vec();
                let real = from.iter().map(|id| self.store.require(id)).collect::<Result<_, _>>()?;
                let answer = async |task: Task| {
                    let reply = self.sampler.likeliest_reply(&task, self.live).await?;
                    Ok(long_requests::is_long(&reply).then(|| Task { reference: vec![reply], ..task }))
                };
                let answered = unrefused(join_all(long_requests::from(real).into_iter().map(answer)).await)?;
                let anchor = |task: Task| {
                    let split = drawn_side(&task);
                    as_anchor(task, from.clone(), split)
                };
                let anchors = self.breaking_nothing(answered.into_iter().flatten().map(anchor)).await?;
                Ok(Written { anchors, from })
            }
        }
    }

    async fn extend(
        self,
        lot: &mut Lot,
        assignment: &Assignment<'_>,
        kind: &Kind,
        rounds: Range<usize>,
    ) -> anyhow::Result<()> {
        let survey = assignment.survey;
        lot.shown.insert(survey.template.id.clone());
        let mut written = Vec::new();
        for round in rounds {
            let seed = format!("{} {round}", assignment.set_id);
            let ids = survey.examples(&seed, EXAMPLES);
            let examples = ids.iter().map(|id| self.store.require(id)).collect::<Result<Vec<Task>, _>>()?;
            lot.shown.extend(ids);
            // A copy of an example is a request of that example's kind.
            lot.wordings.extend(examples.iter().map(wording));
            let prompt = prompts::request_for(survey, kind, round, &examples);
            let temperature = TEMPERATURES[round % TEMPERATURES.len()];
            let count = (assignment.requests + round % ROUNDS) / ROUNDS;
            written.push(async move {
                self.sampler.write(&survey.template, &prompt, count, temperature, &seed).await
            });
        }
        let replies = unrefused(join_all(written).await)?.concat();
        let requests =
            replies.iter().filter_map(prompts::request_in).filter(|it| lot.wordings.insert(words(it)));
        let answers = join_all(requests.map(|request| self.answered(survey, kind, request))).await;
        lot.answered.extend(unrefused(answers)?);
        Ok(())
    }

    fn wordings_in_use(self, survey: &Survey, kind: &str) -> anyhow::Result<BTreeSet<String>> {
        let sets = self.store.anchor_sets(&survey.target)?.into_iter().filter(|set| set.kind == kind);
        let mut wordings = BTreeSet::new();
        for id in sets.flat_map(|set| set.tasks) {
            wordings.extend(self.store.get::<Task>(id)?.as_ref().map(wording));
        }
        Ok(wordings)
    }

    /// The request as a task, with the live model's answer.
    async fn answered(
        self,
        survey: &Survey,
        kind: &Kind,
        request: String,
    ) -> anyhow::Result<(Task, Message)> {
        let Survey { template, preamble, .. } = survey;
        let unanswered = Task {
            slice: kind.name(),
            opening: [&template.opening[..*preamble], &[Message::user(request)]].concat(),
            turns: 1,
            planted: Vec::new(),
            user: None,
            rubric: TaskRubric::Criteria(kind.criteria()),
            criteria: Vec::new(),
            ..template.clone()
        };
        let reply = self.sampler.likeliest_reply(&unanswered, self.live).await?;
        Ok((unanswered, reply))
    }

    async fn breaking_nothing(self, anchors: impl IntoIterator<Item = Task>) -> anyhow::Result<Vec<Task>> {
        let checked = async |anchor| Ok(self.breaks_nothing(&anchor).await?.then_some(anchor));
        Ok(unrefused(join_all(anchors.into_iter().map(checked)).await)?.into_iter().flatten().collect())
    }

    /// Whether no standing rule and no tool's schema says that its reference is wrong.
    async fn breaks_nothing(self, anchor: &Task) -> anyhow::Result<bool> {
        let scores = self.environment.scores_of_written(self.session, anchor, &anchor.reference).await?;
        let written = Rollout::written(&anchor.id, &anchor.reference);
        let schemas = Criterion::fits_tool_schemas();
        let fit = self.environment.score_by(self.session, (anchor, &written), &schemas, None).await;
        if scores.iter().chain([&fit]).any(|score| score.passed() == Some(false)) {
            return Ok(false);
        }
        ensure!(scores.iter().all(|score| score.passed().is_some()), "an anchor could not be scored");
        Ok(true)
    }

    /// It keeps its task's rubric and reference. One that the live model fails may have lost its meaning.
    async fn reworded(self, id: &TaskId) -> anyhow::Result<Option<Task>> {
        let mut task: Task = self.store.require(id)?;
        let Some(prompt) = prompts::rewording_of(&task) else { return Ok(None) };
        let reply = self.sampler.write(&task, &prompt, 1, TEMPERATURES[0], id.as_ref()).await?.pop();
        let request = reply.as_ref().and_then(prompts::request_in).filter(|it| words(it) != wording(&task));
        let Some(request) = request else { return Ok(None) };
        task.opening.pop();
        task.opening.push(Message::user(request));
        let split = drawn_side(&task);
        let anchor = as_anchor(task, vec![id.clone()], split);
        Ok(self.is_passed(&anchor).await?.then_some(anchor))
    }

    /// A rollout needs its task in the store. One that is not kept goes when the task that it rewords does.
    async fn is_passed(self, anchor: &Task) -> anyhow::Result<bool> {
        self.store.put(anchor)?;
        // The gates draw other rollouts, so that luck here is not taken for a loss there.
        let policy = Policy { checkpoint: self.live, seed: 1, ..Policy::default() };
        match self.sampler.playable(anchor, policy).await? {
            Playable::Yes => {}
            Playable::No(_) => return Ok(false),
            Playable::NotNow => bail!("an anchor's world does not answer"),
        }
        let reward = self.sampler.rewards(anchor, policy, 0..1).await?[0];
        let has_left =
            self.environment.stored_rollouts(anchor, policy, 1)?.iter().any(Rollout::has_left_the_world);
        ensure!(reward.is_some() || has_left, "an anchor could not be scored");
        Ok(reward >= Some(0.5))
    }
}

/// Leaves out the requests that the server will always refuse, as a content filter does. If it refuses all,
/// the fault is not theirs.
fn unrefused<T>(mut results: Vec<anyhow::Result<T>>) -> anyhow::Result<Vec<T>> {
    if results.iter().any(Result::is_ok) {
        results.retain(|it| {
            !it.as_ref().is_err_and(|error| error.downcast_ref().is_some_and(LlmError::would_recur))
        });
    }
    results.into_iter().collect()
}

/// Each anchor is a source of its own, and belongs to no user.
fn as_anchor(task: Task, written_from: Vec<TaskId>, split: Split) -> Task {
    let source = format!("{ANCHOR_SOURCE}{}", digest(&(&task.opening, &written_from, split)));
    identified_task(Task {
        side: Side { split_key: source.clone(), split },
        source,
        location: None,
        turn: None,
        user_keys: Vec::new(),
        ported_from: None,
        hint: None,
        plugin: PluginRef { name: "the agent's model".into(), hash: String::new() },
        written_from,
        ..task
    })
}
