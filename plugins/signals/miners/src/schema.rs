//! Checks arguments against the common part of JSON Schema. A keyword that it does not know passes.
//!
//! A full validator compiles each schema first, which costs more than mining a whole episode.

use std::cell::Cell;

use serde_json::{Map, Value};

/// References may form a cycle, or fan out without end.
const MOST_DEPTH: usize = 32;
const MOST_CHECKS: usize = 20_000;

#[derive(Clone, Copy, PartialEq)]
pub enum Strictness {
    Exact,
    /// A number or a boolean may be quoted, and null may stand for an argument left out.
    Lenient,
}

/// What the arguments should have been, if they break the schema.
pub fn violation(schema: &Value, arguments: &Value, strictness: Strictness) -> Option<String> {
    let checker = Checker { root: schema, strictness, checks_left: Cell::new(MOST_CHECKS) };
    checker.check(schema, arguments, "arguments", 0, false).err()
}

struct Checker<'a> {
    root: &'a Value,
    strictness: Strictness,
    checks_left: Cell<usize>,
}

type Checked = Result<(), String>;

impl Checker<'_> {
    /// A schema that `is_part` of a larger one need not list every property.
    fn check(&self, schema: &Value, value: &Value, name: &str, depth: usize, is_part: bool) -> Checked {
        if depth > MOST_DEPTH || self.checks_left.replace(self.checks_left.get().saturating_sub(1)) == 0 {
            return Ok(());
        }
        let Some(keywords) = schema.as_object() else { return Ok(()) };
        if value.is_null() && schema["nullable"] == true {
            return Ok(());
        }
        let demand = |holds: bool, what: &str, rule: &Value| {
            if holds { Ok(()) } else { Err(format!("`{name}` must {what} {rule}")) }
        };
        let against = |part: &Value| self.check(part, value, name, depth + 1, true);
        let number = |rule: &Value| value.as_f64().zip(rule.as_f64());
        let count = |rule: &Value| value.as_array().map(|items| items.len() as u64).zip(rule.as_u64());
        for (keyword, rule) in keywords {
            let choices = rule.as_array().map_or(std::slice::from_ref(rule), Vec::as_slice);
            match keyword.as_str() {
                "type" => demand(choices.iter().any(|it| self.has_type(value, it)), "have the type", rule)?,
                "enum" => demand(choices.iter().any(|it| self.equals(value, it)), "be one of", rule)?,
                "const" => demand(self.equals(value, rule), "be", rule)?,
                "minimum" => demand(number(rule).is_none_or(|(it, least)| it >= least), "be at least", rule)?,
                "maximum" => demand(number(rule).is_none_or(|(it, most)| it <= most), "be at most", rule)?,
                "minItems" => {
                    demand(count(rule).is_none_or(|(it, least)| it >= least), "count at least", rule)?
                }
                "maxItems" => demand(count(rule).is_none_or(|(it, most)| it <= most), "count at most", rule)?,
                "allOf" => choices.iter().try_for_each(against)?,
                "anyOf" | "oneOf" if !choices.iter().any(|choice| against(choice).is_ok()) => {
                    choices.iter().try_for_each(against)?
                }
                "$ref" => {
                    let target = rule.as_str().and_then(|path| self.root.pointer(path.strip_prefix('#')?));
                    target.into_iter().try_for_each(|it| self.check(it, value, name, depth + 1, is_part))?
                }
                "items" if !keywords.contains_key("prefixItems") => {
                    let mut items = value.as_array().into_iter().flatten();
                    items.try_for_each(|item| self.check(rule, item, name, depth + 1, false))?
                }
                _ => {}
            }
        }
        value.as_object().map_or(Ok(()), |fields| self.check_fields(schema, fields, depth, is_part))
    }

    fn check_fields(
        &self,
        schema: &Value,
        fields: &Map<String, Value>,
        depth: usize,
        is_part: bool,
    ) -> Checked {
        let required = || schema["required"].as_array().into_iter().flatten().filter_map(Value::as_str);
        if let Some(missing) = required().find(|key| !fields.contains_key(*key)) {
            return Err(format!("`{missing}` must be given"));
        }
        // JSON Schema allows unlisted properties by default, but a function has no use for them.
        let is_closed = || match &schema["additionalProperties"] {
            _ if schema.get("patternProperties").is_some() => false,
            Value::Null => {
                !is_part
                    && schema["properties"].as_object().is_some_and(|listed| !listed.is_empty())
                    && ["allOf", "anyOf", "oneOf", "$ref"].iter().all(|key| schema.get(key).is_none())
            }
            allowed => allowed == false,
        };
        for (key, value) in fields {
            if value.is_null() && self.strictness == Strictness::Lenient && required().all(|it| it != key) {
                continue;
            }
            match schema["properties"].get(key) {
                Some(property) => self.check(property, value, key, depth + 1, false)?,
                None if is_closed() => return Err(format!("`{key}` must be left out")),
                None => {}
            }
        }
        Ok(())
    }

    fn unquoted(&self, value: &Value) -> Option<Value> {
        let text = value.as_str().filter(|_| self.strictness == Strictness::Lenient)?;
        serde_json::from_str(text).ok().filter(|inner: &Value| inner.is_number() || inner.is_boolean())
    }

    fn equals(&self, value: &Value, wanted: &Value) -> bool {
        value == wanted
            || value.as_f64().is_some_and(|number| Some(number) == wanted.as_f64())
            || self.unquoted(value).is_some_and(|inner| inner == *wanted)
    }

    fn has_type(&self, value: &Value, name: &Value) -> bool {
        let fits = match name.as_str() {
            Some("string") => value.is_string(),
            Some("number") => value.is_number(),
            Some("integer") => value.as_f64().is_some_and(|number| number.fract() == 0.0),
            Some("boolean") => value.is_boolean(),
            Some("array") => value.is_array(),
            Some("object") => value.is_object(),
            Some("null") => value.is_null(),
            _ => true,
        };
        fits || self.unquoted(value).is_some_and(|inner| self.has_type(&inner, name))
    }
}
