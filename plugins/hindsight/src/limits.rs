//! Keeps text within the host's limits.

/// The host's limit on a mode's key and name.
pub const KEY_BYTES: usize = 200;

/// Well within its limit on a hint.
pub const HINT_BYTES: usize = 8000;

pub fn clip(text: &str, bytes: usize) -> &str {
    &text[..text.floor_char_boundary(bytes)]
}
