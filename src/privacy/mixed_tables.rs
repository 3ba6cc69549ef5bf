//! What erasure does to each table whose records hold the data of many users together.

use std::collections::{BTreeMap, BTreeSet};

use crate::model::*;
use crate::store::{Mixed, Result, Store};

pub(super) struct Erased<'a> {
    /// The episodes and documents that are erased, or whose findings and tasks are.
    pub sources: &'a BTreeSet<String>,
    /// Those, and the users, modes, rubrics, criteria and tasks that go with them.
    pub ids: &'a BTreeSet<String>,
}

pub(super) fn erase_from(store: &Store, table: Mixed, Erased { sources, ids }: &Erased) -> Result<()> {
    match table {
        Mixed::Rubrics => store.remove_if(|rubric: &Rubric| Ok(ids.contains(rubric.id.as_ref()))).map(drop),
        Mixed::FailureModes => {
            store.remove_if(|mode: &FailureMode| Ok(ids.contains(mode.id.as_ref()))).map(drop)
        }
        // Their pairs have gone with their tasks.
        Mixed::Verdicts => Ok(()),
        Mixed::DeferredRequests => store.remove_if(|deferred| is_about(store, deferred, ids)).map(drop),
        Mixed::Runs => erase_notes(store, ids),
        Mixed::Cursors => store.reset_cursors(),
        Mixed::LookUps => {
            store.remove_if(|it: &LookUps| Ok(it.about.iter().any(|id| sources.contains(id)))).map(drop)
        }
    }
}

fn erase_notes(store: &Store, ids: &BTreeSet<String>) -> Result<()> {
    for run in store.all::<Run>() {
        let run = run?;
        if run.quotes.as_ref().is_none_or(|quotes| quotes.iter().any(|id| ids.contains(id))) {
            store.put(&Run {
                note: "this note was erased with an episode".into(),
                quotes: Some(Vec::new()),
                ..run
            })?;
        }
    }
    Ok(())
}

fn is_about(store: &Store, deferred: &DeferredRequest, ids: &BTreeSet<String>) -> Result<bool> {
    let DeferredAction::Feedback(FeedbackRequest { call, episode, .. }) = &deferred.request else {
        return Ok(false);
    };
    let stored = call.as_ref().map(|id| store.archive().get::<Call>(id)).transpose()?.flatten();
    Ok([call, episode, &stored.map(|it| it.episode.to_string())]
        .into_iter()
        .flatten()
        .any(|id| ids.contains(id)))
}

/// Adds the modes that must go to `ids`.
///
/// What names only tools and kinds of finding stands while other episodes support it. What a model wrote
/// or embedded may carry an episode's words, so it goes with that episode, and is made again without.
pub(super) fn forget_in_modes(
    store: &Store,
    episodes: &BTreeSet<EpisodeId>,
    ids: &mut BTreeSet<String>,
) -> Result<()> {
    let mut others = store.all().collect::<Result<Vec<Grouped>>>()?;
    others.retain(|grouped| !episodes.contains(&grouped.episode));
    for mode in store.all::<FailureMode>() {
        let mut mode = mode?;
        let members = || others.iter().filter(|it| it.assignments.iter().any(|it| it.mode == mode.id));
        let is_structural = mode.centre.is_empty() && mode.name == mode.key;
        match members().next() {
            _ if !mode.founders.iter().any(|founder| episodes.contains(founder)) => {}
            Some(heir) if is_structural => {
                (mode.founders, mode.founder_key) = (vec![heir.episode.clone()], heir.split_key.clone())
            }
            _ => {
                members().try_for_each(|member| store.remove::<Grouped>(&member.episode))?;
                ids.insert(mode.id.to_string());
            }
        }
        mode.extent.examples.retain(|episode| !episodes.contains(episode));
        store.put(&mode)?;
    }
    Ok(())
}

/// Gives the rubrics that must go, by the same rule, and adds them and their words to `ids`.
pub(super) fn forget_in_rubrics(
    store: &Store,
    episodes: &BTreeSet<EpisodeId>,
    ids: &mut BTreeSet<String>,
) -> Result<BTreeMap<RubricId, Rubric>> {
    let is_written = |it: &Criterion| matches!(it, Criterion::Question { .. } | Criterion::Custom { .. });
    let erased = |from: &mut Vec<EpisodeId>| from.extract_if(.., |it| episodes.contains(it)).count() > 0;
    let mut gone = BTreeMap::new();
    for rubric in store.all::<Rubric>() {
        let mut rubric = rubric?;
        let was_seen = erased(&mut rubric.drafted_from);
        let was_tried = erased(&mut rubric.tried_on);
        let written: Vec<_> = rubric.criteria.iter().filter(|it| is_written(it)).map(digest).collect();
        let is_unsupported = rubric.drafted_from.is_empty() && rubric.decided_at.is_none();
        if ids.contains(rubric.mode.as_ref()) || was_seen && (is_unsupported || !written.is_empty()) {
            ids.extend(written.into_iter().chain([rubric.id.to_string()]));
            gone.insert(rubric.id.clone(), rubric);
        } else if was_seen || was_tried {
            rubric.trials.retain(|trial| !(was_seen && is_written(&trial.criterion)));
            store.put(&rubric)?;
        }
    }
    Ok(gone)
}
