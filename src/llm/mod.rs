//! Our own calls to models. They never pass through the proxy, so they are not recorded as traffic.

mod adapters;
mod budget;
mod courtesy;
mod http;
mod kind;
mod llama_cpp;
mod ollama;
mod protocol;
mod roles;
mod schema;
mod server;
mod servers;
mod turns;

pub use adapters::{AdapterError, Delivery, ModelCard};
pub use budget::Allowance;
pub use courtesy::Courtesy;
pub use http::{LlmError, api_key, client};
pub use roles::{Caller, Models, Prompt, Refusal};
pub use server::ModelServer;
pub use servers::{Drawn, ModelServers, chat_request};
