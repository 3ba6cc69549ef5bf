//! Helpers for asking models.

use serde_json::{Value, json};

use crate::Refusal;
use crate::llm::{self, Model, Request};

/// The functions of [`llm`], as a trait so that a unit test can stand in for the host.
pub trait Models {
    fn models(&self, role: &str) -> Result<Vec<Model>, Refusal>;
    fn complete(&self, requests: &[Request]) -> Vec<Result<String, Refusal>>;
    fn embed(&self, role: &str, texts: &[String]) -> Result<Vec<Vec<f32>>, Refusal>;
}

/// The host's own models. They can be reached only inside the sandbox.
pub struct HostModels;

impl Models for HostModels {
    fn models(&self, role: &str) -> Result<Vec<Model>, Refusal> {
        llm::models(role)
    }

    /// Any number of requests may be given.
    fn complete(&self, requests: &[Request]) -> Vec<Result<String, Refusal>> {
        const MOST_AT_ONCE: usize = 256;
        requests.chunks(MOST_AT_ONCE).flat_map(llm::complete).collect()
    }

    fn embed(&self, role: &str, texts: &[String]) -> Result<Vec<Vec<f32>>, Refusal> {
        llm::embed(role, texts)
    }
}

/// JSON for a prompt, on one line. Its strings cannot end themselves, start a line, or spell a chat
/// template's markers, which servers would read as control tokens.
pub fn as_data(value: &Value) -> String {
    const ESCAPES: [(&str, &str); 5] = [
        ("<", r"\u003c"),
        ("INST]", r"INST\u005d"),
        ("\u{85}", r"\u0085"),
        ("\u{2028}", r"\u2028"),
        ("\u{2029}", r"\u2029"),
    ];
    ESCAPES.iter().fold(value.to_string(), |json, (text, escape)| json.replace(text, escape))
}

/// The JSON Schema of an object with just these fields, as OpenAI's strict mode wants it.
/// They come in the order of their names, and a model writes them in that order.
pub fn object_schema(fields: Value) -> Value {
    let names: Vec<_> = fields.as_object().into_iter().flat_map(|fields| fields.keys().cloned()).collect();
    json!({"type": "object", "properties": fields, "required": names, "additionalProperties": false})
}
