//! The parts of the sidecar's model that its parsers use.

#[path = "../../src/model/api.rs"]
mod api;
#[path = "../../src/model/asked.rs"]
mod asked;
#[path = "../../src/model/example.rs"]
mod example;
#[path = "../../src/model/message.rs"]
mod message;
#[path = "../../src/model/playbook.rs"]
mod playbook;
#[path = "../../src/model/prompt.rs"]
mod prompt;

pub use api::*;
pub use asked::*;
pub use example::*;
pub use message::*;
pub use playbook::*;
pub use prompt::*;

/// No parser reads one.
pub type TaskId = String;
