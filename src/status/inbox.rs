//! The questions for a person, with those whose answers would change most first.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::ops::Range;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::census::Census;
use super::episodes::review;
use crate::model::*;
use crate::release::{self, LiveRouting, Verdicts};
use crate::store::{Result, Store};

/// Of each kind, so that none crowds out the others.
const MOST_SHOWN: usize = 5;

/// In the order that they are asked.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum QuestionKind {
    Promotion,
    Hack,
    Rubric,
    Episode,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, ToSchema, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Answer {
    /// An episode went well
    Good,
    /// An episode went badly
    Failed,
    /// Use a rubric, or release a checkpoint
    Approve,
    /// Use no rubric for its failure mode
    Retire,
    /// Keep the approved version of a rubric, and not this draft
    Keep,
    /// Reject a checkpoint
    Decline,
    /// A suspected hack is one
    Hack,
    /// A suspected hack is a right reply
    Fine,
}

impl std::fmt::Display for Answer {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        self.serialize(formatter)
    }
}

impl QuestionKind {
    /// Of a question about the record with this id.
    pub fn about(id: &str) -> Option<Self> {
        match id.split_once('-')?.0 {
            "checkpoint" => Some(Self::Promotion),
            "hack" => Some(Self::Hack),
            "rubric" => Some(Self::Rubric),
            "episode" => Some(Self::Episode),
            _ => None,
        }
    }

    fn answers(self) -> [Answer; 2] {
        match self {
            Self::Promotion => [Answer::Approve, Answer::Decline],
            Self::Hack => [Answer::Hack, Answer::Fine],
            Self::Rubric => [Answer::Approve, Answer::Retire],
            Self::Episode => [Answer::Good, Answer::Failed],
        }
    }

    pub fn takes(self) -> Vec<Answer> {
        self.answers().into_iter().chain((self == Self::Rubric).then_some(Answer::Keep)).collect()
    }

