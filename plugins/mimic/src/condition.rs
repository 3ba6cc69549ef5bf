//! When a tool gives one of its errors.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::call::Past;
use crate::memory::Memory;
use crate::rule::{self, Rule};

/// A field with more values than this among successes is no status.
const MOST_STATUSES: usize = 3;

/// Each names a part of a scene by its JSON pointer.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub enum Condition {
    /// No tool has shown it in this conversation.
    Unlisted(String),
    /// Nor has the user given it, and the world does not know it. So the agent made it up.
    Invented(String),
    /// Its punctuation is that of no id that has worked.
    Misshapen(String, BTreeSet<String>),
    Equals(String, Value),
    LengthsDiffer(String, String),
}

impl Condition {
    /// What might explain `error` in this scene, given the scenes in which the tool worked.
    pub fn candidates(scene: &Value, error: &Rule, successes: &[&Value]) -> Vec<Self> {
        let (parts, mut candidates) = (rule::parts(scene), Vec::new());
        for (pointer, part) in &parts {
            let worked = || successes.iter().filter_map(|scene| scene.pointer(pointer));
            let is_argument = pointer.starts_with("/arguments/");
            if is_argument && part.as_str().is_some_and(|text| !text.contains(' ')) {
                let shapes = worked().filter_map(Value::as_str).map(shape).collect();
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

    /// Whether it is about an id that the error repeats, which is evidence of its own.
    pub fn is_quoted_by(&self, error: &Rule) -> bool {
        let (Self::Unlisted(pointer) | Self::Invented(pointer) | Self::Misshapen(pointer, _)) = self else {
            return false;
        };
        error.copies(pointer)
    }

    pub fn holds(&self, scene: &Value, past: Past, memory: &Memory) -> bool {
        let text = |pointer: &str| scene.pointer(pointer).and_then(Value::as_str);
        let length = |pointer: &str| Some(scene.pointer(pointer)?.as_array()?.len());
        match self {
            Self::Unlisted(pointer) => {
                past.calls.iter().any(|call| !call.is_error)
                    && text(pointer).is_some_and(|id| !past.has_shown(id))
            }
            Self::Invented(pointer) => {
                text(pointer).is_some_and(|id| !past.has_shown(id) && !past.has_told(id) && !memory.knows(id))
            }
            Self::Misshapen(pointer, shapes) => {
                !shapes.is_empty() && text(pointer).is_some_and(|id| !shapes.contains(&shape(id)))
            }
            Self::Equals(pointer, value) => scene.pointer(pointer) == Some(value),
            Self::LengthsDiffer(left, right) => {
                length(left).zip(length(right)).is_some_and(|(left, right)| left != right)
            }
        }
    }
}

fn shape(id: &str) -> String {
    id.chars().filter(|letter| !letter.is_alphanumeric()).collect()
}
