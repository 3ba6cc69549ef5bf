//! Sorts the training side's new and changed episodes into failure modes.

use std::collections::{BTreeMap, VecDeque};

use crate::config::Config;
use crate::model::{EpisodeId, Export, FailureMode, Fit, Grouped, Mined, Split, digest};
use crate::plugin::{MinedTranscript, Plugin, Session};
use crate::store::{self, Backlog, Changes, Reader, Record, Store};

const BATCH: usize = 32;
const MOST_MODES: usize = 200;
const MOST_MODES_BY_SOURCE: usize = 20;

const READER: Reader = Reader { name: "group", tables: &[Mined::TABLE] };

#[derive(Clone, Copy)]
pub(super) struct Grouper<'a> {
    pub store: &'a Store,
    pub config: &'a Config,
    pub session: &'a Session<'a>,
}

impl Grouper<'_> {
    /// Gives how many new modes there was no room for.
    pub async fn run(self) -> anyhow::Result<usize> {
        let plugin = self.session.with(Export::Group)?;
        let can_go_on = || !self.session.is_set_aside(plugin) && self.session.calls_cut_short() == 0;
        let mut left_out = 0;
        let fits = self.store.fits()?;
        let backlog = self.store.backlog(&READER, &(self.session.setup()?, &fits))?;
        let ungrouped = self.ungrouped(plugin, &backlog, &fits)?;
        for (agent, waiting) in &ungrouped {
            let mut modes = self.store.all().collect::<store::Result<Vec<FailureMode>>>()?;
            modes.retain(|mode| mode.agent == *agent);
            let mut batches: VecDeque<_> = waiting.chunks(BATCH).map(|batch| (batch, true)).collect();
            while let Some((batch, is_first)) = batches.pop_front().filter(|_| can_go_on()) {
                match self.group_batch(plugin, batch, &mut modes, is_first).await? {
                    Some(crowded_out) => left_out += crowded_out,
                    // One episode that the plugin cannot read must not hold up the others.
                    None if batch.len() > 1 => batches.extend(batch.chunks(1).map(|one| (one, false))),
                    None => {}
                }
            }
        }
        let mut pending = Vec::new();
        for grouped in ungrouped.values().flatten() {
            if !self.is_stored(&grouped.episode, &grouped.inputs)? {
                pending.push(&grouped.episode);
            }
        }
        backlog.finish(pending)?;
        Ok(left_out)
    }

    fn is_stored(self, episode: &EpisodeId, inputs: &str) -> store::Result<bool> {
        Ok(self.store.get::<Grouped>(episode)?.is_some_and(|grouped| grouped.inputs == inputs))
    }

    /// By agent. An episode in which nothing was found is only counted.
    fn ungrouped(
        self,
        plugin: &Plugin,
        backlog: &Backlog,
        fits: &BTreeMap<String, Fit>,
    ) -> store::Result<BTreeMap<String, Vec<Grouped>>> {
        let setup = self.session.setup_with_models(plugin);
        let mut waiting = BTreeMap::<_, Vec<_>>::new();
        for mined in backlog.mined_newest_first()? {
            let mined = mined?;
            if mined.side.split != Split::Train {
                continue;
            }
            let fit = fits.get(&mined.agent);
            let is_good = !mined.is_blamed() && mined.best_score(fit).is_some_and(|score| score < 0.5);
            let inputs = digest(&(&setup, mined.evidence(fit), is_good, self.config.rules_of(&mined.agent)));
            if self.is_stored(&mined.episode, &inputs)? {
                continue;
            }
            let is_blank = mined.standing_findings().next().is_none() && mined.label.is_none();
            let episode = mined.episode;
            let agent = mined.agent;
            let split_key = mined.side.split_key;
            let grouped =
                Grouped { episode, agent, split_key, at: mined.at, inputs, is_good, assignments: Vec::new() };
            match is_blank {
                true => self.store.put(&grouped)?,
                false => waiting.entry(grouped.agent.clone()).or_default().push(grouped),
            }
        }
        Ok(waiting)
    }

    /// None if the plugin failed.
    async fn group_batch(
        self,
        plugin: &Plugin,
        batch: &[Grouped],
        modes: &mut Vec<FailureMode>,
        is_first: bool,
    ) -> store::Result<Option<usize>> {
        let mut episodes = Vec::new();
        let mut results = Vec::new();
        for grouped in batch {
            if let Some(episode) = MinedTranscript::of(self.store, self.config, &grouped.episode)? {
                episodes.push(episode);
                results.push(grouped.clone());
            }
        }
        if episodes.is_empty() {
            return Ok(Some(0));
        }
        let Ok(grouping) = self.session.group(plugin, &episodes, modes, is_first).await else {
            return Ok(None);
        };
        let mut changes = Changes::default();
        let mut left_out = 0;
        for mut mode in grouping.new_modes {
            let founder = results.iter().find(|grouped| grouped.episode == mode.founders[0]);
            mode.founder_key = founder.map(|founder| founder.split_key.clone()).unwrap_or_default();
            let founded = modes.iter().filter(|other| other.founder_key == mode.founder_key).count();
            if modes.iter().any(|known| known.id == mode.id) {
                continue;
            }
            if modes.len() >= MOST_MODES || founded >= MOST_MODES_BY_SOURCE {
                left_out += 1;
                continue;
            }
            changes.put(&mode);
            modes.push(mode);
        }
        for (index, assignment) in grouping.assignments {
            let made = &mut results[index].assignments;
            if modes.iter().any(|mode| mode.id == assignment.mode)
                && made.iter().all(|it| it.mode != assignment.mode)
            {
                made.push(assignment);
            }
        }
        results.iter().for_each(|grouped| changes.put(grouped));
        self.store.commit(changes).map(|()| Some(left_out))
    }
}
