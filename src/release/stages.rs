//! Each change of who answers a target's calls: shadow, canary, live, and back.

use anyhow::Context;

use super::cause::Cause;
use super::loader::LoadError;
use super::routing::LiveRouting;
use super::{delivery, trace};
use crate::config::Config;
use crate::llm::ModelServers;
use crate::model::*;
use crate::store::Store;

/// How far back rollbacks can go before they reach the base model.
const MOST_REPLACED: usize = 32;

#[derive(Clone, Copy)]
pub struct Releases<'a> {
    pub store: &'a Store,
    pub config: &'a Config,
    pub routing: &'a LiveRouting,
    pub servers: &'a ModelServers<'a>,
}

/// The first stage that the config has, after this one or at all.
pub(super) fn stage_after(config: &Config, stage: Option<Step>) -> Step {
    match stage {
        None if config.release.shadow_calls > 0 => Step::Shadow,
        None | Some(Step::Shadow) if config.release.canary_sources > 0 => Step::Canary,
        _ => Step::Live,
    }
}

impl Releases<'_> {
    pub(super) async fn enter(
        self,
        seen: &Route,
        stage: Step,
        checkpoint: &CheckpointId,
        cause: Cause,
    ) -> anyhow::Result<Release> {
        let server = self.servers.live(seen.target.upstream.as_deref())?;
        delivery::load(self.store, &server, checkpoint)
            .await
            .with_context(|| format!("cannot load {checkpoint}"))?;
        let mut next = Route { trial: None, ..seen.clone() };
        if stage == Step::Live {
            next.replaced.extend(next.checkpoint.replace(checkpoint.clone()));
            next.replaced.retain(|earlier| earlier != checkpoint);
            next.replaced.drain(..next.replaced.len().saturating_sub(MOST_REPLACED));
        }
        let by_hand = cause.by.is_some() || seen.trial.as_ref().is_some_and(|trial| trial.by_hand);
        let release = cause.release(stage, Some(checkpoint), &next);
        let canary = (stage == Step::Canary).then(|| self.new_canary(&seen.target)).transpose()?;
        next.trial = (stage != Step::Live).then(|| LiveTrial {
            id: release.id.clone(),
            checkpoint: checkpoint.clone(),
            since: release.at,
            canary,
            by_hand,
        });
        self.take(seen, next, release).await
    }

    /// A trial ends with the checkpoint that it was measured against.
    pub(super) async fn roll_back(
        self,
        seen: &Route,
        checkpoint: &CheckpointId,
        cause: Cause,
    ) -> anyhow::Result<Release> {
        let mut next = Route { trial: None, ..seen.clone() };
        if next.checkpoint.as_ref() == Some(checkpoint) {
            next.checkpoint = next.replaced.pop();
        }
        let release = cause.release(Step::Rollback, Some(checkpoint), &next);
        self.take(seen, next, release).await
    }

    /// Only the first part must succeed, so no dead server or collector holds up a rollback.
    pub(super) async fn take(self, seen: &Route, next: Route, release: Release) -> anyhow::Result<Release> {
        self.routing.change(self.store, seen, Route { last: Some(release.clone()), ..next })?;
        tracing::info!("{release}");
        trace::export_step(self.store, &release).await;
        for checkpoint in seen.keeps_loaded() {
            self.unload_if_idle(&seen.target, checkpoint, true).await;
        }
        Ok(release)
    }

    /// From the server that samples rollouts, and maybe from the live one too.
    pub async fn unload_if_idle(self, target: &Target, checkpoint: &CheckpointId, from_live: bool) {
        let Ok(Some(Checkpoint { id: checkpoint, .. })) = &self.store.foundation(checkpoint) else { return };
        if self.routing.route(target).keeps_loaded().any(|kept| kept == checkpoint) {
            return;
        }
        let upstream = target.upstream.as_deref();
        let live = (from_live && self.config.rollouts.server.is_some()).then(|| self.servers.live(upstream));
        for server in live.into_iter().chain([self.servers.for_rollouts(upstream)]).flatten() {
            delivery::unload(self.store, &server, checkpoint).await;
        }
    }

    /// Model servers forget their adapters when they restart, and may come back with another base model.
    /// Gives what went wrong.
    pub async fn keep_loaded(self) -> Vec<String> {
        let mut faults = Vec::new();
        for route in self.routing.routes() {
            for checkpoint in route.keeps_ready() {
                let fault = self.reload(&route.target, checkpoint).await.err();
                faults.extend(fault.map(|error| format!("cannot load {checkpoint}: {error:#}")));
            }
            if let Ok(server) = self.servers.live(route.target.upstream.as_deref()) {
                let needed = || delivery::needed(self.store, self.routing);
                faults.extend(
                    delivery::unload_retired(self.store, &server, needed)
                        .await
                        .err()
                        .map(|it| format!("{it:#}")),
                );
            }
        }
        faults
    }

    async fn reload(self, target: &Target, checkpoint: &CheckpointId) -> anyhow::Result<()> {
        let loaded =
            delivery::reload(self.store, &self.servers.live(target.upstream.as_deref())?, checkpoint).await;
        let route = self.routing.route(target);
        match loaded {
            Err(error @ (LoadError::OtherBase { .. } | LoadError::OtherTemplate))
                if route.in_service().any(|it| it == checkpoint) =>
            {
                self.roll_back(&route, checkpoint, Cause::own(error.to_string())).await.map(drop)
            }
            Err(LoadError::OtherTemplate) => Ok(()),
            loaded => Ok(loaded?),
        }
    }

    /// Has these checkpoints loaded where rollouts are sampled, while `work` runs.
    pub async fn with_loaded<T>(
        self,
        checkpoints: &[&Checkpoint],
        work: impl Future<Output = anyhow::Result<T>>,
    ) -> anyhow::Result<T> {
        for Checkpoint { id, target, .. } in checkpoints {
            let server = self.servers.for_rollouts(target.upstream.as_deref())?;
            delivery::load(self.store, &server, id).await.with_context(|| format!("cannot load {id}"))?;
        }
        let result = work.await;
        for Checkpoint { id, target, .. } in checkpoints {
            self.unload_if_idle(target, id, false).await;
        }
        result
    }

    /// Rollouts on a checkpoint that is missing stay unscored, and other targets go on.
    pub async fn load_for_rollouts(self) {
        for (target, checkpoint) in self.routing.current() {
            let loading = async {
                let server = self.servers.for_rollouts(target.upstream.as_deref())?;
                anyhow::Ok(delivery::load(self.store, &server, &checkpoint).await?)
            };
            if let Err(error) = loading.await {
                tracing::warn!("cannot load {checkpoint}: {error:#}");
            }
        }
    }
}
