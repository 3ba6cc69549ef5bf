//! Each command's own flags, and its work.

pub(super) mod charts;
pub(super) mod data;
pub(super) mod demo;
pub(super) mod eval;
pub(super) mod gate;
pub(super) mod import;
pub(super) mod inbox;
pub(super) mod jobs;
pub(super) mod learn;
pub(super) mod list;
pub(super) mod playbook;
pub(super) mod plugin;
pub(super) mod prime_rl;
pub(super) mod release;
pub(super) mod report;
pub(super) mod review;
pub(super) mod serve;
pub(super) mod setup;
pub(super) mod status;
