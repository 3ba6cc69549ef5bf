//! One way in which a tool answers, and the cases that it is learnt from.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::call::{Call, Past};
use crate::condition::Condition;
use crate::record::Subject;
use crate::rule::Rule;

#[derive(Clone, Serialize, Deserialize)]
pub struct Behaviour {
    /// The record that it needs.
    pub subject: Option<Subject>,
    /// For an error, when it is given.
    pub condition: Option<Condition>,
    pub rule: Rule,
    pub is_marked: bool,
}

#[derive(Clone, Copy)]
pub struct Case<'a> {
    pub call: &'a Call,
    pub past: Past<'a>,
    /// How much it counts when a rule is judged.
    pub weight: f64,
}

/// A case, and its scene for some subject.
pub type Staged<'a> = (Case<'a>, Value);
