//! Fits each agent's weights to the labels of its training side.

use std::collections::BTreeMap;

use super::labels::{FEWEST_LABELS, FEWEST_OF_EACH, labelled};
use crate::model::{Basis, Fit, Mined};
use crate::stats::{self, Example};
use crate::store::{self, Reader, Record, Store};

const READER: Reader = Reader { name: "weights", tables: &[Mined::TABLE] };

/// Fits them again if any episode has changed. Gives how many fits are in use.
pub(super) fn refit(store: &Store, max_share: f64) -> store::Result<usize> {
    let backlog = store.backlog(&READER, &max_share)?;
    if !backlog.is_empty() {
        let mut by_agent: BTreeMap<String, Vec<Mined>> = BTreeMap::new();
        for mined in labelled(store, max_share, |mined| mined)? {
            by_agent.entry(mined.agent.clone()).or_default().push(mined);
        }
        let fits: Vec<_> =
            by_agent.into_iter().filter_map(|(agent, labelled)| fit(agent, &labelled)).collect();
        store.remove_if(|old: &Fit| Ok(fits.iter().all(|fit| fit.agent != old.agent)))?;
        fits.iter().try_for_each(|fit| store.put(fit))?;
        backlog.finish_all()?;
    }
    Ok(store.fits()?.values().filter(|fit| fit.kept).count())
}

fn fit(agent: String, labelled: &[Mined]) -> Option<Fit> {
    let mut kinds = BTreeMap::new();
    let mut groups = BTreeMap::new();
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
    let mut evidence = BTreeMap::<usize, f64>::new();
    let mut fixed = 0.0;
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
