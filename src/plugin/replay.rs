//! Makes a past run's calls again, from its journal alone.

use std::collections::BTreeMap;

use anyhow::{Context, ensure};
use serde::{Deserialize, Serialize};

use super::Plugins;
use super::functions::{Calibrate, Cheat, Draft, Function, Group, Mine, Score, Verify};
use super::host::Host;
use super::journal::{self, Entry, Outcome};
use super::sandbox::Compiled;
use super::tasks::Synthesize;
use super::worlds::{self, Fit, Simulate};
use crate::config;
use crate::model::{Blob, Export, RunId, WorldContent, WorldId};
use crate::store::Store;

const MOST_LISTED: usize = 200;

#[derive(Default, Serialize, Deserialize)]
pub struct Replayed {
    pub calls: usize,
    pub different: usize,
    /// The first 200.
    pub differences: Vec<Difference>,
}

#[derive(Serialize, Deserialize)]
pub struct Difference {
    pub plugin: String,
    pub export: Export,
    pub subject: String,
    /// What the plugin returned, or an object with its `error`.
    pub before: serde_json::Value,
    pub after: serde_json::Value,
}

impl Plugins {
    /// With a plugin's name and another build of it, only that plugin's calls are made, by that build.
    pub async fn replay(&self, run: &RunId, build: Option<(&str, &[u8])>) -> anyhow::Result<Replayed> {
        let tables = self.tables();
        let mut replayed = Replayed::default();
        let other = build.map(|(_, bytes)| self.compile(bytes)).transpose()?;
        let mut fitted = BTreeMap::new();
        for entry in self.entries(run)? {
            let entry = entry?;
            if build.is_some_and(|(name, _)| name != entry.context.plugin) {
                continue;
            }
            let compiled = other.clone().map_or_else(|| self.load(&entry.hash), Ok)?;
            let after = again(&entry, &compiled, &tables.limits, &mut fitted, &self.store).await?;
            if let (Export::Fit, Ok(before)) = (entry.export, &entry.output) {
                // Another build is asked about its own world, which only it may be able to read.
                let id = worlds::world_id(&entry.hash, &Blob::deserialize(before)?);
                fitted.insert(id, Blob::deserialize(after.as_ref().unwrap_or(before))?);
            }
            replayed.calls += 1;
            if after == entry.output {
                continue;
            }
            replayed.different += 1;
            if replayed.differences.len() < MOST_LISTED {
                let [before, after] = [entry.output, after]
                    .map(|it| it.unwrap_or_else(|error| serde_json::json!({"error": error})));
                let Entry { context, export, subject, .. } = entry;
                replayed.differences.push(Difference {
                    plugin: context.plugin,
                    export,
                    subject,
                    before,
                    after,
                });
            }
        }
        if let Some((name, _)) = build {
            ensure!(
                replayed.calls > 0,
                "{run} did not call a plugin named {name:?}; pass --name with the one to replace"
            );
        }
        Ok(replayed)
    }
}

async fn again(
    entry: &Entry,
    compiled: &Compiled,
    limits: &config::Plugins,
    fitted: &mut BTreeMap<WorldId, Blob>,
    store: &Store,
) -> anyhow::Result<Outcome> {
    async fn call<F: Function>(
        entry: &Entry,
        compiled: &Compiled,
        limits: &config::Plugins,
    ) -> anyhow::Result<Outcome> {
        Ok(run(serde_json::from_str::<F>(entry.input.get())?, entry, compiled, limits).await)
    }
    async fn run(
        input: impl Function,
        entry: &Entry,
        compiled: &Compiled,
        limits: &config::Plugins,
    ) -> Outcome {
        let host = Host::new(entry.context.clone(), entry.answers.clone().into(), limits);
        journal::outcome(&input.run(compiled, host, limits).await.0)
    }
    ensure!(
        compiled.exports.contains(&entry.export),
        "this build lacks `{}`, which the run called",
        entry.export
    );
    match entry.export {
        Export::Mine => call::<Mine>(entry, compiled, limits).await,
        Export::Group => call::<Group>(entry, compiled, limits).await,
        Export::Draft => call::<Draft>(entry, compiled, limits).await,
        Export::Synthesize => call::<Synthesize>(entry, compiled, limits).await,
        Export::Calibrate => call::<Calibrate>(entry, compiled, limits).await,
        Export::Score => call::<Score>(entry, compiled, limits).await,
        Export::Cheat => call::<Cheat>(entry, compiled, limits).await,
        Export::Verify => call::<Verify>(entry, compiled, limits).await,
        Export::Fit => call::<Fit>(entry, compiled, limits).await,
        Export::Simulate => {
            let mut input: Simulate = serde_json::from_str(entry.input.get())?;
            if let Some(world) = &input.world {
                if !fitted.contains_key(world) {
                    let gone = || format!("the run asked {world}, which has since been replaced or erased");
                    fitted.insert(world.clone(), store.get::<WorldContent>(world)?.with_context(gone)?.bytes);
                }
                input.content = fitted[world].clone();
            }
            Ok(run(input, entry, compiled, limits).await)
        }
    }
}
