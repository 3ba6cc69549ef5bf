//! Has the qualified judges read a random sample of episodes, and the most telling of the rest.

use std::collections::BTreeSet;

use futures_util::future::join_all;

use super::{ATTEMPTS, Learner, panel, with_remarks};
use crate::model::{Draw, EpisodeId, Estimate, Fit, Judged, Mined, Opinion, lot};
use crate::plugin::Panelist;
use crate::stats;
use crate::store::{self, Store};

impl Learner<'_> {
    pub async fn judge(self) -> anyhow::Result<String> {
        let panel = self.session.qualified_judges()?;
        if panel.is_empty() {
            self.conclude_all()?;
            return Ok("no judge has qualified; `outrigger run qualify` measures them".into());
        }
        self.draw_sample()?;
        let (chosen, waiting) = self.choose(&panel)?;
        let gaps = self.each(&chosen, async |episode| self.read(episode, &panel).await).await?;
        self.conclude_all()?;

        let mined = chosen
            .iter()
            .map(|episode| self.store.require(episode))
            .collect::<store::Result<Vec<Mined>>>()?;
        let agreed =
            |failed| mined.iter().flat_map(|it| &it.panel).filter(|it| (it.weight > 0.0) == failed).count();
        let mut note = match chosen.len() {
            0 => "no episode is waiting for the judges".into(),
            read => format!(
                "{} judges read {read} episodes: {} failed, {} good",
                panel.len(),
                agreed(true),
                agreed(false)
            ),
        };
        if let Some(rate) = judged_failure_rate(self.store)? {
            note += &format!("; in the random sample, the share that failed is {rate}");
        }
        let gaps: Vec<_> = gaps.into_iter().flatten().collect();
        Ok(with_remarks(
            note,
            [
                (mined.iter().filter(|mined| mined.doubt.is_some()).count(), "await review"),
                (waiting, "were not chosen"),
                (gaps.len(), &format!("lack a verdict, such as {}", gaps.first().map_or("", String::as_str))),
            ],
        ))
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
        cohort.sort_by_cached_key(|(episode, _)| lot(&("sample", episode)).to_bits());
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
    fn choose(self, panel: &[Panelist]) -> store::Result<(Vec<EpisodeId>, usize)> {
        let (fits, mut drawn, mut others) = (self.store.fits()?, Vec::new(), Vec::new());
        for mined in self.store.mined_newest_first() {
            let mined = mined?;
            let judged = self.store.get::<Judged>(&mined.episode)?;
            let setups = self.opinion_setups(&mined.agent, panel);
            let is_done = |judged: &Judged| {
                let was_asked = |(judge, setup): (&String, &String)| {
                    judged.opinions.get(judge).is_some_and(|it| it.setup == *setup)
                };
                let gave_up = judged.attempts >= ATTEMPTS && setups.iter().all(was_asked);
                judged.last_call == mined.last_call
                    && (gave_up || panel::answers(judged, &setups).len() == panel.len())
            };
            match judged {
                Some(judged) if is_done(&judged) => {}
                Some(Judged { draw: Some(_), .. }) => drawn.push(mined.episode),
                _ => others.push((
                    telling(&mined, fits.get(&mined.agent)),
                    mined.side.split_key,
                    mined.episode,
                )),
            }
        }
        others.retain(|(telling, ..)| *telling > 0.0);
        others.sort_by(|a, b| b.0.total_cmp(&a.0));
        let (all, most) = (drawn.len() + others.len(), self.config.judges.episodes_per_run.get());
        drawn.truncate(most);
        let others = others.into_iter().map(|(_, source, episode)| (source, episode));
        drawn.extend(stats::capped(others, self.config.split.max_source_share.get(), most - drawn.len()));
        let waiting = all - drawn.len();
        Ok((drawn, waiting))
    }

    /// Asks each judge that has not answered. Gives why one still has not.
    async fn read(self, episode: &EpisodeId, panel: &[Panelist]) -> anyhow::Result<Option<String>> {
        let Some(source) = self.source(episode)? else { return Ok(None) };
        let Mined { agent, last_call, .. } = self.store.require(episode)?;
        let last_reply = source.transcript.replies.last().map_or(0, |(turn, _)| *turn);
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
        let setups = self.opinion_setups(&agent, panel);
        let answered: BTreeSet<String> =
            panel::answers(&judged, &setups).into_keys().map(Into::into).collect();
        let asked: Vec<_> = panel.iter().filter(|judge| !answered.contains(&judge.name)).collect();
        let subject = source.into();
        let scores = join_all(asked.iter().map(|judge| self.verdict(&subject, judge))).await;
        let gap = scores
            .iter()
            .find(|score| score.value.is_none())
            .map(|score| format!("{episode}: {}", score.reason));
        for (judge, score) in asked.into_iter().zip(scores) {
            let setup = setups[&judge.name].clone();
            let earlier = judged.opinions.insert(judge.name.clone(), Opinion { setup: setup.clone(), score });
            if earlier.is_none_or(|earlier| earlier.setup != setup) {
                judged.attempts = 0;
            }
        }
        judged.attempts += u8::from(!self.session.is_any_spent());
        self.store.put(&judged)?;
        Ok(gap)
    }
}

/// Highest where an episode has likely failed, and that is not certain or nobody knows where.
fn telling(mined: &Mined, fit: Option<&Fit>) -> f64 {
    match (mined.label, mined.failure_score(fit).unwrap_or(0.5)) {
        (Some(label), _) => f64::from(label.failed && !mined.is_blamed()),
        (None, score) => score * score * (1.0 - score),
    }
}

/// The share of all episodes that failed, by the random sample. A label outranks the judges.
pub fn judged_failure_rate(store: &Store) -> store::Result<Option<Estimate>> {
    let mut draws = Vec::new();
    for judged in store.all::<Judged>() {
        let Judged { episode, draw: Some(draw), .. } = judged? else { continue };
        let Some(mined) = store.get::<Mined>(episode)? else { continue };
        let failed =
            mined.label.map(|label| label.failed).or(mined.panel.map(|finding| finding.weight > 0.0));
        draws.push((failed, draw.stands_for));
    }
    Ok(stats::sampled_share(&draws))
}
