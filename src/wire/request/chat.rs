//! A request for a chat completion. It is read in one pass, since most calls come this way.

use std::fmt;

use serde::de::{self, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::Map;

use super::Request;
use super::error::WireError;
use crate::wire::json;

pub fn parse(body: &[u8]) -> Result<Request, WireError> {
    Ok(json::parse::<ChatRequest>(body)?.0)
}

struct ChatRequest(Request);

impl<'de> Deserialize<'de> for ChatRequest {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        input.deserialize_map(RequestVisitor).map(Self)
    }
}

struct RequestVisitor;

impl<'de> Visitor<'de> for RequestVisitor {
    type Value = Request;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("a request")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut input: A) -> Result<Request, A::Error> {
        let mut messages = None;
        let mut fields = Map::new();
        while let Some(key) = input.next_key::<String>()? {
            if key == "messages" {
                messages = Some(input.next_value()?);
            } else {
                fields.insert(key, input.next_value()?);
            }
        }
        Ok(Request::new(messages.ok_or_else(|| de::Error::missing_field("messages"))?, fields.into()))
    }
}
