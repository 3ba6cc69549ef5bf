//! What a person does to a rubric. No job may run meanwhile.

use std::collections::BTreeSet;

use crate::model::*;
use crate::store::{Result, Store};

/// Approves or retires a version. Retiring one takes its mode's rubric out of use.
pub fn decide(store: &Store, rubric: Rubric, state: RubricState) -> Result<Rubric> {
    let rubric = Rubric { state, decided_at: Some(chrono::Utc::now()), ..rubric };
    store.put(&rubric)?;
    withdraw_batches_of_other_versions(store, &rubric)?;
    store.flush()?;
    Ok(rubric)
}

/// Makes a new version, which is approved.
pub fn edit(store: &Store, rubric: &Rubric, criteria: Vec<Criterion>) -> Result<Rubric> {
    let versions = store.rubric_versions()?.remove(&rubric.mode).unwrap_or_default();
    decide(store, Rubric::next(&store.require(&rubric.mode)?, &versions, criteria), RubricState::Approved)
}

/// A trainer must not go on to use criteria that a person has turned down.
fn withdraw_batches_of_other_versions(store: &Store, decided: &Rubric) -> Result<()> {
    let mut unwanted = store.rubric_versions()?.remove(&decided.mode).unwrap_or_default();
    unwanted.retain(|rubric| rubric.id != decided.id || decided.state == RubricState::Retired);
    let mut tasks = BTreeSet::new();
    for task in store.all::<Task>() {
        let task = task?;
        if matches!(&task.rubric, TaskRubric::Drafted(id) if unwanted.iter().any(|rubric| rubric.id == *id)) {
            tasks.insert(task.id);
        }
    }
    store.withdraw_batches(&tasks)?;
    store.drop_from_use(&tasks)
}
