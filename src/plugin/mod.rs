//! The plugin host. This is the only module that names wasmtime.

mod background;
mod built_in;
mod cases;
mod catalog;
mod cheats;
mod configured;
mod convert;
mod effects;
mod exports;
mod fault;
mod functions;
mod health;
mod host;
mod imports;
mod journal;
mod limits;
mod replay;
mod sandbox;
mod scoring;
mod services;
mod session;
mod tasks;
mod tool;
mod wasi;
mod worlds;

pub use background::{in_background, spawn_in_background};
pub use cases::{Bench, Inspection};
pub use catalog::{Listed, Plugins, read_component};
pub use cheats::{Attempt, Brief};
pub use configured::Plugin;
pub use convert::{EpisodeInput, MinedTranscript};
pub use effects::{read_only_hint, tools_of_task};
pub use journal::Logged;
pub use replay::Replayed;
pub use sandbox::COMPONENT_LIMIT_BYTES;
pub use scoring::{JudgeModel, Subject};
pub use session::Session;
pub use tasks::{Material, TaskDraft};
pub use tool::{tool_name, tool_names};
pub use worlds::{Mismatch, Scene, Simulated};

mod bindings {
    wasmtime::component::bindgen!({
        path: "wit/since_v0.1.0",
        world: "plugin",
        imports: { default: async },
        exports: { default: async },
        additional_derives: [serde::Serialize, serde::Deserialize],
    });
}

use bindings::outrigger::plugin::types as wit;
