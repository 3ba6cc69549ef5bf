//! Prompts and replies, in OpenAI's form and in Anthropic's.

use reqwest::RequestBuilder;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::http::LlmError;
use super::schema::Schema;
use crate::config::{Model, ModelProtocol};
use crate::model::Usage;
use crate::wire::{Protocol, Reply};

const ANTHROPIC_VERSION: &str = "2023-06-01";

#[derive(Serialize)]
pub struct Prompt {
    pub system: String,
    pub prompt: String,
    pub schema: Option<String>,
    pub max_tokens: u32,
    pub temperature: f64,
    pub draw: u32,
}

pub(super) fn as_anthropic(request: RequestBuilder, key: Option<&str>) -> RequestBuilder {
    let request = request.header("anthropic-version", ANTHROPIC_VERSION);
    key.into_iter().fold(request, |request, key| request.header("x-api-key", key))
}

/// What is asked of a model, and how its reply is read.
pub(super) enum Exchange<'a> {
    Complete(&'a Prompt, Option<&'a Schema>),
    Embed(&'a [&'a String]),
}

impl Exchange<'_> {
    /// Each protocol's URL is the base URL that its own SDK takes.
    pub fn request(&self, client: &reqwest::Client, model: &Model, key: Option<&str>) -> RequestBuilder {
        if model.protocol == ModelProtocol::Anthropic {
            return as_anthropic(client.post(model.url.url("/v1/messages")), key);
        }
        let route = if let Self::Embed(_) = self { "embeddings" } else { "chat/completions" };
        key.into_iter().fold(client.post(model.url.as_openai_base(route)), RequestBuilder::bearer_auth)
    }

    pub fn body(&self, model: &Model) -> Value {
        let (prompt, schema) = match self {
            Self::Embed(texts) => return json!({"model": model.model, "input": texts}),
            Self::Complete(prompt, schema) => (prompt, schema.map(|schema| &schema.json)),
        };
        // Many servers take a schema and ignore it, or do not show it to the model.
        let system = schema.map_or(prompt.system.clone(), |schema| {
            format!("{}\nEnd your reply with one JSON object that fits this schema: {schema}", prompt.system)
        });
        let question = json!({"role": "user", "content": prompt.prompt});
        let mut body =
            json!({"model": model.model, "max_tokens": prompt.max_tokens, "temperature": prompt.temperature});
        match model.protocol {
            ModelProtocol::OpenAi => {
                body["messages"] = json!([{"role": "system", "content": system}, question]);
                if let Some(schema) = schema {
                    let format = json!({"name": "reply", "strict": true, "schema": schema});
                    body["response_format"] = json!({"type": "json_schema", "json_schema": format});
                }
            }
            ModelProtocol::Anthropic => {
                body["system"] = system.into();
                body["messages"] = json!([question]);
                body["temperature"] = prompt.temperature.min(1.0).into();
                if let Some(schema) = schema {
                    body["tools"] =
                        json!([{"name": "reply", "description": "Gives the reply.", "input_schema": schema}]);
                    body["tool_choice"] = json!({"type": "tool", "name": "reply"});
                }
            }
        }
        body
    }

    pub fn most_output_tokens(&self) -> u64 {
        if let Self::Complete(prompt, _) = self { prompt.max_tokens.into() } else { 0 }
    }

    /// One text for a prompt, or each embedding as JSON. A reply that is of no use is still paid for.
    pub fn read(&self, model: &Model, body: &[u8]) -> (Result<Vec<String>, LlmError>, Usage) {
        match self {
            Self::Embed(texts) => {
                embeddings(body, texts.len()).unwrap_or((Err(LlmError::Unreadable), Usage::default()))
            }
            Self::Complete(_, schema) => {
                let is_anthropic = model.protocol == ModelProtocol::Anthropic;
                let reply =
                    Reply::parse(if is_anthropic { Protocol::Messages } else { Protocol::Chat }, body);
                (completion(&reply, *schema).map(|text| vec![text]), reply.usage)
            }
        }
    }
}

fn completion(reply: &Reply, schema: Option<&Schema>) -> Result<String, LlmError> {
    let message =
        reply.output.first().filter(|_| reply.complete && !reply.failed).ok_or(LlmError::Unreadable)?;
    let Some(schema) = schema else { return Ok(message.text()) };
    // What ends a cut reply may be a quotation.
    if reply.finish_reasons.iter().any(|reason| reason == "length") {
        return Err(LlmError::Misfit("was cut off at its token limit".into()));
    }
    let text =
        message.tool_calls.last().map_or_else(|| message.text(), |call| call.function.arguments.clone());
    schema.read(&text).map_err(LlmError::Misfit)
}

fn embeddings(body: &[u8], count: usize) -> Option<(Result<Vec<String>, LlmError>, Usage)> {
    #[derive(Deserialize)]
    struct Embeddings {
        data: Vec<Item>,
        #[serde(default)]
        usage: Value,
    }
    #[derive(Deserialize)]
    struct Item {
        #[serde(default)]
        index: usize,
        embedding: Vec<f32>,
    }
    let Embeddings { mut data, usage } = serde_json::from_slice(body).ok()?;
    data.sort_by_key(|item| item.index);
    let is_sound = data.len() == count && data.iter().flat_map(|item| &item.embedding).all(|x| x.is_finite());
    let texts = data.iter().map(|item| serde_json::to_string(&item.embedding).ok()).collect::<Option<_>>()?;
    is_sound
        .then(|| (Ok(texts), Usage { input_tokens: usage["prompt_tokens"].as_u64(), output_tokens: Some(0) }))
}

/// Changes the parameter that a server's complaint names. False if there is none to change.
pub(super) fn adapt(body: &mut Value, complaint: &str) -> bool {
    let Some(fields) = body.as_object_mut() else { return false };
    if complaint.contains("max_completion_tokens")
        && let Some(most) = fields.remove("max_tokens")
    {
        return fields.insert("max_completion_tokens".into(), most).is_none();
    }
    let optional = [
        ("temperature", "temperature"),
        ("response_format", "response_format"),
        ("schema", "response_format"),
        ("tool_choice", "tool_choice"),
    ];
    optional.into_iter().any(|(word, key)| complaint.contains(word) && fields.remove(key).is_some())
}
