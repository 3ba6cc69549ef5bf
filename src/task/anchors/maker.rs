//! Has the agent's own model write anchors, and gives each a reference and a side.

use std::collections::BTreeSet;

use futures_util::future::try_join_all;
use futures_util::{StreamExt, TryStreamExt, stream};
use serde::{Deserialize, Serialize};

use super::kinds::Kind;
use super::prompts;
use super::survey::Survey;
use crate::config::Config;
use crate::model::*;
use crate::plugin::Session;
use crate::rollout::{Environment, Forecast, Playable, Policy, Sampler};
use crate::store::{Changes, Store};

/// A kind's requests are written in this many rounds, each with other examples.
const ROUNDS: usize = 4;
const EXAMPLES: usize = 4;
/// With fewer requests, a kind would have none on one side.
const FEWEST_PER_KIND: usize = 8;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct AnchorReport {
    pub kinds: usize,
    pub kept: usize,
    /// The kinds that a server, a scorer or the budget kept from being written. The next run tries them again.
    pub unfinished: usize,
}

/// A set's anchors, before they are given their sides.
struct Written {
    /// The tasks that the writer was shown.
    from: Vec<TaskId>,
    /// Those that the live model passes.
    passed: Vec<Task>,
    /// Those on which it chose another value, each with the right one in its reference.
    corrected: Vec<Task>,
}

/// What one set of anchors is written for.
enum Subject<'a> {
    Lacking(&'a Kind),
    /// A kind that the live checkpoint has learnt, with some of its tasks.
    Learnt(&'a String, Vec<TaskId>),
}

struct Assignment<'a> {
    survey: &'a Survey,
    subject: Subject<'a>,
    requests: usize,
}

impl Assignment<'_> {
    fn kind(&self) -> String {
        match &self.subject {
            Subject::Lacking(kind) => kind.name(),
            Subject::Learnt(kind, _) => (*kind).clone(),
        }
    }

    fn set_id(&self) -> String {
        let is_reworded = matches!(self.subject, Subject::Learnt(..));
        digest(&(&self.survey.target, &self.survey.version, self.kind(), is_reworded))
    }
}

#[derive(Clone, Copy)]
pub struct AnchorMaker<'a> {
    pub store: &'a Store,
    pub config: &'a Config,
    pub session: &'a Session<'a>,
    pub environment: &'a Environment,
    pub routing: &'a Routing,
}

