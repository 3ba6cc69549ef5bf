//! What a person does to a rubric. No job may run meanwhile.

use std::collections::BTreeSet;

use serde::Serialize;
use serde_json::Value;
use utoipa::ToSchema;

use crate::model::*;
use crate::plugin::{tool_name, tool_names};
use crate::store::{Result, Store};

/// Approves or retires a version. Retiring the one in use leaves its mode with no rubric. Retiring another
/// is no decision on the mode.
pub fn decide(store: &Store, rubric: Rubric, state: RubricState) -> Result<Rubric> {
    let decides = is_on_the_mode(store, &rubric, state)?;
    let before_decision = Some(RubricStanding { state: rubric.state, decided_at: rubric.decided_at });
    let rubric = Rubric { state, decided_at: decides.then(chrono::Utc::now), before_decision, ..rubric };
    store.put(&rubric)?;
    if decides {
        withdraw_tasks_of_unused_versions(store, &rubric.mode)?;
    }
    store.flush()?;
    Ok(rubric)
}

fn is_on_the_mode(store: &Store, rubric: &Rubric, decision: RubricState) -> Result<bool> {
    let versions = store.rubrics_of(&rubric.mode)?;
    let is_beside_another = Rubric::chosen(&versions).is_some_and(|chosen| chosen.id != rubric.id);
    Ok(decision == RubricState::Approved || !is_beside_another)
}

/// Makes a new version, which is approved.
pub fn edit(store: &Store, rubric: &Rubric, criteria: Vec<Criterion>) -> Result<Rubric> {
    let versions = store.rubrics_of(&rubric.mode)?;
    let next = Rubric::next(&store.require(&rubric.mode)?, &versions, criteria);
    // Undoing it leaves it retired. As the newest draft, it would stay in use.
    decide(store, Rubric { state: RubricState::Retired, ..next }, RubricState::Approved)
}

/// Takes back the last decision on a version. None if there is none to take back.
pub fn undo(store: &Store, rubric: Rubric) -> Result<Option<Rubric>> {
    let Some(RubricStanding { state, decided_at }) = rubric.before_decision else { return Ok(None) };
    let rubric = Rubric { state, decided_at, before_decision: None, ..rubric };
    store.put(&rubric)?;
    withdraw_tasks_of_unused_versions(store, &rubric.mode)?;
    store.flush()?;
    Ok(Some(rubric))
}

/// What each decision on a version would take out of use.
#[derive(Serialize, ToSchema)]
pub struct DecisionForecast {
    approve: Withdrawal,
    retire: Withdrawal,
    edit: Withdrawal,
}

/// `in_use` has the rubric of each task in use, since reading every task is too slow for a page.
pub fn forecast(store: &Store, rubric: &Rubric, in_use: &[&RubricId]) -> Result<DecisionForecast> {
    let versions = store.rubrics_of(&rubric.mode)?;
    let mut in_batches = Vec::new();
    for batch in store.waiting_batches()? {
        let mut rubrics = BTreeSet::new();
        for id in batch.tasks_and_rehearsal() {
            rubrics.extend(store.get::<Task>(id)?.and_then(|task| task.drafted_rubric().cloned()));
        }
        in_batches.push(rubrics);
    }
    let withdrawal = |kept: Option<&RubricId>| {
        let goes = |id: &RubricId| Some(id) != kept && versions.iter().any(|it| it.id == *id);
        Withdrawal {
            tasks: in_use.iter().filter(|id| goes(id)).count(),
            batches: in_batches.iter().filter(|rubrics| rubrics.iter().any(goes)).count(),
        }
    };
    let retires_the_mode = is_on_the_mode(store, rubric, RubricState::Retired)?;
    Ok(DecisionForecast {
        approve: withdrawal(Some(&rubric.id)),
        retire: if retires_the_mode { withdrawal(None) } else { Withdrawal::default() },
        edit: withdrawal(None),
    })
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
fn withdraw_tasks_of_unused_versions(store: &Store, mode: &FailureModeId) -> Result<()> {
    let mut unused = store.rubrics_of(mode)?;
    let in_use =
        Rubric::chosen(&unused).filter(|it| it.state != RubricState::Retired).map(|it| it.id.clone());
    unused.retain(|it| Some(&it.id) != in_use.as_ref());
    let is_unused = |id: &RubricId| unused.iter().any(|it| it.id == *id);
    let tasks =
        store.task_heads()?.ids_where(|it| matches!(&it.rubric, TaskRubric::Drafted(id) if is_unused(id)));
    store.withdraw_batches(&tasks)?;
    store.drop_from_use(&tasks)
}
