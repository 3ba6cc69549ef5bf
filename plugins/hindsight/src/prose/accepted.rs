//! An answer in words that its user accepted.

use episode_reader::prose::Sources;
use miners::SETTLES;
use outrigger_plugin::{Basis, Exchange, Finding, MinedEpisode};

use super::lesson::kind_of;
use crate::opposition::is_opposed;

pub struct Accepted {
    /// The first answer to the episode's first request, and the one that was accepted. They may be the same.
    pub turn: u32,
    pub last: u32,
    pub kind: &'static str,
}

impl Accepted {
    pub fn of(source: &MinedEpisode) -> Option<Self> {
        let exchanges = source.episode.exchanges();
        let tries = exchanges.split_inclusive(|it| !is_opposed(source, it)).next()?;
        let in_words = |it: &Exchange| Some(it.replies.last()?.0).filter(|_| it.actions().next().is_none());
        let (turn, last) = (in_words(tries.first()?)?, in_words(tries.last()?)?);
        let accepts = |it: &Finding| it.turn == last && it.weight <= -SETTLES && it.basis == Basis::Reaction;
        let kind = kind_of(&Sources::of(&source.episode.messages[..turn as usize]));
        source.findings.iter().any(accepts).then_some(Self { turn, last, kind })
    }
}
