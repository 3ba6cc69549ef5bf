//! `outrigger learn`: once through the loop, from episodes to a verdict.

mod agenda;
mod command;
mod cycle;
mod display;
mod spending;
mod worker;

pub use command::{Learn, run};
pub use cycle::Cycle;
pub use display::{Display, Stage};
pub use worker::Worker;
