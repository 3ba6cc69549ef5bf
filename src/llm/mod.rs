//! Our own calls to models. They never pass through the proxy, so they are not recorded as traffic.

mod adapter_to_load;
mod adapters;
mod budget;
mod http;
mod kind;
mod llama_cpp;
mod mending;
mod model_card;
mod model_lock;
mod ollama;
mod own_model;
mod parallel;
mod protocol;
mod refusal;
mod roles;
mod schema;
mod server;
mod servers;
mod throttle;

pub use adapter_to_load::{AdapterError, AdapterToLoad};
pub use budget::Allowance;
pub use http::{LlmError, api_key, client};
pub use model_card::ModelCard;
pub use own_model::may_use_own_model;
pub use parallel::Parallel;
pub use protocol::Prompt;
pub use refusal::Refusal;
pub use roles::{Caller, Models};
pub use server::ModelServer;
pub use servers::{Completion, ModelServers, chat_request};
pub use throttle::Throttle;
