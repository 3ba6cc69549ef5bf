//! The data folder. This is the only module that names sled.
//!
//! Calls and episodes are in the [`Archive`]. All that is derived from them, and the rest, is in the state.
//! `tables` lists the state's tables, and says whose data each one holds.

mod archive;
mod backlog;
mod backup;
mod block_cache;
mod change_log;
mod chunks;
mod codec;
mod components;
mod conversations;
mod database;
mod erasing;
mod erasures;
mod error;
mod expiry;
mod folder;
mod id_parts;
mod index;
mod jams;
mod journal;
mod journal_frames;
mod layers;
mod loans;
mod migration;
mod queries;
mod record;
mod removal;
mod segment;
mod shipping;
mod span;
mod state;
mod tables;
mod task_heads;
#[cfg(test)]
mod tests;
mod transaction;
mod writing;

pub use archive::Archive;
pub use backlog::{Backlog, Reader};
pub use backup::{Backup, Restored};
pub use codec::Changes;
pub use erasures::MinedOwners;
pub use error::{Result, StoreError};
pub use expiry::Limits;
pub use folder::DataFolder;
pub use journal::JournalWriter;
pub use record::{Archived, Record, State};
pub use state::Store;
pub use tables::{Mixed, Owner, mixed_tables};
pub use task_heads::TaskHeads;
pub use transaction::Transaction;
