//! A chat completion's reply.

use std::collections::{BTreeMap, HashMap};

use serde::Deserialize;
use serde_json::{Value, json};

use super::Reply;
use super::reader::{Reader, is_error};
use crate::model::{Function, Message, SIGNED_VENDORS_FIELDS, ToolCall};
use crate::wire::content::AssistantTurn;
use crate::wire::json;

/// Sources, searches and media, beside a reply's text or beside its choices.
const VENDORS_FIELDS: [&str; 6] =
    ["annotations", "citations", "search_results", "executed_tools", "images", "audio"];

#[derive(Default)]
pub struct Choices(BTreeMap<u64, Choice>);

impl Reader for Choices {
    fn read_whole(&mut self, body: Value, reply: &mut Reply) {
        self.add(&body, false, reply);
        reply.complete = true;
    }

    fn read_event(&mut self, _: &str, event: Value, reply: &mut Reply) {
        self.add(&event, true, reply);
    }

    fn finish(mut self, saw_done: bool, reply: &mut Reply) {
        reply.finish_reasons = self.0.values_mut().filter_map(|choice| choice.finish_reason.take()).collect();
        reply.complete |= saw_done || reply.finish_reasons.len() == self.0.len();
        reply.output = self.0.into_values().map(Choice::into_message).collect();
    }
}

impl Choices {
    fn add(&mut self, object: &Value, is_delta: bool, reply: &mut Reply) {
        reply.note_names(object);
        note_usage(object, reply);
        for (position, part) in (0..).zip(json::list(&object["choices"])) {
            let choice = self.0.entry(part["index"].as_u64().unwrap_or(position)).or_default();
            choice.keep_vendor_fields(object);
            choice.add(&part[if is_delta { "delta" } else { "message" }], is_delta);
            choice.finish_reason = json::name(&part["finish_reason"]).or(choice.finish_reason.take());
            reply.failed |= part["finish_reason"] == "error" || is_error(part);
        }
    }
}

/// The usual place is read last, so that it counts.
fn note_usage(object: &Value, reply: &mut Reply) {
    // Moonshot's place, and Groq's.
    for holder in [&object["choices"][0], &object["x_groq"], object] {
        let count = |names| json::first(&holder["usage"], names);
        reply.note_usage(
            count(&["prompt_tokens", "input_tokens"]),
            count(&["completion_tokens", "output_tokens"]),
        );
    }
}

#[derive(Default)]
struct Choice {
    turn: AssistantTurn,
    /// The place of the latest tool call with each index, with each id, and with both.
    places: HashMap<(Option<u64>, String), usize>,
    /// The form that came before `tool_calls`. Agents send it back in that form, so it keeps it.
    function_call: Option<Function>,
    finish_reason: Option<String>,
}

impl Choice {
    fn add(&mut self, message: &Value, is_delta: bool) {
        self.turn.add_content(&message["content"]);
        self.keep_vendor_fields(message);
        self.turn.refusal.push_str(json::string(&message["refusal"]));
        // Servers that send the reasoning under several names send the same text under each.
        let named = ["reasoning_content", "reasoning"].map(|key| json::string(&message[key]));
        match named.into_iter().find(|text| !text.is_empty()) {
            Some(text) => self.turn.reasoning.push_str(text),
            None => self.turn.reasoning.extend(
                json::list(&message["reasoning_details"])
                    .iter()
                    .map(|detail| json::string(json::first(detail, &["text", "summary"]))),
            ),
        }
        for written in json::list(&message["tool_calls"]) {
            match ToolCall::deserialize(written) {
                Ok(piece) if is_delta => self.add_tool_call_piece(written["index"].as_u64(), piece),
                call => self.turn.tool_calls.extend(call),
            }
        }
        if let Some(piece) = message.get("function_call").and_then(|call| Function::deserialize(call).ok()) {
            extend(self.function_call.get_or_insert_default(), &piece);
        }
    }

    /// A stream gives a list in pieces, or whole in every event.
    fn keep_vendor_fields(&mut self, holder: &Value) {
        // An object has few keys, and going through those is quicker than hashing each name.
        let has = |name: &&str| holder.as_object().is_some_and(|fields| fields.keys().any(|key| key == name));
        for name in VENDORS_FIELDS.into_iter().chain(SIGNED_VENDORS_FIELDS).filter(has) {
            match (&holder[name], self.turn.vendor_fields.get_mut(name)) {
                (Value::Array(more), Some(Value::Array(known))) if known.ends_with(more) => {}
                (Value::Array(more), Some(Value::Array(known))) => known.extend(more.iter().cloned()),
                (Value::Array(none), _) if none.is_empty() => {}
                (value @ (Value::Array(_) | Value::Object(_)), _) => {
                    self.turn.vendor_fields.insert(name.into(), value.clone());
                }
                _ => {}
            }
        }
    }

    /// Some servers leave out the index, or give every call index 0. So a new id starts a new call.
    fn add_tool_call_piece(&mut self, index: Option<u64>, piece: ToolCall) {
        let calls = &mut self.turn.tool_calls;
        let mut place = self.places.get(&(index, piece.id.clone())).copied();
        if piece.id.is_empty() && piece.function.name.is_empty() {
            place = place.or(calls.len().checked_sub(1));
        } else if piece.id.is_empty() && piece.function.arguments.starts_with('{') {
            // Others give no ids either, and send each call whole.
            place = place.filter(|place| !calls[*place].function.arguments.ends_with('}'));
        }
        match place {
            Some(place) => {
                extend(&mut calls[place].function, &piece.function);
                calls[place].extra_content = piece.extra_content.or(calls[place].extra_content.take());
            }
            None => {
                for index in [index, None] {
                    self.places.insert((index, piece.id.clone()), calls.len());
                    self.places.insert((index, String::new()), calls.len());
                }
                calls.push(piece);
            }
        }
    }

    fn into_message(self) -> Message {
        let mut message = self.turn.into_message();
        if let Some(function) = self.function_call.filter(|function| !function.name.is_empty()) {
            message.other_fields.insert("function_call".into(), json!(function));
        }
        message
    }
}

/// A name may come in pieces, or whole in every piece.
fn extend(function: &mut Function, piece: &Function) {
    if function.name != piece.name {
        function.name.push_str(&piece.name);
    }
    function.arguments.push_str(&piece.arguments);
}
