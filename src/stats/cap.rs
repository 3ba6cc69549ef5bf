//! Keeps one source from filling a sample. Each item comes with its source, the most wanted first.

use std::collections::BTreeMap;

/// Every source's first item, then every source's second, and so on.
pub fn in_turns<Source: Ord, T>(items: impl IntoIterator<Item = (Source, T)>) -> Vec<T> {
    rounds(items).into_iter().flatten().collect()
}

/// At most `most` items, in turns, of which no source has over `share`. Any source may have one.
pub fn capped<Source: Ord, T>(
    items: impl IntoIterator<Item = (Source, T)>,
    share: f64,
    most: usize,
) -> Vec<T> {
    let mut kept = Vec::new();
    for (taken, round) in rounds(items).into_iter().enumerate() {
        let size = (kept.len() + round.len()).min(most);
        if taken > 0 && (taken + 1) as f64 > share * size as f64 {
            break;
        }
        kept.extend(round);
    }
    kept.truncate(most);
    kept
}

fn rounds<Source: Ord, T>(items: impl IntoIterator<Item = (Source, T)>) -> Vec<Vec<T>> {
    let mut rounds = Vec::<Vec<T>>::new();
    let mut counts = BTreeMap::new();
    for (source, item) in items {
        let count = counts.entry(source).or_insert(0);
        match rounds.get_mut(*count) {
            Some(round) => round.push(item),
            None => rounds.push(vec![item]),
        }
        *count += 1;
    }
    rounds
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_source_passes_its_share_and_none_is_shut_out() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..300 {
            let sources = random.usize(1..40);
            let share = random.f64();
            let most = random.usize(1..200);
            let mut items = vec![0; random.usize(1..1000)];
            (1..sources).for_each(|source| items.extend(vec![source; random.usize(1..8)]));
            let kept = capped(items.iter().map(|source| (source, *source)), share, most);
            let counts: Vec<_> =
                (0..sources).map(|source| kept.iter().filter(|it| **it == source).count()).collect();
            assert!(counts.iter().all(|count| *count as f64 <= (share * kept.len() as f64).max(1.0)));
            assert_eq!(counts.iter().filter(|count| **count > 0).count(), sources.min(most));
            assert!(kept.len() <= most);
        }
    }

    #[test]
    fn even_sources_lose_nothing_and_keep_their_order() {
        assert_eq!(capped((0..100).map(|item| (item / 10, item)), 0.1, 100).len(), 100);
        assert_eq!(in_turns([('a', 1), ('a', 2), ('b', 3), ('a', 4)]), [1, 3, 2, 4]);
    }
}
