//! Has the qualified judges read a random sample of episodes, and the most telling of the rest.
//!
//! The judges' failure rate comes from the random sample alone, since the rest are chosen for being likely
//! failures.

use std::collections::{BTreeMap, BTreeSet};

use futures_util::future::join_all;
use serde::{Deserialize, Serialize};

use crate::config::Config;
use crate::llm::Parallel;
use crate::mine::conclusions::Conclusions;
use crate::mine::consensus::{answers, opinion_setups};
use crate::model::{
    Criterion, Draw, EpisodeId, Estimate, Fit, Judged, Label, MAX_ATTEMPTS, Mined, Opinion, Unscored,
    stable_fraction,
};
use crate::plugin::{EpisodeInput, JudgeModel, Session};
use crate::stats;
use crate::store::{self, Reader, Record, Store};

const READER: Reader = Reader { name: "judge", tables: &[Mined::TABLE, Judged::TABLE, Label::TABLE] };

#[derive(Default, Serialize, Deserialize)]
pub struct JudgeReport {
    /// That have qualified.
    pub judges: usize,
    pub read: usize,
    /// Of those read, the ones that the judges agree on.
    pub failed: usize,
    pub good: usize,
    pub in_doubt: usize,
    pub not_chosen: usize,
    pub unscored: Vec<Unscored>,
    /// In the random sample.
    pub failure_rate: Option<Estimate>,
}

#[derive(Clone, Copy)]
pub struct Judging<'a> {
    pub store: &'a Store,
    pub config: &'a Config,
    pub session: &'a Session<'a>,
    pub parallel: Parallel<'a>,
}

impl Judging<'_> {
    pub async fn run(self) -> anyhow::Result<JudgeReport> {
        let Self { store, config, session, .. } = self;
        let conclusions = Conclusions { store, config, session };
        conclusions.update()?;
        let panel = session.qualified_judges()?;
        if panel.is_empty() {
            return Ok(JudgeReport::default());
        }
        let backlog = store.backlog(&READER, &session.setup()?)?;
        if let Some(report) = backlog.idle_report() {
            return Ok(report);
        }
        self.draw_sample()?;
        let (chosen, not_chosen) = self.choose(&panel)?;
        let unscored = self.parallel.map(&chosen, async |episode| self.read(episode, &panel).await).await?;
        let unscored: Vec<_> = unscored.into_iter().flatten().collect();
        conclusions.update()?;

        let idle = JudgeReport {
            judges: panel.len(),
            failure_rate: judged_failure_rate(store)?,
            ..JudgeReport::default()
        };
        if not_chosen == 0 && unscored.is_empty() {
            backlog.finish_with_report(&idle)?;
        }
        let mined =
            chosen.iter().map(|episode| store.require(episode)).collect::<store::Result<Vec<Mined>>>()?;
        let agreed =
            |failed| mined.iter().flat_map(|it| &it.panel).filter(|it| (it.weight > 0.0) == failed).count();
        Ok(JudgeReport {
            read: chosen.len(),
            failed: agreed(true),
            good: agreed(false),
            in_doubt: mined.iter().filter(|mined| mined.doubt.is_some()).count(),
            not_chosen,
            unscored,
            ..idle
        })
    }

    /// Each episode has one chance, in the first draw after it was mined. So the draws together are a
    /// sample of all traffic, whatever else was chosen.
    fn draw_sample(self) -> store::Result<()> {
        let mut last_draw = None;
        for judged in self.store.all::<Judged>() {
            last_draw = last_draw.max(judged?.draw.map(|draw| draw.at));
        }
        let mut cohort = Vec::new();
        for mined in self.store.all::<Mined>() {
            cohort.extend(
                Some(mined?)
                    .filter(|it| Some(it.first_mined_at) > last_draw)
                    .map(|it| (it.episode, it.last_call)),
            );
        }
        let settings = &self.config.judges;
        let size = ((settings.episodes_per_run.get() as f64 * settings.random_share.get()).ceil() as usize)
            .min(cohort.len());
        let draw = Some(Draw { at: chrono::Utc::now(), stands_for: cohort.len() as f64 / size as f64 });
        cohort.sort_by_cached_key(|(episode, _)| stable_fraction(&("sample", episode)).to_bits());
        let mut changes = store::Changes::default();
        for (episode, last_call) in cohort.into_iter().take(size) {
            changes.put(&Judged {
                episode,
                last_call,
                opinions: Default::default(),
                last_reply: 0,
                attempts: 0,
                draw,
            });
        }
        self.store.commit(changes)
    }

    /// Also gives how many more could be read.
    fn choose(self, panel: &[JudgeModel]) -> store::Result<(Vec<EpisodeId>, usize)> {
        let fits = self.store.fits()?;
        let mut drawn = Vec::new();
        let mut others = Vec::new();
        for mined in self.store.mined_newest_first() {
            let mined = mined?;
            let judged = self.store.get::<Judged>(&mined.episode)?;
            let setups = opinion_setups(self.config, &mined.agent, panel);
            let is_done = |judged: &Judged| {
                let was_asked = |(judge, setup): (&String, &String)| {
                    judged.opinions.get(judge).is_some_and(|it| it.setup == *setup)
                };
                let gave_up = judged.attempts >= MAX_ATTEMPTS && setups.iter().all(was_asked);
                judged.last_call == mined.last_call
                    && (gave_up || answers(judged, &setups).len() == panel.len())
            };
            match judged {
                Some(judged) if is_done(&judged) => {}
                Some(Judged { draw: Some(_), .. }) => drawn.push(mined.episode),
                _ => others.push((
                    priority(&mined, fits.get(&mined.agent)),
                    mined.side.split_key,
                    mined.episode,
                )),
            }
        }
        others.retain(|(priority, ..)| *priority > 0.0);
        others.sort_by(|a, b| b.0.total_cmp(&a.0));
        let all = drawn.len() + others.len();
        let most = self.config.judges.episodes_per_run.get();
        drawn.truncate(most);
        let others = others.into_iter().map(|(_, source, episode)| (source, episode));
        drawn.extend(stats::capped(others, self.config.split.max_source_share.get(), most - drawn.len()));
        let waiting = all - drawn.len();
        Ok((drawn, waiting))
    }

    /// Asks each judge that has not answered. Gives why one still has not.
    async fn read(self, episode: &EpisodeId, panel: &[JudgeModel]) -> anyhow::Result<Option<Unscored>> {
        let Some(input) = EpisodeInput::of(self.store, self.config, episode)? else { return Ok(None) };
        let Mined { agent, last_call, .. } = self.store.require(episode)?;
        let last_reply = input.transcript.replies.last().map_or(0, |(turn, _)| *turn);
        let mut judged = match self.store.get::<Judged>(episode)? {
            Some(judged) if judged.last_call == last_call => Judged { last_reply, ..judged },
            earlier => {
                let draw = earlier.and_then(|earlier| earlier.draw);
                Judged {
                    episode: episode.clone(),
                    last_call,
                    opinions: Default::default(),
                    last_reply,
                    attempts: 0,
                    draw,
                }
            }
        };
        let setups = opinion_setups(self.config, &agent, panel);
        let answered: BTreeSet<String> = answers(&judged, &setups).into_keys().map(Into::into).collect();
        let asked: Vec<_> = panel.iter().filter(|judge| !answered.contains(&judge.name)).collect();
        let subject = input.into();
        let scores = join_all(
            asked.iter().map(|judge| self.session.score(&subject, &Criterion::NoWrongStep, Some(judge))),
        )
        .await;
        let unscored = scores
            .iter()
            .find(|score| score.value.is_none())
            .map(|score| Unscored { episode: episode.clone(), reason: score.reason.clone() });
        for (judge, score) in asked.into_iter().zip(scores) {
            let setup = setups[&judge.name].clone();
            let earlier = judged.opinions.insert(judge.name.clone(), Opinion { setup: setup.clone(), score });
            if earlier.is_none_or(|earlier| earlier.setup != setup) {
                judged.attempts = 0;
            }
        }
        judged.attempts += u8::from(!self.session.is_any_spent());
        self.store.put(&judged)?;
        Ok(unscored)
    }
}

