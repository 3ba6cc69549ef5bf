//! Fits a multiplier to each kind of evidence and a weight to each term, and says by cross-validation whether that helps.

const FOLDS: usize = 5;
/// How hard each multiplier is pulled towards 1: a normal prior with a standard deviation of 1.
const PULL: f64 = 1.0;
const PULL_ON_BIAS: f64 = 0.1;
/// And each term's weight towards 0. An example's values for its terms have a length of 1.
const PULL_ON_TERMS: f64 = 0.25;
const MOST_SWEEPS: usize = 100;

pub struct Example {
    /// For each kind that it has, the kind's index and its summed log-odds.
    pub evidence: Vec<(usize, f64)>,
    /// The same, for each term.
    pub terms: Vec<(usize, f64)>,
    /// Log-odds that are not scaled.
    pub fixed: f64,
    pub failed: bool,
    /// Examples of one group stay in one fold. Groups are numbered from 0.
    pub group: usize,
}

pub struct Scales {
    pub bias: f64,
    pub scales: Vec<f64>,
    pub terms: Vec<f64>,
}

pub struct Fitted {
    pub scales: Scales,
    pub unfitted_auroc: f64,
    pub fitted_auroc: f64,
    pub log_loss: f64,
    /// Whether it both ranks and predicts better, on examples that it was not fitted to.
    pub is_better: bool,
}

/// Log-odds, and whether the example failed.
type Scored = Vec<(f64, bool)>;

/// None unless some fold has both a failed example and a good one.
pub fn fit_scales(examples: &[Example], kinds: usize, terms: usize) -> Option<Fitted> {
    let mut unfitted = Vec::new();
    let mut fitted = Vec::new();
    for fold in 0..FOLDS {
        let (tested, others): (Vec<_>, Vec<_>) = examples.iter().partition(|it| it.group % FOLDS == fold);
        let score = |scales: Scales| tested.iter().map(|it| (scales.log_odds(it), it.failed)).collect();
        unfitted.push(score(Scales::plain(kinds, 0)));
        fitted.push(score(Scales::fit(&others, kinds, terms)));
    }
    let unfitted_auroc = auroc(&unfitted)?;
    let fitted_auroc = auroc(&fitted)?;
    Some(Fitted {
        scales: Scales::fit(&examples.iter().collect::<Vec<_>>(), kinds, terms),
        unfitted_auroc,
        fitted_auroc,
        log_loss: log_loss(&fitted),
        is_better: fitted_auroc > unfitted_auroc && log_loss(&fitted) < log_loss(&unfitted),
    })
}

impl Scales {
    fn plain(kinds: usize, terms: usize) -> Self {
        Self { bias: 0.0, scales: vec![1.0; kinds], terms: vec![0.0; terms] }
    }

    fn log_odds(&self, example: &Example) -> f64 {
        let scaled = example.evidence.iter().map(|(kind, weight)| self.scales[*kind] * weight);
        let of_terms = example.terms.iter().filter_map(|(term, value)| Some(self.terms.get(*term)? * value));
        self.bias + example.fixed + scaled.chain(of_terms).sum::<f64>()
    }

    /// Coordinate descent. Each step is by the loss's greatest curvature, so none can overshoot.
    /// No multiplier goes below 0: evidence can be ignored, but a blame never becomes a credit.
    fn fit(examples: &[&Example], kinds: usize, terms: usize) -> Self {
        let mut fit = Self::plain(kinds, terms);
        let mut log_odds: Vec<_> = examples.iter().map(|example| fit.log_odds(example)).collect();
        let mut columns = vec![Vec::new(); kinds + terms];
        for (row, example) in examples.iter().enumerate() {
            example.evidence.iter().for_each(|(kind, weight)| columns[*kind].push((row, *weight)));
            for (term, value) in example.terms.iter().filter(|_| terms > 0) {
                columns[kinds + term].push((row, *value));
            }
        }
        let ones: Vec<_> = (0..examples.len()).map(|row| (row, 1.0)).collect();
        let mut step = |value: &mut f64, column: &[(usize, f64)], prior: f64, pull: f64, least: f64| {
            let error = |row: usize| 1.0 / (1.0 + (-log_odds[row]).exp()) - f64::from(examples[row].failed);
            let slope = pull * (*value - prior) + column.iter().map(|(row, x)| error(*row) * x).sum::<f64>();
            let curvature = pull + column.iter().map(|(_, x)| x * x / 4.0).sum::<f64>();
            let change = (*value - slope / curvature).max(least) - *value;
            column.iter().for_each(|(row, x)| log_odds[*row] += change * x);
            *value += change;
            change.abs()
        };
        for _ in 0..MOST_SWEEPS {
            let mut moved = step(&mut fit.bias, &ones, 0.0, PULL_ON_BIAS, f64::MIN);
            for (scale, column) in fit.scales.iter_mut().zip(&columns) {
                moved += step(scale, column, 1.0, PULL, 0.0);
            }
            for (weight, column) in fit.terms.iter_mut().zip(&columns[kinds..]) {
                moved += step(weight, column, 0.0, PULL_ON_TERMS, f64::MIN) / terms as f64;
            }
            if moved < 1e-4 {
                break;
            }
        }
        fit
    }
}

