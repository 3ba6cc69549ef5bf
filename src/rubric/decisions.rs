//! What a person does to a rubric. No job may run meanwhile.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::model::*;
use crate::plugin::{tool_name, tool_names};
use crate::store::{Result, Store};

/// Approves or retires a version. Retiring the one in use leaves its mode with no rubric. Retiring another
/// is no decision on the mode.
pub fn decide(store: &Store, rubric: Rubric, state: RubricState) -> Result<Rubric> {
    let versions = store.rubrics_of(&rubric.mode)?;
    let is_beside_another = Rubric::chosen(&versions).is_some_and(|chosen| chosen.id != rubric.id);
    let decides = state == RubricState::Approved || !is_beside_another;
    let rubric = Rubric { state, decided_at: decides.then(chrono::Utc::now), ..rubric };
    store.put(&rubric)?;
    if decides {
        withdraw_batches_of_other_versions(store, &rubric)?;
    }
    store.flush()?;
    Ok(rubric)
}

/// Makes a new version, which is approved.
pub fn edit(store: &Store, rubric: &Rubric, criteria: Vec<Criterion>) -> Result<Rubric> {
    let versions = store.rubrics_of(&rubric.mode)?;
    decide(store, Rubric::next(&store.require(&rubric.mode)?, &versions, criteria), RubricState::Approved)
}

/// The version of this one's mode that a person last decided on.
pub fn last_decided(store: &Store, rubric: &Rubric) -> Result<Option<Rubric>> {
    let versions = store.rubrics_of(&rubric.mode)?;
    Ok(Rubric::chosen(&versions).filter(|chosen| chosen.decided_at.is_some()).cloned())
}

/// What is wrong with the first criterion that no reference could meet, or that would check nothing.
pub fn fault_in(store: &Store, rubric: &Rubric, criteria: &[Criterion]) -> Result<Option<String>> {
    let mut offered = Vec::new();
    let mode: FailureMode = store.require(&rubric.mode)?;
    for episode in mode.extent.examples.iter().chain(&rubric.drafted_from) {
        let transcript = store.get::<Mined>(episode)?.map(|mined| store.transcript_of(&mined)).transpose()?;
        offered.extend(transcript.flatten().into_iter().flat_map(|it| it.tools));
    }
    if let Some(version) = store.versions_of(&rubric.agent)?.pop() {
        offered
            .extend(store.archive().get::<Preamble>(&version.exemplar)?.into_iter().flat_map(|it| it.tools));
    }
    let mut new = (1..).zip(criteria).filter(|(_, it)| !rubric.criteria.contains(it));
    Ok(new.find_map(|(number, it)| Some(format!("criterion {number} {}", fault_of(it, &offered)?))))
}

fn fault_of(criterion: &Criterion, offered: &[Value]) -> Option<String> {
    let fields = serde_json::json!(criterion);
    let mut fields =
        fields.as_object()?.iter().filter_map(|(key, value)| Some((key.as_str(), value.as_str()?)));
    if let Some((key, _)) = fields.clone().find(|(_, text)| text.trim().is_empty()) {
        return Some(format!("has a blank `{key}`; fill it in, or remove the criterion"));
    }
    let unknown = |what: &str, name: &str, known: Vec<String>| {
        let nearest = known.iter().min_by_key(|known| strsim::levenshtein(known, name))?;
        (nearest != name).then(|| {
            format!("names the {what} {name:?}, which the agent does not have; did you mean {nearest:?}?")
        })
    };
    let fault = fields.find_map(|(key, name)| {
        ["tool", "instead", "first", "later"].contains(&key).then_some(())?;
        unknown("tool", name, tool_names(offered, &[]))
    });
    let Criterion::ArgumentAsReference { tool, name } = criterion else { return fault };
    let schemas = offered.iter().filter(|it| tool_name(it) == *tool);
    let schemas = schemas.filter_map(|it| it["function"]["parameters"]["properties"].as_object());
    let arguments: Vec<_> = schemas.flat_map(|properties| properties.keys().cloned()).collect();
    let is_within_one =
        arguments.iter().any(|it| name.strip_prefix(it).is_some_and(|rest| rest.starts_with('.')));
    fault.or(unknown("argument", name, arguments).filter(|_| !is_within_one))
}

/// A trainer must not go on to use criteria that a person has turned down.
fn withdraw_batches_of_other_versions(store: &Store, decided: &Rubric) -> Result<()> {
    let mut unwanted = store.rubrics_of(&decided.mode)?;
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
