//! Runs each miner on the closed episodes that it has not read as they now stand.

use super::{ATTEMPTS, Learner, split, with_remarks};
use crate::model::{Episode, EpisodeId, Export, Mined, Mining, Time, digest};
use crate::plugin::{Panelist, Plugin, Source};
use crate::stats::Reading;
use crate::store;

#[derive(PartialEq)]
enum Outcome {
    Unchanged,
    Open,
    Failed,
    Succeeded,
    Unknown,
}

impl Learner<'_> {
    pub async fn mine(self) -> anyhow::Result<String> {
        let (miners, panel) = (self.session.all_with(Export::Mine), self.session.qualified_judges()?);
        let mine = async |episode: store::Result<_>| self.mine_one(episode?, &miners, &panel).await;
        let archive = self.store.archive();
        let outcomes = self.each_of(archive.count::<Episode>(), archive.all(), mine).await?;
        let count = |outcome| outcomes.iter().filter(|other| **other == outcome).count();
        let note = match [Outcome::Failed, Outcome::Succeeded, Outcome::Unknown].map(count) {
            [0, 0, 0] => "no closed episode is new or has changed".into(),
            [failed, succeeded, unknown] => format!(
                "mined {} episodes: {failed} with failures, {succeeded} successes, {unknown} unknown",
                failed + succeeded + unknown
            ),
        };
        let open = format!("are open until quiet for {:?}", self.config.episodes.quiet);
        let fitted = self.fit()?;
        Ok(with_remarks(
            [vec![note], self.follow_versions()?].concat().join("; "),
            [(count(Outcome::Open), &open), (fitted, "agents have weights fitted to their labels")],
        ))
    }

    /// Whether the episode failed. It is mined now if it has not been. None while it is open, unless overdue.
    pub async fn has_failed(self, id: &EpisodeId, is_overdue: bool) -> anyhow::Result<Option<Reading>> {
        let Some(mut episode) = self.store.archive().get::<Episode>(id)? else {
            return Ok(Some(Reading::Unknown));
        };
        episode.last_call_at.take_if(|_| is_overdue);
        let (miners, panel) = (self.session.all_with(Export::Mine), self.session.qualified_judges()?);
        if self.mine_one(episode, &miners, &panel).await? == Outcome::Open {
            return Ok(None);
        }
        let Some(mined) = self.store.get::<Mined>(id)? else { return Ok(Some(Reading::Unknown)) };
        let score = mined.best_score(self.store.get(&mined.agent)?.as_ref());
        Ok(Some(score.map_or(Reading::Unknown, |score| Reading::Known(score > 0.5))))
    }

    async fn mine_one(
        self,
        episode: Episode,
        miners: &[&Plugin],
        panel: &[Panelist],
    ) -> anyhow::Result<Outcome> {
        let Self { store, config, session, .. } = self;
        let (feedback, earlier) = (store.feedback(&episode.id)?, store.get::<Mined>(&episode.id)?);
        let mut mined = match &earlier {
            Some(earlier) if earlier.is_of(&episode.last_call, &feedback) => earlier.clone(),
            _ if self.is_open(&episode) => return Ok(Outcome::Open),
            _ => Mined {
                side: match &earlier {
                    Some(earlier) => earlier.side.clone(),
                    None => split::side_of(store, &config.split, &episode)?,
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
                label: None,
                doubt: None,
            },
        };
        let rules = config.rules_of(&mined.agent);
        // An idle call would still cost an instance, a copy of the episode and an entry in the journal.
        let miners: Vec<_> =
            miners.iter().filter(|miner| !(miner.needs_rules() && rules.is_empty())).collect();
        let stays =
            |name: &str| miners.iter().any(|it| it.reference.name == name) || session.is_unloadable(name);
        mined.retain_miners(stays);

        let due = miners.iter().filter_map(|miner| {
            self.next_mining(&mined, miner, digest(&(session.setup_with_models(miner), &rules)))
        });
        let due: Vec<_> = due.collect();
        let is_unchanged = due.is_empty();
        if !is_unchanged || mined.miners.is_empty() {
            let Some(source) = Source::read(store, config, &mined)? else { return Ok(Outcome::Unchanged) };
            mined.at = source.transcript.at;
            for (miner, mining) in due {
                self.run_miner(miner, mining, &source, &mut mined).await;
            }
            // So that equal findings are equal whichever miner ran last.
            mined
                .findings
                .sort_by_key(|it| miners.iter().position(|miner| miner.reference.name == it.plugin.name));
        }
        self.conclude(&mut mined, panel)?;
        if earlier.as_ref() != Some(&mined) {
            store.put(&mined)?;
        }
        Ok(match mined.best_score(None) {
            _ if is_unchanged => Outcome::Unchanged,
            Some(score) if score > 0.5 => Outcome::Failed,
            Some(score) if score < 0.5 => Outcome::Succeeded,
            _ => Outcome::Unknown,
        })
    }

    fn is_open(self, episode: &Episode) -> bool {
        let quiet_for = |at: Time| (chrono::Utc::now() - at).to_std().unwrap_or_default();
        episode.last_call_at.is_some_and(|at| quiet_for(at) < self.config.episodes.quiet)
    }

    /// None if the miner has nothing to do here, or nothing that it could do now.
    fn next_mining<'a>(
        self,
        mined: &Mined,
        miner: &'a Plugin,
        setup: String,
    ) -> Option<(&'a Plugin, Mining)> {
        let earlier = mined.miners.iter().find(|mining| mining.plugin.name == miner.reference.name);
        let is_held_up = self.session.is_set_aside(miner) || self.session.is_spent(miner);
        let same = earlier.filter(|earlier| earlier.setup == setup);
        let is_done = same.is_some_and(|same| same.error.is_none() || same.attempts >= ATTEMPTS);
        let attempts = same.map_or(0, |same| same.attempts);
        let mining = Mining { plugin: miner.reference.clone(), setup, error: None, attempts };
        (!(is_done || is_held_up && earlier.is_some())).then_some((miner, mining))
    }

    /// A miner that is set aside or out of budget uses up no attempt.
    async fn run_miner(self, miner: &Plugin, mut mining: Mining, source: &Source, mined: &mut Mined) {
        let was_set_aside = self.session.is_set_aside(miner);
        let (found, _) = self.session.mine(miner, source, mining.attempts == 0).await;
        mining.attempts += u8::from(!was_set_aside && !self.session.is_spent(miner));
        mining.error = found.as_ref().err().map(ToString::to_string);
        mined.retain_miners(|name| name != miner.reference.name);
        mined.findings.extend(found.unwrap_or_default());
        mined.miners.push(mining);
    }
}
