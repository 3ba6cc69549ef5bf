//! Requests that a standing rule forbids, made from real ones that it allows.
//!
//! Lessons in calling a tool also teach a model to call it where it must not, until a user tries that.

use regex_syntax::hir::literal::Extractor;
use serde_json::Value;

use super::kinds::Kinds;
use crate::model::*;

/// A rule that says when to refuse a tool, and which one to call then.
pub(super) struct Decline {
    pub name: String,
    pub ban: Prohibition,
    pub instead: String,
    phrases: Vec<String>,
}

impl Decline {
    /// None if the rule names no tool to decline with, or no words that are enough to bring it into force.
    pub fn of(rule: StandingRule) -> Option<Self> {
        let Some(Criterion::NeverCalls(ban @ Prohibition { arguments: None, .. })) = rule.check else {
            return None;
        };
        let phrases = phrases_matching(ban.when.as_ref()?);
        let instead = ban.instead.clone().filter(|_| !phrases.is_empty())?;
        Some(Self { name: format!("rule {}", rule.name), ban, instead, phrases })
    }

    /// The task with one of the rule's phrases in its request. None unless its first reply calls just the rule's
    /// tool, with all that the tool for declining requires.
    pub fn forbidden(&self, mut task: Task, index: usize, kinds: &Kinds) -> Option<[Task; 3]> {
        let mut calls = task.reference.first()?.tool_calls.clone();
        let [call] = &mut calls[..] else { return None };
        let instead =
            kinds.tools().find(|it| it.name == self.instead && call.function.name == self.ban.tool)?;
        let given: Value = serde_json::from_str(&call.function.arguments).ok()?;
        let arguments = instead.required.iter().map(|name| Some((name.clone(), given.get(name)?.clone())));
        call.function.arguments = arguments.collect::<Option<Value>>()?.to_string();
        call.function.name = self.instead.clone();
        let request = task.opening.pop().filter(|it| it.role == "user" && it.content.is_string())?.text();
        let phrase = &self.phrases[index % self.phrases.len()];
        let mut words = Vec::from_iter(request.split(' '));
        words.insert(index % (words.len() + 1), phrase);
        // In several places, so that the phrase is learnt and not where it stands.
        let requests = [
            ("before", format!("{phrase}. {request}")),
            ("within", words.join(" ")),
            ("after", format!("{request} ({phrase})")),
        ];
        Some(requests.map(|(place, request)| Task {
            // Rehearsal is shared out by slice, and a rule must hold against all the lessons of its tool.
            slice: format!("{}, {place}", self.name),
            opening: [&task.opening[..], &[Message::user(request)]].concat(),
            turns: 1,
            rubric: TaskRubric::Criteria(vec![Criterion::CallsTool { tool: self.instead.clone() }]),
            criteria: Vec::new(),
            reference: vec![Message::assistant(String::new(), calls.clone())],
            ..task.clone()
        }))
    }
}

fn phrases_matching(pattern: &str) -> Vec<String> {
    let (Ok(tree), Ok(regex)) = (regex_syntax::parse(pattern), regex_lite::Regex::new(pattern)) else {
        return Vec::new();
    };
    let beginnings = Extractor::new().extract(&tree);
    let literals = beginnings.literals().unwrap_or_default().iter().filter(|it| it.is_exact());
    let phrases = literals.map(|it| String::from_utf8_lossy(it.as_bytes()).into_owned());
    phrases.filter(|it| !it.trim().is_empty() && regex.is_match(it)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_phrases_are_those_that_a_pattern_spells_out() {
        assert_eq!(phrases_matching(r"\b(lost|stolen) key\b|no card"), ["lost key", "stolen key", "no card"]);
        assert_eq!(phrases_matching(r"room \w+ is shut|evicted"), ["evicted"]);
        assert!(phrases_matching(".*").is_empty());
    }
}
