//! The numbers of the links under each key.

use std::collections::VecDeque;
use std::collections::hash_map::Entry;

use foldhash::HashMap;

/// Each key's numbers ascend. They come and go near the ends, which is where a deque is quick.
#[derive(Default)]
pub(super) struct KeyIndex(HashMap<u64, VecDeque<u64>>);

impl KeyIndex {
    pub fn insert(&mut self, key: u64, number: u64) {
        // Most keys are of one link.
        let numbers = self.0.entry(key).or_insert_with(|| VecDeque::with_capacity(1));
        if numbers.back().is_none_or(|last| *last < number) {
            numbers.push_back(number);
        } else if let Err(place) = numbers.binary_search(&number) {
            numbers.insert(place, number);
        }
    }

    /// Whether it was there.
    pub fn remove(&mut self, key: u64, number: u64) -> bool {
        let Entry::Occupied(mut entry) = self.0.entry(key) else { return false };
        let numbers = entry.get_mut();
        let is_oldest = numbers.front() == Some(&number);
        let Ok(place) = (if is_oldest { Ok(0) } else { numbers.binary_search(&number) }) else {
            return false;
        };
        numbers.remove(place);
        if numbers.is_empty() {
            entry.remove();
        }
        true
    }

    pub fn newest_first(&self, key: u64) -> impl Iterator<Item = u64> {
        self.0.get(&key).into_iter().flatten().rev().copied()
    }

    #[cfg(test)]
    pub fn keys(&self) -> usize {
        self.0.len()
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn it_holds_what_a_sorted_set_of_pairs_would() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut index = KeyIndex::default();
        let mut pairs = BTreeSet::new();
        for _ in 0..5000 {
            let key = random.u64(..20);
            let number = random.u64(..6);
            if random.bool() {
                index.insert(key, number);
                pairs.insert((key, number));
            } else {
                assert_eq!(index.remove(key, number), pairs.remove(&(key, number)));
            }
            assert!(index.newest_first(key).eq(pairs.range((key, 0)..(key + 1, 0)).rev().map(|pair| pair.1)));
            assert_eq!(index.keys(), BTreeSet::from_iter(pairs.iter().map(|pair| pair.0)).len());
        }
    }
}
