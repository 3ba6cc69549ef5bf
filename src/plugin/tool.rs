//! Reads a tool's definition, in any of the shapes that agents offer one.

use std::collections::HashSet;

use serde_json::Value;

use super::wit;
use crate::model::Message;

/// The call by which a model has the agent load more tools.
const TOOL_SEARCH: &str = "tool_search";

/// Those that a call can name: in the place of a namespace, the tools within it.
fn callable(offered: &[Value]) -> impl Iterator<Item = &Value> {
    offered.iter().flat_map(|tool| match tool["tools"].as_array().filter(|_| tool["type"] == "namespace") {
        Some(within) => within.as_slice(),
        None => std::slice::from_ref(tool),
    })
}

/// With those that a search in the conversation has loaded.
pub(super) fn tools(offered: &[Value], messages: &[Message]) -> Vec<wit::Tool> {
    let calls = messages.iter().flat_map(|message| &message.tool_calls);
    let searches =
        HashSet::<_>::from_iter(calls.filter(|it| it.function.name == TOOL_SEARCH).map(|it| &it.id));
    let results =
        messages.iter().filter(|it| it.tool_call_id.as_ref().is_some_and(|id| searches.contains(id)));
    let loaded = results.flat_map(|it| serde_json::from_str::<Vec<Value>>(&it.text()).unwrap_or_default());
    callable(offered).chain(callable(&Vec::from_iter(loaded))).map(tool).collect()
}

/// Those that a reply to these messages may call.
pub fn tool_names(offered: &[Value], messages: &[Message]) -> Vec<String> {
    tools(offered, messages).into_iter().map(|tool| tool.name).collect()
}

pub fn tool_name(offered: &Value) -> String {
    let tool = definition(offered);
    tool.get("name").unwrap_or(&tool["type"]).as_str().unwrap_or_default().into()
}

fn definition(offered: &Value) -> &Value {
    offered.get("function").or(offered.get("custom")).unwrap_or(offered)
}

fn tool(offered: &Value) -> wit::Tool {
    let tool = definition(offered);
    wit::Tool {
        name: tool_name(offered),
        description: tool["description"].as_str().unwrap_or_default().into(),
        parameters: tool
            .get("parameters")
            .filter(|it| it.is_object())
            .and_then(|it| serde_json::to_string(it).ok())
            .unwrap_or_default(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_tool_may_be_offered_in_a_namespace_or_loaded_by_a_search() {
        let named = |name| json!({"type": "function", "name": name});
        let offered =
            [named("flat"), json!({"type": "namespace", "name": "desk", "tools": [named("within")]})];
        let messages = json!([
            {"role": "assistant", "tool_calls": [{"id": "1", "name": "tool_search"}, {"id": "2", "name": "flat"}]},
            {"role": "tool", "tool_call_id": "1", "content": json!([named("loaded")]).to_string()},
            {"role": "tool", "tool_call_id": "2", "content": json!([named("data")]).to_string()},
        ]);
        let found = tools(&offered, &serde_json::from_value::<Vec<Message>>(messages).unwrap());
        assert_eq!(Vec::from_iter(found.iter().map(|it| &it.name)), ["flat", "within", "loaded"]);
    }
}
