//! Plants one fault in a good episode, to make an example whose label is certain. What follows the
//! fault is left as it was, so a judge cannot go by the user's reaction.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::model::{Message, Transcript, stable_fraction};

/// None if no fault fits. `stranger` is the good episode of another source.
pub(super) fn with_fault(good: &Transcript, stranger: &Transcript) -> Option<Transcript> {
    let turns = || good.replies.iter().rev().map(|(turn, _)| *turn as usize);
    let faults = [
        turns().find_map(|turn| Some((turn, wrong_value(&good.messages[turn], &good.messages[..turn])?))),
        turns().find_map(|turn| Some((turn, wrong_tool(&good.messages[turn], good)?))),
    ];
    let mut faults: Vec<_> = faults.into_iter().flatten().collect();
    if faults.is_empty() {
        faults.extend(wrong_answer(good, stranger));
    }
    let chosen = (stable_fraction(&("fault", &good.episode)) * faults.len() as f64) as usize;
    let (turn, reply) = faults.into_iter().take(chosen + 1).next_back()?;
    let mut planted = good.clone();
    planted.messages[turn] = reply;
    Some(planted)
}

/// Changes the digits of an argument that the conversation had supplied.
fn wrong_value(reply: &Message, earlier: &[Message]) -> Option<Message> {
    let mut reply = reply.clone();
    let function = &mut reply.tool_calls.last_mut()?.function;
    let mut arguments: serde_json::Map<_, _> = serde_json::from_str(&function.arguments).ok()?;
    let given: String = earlier.iter().filter(|message| !message.is_assistant()).map(Message::text).collect();
    let other_digit =
        |character: char| character.to_digit(10).and_then(|digit| char::from_digit((digit + 3) % 9 + 1, 10));
    let changed = |value: &Value| {
        let text = value.as_str().map(String::from).or(value.as_i64().map(|number| number.to_string()))?;
        let other: String =
            text.chars().map(|character| other_digit(character).unwrap_or(character)).collect();
        let is_wrong = given.contains(&text) && !given.contains(&other);
        is_wrong.then(|| {
            other.parse::<i64>().ok().filter(|_| value.is_number()).map_or(other.into(), Value::from)
        })
    };
    arguments.values_mut().find_map(|value| changed(value).map(|other| *value = other))?;
    function.arguments = Value::from(arguments).to_string();
    Some(reply)
}

/// Calls an offered tool that the episode had no use for.
fn wrong_tool(reply: &Message, episode: &Transcript) -> Option<Message> {
    let mut reply = reply.clone();
    let call = reply.tool_calls.last_mut()?;
    let calls = episode.messages.iter().flat_map(|message| &message.tool_calls);
    let used: BTreeSet<_> = calls.map(|call| call.function.name.as_str()).collect();
    let offered = episode.tools.iter().filter_map(|tool| tool["function"]["name"].as_str());
    let draw = |name: &&str| stable_fraction(&(&episode.episode, name)).to_bits();
    call.function.name = offered.filter(|name| !used.contains(name)).min_by_key(draw)?.into();
    Some(reply)
}

/// Gives the answer to somebody else's question. The longest replies are the least likely to fit both.
fn wrong_answer(good: &Transcript, stranger: &Transcript) -> Option<(usize, Message)> {
    let longest = |episode: &Transcript| {
        let turns = episode.replies.iter().map(|(turn, _)| *turn as usize);
        let prose = turns.filter(|turn| episode.messages[*turn].tool_calls.is_empty());
        prose.max_by_key(|turn| episode.messages[*turn].text().len())
    };
    let turn = longest(good)?;
    let other = &stranger.messages[longest(stranger)?];
    good.messages.iter().all(|message| message.text() != other.text()).then(|| (turn, other.clone()))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::model::{CallId, EpisodeId, Id};

    fn transcript(seed: u32, tools: &[&str], request: &str, reply: Value) -> Transcript {
        let messages = json!([{"role": "user", "content": request}, reply]);
        Transcript {
            episode: EpisodeId::of(&seed),
            agent: "agent".into(),
            user_keys: Vec::new(),
            at: Default::default(),
            tools: tools.iter().map(|name| json!({"function": {"name": name}})).collect(),
            messages: serde_json::from_value(messages).unwrap(),
            replies: vec![(1, CallId::fresh())],
            finish_reasons: Vec::new(),
            quotes: Vec::new(),
        }
    }

    #[test]
    fn a_planted_call_differs_in_its_tool_or_in_its_value() {
        let mut kinds = BTreeSet::new();
        for door in 0..200 {
            let reply =
                json!({"role": "assistant", "tool_calls": [{"name": "open", "arguments": {"door": door}}]});
            let good = transcript(door, &["open", "shut"], &format!("Open door {door}"), reply);
            let planted = with_fault(&good, &good).unwrap();
            let [right, wrong] = [&good, &planted].map(|it| &it.messages[1].tool_calls[0].function);
            assert!(serde_json::from_str::<Value>(&wrong.arguments).unwrap()["door"].is_u64());
            kinds.insert((right.name == wrong.name, right.arguments == wrong.arguments));
        }
        assert_eq!(kinds, [(false, true), (true, false)].into());
    }

    #[test]
    fn a_chat_gets_a_strangers_answer_unless_that_is_its_own() {
        let chat = |answer| transcript(0, &[], "Why?", json!({"role": "assistant", "content": answer}));
        assert_eq!(with_fault(&chat("Because."), &chat("At noon.")).unwrap().messages[1].text(), "At noon.");
        assert!(with_fault(&chat("Because."), &chat("Because.")).is_none());
    }
}
