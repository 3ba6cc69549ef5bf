//! How an agent's tools are asked for and used, which says when a written request's answer can be put right.

use std::collections::{BTreeMap, BTreeSet};

use super::kinds::{Kinds, Tool};
use crate::model::{Message, Prohibition, Task, words};

/// So that "replace" and "replacement" are one word.
const STEM_LETTERS: usize = 5;
/// A model that follows a policy, such as to look up first or to hand over, calls fewer for one kind of request.
const TOOLS_OF_A_GUESSER: usize = 3;
/// A few stray replies are no sign of guessing.
const MOST_RIGHT_OF_A_GUESSER: f64 = 0.75;
/// In a tool's name, they show that it turns a request down, or that it hands one on.
const REFUSING_WORDS: &str = "deny decline refuse reject";
const HANDING_ON_WORDS: &str = "escalate transfer handoff human";

#[derive(Default)]
pub(super) struct Habits {
    /// By the tool that was wanted, the words of some real requests.
    asked_with: BTreeMap<String, BTreeSet<String>>,
    /// The tools after which the agent has made another call in the same turn.
    leading_on: BTreeSet<String>,
    /// By tool, the fewest messages after which a reference calls it.
    shortest_openings: BTreeMap<String, usize>,
}

impl Habits {
    pub fn note_request(&mut self, task: &Task) {
        let request =
            task.opening.iter().rfind(|it| it.role == "user").map(Message::text).unwrap_or_default();
        for call in task.answer().tool_calls {
            self.asked_with.entry(call.function.name).or_default().extend(stems(&request));
        }
    }

    pub fn note_first_call(&mut self, task: &Task) {
        for call in task.reference.iter().take(1).flat_map(|reply| &reply.tool_calls) {
            let shortest = self.shortest_openings.entry(call.function.name.clone()).or_insert(usize::MAX);
            *shortest = task.opening.len().min(*shortest);
        }
    }

    /// Whether some real request was rightly met by this tool, with no look-up or question before it.
    pub fn is_called_at_once(&self, tool: &Tool, preamble: usize) -> bool {
        self.shortest_openings.get(&tool.name).is_some_and(|messages| *messages <= preamble + 1)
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

    pub fn cues(&self, tool: &Tool, kinds: &Kinds) -> Cues {
        let mut tools_with = BTreeMap::<String, usize>::new();
        kinds.tools().flat_map(described).for_each(|word| *tools_with.entry(word).or_default() += 1);
        let is_of_one_tool = |word: &String| tools_with.get(word) == Some(&1);
        let is_said_for_another = |word: &String| {
            self.asked_with.iter().any(|(other, asked)| *other != tool.name && asked.contains(word))
        };
        let others = kinds.tools().filter(|other| other.name != tool.name);
        Cues {
            own: described(tool)
                .into_iter()
                .filter(|it| is_of_one_tool(it) && !is_said_for_another(it))
                .collect(),
            of_others: others.flat_map(|other| stems(&other.name)).filter(is_of_one_tool).collect(),
        }
    }

    /// A reply that calls a tool with the same arguments as this one, with this one in its place.
    pub fn redirected(
        &self,
        mut reply: Message,
        tool: &Tool,
        kinds: &Kinds,
        bans: &[Prohibition],
    ) -> Option<Message> {
        let [call] = &mut reply.tool_calls[..] else { return None };
        let called = kinds.tools().find(|it| it.name == call.function.name)?;
        let is_alike = !tool.required.is_empty() && called.required == tool.required;
        if !is_alike || self.leading_on.contains(&called.name) || may_rightly_decline(called, tool, bans) {
            return None;
        }
        call.function.name = tool.name.clone();
        Some(Message::assistant(String::new(), reply.tool_calls))
    }
}

/// The words that tell a request for one tool from the others.
pub(super) struct Cues {
    /// Only its name or description has them, and real requests for other tools do not.
    own: BTreeSet<String>,
    /// From the other tools' names.
    of_others: BTreeSet<String>,
}

impl Cues {
    pub fn are_plain_in(&self, request: &str) -> bool {
        let request = stems(request);
        !request.is_disjoint(&self.own) && request.is_disjoint(&self.of_others)
    }
}

/// Whether the model cannot tell when to call this tool: requests for it draw that and several others.
pub(super) fn is_guessing<'a>(
    tool: &Tool,
    kinds: &Kinds,
    replies: impl Iterator<Item = &'a Message>,
) -> bool {
    let called = replies.filter_map(|it| Some(&it.tool_calls.first()?.function.name));
    let called = Vec::from_iter(called.filter(|name| kinds.tools().any(|it| it.name == **name)));
    let right = called.iter().filter(|name| ***name == tool.name).count();
    right > 0
        && right as f64 <= MOST_RIGHT_OF_A_GUESSER * called.len() as f64
        && BTreeSet::from_iter(called).len() >= TOOLS_OF_A_GUESSER
}

/// Where rules say what a tool is for declining, it declines nothing else.
fn may_rightly_decline(called: &Tool, wanted: &Tool, bans: &[Prohibition]) -> bool {
    let declined = Vec::from_iter(bans.iter().filter(|ban| ban.instead.as_ref() == Some(&called.name)));
    match declined.is_empty() {
        true => [REFUSING_WORDS, HANDING_ON_WORDS].iter().any(|words| is_named_with(&called.name, words)),
        false => declined.iter().any(|ban| ban.tool == wanted.name),
    }
}

/// Whether it is a tool that turns down what a standing rule forbids.
pub(super) fn refuses_by_rule(tool: &str, bans: &[Prohibition]) -> bool {
    is_named_with(tool, REFUSING_WORDS) && bans.iter().any(|ban| ban.instead.as_deref() == Some(tool))
}

fn is_named_with(name: &str, words: &str) -> bool {
    !stems(name).is_disjoint(&stems(words))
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
            tool("deny_entry", "Say no.", "room"),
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
        let is_plain = |habits: &Habits, request| habits.cues(&lock, &kinds).are_plain_in(request);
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
        let redirected = |name| habits.redirected(calling(name), &lock, &kinds, &[]);
        assert_eq!(redirected("dim_room"), Some(calling("lock_room")));
        assert_eq!((redirected("read_room"), redirected("call_taxi")), (None, None));
    }

    #[test]
    fn a_refusal_is_redirected_only_if_the_rules_keep_it_for_other_tools() {
        let (lock, kinds) = hotel();
        let is_redirected = |banned: &[&str]| {
            let ban = |tool: &&str| Prohibition {
                tool: tool.to_string(),
                when: None,
                arguments: None,
                instead: Some("deny_entry".into()),
            };
            let bans = Vec::from_iter(banned.iter().map(ban));
            Habits::default().redirected(calling("deny_entry"), &lock, &kinds, &bans).is_some()
        };
        assert!(is_redirected(&["dim_room"]));
        assert!(!is_redirected(&[]) && !is_redirected(&["dim_room", "lock_room"]));
    }

    #[test]
    fn a_model_that_keeps_to_a_policy_is_not_guessing() {
        let guesses = |names: [&str; 3]| is_guessing(&hotel().0, &hotel().1, names.map(calling).iter());
        assert!(guesses(["lock_room", "dim_room", "call_taxi"]));
        assert!(!guesses(["lock_room", "read_room", "read_room"]));
        assert!(!guesses(["lock_room", "dim_room", "no_such_tool"]));
        assert!(!guesses(["read_room", "dim_room", "call_taxi"]));
    }
}
