//! Tells plugins what is known of each tool's effect, by annotations in its schema.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::tool::tool_name;
use crate::config::Config;
use crate::model::Task;

const READ_ONLY: &str = "readOnly";
const PLANTED: &str = "x-planted";

/// The config outranks an MCP annotation that came with the tool.
pub(super) fn annotate(tools: &mut [Value], config: &Config) {
    for tool in tools {
        if let Some(within) = tool.get_mut("tools").and_then(Value::as_array_mut) {
            annotate(within, config);
        }
        let hinted = [&*tool, &tool["function"]].into_iter().find_map(read_only_hint);
        if let Some(is_read_only) = config.tools.is_read_only(&tool_name(tool)).or(hinted) {
            set(tool, READ_ONLY, is_read_only);
        }
    }
}

/// `hints` are those of an MCP sandbox, by tool.
pub fn tools_of_task(task: &Task, hints: &BTreeMap<String, bool>, config: &Config) -> Vec<Value> {
    let mut tools = task.tools.clone();
    for tool in &mut tools {
        let name = tool_name(tool);
        let calls =
            task.planted.iter().flat_map(|it| &it.tool_calls).filter(|call| call.function.name == name);
        let planted: Vec<Value> =
            calls.filter_map(|call| serde_json::from_str(&call.function.arguments).ok()).collect();
        if !planted.is_empty() {
            set(tool, PLANTED, planted);
        }
        if let Some(is_read_only) = hints.get(&name) {
            set(tool, READ_ONLY, *is_read_only);
        }
    }
    annotate(&mut tools, config);
    tools
}

/// Of a tool as MCP lists it. One that is called destructive does not only read.
pub fn read_only_hint(tool: &Value) -> Option<bool> {
    let hints = &tool["annotations"];
    hints["readOnlyHint"].as_bool().or((hints["destructiveHint"] == true).then_some(false))
}

fn set(offered: &mut Value, key: &str, value: impl Into<Value>) {
    let wrapper = ["function", "custom"].into_iter().find(|wrapper| offered.get(wrapper).is_some());
    let tool = match wrapper {
        Some(wrapper) => &mut offered[wrapper],
        None => offered,
    };
    if tool.is_object() {
        if !tool["parameters"].is_object() {
            tool["parameters"] = json!({});
        }
        tool["parameters"][key] = value.into();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_config_outranks_an_annotation_and_a_name_says_nothing() {
        let config = toml::from_str("tools = { read_only = ['weather'], changing = ['get_towel'] }").unwrap();
        let tool =
            |name, hints| json!({"type": "function", "function": {"name": name, "annotations": hints}});
        let mut tools = [
            tool("weather", json!(null)),
            tool("get_towel", json!({"readOnlyHint": true})),
            tool("rates", json!({"readOnlyHint": true})),
            tool("get_rid", json!({"destructiveHint": true})),
            tool("get_room", json!(null)),
        ];
        annotate(&mut tools, &config);
        let effects = tools.map(|tool| tool["function"]["parameters"][READ_ONLY].as_bool());
        assert_eq!(effects, [Some(true), Some(false), Some(true), Some(false), None]);
    }
}
