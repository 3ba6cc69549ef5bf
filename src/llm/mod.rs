//! Our own calls to models. They never pass through the proxy, so they are not recorded as traffic.

mod adapters;
mod budget;
mod courtesy;
mod http;
mod protocol;
mod roles;
mod schema;
mod servers;

pub use budget::Allowance;
pub use courtesy::Courtesy;
pub use http::{api_key, client};
pub use roles::{Caller, Models, Prompt, Refusal};
pub use servers::{ModelServer, ModelServers};
