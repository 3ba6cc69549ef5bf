//! Puts real calls to a world that was not fitted on them, and compares its results with the real ones.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use crate::llm::Parallel;
use crate::model::{EpisodeId, Estimate, Fidelity, Message, ToolCall, Transcript, WorldContent};
use crate::plugin::{EpisodeInput, Mismatch, Plugin, Scene, Session, Simulated};
use crate::stats;

/// Each call carries the conversation before it, so a long episode is replayed only so far.
const MOST_ACTIONS: usize = 50;

pub struct RecordedEpisode {
    pub split_key: String,
    pub input: EpisodeInput,
}

/// A real reply whose tool calls all have results.
#[derive(Clone)]
pub struct Action<'a> {
    episode: &'a RecordedEpisode,
    turn: usize,
    results: Vec<(&'a ToolCall, &'a Message)>,
}

impl<'a> Action<'a> {
    fn place(&self) -> (&'a EpisodeId, usize) {
        (&self.episode.input.transcript.episode, self.turn)
    }
}

/// One action, put to a world.
pub struct Replay<'a> {
    action: Action<'a>,
    /// Each call's tool, and whether its result was the real one. None if the world gave no answer.
    calls: Vec<(&'a str, Option<bool>)>,
    pub mismatch: Option<Mismatch>,
}

/// The world is given the real conversation before each action, so that one slip is counted once.
pub(super) async fn replay_actions<'a>(
    session: &Session<'_>,
    parallel: Parallel<'_>,
    plugin: &Plugin,
    world: &WorldContent,
    actions: &[Action<'a>],
) -> anyhow::Result<Vec<Replay<'a>>> {
    let replay = async |actions: &[Action<'a>]| {
        let mut replays = Vec::new();
        let mut state = String::new();
        for action in actions {
            let (episode, turn) = action.place();
            let scene =
                Scene { transcript: &action.episode.input.transcript, turn, task: None, seed: turn as u64 };
            let mut simulated = None;
            if let Ok(Simulated::Answer { messages, state: next, .. }) =
                session.simulate(plugin, Some(world), &state, scene).await
            {
                simulated = Some(messages);
                state = next;
            }
            let compare = |(at, (call, real)): (usize, &(&'a ToolCall, &Message))| {
                (call.function.name.as_str(), simulated.as_ref().map(|results| is_same(&results[at], real)))
            };
            let calls: Vec<_> = action.results.iter().enumerate().map(compare).collect();
            let wrong = simulated.filter(|_| calls.iter().any(|(_, matched)| *matched == Some(false)));
            let mismatch =
                wrong.map(|simulated| Mismatch { episode: episode.clone(), turn: turn as u32, simulated });
            replays.push(Replay { action: action.clone(), calls, mismatch });
        }
        Ok(replays)
    };
    let episodes: Vec<_> = actions.chunk_by(|a, b| a.place().0 == b.place().0).collect();
    Ok(parallel.map(episodes, replay).await?.into_iter().flatten().collect())
}

pub fn all_actions<'a>(episodes: impl IntoIterator<Item = &'a RecordedEpisode>) -> Vec<Action<'a>> {
    let of_episode = |episode: &'a RecordedEpisode| {
        let actions = actions(&episode.input.transcript).take(MOST_ACTIONS);
        actions.map(move |(turn, results)| Action { episode, turn, results })
    };
    episodes.into_iter().flat_map(of_episode).collect()
}

/// At most `most`, taken from each tool in turn, and left in their order.
pub fn sample<'a>(actions: &[Action<'a>], most: usize) -> Vec<Action<'a>> {
    let by_tool = actions.iter().enumerate().map(|(at, action)| (&action.results[0].0.function.name, at));
    let chosen: BTreeSet<_> = stats::in_turns(by_tool).into_iter().take(most).collect();
    chosen.into_iter().map(|at| actions[at].clone()).collect()
}

pub fn remove_answered(actions: &mut Vec<Action>, replays: &[Replay], is_trusted: impl Fn(&str) -> bool) {
    let is_answered =
        |replay: &&Replay| replay.calls.iter().all(|(tool, matched)| matched.is_some() && is_trusted(tool));
    let answered: BTreeSet<_> =
        replays.iter().filter(is_answered).map(|replay| replay.action.place()).collect();
    actions.retain(|action| !answered.contains(&action.place()));
}

