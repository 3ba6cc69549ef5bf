//! Runs every miner on each closed episode that is new or has changed.

use super::{PluginFailures, split};
use crate::config::Config;
use crate::model::{Episode, Mined};
use crate::plugin::{Export, Plugins};
use crate::store::Store;

const ATTEMPTS: u8 = 3;

pub fn mine(store: &Store, plugins: &Plugins, config: &Config) -> anyhow::Result<String> {
    let miners = plugins.all_with(Export::Mine)?;
    let references: Vec<_> = miners.iter().map(|miner| miner.reference.clone()).collect();
    let now = chrono::Utc::now();
    let (mut open, mut done, mut failed, mut succeeded) = (0, 0, 0, 0);
    let mut failures = PluginFailures::default();
    for episode in store.archive().all::<Episode>() {
        let episode = episode?;
        let feedback = store.feedback(&episode.id)?;
        let earlier = store.get::<Mined>(&episode.id)?;
        let same = earlier
            .as_ref()
            .filter(|mined| mined.is_of(&episode.last_call, &feedback) && mined.miners == references);
        if same.is_some_and(|mined| mined.errors.is_empty() || mined.attempts >= ATTEMPTS) {
            continue;
        }
        let attempts = same.map_or(1, |mined| mined.attempts + 1);
        if episode
            .last_call_at
            .is_some_and(|at| (now - at).to_std().unwrap_or_default() < config.episodes.quiet)
        {
            open += 1;
            continue;
        }
        let Some(transcript) = store.archive().transcript(&episode.id, &episode.last_call)? else { continue };
        let side =
            earlier.map_or_else(|| split::side_of(store, &config.split, &episode), |mined| Ok(mined.side))?;
        let (mut findings, mut errors) = (Vec::new(), Vec::new());
        for miner in &miners {
            match miner.mine(&transcript, &feedback) {
                Ok(found) => findings.extend(found),
                Err(error) => {
                    failures.add(&episode.id, &error);
                    errors.push(error.to_string());
                }
            }
        }
        done += 1;
        if findings.iter().any(|finding| finding.weight > 0.0) {
            failed += 1;
        } else if findings.iter().any(|finding| finding.weight < 0.0) {
            succeeded += 1;
        }
        let Episode { id, agent, user_keys, last_call, .. } = episode;
        store.put(&Mined {
            episode: id,
            agent,
            user_keys,
            attempts,
            last_call,
            feedback,
            miners: references.clone(),
            findings,
            errors,
            side,
        })?;
    }
    let mut note = match done {
        0 => "no closed episode is new or has changed".into(),
        _ => format!(
            "mined {done} episodes: {failed} with failures, {succeeded} successes, {} unknown",
            done - failed - succeeded
        ),
    };
    if open > 0 {
        note += &format!("; {open} are open until quiet for {:?}", config.episodes.quiet);
    }
    Ok(failures.appended_to(note))
}
