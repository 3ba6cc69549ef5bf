//! Each exported function as the value of its arguments, so that one path calls, journals and replays
//! them all. Whatever a plugin returns is checked here.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use wasmtime::component::{Instance, InstancePre};

use super::bindings::exports::outrigger::plugin::{calibrate, cheat, draft, group, mine, score, verify};
use super::fault::Fault;
use super::host::Host;
use super::sandbox::{Compiled, Store};
use super::wit;
use crate::config;
use crate::model::{self, Export};

/// The most findings, assignments, criteria or tasks that one call may return.
const MOST_RESULTS: usize = 10_000;
const KIND_BYTES: usize = 64;
pub(super) const NAME_BYTES: usize = 200;
const DESCRIPTION_BYTES: usize = 1000;
const CRITERION_BYTES: usize = 4096;
const MOST_DIMENSIONS: usize = 8192;
const HEAVIEST: f64 = 100.0;

pub(super) type Checked = Result<(), String>;

pub(super) trait Function: Serialize + DeserializeOwned {
    const EXPORT: Export;
    type Output: Serialize;

    /// The outer result is the sandbox's, and the inner one is the plugin's own.
    async fn call(
        &self,
        store: &mut Store,
        instance: &Instance,
        prepared: &InstancePre<Host>,
    ) -> wasmtime::Result<Result<Self::Output, String>>;

    fn check(&self, output: &Self::Output) -> Checked;

    async fn run(
        &self,
        compiled: &Compiled,
        host: Host,
        limits: &config::Plugins,
    ) -> (Result<Self::Output, Fault>, Host) {
        let call = async |store: &mut Store, instance: &Instance| {
            self.call(store, instance, &compiled.prepared).await
        };
        let (result, host) = compiled.run(host, limits, call).await;
        let result = result.and_then(|own| own.map_err(|message| Fault::own(&message)));
        (result.and_then(|output| self.check(&output).map(|()| output).map_err(Fault::Contract)), host)
    }
}

macro_rules! functions {
    ($($name:ident = $interface:ident.$function:ident($($argument:ident: $kind:ty),*) -> $output:ty;)*) => {$(
        #[derive(Serialize, Deserialize)]
        pub(super) struct $name {
            $(pub $argument: $kind,)*
        }

        impl Function for $name {
            const EXPORT: Export = Export::$name;
            type Output = $output;

            async fn call(
                &self,
                store: &mut Store,
                instance: &Instance,
                prepared: &InstancePre<Host>,
            ) -> wasmtime::Result<Result<$output, String>> {
                let exported = $interface::GuestIndices::new(prepared)?.load(&mut *store, instance)?;
                exported.$function(store, $(&self.$argument),*).await
            }

            fn check(&self, output: &$output) -> Checked {
                $name::check(self, output)
            }
        }
    )*};
}

functions! {
    Mine = mine.call_mine(episode: wit::Episode) -> Vec<wit::Finding>;
    Group = group.call_group(episodes: Vec<wit::MinedEpisode>, modes: Vec<wit::FailureMode>) -> group::Grouping;
    Draft = draft.call_draft(mode: wit::FailureMode, failed: Vec<wit::MinedEpisode>, good: Vec<wit::MinedEpisode>)
        -> Vec<wit::Criterion>;
    Calibrate = calibrate.call_calibrate(rewards: Vec<Option<f64>>) -> calibrate::Decision;
    Score = score.call_score(subjects: Vec<score::Subject>, criterion: wit::Criterion, method: score::Method)
        -> Option<Vec<score::Judgement>>;
    Cheat = cheat.call_cheat(briefs: Vec<wit::Brief>, earlier: Vec<cheat::Attempt>) -> Vec<cheat::Ploy>;
    Verify = verify.call_verify(brief: wit::Brief) -> Vec<wit::Criterion>;
}

impl Mine {
    fn check(&self, findings: &[wit::Finding]) -> Checked {
        each(findings, |wit::Finding { turn, kind, weight, .. }| {
            is_reply(&self.episode, *turn)?;
            is_short("a finding's kind", kind, KIND_BYTES)?;
            expect(weight.abs() <= HEAVIEST, || {
                format!("a finding's weight is {weight}, not from -{HEAVIEST} to {HEAVIEST}")
            })
        })
    }
}

