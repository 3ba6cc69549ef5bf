//! How clearly a call is of one kind of request. One near example is often of another kind, and a model copies it.

use std::collections::HashMap;

use super::likeness::LikenessIndex;

pub(super) struct KindVote {
    /// Each text's kind, numbered from 0.
    kinds: Vec<usize>,
    /// Of each kind, the mean likeness of two of its texts.
    cohesions: Vec<f32>,
}

impl KindVote {
    /// `names` has the kind of each text of the `index`.
    pub fn new<'a>(index: &LikenessIndex, names: impl Iterator<Item = &'a str>) -> Self {
        let mut numbers = HashMap::new();
        let kinds = Vec::from_iter(names.map(|name| {
            let next = numbers.len();
            *numbers.entry(name).or_insert(next)
        }));
        let mut sizes = vec![0.0_f32; numbers.len()];
        kinds.iter().for_each(|kind| sizes[*kind] += 1.0);
        let sums = index.likeness_within(&kinds, sizes.len());
        let cohesions =
            sums.iter().zip(sizes).map(|(sum, size)| sum / (size * (size - 1.0)).max(1.0)).collect();
        Self { kinds, cohesions }
    }

    /// From -1 to 1: how much nearer a call is to the centre of the `nearest` text's kind than to any other's.
    /// A centre's length is reckoned from its kind's cohesion, so that any texts can be left out.
    pub fn lead(&self, nearest: usize, likenesses: &[f32], is_allowed: impl Fn(usize) -> bool) -> f32 {
        let mut votes = vec![(0.0_f32, 0.0_f32); self.cohesions.len()];
        for (index, kind) in self.kinds.iter().enumerate().filter(|(index, _)| is_allowed(*index)) {
            let (sum, size) = &mut votes[*kind];
            *sum += likenesses[index];
            *size += 1.0;
        }
        let to_centre = |kind: usize| {
            let (sum, size) = votes[kind];
            sum / (size + size * (size - 1.0) * self.cohesions[kind]).max(1.0).sqrt()
        };
        let own = to_centre(self.kinds[nearest]);
        let others = (0..votes.len()).filter(|kind| *kind != self.kinds[nearest]);
        let rival = others.map(to_centre).fold(0.0, f32::max);
        (own - rival) / own.max(rival).max(f32::EPSILON)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const TEXTS: [(&str, &str); 5] = [
        ("lost", "lost parcel today"),
        ("late", "late parcel"),
        ("late", "late today"),
        ("late", "very late"),
        ("bill", "wrong amount"),
    ];

    fn lead(call: &str, nearest: usize, is_allowed: fn(usize) -> bool) -> f32 {
        let index = LikenessIndex::new(TEXTS.iter().map(|it| it.1));
        KindVote::new(&index, TEXTS.iter().map(|it| it.0)).lead(nearest, &index.likenesses(call), is_allowed)
    }

    #[test]
    fn a_kind_as_a_whole_outweighs_one_text_of_another() {
        assert_eq!(lead("wrong amount", 4, |_| true), 1.0);
        assert!(lead("very late parcel today", 0, |_| true) < 0.0);
        assert_eq!(lead("very late parcel today", 0, |index| index == 0), 1.0);
    }

    #[test]
    fn copies_of_a_text_give_its_kind_no_more_weight() {
        let texts = ["late parcel", "late parcel", "late parcel", "late parcel"];
        let index = LikenessIndex::new(texts.into_iter());
        let vote = KindVote::new(&index, ["one", "many", "many", "many"].into_iter());
        assert!(vote.lead(0, &index.likenesses("late"), |_| true).abs() < 1e-4);
    }
}
