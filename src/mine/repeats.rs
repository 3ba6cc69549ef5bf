//! Holds the runs of one request against each other. Where they make different changes, some are wrong.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};

use super::conclusions::Conclusions;
use super::last_read::LastRead;
use crate::config::Config;
use crate::llm::Parallel;
use crate::model::{Basis, Criterion, Finding, Mined, Split};
use crate::plugin::{EpisodeInput, Session, Subject};
use crate::store::{self, Reader, Record, Store};
use crate::sync::lock;

const READER: Reader = Reader { name: "repeats", tables: &[Mined::TABLE] };
/// A record that more episodes look up is everybody's, and tells nothing of a request.
const MOST_SHARING: usize = 32;
const MOST_RUNS: usize = 4;
/// Of their users' words, that two runs of one request share.
const LEAST_LIKENESS: f64 = 0.25;
/// In log-odds, if very many runs all disagree. It is cut to a hint, since either side may be the right one.
const WEIGHT: f64 = 1.5;
const HEAVIEST: f64 = 0.95;

/// By agent and look-up, the episodes that have it. Many ask for the same.
type Sharers = Mutex<BTreeMap<(String, String), Vec<String>>>;

#[derive(Default)]
struct Recent {
    mined: LastRead<Mined, { 4 * MOST_SHARING }>,
    /// Few, since one may be large.
    episodes: LastRead<EpisodeInput, { 2 * MOST_RUNS }>,
}

#[derive(Clone, Copy)]
pub(super) struct Repeats<'a> {
    pub store: &'a Store,
    pub config: &'a Config,
    pub session: &'a Session<'a>,
    pub parallel: Parallel<'a>,
}

impl Repeats<'_> {
    /// For each episode that has changed, and for the other runs of its request.
    pub async fn update(self) -> anyhow::Result<()> {
        let Self { store, config, session, parallel } = self;
        let backlog = store.backlog(&READER, &(session.scorers_setup(), &config.tools))?;
        let sharers = Sharers::default();
        // Each with the first of those that it shares a look-up with.
        let mut due = BTreeMap::new();
        for mined in backlog.records::<Mined>().1 {
            let mined = mined?;
            let mut sharing = self.sharing_a_look_up(&mined, &sharers)?;
            if !sharing.is_empty() || mined.repeats.is_some() {
                sharing.insert(mined.episode.to_string());
            }
            let first = sharing.first().cloned();
            due.extend(sharing.into_iter().map(|episode| (episode, first.clone())));
        }
        // The runs of one request then come together, and find each other among those just read.
        let due = BTreeSet::from_iter(due.into_iter().map(|(episode, first)| (first, episode)));
        let recent = Recent::default();
        let panel = session.qualified_judges()?;
        let compare = async |(_, episode): &(_, String)| {
            let Some(earlier) = store.get::<Mined>(episode)? else { return Ok(()) };
            let mut mined =
                Mined { repeats: self.finding(&earlier, &sharers, &recent).await?, ..earlier.clone() };
            Conclusions { store, config, session }.conclude(&mut mined, &panel)?;
            if mined != earlier {
                store.put(&mined)?;
            }
            Ok(())
        };
        parallel.map_on_cores(session.only_computes(), due.len(), due.iter(), compare).await?;
        Ok(backlog.finish_all()?)
    }

    /// The ids of other episodes.
    fn sharing_a_look_up(self, own: &Mined, sharers: &Sharers) -> store::Result<BTreeSet<String>> {
        let mut ids = BTreeSet::new();
        for look_up in &own.fingerprint.look_ups {
            ids.extend(match lock(sharers).entry((own.agent.clone(), look_up.clone())) {
                Entry::Occupied(known) => known.get().clone(),
                Entry::Vacant(new) => {
                    new.insert(self.store.mined_sharing(&own.agent, look_up, MOST_SHARING)?).clone()
                }
            });
        }
        ids.remove(own.episode.as_ref());
        Ok(ids)
    }

    /// The most alike first. Only their fingerprints, sides and transcripts are sure to be current.
    fn runs_like(self, own: &Mined, sharers: &Sharers, recent: &Recent) -> store::Result<Vec<Arc<Mined>>> {
        let mut runs = Vec::new();
        for id in self.sharing_a_look_up(own, sharers)? {
            runs.extend(recent.mined.get_or_read(&id, || self.store.get(&id))?);
        }
        let likeness = |other: &Mined| own.fingerprint.likeness_of_requests(&other.fingerprint);
        // A crash can leave an entry in the index that its record no longer has.
        let shares =
            |other: &Mined| other.fingerprint.look_ups.iter().any(|it| own.fingerprint.look_ups.contains(it));
        runs.retain(|other| shares(other) && likeness(other) >= LEAST_LIKENESS);
        runs.sort_by(|a, b| likeness(b).total_cmp(&likeness(a)));
        Ok(runs)
    }

    async fn finding(
        self,
        own: &Mined,
        sharers: &Sharers,
        recent: &Recent,
    ) -> store::Result<Option<Finding>> {
        // Held-out data shapes nothing on the training side.
        let mut others = self.runs_like(own, sharers, recent)?;
        others.retain(|other| own.side.split == Split::HeldOut || other.side.split == Split::Train);
        if others.is_empty() {
            return Ok(None);
        }
        let read = |mined: &Mined| {
            let read = || EpisodeInput::read(self.store, self.config, mined);
            recent.episodes.get_or_read(mined.episode.as_ref(), read).map(|it| it.map(Arc::unwrap_or_clone))
        };
        let Some(input) = read(own)? else { return Ok(None) };
        let last_reply = input.transcript.replies.last().map(|(turn, _)| *turn);
        let mut subjects = vec![Subject::from(input)];
        for other in others.iter().take(MOST_RUNS) {
            subjects.extend(read(other)?.map(Subject::from));
        }
        if subjects.len() == 1 {
            return Ok(None);
        }
        let mut scores = self.session.score_together(&subjects, &Criterion::same_changes_as_first()).await;
        let disputed_turn = scores.remove(0).turn;
        scores.retain(|score| score.value.is_some());
        let differing = Vec::from_iter(scores.iter().filter(|score| score.passed() == Some(false)));
        let lead = 2.0 * differing.len() as f64 - scores.len() as f64;
        let turn = disputed_turn.filter(|_| lead > 0.0).or(last_reply);
        let plugin = scores.first().and_then(|score| score.plugin.clone()).filter(|_| lead != 0.0);
        Ok(turn.zip(plugin).map(|(turn, plugin)| Finding {
            turn,
            kind: if lead > 0.0 { "runs-disagree" } else { "runs-agree" }.into(),
            weight: (WEIGHT * lead / (scores.len() + 1) as f64).clamp(-HEAVIEST, HEAVIEST),
            quote: format!(
                "{} of {} other runs of this request made other changes",
                differing.len(),
                scores.len()
            ),
            basis: Basis::Conduct,
            advice: None,
            overruled: None,
            plugin,
        }))
    }
}
