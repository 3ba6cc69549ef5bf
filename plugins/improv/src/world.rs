//! A few real calls of each tool, as unlike each other as the traffic allows.

use std::collections::{BTreeMap, BTreeSet};

use outrigger_plugin::fit::Mismatch;
use outrigger_plugin::{Episode, Role};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::call::{self, Call};
use crate::shape;

const MOST_BYTES: usize = 4 << 20;
const MOST_BYTES_A_TOOL: usize = 256 << 10;
const MOST_CALLS_A_TOOL: usize = 64;
const LARGEST_CALL_BYTES: usize = 16 << 10;
/// A tool hands over if the model did not speak next after this share of at least this many successes.
const HANDOVER_SHARE: f64 = 0.8;
const FEWEST_HANDOVERS: usize = 3;

#[derive(Serialize, Deserialize)]
pub struct Tool {
    pub calls: Vec<Call>,
    /// Whether the agent's harness stops once it has worked.
    pub hands_over: bool,
}

struct Candidate {
    call: Call,
    is_mismatch: bool,
    is_stop: bool,
}

/// One line for each tool, so that an action parses only its own tool's.
pub fn write(episodes: &[Episode], mismatches: &[Mismatch]) -> serde_json::Result<String> {
    let mismatched: BTreeSet<_> = mismatches.iter().map(|it| (it.episode.as_str(), it.turn)).collect();
    let mut tools: BTreeMap<String, Vec<Candidate>> = BTreeMap::new();
    for episode in episodes {
        // The others are examples in the prompt, which no tool answered.
        for call in
            call::all(episode).into_iter().filter(|call| episode.replies.binary_search(&call.turn).is_ok())
        {
            let mut later = episode.messages[call.turn as usize + 1..].iter().map(|it| it.role);
            let is_stop =
                later.find(|it| matches!(it, Role::User | Role::Assistant)) != Some(Role::Assistant);
            let is_mismatch = mismatched.contains(&(&episode.id, call.turn));
            tools.entry(call.tool.clone()).or_default().push(Candidate { call, is_mismatch, is_stop });
        }
    }
    let room = MOST_BYTES_A_TOOL.min(MOST_BYTES / tools.len().max(1));
    let mut world = String::new();
    for (name, candidates) in tools {
        let tool = Tool { hands_over: hands_over(&candidates), calls: varied(candidates, room) };
        if !tool.calls.is_empty() {
            world += &format!("{}{}\n", Value::from(name), serde_json::to_string(&tool)?);
        }
    }
    Ok(world)
}

pub fn tool(world: &str, name: &str) -> Option<Tool> {
    let name = Value::from(name).to_string();
    serde_json::from_str(world.lines().find_map(|line| line.strip_prefix(&name))?).ok()
}

fn hands_over(candidates: &[Candidate]) -> bool {
    let worked = || candidates.iter().filter(|it| !it.call.is_error);
    let stops = worked().filter(|it| it.is_stop).count();
    stops >= FEWEST_HANDOVERS && stops as f64 >= HANDOVER_SHARE * worked().count() as f64
}

/// One of each kind of result in turn. Of a kind, those that an earlier world got wrong come first.
fn varied(mut candidates: Vec<Candidate>, mut room: usize) -> Vec<Call> {
    candidates.sort_by_key(|it| !it.is_mismatch);
    let (mut seen, mut counts, mut ranked) = (BTreeSet::new(), BTreeMap::new(), Vec::new());
    for Candidate { call, .. } in candidates {
        let arguments = call.arguments.to_string();
        let (size, kind) = (arguments.len() + call.text.len(), shape::kind(&call));
        if size <= LARGEST_CALL_BYTES && seen.insert((arguments, kind.clone())) {
            ranked.push((*counts.entry(kind).and_modify(|count| *count += 1).or_insert(0), size, call));
        }
    }
    ranked.sort_by_key(|(rank, ..)| *rank);
    ranked.retain(|(_, size, _)| room.checked_sub(*size).map(|left| room = left).is_some());
    ranked.into_iter().take(MOST_CALLS_A_TOOL).map(|(.., call)| call).collect()
}
