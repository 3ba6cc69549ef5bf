//! Changes a request that a server has refused, in the way that its complaint asks for.

use serde_json::{Map, Value, json};

use crate::model::{EXAMPLE_CALL, SIGNED_REASONING};

/// What Gemini takes in the place of a signature, for a call that it did not write.
const NO_THOUGHT_SIGNATURE: &str = "skip_thought_signature_validator";
/// How servers say that they have no such field.
const UNKNOWN: [&str; 4] = ["unknown", "unrecognized", "not permitted", "is unsupported"];

/// Of one request. A router's providers can ask for opposite changes, one after the other.
pub(super) const MOST_MENDS: usize = 16;

/// `request` has the form of chat completions. False if there is nothing left to try.
pub(super) fn mend(request: &mut Value, complaint: &str) -> bool {
    let lower = complaint.to_lowercase();
    let says = |phrases: &[&str]| phrases.iter().any(|phrase| lower.contains(phrase));
    if let Some(key) = lacked_setting(request, complaint) {
        return remove(request, &key);
    }
    if says(&["extra_content"]) && says(&UNKNOWN) {
        return change_replies(request, drop_signatures);
    }
    // A model that reasons may take no temperature. A value out of range is not such a complaint.
    let takes_none = ["unsupported", "not support", "deprecated", "may only be set", "cannot both"];
    says(&["temperature"]) && says(&takes_none) && remove(request, "temperature")
        || says(&["max_completion_tokens"]) && request.as_object_mut().is_some_and(rename_token_limit)
        || says(&["thought_signature", "thought signature"]) && waive_signatures(request)
        // Groq and Cerebras call it `reasoning`.
        || says(&["reasoning_content"]) && change_replies(request, |it| rename(it, "reasoning_content", "reasoning"))
        // Redaction may have changed it, or another model have written it.
        || says(&["reasoning", "thinking", "encrypted content"]) && change_replies(request, drop_reasoning)
        // Anthropic thinks only in a turn that began with thinking.
        || says(&["expected `thinking`"]) && remove(request, "thinking") | remove(request, "chat_template_kwargs")
}

/// The field of a request that a server's complaint says it has no such thing as.
fn lacked_setting(request: &Value, complaint: &str) -> Option<String> {
    let lower = complaint.to_lowercase();
    let is_unknown = UNKNOWN.iter().any(|words| lower.contains(words));
    let is_named =
        |key: &str| complaint.split(|it: char| !it.is_alphanumeric() && it != '_').any(|it| it == key);
    let is_lacked = |key: &&String| match key.as_str() {
        "seed" => complaint.contains("seed"),
        "model" | "messages" | "tools" | "tool_choice" | "response_format" | "n" => false,
        key => is_unknown && is_named(key),
    };
    request.as_object()?.keys().find(is_lacked).cloned()
}

pub(super) fn rename_token_limit(request: &mut Map<String, Value>) -> bool {
    rename(request, "max_tokens", "max_completion_tokens")
}

fn remove(request: &mut Value, key: &str) -> bool {
    request.as_object_mut().and_then(|fields| fields.shift_remove(key)).is_some()
}

fn rename(fields: &mut Map<String, Value>, old: &str, new: &str) -> bool {
    fields.shift_remove(old).map(|value| fields.insert(new.into(), value)).is_some()
}

fn drop_reasoning(reply: &mut Map<String, Value>) -> bool {
    let before = reply.len();
    reply.retain(|key, _| !["reasoning", "reasoning_content", SIGNED_REASONING].contains(&key.as_str()));
    reply.len() < before
}

fn drop_signatures(reply: &mut Map<String, Value>) -> bool {
    let calls = reply.get_mut("tool_calls").and_then(Value::as_array_mut).into_iter().flatten();
    calls.map(|call| remove(call, "extra_content")).filter(|was_there| *was_there).count() > 0
}

/// First for the replies that have none, and then for those whose own may be spoilt.
fn waive_signatures(request: &mut Value) -> bool {
    let waiver = json!({"google": {"thought_signature": NO_THOUGHT_SIGNATURE}});
    [false, true].into_iter().any(|replaces| {
        change_replies(request, |reply| {
            // Of parallel calls, only the first is signed.
            let Some(call) = reply.get_mut("tool_calls").and_then(|calls| calls.get_mut(0)) else {
                return false;
            };
            // The proxy signs no example, so a form that needs a waiver must fail here too.
            let is_example = call["id"].as_str().is_some_and(|id| id.starts_with(EXAMPLE_CALL));
            let is_due = !is_example
                && (call["extra_content"].is_null() || replaces && call["extra_content"] != waiver);
            if is_due {
                call["extra_content"] = waiver.clone();
            }
            is_due
        })
    })
}

/// Whether any of the assistant's messages changed.
fn change_replies(request: &mut Value, change: impl Fn(&mut Map<String, Value>) -> bool) -> bool {
    let messages = request["messages"].as_array_mut().into_iter().flatten();
    let replies = messages.filter(|message| message["role"] == "assistant").filter_map(Value::as_object_mut);
    replies.map(change).filter(|has_changed| *has_changed).count() > 0
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The request after each try, if the server makes the same complaint every time.
    fn tries(mut request: Value, complaint: &str) -> Vec<Value> {
        std::iter::from_fn(|| mend(&mut request, complaint).then(|| request.clone())).take(9).collect()
    }

    #[test]
    fn a_real_signature_is_given_up_last() {
        let reply = |signature: Option<&str>| {
            let extra = signature.map(|it| json!({"google": {"thought_signature": it}}));
            json!({"role": "assistant", "tool_calls": [{"extra_content": extra}]})
        };
        let request = |first, second| json!({"messages": [reply(first), reply(second)]});
        let waiver = Some(NO_THOUGHT_SIGNATURE);
        assert_eq!(
            tries(request(None, Some("c2ln")), "Function call is missing a thought_signature"),
            [request(waiver, Some("c2ln")), request(waiver, waiver)]
        );
    }

    #[test]
    fn an_example_gets_no_waiver() {
        let request = json!({"messages": [{"role": "assistant", "tool_calls": [{"id": "example01"}]}]});
        assert!(tries(request, "Function call is missing a thought_signature").is_empty());
    }

    #[test]
    fn a_signature_is_dropped_for_a_server_that_knows_none() {
        let request = |call| json!({"messages": [{"role": "assistant", "tool_calls": [call]}]});
        let complaint = "'extra_content' is unsupported: {'thought_signature': 'c2ln'}";
        assert_eq!(tries(request(json!({"extra_content": {}})), complaint), [request(json!({}))]);
    }

    #[test]
    fn reasoning_is_renamed_before_it_is_dropped() {
        let request = |key: &str| json!({"messages": [{"role": "assistant", key: "Hm."}]});
        assert_eq!(
            tries(request("reasoning_content"), "property 'reasoning_content' is unsupported"),
            [request("reasoning"), json!({"messages": [{"role": "assistant"}]})]
        );
    }

    #[test]
    fn a_temperature_is_dropped_only_if_the_model_takes_none() {
        let request = json!({"messages": [], "temperature": 3});
        assert_eq!(tries(request.clone(), "Unsupported parameter: 'temperature'"), [json!({"messages": []})]);
        assert!(tries(request, "temperature: Input should be less than or equal to 2").is_empty());
    }
}