fn log_loss(folds: &[Scored]) -> f64 {
    let softplus = |x: f64| x.max(0.0) + (-x.abs()).exp().ln_1p();
    let loss = |&(log_odds, failed): &(f64, bool)| softplus(if failed { -log_odds } else { log_odds });
    folds.iter().flatten().map(loss).sum()
}

/// The chance that a failed example scores above a good one of its fold. A tie counts as half. Pairs
/// across folds would count against a fit, since a fold with more failures is scored by one with fewer.
fn auroc(folds: &[Scored]) -> Option<f64> {
    let mut half_wins = 0;
    let mut pairs = 0;
    for scored in folds {
        let mut good: Vec<_> = scored.iter().filter(|it| !it.1).map(|it| it.0).collect();
        good.sort_by(f64::total_cmp);
        let wins = |score| good.partition_point(|it| *it < score) + good.partition_point(|it| *it <= score);
        pairs += good.len() * (scored.len() - good.len());
        half_wins += scored.iter().filter(|it| it.1).map(|it| wins(it.0)).sum::<usize>();
    }
    (pairs > 0).then(|| half_wins as f64 / (2 * pairs) as f64)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn examples(random: &mut fastrand::Rng, count: usize, truth: &Scales) -> Vec<Example> {
        let example = |group| {
            let evidence = (0..truth.scales.len()).map(|kind| (kind, 4.0 * random.f64() - 2.0)).collect();
            let example = Example { evidence, terms: Vec::new(), fixed: 0.0, failed: false, group };
            Example { failed: random.f64() < 1.0 / (1.0 + (-truth.log_odds(&example)).exp()), ..example }
        };
        (0..count).map(example).collect()
    }

    #[test]
    fn true_scales_are_found_and_none_is_negative() {
        let truth = Scales { bias: -0.5, scales: vec![2.0, 0.5, 0.0, -0.2], terms: Vec::new() };
        let fitted = fit_scales(&examples(&mut fastrand::Rng::with_seed(1), 3000, &truth), 4, 0).unwrap();
        assert!(fitted.is_better && (fitted.scales.bias - truth.bias).abs() < 0.15);
        for (found, wanted) in fitted.scales.scales.iter().zip(truth.scales) {
            assert!(*found >= 0.0 && (found - wanted.max(0.0)).abs() < 0.2, "{found} for {wanted}");
        }
    }

    #[test]
    fn a_term_that_failures_have_gains_weight_and_chance_terms_do_not_make_a_fit() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut all = examples(&mut random, 200, &Scales::plain(0, 0));
        all.iter_mut().for_each(|it| it.terms = vec![(random.usize(1..40), 0.7)]);
        assert!(!fit_scales(&all, 0, 40).unwrap().is_better);
        all.iter_mut().filter(|it| it.failed).step_by(2).for_each(|it| it.terms.push((0, 0.7)));
        let fitted = fit_scales(&all, 0, 40).unwrap();
        assert!(fitted.is_better && fitted.scales.terms[0] > 2.0, "{}", fitted.scales.terms[0]);
    }

    #[test]
    fn a_fit_is_seldom_kept_where_the_weights_were_right() {
        let mut random = fastrand::Rng::with_seed(1);
        let kept = (0..40).filter(|_| {
            fit_scales(&examples(&mut random, 100, &Scales::plain(6, 0)), 6, 0).unwrap().is_better
        });
        assert!(kept.count() <= 4);
    }

    #[test]
    fn a_fit_with_no_evidence_ranks_at_chance_however_the_folds_fall() {
        let blank = examples(&mut fastrand::Rng::with_seed(1), 60, &Scales::plain(0, 0));
        assert_eq!(fit_scales(&blank, 0, 0).unwrap().fitted_auroc, 0.5);
    }

    #[test]
    fn auroc_equals_the_count_of_pairs() {
        let mut random = fastrand::Rng::with_seed(1);
        for size in 0..60 {
            let scored: Vec<_> = (0..size).map(|_| (f64::from(random.u8(..5)), random.bool())).collect();
            let side = |failed| scored.iter().filter(move |it| it.1 == failed).map(|it| it.0);
            let win = |bad: f64, good: f64| f64::from(bad > good) + f64::from(bad == good) / 2.0;
            let wins: Vec<_> =
                side(true).flat_map(|bad| side(false).map(move |good| win(bad, good))).collect();
            assert_eq!(auroc(&[scored]), crate::stats::mean(&wins));
        }
    }
}