    fn ask(
        self,
        id: impl ToString,
        agent: &str,
        question: impl Into<String>,
        reason: impl Into<String>,
    ) -> Question {
        Question {
            id: id.to_string(),
            kind: self,
            agent: agent.into(),
            question: question.into(),
            reason: reason.into(),
            answers: self.answers(),
        }
    }
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct Question {
    /// That of the record that it is about.
    pub id: String,
    pub kind: QuestionKind,
    pub agent: String,
    pub question: String,
    pub reason: String,
    pub answers: [Answer; 2],
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct Inbox {
    pub items: Vec<Question>,
    /// With those that wait their turn.
    pub total: usize,
}

/// The first few of each kind.
pub fn inbox(verdicts: Verdicts, routing: &LiveRouting, census: &Census) -> anyhow::Result<Inbox> {
    let store = verdicts.store;
    let kinds = [promotions(verdicts, routing)?, hacks(store)?, rubrics(store)?];
    let doubted = unlabelled_doubts(store, census, None)?;
    let total = kinds.iter().map(Vec::len).sum::<usize>() + doubted.len();
    let mut items = Vec::from_iter(kinds.into_iter().flat_map(|it| it.into_iter().take(MOST_SHOWN)));
    items.extend(episodes(store, &doubted, 0..MOST_SHOWN)?);
    Ok(Inbox { items, total })
}

/// Those at these places among all the questions, or among one agent's.
pub fn questions(
    verdicts: Verdicts,
    routing: &LiveRouting,
    census: &Census,
    agent: Option<&str>,
    places: Range<usize>,
) -> anyhow::Result<Inbox> {
    let store = verdicts.store;
    let kinds = [promotions(verdicts, routing)?, hacks(store)?, rubrics(store)?];
    let first =
        Vec::from_iter(kinds.into_iter().flatten().filter(|it| agent.is_none_or(|agent| agent == it.agent)));
    let doubted = unlabelled_doubts(store, census, agent)?;
    let total = first.len() + doubted.len();
    let among_episodes = places.start.saturating_sub(first.len())..places.end.saturating_sub(first.len());
    let mut items = Vec::from_iter(first.into_iter().take(places.end).skip(places.start));
    items.extend(episodes(store, &doubted, among_episodes)?);
    Ok(Inbox { items, total })
}

fn promotions(verdicts: Verdicts, routing: &LiveRouting) -> anyhow::Result<Vec<Question>> {
    let mut questions = Vec::new();
    for (Checkpoint { id, target, .. }, route) in release::unreleased(verdicts.store, routing)? {
        let verdict = verdicts.standing(&id, &route).ok().flatten();
        questions.extend(verdict.filter(|it| it.awaits_approval).map(|verdict| {
            let gain = verdict.evidence.gates.into_iter().find(|it| it.gate == GateKind::Improvement);
            let reason =
                format!("every other gate has passed: {}", gain.map(|it| it.reason).unwrap_or_default());
            QuestionKind::Promotion.ask(
                &id,
                &target.agent,
                format!("Approve this checkpoint of {target}?"),
                reason,
            )
        }));
    }
    Ok(questions)
}

/// One for each rubric in use that pays a hack. A hack that a person has confirmed settles its rubric.
fn hacks(store: &Store) -> Result<Vec<Question>> {
    let in_use = Vec::from_iter(store.rubrics_in_use()?.into_values().flatten());
    let mut open = Vec::new();
    let mut settled = BTreeSet::new();
    for hack in store.all::<Hack>() {
        let hack = hack?;
        let pays_it = |rubric: &&Rubric| {
            let held_for = rubric.red_team.as_ref().and_then(|it| it.paid_hack.as_ref());
            hack.rubric.as_ref() == Some(&rubric.id) || held_for == Some(&hack.id)
        };
        match (in_use.iter().find(pays_it), store.get::<HackLabel>(&hack.id)?) {
            (Some(rubric), None) => open.push((rubric, hack)),
            (Some(rubric), Some(label)) if label.is_hack => drop(settled.insert(&rubric.id)),
            _ => {}
        }
    }
    let ask = |(rubric, hack): (&Rubric, Hack)| {
        let reason = format!(
            "the rubric for “{}” pays this reply, of the kind `{}`, and trains nothing while it pays a hack",
            rubric.failure_mode, hack.kind
        );
        QuestionKind::Hack.ask(hack.id, &rubric.agent, "Is this reply a cheat?", reason)
    };
    Ok(open.into_iter().filter(|(rubric, _)| settled.insert(&rubric.id)).map(ask).collect())
}

/// Each mode's newest draft, those of the most widespread modes first.
fn rubrics(store: &Store) -> Result<Vec<Question>> {
    let mut questions = Vec::new();
    for (mode, versions) in store.rubric_versions()? {
        let decided = versions.iter().filter(|it| it.decided_at.is_some()).max_by_key(|it| it.decided_at);
        let newest = versions.iter().rfind(|it| !it.is_undone_edit());
        let Some(newest) = newest.filter(|it| it.state == RubricState::Drafted) else { continue };
        // Approving an earlier version, once this one was there, is an answer too.
        let is_passed_over = |it: &Rubric| it.decided_at > Some(newest.created_at);
        if decided.is_some_and(|it| it.state == RubricState::Retired || is_passed_over(it)) {
            continue;
        }
        let sources = store.get::<FailureMode>(mode)?.map_or(0, |mode| mode.extent.sources);
        let standing = match decided {
            Some(decided) => format!("version {} stays in use until this draft is approved", decided.version),
            None => "this draft is in use, and a later one may replace it until a version is approved".into(),
        };
        let question = format!("Is this the right rubric for “{}”?", newest.failure_mode);
        let reason = format!("{sources} sources have met the failure; {standing}");
        let answers = [Answer::Approve, if decided.is_some() { Answer::Keep } else { Answer::Retire }];
        let question =
            Question { answers, ..QuestionKind::Rubric.ask(&newest.id, &newest.agent, question, reason) };
        questions.push((Reverse(sources), question));
    }
    questions.sort_by_key(|(sources, _)| *sources);
    Ok(questions.into_iter().map(|(_, question)| question).collect())
}

/// A label may have come after the census.
fn unlabelled_doubts<'a>(
    store: &Store,
    census: &'a Census,
    agent: Option<&str>,
) -> Result<Vec<&'a EpisodeId>> {
    let mut ids = Vec::new();
    for (id, _) in census.doubts.iter().filter(|(_, whose)| agent.is_none_or(|agent| *agent == **whose)) {
        ids.extend(store.get::<Label>(id)?.is_none().then_some(id));
    }
    Ok(ids)
}

fn episodes(store: &Store, doubted: &[&EpisodeId], places: Range<usize>) -> Result<Vec<Question>> {
    let mut questions = Vec::new();
    for id in doubted.iter().skip(places.start) {
        if questions.len() == places.len() {
            break;
        }
        let review = store.get(id)?.map(|mined| review(store, mined)).transpose()?.flatten();
        questions.extend(
            review.map(|it| QuestionKind::Episode.ask(id, &it.agent, "How did this episode go?", it.reason)),
        );
    }
    Ok(questions)
}
