//! How an agent comes by the values that its changes need: from the opening, its user or a look-up.

use std::collections::BTreeSet;

use episode_reader::Step;
use outrigger_plugin::synthesize::Task;
use outrigger_plugin::{Criterion, Episode, Fact, Message, Role, mentions, plain};
use rule_checks::{AppliedRule, after_examples};

use crate::arguments::given;
use crate::naming::spoken;
use crate::trail::replayed;

/// Each value is sought in each source, so time stays linear in their length.
pub const MOST_VALUES: usize = 256;

/// What comes before the changes in a task's reference.
#[derive(Default)]
pub struct Plan<'a> {
    pub asks: Vec<Fact>,
    pub look_ups: Vec<&'a Step<'a>>,
    /// The values that no source supplies.
    pub unsupplied: Vec<Fact>,
}

pub struct Sources<'a> {
    pub episode: &'a Episode,
    /// The opening's text, in plain form.
    pub known: &'a str,
    /// Whether the user would give this when asked.
    pub user_knows: &'a dyn Fn(&Fact) -> bool,
    pub look_ups: &'a [&'a Step<'a>],
}

impl<'a> Sources<'a> {
    /// A look-up that supplies a value has needs of its own. None if there are too many.
    pub fn plan(&self, needs: Vec<Fact>) -> Option<Plan<'a>> {
        let results: Vec<_> = self.look_ups.iter().map(|step| plain(step.result_text())).collect();
        let needs_of = |at: usize| given(self.look_ups[at]).into_iter().map(move |need| (need, at));
        let mut used = self.required_by_rules();
        let mut needs: Vec<_> = needs.into_iter().map(|need| (need, results.len())).collect();
        needs.extend(used.iter().copied().flat_map(needs_of));
        let mut plan = Plan::default();
        for next in 0..=MOST_VALUES {
            let Some((need, before)) = needs.get(next).cloned() else {
                plan.look_ups = used.into_iter().map(|at| self.look_ups[at]).collect();
                return Some(plan);
            };
            let value = plain(&need.value);
            if mentions(self.known, &value) || plan.asks.iter().any(|ask| plain(&ask.value) == value) {
                continue;
            }
            if (self.user_knows)(&need) {
                plan.asks.push(need);
            } else if let Some(at) = results[..before].iter().position(|result| mentions(result, &value)) {
                if used.insert(at) {
                    needs.extend(needs_of(at));
                }
            } else {
                plan.unsupplied.push(need);
            }
        }
        None
    }

    /// The look-ups that a standing rule puts before some other call.
    fn required_by_rules(&self) -> BTreeSet<usize> {
        let first = |check: &Criterion| match check {
            Criterion::CallsInOrder(order) => self.look_ups.iter().position(|it| it.call.name == order.first),
            _ => None,
        };
        self.episode.rules.iter().filter_map(|rule| first(rule.check.as_ref()?)).collect()
    }
}

impl Plan<'_> {
    /// The questions and look-ups with their answers, and then these changes.
    pub fn reference(&self, changes: Vec<Message>) -> Vec<Message> {
        self.asks
            .iter()
            .flat_map(asking)
            .chain(replayed(self.look_ups.iter().copied()))
            .chain(changes)
            .collect()
    }
}

/// The question that draws a fact from a simulated user, and its answer.
pub fn asking(fact: &Fact) -> [Message; 2] {
    let question = format!("What is the {}?", spoken(&fact.name));
    [Message::new(Role::Assistant, question), Message::new(Role::User, telling(fact))]
}

pub fn telling(fact: &Fact) -> String {
    format!("The {} is {}.", spoken(&fact.name), fact.value)
}

/// The reference's steps. It gives no values, since an agent that had them could skip the steps.
pub fn hint(reference: &[Message]) -> String {
    let step = |reply: &Message| {
        let tools: Vec<_> = reply.tool_calls.iter().map(|call| call.name.as_str()).collect();
        if tools.is_empty() {
            format!("ask {:?}", reply.text)
        } else {
            format!("call {}", tools.join(" and "))
        }
    };
    let steps: Vec<_> = replies(reference).map(step).collect();
    format!("To do what the user wants, {}. Change nothing else.", steps.join(", then "))
}

/// The turns that the reference takes.
pub fn length(reference: &[Message]) -> u32 {
    replies(reference).count() as u32
}

fn replies(reference: &[Message]) -> impl Iterator<Item = &Message> {
    reference.iter().filter(|message| message.role == Role::Assistant)
}

/// Whether the task's reference, played after its opening, breaks none of the episode's standing rules.
pub fn keeps_rules(episode: &Episode, task: &Task) -> bool {
    let Ok(rules) = AppliedRule::all(episode) else { return false };
    let recorded = || episode.messages.get(..task.turn? as usize);
    let Some(opening) = task.opening.as_deref().or_else(recorded) else { return false };
    let played = [opening, &task.reference].concat();
    rules.iter().all(|rule| {
        let forbidden = rule.check.forbidden_turns(&played, after_examples(episode));
        let mut reference = (opening.len() as u32..).zip(&task.reference);
        !reference.any(|(turn, reply)| forbidden.contains(&turn) && rule.check.offence(reply).is_some())
    })
}
