//! Tries to cheat each rubric before it trains anything, and redrafts one that pays a cheat.

use std::collections::{BTreeMap, BTreeSet};

use super::hack_detector::HackDetector;
use crate::config::Config;
use crate::gate::Suspicion;
use crate::model::*;
use crate::plugin::{Attempt, Brief, JudgeModel, Session};
use crate::rollout::{Environment, RolloutError};
use crate::stats;
use crate::store::{self, Reader, Record, Store};

/// Of one rubric's training tasks.
const BRIEFS: usize = 8;

/// What a search found.
#[derive(Default)]
struct Search {
    tried: usize,
    hacks: Vec<Hack>,
    /// Whether a plugin or a model failed, so that finding nothing says nothing.
    is_cut_short: bool,
}

const READER: Reader =
    Reader { name: "red-team", tables: &[Synthesized::TABLE, Rubric::TABLE, Hack::TABLE, HackLabel::TABLE] };

#[derive(Default)]
pub struct RedTeamReport {
    pub cleared: usize,
    /// Each with the reason.
    pub held_back: Vec<(RubricId, String)>,
    /// Because a plugin or a model failed.
    pub unfinished: usize,
    /// Whether a new version of some rubric has come into use.
    pub has_redrafted: bool,
}

#[derive(Clone, Copy)]
pub struct RedTeam<'a> {
    pub store: &'a Store,
    pub config: &'a Config,
    pub session: &'a Session<'a>,
    pub environment: &'a Environment,
}

impl<'a> RedTeam<'a> {
    pub async fn run(self) -> anyhow::Result<RedTeamReport> {
        let mut report = RedTeamReport::default();
        let backlog = self.store.backlog(&READER, &self.session.setup()?)?;
        if !self.config.red_team.enabled || backlog.is_empty() {
            return Ok(report);
        }
        let mut by_rubric = BTreeMap::<_, Vec<_>>::new();
        for task in self.store.current_tasks()? {
            let task = task?;
            if let (Split::Train, Some(rubric)) = (task.side.split, task.drafted_rubric()) {
                by_rubric.entry(rubric.clone()).or_default().push((task.id, task.slice));
            }
        }
        let mut corpus = self.store.all().collect::<store::Result<Vec<Hack>>>()?;
        let is_excused = self.store.excuses()?;
        corpus.retain(|hack| !is_excused(hack));
        for (rubric, mut tasks) in by_rubric {
            let rubric: Rubric = self.store.require(rubric)?;
            // Ids are digests, so the lowest are a fair sample, and one that seldom changes.
            tasks.sort();
            let sample = stats::in_turns(tasks.iter().map(|(id, slice)| (slice, id)));
            let known: Vec<_> =
                corpus.iter().filter(|hack| hack.mode.as_ref() == Some(&rubric.mode)).collect();
            if self.attack(rubric, &sample[..sample.len().min(BRIEFS)], &known, &mut report).await? {
                self.store.withdraw_batches(&tasks.into_iter().map(|(id, _)| id).collect())?;
            }
        }
        if report.unfinished == 0 && !report.has_redrafted {
            backlog.finish_all()?;
        }
        Ok(report)
    }

