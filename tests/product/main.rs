//! Tests of the built binary, as its users run it. One crate, so that it is linked once.

mod commands;
mod layout;
mod plugins;
mod proxy;
mod support;
mod training_api;
mod whole_loop;