/// Highest where an episode has likely failed, and that is not certain or nobody knows where.
fn priority(mined: &Mined, fit: Option<&Fit>) -> f64 {
    match (mined.label, mined.failure_score(fit).unwrap_or(0.5)) {
        (Some(label), _) => f64::from(label.failed && !mined.is_blamed()),
        (None, score) => score * score * (1.0 - score),
    }
}

/// The share of all episodes that failed, by the random sample. A label outranks the judges.
pub fn judged_failure_rate(store: &Store) -> store::Result<Option<Estimate>> {
    Ok(stats::sampled_share(&Vec::from_iter(draws_by_agent(store)?.into_values().flatten())))
}

pub fn judged_failure_rates_by_agent(store: &Store) -> store::Result<BTreeMap<String, Estimate>> {
    let rate = |(agent, draws): (String, Draws)| Some((agent, stats::sampled_share(&draws)?));
    Ok(draws_by_agent(store)?.into_iter().filter_map(rate).collect())
}

/// Whether each episode of the random sample failed, and how many episodes it stands for.
type Draws = Vec<(Option<bool>, f64)>;

fn draws_by_agent(store: &Store) -> store::Result<BTreeMap<String, Draws>> {
    let mut draws = BTreeMap::<_, Draws>::new();
    for judged in store.all::<Judged>() {
        let Judged { episode, draw: Some(draw), .. } = judged? else { continue };
        let Some(mined) = store.get::<Mined>(episode)? else { continue };
        let failed =
            mined.label.map(|label| label.failed).or(mined.panel.map(|finding| finding.weight > 0.0));
        draws.entry(mined.agent).or_default().push((failed, draw.stands_for));
    }
    Ok(draws)
}
