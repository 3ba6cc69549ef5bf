//! From a checkpoint to live traffic, and back: loading, gathering the gates' evidence, shadow, canary and routing.

mod by_hand;
mod canary;
mod cause;
mod delivery;
mod gating;
mod lineage;
mod loader;
mod promotion;
mod replicas;
mod review;
mod routing;
mod shadow;
mod stages;
mod trace;
mod watch;

pub use by_hand::{Act, Order};
pub use delivery::{needed, reload, unload_retired};
pub use gating::{GateJob, GateReport, Gated, Verdicts, unreleased};
pub use lineage::{Lineage, Origin, origin_of};
pub use loader::{check_base, short_name};
pub use promotion::{Consequence, ReleaseHold};
pub use review::{Promotion, Prospect, SideBySide, Topic, promotion, side_by_side};
pub use routing::LiveRouting;
pub use stages::Releases;
pub use watch::sweep_trials;
