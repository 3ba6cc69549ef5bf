//! A request in the form of chat completions, written in any of the protocols. It undoes what `request` does.

mod chat;
mod common;
mod messages;
mod responses;

use serde_json::Value;

pub use self::messages::USUAL_MAX_TOKENS;
use super::Protocol;

/// Tools that the provider would run are left out, since they would act on the real world.
pub fn translate(protocol: Protocol, mut request: Value) -> Value {
    common::keep_the_agents_own_tools(&mut request);
    match protocol {
        Protocol::Chat => chat::write(request),
        Protocol::Responses => responses::write(request),
        Protocol::Messages => messages::write(request),
    }
}

#[cfg(test)]
mod tests;
