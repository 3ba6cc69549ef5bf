//! When a tool gives one of its errors.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::call::{self, Past};
use crate::memory::Memory;
use crate::rule::{self, Rule};

/// A field with more values than this among successes is no status.
const MOST_STATUSES: usize = 3;
/// An argument with more shapes than this among successes is free text.
const MOST_SHAPES: usize = 2;

/// Each names a part of a scene by its JSON pointer.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub enum Condition {
    /// It lacks an argument that every success had, or has one that none had.
    Malformed {
        required: BTreeSet<String>,
        allowed: BTreeSet<String>,
    },
    /// No tool has shown it in this conversation.
    Unlisted(String),
    /// Nor has the user given it, and the world does not know it. So the agent made it up.
    Invented(String),
    /// Its punctuation, or being all digits or not, is that of no id that has worked.
    Misshapen(String, BTreeSet<String>),
    Equals(String, Value),
    LengthsDiffer(String, String),
}

impl Condition {
    /// What might explain `error` in this scene, given the scenes in which the tool worked.
    pub fn candidates(scene: &Value, error: &Rule, successes: &[&Value]) -> Vec<Self> {
        let (parts, mut candidates) = (rule::parts(scene), vec![Self::malformed(successes)]);
        for (pointer, part) in &parts {
            let worked = || successes.iter().filter_map(|scene| scene.pointer(pointer));
            let is_argument = pointer.starts_with("/arguments/");
            // A number deep in the arguments is a quantity more often than an id.
            if is_argument && is_name(part) && (part.is_string() || is_outermost(pointer)) {
                let shapes = worked().filter_map(call::id).map(|id| shape(&id)).collect();
                let misshapen = Self::Misshapen(pointer.clone(), shapes);
                candidates.extend([
                    misshapen,
                    Self::Invented(pointer.clone()),
                    Self::Unlisted(pointer.clone()),
                ]);
            } else if is_argument && part.is_array() {
                let lists = parts.iter().filter(|(other, it)| other != pointer && it.is_array());
                candidates
                    .extend(lists.map(|(other, _)| Self::LengthsDiffer(pointer.clone(), other.clone())));
            } else if !is_argument && (part.is_string() || part.is_boolean()) {
                let statuses: BTreeSet<_> = worked().map(Value::to_string).collect();
                let is_status =
                    (1..=MOST_STATUSES).contains(&statuses.len()) && worked().count() == successes.len();
                candidates.extend(is_status.then(|| Self::Equals(pointer.clone(), (*part).clone())));
            }
        }
        candidates.sort_by_key(|candidate| !candidate.is_quoted_by(error));
        candidates
    }

    /// The ways in which a call could be unlike all of these.
    pub fn doubts(successes: &[&Value]) -> Vec<Self> {
        let Some(first) = successes.first() else { return Vec::new() };
        let mut doubts = vec![Self::malformed(successes)];
        for (pointer, _) in rule::parts(first).into_iter().filter(|(pointer, _)| is_outermost(pointer)) {
            let shape =
                |scene: &&Value| Some(shape(&call::id(scene.pointer(&pointer).filter(|it| is_name(it))?)?));
            let shapes: Option<BTreeSet<_>> = successes.iter().map(shape).collect();
            if let Some(shapes) = shapes.filter(|shapes| shapes.len() <= MOST_SHAPES) {
                doubts.extend([Self::Misshapen(pointer.clone(), shapes), Self::Invented(pointer)]);
            }
        }
        doubts
    }

    fn malformed(successes: &[&Value]) -> Self {
        let allowed: BTreeSet<_> = successes.iter().flat_map(|scene| names(scene)).collect();
        let is_required =
            |name: &&String| successes.iter().all(|scene| scene["arguments"].get(name).is_some());
        Self::Malformed { required: allowed.iter().filter(is_required).cloned().collect(), allowed }
    }

    /// Whether it is about an id that the error repeats, which is evidence of its own.
    pub fn is_quoted_by(&self, error: &Rule) -> bool {
        let (Self::Unlisted(pointer) | Self::Invented(pointer) | Self::Misshapen(pointer, _)) = self else {
            return false;
        };
        error.copies(pointer)
    }

    pub fn holds(&self, scene: &Value, past: Past, memory: &Memory) -> bool {
        let text = |pointer: &str| scene.pointer(pointer).and_then(call::id);
        let length = |pointer: &str| Some(scene.pointer(pointer)?.as_array()?.len());
        match self {
            Self::Malformed { required, allowed } => {
                let names = names(scene);
                !names.is_superset(required) || !names.is_subset(allowed)
            }
            Self::Unlisted(pointer) => {
                past.calls.iter().any(|call| !call.is_error)
                    && text(pointer).is_some_and(|id| !past.has_shown(&id))
            }
            Self::Invented(pointer) => text(pointer)
                .is_some_and(|id| !past.has_shown(&id) && !past.has_told(&id) && !memory.knows(&id)),
            Self::Misshapen(pointer, shapes) => {
                !shapes.is_empty() && text(pointer).is_some_and(|id| !shapes.contains(&shape(&id)))
            }
            Self::Equals(pointer, value) => scene.pointer(pointer) == Some(value),
            Self::LengthsDiffer(left, right) => {
                length(left).zip(length(right)).is_some_and(|(left, right)| left != right)
            }
        }
    }
}

fn names(scene: &Value) -> BTreeSet<String> {
    scene["arguments"].as_object().into_iter().flat_map(|arguments| arguments.keys().cloned()).collect()
}

fn is_outermost(pointer: &str) -> bool {
    pointer.matches('/').count() == 2
}

fn is_name(value: &Value) -> bool {
    call::id(value).is_some_and(|id| !id.contains(' '))
}

fn shape(id: &str) -> String {
    let is_number = id.bytes().all(|byte| byte.is_ascii_digit());
    if is_number { "0".into() } else { id.chars().filter(|letter| !letter.is_alphanumeric()).collect() }
}
