//! OpenAI's chat completions and server-sent events, from bytes to the model. No I/O.

mod encoding;
mod reply;
mod request;
mod sse;

pub use encoding::decode;
pub use reply::ChatReply;
pub use request::{ChatRequest, is_chat_path, reroute};

/// The largest request or reply that is recorded, before or after decompression.
pub const MAX_BODY_BYTES: usize = 64 << 20;
