//! Finds the rule behind some examples. A few of them suggest candidates, and all of them vote.

use std::collections::BTreeMap;

use episode_reader::written;
use serde_json::Value;

use super::{Rule, with_item};

/// A scene, and the value that was made from it.
pub type Example<'a> = (&'a Value, &'a Value);

const SUGGESTERS: usize = 4;
const DEEPEST: usize = 4;
const MOST_PARTS: usize = 128;
const MOST_NUMBERS: usize = 16;
const MOST_FIELDS: usize = 64;
const MOST_ITEMS: usize = 8;
const LONGEST_TEXT_BYTES: usize = 1024;

/// The simplest rule that fits the most examples. None if it fits no more than half.
pub fn induce(examples: &[Example]) -> Option<Rule> {
    best(examples, "", 0)
}

/// `field` is the name that the value stands under.
fn best(examples: &[Example], field: &str, depth: usize) -> Option<Rule> {
    let (mut best, mut most, mut tried) = (None, examples.len() / 2, Vec::new());
    let mut is_perfect = |rule: Rule| {
        if !tried.contains(&rule) {
            let hits = examples.iter().filter(|(scene, wanted)| rule.gives(scene, wanted)).count();
            if hits > most {
                (best, most) = (Some(rule.clone()), hits);
            }
            tried.push(rule);
        }
        most == examples.len()
    };
    let suggesters = examples.iter().step_by(examples.len().div_ceil(SUGGESTERS).max(1));
    let is_settled = suggesters.flat_map(|example| suggestions(*example, field)).any(&mut is_perfect);
    if !is_settled && depth < DEEPEST {
        object(examples, depth + 1).into_iter().chain(lists(examples, depth + 1)).any(is_perfect);
    }
    best
}

/// A field may equal several things by chance, so the likeliest come first: what has its name, then a
/// constant, then the rest.
fn suggestions((scene, wanted): Example, field: &str) -> Vec<Rule> {
    let parts = parts(scene);
    let copies = parts.iter().filter(|(_, part)| *part == wanted).map(|(pointer, _)| pointer.clone());
    let (namesakes, others): (Vec<_>, Vec<_>) =
        copies.partition(|pointer| pointer.rsplit('/').next() == Some(&escape(field)));
    let mut rules: Vec<_> = namesakes.into_iter().map(Rule::Copy).collect();
    rules.push(Rule::Constant(wanted.clone()));
    rules.extend(others.into_iter().map(Rule::Copy));
    let those = |is: fn(&Value) -> bool| parts.iter().filter(move |(_, part)| is(part)).map(|it| &it.0);
    match wanted {
        Value::String(_) => rules.push(quoting(scene, wanted)),
        Value::Array(_) => rules.extend(those(Value::is_array).cloned().map(Rule::Sorted)),
        Value::Number(_) => {
            let numbers = || those(Value::is_number).take(MOST_NUMBERS).cloned();
            rules.extend(numbers().map(Rule::Negated));
            for (left, right) in numbers().flat_map(|left| numbers().map(move |right| (left.clone(), right)))
            {
                rules.extend([Rule::Sum(left.clone(), right.clone()), Rule::Difference(left, right)]);
            }
        }
        _ => {}
    }
    rules.retain(|rule| rule.gives(scene, wanted));
    rules
}

/// The value, with each word that repeats a part of the scene made a copy of that part.
pub fn quoting(scene: &Value, wanted: &Value) -> Rule {
    let words = match wanted {
        Value::String(words) if words.len() <= LONGEST_TEXT_BYTES => words,
        Value::Object(fields) if fields.len() <= MOST_FIELDS => {
            return Rule::Object(
                fields.iter().map(|(name, it)| (name.clone(), quoting(scene, it))).collect(),
            );
        }
        other => return Rule::Constant(other.clone()),
    };
    let scalars = parts(scene).into_iter().filter(|(_, part)| part.is_string() || part.is_number());
    let mut quotable: Vec<_> = scalars.map(|(pointer, part)| (pointer, written(part))).collect();
    quotable.retain(|(_, quote)| !quote.is_empty());
    quotable.sort_by_key(|(_, quote)| std::cmp::Reverse(quote.len()));
    let is_letter = |letter: char| letter.is_ascii_alphanumeric() || letter == '_';
    let (mut pieces, mut done) = (Vec::new(), 0);
    for (at, _) in words.char_indices().filter(|(at, _)| !words[..*at].ends_with(is_letter)) {
        let is_next =
            |quote: &str| words[at..].strip_prefix(quote).is_some_and(|it| !it.starts_with(is_letter));
        if at >= done
            && let Some((pointer, quote)) = quotable.iter().find(|(_, quote)| is_next(quote))
        {
            pieces.extend([Rule::Constant(words[done..at].into()), Rule::Copy(pointer.clone())]);
            done = at + quote.len();
        }
    }
    pieces.push(Rule::Constant(words[done..].into()));
    Rule::Text(pieces)
}

