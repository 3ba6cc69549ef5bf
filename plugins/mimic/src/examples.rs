//! The example turns in an agent's prompt. No tool gave their results, so they are no evidence of anything.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::{DefaultHasher, Hash, Hasher};

use outrigger_plugin::{Episode, Message, Role};
use serde::{Deserialize, Serialize};

use crate::thresholds::FEWEST_EXAMPLES;

const MOST_MESSAGES: usize = 200;

/// The digests of the runs of examples that conversations start with.
#[derive(Serialize, Deserialize)]
pub struct Examples(BTreeSet<u64>);

/// The messages before one of the user's.
struct Start {
    digest: u64,
    length: usize,
    results: usize,
}

impl Examples {
    /// Examples recur, and the model did not write them. An imported log does not say who wrote what, so
    /// there they are calls with which half of the episodes start, before users go their own ways.
    pub fn of(episodes: &[Episode]) -> Self {
        let mut seen: BTreeMap<u64, Vec<(&Episode, Start)>> = BTreeMap::new();
        for episode in episodes {
            starts(&episode.messages).for_each(|it| seen.entry(it.digest).or_default().push((episode, it)));
        }
        seen.retain(|_, those| {
            let is_unwritten = |(episode, start): &&(&Episode, Start)| {
                episode.replies.first().is_some_and(|turn| *turn as usize > start.length)
            };
            let requests: BTreeSet<_> =
                those.iter().map(|(it, start)| &it.messages[start.length].text).collect();
            those.iter().filter(is_unwritten).count() > 1
                || those[0].1.results > 1
                    && requests.len() >= FEWEST_EXAMPLES
                    && 2 * those.len() >= episodes.len()
        });
        Self(seen.into_keys().collect())
    }

    /// Empties them where they stand, so that each turn keeps its number.
    pub fn blank(&self, messages: &mut [Message]) {
        let longest = starts(messages).filter(|start| self.0.contains(&start.digest)).last();
        let examples = messages[..longest.map_or(0, |start| start.length)].iter_mut();
        examples.filter(|it| it.role != Role::System).for_each(|it| *it = Message::new(Role::System, ""));
    }
}

/// Those with a tool's result. The system prompt and call ids may differ from one conversation to the next.
fn starts(messages: &[Message]) -> impl Iterator<Item = Start> {
    let (mut hasher, mut results) = (DefaultHasher::new(), 0);
    let spoken = messages.iter().enumerate().take(MOST_MESSAGES).filter(|(_, it)| it.role != Role::System);
    spoken.filter_map(move |(length, message)| {
        let start = Start { digest: hasher.finish(), length, results };
        message.text.hash(&mut hasher);
        message.tool_calls.iter().for_each(|call| call.name.hash(&mut hasher));
        results += usize::from(message.role == Role::Tool);
        (message.role == Role::User && results > 0).then_some(start)
    })
}
