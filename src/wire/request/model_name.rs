//! Finds the model's name in a request without building anything else.

use std::fmt;
use std::ops::Range;

use serde::de::{IgnoredAny, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

/// The top-level `model` of a request, and the byte range of its JSON string with the quotes.
pub fn model_name(request: &[u8]) -> Option<(String, Range<usize>)> {
    let mut input = serde_json::Deserializer::from_slice(request);
    let quoted = input.deserialize_map(ModelVisitor).ok()??.get();
    let start = quoted.as_ptr().addr() - request.as_ptr().addr();
    Some((serde_json::from_str(quoted).ok()?, start..start + quoted.len()))
}

#[derive(Deserialize)]
#[serde(field_identifier, rename_all = "lowercase")]
enum Key {
    Model,
    #[serde(other)]
    Other,
}

struct ModelVisitor;

impl<'de> Visitor<'de> for ModelVisitor {
    type Value = Option<&'de RawValue>;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("a request")
    }

    /// Reads to the end, because of two equal keys servers take the last.
    fn visit_map<A: MapAccess<'de>>(self, mut input: A) -> Result<Self::Value, A::Error> {
        let mut model = None;
        while let Some(key) = input.next_key()? {
            match key {
                Key::Model => model = Some(input.next_value()?),
                Key::Other => _ = input.next_value::<IgnoredAny>()?,
            }
        }
        Ok(model)
    }
}
