//! Which fields of a request shape its reply, and so are sent again by a task made from the call.
//!
//! Each server has settings of its own, so a request's fields are kept unless there is a reason not to.

use std::sync::LazyLock;

use foldhash::HashSet;
use serde_json::{Map, Value};

use crate::wire::json;

/// A task's id depends on the order of its settings. These come first in this order, and the rest by name.
const FIRST: &str = "temperature top_p max_tokens max_completion_tokens stop frequency_penalty presence_penalty \
    tool_choice parallel_tool_calls response_format reasoning_effort";
/// Other settings that we know. Their values are not searched for names that identify someone.
const KNOWN: &str = "top_k min_p typical_p repetition_penalty repeat_penalty logit_bias min_tokens stop_token_ids \
    allowed_token_ids chat_template_kwargs thinking verbosity structured_outputs guided_json json_schema lora \
    documents grammar regex ebnf guided_regex guided_grammar guided_choice bad_words dry_sequence_breakers";
const NOT_REPLAYED: [&str; 6] = [
    // The call itself.
    "model messages tools functions function_call prediction",
    // Rollouts choose these.
    "n best_of seed logprobs top_logprobs prompt_logprobs n_probs echo",
    // How the reply is delivered, billed, cached or kept.
    "stream stream_options store background service_tier priority keep_alive timeout usage cache_control \
     cache_prompt cache_salt prompt_cache_retention prompt_cache_options kv_transfer_params rid",
    // Tools that the provider would run.
    "web_search_options search_parameters enable_search plugins mcp_servers container",
    // Where a client library, whose log this may be, sent it.
    "api_base api_version max_retries custom_llm_provider",
    // Who asked.
    "safety_identifier metadata client_metadata tags labels",
];
/// A field whose name has one of these words says who asked or where to, and not how to sample.
const IDENTIFYING: &str = "id ids uid uuid user username customer account tenant name email phone address ip session \
    conversation thread trace key secret password credentials access auth authorization cookie headers url webhook \
    callback";
/// The longest text of an unknown setting that is taken for one of its choices, such as `parsed`.
const LONGEST_CHOICE: usize = 20;

/// Of a real request, whose fields have the names of chat completions.
pub(super) fn of_request(mut fields: Value, user: Option<&str>) -> Map<String, Value> {
    // A log may show what an SDK was given, which it would have sent beside the other fields.
    let extra = json::take(&mut fields, "extra_body");
    let mut sampling = json::object(FIRST.split(' ').map(|key| (key, json::take(&mut fields, key))));
    let mut others = Vec::new();
    for object in [fields, extra] {
        let Value::Object(object) = object else { continue };
        others.extend(object.into_iter().filter(|(key, value)| is_replayed(key, value, user)));
    }
    others.sort_by(|(one, _), (other, _)| one.cmp(other));
    sampling.extend(others);
    sampling
}

/// Of a data set's line or a span, whose other fields may be anything.
pub(super) fn of_record(mut fields: Value, user: Option<&str>) -> Map<String, Value> {
    if let Value::Object(fields) = &mut fields {
        fields.retain(|key, _| is_known(key) || key == "extra_body");
    }
    of_request(fields, user)
}

fn is_known(key: &str) -> bool {
    static KEYS: LazyLock<HashSet<&str>> = LazyLock::new(|| words(&[FIRST, KNOWN]));
    KEYS.contains(key)
}

fn is_never_replayed(key: &str) -> bool {
    static KEYS: LazyLock<HashSet<&str>> = LazyLock::new(|| words(&NOT_REPLAYED));
    KEYS.contains(key)
}

fn words(lists: &[&'static str]) -> HashSet<&'static str> {
    lists.iter().flat_map(|list| list.split(' ')).collect()
}

fn is_replayed(key: &str, value: &Value, user: Option<&str>) -> bool {
    match key {
        _ if value.is_null() => false,
        _ if is_known(key) => true,
        // Such a flag adds to the reply's body, and some servers refuse it beside `n`.
        _ if key.starts_with("return_") => false,
        _ => !is_never_replayed(key) && !is_identifying(key) && !identifies(value, user),
    }
}

fn identifies(value: &Value, user: Option<&str>) -> bool {
    match value {
        // No list of names is complete, so any other text may be a secret.
        Value::String(text) => Some(text.as_str()) == user || !is_choice(text),
        Value::Array(items) => items.iter().any(|item| identifies(item, user)),
        Value::Object(fields) => {
            fields.iter().any(|(key, value)| is_identifying(key) || identifies(value, user))
        }
        _ => false,
    }
}

fn is_choice(text: &str) -> bool {
    text.len() <= LONGEST_CHOICE && text.chars().all(|it| it.is_ascii_lowercase() || "_-".contains(it))
}

/// In snake case, kebab case or camel case, or run together as in `userid`.
fn is_identifying(key: &str) -> bool {
    let mut spaced = String::new();
    let mut follows_lower_case = false;
    for letter in key.chars() {
        if letter.is_uppercase() && follows_lower_case {
            spaced.push(' ');
        }
        spaced.extend(letter.to_lowercase());
        follows_lower_case = letter.is_lowercase();
    }
    // A token's id is nobody's.
    spaced
        .replace("token_id", "token")
        .split(|it: char| !it.is_alphabetic())
        .any(|word| has(IDENTIFYING, word) || word.ends_with("id") || word.ends_with("key"))
}

fn has(words: &str, word: &str) -> bool {
    words.split(' ').any(|it| it == word)
}
