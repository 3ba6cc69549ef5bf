//! Runs each miner on the closed episodes that it has not read as they now stand.

use std::collections::BTreeMap;
use std::time::Duration;

use super::conclusions::Conclusions;
use super::repeats::Repeats;
use super::split::{share_out_if_few, side_of, split_key};
use super::versions::follow_version;
use crate::config::Config;
use crate::llm::Parallel;
use crate::model::{
    Episode, EpisodeId, Export, Feedback, Fingerprint, MAX_ATTEMPTS, Mined, Mining, Time, Version, digest,
};
use crate::plugin::{EpisodeInput, JudgeModel, Plugin, Session};
use crate::stats::Reading;
use crate::store::{self, Reader, Record, Store};

const READER: Reader = Reader { name: "mine", tables: &[Episode::TABLE, Feedback::TABLE, Mined::TABLE] };

pub struct MineReport {
    pub failed: usize,
    pub succeeded: usize,
    pub unknown: usize,
    /// These wait until they have been quiet for so long.
    pub open: usize,
    pub quiet: Duration,
    pub new_versions: Vec<Version>,
    pub agents_with_weights: usize,
}

#[derive(PartialEq)]
enum Outcome {
    Unchanged,
    Open,
    Failed,
    Succeeded,
    Unknown,
}

/// What came of looking at one episode.
struct Visit {
    outcome: Outcome,
    /// Whether a later run must look again, though the episode does not change.
    is_pending: bool,
}

#[derive(Clone, Copy)]
pub struct Miner<'a> {
    pub store: &'a Store,
    pub config: &'a Config,
    pub session: &'a Session<'a>,
    pub parallel: Parallel<'a>,
    /// An episode with no call since then is read as it stands, however briefly it has been quiet.
    pub closed_at: Option<Time>,
}

impl<'a> Miner<'a> {
    pub async fn run(self) -> anyhow::Result<MineReport> {
        let miners = self.session.all_with(Export::Mine);
        let panel = self.session.qualified_judges()?;
        let backlog = self.store.backlog(&READER, &self.session.setup()?)?;
        let closed =
            backlog.episodes().1.filter(|episode| !episode.as_ref().is_ok_and(|it| self.is_open(it)));
        let keys = closed.map(|episode| Ok(split_key(&self.config.split, &episode?)));
        share_out_if_few(self.store, &self.config.split, keys)?;
        let visit = async |episode: store::Result<Episode>| {
            let episode = episode?;
            let id = episode.id.clone();
            let agent = episode.agent.clone();
            Ok((id, agent, self.mine_one(episode, &miners, &panel).await?))
        };
        let (count, episodes) = backlog.episodes();
        let visits = self.parallel.map_on_cores(self.session.only_computes(), count, episodes, visit).await?;
        let Self { store, config, session, parallel, .. } = self;
        Repeats { store, config, session, parallel }.update().await?;
        let agents_with_weights = self.conclusions().update()?;

        let mut open_by_agent = BTreeMap::<_, Vec<_>>::new();
        for (id, agent, visit) in &visits {
            open_by_agent.entry(agent).or_default().extend((visit.outcome == Outcome::Open).then_some(id));
        }
        let mut new_versions = Vec::new();
        for (agent, open) in open_by_agent {
            new_versions.extend(follow_version(self.store, agent, &open)?);
        }
        backlog.finish(visits.iter().filter(|(.., visit)| visit.is_pending).map(|(id, ..)| id))?;

        let count = |outcome| visits.iter().filter(|(.., visit)| visit.outcome == outcome).count();
        Ok(MineReport {
            failed: count(Outcome::Failed),
            succeeded: count(Outcome::Succeeded),
            unknown: count(Outcome::Unknown),
            open: count(Outcome::Open),
            quiet: self.config.episodes.quiet,
            new_versions,
            agents_with_weights,
        })
    }

    /// Whether the episode failed. It is mined now if it has not been. None while it is open, unless overdue.
    pub async fn has_failed(self, id: &EpisodeId, is_overdue: bool) -> anyhow::Result<Option<Reading>> {
        let Some(mut episode) = self.store.archive().get::<Episode>(id)? else {
            return Ok(Some(Reading::Unknown));
        };
        episode.last_call_at.take_if(|_| is_overdue);
        // `outrigger learn` may have mined it before its user could object.
        if self.is_open(&episode) {
            return Ok(None);
        }
        let miners = self.session.all_with(Export::Mine);
        let panel = self.session.qualified_judges()?;
        self.mine_one(episode, &miners, &panel).await?;
        let Some(mined) = self.store.get::<Mined>(id)? else { return Ok(Some(Reading::Unknown)) };
        let score = mined.best_score(self.store.get(&mined.agent)?.as_ref());
        Ok(Some(score.map_or(Reading::Unknown, |score| Reading::Known(score > 0.5))))
    }

