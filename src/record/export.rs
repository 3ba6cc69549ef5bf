//! Episodes and calls as the lines that an import reads.

use serde_json::{Map, Value, json};

use crate::model::{Call, CallId, Episode, Id, Outcome, Preamble};
use crate::store::{Archive, Result, StoreError};

/// An imported chat gives its own line back. None if retention has just removed the episode.
pub fn export_episode(archive: &Archive, episode: Episode) -> Result<Option<Value>> {
    let Some(transcript) = archive.transcript(&episode.id, &episode.last_call)? else { return Ok(None) };
    let last: Call = archive.require(&episode.last_call)?;
    let mut line = match episode.log_line {
        Some(line) => line.fields,
        None => present([
            ("id", Some(episode.id.to_string())),
            ("external_id", episode.external_id),
            ("model", last.setup.model),
            ("user", episode.user),
        ]),
    };
    add_tools(&mut line, archive.require::<Preamble>(&last.preamble)?.tools);
    line.insert("messages".into(), json!(transcript.messages));
    Ok(Some(line.into()))
}

/// Every call, in the order in which they began.
pub fn export_calls(archive: &Archive) -> impl Iterator<Item = Result<Value>> {
    let order = archive.call_times().map(|it| it.map(|(at, id)| (at, id.bits()))).collect::<Result<Vec<_>>>();
    let (mut order, failure) =
        order.map_or_else(|error| (Vec::new(), Some(Err(error))), |order| (order, None));
    order.sort_unstable();
    let calls = order.into_iter().filter_map(|(_, id)| archive.get(CallId::from_bits(id)).transpose());
    // A call has gone with the segment that held the start of its request.
    let is_gone = |line: &Result<Value>| matches!(line, Err(StoreError::Missing { .. }));
    failure
        .into_iter()
        .chain(calls.map(|call| export_call(archive, call?)).filter(move |line| !is_gone(line)))
}

/// A request and response pair in the form of chat completions, whichever protocol the call used.
fn export_call(archive: &Archive, call: Call) -> Result<Value> {
    let preamble = archive.require::<Preamble>(&call.preamble)?;
    let episode = archive.require::<Episode>(&call.episode)?;
    let messages = [preamble.system, archive.request(&call)?].concat();
    let mut request = present([("model", call.setup.model), ("user", episode.user)]);
    request.extend(call.setup.sampling);
    add_tools(&mut request, preamble.tools);
    request.insert("messages".into(), json!(messages));
    let choices: Value = call
        .output
        .iter()
        .enumerate()
        .map(|(index, message)| json!({"index": index, "message": message}))
        .collect();
    let usage =
        json!({"prompt_tokens": call.usage.input_tokens, "completion_tokens": call.usage.output_tokens});
    let mut response = json!({"choices": choices, "usage": usage});
    if call.outcome != Outcome::Ok {
        response["error"] = json!({"type": call.outcome});
    }
    let episode = episode.external_id.unwrap_or_else(|| episode.id.to_string());
    Ok(
        json!({"id": call.id, "episode": episode, "at": call.at, "path": "/v1/chat/completions", "request": request, "response": response}),
    )
}

fn present<const COUNT: usize>(fields: [(&str, Option<String>); COUNT]) -> Map<String, Value> {
    fields.into_iter().filter_map(|(name, value)| Some((name.into(), value?.into()))).collect()
}

fn add_tools(line: &mut Map<String, Value>, tools: Vec<Value>) {
    if !tools.is_empty() {
        line.insert("tools".into(), tools.into());
    }
}