impl AnchorMaker<'_> {
    /// Writes the sets that are missing, for one target or for all, and drops those that are no longer needed.
    pub async fn run(self, sampler: &Sampler<'_>, only: Option<&Target>) -> anyhow::Result<AnchorReport> {
        let mut report = AnchorReport::default();
        for survey in &Survey::all(self.store, self.routing)? {
            let has_enough = survey.tasks >= self.config.curate.min_tasks.get();
            if !only.map_or(has_enough, |target| *target == survey.target) {
                continue;
            }
            let wanted = BTreeSet::from_iter(self.assignments(survey).iter().map(Assignment::set_id));
            self.store
                .remove_if(|set: &AnchorSet| Ok(set.target == survey.target && !wanted.contains(&set.id)))?;
            let sets = stream::iter(self.missing(survey)?).map(async |it| self.make_set(sampler, &it).await);
            let kept: Vec<_> = sets.buffered(self.config.rollouts.concurrency.get()).try_collect().await?;
            report.kinds += kept.iter().flatten().count();
            report.kept += kept.iter().flatten().sum::<usize>();
            report.unfinished += kept.iter().filter(|it| it.is_none()).count();
        }
        Ok(report)
    }

    /// Writing a request is taken to cost as much as answering it.
    pub fn forecast(self, forecast: &mut Forecast) -> anyhow::Result<()> {
        for survey in &Survey::all(self.store, self.routing)? {
            if survey.tasks >= self.config.curate.min_tasks.get() {
                let requests: usize = self.missing(survey)?.iter().map(|it| it.requests).sum();
                let unplayed = Task { id: TaskId::fresh(), ..survey.template.clone() };
                self.environment.forecast(&unplayed, Policy::default(), 2 * requests, 1, forecast)?;
            }
        }
        Ok(())
    }

    /// With more kinds than the limit has room for, whole tools come before single values.
    fn assignments(self, survey: &Survey) -> Vec<Assignment<'_>> {
        let settings = &self.config.anchors;
        let mut subjects = Vec::from_iter(survey.learnt().map(|(kind, tasks)| Subject::Learnt(kind, tasks)));
        let by_tool = survey.lacking().map(|kind| match kind {
            Kind::NoTool => (None, kind),
            Kind::Tool(tool) | Kind::Value { tool, .. } => (Some(&tool.name), kind),
        });
        subjects.splice(..0, crate::stats::in_turns(by_tool).into_iter().map(Subject::Lacking));
        let share = settings.max_requests / subjects.len().max(1);
        let requests = settings.per_kind.min(share.max(FEWEST_PER_KIND));
        subjects.truncate(settings.max_requests.checked_div(requests).unwrap_or(0));
        let assignment = |subject| {
            let requests =
                if let Subject::Learnt(_, tasks) = &subject { requests.min(tasks.len()) } else { requests };
            Assignment { survey, subject, requests }
        };
        subjects.into_iter().map(assignment).collect()
    }

    fn missing(self, survey: &Survey) -> anyhow::Result<Vec<Assignment<'_>>> {
        let stored =
            BTreeSet::from_iter(self.store.anchor_sets(&survey.target)?.into_iter().map(|set| set.id));
        let mut assignments = self.assignments(survey);
        assignments.retain(|it| !stored.contains(&it.set_id()));
        Ok(assignments)
    }

    /// Gives how many anchors it kept. None if it could not be finished, as the sampler's failure says.
    async fn make_set(
        self,
        sampler: &Sampler<'_>,
        assignment: &Assignment<'_>,
    ) -> anyhow::Result<Option<usize>> {
        let Survey { target, version, template, .. } = assignment.survey;
        let made = match &assignment.subject {
            Subject::Lacking(kind) => self.new_requests(sampler, assignment, kind).await,
            Subject::Learnt(_, tasks) => self.rewordings(sampler, &tasks[..assignment.requests]).await,
        };
        let Some(Written { from: written_from, mut passed, corrected }) = sampler.noting(template, made)?
        else {
            return Ok(None);
        };
        // The gates get none that the live model fails, since a gain on those would hide a loss on the others.
        passed.iter_mut().step_by(2).for_each(|anchor| anchor.side.split = Split::HeldOut);
        let mut changes = Changes::default();
        let mut tasks = Vec::new();
        for anchor in passed.into_iter().chain(corrected) {
            changes.put(&anchor);
            tasks.push(anchor.id);
        }
        let kept = tasks.len();
        let id = assignment.set_id();
        let kind = assignment.kind();
        changes.put(&AnchorSet {
            id,
            target: target.clone(),
            version: version.clone(),
            kind,
            written_from,
            tasks,
        });
        self.store.commit(changes)?;
        Ok(Some(kept))
    }

    async fn new_requests(
        self,
        sampler: &Sampler<'_>,
        assignment: &Assignment<'_>,
        kind: &Kind,
    ) -> anyhow::Result<Written> {
        let survey = assignment.survey;
        let template = &survey.template;
        let mut shown = BTreeSet::from([template.id.clone()]);
        let mut wordings = BTreeSet::new();
        let mut requests = Vec::new();
        for round in 0..ROUNDS {
            let ids = survey.examples(&format!("{} {round}", kind.name()), EXAMPLES);
            let examples = ids.iter().map(|id| self.store.require(id)).collect::<Result<Vec<Task>, _>>()?;
            shown.extend(ids);
            let prompt = prompts::request_for(survey, kind, round, &examples);
            let count = (assignment.requests + round) / ROUNDS;
            let replies = sampler.write(template, &prompt, count).await?;
            requests.extend(
                replies.iter().filter_map(prompts::request_in).filter(|it| wordings.insert(words(it))),
            );
        }
        let shown = Vec::from_iter(shown);
        let answer = async |request: String| {
            let mut opening = template.opening[..survey.preamble].to_vec();
            opening.push(Message::user(request));
            let unanswered = Task {
                slice: kind.name(),
                opening,
                turns: 1,
                planted: Vec::new(),
                user: None,
                rubric: TaskRubric::Criteria(kind.criteria()),
                criteria: Vec::new(),
                ..template.clone()
            };
            let reply = sampler.likeliest_reply(&unanswered, self.routing.get(&survey.target)).await?;
            let is_passed = kind.is_shown_by(&reply);
            let reference = if is_passed { Some(reply) } else { kind.corrected(reply) };
            let Some(reference) = reference.filter(|it| it.tool_calls.len() <= 1) else { return Ok(None) };
            let anchor = as_anchor(Task { reference: vec![reference], ..unanswered }, shown.clone());
            anyhow::Ok(self.breaks_nothing(&anchor).await?.then_some((anchor, is_passed)))
        };
        let answered = try_join_all(requests.into_iter().map(answer)).await?;
        let mut written = Written { from: shown, passed: Vec::new(), corrected: Vec::new() };
        for (anchor, is_passed) in answered.into_iter().flatten() {
            if is_passed { &mut written.passed } else { &mut written.corrected }.push(anchor);
        }
        Ok(written)
    }

    /// Whether no standing rule and no tool's schema says that its reference is wrong.
    async fn breaks_nothing(self, anchor: &Task) -> anyhow::Result<bool> {
        let checked = Task { criteria: vec![Criterion::fits_tool_schemas()], ..anchor.clone() };
        let scores = self.environment.scores_of_written(self.session, &checked, &anchor.reference).await?;
        Ok(scores.iter().all(|score| score.passed() != Some(false)))
    }

    /// Each keeps its task's rubric and reference. One that the live model fails may have lost its meaning.
    async fn rewordings(self, sampler: &Sampler<'_>, tasks: &[TaskId]) -> anyhow::Result<Written> {
        let reword = async |id: &TaskId| {
            let mut task: Task = self.store.require(id)?;
            let Some(prompt) = prompts::rewording_of(&task) else { return Ok(None) };
            let reply = sampler.write(&task, &prompt, 1).await?.pop();
            let said = task.opening.pop().as_ref().map(Message::text).unwrap_or_default();
            let request = reply.as_ref().and_then(prompts::request_in).filter(|it| words(it) != words(&said));
            let Some(request) = request else { return Ok(None) };
            task.opening.push(Message::user(request));
            let anchor = as_anchor(task, vec![id.clone()]);
            anyhow::Ok(self.is_passed(sampler, &anchor).await?.then_some(anchor))
        };
        let anchors = try_join_all(tasks.iter().map(reword)).await?;
        Ok(Written {
            from: tasks.to_vec(),
            passed: anchors.into_iter().flatten().collect(),
            corrected: Vec::new(),
        })
    }

    /// A rollout needs its task in the store. One that is not kept goes when the task that it rewords does.
    async fn is_passed(self, sampler: &Sampler<'_>, anchor: &Task) -> anyhow::Result<bool> {
        self.store.put(anchor)?;
        let checkpoint = anchor.setup.target().and_then(|target| self.routing.get(&target));
        let policy = Policy { checkpoint, seed: 1, ..Policy::default() };
        if !matches!(sampler.playable(anchor, policy).await?, Playable::Yes) {
            return Ok(false);
        }
        Ok(sampler.rewards(anchor, policy, 0..1).await?[0] >= Some(0.5))
    }
}

/// Each anchor is a source of its own, and belongs to no user.
fn as_anchor(task: Task, written_from: Vec<TaskId>) -> Task {
    let source = format!("{ANCHOR_SOURCE}{}", digest(&(&task.opening, &written_from)));
    identified_task(Task {
        side: Side { split_key: source.clone(), split: Split::Train },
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
