//! Keeps training tasks that are near-copies of held-out ones out of use, so that a gate measures
//! more than memory.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;
use xxhash_rust::xxh3::xxh3_64;

use crate::model::*;
use crate::store::{self, Store};

/// The share of their runs of words that two openings must have in common.
const ALIKE: f64 = 0.8;
const RUN_WORDS: usize = 3;
/// These bound the work for each training task.
const MOST_WITH_ONE_ANSWER: usize = 500;
const MOST_MESSAGES: usize = 16;
const MOST_RUNS: usize = 256;

/// Tasks that others may be copies of, by their answers.
#[derive(Default)]
pub struct Originals(BTreeMap<String, Vec<(TaskId, Wording)>>);

/// The runs of words in each of the user's last messages, and in all of them, ascending.
pub(super) struct Wording {
    each: Vec<Vec<u64>>,
    all: Vec<u64>,
}

impl Originals {
    pub fn add(&mut self, task: &Task) {
        let alike = self.0.entry(answer(task)).or_default();
        if alike.len() < MOST_WITH_ONE_ANSWER {
            alike.push((task.id.clone(), Wording::of(task)));
        }
    }

    /// A task with another answer is no copy, however like its words are: it gives nothing away.
    pub fn refuse(&self, task: &Task) -> Option<Refused> {
        let candidates = self.0.get(&answer(task))?;
        let wording = Wording::of(task);
        let (original, _) = candidates.iter().find(|(_, other)| wording.is_like(other))?;
        let reason = format!("it has the answer of {original}, and nearly its words");
        Some(Refused { task: task.id.clone(), fault: TaskFault::CopyOfHeldOut, reason })
    }
}

pub(super) fn held_out_originals(store: &Store) -> store::Result<Originals> {
    let mut held_out = Originals::default();
    for task in store.current_tasks()? {
        Some(task?).filter(|task| task.side.split == Split::HeldOut).inspect(|task| held_out.add(task));
    }
    Ok(held_out)
}

/// A new held-out task can make a copy of an old training task, so all are looked at. Gives the copies.
pub(super) fn refuse_copies(store: &Store) -> store::Result<BTreeSet<TaskId>> {
    let held_out = held_out_originals(store)?;
    let mut copies = BTreeSet::new();
    for synthesized in store.all::<Synthesized>() {
        let mut synthesized = synthesized?;
        let before = synthesized.refused.len();
        for id in &synthesized.tasks {
            let task = Some(store.require::<Task>(id)?).filter(|task| task.side.split == Split::Train);
            synthesized.refused.extend(task.and_then(|task| held_out.refuse(&task)));
        }
        if synthesized.refused.len() > before {
            refuse_descendants(store, &mut synthesized)?;
            copies.extend(synthesized.refused[before..].iter().map(|refused| refused.task.clone()));
            synthesized.tasks.retain(|task| !copies.contains(task));
            store.put(&synthesized)?;
        }
    }
    Ok(copies)
}

/// A copy's variants have its answer too.
fn refuse_descendants(
    store: &Store,
    Synthesized { tasks, refused, .. }: &mut Synthesized,
) -> store::Result<()> {
    let copies: BTreeSet<_> = refused.iter().map(|it| it.task.clone()).collect();
    for id in tasks.iter().filter(|id| !copies.contains(*id)) {
        let mut ancestors = store.require::<Task>(id)?.variant.into_iter().flat_map(|it| it.ancestors);
        if let Some(copy) = ancestors.find(|ancestor| copies.contains(ancestor)) {
            let reason = format!("it is a variant of {copy}");
            refused.push(Refused { task: id.clone(), fault: TaskFault::CopyOfHeldOut, reason });
        }
    }
    Ok(())
}

fn answer(task: &Task) -> String {
    let answer = task.answer();
    let call = |call: &ToolCall| {
        let mut arguments = serde_json::from_str::<Value>(&call.function.arguments).unwrap_or_default();
        arguments.sort_all_objects();
        words(&format!("{} {arguments}", call.function.name))
    };
    let calls: BTreeSet<_> = answer.tool_calls.iter().map(call).collect();
    digest(&(&task.setup.agent, calls.is_empty().then(|| words(&answer.text())), calls))
}

impl Wording {
    fn of(task: &Task) -> Self {
        let said = task.opening.iter().filter(|message| message.role == "user").map(Message::text);
        Self::new(said.collect())
    }

    pub fn new(messages: Vec<String>) -> Self {
        let runs = |text: &String| {
            let text = words(text);
            let words: Vec<_> = text.split_whitespace().collect();
            let runs = words.windows(RUN_WORDS.min(words.len()).max(1));
            let mut runs = ascending(runs.map(|run| xxh3_64(run.join(" ").as_bytes())).collect());
            // The lowest hashes are a sample that like texts draw alike.
            runs.truncate(MOST_RUNS);
            runs
        };
        let each = Vec::from_iter(messages[messages.len().saturating_sub(MOST_MESSAGES)..].iter().map(runs));
        Self { all: ascending(each.concat()), each }
    }

    /// The examples in a prompt are the same for every task, so what both start with is left out.
    pub fn is_like(&self, other: &Self) -> bool {
        let shared = self.each.iter().zip(&other.each).take_while(|(own, others)| own == others).count();
        let shared = shared.min(self.each.len().min(other.each.len()).saturating_sub(1));
        let [own, others] = [self, other].map(|it| match shared {
            0 => Cow::Borrowed(&it.all),
            _ => Cow::Owned(ascending(it.each[shared..].concat())),
        });
        // With more runs missing from the other, they cannot be alike, and most pairs show that soon.
        let most_missing =
            own.len() - (ALIKE * own.len().max(others.len()) as f64).min(own.len() as f64) as usize;
        let missing =
            own.iter().filter(|run| others.binary_search(run).is_err()).take(most_missing + 1).count();
        missing <= most_missing && (own.len() - missing) as f64 >= ALIKE * (others.len() + missing) as f64
    }
}

fn ascending(mut runs: Vec<u64>) -> Vec<u64> {
    runs.sort_unstable();
    runs.dedup();
    runs
}

#[cfg(test)]
mod tests {
    use super::*;

    const REQUEST: &str = "Good morning, could you please move my booking from the first floor to a quiet room \
        at the back of the house, and let the porter know that I have three heavy bags";

    fn are_alike(left: &[&str], right: &[&str]) -> bool {
        let [left, right] =
            [left, right].map(|said| Wording::new(said.iter().map(ToString::to_string).collect()));
        assert_eq!(left.is_like(&right), right.is_like(&left));
        left.is_like(&right)
    }

    #[test]
    fn case_punctuation_and_a_word_make_no_new_task() {
        assert!(are_alike(&[REQUEST], &[&format!("{}!!", REQUEST.to_uppercase())]));
        assert!(are_alike(&[REQUEST], &[&REQUEST.replace("Good", "Fine")]));
        assert!(are_alike(&[REQUEST, "Yes"], &[REQUEST, "yes."]));
    }

    #[test]
    fn a_shared_example_makes_no_copy() {
        assert!(!are_alike(&[REQUEST, "Is the pool open?"], &[REQUEST, "When can I swim?"]));
    }
}
