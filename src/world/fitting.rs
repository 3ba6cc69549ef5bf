//! Learns each agent's worlds from the training side, and measures them on the held-out side.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::fidelity;
use super::fidelity::{Action, RecordedEpisode};
use crate::config::Config;
use crate::llm::Parallel;
use crate::model::*;
use crate::plugin::{EpisodeInput, Plugin, Session};
use crate::stats;
use crate::store::{self, Changes, Reader, Record, Store};

/// For each side. The text must fit in a plugin's memory several times over.
const MOST_EPISODES: usize = 500;
const MOST_BYTES: usize = 16 << 20;
const MOST_READ: usize = 5000;
/// The share of the training side's keys that a first world is tried on, to find its mismatches.
const WITHHELD: f64 = 0.25;
/// For each measurement of a world that pays a model for its answers.
const MOST_PAID_ACTIONS: usize = 200;

const READER: Reader = Reader { name: "simulate", tables: &[Mined::TABLE, World::TABLE] };

/// By agent.
#[derive(Default, Serialize, Deserialize)]
pub struct SimulateReport(pub BTreeMap<String, AgentWorlds>);

#[derive(Clone, Serialize, Deserialize)]
pub enum AgentWorlds {
    NoToolResults,
    UpToDate(WorldId),
    Fitted {
        worlds: Vec<FittedWorld>,
        /// By plugin.
        failures: Vec<(String, FitFailure)>,
    },
}

#[derive(Clone, Serialize, Deserialize)]
pub struct FittedWorld {
    pub id: WorldId,
    pub plugin: String,
    pub episodes: usize,
    pub fidelity: Fidelity,
    pub untrusted_tools: usize,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum FitFailure {
    NotFitted,
    NotMeasured,
}

/// One agent's episodes, newest first, each after its split key.
#[derive(Default)]
struct Sides {
    training: Vec<(String, EpisodeId)>,
    held_out: Vec<(String, EpisodeId)>,
}

#[derive(Clone, Copy)]
pub struct WorldFitter<'a> {
    pub store: &'a Store,
    pub config: &'a Config,
    pub session: &'a Session<'a>,
    pub parallel: Parallel<'a>,
}

