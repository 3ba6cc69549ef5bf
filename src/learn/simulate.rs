//! Learns a world for each agent from the training side, and measures it on the held-out side.

use std::collections::BTreeMap;

use super::Learner;
use super::fidelity::{self, Keyed};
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

impl Learner<'_> {
    pub async fn simulate(self) -> anyhow::Result<String> {
        let plugin = self.session.with(Export::Simulate)?;
        anyhow::ensure!(
            self.session.all_with(Export::Fit).iter().any(|fitter| fitter.reference == plugin.reference),
            "plugin {} exports `simulate` but not `fit`; a world needs both from one plugin",
            plugin.reference.name
        );
        let mut agents: BTreeMap<String, [Vec<_>; 2]> = BTreeMap::new();
        for mined in self.store.all::<Mined>().rev() {
            let Mined { agent, side, episode, .. } = mined?;
            agents.entry(agent).or_default()[usize::from(side.split == Split::HeldOut)]
                .push((side.split_key, episode));
        }
        let mut notes = Vec::new();
        for (agent, [training, held_out]) in agents {
            let [training, held_out] = [self.with_tool_results(training)?, self.with_tool_results(held_out)?];
            notes.push(format!(
                "{agent}: {}",
                self.simulate_agent(plugin, &agent, &training, &held_out).await?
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

    async fn simulate_agent(
        self,
        plugin: &Plugin,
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
        let inputs = digest(&(self.session.setup_with_models(plugin), revisions.collect::<Vec<_>>()));
        for world in self.store.all::<World>() {
            if let Some(world) = Some(world?).filter(|world| world.inputs == inputs) {
                return Ok(format!("{} is up to date", world.id));
            }
        }
        let Some(content) = self.fit_twice(plugin, training).await? else {
            return Ok("no world could be fitted".into());
        };
        let cut_short = self.session.calls_cut_short();
        let replays = self.replay_actions(plugin, &content, &Vec::from_iter(held_out)).await?;
        if self.session.is_set_aside(plugin) || self.session.calls_cut_short() > cut_short {
            return Ok("the new world could not be measured, and is not kept".into());
        }
        let (fidelity, tools) = fidelity::of(&replays);
        let world = World {
            id: WorldId::of(&(agent, &content.id)),
            agent: agent.into(),
            plugin: plugin.reference.clone(),
            created_at: chrono::Utc::now(),
            fitted_on: training.iter().map(|it| it.source.transcript.episode.clone()).collect(),
            inputs,
            fidelity,
            tools,
        };
        let mut changes = Changes::default();
        changes.put(&world);
        changes.put(&WorldContent { id: world.id.clone(), ..content });
        self.store.commit(changes)?;
        self.store.remove_worlds(|other| Ok(other.agent == agent && other.id != world.id))?;
        let Fidelity { calls, answered, matched, .. } = world.fidelity;
        Ok(format!(
            "{} from {} episodes answered {answered} of {calls} held-out calls, {matched} as the real tool did",
            world.id,
            training.len()
        ))
    }

    /// None if the plugin failed.
    async fn fit_twice(self, plugin: &Plugin, training: &[Keyed]) -> anyhow::Result<Option<WorldContent>> {
        let (withheld, first): (Vec<_>, Vec<_>) =
            training.iter().partition(|episode| lot(&("withheld", &episode.split_key)) < WITHHELD);
        let mut mismatches = Vec::new();
        if !withheld.is_empty() && !first.is_empty() {
            let sources: Vec<_> = first.iter().map(|it| &it.source).collect();
            let Ok(draft) = self.session.fit(plugin, &sources, &[]).await else { return Ok(None) };
            let replays = self.replay_actions(plugin, &draft, &withheld).await?;
            mismatches.extend(replays.into_iter().filter_map(|replay| replay.mismatch));
        }
        let sources: Vec<_> = training.iter().map(|it| &it.source).collect();
        Ok(self.session.fit(plugin, &sources, &mismatches).await.ok())
    }
}

fn size(source: &Source) -> usize {
    let Transcript { messages, tools, .. } = &source.transcript;
    let calls =
        messages.iter().flat_map(|message| &message.tool_calls).map(|call| call.function.arguments.len());
    let tools = tools.iter().map(|tool| tool.to_string().len());
    messages.iter().map(|message| message.text().len()).chain(calls).chain(tools).sum()
}
