//! Learns each agent's worlds from the training side, and measures them on the held-out side.

use std::collections::BTreeMap;

use super::fidelity::{self, Action, Keyed};
use super::{Learner, with_remarks};
use crate::model::*;
use crate::plugin::{Plugin, Source};
use crate::stats;
use crate::store::{self, Changes};

/// For each side. The text must fit in a plugin's memory several times over.
const MOST_EPISODES: usize = 500;
const MOST_BYTES: usize = 16 << 20;
const MOST_READ: usize = 5000;
/// The share of the training side's keys that a first world is tried on, to find its mismatches.
const WITHHELD: f64 = 0.25;
/// For each measurement of a world that pays a model for its answers.
const MOST_PAID_ACTIONS: usize = 200;

impl Learner<'_> {
    pub async fn simulate(self) -> anyhow::Result<String> {
        let fitters: Vec<_> = self.session.simulators().filter(|plugin| plugin.fits_worlds()).collect();
        anyhow::ensure!(
            !fitters.is_empty(),
            "no plugin exports both `fit` and `simulate`; enable or add one"
        );
        let mut agents: BTreeMap<String, [Vec<_>; 2]> = BTreeMap::new();
        for mined in self.store.mined_newest_first() {
            let Mined { agent, side, episode, .. } = mined?;
            agents.entry(agent).or_default()[usize::from(side.split == Split::HeldOut)]
                .push((side.split_key, episode));
        }
        let mut notes = Vec::new();
        for (agent, [training, held_out]) in agents {
            let [training, held_out] = [self.with_tool_results(training)?, self.with_tool_results(held_out)?];
            notes.push(format!(
                "{agent}: {}",
                self.simulate_agent(&fitters, &agent, &training, &held_out).await?
            ));
        }
        Ok(if notes.is_empty() { "no episode is mined yet".into() } else { notes.join("; ") })
    }

    /// Each split key's newest episode, then each one's second, and so on, while there is room.
    fn with_tool_results(self, episodes: Vec<(String, EpisodeId)>) -> store::Result<Vec<Keyed>> {
        let (mut chosen, mut room) = (Vec::new(), MOST_BYTES);
        let in_turns =
            stats::in_turns(episodes.into_iter().map(|(key, episode)| (key.clone(), (key, episode))));
        for (split_key, episode) in in_turns.into_iter().take(MOST_READ) {
            let source =
                self.source(&episode)?.filter(|it| fidelity::actions(&it.transcript).next().is_some());
            let Some(source) = source else { continue };
            let Some(left) = room.checked_sub(size(&source)) else { continue };
            chosen.push(Keyed { split_key, source });
            room = left;
            if chosen.len() == MOST_EPISODES {
                break;
            }
        }
        Ok(chosen)
    }

    /// Each world is measured on what those before it leave unanswered, since that is what it will be asked.
    async fn simulate_agent(
        self,
        fitters: &[&Plugin],
        agent: &str,
        training: &[Keyed],
        held_out: &[Keyed],
    ) -> anyhow::Result<String> {
        if training.is_empty() {
            return Ok("no training episode has a tool's result".into());
        }
        let revisions = training.iter().chain(held_out).map(|Keyed { source, .. }| {
            (&source.transcript.episode, source.transcript.messages.len(), source.transcript.replies.last())
        });
        let setups: Vec<_> = fitters.iter().map(|plugin| self.session.setup_with_models(plugin)).collect();
        let min_fidelity = self.config.simulate.min_fidelity.0;
        let inputs = digest(&(setups, min_fidelity, revisions.collect::<Vec<_>>()));
        if let Some(world) = self.store.worlds_of(agent)?.into_iter().find(|world| world.inputs == inputs) {
            return Ok(format!("{} is up to date", world.id));
        }
        let (mut open, mut worlds, mut failed) = (fidelity::all_actions(held_out), Vec::new(), Vec::new());
        for plugin in fitters {
            match self.learn_world(plugin, agent, training, &mut open).await? {
                Ok(learnt) => worlds.extend(learnt),
                Err(why) => failed.push((&plugin.reference, why)),
            }
        }
        let (mut changes, mut notes) = (Changes::default(), Vec::new());
        for (world, content) in &mut worlds {
            // Only a whole run is up to date.
            world.inputs = if failed.is_empty() { inputs.clone() } else { String::new() };
            changes.put(world);
            changes.put(content);
            notes.push(describe(world, min_fidelity));
        }
        self.store.commit(changes)?;
        let is_kept = |other: &World| {
            worlds.iter().any(|(world, _)| world.id == other.id)
                || failed.iter().any(|(it, _)| **it == other.plugin)
        };
        self.store.remove_worlds(|other| Ok(other.agent == agent && !is_kept(other)))?;
        notes.extend(failed.iter().map(|(plugin, why)| format!("{}: {why}", plugin.name)));
        Ok(if notes.is_empty() { "no plugin had a world to offer".into() } else { notes.join("; ") })
    }

    /// None if the plugin has nothing to offer. The held-out actions that the world is trusted to answer
    /// leave `open`.
    async fn learn_world(
        self,
        plugin: &Plugin,
        agent: &str,
        training: &[Keyed],
        open: &mut Vec<Action<'_>>,
    ) -> anyhow::Result<Result<Option<(World, WorldContent)>, &'static str>> {
        let most = if self.session.has_models(plugin) { MOST_PAID_ACTIONS } else { usize::MAX };
        let cut_short = self.session.calls_cut_short();
        let Some(content) = self.fit_twice(plugin, training, most).await? else {
            return Ok(Err("no world could be fitted"));
        };
        if content.bytes.0.is_empty() {
            return Ok(Ok(None));
        }
        let replays = self.replay_actions(plugin, &content, &fidelity::sample(open, most)).await?;
        if self.session.is_set_aside(plugin) || self.session.calls_cut_short() > cut_short {
            return Ok(Err("the new world could not be measured, and is not kept"));
        }
        let (fidelity, tools) = fidelity::of(&replays);
        let world = World {
            id: WorldId::of(&(agent, &content.id)),
            agent: agent.into(),
            plugin: plugin.reference.clone(),
            created_at: chrono::Utc::now(),
            fitted_on: training.iter().map(|it| it.source.transcript.episode.clone()).collect(),
            asks_a_model: self.session.has_models(plugin),
            inputs: String::new(),
            fidelity,
            tools,
        };
        fidelity::remove_answered(open, &replays, |tool| {
            !world.falls_short(tool, self.config.simulate.min_fidelity.0)
        });
        let content = WorldContent { id: world.id.clone(), ..content };
        Ok(Ok(Some((world, content))))
    }

    /// None if the plugin failed.
    async fn fit_twice(
        self,
        plugin: &Plugin,
        training: &[Keyed],
        most: usize,
    ) -> anyhow::Result<Option<WorldContent>> {
        let (withheld, first): (Vec<_>, Vec<_>) =
            training.iter().partition(|episode| lot(&("withheld", &episode.split_key)) < WITHHELD);
        let mut mismatches = Vec::new();
        if !withheld.is_empty() && !first.is_empty() {
            let sources: Vec<_> = first.iter().map(|it| &it.source).collect();
            let Ok(draft) = self.session.fit(plugin, &sources, &[]).await else { return Ok(None) };
            let most = if draft.bytes.0.is_empty() { 0 } else { most };
            let actions = fidelity::sample(&fidelity::all_actions(withheld), most);
            let replays = self.replay_actions(plugin, &draft, &actions).await?;
            mismatches.extend(replays.into_iter().filter_map(|replay| replay.mismatch));
        }
        let sources: Vec<_> = training.iter().map(|it| &it.source).collect();
        Ok(self.session.fit(plugin, &sources, &mismatches).await.ok())
    }
}

fn describe(world: &World, min_fidelity: f64) -> String {
    let (World { id, plugin, fitted_on, .. }, Fidelity { calls, answered, matched, .. }) =
        (world, &world.fidelity);
    let note = format!(
        "{id} of {} from {} episodes answered {answered} of {calls} held-out calls, {matched} as the real tool did",
        plugin.name,
        fitted_on.len()
    );
    let short = world.tools.keys().filter(|tool| world.falls_short(tool, min_fidelity)).count();
    with_remarks(note, [(short, "tools are below simulate.min_fidelity")])
}

fn size(source: &Source) -> usize {
    let Transcript { messages, tools, .. } = &source.transcript;
    let calls =
        messages.iter().flat_map(|message| &message.tool_calls).map(|call| call.function.arguments.len());
    let tools = tools.iter().map(|tool| tool.to_string().len());
    messages.iter().map(|message| message.text().len()).chain(calls).chain(tools).sum()
}
