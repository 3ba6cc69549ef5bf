//! The model protocols and log formats, from bytes to chat messages and back. No I/O.

mod api;
mod blocks;
mod client;
mod content;
mod converse;
mod dialect;
mod encoding;
mod event_stream;
mod items;
mod json;
mod log;
mod parts;
mod protocol;
mod reply;
mod request;
mod sse;
mod translation;
mod weight;

pub use api::{KEY_HEADERS, deployment};
pub use client::{is_client_header, person_and_session};
pub use content::REFERENCES;
pub use dialect::{Dialect, Unrecorded, is_poll, model_in_path};
pub use encoding::decode;
pub use log::{LineHead, LogLine, LoggedCall, Sessions, Spans, UNKNOWN_SHAPE, has_failed};
pub use protocol::Protocol;
pub use reply::Reply;
pub use request::{
    Dialogue, Layout, Request, Section, Turn, model_name, with_arguments_as_objects, with_prompt,
};
pub use translation::{USUAL_MAX_TOKENS, translate};
pub use weight::{fits_in_memory, line_fits_in_memory, reply_fits_in_memory};

/// The largest request or reply that is recorded, before or after decompression.
pub const MAX_BODY_BYTES: usize = 64 << 20;