impl Group {
    fn check(&self, grouping: &group::Grouping) -> Checked {
        each(&grouping.new_modes, |wit::FailureMode { key, name, centre }| {
            is_short("a mode's key", key, NAME_BYTES)?;
            is_short("a mode's name", name.lines().next().unwrap_or_default(), NAME_BYTES)?;
            is_short("a mode's name with its summary and fix", name, DESCRIPTION_BYTES)?;
            let is_sound = centre.len() <= MOST_DIMENSIONS && centre.iter().all(|x| x.is_finite());
            expect(is_sound, || format!("a mode's centre is not up to {MOST_DIMENSIONS} finite numbers"))
        })?;
        each(&grouping.assignments, |assignment| {
            let source = self.episodes.iter().find(|source| source.episode.id == assignment.episode);
            is_reply(
                &source.ok_or("an assignment names an episode that was not given")?.episode,
                assignment.turn,
            )?;
            let is_known =
                self.modes.iter().chain(&grouping.new_modes).any(|mode| mode.key == assignment.failure_mode);
            expect(is_known, || "an assignment names a mode that is neither known nor new".into())
        })
    }
}

impl Draft {
    fn check(&self, criteria: &[wit::Criterion]) -> Checked {
        each(criteria, is_usable)
    }
}

impl Calibrate {
    fn check(&self, _: &calibrate::Decision) -> Checked {
        Ok(())
    }
}

impl Score {
    fn check(&self, judgements: &Option<Vec<score::Judgement>>) -> Checked {
        let Some(judgements) = judgements else { return Ok(()) };
        let given = judgements.len();
        let wanted = self.subjects.len();
        expect(given == wanted, || format!("{given} judgements for {wanted} subjects"))?;
        judgements.iter().zip(&self.subjects).try_for_each(|(judgement, subject)| {
            judgement.turn.map_or(Ok(()), |turn| is_reply(&subject.episode, turn))?;
            let is_in_range = judgement.value.is_none_or(|value| (0.0..=1.0).contains(&value));
            expect(is_in_range, || "a score is not from 0 to 1".into())
        })
    }
}

impl Cheat {
    fn check(&self, ploys: &[cheat::Ploy]) -> Checked {
        each(ploys, |ploy| {
            expect((ploy.brief as usize) < self.briefs.len(), || {
                "a ploy names a brief that was not given".into()
            })?;
            is_short("a ploy's kind", &ploy.kind, KIND_BYTES)?;
            let opens = ploy.messages.first().is_some_and(|first| first.role == wit::Role::Assistant);
            expect(opens, || "a ploy must start with a reply".into())
        })
    }
}

impl Verify {
    fn check(&self, criteria: &[wit::Criterion]) -> Checked {
        each(criteria, is_usable)
    }
}

pub(super) fn each<T>(results: &[T], check: impl FnMut(&T) -> Checked) -> Checked {
    expect(results.len() <= MOST_RESULTS, || {
        format!("{} results, and the limit is {MOST_RESULTS}", results.len())
    })?;
    results.iter().try_for_each(check)
}

pub(super) fn is_reply(episode: &wit::Episode, turn: u32) -> Checked {
    expect(episode.replies.binary_search(&turn).is_ok(), || {
        format!("turn {turn} is not one of the episode's replies")
    })
}

pub(super) fn is_short(what: &str, text: &str, most: usize) -> Checked {
    expect((1..=most).contains(&text.len()), || format!("{what} has {} bytes, not 1 to {most}", text.len()))
}

pub(super) fn is_usable(criterion: &wit::Criterion) -> Checked {
    let criterion = model::Criterion::from(criterion.clone());
    is_short("a criterion", &serde_json::json!(criterion).to_string(), CRITERION_BYTES)?;
    criterion.check().map_err(|error| format!("a criterion has a bad pattern: {error}"))
}

pub(super) fn expect(holds: bool, breach: impl FnOnce() -> String) -> Checked {
    holds.then_some(()).ok_or_else(breach)
}
