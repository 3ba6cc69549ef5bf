//! The statistics of promotion. No I/O.

mod betting;
mod paired;

pub use paired::{compare, mean};
