//! Many sidecars and one learner, which know each other only through a bucket. `docs/fleet.md` has its keys.

mod bucket;
mod chore;
mod courier;
mod deferred;
mod follow;
mod ingest;
mod learner;
mod node;
mod publish;
mod roster;
mod ship;

pub use bucket::Bucket;
pub use courier::deliver;
pub use deferred::queue;
pub use follow::Follower;
pub use learner::learn;
pub use node::Node;
pub use ship::Shipper;
