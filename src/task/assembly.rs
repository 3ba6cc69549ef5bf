//! From a plugin's draft to a task.

use super::porting::{FirstRequest, Versions, port};
use crate::model::*;
use crate::plugin::{Material, TaskDraft};
use crate::store::{self, Store};

/// A source, with all that its tasks take from it.
#[derive(Clone, Copy)]
pub(super) struct TaskSource<'a> {
    pub id: &'a str,
    pub material: Material<'a>,
    pub side: &'a Side,
    /// Its agent's, in use.
    pub rubrics: &'a [Rubric],
}

/// A task copies all that it needs, so that it outlives its source's segment.
pub(super) fn assemble(
    store: &Store,
    draft: TaskDraft,
    origin: TaskSource,
    plugin: &PluginRef,
) -> store::Result<Task> {
    let TaskDraft { turn, opening, reference, turns, planted, user, rubric, criteria, hint, slice } = draft;
    let ((request, versions), user_keys, location) = match origin.material {
        Material::Episode(mined) => {
            let transcript = &mined.episode.transcript;
            (recorded_request(store, transcript, turn, opening)?, transcript.user_keys.clone(), None)
        }
        Material::Document(location, setup, _) | Material::Commit(location, setup, _) => {
            let request = FirstRequest {
                setup: setup.clone(),
                tools: Vec::new(),
                opening: opening.unwrap_or_default(),
            };
            ((request, Versions::default()), Vec::new(), Some(location.clone()))
        }
    };
    let FirstRequest { setup, tools, opening } = request;
    let Versions { version, ported_from } = versions;
    let (rubric, criteria) = match rubric {
        Some(rubric) => (TaskRubric::Drafted(rubric), criteria),
        None if criteria.is_empty() => {
            let same =
                if turns > 1 { Criterion::SameChangesAsReference } else { Criterion::SameCallsAsReference };
            (TaskRubric::Criteria(vec![same]), criteria)
        }
        None => (TaskRubric::Criteria(criteria), Vec::new()),
    };
    Ok(identified_task(Task {
        id: TaskId::from_bits(0),
        source: origin.id.into(),
        location,
        turn,
        user_keys,
        side: origin.side.clone(),
        slice,
        setup,
        version,
        ported_from,
        tools,
        opening,
        reference,
        turns,
        planted,
        user,
        rubric,
        criteria,
        hint,
        variant: None,
        plugin: plugin.clone(),
        written_from: Vec::new(),
    }))
}

fn recorded_request(
    store: &Store,
    transcript: &Transcript,
    turn: Option<u32>,
    opening: Option<Vec<Message>>,
) -> store::Result<(FirstRequest, Versions)> {
    let call =
        turn.and_then(|turn| transcript.call_at(turn)).or(transcript.replies.last().map(|(_, call)| call));
    let call: Call = store.archive().require(call.map_or("", AsRef::as_ref))?;
    let preamble: Preamble = store.archive().require(&call.preamble)?;
    let opening = match opening {
        Some(opening) => opening,
        None => [&preamble.system[..], &store.archive().request(&call)?].concat(),
    };
    let mut request = FirstRequest { setup: call.setup, tools: Vec::new(), opening };
    if turn.is_none() {
        request.setup.drop_tool_parameters();
        return Ok((request, Versions::default()));
    }
    request.tools.clone_from(&preamble.tools);
    let versions = port(store, &mut request, &preamble)?;
    Ok((request, versions))
}
