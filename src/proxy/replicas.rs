//! Which replica of a model server has which checkpoint.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use arc_swap::ArcSwap;

use crate::config::Upstream;
use crate::model::CheckpointId;

/// One that answered when it was last asked.
pub struct Replica {
    /// None for the default upstream.
    pub upstream: Option<String>,
    pub url: Upstream,
    /// The names that it lists.
    pub models: BTreeSet<String>,
}

#[derive(Default)]
pub struct Replicas {
    known: ArcSwap<Vec<Replica>>,
    turn: AtomicUsize,
    is_in_doubt: AtomicBool,
}

impl Replicas {
    pub fn known(&self) -> Arc<Vec<Replica>> {
        self.known.load_full()
    }

    pub fn replace(&self, known: Vec<Replica>) {
        self.known.store(known.into());
    }

    /// Whether a call has found one other than it was known, since this was last asked.
    pub fn take_doubt(&self) -> bool {
        self.is_in_doubt.swap(false, Ordering::Relaxed)
    }

    pub(super) fn doubt(&self) {
        self.is_in_doubt.store(true, Ordering::Relaxed);
    }

    /// In the order to try them. They take turns, but an episode with a label stays where its prefix is cached.
    pub(super) fn holding(
        &self,
        upstream: Option<&str>,
        checkpoint: &CheckpointId,
        label: Option<&[u8]>,
    ) -> Vec<Upstream> {
        let holds =
            |it: &&Replica| it.upstream.as_deref() == upstream && it.models.contains(checkpoint.as_ref());
        let mut urls = Vec::from_iter(self.known.load().iter().filter(holds).map(|it| it.url.clone()));
        let by_label = label.map(|label| xxhash_rust::xxh3::xxh3_64(label) as usize);
        let first = by_label.unwrap_or_else(|| self.turn.fetch_add(1, Ordering::Relaxed)) % urls.len().max(1);
        urls.rotate_left(first);
        urls
    }
}
