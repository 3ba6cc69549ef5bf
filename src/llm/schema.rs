//! Structured output: the JSON object that ends a reply, checked against a schema.

use serde_json::Value;

const LIMIT_BYTES: usize = 64 << 10;
const LOCATION: &str = "outrigger://plugin/schema";

pub(super) struct Schema {
    pub json: Value,
    compiled: boon::Schemas,
    root: boon::SchemaIndex,
}

impl Schema {
    pub fn new(text: &str) -> Result<Self, String> {
        if text.len() > LIMIT_BYTES {
            return Err(format!("the schema is over {} KiB; shorten it", LIMIT_BYTES >> 10));
        }
        let json: Value =
            serde_json::from_str(text).map_err(|error| format!("the schema is not JSON: {error}"))?;
        if json["type"] != "object" || has_reference(&json) {
            return Err(r#"the schema must have "type": "object", and no $ref"#.into());
        }
        let mut compiler = boon::Compiler::new();
        let mut compiled = boon::Schemas::new();
        // The default loader reads files.
        compiler.use_loader(Box::new(boon::SchemeUrlLoader::new()));
        let invalid = |error| format!("the schema is not valid: {error:#}");
        compiler.add_resource(LOCATION, json.clone()).map_err(invalid)?;
        let root = compiler.compile(LOCATION, &mut compiled).map_err(invalid)?;
        Ok(Self { json, compiled, root })
    }

    /// Any earlier object is a draft or a quotation, and does not count.
    pub fn read(&self, reply: &str) -> Result<String, String> {
        let reply = reply.trim_end().trim_end_matches("```");
        let mut endings = reply.rmatch_indices('{').map(|(start, _)| &reply[start..]);
        let object: Value = endings
            .find_map(|ending| serde_json::from_str(ending).ok())
            .ok_or("does not end in a JSON object")?;
        match self.compiled.validate(&object, self.root) {
            Ok(()) => Ok(object.to_string()),
            Err(error) => Err(format!("breaks the schema {}", error.causes.first().unwrap_or(&error))),
        }
    }
}

/// References can make checking take exponential time, outside the sandbox.
fn has_reference(value: &Value) -> bool {
    match value {
        Value::Object(fields) => fields.iter().any(|(key, value)| {
            matches!(key.as_str(), "$ref" | "$dynamicRef" | "$recursiveRef") || has_reference(value)
        }),
        Value::Array(items) => items.iter().any(has_reference),
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn verdict() -> Schema {
        let properties = json!({"pass": {"type": "boolean"}, "score": {"type": "integer", "maximum": 10}});
        Schema::new(&json!({"type": "object", "properties": properties, "required": ["pass"]}).to_string())
            .unwrap()
    }

    #[test]
    fn only_the_object_that_ends_the_reply_counts() {
        let mut random = fastrand::Rng::with_seed(1);
        let pieces = ["{", "}", "\"", "\\", r#"{"pass": true}"#, "```json\n", " so ", "é"];
        let schema = verdict();
        for _ in 0..300 {
            let mut noise =
                || (0..random.usize(..8)).map(|_| pieces[random.usize(..pieces.len())]).collect::<String>();
            let last = json!({"quote": noise(), "inner": {"pass": true}, "pass": false}).to_string();
            for end in ["", "\r\n", "\n```\n"] {
                assert_eq!(schema.read(&format!("{}{last}{end}", noise())), Ok(last.clone()));
            }
        }
    }

    #[test]
    fn a_loose_verdict_never_passes() {
        for reply in [
            "INCORRECT",
            r#"{"pass": "false"}"#,
            r#"{"score": 10}"#,
            r#"{"pass": true, "score": 85}"#,
            r#"It claims {"pass": true}, but it failed."#,
            r#"{"pass": true} {"pass": fal"#,
        ] {
            assert!(verdict().read(reply).is_err(), "{reply}");
        }
    }

    #[test]
    fn a_schema_cannot_reach_outside_itself() {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, "{}").unwrap();
        let url = format!("file://{}", file.path().display());
        for schema in
            [json!({"type": "object", "$schema": url}), json!({"type": "object", "not": {"$ref": url}})]
        {
            assert!(Schema::new(&schema.to_string()).is_err(), "{schema}");
        }
    }
}
