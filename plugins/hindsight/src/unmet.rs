//! The call that a user asked for by name, and never got. Where the agent always fails, nothing is
//! accepted, so acceptance alone would teach nothing there.

use outrigger_plugin::{Basis, Episode, Finding, Message, MinedEpisode, Tool, ToolCall};
use rule_checks::{after_examples, calls};
use serde_json::Value;

use crate::HEAVY;
use crate::arguments::{call_instead, grounded_arguments};
use crate::lesson::is_labelled_good;
use crate::naming::Names;

/// The turn of the last call that drew such a request, and the reply that was asked for.
pub fn request(source: &MinedEpisode) -> Option<(u32, Message)> {
    let episode = &source.episode;
    let is_objection = |finding: &Finding| finding.basis == Basis::Reaction && finding.weight >= HEAVY;
    let exchanges = episode.exchanges().into_iter().rev().filter(|_| !is_labelled_good(source));
    exchanges.into_iter().find_map(|exchange| {
        let &(turn, reply) = exchange.replies.iter().rfind(|(_, reply)| !reply.tool_calls.is_empty())?;
        let [made] = &reply.tool_calls[..] else { return None };
        source.findings.iter().find(|finding| finding.turn == turn && is_objection(finding))?;
        let tool = named_tool(episode, exchange.reaction.as_ref()?)?;
        let call = call_instead(episode, &tool.name, made);
        let said = episode.messages.get(after_examples(episode) as usize..turn as usize)?;
        is_complete(&call, tool, said)
            .then(|| (turn, Message { text: String::new(), tool_calls: vec![call], ..reply.clone() }))
    })
}

/// The only tool that the text asks for, of those that the agent never called.
fn named_tool<'a>(episode: &'a Episode, text: &str) -> Option<&'a Tool> {
    let asked = Names::of(episode).asked_for(text);
    let was_called = |tool: &Tool| episode.own_replies().any(|(_, reply)| calls(reply, &tool.name));
    let mut named = episode.tools.iter().filter(|tool| asked.contains(&&*tool.name) && !was_called(tool));
    named.next().filter(|_| named.next().is_none())
}

/// Whether it has each required argument, and none whose value the conversation did not supply.
fn is_complete(call: &ToolCall, tool: &Tool, said: &[Message]) -> bool {
    let arguments = call.parsed_arguments().unwrap_or_default();
    let schema: Value = serde_json::from_str(&tool.parameters).unwrap_or_default();
    let mut required = schema["required"].as_array().into_iter().flatten().filter_map(Value::as_str);
    required.all(|name| arguments.contains_key(name))
        && grounded_arguments(call, said).len() == arguments.len()
}
