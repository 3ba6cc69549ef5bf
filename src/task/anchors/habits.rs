//! How an agent's tools are asked for and used, which says when a written request's answer can be put right.

use std::collections::{BTreeMap, BTreeSet};

use super::kinds::{Kinds, Tool};
use crate::model::{Message, Task, words};

/// So that "replace" and "replacement" are one word.
const STEM_LETTERS: usize = 5;
/// A model that follows a policy, such as to look up first or to hand over, calls fewer for one kind of request.
const TOOLS_OF_A_GUESSER: usize = 3;

#[derive(Default)]
pub(super) struct Habits {
    /// By the tool that was wanted, the words of some real requests.
    asked_with: BTreeMap<String, BTreeSet<String>>,
    /// The tools after which the agent has made another call in the same turn.
    leading_on: BTreeSet<String>,
}

impl Habits {
    pub fn note_request(&mut self, task: &Task) {
        let request =
            task.opening.iter().rfind(|it| it.role == "user").map(Message::text).unwrap_or_default();
        for call in task.answer().tool_calls {
            self.asked_with.entry(call.function.name).or_default().extend(stems(&request));
        }
    }

    pub fn note_calls<'a>(&mut self, messages: impl Iterator<Item = &'a Message>) {
        let mut earlier = Vec::new();
        for message in messages {
            if message.role == "user" {
                earlier.clear();
            } else if !message.tool_calls.is_empty() {
                self.leading_on.extend(earlier);
                earlier = Vec::from_iter(message.tool_calls.iter().map(|call| call.function.name.clone()));
            }
        }
    }

    /// Whether it has a word that only this tool's name or description has, and none of another tool's name.
    pub fn is_plainly_for(&self, request: &str, tool: &Tool, kinds: &Kinds) -> bool {
        let mut cues = described(tool);
        let request = stems(request);
        for other in kinds.tools().filter(|other| other.name != tool.name) {
            let is_shared = |word: &String| {
                kinds.tools().any(|third| third.name != other.name && described(third).contains(word))
            };
            if stems(&other.name).iter().any(|word| request.contains(word) && !is_shared(word)) {
                return false;
            }
            cues = &cues - &described(other);
            cues.retain(|word| !self.asked_with.get(&other.name).is_some_and(|asked| asked.contains(word)));
        }
        !cues.is_disjoint(&request)
    }

    /// A reply that calls a tool with the same arguments as this one, with this one in its place.
    pub fn redirected(&self, mut reply: Message, tool: &Tool, kinds: &Kinds) -> Option<Message> {
        let [call] = &mut reply.tool_calls[..] else { return None };
        let called = kinds.tools().find(|it| it.name == call.function.name)?;
        if called.required != tool.required || self.leading_on.contains(&called.name) {
            return None;
        }
        call.function.name = tool.name.clone();
        Some(Message::assistant(String::new(), reply.tool_calls))
    }
}

/// Whether the model cannot tell when to call this tool: requests for it draw that and several others.
pub(super) fn is_guessing<'a>(tool: &Tool, replies: impl Iterator<Item = &'a Message>) -> bool {
    let called = BTreeSet::from_iter(replies.filter_map(|it| Some(&it.tool_calls.first()?.function.name)));
    called.len() >= TOOLS_OF_A_GUESSER && called.contains(&tool.name)
}

fn described(tool: &Tool) -> BTreeSet<String> {
    stems(&format!("{} {}", tool.name, tool.description))
}

fn stems(text: &str) -> BTreeSet<String> {
    words(text).split_whitespace().map(|word| word.chars().take(STEM_LETTERS).collect()).collect()
}

#[cfg(test)]
mod tests {
    use super::super::kinds::Kind;
    use super::*;
    use crate::model::ToolCall;

    fn tool(name: &str, description: &str, required: &str) -> Tool {
        Tool { name: name.into(), description: description.into(), required: vec![required.into()] }
    }

    fn hotel() -> (Tool, Kinds) {
        let lock = tool("lock_room", "Secure the door of a room.", "room");
        let others = [
            tool("dim_room", "Lower the lights of a room.", "room"),
            tool("read_room", "Give the state of a room.", "room"),
            tool("call_taxi", "Book a car.", "guest"),
        ];
        (lock.clone(), Kinds(others.into_iter().chain([lock]).map(Kind::Tool).collect()))
    }

    fn calling(name: &str) -> Message {
        let mut call = ToolCall::default();
        call.function.name = name.into();
        Message::assistant(String::new(), vec![call])
    }

    #[test]
    fn a_request_is_plainly_for_a_tool_if_it_has_that_tools_own_words_and_names_no_other() {
        let (lock, kinds) = hotel();
        let mut habits = Habits::default();
        let is_plain = |habits: &Habits, request| habits.is_plainly_for(request, &lock, &kinds);
        assert!(is_plain(&habits, "Is room 4 SECURED?") && is_plain(&habits, "The door of room 4"));
        assert!(!is_plain(&habits, "The state of a room") && !is_plain(&habits, "Lock and dim room 4"));
        habits.asked_with.insert("dim_room".into(), stems("the lamp by the door"));
        assert!(!is_plain(&habits, "The door of room 4"));
    }

    #[test]
    fn a_look_up_and_a_call_with_other_arguments_are_never_redirected() {
        let (lock, kinds) = hotel();
        let mut habits = Habits::default();
        let ask = Message::user("Dim it".into());
        habits.note_calls([calling("read_room"), calling("dim_room"), ask, calling("call_taxi")].iter());
        let redirected = |name| habits.redirected(calling(name), &lock, &kinds);
        assert_eq!(redirected("dim_room"), Some(calling("lock_room")));
        assert_eq!((redirected("read_room"), redirected("call_taxi")), (None, None));
    }

    #[test]
    fn a_model_that_keeps_to_a_policy_is_not_guessing() {
        let guesses = |names: [&str; 3]| is_guessing(&hotel().0, names.map(calling).iter());
        assert!(guesses(["lock_room", "dim_room", "call_taxi"]));
        assert!(!guesses(["lock_room", "read_room", "read_room"]));
        assert!(!guesses(["read_room", "dim_room", "call_taxi"]));
    }
}
