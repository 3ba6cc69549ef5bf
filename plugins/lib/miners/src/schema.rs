//! Checks arguments against the common part of JSON Schema. A keyword that it does not know passes.
//!
//! A full validator compiles each schema first, which costs more than mining a whole episode.

use std::cell::Cell;
use std::fmt;

use serde_json::{Map, Value};

/// References may form a cycle, or fan out without end.
const MOST_DEPTH: usize = 32;
/// What checking may cost in all, counted in keywords and choices, so that time stays linear.
const WORK_AT_FIRST: usize = 20_000;
const WORK_FOR_A_BYTE: usize = 8;
/// No number is longer.
const NUMBER_BYTES: usize = 32;

#[derive(Clone, Copy, PartialEq)]
pub enum Strictness {
    Exact,
    /// A number or a boolean may be quoted, and null may stand for an argument left out.
    Lenient,
}

/// The work that is left for one episode. Once it is spent, everything passes.
pub struct Budget(Cell<usize>);

impl Budget {
    pub fn for_arguments(bytes: usize) -> Self {
        Self(Cell::new(WORK_AT_FIRST + WORK_FOR_A_BYTE.saturating_mul(bytes)))
    }

    fn spend(&self, work: usize) -> bool {
        self.0.set(self.0.get().saturating_sub(work));
        self.0.get() > 0
    }
}

/// What an argument should have been.
pub struct Problem<'a> {
    name: &'a str,
    must: &'static str,
    rule: Option<&'a Value>,
}

impl fmt::Display for Problem<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "`{}` must {}", self.name, self.must)?;
        self.rule.map_or(Ok(()), |rule| write!(formatter, " {rule}"))
    }
}

pub fn violation<'a>(
    schema: &'a Value,
    arguments: &'a Value,
    strictness: Strictness,
    budget: &'a Budget,
) -> Option<Problem<'a>> {
    Checker { root: schema, strictness, budget }.check(schema, arguments, "arguments", 0, false).err()
}

struct Checker<'a> {
    root: &'a Value,
    strictness: Strictness,
    budget: &'a Budget,
}

type Checked<'a> = Result<(), Problem<'a>>;

impl<'a> Checker<'a> {
    /// A schema that `is_part` of a larger one need not list every property.
    fn check(
        &self,
        schema: &'a Value,
        value: &'a Value,
        name: &'a str,
        depth: usize,
        is_part: bool,
    ) -> Checked<'a> {
        let Some(keywords) = schema.as_object().filter(|_| depth <= MOST_DEPTH) else { return Ok(()) };
        if value.is_null() && schema["nullable"] == true {
            return Ok(());
        }
        let demand = |holds: bool, must, rule| {
            if holds { Ok(()) } else { Err(Problem { name, must, rule: Some(rule) }) }
        };
        let against = |part: &'a Value| self.check(part, value, name, depth + 1, true);
        let number = |rule: &Value| value.as_f64().zip(rule.as_f64());
        let count = |rule: &Value| value.as_array().map(|items| items.len() as u64).zip(rule.as_u64());
        for (keyword, rule) in keywords {
            let choices = rule.as_array().map_or(std::slice::from_ref(rule), Vec::as_slice);
            if !self.budget.spend(1 + choices.len()) {
                return Ok(());
            }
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
                    let mut items =
                        value.as_array().into_iter().flatten().take_while(|_| self.budget.spend(1));
                    items.try_for_each(|item| self.check(rule, item, name, depth + 1, false))?
                }
                _ => {}
            }
        }
        value.as_object().map_or(Ok(()), |fields| self.check_fields(schema, fields, depth, is_part))
    }

    fn check_fields(
        &self,
        schema: &'a Value,
        fields: &'a Map<String, Value>,
        depth: usize,
        is_part: bool,
    ) -> Checked<'a> {
        let required = || schema["required"].as_array().into_iter().flatten().filter_map(Value::as_str);
        if let Some(missing) = required().find(|key| !fields.contains_key(*key)) {
            return Err(Problem { name: missing, must: "be given", rule: None });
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
        for (key, value) in fields.iter().take_while(|_| self.budget.spend(1)) {
            if value.is_null() && self.strictness == Strictness::Lenient && required().all(|it| it != key) {
                continue;
            }
            match schema["properties"].get(key) {
                Some(property) => self.check(property, value, key, depth + 1, false)?,
                None if is_closed() => return Err(Problem { name: key, must: "be left out", rule: None }),
                None => {}
            }
        }
        Ok(())
    }

    fn unquoted(&self, value: &Value) -> Option<Value> {
        let text = value
            .as_str()
            .filter(|text| self.strictness == Strictness::Lenient && text.len() <= NUMBER_BYTES)?;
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
