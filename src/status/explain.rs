//! Where any record came from, and what it led to.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::model::*;
use crate::release::{Lineage, Origin, origin_of};
use crate::store::{Result, Store, StoreError};

/// Of each kind of record that it led to.
const MOST_SHOWN: usize = 24;

#[derive(Serialize, Deserialize)]
pub struct Explanation {
    /// The record itself, and then what it was made from.
    pub origins: Vec<Origin>,
    /// In the order of the loop.
    pub led_to: Vec<Origin>,
    /// How many more there are of those.
    pub not_shown: usize,
    /// On the checkpoint that it is or is about, or else on those that it led to. They lack their pairs.
    pub verdicts: Vec<Verdict>,
}

/// A trace's id stands for its checkpoint.
pub fn explain(store: &Store, id: &str) -> Result<Explanation> {
    let id = &resolve(store, id)?;
    let Lineage(origins) = Lineage::of(store, id)?;
    let mut reach = Reach { ids: [id.clone()].into(), shown: Vec::new(), not_shown: 0 };
    let episode = store.archive().get::<Call>(id)?.map(|call| call.episode.to_string());
    reach.add(store, episode.into_iter().collect())?;
    let is_mode = origins[0].kind() == "mode";
    reach.add(
        store,
        chosen(store, |it: &Rubric| (is_mode && reach.has(&it.mode)).then(|| it.id.to_string()))?,
    )?;
    let is_task_of = |it: &Task| {
        reach.has(&it.source)
            || it.drafted_rubric().is_some_and(|it| reach.has(it))
            || it.version.iter().any(|it| reach.has(it))
    };
    // Tasks are many, and none is made from what comes after them.
    if !["task", "batch", "checkpoint", "release"].contains(&origins[0].kind()) {
        reach.add(store, chosen(store, |it: &Task| is_task_of(it).then(|| it.id.to_string()))?)?;
    }
    reach.add(
        store,
        chosen(store, |it: &Batch| it.tasks.iter().any(|it| reach.has(it)).then(|| it.id.to_string()))?,
    )?;
    reach.add(store, chosen(store, |it: &Checkpoint| reach.has(&it.batch).then(|| it.id.to_string()))?)?;
    let is_step_of = |it: &Release| it.checkpoint.as_ref().is_some_and(|it| reach.has(it));
    reach.add(store, chosen(store, |it: &Release| is_step_of(it).then(|| it.id.to_string()))?)?;

    let subject = origins.iter().take(if origins[0].kind() == "release" { 2 } else { 1 });
    let mut verdicts = Vec::new();
    for origin in subject.chain(&reach.shown) {
        verdicts.extend(store.get(&origin.id)?.map(|verdict| Verdict { pairs: Vec::new(), ..verdict }));
    }
    Ok(Explanation { origins, led_to: reach.shown, not_shown: reach.not_shown, verdicts })
}

fn resolve(store: &Store, id: &str) -> Result<String> {
    if origin_of(store, id)?.is_some() {
        return Ok(id.into());
    }
    let is_its_trace = |it: &Verdict| {
        it.earlier.iter().map(|it| &it.trace_id).chain([&it.trace_id]).flatten().any(|it| it == id)
    };
    let traced = chosen(store, |it: &Verdict| is_its_trace(it).then(|| it.candidate.to_string()))?.pop();
    traced.ok_or_else(|| StoreError::Missing { kind: "record with the id", key: id.into() })
}

fn chosen<T: crate::store::State>(
    store: &Store,
    choose: impl Fn(&T) -> Option<String>,
) -> Result<Vec<String>> {
    store.all().filter_map(|record| record.map(|record| choose(&record)).transpose()).collect()
}

/// All that a record has led to so far.
struct Reach {
    ids: BTreeSet<String>,
    shown: Vec<Origin>,
    not_shown: usize,
}

impl Reach {
    fn has(&self, id: &impl AsRef<str>) -> bool {
        self.ids.contains(id.as_ref())
    }

    fn add(&mut self, store: &Store, ids: Vec<String>) -> Result<()> {
        for id in ids.iter().take(MOST_SHOWN) {
            self.shown.extend(origin_of(store, id)?);
        }
        self.not_shown += ids.len().saturating_sub(MOST_SHOWN);
        self.ids.extend(ids);
        Ok(())
    }
}
