//! Whether anybody spoke against what the agent did.

use miners::SETTLES;
use outrigger_plugin::{Basis, Exchange, Finding, MinedEpisode};

/// Whether somebody spoke against the exchange, so that the next one is another try at the same request.
pub fn is_opposed(source: &MinedEpisode, exchange: &Exchange) -> bool {
    let opposes = |found: &Finding| found.weight >= SETTLES && found.basis != Basis::Conduct;
    source.findings.iter().any(|found| opposes(found) && exchange.contains(found.turn))
}

/// A correction or a breach would have kept that label from it, unless a person overruled them.
pub fn is_labelled_good(source: &MinedEpisode) -> bool {
    source.failure_score <= 0.0
}
