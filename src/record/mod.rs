//! Turns captured calls and imported logs into episodes.

mod history;
mod import;
mod link;

use std::sync::mpsc::Receiver;

use anyhow::Context;
pub use import::{Imported, import};

use crate::model::Outcome;
use crate::proxy::{CapturedCall, Ending, Queued};
use crate::store::Store;
use crate::telemetry::Metrics;
use crate::wire::{self, ChatReply, ChatRequest};

/// Stores each call, in the order in which they ended, until the proxy stops.
pub fn record_all(queue: Receiver<Queued>, store: &Store, metrics: &Metrics) {
    for queued in queue {
        match record(store, &queued.call) {
            Ok(()) => metrics.calls_recorded.increment(),
            Err(error) => {
                metrics.calls_dropped.increment();
                tracing::warn!("{} was forwarded but not recorded: {error:#}", queued.call.id);
            }
        }
    }
}

fn record(store: &Store, captured: &CapturedCall) -> anyhow::Result<()> {
    let request = wire::decode(&captured.request, captured.request_encoding.as_deref())?;
    // serde's own message can quote the body, which does not belong in a log.
    let request: ChatRequest = serde_json::from_slice(&request)
        .map_err(|error| anyhow::anyhow!("line {}, column {}", error.line(), error.column()))
        .context("its request is not a chat completion")?;
    let reply = ChatReply::parse(&wire::decode(&captured.reply, captured.reply_encoding.as_deref())?);
    let outcome = outcome(captured, &reply);
    Ok(link::store_call(store, captured, request, reply, outcome)?)
}

fn outcome(captured: &CapturedCall, reply: &ChatReply) -> Outcome {
    if reply.failed || captured.status.is_some_and(|status| !status.is_success()) {
        Outcome::Error
    } else if reply.complete {
        // SDKs hang up as soon as they have read the last event, so the ending says nothing here.
        Outcome::Ok
    } else if captured.ending == Ending::AgentLeft {
        Outcome::Cancelled
    } else {
        Outcome::Error
    }
}

#[cfg(test)]
mod tests;