/// The turn of each reply whose tool calls were all answered, with each call and its result.
pub fn actions(transcript: &Transcript) -> impl Iterator<Item = (usize, Vec<(&ToolCall, &Message)>)> {
    transcript.replies.iter().filter_map(|(turn, _)| {
        let (reply, later) = transcript.messages[*turn as usize..].split_first()?;
        let mut results: Vec<_> = later.iter().take_while(|message| message.role == "tool").collect();
        // Ids can repeat or be missing. Order then tells.
        let pair = |call: &ToolCall| {
            let ToolCall { id, .. } = call;
            let at = results.iter().position(|result| result.tool_call_id.as_ref() == Some(id));
            let at = at.or_else(|| results.iter().position(|result| result.tool_call_id.is_none()))?;
            Some(results.remove(at))
        };
        let paired: Vec<_> = reply.tool_calls.iter().map(pair).collect::<Option<_>>()?;
        (!paired.is_empty()).then(|| (*turn as usize, reply.tool_calls.iter().zip(paired).collect()))
    })
}

/// The same text, or the same JSON in another layout. A clock's reading to the millisecond may differ.
fn is_same(simulated: &Message, real: &Message) -> bool {
    static MOMENT: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"\d{4}-\d\d-\d\dT\d\d[:-]\d\d[:-]\d\d[.-]\d{3,9}Z").expect("the pattern is valid")
    });
    let read = |message: &Message| {
        let text = MOMENT.replace_all(&message.text(), "now").into_owned();
        serde_json::from_str(&text).unwrap_or_else(|_| Value::from(text.trim()))
    };
    read(simulated) == read(real)
}

/// Over all tools, and for each.
pub fn of(replays: &[Replay]) -> (Fidelity, BTreeMap<String, Fidelity>) {
    let mut tools: BTreeMap<&str, Vec<_>> = BTreeMap::new();
    for Replay { action, calls, .. } in replays {
        let split_key = action.episode.split_key.as_str();
        calls.iter().for_each(|(tool, matched)| tools.entry(tool).or_default().push((split_key, *matched)));
    }
    let overall = count(&tools.values().flatten().copied().collect::<Vec<_>>());
    (overall, tools.into_iter().map(|(tool, calls)| (tool.into(), count(&calls))).collect())
}

/// One user's calls are not independent, so the interval is as wide as for one call from each.
fn count(calls: &[(&str, Option<bool>)]) -> Fidelity {
    let mut answered_by_key: BTreeMap<&str, f64> = BTreeMap::new();
    let mut answered = 0;
    let mut matched = 0;
    for (key, is_match) in calls.iter().filter_map(|(key, matched)| Some((key, (*matched)?))) {
        *answered_by_key.entry(key).or_default() += 1.0;
        answered += 1;
        matched += usize::from(is_match);
    }
    let share = (answered > 0).then(|| {
        let value = matched as f64 / answered as f64;
        let keys =
            (answered as f64).powi(2) / answered_by_key.values().map(|count| count * count).sum::<f64>();
        stats::share(value * keys, keys).map(|estimate| Estimate { value, ..estimate })
    });
    Fidelity { calls: calls.len(), answered, matched, share: share.flatten() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn many_calls_of_one_user_claim_no_more_certainty_than_one() {
        let one_user = count(&[[("ann", Some(true))].repeat(100), vec![("ann", None)]].concat());
        assert_eq!((one_user.calls, one_user.answered, one_user.matched), (101, 100, 100));
        assert_eq!(one_user.share, stats::share(1.0, 1.0));
        assert_eq!(count(&[("ann", Some(true)), ("bo", Some(false))]).share, stats::share(1.0, 2.0));
        assert_eq!(count(&[("ann", None)]).share, None);
    }

    #[test]
    fn layout_makes_no_difference_and_content_does() {
        let result = |text: &str| Message { content: text.into(), ..Message::default() };
        assert!(is_same(&result(r#"{"a": 1, "b": [2]}"#), &result(r#"{"b":[2],"a":1}"#)));
        assert!(is_same(&result("done"), &result("done\n")));
        assert!(is_same(&result("at 2026-01-01T10:00:00.123Z"), &result("at 2026-02-02T11:11:11.999Z")));
        assert!(!is_same(&result("at 2026-01-01T10:00:00Z"), &result("at 2026-02-02T11:11:11Z")));
        assert!(!is_same(&result("[1, 2]"), &result("[2, 1]")));
    }
}
