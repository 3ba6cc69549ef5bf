//! `outrigger plugin`, and `outrigger replay`.

mod build;
mod command;
mod component;
mod new;
mod project;
mod replay;
mod test;

pub use command::{Command, run};
pub use replay::{Replay, replay};
