//! A reply of Anthropic's Messages.

use std::collections::BTreeMap;

use serde_json::Value;

use super::Reply;
use super::reader::{Reader, finish_reason};
use crate::wire::content::AssistantTurn;
use crate::wire::json;

/// Anthropic counts cached tokens on top of the others, where OpenAI counts them in.
const INPUT_COUNTS: [&str; 3] = ["input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens"];

#[derive(Default)]
pub struct Blocks {
    blocks: BTreeMap<u64, Block>,
    has_started: bool,
    input_counts: [Option<u64>; INPUT_COUNTS.len()],
}

/// A block as it started, and the deltas since.
#[derive(Default)]
struct Block {
    start: Value,
    text: String,
    thinking: String,
    signature: String,
    partial_json: String,
}

impl Reader for Blocks {
    fn read_whole(&mut self, body: Value, reply: &mut Reply) {
        reply.complete = body["content"].is_array() || body["type"] == "message";
        if reply.complete {
            self.start(body, reply);
        }
    }

    fn read_event(&mut self, name: &str, mut event: Value, reply: &mut Reply) {
        let index = event["index"].as_u64();
        let latest = self.blocks.last_key_value().map(|(index, _)| *index);
        match name {
            "message_start" => self.start(json::take(&mut event, "message"), reply),
            "content_block_start" => {
                let index = index.unwrap_or(latest.map_or(0, |latest| latest.saturating_add(1)));
                self.blocks.entry(index).or_default().start = json::take(&mut event, "content_block");
            }
            "content_block_delta" => {
                let block = self.blocks.entry(index.or(latest).unwrap_or(0)).or_default();
                block.text.push_str(json::string(&event["delta"]["text"]));
                block.thinking.push_str(json::string(&event["delta"]["thinking"]));
                block.signature.push_str(json::string(&event["delta"]["signature"]));
                block.partial_json.push_str(json::string(&event["delta"]["partial_json"]));
            }
            "message_delta" => self.note_totals(&event["usage"], &event["delta"]["stop_reason"], reply),
            "message_stop" => reply.complete = true,
            _ => {}
        }
    }

    fn finish(self, _: bool, reply: &mut Reply) {
        reply.usage.input_tokens = self.input_counts.into_iter().flatten().reduce(u64::saturating_add);
        reply.complete |= !reply.finish_reasons.is_empty();
        if !self.has_started && self.blocks.is_empty() {
            return;
        }
        let mut turn = AssistantTurn::default();
        for mut block in self.blocks.into_values() {
            if block.start.is_object() && !block.partial_json.trim().is_empty() {
                // Input that was cut short does not parse, and stays the text it is.
                block.start["input"] = json::unquoted(block.partial_json.into());
            }
            if block.start["type"] == "thinking" {
                for (key, deltas) in [("thinking", &mut block.thinking), ("signature", &mut block.signature)]
                {
                    block.start[key] = (json::text(&block.start[key]) + &std::mem::take(deltas)).into();
                }
            }
            turn.add_part(&block.start);
            turn.text.push_str(&block.text);
            turn.reasoning.push_str(&block.thinking);
        }
        reply.output.push(turn.into_message());
    }
}

impl Blocks {
    fn start(&mut self, mut message: Value, reply: &mut Reply) {
        self.has_started = true;
        reply.note_names(&message);
        self.note_totals(&message["usage"], &message["stop_reason"], reply);
        let content = json::into_list(json::take(&mut message, "content"));
        self.blocks.extend((0..).zip(content.into_iter().map(|start| Block { start, ..Block::default() })));
    }

    fn note_totals(&mut self, usage: &Value, stop_reason: &Value, reply: &mut Reply) {
        for (count, key) in self.input_counts.iter_mut().zip(INPUT_COUNTS) {
            *count = json::count(&usage[key]).or(*count);
        }
        reply.note_usage(&Value::Null, &usage["output_tokens"]);
        if let Some(reason) = json::name(stop_reason) {
            reply.finish_reasons = vec![finish_reason(&reason)];
        }
    }
}
