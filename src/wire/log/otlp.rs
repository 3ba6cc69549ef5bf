//! A batch of spans in OTLP's JSON form.

use std::collections::HashMap;

use chrono::DateTime;
use serde_json::{Map, Value};

use super::LoggedCall;
use super::span::Span;
use crate::wire::json;

/// The model calls, oldest first, and a message for each one that could not be read.
pub fn read(export: &Value) -> Result<(Vec<LoggedCall>, Vec<String>), String> {
    let resources = json::first(export, &["resourceSpans", "resource_spans"]).as_array();
    let resources =
        resources.ok_or("`resourceSpans` is not a list; give one OTLP/JSON trace export on each line")?;
    let mut calls = Vec::new();
    let mut left_out = Vec::new();
    let mut trace_labels = HashMap::new();
    for resource in resources {
        let resource_label = label(&attributes(&resource["resource"]["attributes"]));
        let scopes = json::first(resource, &["scopeSpans", "scope_spans", "instrumentationLibrarySpans"]);
        for written in json::list(scopes).iter().flat_map(|scope| json::list(&scope["spans"])) {
            let span = span(written);
            let trace_id = hex_id(json::first(written, &["traceId", "trace_id"]));
            let span_id = hex_id(json::first(written, &["spanId", "span_id"]));
            let own_label = label(&span.attributes);
            if let (Some(trace_id), Some(label)) = (&trace_id, &own_label) {
                // A trace that names several conversations lends none of them to its other spans.
                let known = trace_labels.entry(trace_id.clone()).or_insert_with(|| Some(label.clone()));
                known.take_if(|known| known != label);
            }
            if !span.is_model_call() {
                continue;
            }
            match span.read_call() {
                Ok((request, reply)) => {
                    let start =
                        json::count(json::first(written, &["startTimeUnixNano", "start_time_unix_nano"]));
                    let start = start.and_then(|nanos| i64::try_from(nanos).ok()).filter(|nanos| *nanos > 0);
                    calls.push(LoggedCall {
                        api: None,
                        deployment: None,
                        id: trace_id.as_ref().zip(span_id).map(|(trace, span)| format!("{trace}{span}")),
                        at: start.map(DateTime::from_timestamp_nanos),
                        label: own_label.or_else(|| resource_label.clone()),
                        trace_id,
                        request,
                        reply,
                    });
                }
                Err(fault) => {
                    left_out.push(format!("span {}: {fault}", span_id.as_deref().unwrap_or("with no id")))
                }
            }
        }
    }
    // Often only the root span names the session.
    for call in calls.iter_mut().filter(|call| call.label.is_none()) {
        call.label = call.trace_id.as_ref().and_then(|trace_id| trace_labels.get(trace_id)?.clone());
    }
    calls.sort_by_key(|call| call.at);
    Ok((calls, left_out))
}

fn label(attributes: &Value) -> Option<String> {
    ["gen_ai.conversation.id", "session.id"].into_iter().find_map(|key| json::name(&attributes[key]))
}

fn span(written: &Value) -> Span {
    let event = |event: &Value| (json::text(&event["name"]), attributes(&event["attributes"]));
    let has_dropped = |keys| json::count(json::first(written, keys)) > Some(0);
    let status = &written["status"]["code"];
    Span {
        attributes: attributes(&written["attributes"]),
        events: json::list(&written["events"]).iter().map(event).collect(),
        failed: status == 2 || status == "STATUS_CODE_ERROR",
        dropped_attributes: has_dropped(&["droppedAttributesCount", "dropped_attributes_count"]),
        dropped_events: has_dropped(&["droppedEventsCount", "dropped_events_count"]),
    }
}

/// A list of keys and values, as an object.
fn attributes(list: &Value) -> Value {
    let field = |pair: &Value| (json::text(&pair["key"]), any_value(&pair["value"]));
    json::list(list).iter().map(field).collect::<Map<_, _>>().into()
}

fn any_value(value: &Value) -> Value {
    let Some((kind, inner)) =
        value.as_object().and_then(|fields| fields.iter().find(|(_, inner)| !inner.is_null()))
    else {
        return Value::Null;
    };
    match kind.as_str() {
        "intValue" | "int_value" => json::unquoted(inner.clone()),
        "arrayValue" | "array_value" => json::list(&inner["values"]).iter().map(any_value).collect(),
        "kvlistValue" | "kvlist_value" => attributes(&inner["values"]),
        _ => inner.clone(),
    }
}

/// OTLP asks for hex, but a plain protobuf-to-JSON converter writes base64. All zeros is no id.
fn hex_id(id: &Value) -> Option<String> {
    const BASE64: &str = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    let id = json::string(id).trim_start_matches("0x");
    let hex = if id.ends_with('=') {
        let mut hex = String::new();
        let mut bits = 0;
        let mut bit_count = 0;
        for digit in id.trim_end_matches('=').chars() {
            bits = (bits & 0xff) << 6 | BASE64.find(digit)?;
            bit_count += 6;
            if bit_count >= 8 {
                bit_count -= 8;
                hex += &format!("{:02x}", (bits >> bit_count) & 0xff);
            }
        }
        hex
    } else {
        id.to_ascii_lowercase()
    };
    (hex.bytes().all(|digit| digit.is_ascii_hexdigit()) && hex.bytes().any(|digit| digit != b'0'))
        .then_some(hex)
}
