//! The things that tools read and change: JSON objects, each known by the id in one of its fields.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::call::{self, Call};

const FEWEST_FIELDS: usize = 2;
const DEEPEST: usize = 3;

/// Records that have about the same fields, and their id in the same one.
#[derive(Clone, Serialize, Deserialize)]
pub struct Kind {
    pub id_field: String,
    fields: BTreeSet<String>,
}

/// The record that a tool's argument names.
#[derive(Clone, Serialize, Deserialize)]
pub struct Subject {
    pub argument: String,
    pub kind: Kind,
}

impl Kind {
    /// One for each field of `record` that holds `id`.
    pub fn all(record: &Value, id: &str) -> impl Iterator<Item = Self> {
        let fields = record.as_object().filter(|fields| fields.len() >= FEWEST_FIELDS);
        fields.into_iter().flat_map(move |fields| {
            let holders = fields.iter().filter(move |(_, value)| call::id(value).as_deref() == Some(id));
            holders.map(|(name, _)| Self { id_field: name.clone(), fields: fields.keys().cloned().collect() })
        })
    }

    /// A change may add fields, so two thirds in common are enough.
    pub fn is_like(&self, other: &Self) -> bool {
        let shared = self.fields.intersection(&other.fields).count();
        self.id_field == other.id_field && 3 * shared >= 2 * self.fields.len().max(other.fields.len())
    }

    pub fn find<'a>(&self, id: &str, result: &'a Value) -> Option<&'a Value> {
        within(result).into_iter().find(|record| Self::all(record, id).any(|kind| kind.is_like(self)))
    }

    /// The record as these calls last showed it, and the changes that have mentioned it since.
    pub fn last_seen<'a>(&self, id: &str, calls: &'a [Call]) -> (Option<&'a Value>, Vec<&'a Call>) {
        let (mut record, mut changes) = (None, Vec::new());
        for call in calls.iter().rev().filter(|call| !call.is_error && call.mentions(id)) {
            record = self.find(id, &call.result);
            if record.is_some() {
                break;
            }
            changes.extend(call.is_change.then_some(call));
        }
        changes.reverse();
        (record, changes)
    }
}

impl Subject {
    /// One for each argument that names a record in `result`.
    pub fn all(arguments: &Value, result: &Value) -> Vec<Self> {
        let mut subjects = Vec::new();
        for (argument, value) in arguments.as_object().into_iter().flatten() {
            let Some(id) = call::id(value) else { continue };
            let kinds = within(result).into_iter().flat_map(|record| Kind::all(record, &id));
            subjects.extend(kinds.map(|kind| Self { argument: argument.clone(), kind }));
        }
        subjects
    }

    pub fn id(&self, arguments: &Value) -> Option<String> {
        call::id(&arguments[&self.argument])
    }

    pub fn is_like(&self, other: &Self) -> bool {
        self.argument == other.argument && self.kind.is_like(&other.kind)
    }
}

/// The objects in a result, outermost first.
fn within(result: &Value) -> Vec<&Value> {
    let (mut level, mut objects) = (vec![result], Vec::new());
    for _ in 0..DEEPEST {
        objects.extend(level.iter().filter(|value| value.is_object()));
        let parts = level.into_iter().flat_map(|value| {
            let fields = value.as_object().into_iter().flat_map(|fields| fields.values());
            fields.chain(value.as_array().into_iter().flatten())
        });
        level = parts.collect();
    }
    objects
}
