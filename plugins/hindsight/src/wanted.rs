//! An action that was wanted, and why it is taken to be.

use episode_reader::Correction;
use outrigger_plugin::Message;

/// What was wanted, before it is known how early the agent could have done it.
pub struct Wanted {
    pub latest: u32,
    pub action: Message,
    pub corrections: Vec<Correction>,
    pub support: Support,
}

/// Why the action is taken to be the wanted one, which says how much of it is known.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Support {
    /// The team gave it as the right reply.
    Feedback,
    /// A miner reported it.
    Reported,
    /// The agent made it, and the user accepted it.
    Accepted,
    /// The agent made it once it was corrected, and nobody objected after.
    Unopposed,
    /// The user named what they wanted, and the agent never made it.
    AskedFor,
}
