//! Estimates with 95% intervals.

use crate::model::Estimate;

const Z: f64 = 1.96;

/// Wilson's interval. `hits` may be a sum of values from 0 to 1, for which it errs on the wide side.
pub fn share(hits: f64, total: f64) -> Option<Estimate> {
    (total > 0.0).then(|| {
        let value = hits / total;
        let pull = Z * Z / total;
        let centre = (value + pull / 2.0) / (1.0 + pull);
        let reach = Z * ((value * (1.0 - value) + pull / 4.0) / total).sqrt() / (1.0 + pull);
        Estimate { value, interval: [(centre - reach).clamp(0.0, value), (centre + reach).clamp(value, 1.0)] }
    })
}

/// Of draws that each stand for some number of cases. Those with no result may differ from the others,
/// so the interval allows for their going either way. None if they are most of the sample.
pub fn sampled_share(draws: &[(Option<bool>, f64)]) -> Option<Estimate> {
    let taking_unknown_as = |guess: Option<bool>| {
        let known = draws.iter().filter_map(|(hit, weight)| Some((hit.or(guess)?, *weight)));
        weighted_share(&known.collect::<Vec<_>>())
    };
    let [least, most] = [taking_unknown_as(Some(false))?, taking_unknown_as(Some(true))?];
    let value = taking_unknown_as(None).filter(|_| most.value - least.value <= 0.5)?.value;
    Some(Estimate { value, interval: [least.interval[0], most.interval[1]] })
}

/// Uneven weights widen the interval (Kish).
fn weighted_share(draws: &[(bool, f64)]) -> Option<Estimate> {
    let sum = |term: fn(&(bool, f64)) -> f64| draws.iter().map(term).sum::<f64>();
    let total = sum(|(_, weight)| *weight);
    let effective = total * total / sum(|(_, weight)| weight * weight);
    share(effective * (sum(|(hit, weight)| f64::from(*hit) * weight) / total), effective)
}

/// Of values from -1 to 1. Half a value is added at each end, so that equal values claim no certainty.
pub fn mean_difference(differences: &[f64]) -> Option<Estimate> {
    let value = super::mean(differences)?;
    let squares: f64 = differences.iter().map(|difference| (difference - value).powi(2)).sum();
    let reach = Z * (squares + 1.0).sqrt() / differences.len() as f64;
    Some(Estimate { value, interval: [(value - reach).max(-1.0), (value + reach).min(1.0)] })
}

/// The second values' sum over the first values'. The interval is Fieller's to first order. None with
/// fewer than two pairs, or with nothing to divide by.
pub fn ratio(pairs: &[[f64; 2]]) -> Option<Estimate> {
    let [below, above] = [0, 1].map(|side| pairs.iter().map(|pair| pair[side]).sum::<f64>());
    let value = above / below;
    let count = pairs.len() as f64;
    let squares: f64 = pairs.iter().map(|[first, second]| (second - value * first).powi(2)).sum();
    let reach = Z * (squares * count / (count - 1.0)).sqrt() / below;
    (below > 0.0 && count >= 2.0)
        .then(|| Estimate { value, interval: [(value - reach).max(0.0), value + reach] })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn coverage(truth: f64, mut estimate: impl FnMut(&mut fastrand::Rng) -> Option<Estimate>) -> f64 {
        let mut random = fastrand::Rng::with_seed(1);
        let intervals = (0..2000).map(|_| estimate(&mut random).unwrap().interval);
        intervals.filter(|[lower, upper]| (*lower..=*upper).contains(&truth)).count() as f64 / 2000.0
    }

    #[test]
    fn draws_with_no_result_widen_the_interval_and_too_many_leave_none() {
        let with_unknown =
            |count| sampled_share(&[vec![(Some(true), 2.0); 60], vec![(None, 2.0); count]].concat());
        let Estimate { value, interval } = with_unknown(40).unwrap();
        assert_eq!((value, interval), (1.0, [share(60.0, 100.0).unwrap().interval[0], 1.0]));
        assert_eq!([with_unknown(0), with_unknown(61)], [share(60.0, 60.0), None]);
    }

    #[test]
    fn a_share_has_the_textbook_interval_and_nothing_has_none() {
        let [lower, upper] = share(81.0, 263.0).unwrap().interval;
        assert!((lower - 0.2553).abs() < 1e-4 && (upper - 0.3662).abs() < 1e-4, "{lower} {upper}");
        assert_eq!([share(0.0, 0.0), weighted_share(&[]), mean_difference(&[])], [None; 3]);
    }

    #[test]
    fn intervals_hold_the_truth_about_95_times_in_100() {
        for truth in [0.05, 0.3, 0.5, 0.9] {
            let plain = coverage(truth, |random| {
                share((0..40).filter(|_| random.f64() < truth).count() as f64, 40.0)
            });
            let weighted = coverage(truth, |random| {
                weighted_share(
                    &(1..=40).map(|weight| (random.f64() < truth, f64::from(weight))).collect::<Vec<_>>(),
                )
            });
            let paired = coverage(truth - 0.3, |random| {
                let difference = |_| f64::from(random.f64() < truth) - f64::from(random.f64() < 0.3);
                mean_difference(&(0..20).map(difference).collect::<Vec<_>>())
            });
            let times = coverage(4.0 * truth, |random| {
                let pair = |size: f64| [size + random.f64(), 4.0 * truth * (size + random.f64())];
                ratio(&(1..=40).map(f64::from).map(pair).collect::<Vec<_>>())
            });
            for covered in [plain, weighted, paired, times] {
                assert!((0.92..0.99).contains(&covered), "{truth}: {plain} {weighted} {paired} {times}");
            }
        }
    }

    #[test]
    fn a_draw_counts_for_the_cases_that_it_stands_for() {
        assert!((weighted_share(&[(true, 9.0), (false, 1.0)]).unwrap().value - 0.9).abs() < 1e-12);
    }
}