/// Each field that most examples have gets a rule of its own.
fn object(examples: &[Example], depth: usize) -> Option<Rule> {
    let mut fields: BTreeMap<&String, Vec<Example>> = BTreeMap::new();
    for (scene, wanted) in examples {
        for (name, value) in wanted.as_object().into_iter().flatten() {
            fields.entry(name).or_default().push((scene, value));
        }
    }
    fields.retain(|_, those| 2 * those.len() > examples.len());
    let fields = Some(fields).filter(|fields| (1..=MOST_FIELDS).contains(&fields.len()))?;
    let rules = fields.into_iter().map(|(name, those)| Some((name.clone(), best(&those, name, depth)?)));
    rules.collect::<Option<_>>().map(Rule::Object)
}

/// A list is one of the scene's with more items, or is made anew.
fn lists(examples: &[Example], depth: usize) -> Vec<Rule> {
    let wanted: Vec<_> =
        examples.iter().filter_map(|(scene, it)| Some((*scene, &it.as_array()?[..]))).collect();
    let Some((scene, _)) = wanted.first() else { return Vec::new() };
    let sources: Vec<_> = parts(scene).into_iter().filter(|(_, it)| it.is_array()).map(|it| it.0).collect();
    let made = |wanted: &[(&Value, &[Value])]| {
        let each = sources.iter().filter_map(|source| each(wanted, source, depth));
        each.chain(fixed(wanted, depth)).collect::<Vec<_>>()
    };
    let mut rules = made(&wanted);
    for source in &sources {
        let added = wanted.iter().filter_map(|(scene, items)| {
            let added = items.strip_prefix(&scene.pointer(source)?.as_array()?[..])?;
            (1..items.len()).contains(&added.len()).then_some((*scene, added))
        });
        let added: Vec<_> = added.collect();
        if 2 * added.len() > wanted.len() {
            rules.extend(made(&added).into_iter().map(|more| Rule::Extended(source.clone(), more.into())));
        }
    }
    rules
}

fn each(wanted: &[(&Value, &[Value])], source: &str, depth: usize) -> Option<Rule> {
    let paired = wanted.iter().filter_map(|(scene, made)| {
        let items = scene.pointer(source)?.as_array().filter(|items| items.len() == made.len())?;
        Some(items.iter().zip(*made).take(MOST_ITEMS).map(|(item, made)| (with_item(scene, item), made)))
    });
    let paired = Some(paired.collect::<Vec<_>>()).filter(|paired| 2 * paired.len() > wanted.len())?;
    let scenes: Vec<_> = paired.into_iter().flatten().collect();
    let examples: Vec<_> = scenes.iter().map(|(scene, made)| (scene, *made)).collect();
    Some(Rule::Each(source.into(), best(&examples, "", depth)?.into()))
}

fn fixed(wanted: &[(&Value, &[Value])], depth: usize) -> Option<Rule> {
    let of_length = |length| wanted.iter().filter(move |(_, items)| items.len() == length);
    let length = (1..=MOST_ITEMS).find(|length| 2 * of_length(*length).count() > wanted.len())?;
    let item = |at: usize| {
        best(&of_length(length).map(|(scene, items)| (*scene, &items[at])).collect::<Vec<_>>(), "", depth)
    };
    (0..length).map(item).collect::<Option<_>>().map(Rule::List)
}

/// The parts of a scene with their pointers: outermost first, and a list's item before the rest.
pub fn parts(scene: &Value) -> Vec<(String, &Value)> {
    let roots = ["item", "arguments", "record"].into_iter().filter(|root| !scene[root].is_null());
    let mut parts: Vec<_> = roots.map(|root| (format!("/{root}"), &scene[root])).collect();
    let mut next = 0;
    while let Some((pointer, part)) = parts.get(next).cloned() {
        let fields = part.as_object().into_iter().flatten().map(|(name, it)| (escape(name), it));
        let items = part.as_array().into_iter().flatten().take(MOST_ITEMS).enumerate();
        let inner = fields.chain(items.map(|(at, it)| (at.to_string(), it))).take(MOST_PARTS - parts.len());
        parts.extend(inner.map(|(name, it)| (format!("{pointer}/{name}"), it)));
        next += 1;
    }
    parts
}

fn escape(name: &str) -> String {
    name.replace('~', "~0").replace('/', "~1")
}
