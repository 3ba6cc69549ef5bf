//! How alike a text is to each of many: the cosine of their runs of letters, with rare runs counting most.

use std::collections::HashMap;

use super::words;

/// Runs of this length match a word's other forms, in any language.
const RUN_LETTERS: usize = 4;
/// Bounds one search. The commonest runs are left out past it, and those count least.
const MOST_MATCHES: usize = 150_000;

type Run = [char; RUN_LETTERS];

pub(super) struct LikenessIndex {
    /// The texts that have each run.
    holders: HashMap<Run, Vec<u32>>,
    /// Of each text's vector.
    lengths: Vec<f32>,
}

impl LikenessIndex {
    pub fn new<'a>(texts: impl ExactSizeIterator<Item = &'a str>) -> Self {
        let mut squares = vec![0.0; texts.len()];
        let mut holders = HashMap::<_, Vec<_>>::new();
        for (index, text) in (0..).zip(texts) {
            runs(text).into_iter().for_each(|run| holders.entry(run).or_default().push(index));
        }
        // Sums of floats depend on their order, and every sidecar must pick the same examples.
        let mut lists = Vec::from_iter(holders.values());
        lists.sort_by_key(|list| list.len());
        for list in lists {
            let square = squared_weight(list.len(), squares.len());
            list.iter().for_each(|index| squares[*index as usize] += square);
        }
        let lengths = squares.into_iter().map(|square: f32| square.sqrt().max(f32::EPSILON)).collect();
        Self { holders, lengths }
    }

    /// For each of `count` groups, the sum of the likenesses of each of its texts to each other. `groups` has each
    /// text's.
    pub fn likeness_within(&self, groups: &[usize], count: usize) -> Vec<f32> {
        let mut sums = vec![0.0; count];
        let mut earlier = vec![0.0; count];
        let mut lists = Vec::from_iter(self.holders.values());
        lists.sort();
        for list in lists {
            let square = squared_weight(list.len(), self.lengths.len());
            for index in list.iter().map(|index| *index as usize) {
                let (group, part) = (groups[index], self.lengths[index].recip());
                sums[group] += 2.0 * square * part * earlier[group];
                earlier[group] += part;
            }
            list.iter().for_each(|index| earlier[groups[*index as usize]] = 0.0);
        }
        sums
    }

    /// From 0 to 1, for each text in order.
    pub fn likenesses(&self, text: &str) -> Vec<f32> {
        let holders_of = |run| self.holders.get(run).map_or(&[][..], Vec::as_slice);
        let runs = runs(text);
        let mut lists = Vec::from_iter(runs.iter().map(holders_of));
        lists.sort_by_key(|list| list.len());
        let mut products = vec![0.0; self.lengths.len()];
        let mut own_square = 0.0;
        let mut matches = 0;
        for list in lists {
            let square = squared_weight(list.len(), self.lengths.len());
            own_square += square;
            matches += list.len();
            if matches <= MOST_MATCHES {
                list.iter().for_each(|index| products[*index as usize] += square);
            }
        }
        let own_length = f32::sqrt(own_square).max(f32::EPSILON);
        products.iter_mut().zip(&self.lengths).for_each(|(product, length)| *product /= own_length * length);
        products
    }
}

fn squared_weight(holders: usize, texts: usize) -> f32 {
    ((texts as f32 + 1.0) / (holders as f32 + 0.5)).ln().powi(2)
}

/// Each once. Numbers tell nothing of a request's kind.
fn runs(text: &str) -> Vec<Run> {
    let mut runs = Vec::new();
    let mut letters = Vec::new();
    for word in words(text).split_whitespace().filter(|word| !word.contains(char::is_numeric)) {
        letters.clear();
        letters.extend([' '].into_iter().chain(word.chars()).chain([' ']));
        letters.resize(letters.len().max(RUN_LETTERS), ' ');
        runs.extend(letters.array_windows::<RUN_LETTERS>());
    }
    runs.sort_unstable();
    runs.dedup();
    runs
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_text_is_most_like_itself_and_likeness_goes_both_ways() {
        let mut random = fastrand::Rng::with_seed(1);
        let vocabulary = ["card", "cards", "lost", "a", "Überweisung", "退", "款", "is", "pending", "fee"];
        for _ in 0..50 {
            let mut text =
                || Vec::from_iter((0..random.usize(1..6)).map(|_| vocabulary[random.usize(..10)])).join(" ");
            let texts = Vec::from_iter((0..12).map(|_| text()));
            let index = LikenessIndex::new(texts.iter().map(String::as_str));
            let all = Vec::from_iter(
                texts.iter().map(|text| index.likenesses(&format!("{}, 42!", text.to_uppercase()))),
            );
            for (row, likenesses) in all.iter().enumerate() {
                assert!((likenesses[row] - 1.0).abs() < 1e-4, "{texts:?}");
                for (column, likeness) in likenesses.iter().enumerate() {
                    assert!((0.0..1.0001).contains(likeness) && (likeness - all[column][row]).abs() < 1e-4);
                }
            }
        }
    }
}
