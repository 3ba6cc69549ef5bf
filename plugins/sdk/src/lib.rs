//! Types and helpers that Rust plugins share.

mod arguments;
mod exchange;
#[doc(hidden)]
pub mod testing;

mod bindings {
    wit_bindgen::generate!({
        path: "../../wit/since_v0.1.0",
        world: "library",
        generate_unused_types: true,
        additional_derives: [PartialEq],
    });
}

pub use arguments::{plain, same_value};
pub use bindings::outrigger::plugin::types;
pub use exchange::Exchange;
pub use types::*;

/// Generates the bindings of a plugin whose inline WIT world exports some of the contract.
///
/// Implement each `exports::outrigger::plugin::*::Guest` for `$plugin`.
#[macro_export]
macro_rules! plugin {
    ($plugin:ident, $world:literal) => {
        wit_bindgen::generate!({
            path: "../../wit/since_v0.1.0",
            inline: $world,
            with: { "outrigger:plugin/types@0.1.0": outrigger_plugin::types },
            generate_all,
        });
        export!($plugin);
    };
}
