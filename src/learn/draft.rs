//! Groups the training side's failures into modes, and keeps a rubric for each.

use std::collections::{BTreeMap, BTreeSet};

use super::{FEW_USERS, Learner, extent, with_remarks};
use crate::model::*;
use crate::plugin::{Panelist, Plugin};
use crate::store;

/// The most failed examples, and the most good ones, to draft from and to try criteria on.
const EXAMPLES: usize = 32;
const WAITING: &str = "a model was out of reach or of budget; the next run tries again";

/// An episode that bears on a mode. One with no assignment is simply a good episode.
#[derive(Clone, Copy, serde::Serialize)]
pub(super) struct Example<'a> {
    pub episode: &'a EpisodeId,
    pub assignment: Option<&'a Assignment>,
    inputs: &'a str,
}

/// Failed, then good.
pub(super) type Examples<'a> = [Vec<Example<'a>>; 2];

impl Learner<'_> {
    pub async fn draft(self) -> anyhow::Result<String> {
        let left_out = self.group().await?;
        let drafter = self.session.with(Export::Draft)?;
        let judge = self.session.qualified_judges()?.into_iter().next();
        let mut by_agent: BTreeMap<String, Vec<Grouped>> = BTreeMap::new();
        for grouped in self.store.all::<Grouped>().rev() {
            let grouped = grouped?;
            by_agent.entry(grouped.agent.clone()).or_default().push(grouped);
        }
        by_agent.values_mut().for_each(|episodes| episodes.sort_by_key(|it| std::cmp::Reverse(it.at)));
        let episodes_of = |mode: &FailureMode| by_agent.get(&mode.agent).map_or(&[][..], Vec::as_slice);

        let mut modes = self.store.all().collect::<store::Result<Vec<FailureMode>>>()?;
        let now = chrono::Utc::now();
        modes.iter_mut().for_each(|mode| mode.extent = extent::of(&mode.id, episodes_of(mode), now));
        // Of two modes with the same criteria, the commoner keeps the rubric.
        modes.sort_by_key(|mode| std::cmp::Reverse(mode.extent.sources));
        let versions = self.store.rubric_versions()?;
        let (mut shown, mut drafted) = (0, 0);
        for mut mode in modes {
            let (episodes, versions) =
                (episodes_of(&mode), versions.get(&mode.id).map_or(&[][..], Vec::as_slice));
            if versions.is_empty()
                && !episodes.iter().flat_map(|it| &it.assignments).any(|it| it.mode == mode.id)
            {
                self.store.remove::<FailureMode>(&mode.id)?;
                continue;
            }
            if mode.extent.episodes > 0 {
                shown += 1;
                drafted +=
                    usize::from(self.redraft(&mut mode, episodes, versions, drafter, judge.as_ref()).await?);
            }
            self.store.put(&mode)?;
        }
        let in_use: usize = self.store.rubrics_in_use()?.values().map(Vec::len).sum();
        let note = match shown {
            0 => "no failure modes: no training episode shows a failure".into(),
            _ => format!("{shown} failure modes, {drafted} new rubrics"),
        };
        let lacking =
            (usize::saturating_sub(shown, in_use), "have no rubric, and `outrigger modes` says why");
        Ok(with_remarks(note, [lacking, (left_out, "new modes were past the limits")]))
    }

    /// True if it made a new version. The mode's note says what came of it.
    async fn redraft(
        self,
        mode: &mut FailureMode,
        episodes: &[Grouped],
        versions: &[Rubric],
        drafter: &Plugin,
        judge: Option<&Panelist>,
    ) -> anyhow::Result<bool> {
        let decided = Rubric::chosen(versions);
        if decided.is_some_and(|rubric| rubric.state == RubricState::Retired) {
            (mode.note, mode.drafted_from) = ("its rubric is retired".into(), String::new());
            return Ok(false);
        }
        let [seen, unseen] = halves(&mode.id, episodes);
        let setups = (self.session.setup_with_models(drafter), self.session.scorers_setup());
        let inputs = digest(&(setups, judge, &seen, &unseen));
        if mode.drafted_from == inputs {
            return Ok(false);
        }
        if self.session.calls_cut_short() > 0 {
            mode.note = WAITING.into();
            return Ok(false);
        }
        if unseen[0].is_empty() {
            mode.note = format!("only one user shows it, so there is none to try criteria on; {FEW_USERS}");
            return Ok(false);
        }
        let read = |examples: &[Example]| {
            examples
                .iter()
                .filter_map(|it| self.mined_transcript(it.episode).transpose())
                .collect::<store::Result<_>>()
        };
        let Ok(proposed) = self.session.draft(drafter, mode, &[read(&seen[0])?, read(&seen[1])?]).await
        else {
            mode.note = "the plugin that drafts failed; the run's note says why".into();
            return Ok(false);
        };
        let trials = self.try_criteria(proposed, &seen, &unseen, judge).await?;
        if self.session.calls_cut_short() > 0 {
            mode.note = WAITING.into();
            return Ok(false);
        }
        mode.drafted_from = inputs;
        let mut criteria: Vec<_> =
            trials.iter().filter(|it| it.dropped.is_none()).map(|it| it.criterion.clone()).collect();
        let remedies = versions.last().map(|newest| newest.remedies.clone()).unwrap_or_default();
        if !criteria.is_empty() {
            criteria.retain(|criterion| !remedies.contains(criterion));
            criteria.extend(remedies.iter().cloned());
        }
        let in_use = self.store.rubrics_in_use()?.remove(&mode.agent).unwrap_or_default();
        let is_same = |rubric: &&Rubric| {
            rubric.criteria.len() == criteria.len() && criteria.iter().all(|it| rubric.criteria.contains(it))
        };
        if let Some(same) = versions.last().into_iter().chain(&in_use).find(is_same) {
            mode.note = format!("{} has its criteria", same.id);
            return Ok(false);
        }
        if criteria.is_empty() {
            let why = trials.first().and_then(|trial| trial.dropped.as_ref());
            mode.note = why.map_or("no criterion was proposed".into(), |why| {
                format!("no criterion was kept: the first {why}")
            });
            return Ok(false);
        }
        let ids =
            |examples: &Examples| examples.iter().flatten().map(|example| example.episode.clone()).collect();
        let rubric = Rubric {
            drafted_from: ids(&seen),
            tried_on: ids(&unseen),
            trials,
            remedies,
            plugin: Some(drafter.reference.clone()),
            ..Rubric::next(mode, versions, criteria)
        };
        self.store.put(&rubric)?;
        mode.note = format!("{} has its criteria", rubric.id);
        Ok(true)
    }
}

/// One example from each source, dealt in turn to those that a plugin drafts from and those that it does not see.
fn halves<'a>(mode: &FailureModeId, episodes: &'a [Grouped]) -> [Examples<'a>; 2] {
    let assignment =
        |grouped: &'a Grouped| grouped.assignments.iter().find(|assignment| assignment.mode == *mode);
    // Where one reply is held against a reference, other good episodes have nothing to say.
    let has_references = episodes.iter().filter_map(assignment).any(|it| it.reference.is_some());
    let (mut halves, mut sources) = (<[Examples; 2]>::default(), BTreeSet::new());
    for (class, failed) in [true, false].into_iter().enumerate() {
        let belongs = |grouped: &&'a Grouped| {
            assignment(grouped)
                .map_or(!failed && grouped.is_good && !has_references, |it| it.failed == failed)
        };
        let chosen = episodes.iter().filter(belongs).filter(|grouped| sources.insert(&grouped.split_key));
        for (index, grouped) in chosen.take(2 * EXAMPLES).enumerate() {
            let example = Example {
                episode: &grouped.episode,
                assignment: assignment(grouped),
                inputs: &grouped.inputs,
            };
            halves[index % 2][class].push(example);
        }
    }
    halves
}
