//! A map that forgets what has not been used for a while.

use foldhash::HashMap;

/// It holds at least the last `LEAST` keys that were used, and at most twice as many.
pub struct Recent<T, const LEAST: usize> {
    new: HashMap<u64, T>,
    old: HashMap<u64, T>,
}

impl<T, const LEAST: usize> Default for Recent<T, LEAST> {
    fn default() -> Self {
        Self { new: HashMap::default(), old: HashMap::default() }
    }
}

impl<T, const LEAST: usize> Recent<T, LEAST> {
    pub fn get(&mut self, key: u64) -> Option<T>
    where
        T: Clone,
    {
        let new = self.new.get(&key).cloned();
        new.or_else(|| self.old.remove(&key).inspect(|it| self.insert(key, it.clone())))
    }

    /// It does not count as a use.
    pub fn peek_mut(&mut self, key: u64) -> Option<&mut T> {
        self.new.get_mut(&key).or_else(|| self.old.get_mut(&key))
    }

    pub fn has(&self, key: u64) -> bool {
        self.new.contains_key(&key) || self.old.contains_key(&key)
    }

    pub fn insert(&mut self, key: u64, value: T) {
        self.make_room();
        self.new.insert(key, value);
    }

    pub fn get_or_insert_with(&mut self, key: u64, make: impl FnOnce() -> T) -> &mut T {
        self.make_room();
        self.new.entry(key).or_insert_with(|| self.old.remove(&key).unwrap_or_else(make))
    }

    fn make_room(&mut self) {
        if self.new.len() >= LEAST {
            self.old = std::mem::take(&mut self.new);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_in_use_stays_and_the_others_go() {
        let mut recent = Recent::<u64, 3>::default();
        for key in 0..20 {
            recent.insert(key, key);
            assert_eq!(recent.get(0), Some(0));
            assert!(recent.new.len() + recent.old.len() <= 6);
        }
        assert_eq!([1, 18, 19].map(|key| recent.has(key)), [false, true, true]);
    }
}
