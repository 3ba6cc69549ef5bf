//! Fits each agent's weights to the labels of its training side.

use std::collections::BTreeMap;

use super::Learner;
use crate::model::{Basis, Fit, LabelSource, Mined};
use crate::stats::{self, Example};
use crate::store;

pub(super) const FEWEST_LABELS: usize = 20;
pub(super) const FEWEST_OF_EACH: usize = 5;
const MOST_LABELS: usize = 5000;

impl Learner<'_> {
    /// Gives how many fits are kept.
    pub(super) fn fit(self) -> store::Result<usize> {
        let mut by_agent: BTreeMap<String, Vec<Mined>> = BTreeMap::new();
        for mined in self.labelled(|mined| mined)? {
            by_agent.entry(mined.agent.clone()).or_default().push(mined);
        }
        let fits: Vec<_> =
            by_agent.into_iter().filter_map(|(agent, labelled)| fit(agent, &labelled)).collect();
        self.store.remove_if(|old: &Fit| Ok(fits.iter().all(|fit| fit.agent != old.agent)))?;
        fits.iter().try_for_each(|fit| self.store.put(fit))?;
        Ok(fits.iter().filter(|fit| fit.kept).count())
    }

    /// Those that people labelled, then those with feedback. Feedback often comes from users, so it is capped.
    pub(super) fn labelled(self, view: fn(Mined) -> Mined) -> store::Result<Vec<Mined>> {
        let (mut by_people, mut by_feedback) = (Vec::new(), Vec::new());
        for mined in self.training_side() {
            let Mined { episode, label, side, .. } = view(mined?);
            match label.map(|label| label.source) {
                Some(LabelSource::Person) => by_people.push(episode),
                Some(_) => by_feedback.push((side.split_key, episode)),
                None => {}
            }
        }
        by_people.extend(stats::capped(by_feedback, self.config.split.max_source_share.get(), MOST_LABELS));
        by_people.into_iter().take(MOST_LABELS).map(|episode| self.store.require(episode).map(view)).collect()
    }
}

fn fit(agent: String, labelled: &[Mined]) -> Option<Fit> {
    let (mut kinds, mut groups) = (BTreeMap::new(), BTreeMap::new());
    let examples: Vec<_> = labelled.iter().map(|mined| example(mined, &mut kinds, &mut groups)).collect();
    let failed = examples.iter().filter(|example| example.failed).count();
    if examples.len() < FEWEST_LABELS || failed.min(examples.len() - failed) < FEWEST_OF_EACH {
        return None;
    }
    let fitted = stats::fit_scales(&examples, kinds.len())?;
    Some(Fit {
        agent,
        labels: examples.len(),
        kept: fitted.is_better,
        unfitted_auroc: fitted.unfitted_auroc,
        fitted_auroc: fitted.fitted_auroc,
        bias: fitted.scales.bias,
        scales: kinds.into_iter().map(|(kind, index)| (kind.into(), fitted.scales.scales[index])).collect(),
    })
}

/// Numbers for names, in the order in which they are met.
type Numbering<'a> = BTreeMap<&'a str, usize>;

/// The episode as it would look with no label and no feedback, which would give the answer away.
fn example<'a>(mined: &'a Mined, kinds: &mut Numbering<'a>, groups: &mut Numbering<'a>) -> Example {
    let number = |names: &mut Numbering<'a>, name| {
        let next = names.len();
        *names.entry(name).or_insert(next)
    };
    let (mut evidence, mut fixed) = (BTreeMap::<usize, f64>::new(), 0.0);
    for finding in
        mined.all_findings().filter(|it| matches!(it.overruled, None | Some(Basis::Feedback | Basis::Label)))
    {
        if Fit::covers(finding) {
            *evidence.entry(number(kinds, &finding.kind)).or_default() += finding.weight;
        } else if finding.basis == Basis::Rule {
            fixed += finding.weight;
        }
    }
    Example {
        evidence: evidence.into_iter().collect(),
        fixed,
        failed: mined.label.is_some_and(|label| label.failed),
        group: number(groups, &mined.side.split_key),
    }
}
