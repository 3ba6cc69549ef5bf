//! The contract's functions, in the host's own types.

use super::bindings::exports::outrigger::plugin::calibrate::Decision;
use super::bindings::exports::outrigger::plugin::group;
use super::convert::{self, EpisodeInput, MinedTranscript};
use super::functions::{Calibrate, Draft, Group, Mine};
use super::session::{CallTopic, PluginError};
use super::{Plugin, Session};
use crate::model::*;

type Result<T> = std::result::Result<T, PluginError>;

pub struct Grouping {
    /// Each with the index of its episode.
    pub assignments: Vec<(usize, Assignment)>,
    /// Those that some episode was assigned to. Their founders' keys are left empty.
    pub new_modes: Vec<FailureMode>,
}

fn about<'a>(sources: impl IntoIterator<Item = &'a MinedTranscript>) -> impl Iterator<Item = String> {
    sources.into_iter().flat_map(|mined| mined.episode.transcript.about())
}

impl Session<'_> {
    /// Also gives what the miner logged. Retries come bunched together, and trials are no part of its
    /// record, so only a first attempt can get it set aside.
    pub async fn mine(
        &self,
        miner: &Plugin,
        source: &EpisodeInput,
        is_first: bool,
    ) -> (Result<Vec<Finding>>, String) {
        let topic = CallTopic {
            counts: is_first,
            ..CallTopic::new(&source.transcript.episode, source.transcript.about())
        };
        let (found, log) = self.call(miner, &Mine { episode: source.into() }, topic).await;
        (found.map(|found| found.into_iter().map(|it| convert::finding(it, &miner.reference)).collect()), log)
    }

    /// The episodes are one agent's, and there is at least one.
    pub async fn group(
        &self,
        plugin: &Plugin,
        episodes: &[MinedTranscript],
        modes: &[FailureMode],
        is_first: bool,
    ) -> Result<Grouping> {
        let Transcript { agent, episode: first, .. } = &episodes[0].episode.transcript;
        let input = Group {
            episodes: episodes.iter().map(Into::into).collect(),
            modes: modes.iter().map(Into::into).collect(),
        };
        let about = about(episodes).chain(modes.iter().map(|mode| mode.id.to_string()));
        let topic = CallTopic { counts: is_first, ..CallTopic::new(first, about) };
        let group::Grouping { assignments, new_modes } = self.call(plugin, &input, topic).await.0?;
        let id_of = |key: &String| FailureModeId::of(&(agent, key));
        let assign = |made: group::Assignment| {
            let index = input.episodes.iter().position(|source| source.episode.id == made.episode)?;
            let reference = made.reference.map(Into::into);
            Some((
                index,
                Assignment {
                    mode: id_of(&made.failure_mode),
                    failed: made.failed,
                    turn: made.turn,
                    reference,
                },
            ))
        };
        let assignments: Vec<_> = assignments.into_iter().filter_map(assign).collect();
        let found = |super::wit::FailureMode { key, name, centre }| {
            let id = id_of(&key);
            let members = assignments.iter().filter(|(_, assignment)| assignment.mode == id);
            let founders: Vec<_> =
                members.map(|(at, _)| episodes[*at].episode.transcript.episode.clone()).collect();
            let line = |number| name.lines().nth(number).unwrap_or_default().to_owned();
            (!founders.is_empty()).then(|| FailureMode {
                id,
                agent: agent.clone(),
                key,
                name: line(0),
                summary: line(1),
                fix: line(2),
                centre,
                founders,
                founder_key: String::new(),
                plugin: plugin.reference.clone(),
                extent: Extent::default(),
                drafted_from: String::new(),
                note: String::new(),
            })
        };
        Ok(Grouping { new_modes: new_modes.into_iter().filter_map(found).collect(), assignments })
    }

    pub async fn draft(
        &self,
        plugin: &Plugin,
        mode: &FailureMode,
        failed: &[MinedTranscript],
        good: &[MinedTranscript],
    ) -> Result<Vec<Criterion>> {
        let topic = CallTopic::new(&mode.id, about(failed.iter().chain(good)));
        let failed = failed.iter().map(Into::into).collect();
        let good = good.iter().map(Into::into).collect();
        let criteria = self.call(plugin, &Draft { mode: mode.into(), failed, good }, topic).await.0?;
        Ok(criteria.into_iter().map(Into::into).collect())
    }

    pub async fn calibrate(&self, plugin: &Plugin, task: &TaskId, rewards: &[Option<f64>]) -> Result<Band> {
        Ok(
            match self
                .call(plugin, &Calibrate { rewards: rewards.into() }, CallTopic::new(task, []))
                .await
                .0?
            {
                Decision::Keep => Band::Within,
                Decision::SampleMore => Band::Unclear,
                Decision::Easier => Band::TooHard,
                Decision::Harder => Band::TooEasy,
                Decision::Retire => Band::Retired,
            },
        )
    }
}
