//! Writes a result as its tool does, since a model that trains on it will meet the real thing.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::call::Call;

const MOST_NAMES: usize = 256;

#[derive(Serialize, Deserialize)]
pub struct Layout {
    /// Whether a space follows each comma and colon, as Python writes JSON.
    is_spaced: bool,
    /// Where each field's name first stands in a real result. A nested field's name follows its parent's.
    places: BTreeMap<String, usize>,
}

impl Layout {
    pub fn of<'a>(calls: impl Iterator<Item = &'a Call>) -> Self {
        let objects = calls.filter(|call| !call.is_error && !call.result.is_string());
        let mut layout = Self { is_spaced: false, places: BTreeMap::new() };
        if let Some(sample) = objects.max_by_key(|call| call.text.len()) {
            layout.is_spaced = sample.text.contains("\": ");
            layout.note(&sample.result, "", &sample.text, 0);
        }
        layout
    }

    fn note(&mut self, value: &Value, parent: &str, text: &str, from: usize) {
        if let Some(item) = value.get(0) {
            self.note(item, parent, text, from);
        }
        for (name, inner) in value.as_object().into_iter().flatten() {
            let written = format!("{}:", Value::from(name.as_str()));
            if let Some(place) = text[from..].find(&written).filter(|_| self.places.len() < MOST_NAMES) {
                self.places.insert(format!("{parent}/{name}"), from + place);
                self.note(inner, name, text, from + place + written.len());
            }
        }
    }

    pub fn write(&self, result: &Value) -> String {
        result.as_str().map_or_else(|| self.json(result, ""), Into::into)
    }

    fn json(&self, value: &Value, parent: &str) -> String {
        let (comma, colon) = if self.is_spaced { (", ", ": ") } else { (",", ":") };
        match value {
            Value::Array(items) => {
                format!(
                    "[{}]",
                    items.iter().map(|item| self.json(item, parent)).collect::<Vec<_>>().join(comma)
                )
            }
            Value::Object(fields) => {
                let mut fields: Vec<_> = fields.iter().collect();
                fields.sort_by_cached_key(|(name, _)| {
                    *self.places.get(&format!("{parent}/{name}")).unwrap_or(&usize::MAX)
                });
                let write = |(name, inner): (&String, _)| {
                    format!("{}{colon}{}", Value::from(name.as_str()), self.json(inner, name))
                };
                format!("{{{}}}", fields.into_iter().map(write).collect::<Vec<_>>().join(comma))
            }
            other => other.to_string(),
        }
    }
}