impl WorldFitter<'_> {
    pub async fn run(self) -> anyhow::Result<SimulateReport> {
        let fitters: Vec<_> = self.session.simulators().filter(|plugin| plugin.fits_worlds()).collect();
        anyhow::ensure!(
            !fitters.is_empty(),
            "no plugin exports both `fit` and `simulate`; enable or add one"
        );
        let backlog = self.store.backlog(&READER, &self.session.setup()?)?;
        if let Some(report) = backlog.idle_report() {
            return Ok(report);
        }
        let mut agents: BTreeMap<String, Sides> = BTreeMap::new();
        for mined in self.store.mined_newest_first() {
            let Mined { agent, side, episode, .. } = mined?;
            let sides = agents.entry(agent).or_default();
            match side.split {
                Split::Train => sides.training.push((side.split_key, episode)),
                Split::HeldOut => sides.held_out.push((side.split_key, episode)),
            }
        }
        let mut report = SimulateReport::default();
        for (agent, sides) in agents {
            let training = self.with_tool_results(sides.training)?;
            let held_out = self.with_tool_results(sides.held_out)?;
            let worlds = self.simulate_agent(&fitters, &agent, &training, &held_out).await?;
            report.0.insert(agent, worlds);
        }
        if let Some(idle) = report.while_idle() {
            backlog.finish_with_report(&idle)?;
        }
        Ok(report)
    }

    /// Each split key's newest episode, then each one's second, and so on, while there is room.
    fn with_tool_results(self, episodes: Vec<(String, EpisodeId)>) -> store::Result<Vec<RecordedEpisode>> {
        let mut chosen = Vec::new();
        let mut room = MOST_BYTES;
        let in_turns =
            stats::in_turns(episodes.into_iter().map(|(key, episode)| (key.clone(), (key, episode))));
        for (split_key, episode) in in_turns.into_iter().take(MOST_READ) {
            let input = EpisodeInput::of(self.store, self.config, &episode)?
                .filter(|it| fidelity::actions(&it.transcript).next().is_some());
            let Some(input) = input else { continue };
            let Some(left) = room.checked_sub(size(&input)) else { continue };
            chosen.push(RecordedEpisode { split_key, input });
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
        training: &[RecordedEpisode],
        held_out: &[RecordedEpisode],
    ) -> anyhow::Result<AgentWorlds> {
        if training.is_empty() {
            return Ok(AgentWorlds::NoToolResults);
        }
        let revisions = training.iter().chain(held_out).map(|RecordedEpisode { input, .. }| {
            (&input.transcript.episode, input.transcript.messages.len(), input.transcript.replies.last())
        });
        let setups: Vec<_> = fitters.iter().map(|plugin| self.session.setup_with_models(plugin)).collect();
        let min_fidelity = self.config.simulate.min_fidelity.0;
        let inputs = digest(&(setups, min_fidelity, revisions.collect::<Vec<_>>()));
        if let Some(world) = self.store.worlds_of(agent)?.into_iter().find(|world| world.inputs == inputs) {
            return Ok(AgentWorlds::UpToDate(world.id));
        }
        let mut open = fidelity::all_actions(held_out);
        let mut worlds = Vec::new();
        let mut failed = Vec::new();
        for plugin in fitters {
            match self.learn_world(plugin, agent, training, &mut open).await? {
                Ok(learnt) => worlds.extend(learnt),
                Err(why) => failed.push((&plugin.reference, why)),
            }
        }
        let mut changes = Changes::default();
        for (world, content) in &mut worlds {
            // Only a whole run is up to date.
            world.inputs = if failed.is_empty() { inputs.clone() } else { String::new() };
            changes.put(world);
            changes.put(content);
        }
        self.store.commit(changes)?;
        let is_kept = |other: &World| {
            worlds.iter().any(|(world, _)| world.id == other.id)
                || failed.iter().any(|(it, _)| **it == other.plugin)
        };
        self.store.remove_if(|other: &World| Ok(other.agent == agent && !is_kept(other)))?;
        Ok(AgentWorlds::Fitted {
            worlds: worlds.iter().map(|(world, _)| FittedWorld::of(world, min_fidelity)).collect(),
            failures: failed.into_iter().map(|(plugin, failure)| (plugin.name.clone(), failure)).collect(),
        })
    }

    /// None if the plugin has nothing to offer. The held-out actions that the world is trusted to answer
    /// leave `open`.
    async fn learn_world(
        self,
        plugin: &Plugin,
        agent: &str,
        training: &[RecordedEpisode],
        open: &mut Vec<Action<'_>>,
    ) -> anyhow::Result<Result<Option<(World, WorldContent)>, FitFailure>> {
        let most = if self.session.has_models(plugin) { MOST_PAID_ACTIONS } else { usize::MAX };
        let cut_short = self.session.calls_cut_short();
        let Some(content) = self.fit_twice(plugin, training, most).await? else {
            return Ok(Err(FitFailure::NotFitted));
        };
        if content.bytes.0.is_empty() {
            return Ok(Ok(None));
        }
        let replays = fidelity::replay_actions(
            self.session,
            self.parallel,
            plugin,
            &content,
            &fidelity::sample(open, most),
        )
        .await?;
        if self.session.is_set_aside(plugin) || self.session.calls_cut_short() > cut_short {
            return Ok(Err(FitFailure::NotMeasured));
        }
        let (fidelity, tools) = fidelity::of(&replays);
        let world = World {
            id: WorldId::of(&(agent, &content.id)),
            agent: agent.into(),
            plugin: plugin.reference.clone(),
            created_at: chrono::Utc::now(),
            fitted_on: training.iter().map(|it| it.input.transcript.episode.clone()).collect(),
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
        training: &[RecordedEpisode],
        most: usize,
    ) -> anyhow::Result<Option<WorldContent>> {
        let (withheld, first): (Vec<_>, Vec<_>) = training
            .iter()
            .partition(|episode| stable_fraction(&("withheld", &episode.split_key)) < WITHHELD);
        let mut mismatches = Vec::new();
        if !withheld.is_empty() && !first.is_empty() {
            let sources: Vec<_> = first.iter().map(|it| &it.input).collect();
            let Ok(draft) = self.session.fit(plugin, &sources, &[]).await else { return Ok(None) };
            let most = if draft.bytes.0.is_empty() { 0 } else { most };
            let actions = fidelity::sample(&fidelity::all_actions(withheld), most);
            let replays =
                fidelity::replay_actions(self.session, self.parallel, plugin, &draft, &actions).await?;
            mismatches.extend(replays.into_iter().filter_map(|replay| replay.mismatch));
        }
        let sources: Vec<_> = training.iter().map(|it| &it.input).collect();
        Ok(self.session.fit(plugin, &sources, &mismatches).await.ok())
    }
}

impl SimulateReport {
    /// None if a plugin failed, so that the next run has work.
    fn while_idle(&self) -> Option<Self> {
        let idle = |(agent, outcome): (&String, &AgentWorlds)| {
            let outcome = match outcome {
                AgentWorlds::Fitted { failures, .. } if !failures.is_empty() => return None,
                AgentWorlds::Fitted { worlds, .. } if let Some(first) = worlds.first() => {
                    AgentWorlds::UpToDate(first.id.clone())
                }
                other => other.clone(),
            };
            Some((agent.clone(), outcome))
        };
        self.0.iter().map(idle).collect::<Option<_>>().map(Self)
    }
}

impl FittedWorld {
    fn of(world: &World, min_fidelity: f64) -> Self {
        Self {
            id: world.id.clone(),
            plugin: world.plugin.name.clone(),
            episodes: world.fitted_on.len(),
            fidelity: world.fidelity.clone(),
            untrusted_tools: world.tools.keys().filter(|tool| world.falls_short(tool, min_fidelity)).count(),
        }
    }
}

fn size(input: &EpisodeInput) -> usize {
    let Transcript { messages, tools, .. } = &input.transcript;
    let calls =
        messages.iter().flat_map(|message| &message.tool_calls).map(|call| call.function.arguments.len());
    let tools = tools.iter().map(|tool| tool.to_string().len());
    messages.iter().map(|message| message.text().len()).chain(calls).chain(tools).sum()
}
