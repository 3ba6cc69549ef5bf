//! Reads a tool's definition, in any of the shapes that agents offer one.

use serde_json::Value;

use super::wit;

pub fn tool_name(offered: &Value) -> String {
    tool(offered).name
}

pub(super) fn tool(offered: &Value) -> wit::Tool {
    let tool = offered.get("function").or(offered.get("custom")).unwrap_or(offered);
    let text = |value: &Value| value.as_str().unwrap_or_default().into();
    wit::Tool {
        name: text(tool.get("name").unwrap_or(&tool["type"])),
        description: text(&tool["description"]),
        parameters: tool
            .get("parameters")
            .filter(|it| it.is_object())
            .map(Value::to_string)
            .unwrap_or_default(),
    }
}
