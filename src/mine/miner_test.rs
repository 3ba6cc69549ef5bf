//! Runs a miner that is not added on stored episodes. Its findings are not saved.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::config::Config;
use crate::model::{Episode, EpisodeId, Export, Finding};
use crate::plugin::{EpisodeInput, Plugins};
use crate::store::Store;

/// After this many failed calls, the rest are unlikely to tell more.
const MOST_FAILURES: usize = 10;

#[derive(Serialize, Deserialize, ToSchema)]
pub struct Tried {
    pub episode: EpisodeId,
    pub external_id: Option<String>,
    pub findings: Vec<Finding>,
    pub log: String,
    pub error: Option<String>,
}

/// On the latest `count` episodes. Those from a log with no times count as the oldest.
pub async fn test_miner(
    store: &Store,
    config: &Config,
    plugins: &Plugins,
    name: &str,
    component: &[u8],
    count: usize,
) -> anyhow::Result<Vec<Tried>> {
    let session = plugins.session_of_component(name, component)?;
    let miner =
        session.with(Export::Mine).map_err(|_| anyhow::anyhow!("{name} is no miner; try it with cases"))?;
    let mut latest = Vec::new();
    for episode in store.archive().all::<Episode>() {
        latest.push(
            episode
                .map(|episode| (episode.last_call_at, episode.last_call, episode.id, episode.external_id))?,
        );
    }
    latest.sort_by(|a, b| b.cmp(a));
    let mut results = Vec::new();
    let mut failures = 0;
    for (_, last_call, episode, external_id) in latest.into_iter().take(count) {
        let Some(transcript) = store.archive().transcript(&episode, &last_call)? else { continue };
        let input = EpisodeInput::new(transcript, store.feedback(&episode)?, config);
        let (found, log) = session.mine(miner, &input, false).await;
        let error = found.as_ref().err().map(ToString::to_string);
        failures += usize::from(error.is_some());
        results.push(Tried { episode, external_id, findings: found.unwrap_or_default(), log, error });
        if failures == MOST_FAILURES {
            break;
        }
    }
    Ok(results)
}