    async fn mine_one(
        self,
        episode: Episode,
        miners: &[&Plugin],
        panel: &[JudgeModel],
    ) -> anyhow::Result<Visit> {
        let Self { store, config, session, .. } = self;
        let miners = if episode.is_side_call { &[] } else { miners };
        let feedback = store.feedback(&episode.id)?;
        let earlier = store.get::<Mined>(&episode.id)?;
        let mut mined = match &earlier {
            Some(earlier) if earlier.is_of(&episode.last_call, &feedback) => earlier.clone(),
            _ if self.is_open(&episode) => return Ok(Visit { outcome: Outcome::Open, is_pending: true }),
            _ => Mined {
                side: match &earlier {
                    Some(earlier) => earlier.side.clone(),
                    None => side_of(store, &config.split, &episode)?,
                },
                first_mined_at: earlier
                    .as_ref()
                    .map_or_else(chrono::Utc::now, |earlier| earlier.first_mined_at),
                episode: episode.id,
                agent: episode.agent,
                user_keys: episode.user_keys,
                last_call: episode.last_call,
                at: Default::default(),
                feedback,
                miners: Vec::new(),
                findings: Vec::new(),
                panel: None,
                repeats: None,
                fingerprint: Fingerprint::default(),
                label: None,
                doubt: None,
            },
        };
        let rules = config.rules_of(&mined.agent);
        // An idle call would still cost an instance, a copy of the episode and an entry in the journal.
        let miners: Vec<_> = miners.iter().filter(|miner| !(miner.needs_rules && rules.is_empty())).collect();
        let stays =
            |name: &str| miners.iter().any(|it| it.reference.name == name) || session.is_unloadable(name);
        mined.retain_miners(stays);

        let setup_of = |miner: &Plugin| digest(&(session.setup_with_models(miner), &rules));
        let due: Vec<_> =
            miners.iter().filter_map(|miner| self.next_mining(&mined, miner, setup_of(miner))).collect();
        let is_unchanged = due.is_empty();
        if !is_unchanged || mined.miners.is_empty() {
            let Some(input) = EpisodeInput::read(store, config, &mined)? else {
                return Ok(Visit { outcome: Outcome::Unchanged, is_pending: false });
            };
            mined.at = input.transcript.at;
            mined.fingerprint = Fingerprint::of(&input.transcript.messages);
            for (miner, mining) in due {
                self.run_miner(miner, mining, &input, &mut mined).await;
            }
            // So that equal findings are equal whichever miner ran last.
            mined
                .findings
                .sort_by_key(|it| miners.iter().position(|miner| miner.reference.name == it.plugin.name));
        }
        self.conclusions().conclude(&mut mined, panel)?;
        if earlier.as_ref() != Some(&mined) {
            store.put(&mined)?;
        }
        let outcome = match mined.best_score(None) {
            _ if is_unchanged => Outcome::Unchanged,
            Some(score) if score > 0.5 => Outcome::Failed,
            Some(score) if score < 0.5 => Outcome::Succeeded,
            _ => Outcome::Unknown,
        };
        // A miner that is set aside or out of budget may have left its earlier work in place.
        let has_finished = |miner: &&&Plugin| {
            let setup = setup_of(miner);
            mined.miners.iter().any(|mining| mining.setup == setup && is_finished(mining))
        };
        Ok(Visit { outcome, is_pending: !miners.iter().all(has_finished) })
    }

    fn conclusions(self) -> Conclusions<'a> {
        Conclusions { store: self.store, config: self.config, session: self.session }
    }

    fn is_open(self, episode: &Episode) -> bool {
        let quiet_for = |at: Time| (chrono::Utc::now() - at).to_std().unwrap_or_default();
        episode.last_call_at.is_some_and(|at| {
            quiet_for(at) < self.config.episodes.quiet && self.closed_at.is_none_or(|closed| at > closed)
        })
    }

    /// None if the miner has nothing to do here, or nothing that it could do now.
    fn next_mining<'p>(
        self,
        mined: &Mined,
        miner: &'p Plugin,
        setup: String,
    ) -> Option<(&'p Plugin, Mining)> {
        let earlier = mined.miners.iter().find(|mining| mining.plugin.name == miner.reference.name);
        let is_held_up = self.session.is_set_aside(miner) || self.session.is_spent(miner);
        let same = earlier.filter(|earlier| earlier.setup == setup);
        let is_done = same.is_some_and(is_finished);
        let attempts = same.map_or(0, |same| same.attempts);
        let mining = Mining { plugin: miner.reference.clone(), setup, error: None, attempts };
        (!(is_done || is_held_up && earlier.is_some())).then_some((miner, mining))
    }

    /// A miner that is set aside or out of budget uses up no attempt.
    async fn run_miner(self, miner: &Plugin, mut mining: Mining, input: &EpisodeInput, mined: &mut Mined) {
        let was_set_aside = self.session.is_set_aside(miner);
        let (found, _) = self.session.mine(miner, input, mining.attempts == 0).await;
        mining.attempts += u8::from(!was_set_aside && !self.session.is_spent(miner));
        mining.error = found.as_ref().err().map(ToString::to_string);
        mined.retain_miners(|name| name != miner.reference.name);
        mined.findings.extend(found.unwrap_or_default());
        mined.miners.push(mining);
    }
}

fn is_finished(mining: &Mining) -> bool {
    mining.error.is_none() || mining.attempts >= MAX_ATTEMPTS
}
