//! From a checkpoint to live traffic, and back.

mod by_hand;
mod canary;
mod delivery;
mod gate;
mod lineage;
mod loader;
mod replicas;
mod routing;
mod shadow;
mod stages;
mod trace;
mod watch;

pub use by_hand::{Act, Order};
pub use delivery::{load, needed, reload, unload_retired};
pub use gate::{Gate, standing_verdict};
pub use lineage::{Lineage, Origin, origin_of};
pub use loader::{check_base, short_name};
pub use routing::LiveRouting;
pub use stages::Releases;
pub use watch::sweep_trials;
