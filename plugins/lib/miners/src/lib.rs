//! Finds outcomes with no model, from what the agent did and how its user reacted.
//!
//! - [`findings()`] gives every signal in an episode.
//! - [`free_of()`] and [`same_changes()`] score the criteria `free-of` and `same-changes-as-reference`.
//! - [`SETTLES`], [`BAD_CALL_KINDS`] and [`doubts_the_call`] say what a finding means.
//!
//! The `signals` plugin exports these to the host. `hindsight` and `adversary` write criteria that it will
//! score, and use the same code so that they agree with it.

mod arguments;
mod claims;
mod corrected;
mod errors;
mod findings;
mod free_of;
mod kind;
mod known;
mod loops;
mod progress;
mod replies;
mod risk;
mod same_changes;
mod same_outcome;
mod schema;
mod sources;
mod support;
mod undoing;
mod user;

pub use findings::findings;
pub use free_of::free_of;
pub use kind::{BAD_CALL_KINDS, SETTLES, doubts_the_call};
pub use same_changes::same_changes;
pub use same_outcome::same_changes_as_first;

/// Unlike the standard library's copy of it, this one starts with the heap that `build.sh` sets aside.
#[cfg(target_family = "wasm")]
#[global_allocator]
static ALLOCATOR: dlmalloc::GlobalDlmalloc = dlmalloc::GlobalDlmalloc;

#[cfg(test)]
mod tests;