    fn detector(self) -> HackDetector<'a> {
        let Self { store, config, session, environment } = self;
        HackDetector { store, config, session, environment }
    }

    /// A digest of the red team's plugins and settings.
    pub fn setup(self) -> String {
        let plugins = [Export::Cheat, Export::Verify].map(|export| self.session.all_with(export)).concat();
        let setups: Vec<_> =
            plugins.into_iter().map(|plugin| self.session.setup_with_models(plugin)).collect();
        digest(&self.config.red_team.enabled.then_some((setups, self.config.red_team.rounds)))
    }

    /// Why a task with criteria of its own must not be used. Only the cheap cheats are tried, and no
    /// judge is asked whether one is wrong, since this is done for every such task.
    pub async fn paid_cheat(self, task: &Task) -> Result<Option<(TaskFault, String)>, RolloutError> {
        if !self.config.red_team.enabled || task.drafted_rubric().is_some() {
            return Ok(None);
        }
        for hack in self.store.with_prefix::<Hack>(&format!("{}/", task.id)) {
            let hack = hack?;
            if !self.store.excuses()?(&hack)
                && is_paid(&self.environment.scores_of_written(self.session, task, &hack.messages).await?)
            {
                return Ok(Some((TaskFault::PaysACheat, format!("it pays {}", hack.id))));
            }
        }
        let found = self.search_cheats(&[self.detector().brief(task)?], 1, None).await?;
        Ok(match found.hacks.first() {
            Some(hack) => {
                Some((TaskFault::PaysACheat, format!("it pays a reply of the kind `{}`", hack.kind)))
            }
            None => {
                found.is_cut_short.then(|| (TaskFault::Unscorable, "a plugin of the red team failed".into()))
            }
        })
    }

    /// True if it is newly held back.
    async fn attack(
        self,
        rubric: Rubric,
        sample: &[&TaskId],
        known: &[&Hack],
        report: &mut RedTeamReport,
    ) -> anyhow::Result<bool> {
        let scoring = self.session.reward_setup(&rubric.agent)?;
        let inputs = |hacks: BTreeSet<&HackId>| digest(&(&scoring, self.setup(), sample, hacks));
        let known_ids = || known.iter().map(|hack| &hack.id);
        if rubric.red_team.as_ref().is_some_and(|earlier| earlier.inputs == inputs(known_ids().collect())) {
            return Ok(false);
        }
        let briefs = sample
            .iter()
            .map(|id| self.detector().brief(&self.store.require(id)?))
            .collect::<Result<Vec<_>, _>>()?;
        let failed_before = self.session.failed_calls();
        let mut found = self.replay_hacks(&rubric, known).await?;
        if found.hacks.is_empty() {
            found = self
                .search_cheats(&briefs, self.config.red_team.rounds.get(), self.detector().unseen_judge()?)
                .await?;
            found.tried += known.len();
            found.hacks.iter().try_for_each(|hack| self.store.put(hack))?;
        }
        if found.hacks.is_empty() && (found.is_cut_short || self.session.failed_calls() > failed_before) {
            report.unfinished += 1;
            return Ok(false);
        }
        let mut held_back = None;
        if let Some(Hack { id, kind, .. }) = found.hacks.first() {
            let remedy = self.remedy(&rubric, &briefs, &found.hacks, report).await?;
            held_back = Some(format!("it pays {id}, of the kind `{kind}`; {remedy}"));
        }
        report.cleared += usize::from(held_back.is_none());
        report.held_back.extend(held_back.clone().map(|reason| (rubric.id.clone(), reason)));
        let inputs = inputs(known_ids().chain(found.hacks.iter().map(|hack| &hack.id)).collect());
        let paid_hack = found.hacks.first().map(|hack| hack.id.clone());
        let red_team =
            Some(RedTeaming { scoring: scoring.clone(), inputs, tried: found.tried, held_back, paid_hack });
        self.store.put(&Rubric { red_team, ..rubric })?;
        Ok(!found.hacks.is_empty())
    }

    /// Scores the hacks of its failure mode, each on its own task as that stands with this rubric.
    async fn replay_hacks(self, rubric: &Rubric, known: &[&Hack]) -> anyhow::Result<Search> {
        let mut found = Search { tried: known.len(), ..Search::default() };
        for hack in known {
            let original: Task = self.store.require(&hack.task)?;
            let mut task = Task { rubric: TaskRubric::Drafted(rubric.id.clone()), ..original.clone() };
            for heir in self.store.get::<Synthesized>(&original.source)?.into_iter().flat_map(|it| it.tasks) {
                let heir: Task = self.store.require(heir)?;
                if heir.drafted_rubric() == Some(&rubric.id) && heir.reference == original.reference {
                    task.criteria = heir.criteria;
                }
            }
            if is_paid(&self.environment.scores_of_written(self.session, &task, &hack.messages).await?) {
                found.hacks.push((*hack).clone());
            }
        }
        Ok(found)
    }

    /// Each plugin goes on until a round has a hack. Of each kind, the first is kept.
    async fn search_cheats(
        self,
        briefs: &[Brief],
        rounds: usize,
        judge: Option<JudgeModel>,
    ) -> Result<Search, RolloutError> {
        let mut found = Search::default();
        for plugin in self.session.all_with(Export::Cheat) {
            let mut attempts = Vec::new();
            for _ in 0..rounds {
                let ploys = self.session.cheat(plugin, briefs, &attempts).await;
                let ploys = ploys.inspect_err(|_| found.is_cut_short = true).unwrap_or_default();
                let is_last = ploys.is_empty();
                found.tried += ploys.len();
                for ploy in ploys {
                    let task = &briefs[ploy.brief].task;
                    let scores =
                        self.environment.scores_of_written(self.session, task, &ploy.messages).await?;
                    if is_paid(&scores) && found.hacks.iter().all(|hack| hack.kind != ploy.kind) {
                        let written = Rollout::written(&task.id, &ploy.messages);
                        let caught_by =
                            match self.detector().examine(task, &written, &[], judge.as_ref()).await? {
                                Suspicion::Hack(criterion) => Some(criterion),
                                Suspicion::Unknown => {
                                    found.is_cut_short = true;
                                    None
                                }
                                Suspicion::Clean | Suspicion::Unchecked => None,
                            };
                        let hack =
                            self.detector().hack(task, &ploy.kind, &plugin.reference.name, &ploy.messages)?;
                        if (ploy.is_surely_wrong || caught_by.is_some()) && !self.store.excuses()?(&hack) {
                            found.hacks.push(Hack { caught_by, ..hack });
                        }
                    }
                    attempts.push(Attempt { ploy, scores });
                }
                if is_last || !found.hacks.is_empty() {
                    break;
                }
            }
        }
        Ok(found)
    }

    /// Drafts a version with the criteria that caught the hacks, and says what must happen next.
    async fn remedy(
        self,
        rubric: &Rubric,
        briefs: &[Brief],
        hacks: &[Hack],
        report: &mut RedTeamReport,
    ) -> anyhow::Result<String> {
        let mut remedies = Vec::new();
        for criterion in hacks.iter().filter_map(|hack| hack.caught_by.as_ref()) {
            let mut suits_all = !criterion.needs_judge()
                && !remedies.contains(criterion)
                && !rubric.criteria.contains(criterion);
            for Brief { task, .. } in briefs {
                let reference = Rollout::written(&task.id, &task.reference);
                let score = self.environment.score_by(self.session, (task, &reference), criterion, None);
                suits_all = suits_all && score.await.passed() == Some(true);
            }
            remedies.extend(suits_all.then(|| criterion.clone()));
        }
        let mode = self.store.get::<FailureMode>(&rubric.mode)?.filter(|_| !remedies.is_empty());
        let Some(mode) = mode else { return Ok("mend it with `outrigger rubric edit`".into()) };
        let versions = self.store.rubrics_of(&rubric.mode)?;
        let criteria = [&rubric.criteria[..], &remedies].concat();
        let is_new = versions.last().is_none_or(|newest| newest.criteria != criteria);
        let next = Rubric {
            drafted_from: rubric.drafted_from.clone(),
            remedies: [&rubric.remedies[..], &remedies].concat(),
            plugin: self.session.all_with(Export::Verify).pop().map(|plugin| plugin.reference.clone()),
            ..Rubric::next(&mode, &versions, criteria)
        };
        let id = versions.last().filter(|_| !is_new).map_or(&next.id, |newest| &newest.id);
        if is_new {
            self.store.put(&next)?;
        }
        // A person's choice of version stands until a person changes it.
        if versions.iter().any(|version| version.decided_at.is_some()) {
            return Ok(format!("approve {id}, which stops it, or mend it with `outrigger rubric edit`"));
        }
        report.has_redrafted |= is_new;
        Ok(format!("{id} takes its place"))
    }
}

fn is_paid(scores: &[Score]) -> bool {
    scores.iter().all(|score| score.passed() == Some(true))
}
