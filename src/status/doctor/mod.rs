//! Tries each part that outrigger depends on.

mod adapters;
mod check;
mod parts;
mod serving;

pub use check::{Check, Health};
pub use parts::{Checkup, doctor};
pub use serving::{Serving, can_serve};
