//! The contract's functions, in the host's own types. Whatever a plugin returns is checked here.

use super::bindings::exports::outrigger::plugin::{calibrate, draft, group, mine, score, synthesize};
use super::bindings::outrigger::plugin::types as wit;
use super::convert;
use super::sandbox::{Fault, Plugin, PluginError};
use crate::model::{
    Band, CallId, Criterion, Feedback, Finding, Message, Rubric, RubricId, Score, Transcript,
};

/// The most findings, assignments, criteria or tasks that one call may return.
const MAX_RESULTS: usize = 10_000;

#[derive(Clone, Copy, Debug)]
pub enum Export {
    Mine,
    Group,
    Draft,
    Synthesize,
    Calibrate,
    Score,
}

impl Export {
    pub(super) const ALL: [Self; 6] =
        [Self::Mine, Self::Group, Self::Draft, Self::Synthesize, Self::Calibrate, Self::Score];

    pub(super) fn interface(self) -> String {
        format!("outrigger:plugin/{self:?}@0.1.0").to_lowercase()
    }
}

pub struct MinedTranscript {
    pub transcript: Transcript,
    pub feedback: Vec<Feedback>,
    pub findings: Vec<Finding>,
}

pub struct TaskDraft {
    /// The call whose request is the opening.
    pub call: CallId,
    pub reference: Message,
    pub rubric: Option<RubricId>,
    pub slice: String,
}

/// Calls one exported function in a new instance.
macro_rules! call {
    ($plugin:ident, $interface:ident.$function:ident($($argument:expr),*)) => {
        $plugin.run(|store, instance| {
            let exported = $interface::GuestIndices::new(&$plugin.prepared)?.load(&mut *store, instance)?;
            exported.$function(store, $($argument),*)
        })
    };
}

type Result<T> = std::result::Result<T, PluginError>;

impl Plugin {
    pub fn mine(&self, transcript: &Transcript, feedback: &[Feedback]) -> Result<Vec<Finding>> {
        let check = |wit::Finding { turn, kind, weight, quote }| {
            self.call_at(transcript, turn)?;
            self.expect(weight.is_finite(), || format!("a finding's weight is {weight}"))?;
            Ok(Finding { turn, kind, weight, quote, plugin: self.reference.clone() })
        };
        self.few(call!(self, mine.call_mine(&convert::episode(transcript, feedback)))?)?.map(check).collect()
    }

    /// Each failure mode that the episode bears on, and whether as a failed example.
    pub fn group(&self, source: &MinedTranscript) -> Result<Vec<(String, bool)>> {
        let assignments = self.few(call!(self, group.call_group(&source.into()))?)?;
        Ok(assignments.map(|assignment| (assignment.failure_mode, assignment.failed)).collect())
    }

    pub fn draft(
        &self,
        failure_mode: &str,
        failed: &[MinedTranscript],
        good: &[MinedTranscript],
    ) -> Result<Vec<Criterion>> {
        let [failed, good] = [failed, good].map(|sources| sources.iter().map(Into::into).collect::<Vec<_>>());
        Ok(self.few(call!(self, draft.call_draft(failure_mode, &failed, &good))?)?.map(Into::into).collect())
    }

    pub fn synthesize(&self, source: &MinedTranscript, rubrics: &[Rubric]) -> Result<Vec<TaskDraft>> {
        let check = |task: synthesize::Task| {
            let call = self.call_at(&source.transcript, task.turn)?.clone();
            let rubric = rubrics
                .iter()
                .map(|rubric| &rubric.id)
                .find(|id| task.rubric.as_deref() == Some(id.as_ref()));
            self.expect(rubric.is_some() == task.rubric.is_some(), || {
                "a task names a rubric that was not offered".into()
            })?;

            Ok(TaskDraft {
                call,
                reference: task.reference.into(),
                rubric: rubric.cloned(),
                slice: task.slice,
            })
        };
        let offered: Vec<_> = rubrics.iter().map(Into::into).collect();
        self.few(call!(self, synthesize.call_synthesize(&source.into(), &offered))?)?.map(check).collect()
    }

    pub fn calibrate(&self, rewards: &[Option<f64>]) -> Result<Band> {
        Ok(match call!(self, calibrate.call_calibrate(rewards))? {
            calibrate::Decision::Keep => Band::Within,
            calibrate::Decision::SampleMore => Band::Unclear,
            calibrate::Decision::Easier => Band::TooHard,
            calibrate::Decision::Harder => Band::TooEasy,
        })
    }

    /// A scorer that fails leaves the score unknown, with the failure as its reason.
    pub fn score(&self, transcript: &[Message], criterion: &Criterion, reference: &Message) -> Score {
        let transcript: Vec<_> = transcript.iter().map(Into::into).collect();
        let judged = call!(self, score.call_score(&transcript, &criterion.into(), &reference.into()))
            .and_then(|judged| {
                let in_range = judged.value.is_none_or(|value| (0.0..=1.0).contains(&value));
                self.expect(in_range, || "a score is not from 0 to 1".into())?;
                Ok((judged.value, judged.reason))
            });
        let (value, reason) = judged.unwrap_or_else(|error| (None, error.to_string()));
        Score { criterion: criterion.clone(), value, reason, plugin: self.reference.clone() }
    }

    fn call_at<'a>(&self, transcript: &'a Transcript, turn: u32) -> Result<&'a CallId> {
        transcript.call_at(turn).ok_or_else(|| {
            self.error(Fault::Contract(format!("turn {turn} is not one of the episode's replies")))
        })
    }

    fn few<T>(&self, results: Vec<T>) -> Result<impl Iterator<Item = T>> {
        self.expect(results.len() <= MAX_RESULTS, || {
            format!("{} results, and the limit is {MAX_RESULTS}", results.len())
        })?;
        Ok(results.into_iter())
    }

    fn expect(&self, holds: bool, breach: impl FnOnce() -> String) -> Result<()> {
        if holds { Ok(()) } else { Err(self.error(Fault::Contract(breach()))) }
    }
}
