//! Our own calls to models. They never pass through the proxy, so they are not recorded as traffic.

mod adapters;
mod budget;
mod courtesy;
mod http;
mod protocol;
mod roles;
mod schema;
mod server;
mod servers;

pub use adapters::ModelCard;
pub use budget::Allowance;
pub use courtesy::Courtesy;
pub use http::{LlmError, api_key, client};
pub use roles::{Caller, Models, Prompt, Refusal};
pub use server::ModelServer;
pub use servers::{Drawn, ModelServers, chat_request};
