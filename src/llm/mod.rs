//! Our own calls to models. They never pass through the proxy, so they are not recorded as traffic.

mod adapters;
mod budget;
mod http;
mod kind;
mod llama_cpp;
mod ollama;
mod parallel;
mod protocol;
mod roles;
mod schema;
mod server;
mod servers;
mod throttle;
mod turns;

pub use adapters::{AdapterError, Delivery, ModelCard};
pub use budget::Allowance;
pub use http::{LlmError, api_key, client};
pub use parallel::Parallel;
pub use roles::{Caller, Models, Prompt, Refusal};
pub use server::ModelServer;
pub use servers::{Drawn, ModelServers, chat_request};
pub use throttle::Throttle;
