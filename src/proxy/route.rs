//! Which checkpoints a call is offered to.

use http::request::Parts;
use serde::Deserialize;

use super::capture::EPISODE_HEADER;
use crate::config::Destination;
use crate::model::{Arm, Canary, CheckpointId, Route};
use crate::wire::{Protocol, Request, with_prompt};

#[derive(Default)]
pub struct Choice<'a> {
    /// In the order to try them. After the last, the call goes as the agent wrote it.
    pub offers: Vec<Offer<'a>>,
    pub arm: Option<Arm>,
    /// Whether the live checkpoint is a prompt for another template.
    pub has_stepped_aside: bool,
}

pub struct Offer<'a> {
    pub checkpoint: &'a CheckpointId,
    /// The call with the checkpoint's prompt. None for an adapter.
    pub rewritten: Option<Vec<u8>>,
}

pub fn route_of<'a>(routes: &'a [Route], destination: &Destination, model: &str) -> Option<&'a Route> {
    routes.iter().find(|Route { target, .. }| {
        target.model == model
            && *target.agent == **destination.agent
            && target.upstream == destination.server.name
    })
}

pub fn choose<'a>(route: &'a Route, protocol: Protocol, head: &Parts, body: &[u8]) -> Choice<'a> {
    let offer = |checkpoint: &'a CheckpointId| match route.prompts.get(checkpoint) {
        Some(prompt) => Some(Offer { checkpoint, rewritten: Some(with_prompt(protocol, body, prompt)?) }),
        None => Some(Offer { checkpoint, rewritten: None }),
    };
    // A call that the canary's prompt does not fit is in neither arm.
    let drawn = route.trial.as_ref().and_then(|trial| {
        let canary = trial.canary?;
        Some((offer(&trial.checkpoint)?, trial.draw(canary, &lasting_key(canary, protocol, head, body)?)))
    });
    let ((canary, arm), live) = (drawn.unzip(), route.checkpoint.as_ref().and_then(offer));
    let canary = canary.filter(|_| arm.as_ref().is_some_and(|arm: &Arm| arm.is_canary));
    let has_stepped_aside = route.checkpoint.is_some() && live.is_none();
    Choice { offers: canary.into_iter().chain(live).collect(), arm, has_stepped_aside }
}

/// Something that every call of the episode has in common. A call with none takes no part in a canary.
fn lasting_key(canary: Canary, protocol: Protocol, head: &Parts, body: &[u8]) -> Option<String> {
    if let Some(label) = head.headers.get(EPISODE_HEADER).filter(|label| !label.is_empty()) {
        return Some(format!("label {}", String::from_utf8_lossy(label.as_bytes())));
    }
    let Request { user, conversation, messages, .. } = Request::parse(protocol, body).ok()?;
    let first_message = || {
        let first = messages.iter().find(|message| message.role == "user");
        first
            .filter(|_| protocol != Protocol::Responses || is_unstored(body))
            .map(|it| it.text().trim().into())
    };
    user.filter(|_| canary.by_user).or(conversation).or_else(first_message)
}

/// A reply that the provider stores can be continued by its id, in a call that has no first message.
fn is_unstored(body: &[u8]) -> bool {
    #[derive(Deserialize)]
    struct Storing {
        store: bool,
    }
    serde_json::from_slice(body).is_ok_and(|Storing { store }| !store)
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn key(protocol: Protocol, by_user: bool, label: &str, body: Value) -> Option<String> {
        let (head, ()) =
            http::Request::builder().header(EPISODE_HEADER, label).body(()).unwrap().into_parts();
        lasting_key(Canary { share: 0.5, by_user }, protocol, &head, body.to_string().as_bytes())
    }

    #[test]
    fn the_key_is_the_label_or_else_the_user_or_else_the_first_message() {
        let said = |text| json!({"role": "user", "content": text});
        let chat =
            json!({"user": "ann", "messages": [{"role": "system", "content": "now"}, said("a"), said("b")]});
        let blocks = json!({"metadata": {"user_id": "bo"}, "messages": [{"role": "user", "content": [{"type": "text", "text": "c"}]}]});
        for (protocol, by_user, label, body, expected) in [
            (Protocol::Chat, true, "job", &chat, Some("label job")),
            (Protocol::Chat, true, "", &chat, Some("ann")),
            (Protocol::Chat, false, "", &chat, Some("a")),
            (Protocol::Messages, true, "", &blocks, Some("bo")),
            (Protocol::Messages, false, "", &blocks, Some("c")),
            (Protocol::Responses, true, "", &json!({"input": "d", "conversation": "conv"}), Some("conv")),
            (Protocol::Responses, true, "", &json!({"input": "d", "store": false}), Some("d")),
            (Protocol::Responses, true, "", &json!({"input": "d"}), None),
        ] {
            assert_eq!(key(protocol, by_user, label, body.clone()).as_deref(), expected, "{body}");
        }
    }
}
