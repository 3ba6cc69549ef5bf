//! Write an outrigger plugin in Rust.
//!
//! Implement an export's `Guest` trait, such as [`mine::Guest`], for a type of yours, and name that
//! type to the export's macro: `outrigger_plugin::mine::export!(Miner);`. The host's imports are
//! [`log`], [`settings`], [`episodes`], [`llm`] and [`ambient`].

mod arguments;
mod exchange;
mod exports;
mod judgement;
mod message;
mod models;
mod speaker;
pub mod testing;

mod bindings {
    wit_bindgen::generate!({
        path: "wit",
        world: "host",
        generate_unused_types: true,
        additional_derives: [PartialEq],
    });
}

pub use arguments::{mentions, plain, same_value};
pub use bindings::outrigger::plugin::{ambient, episodes, llm, log, settings, types};
pub use exchange::Exchange;
pub use exports::*;
pub use models::{HostModels, Models, as_data, object_schema};
pub use types::*;

/// Why the host refused, in words for the operator.
pub fn explain(refusal: Refusal) -> String {
    match refusal {
        Refusal::NotGranted(why)
        | Refusal::OverBudget(why)
        | Refusal::BadRequest(why)
        | Refusal::Unavailable(why) => why,
    }
}
