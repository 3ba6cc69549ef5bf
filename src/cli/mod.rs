//! The command line. A command that needs the store is a client of the admin API.
//!
//! From the top down: `entry` and `dispatch` run what `arguments` parsed; `commands` do the work; and
//! `output`, `python`, `client`, `ids`, `options` and `signals` are what the commands share.

mod arguments;
mod choices;
mod client;
mod commands;
mod dispatch;
mod entry;
mod help;
mod ids;
mod options;
mod output;
mod python;
mod signals;

pub use entry::main;
