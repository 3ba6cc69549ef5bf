//! Brings a backup into a store that may be in use.

use std::collections::BTreeSet;
use std::io::Read;

use super::forget;
use crate::model::Erasure;
use crate::record::Recorder;
use crate::release::LiveRouting;
use crate::schedule::Runner;
use crate::store::{self, Restored};

/// No job may run meanwhile.
pub fn restore(runner: &Runner, recorder: &Recorder, backup: impl Read) -> anyhow::Result<Restored> {
    let Runner { store, routing, .. } = runner;
    let (restored, its_routing) =
        store.restore(backup, |unpacked| LiveRouting::open(unpacked.clone()).current())?;
    recorder.reload();
    let erased =
        store.all::<Erasure>().map(|erasure| Ok(erasure?.episode)).collect::<store::Result<BTreeSet<_>>>()?;
    if !erased.is_empty() {
        forget(store, recorder, erased)?;
    }
    routing.adopt(store, &its_routing)?;
    Ok(restored)
}
