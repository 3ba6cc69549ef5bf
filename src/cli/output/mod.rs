//! What the commands print.

pub(super) mod detail;
pub(super) mod evidence;
pub(super) mod forecast;
pub(super) mod progress;
pub(super) mod show;
