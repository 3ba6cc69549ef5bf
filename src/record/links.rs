//! The latest calls' links, in memory, by key.

use std::collections::{BTreeSet, VecDeque};

use foldhash::HashMap;

use super::key_index::KeyIndex;
use crate::model::Link;
use crate::store::{Archive, Result};

/// How far back a call can be continued without a label.
const MAX_LINKS: usize = 50_000;
/// How many look-alikes are compared.
const MAX_CANDIDATES: usize = 64;

/// Where an episode stands, by its newest link.
struct Front {
    number: u64,
    depth: u32,
    request: u64,
}

#[derive(Default)]
pub struct Links {
    by_order: VecDeque<Link>,
    /// Links are numbered as they come, so that one is found with no search. This is the oldest one's number.
    first_number: u64,
    /// Once its episode has moved past a link, the key is inverted, so
    /// that thousands of finished look-alikes do not hide the few that wait.
    by_key: KeyIndex,
    fronts: HashMap<u128, Front>,
}

impl Links {
    pub fn load(archive: &Archive) -> Result<Self> {
        let mut stored = archive.latest::<Link>(MAX_LINKS)?;
        stored.sort_unstable_by_key(|link| link.order);
        stored.drain(..stored.len().saturating_sub(MAX_LINKS));
        let mut links = Self { by_order: VecDeque::with_capacity(MAX_LINKS + 1), ..Self::default() };
        stored.into_iter().for_each(|link| links.add(link));
        Ok(links)
    }

    pub fn next_order(&self) -> i64 {
        let last = self.by_order.back().map_or(0, |link| link.order);
        chrono::Utc::now().timestamp_micros().max(last + 1)
    }

    /// Links must come in their order.
    pub fn add(&mut self, link: Link) {
        if link.keys.is_empty() {
            return;
        }
        let number = self.first_number + self.by_order.len() as u64;
        link.keys.iter().for_each(|key| self.by_key.insert(*key, number));
        self.fronts.insert(link.episode, Front { number, depth: link.depth, request: link.request });
        self.by_order.push_back(link);
        if self.by_order.len() > MAX_LINKS
            && let Some(Link { episode, keys, .. }) = self.by_order.pop_front()
        {
            let oldest = self.first_number;
            self.first_number += 1;
            for key in keys {
                let _ = self.by_key.remove(key, oldest) || self.by_key.remove(!key, oldest);
            }
            if self.fronts.get(&episode).is_some_and(|front| front.number == oldest) {
                self.fronts.remove(&episode);
            }
        }
    }

    /// The links under `key` that no call has gone on from, newest first.
    pub fn waiting(&mut self, key: u64) -> impl Iterator<Item = &Link> {
        let mut waiting = Vec::new();
        let mut passed = Vec::new();
        for (number, link) in self.numbered_under(key) {
            if self.depth(link.episode) == link.depth { &mut waiting } else { &mut passed }.push(number);
            if waiting.len() == MAX_CANDIDATES {
                break;
            }
        }
        for number in passed {
            self.by_key.remove(key, number);
            self.by_key.insert(!key, number);
        }
        waiting.into_iter().filter_map(|number| self.get(number))
    }

    /// The links that `waiting` last found to have been gone on from, newest first.
    pub fn passed(&self, key: u64) -> impl Iterator<Item = &Link> {
        self.under(!key).take(MAX_CANDIDATES)
    }

    /// The newest link under `key`, whether or not it has been gone on from.
    pub fn any(&self, key: u64) -> Option<&Link> {
        self.under(key).next().into_iter().chain(self.under(!key).next()).max_by_key(|link| link.order)
    }

    pub fn episodes_under(&self, key: u64) -> BTreeSet<u128> {
        self.under(key).chain(self.under(!key)).map(|link| link.episode).collect()
    }

    pub fn newest_of(&self, episode: u128) -> Option<&Link> {
        self.get(self.fronts.get(&episode)?.number)
    }

    /// `link` is now the only one of another episode, and its old episode waits at `fork` again.
    pub fn move_out(&mut self, link: Link, fork: &Link) {
        let (Some(moved), Some(forked)) = (self.number_of(&link), self.number_of(fork)) else { return };
        for (number, link) in [(moved, &link), (forked, fork)] {
            self.fronts.insert(link.episode, Front { number, depth: link.depth, request: link.request });
        }
        for key in &fork.keys {
            if self.by_key.remove(!key, forked) {
                self.by_key.insert(*key, forked);
            }
        }
        self.by_order[(moved - self.first_number) as usize] = link;
    }

    /// Whether the episode's last step went on from `link` with this very request.
    pub fn is_repeated(&self, link: &Link, request: u64) -> bool {
        self.fronts
            .get(&link.episode)
            .is_some_and(|front| front.depth == link.depth + 1 && front.request == request)
    }

    pub fn depth(&self, episode: u128) -> u32 {
        self.fronts.get(&episode).map_or(0, |front| front.depth)
    }

    fn get(&self, number: u64) -> Option<&Link> {
        self.by_order.get(number.checked_sub(self.first_number)? as usize)
    }

    fn number_of(&self, link: &Link) -> Option<u64> {
        let place = self.by_order.binary_search_by_key(&link.order, |link| link.order).ok()?;
        Some(self.first_number + place as u64)
    }

    fn under(&self, key: u64) -> impl Iterator<Item = &Link> {
        self.numbered_under(key).map(|(_, link)| link)
    }

    /// Newest first.
    fn numbered_under(&self, key: u64) -> impl Iterator<Item = (u64, &Link)> {
        self.by_key.newest_first(key).filter_map(|number| Some((number, self.get(number)?)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn memory_is_bounded_and_the_oldest_links_go_first() {
        let mut links = Links::default();
        for order in 0..MAX_LINKS as i64 + 10 {
            let episode = order as u128;
            let keys = [order as u64].into();

            links.add(Link {
                order,
                call: 0,
                episode,
                depth: 1,
                chain_start: None,
                starts: [].into(),
                asked: 0,
                request: 0,
                preamble: 0,
                prompt: 0,
                earlier_replies: [0; 3],
                keys,
            });
        }
        assert_eq!([links.by_order.len(), links.by_key.keys(), links.fronts.len()], [MAX_LINKS; 3]);
        assert_eq!([links.waiting(9).count(), links.waiting(10).count()], [0, 1]);
    }
}
