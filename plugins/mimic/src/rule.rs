//! A small program that makes a result from a scene: a call's `arguments`, the `record` that it names,
//! and in a list, the `item`. Each part of a scene is named by a JSON pointer.

mod induce;

use episode_reader::written;
pub use induce::{induce, parts, quoting};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub enum Rule {
    Constant(Value),
    Copy(String),
    Negated(String),
    Sum(String, String),
    Difference(String, String),
    Sorted(String),
    /// The texts of the parts, joined.
    Text(Vec<Rule>),
    Object(Vec<(String, Rule)>),
    List(Vec<Rule>),
    /// One item for each of a list's.
    Each(String, Box<Rule>),
    /// A list, and then more items.
    Extended(String, Box<Rule>),
}

pub fn scene(arguments: &Value, record: Option<&Value>) -> Value {
    json!({"arguments": arguments, "record": record})
}

fn with_item(scene: &Value, item: &Value) -> Value {
    json!({"arguments": scene["arguments"], "record": scene["record"], "item": item})
}

impl Rule {
    /// None if the scene lacks something that it needs.
    pub fn apply(&self, scene: &Value) -> Option<Value> {
        let at = |pointer: &str| scene.pointer(pointer);
        Some(match self {
            Self::Constant(value) => value.clone(),
            Self::Copy(pointer) => at(pointer)?.clone(),
            Self::Negated(pointer) => add(&0.into(), at(pointer)?, -1)?,
            Self::Sum(left, right) => add(at(left)?, at(right)?, 1)?,
            Self::Difference(left, right) => add(at(left)?, at(right)?, -1)?,
            Self::Sorted(pointer) => {
                let mut items = at(pointer)?.as_array()?.clone();
                items.sort_by_cached_key(written);
                items.into()
            }
            Self::Text(parts) => parts
                .iter()
                .map(|part| Some(written(&part.apply(scene)?)))
                .collect::<Option<String>>()?
                .into(),
            Self::Object(fields) => {
                fields.iter().map(|(name, rule)| Some((name, rule.apply(scene)?))).collect::<Option<_>>()?
            }
            Self::List(items) => items.iter().map(|rule| rule.apply(scene)).collect::<Option<_>>()?,
            Self::Each(pointer, rule) => {
                let items = at(pointer)?.as_array()?.iter();
                items.map(|item| rule.apply(&with_item(scene, item))).collect::<Option<_>>()?
            }
            Self::Extended(pointer, more) => {
                [&at(pointer)?.as_array()?[..], more.apply(scene)?.as_array()?].concat().into()
            }
        })
    }

    /// Whether it repeats this part of the scene in a text or a field.
    pub fn copies(&self, pointer: &str) -> bool {
        match self {
            Self::Copy(copied) => copied == pointer,
            Self::Text(parts) => parts.iter().any(|part| part.copies(pointer)),
            Self::Object(fields) => fields.iter().any(|(_, rule)| rule.copies(pointer)),
            _ => false,
        }
    }

    pub fn gives(&self, scene: &Value, wanted: &Value) -> bool {
        self.apply(scene).as_ref() == Some(wanted)
    }
}

/// Whole numbers stay whole. Others are rounded, as tools round money.
fn add(left: &Value, right: &Value, sign: i8) -> Option<Value> {
    if let Some((left, right)) = left.as_i64().zip(right.as_i64()) {
        return Some(left.checked_add(right.checked_mul(sign.into())?)?.into());
    }
    Some((((left.as_f64()? + f64::from(sign) * right.as_f64()?) * 1e6).round() / 1e6).into())
}
