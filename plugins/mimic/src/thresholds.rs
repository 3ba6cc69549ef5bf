//! How much evidence an answer needs.

/// How often a way of answering must have been right, to be used.
pub const RELIABLE: f64 = 0.8;
/// Fewer different calls than this cannot tell a rule from a coincidence.
pub const FEWEST_EXAMPLES: usize = 3;
