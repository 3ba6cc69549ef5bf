//! Fits each agent's weights to the labels of its training side.

use std::collections::{BTreeMap, BTreeSet};

use super::labels::{FEWEST_LABELS, FEWEST_OF_EACH, labelled};
use crate::model::{Basis, Fit, Mined, TermWeight, digest, term_values};
use crate::stats::{self, Example};
use crate::store::{self, Reader, Record, Store};

const READER: Reader = Reader { name: "weights", tables: &[Mined::TABLE] };
/// A rarer term would tell one user from the others, and nothing else.
const FEWEST_SOURCES: usize = 3;

/// Fits them again if any episode has changed. Gives how many fits are in use.
pub(super) fn refit(store: &Store, max_share: f64) -> store::Result<usize> {
    let backlog = store.backlog(&READER, &max_share)?;
    if !backlog.is_empty() {
        let mut by_agent: BTreeMap<String, Vec<Mined>> = BTreeMap::new();
        for mined in labelled(store, max_share, |mined| mined)? {
            by_agent.entry(mined.agent.clone()).or_default().push(mined);
        }
        let mut earlier = store.fits()?;
        let fit_if_changed = |(agent, labelled): (String, Vec<Mined>)| {
            let inputs = digest(&labelled);
            earlier.remove(&agent).filter(|it| it.inputs == inputs).or_else(|| fit(agent, &labelled, inputs))
        };
        let fits: Vec<_> = by_agent.into_iter().filter_map(fit_if_changed).collect();
        store.remove_if(|old: &Fit| Ok(fits.iter().all(|fit| fit.agent != old.agent)))?;
        fits.iter().try_for_each(|fit| store.put(fit))?;
        backlog.finish_all()?;
    }
    Ok(store.fits()?.values().filter(|fit| fit.kept).count())
}

fn fit(agent: String, labelled: &[Mined], inputs: String) -> Option<Fit> {
    let mut kinds = BTreeMap::new();
    let mut groups = BTreeMap::new();
    let rarities = rarities(labelled);
    let terms = Vec::from_iter(rarities.keys().copied());
    let with_terms = |mined: &Mined, example| {
        let values = term_values(&mined.fingerprint.terms, |term| rarities.get(&term).copied());
        let numbered = |(term, value)| Some((terms.binary_search(&term).ok()?, value));
        Example { terms: values.into_iter().filter_map(numbered).collect(), ..example }
    };
    let examples = labelled.iter().map(|mined| with_terms(mined, example(mined, &mut kinds, &mut groups)));
    let examples = Vec::from_iter(examples);
    let failed = examples.iter().filter(|example| example.failed).count();
    if examples.len() < FEWEST_LABELS || failed.min(examples.len() - failed) < FEWEST_OF_EACH {
        return None;
    }
    let both =
        [0, terms.len()].into_iter().filter_map(|count| stats::fit_scales(&examples, kinds.len(), count));
    let fitted = both.min_by(|a, b| b.is_better.cmp(&a.is_better).then(a.log_loss.total_cmp(&b.log_loss)))?;
    let weights = rarities.into_iter().zip(&fitted.scales.terms);
    Some(Fit {
        agent,
        labels: examples.len(),
        kept: fitted.is_better,
        unfitted_auroc: fitted.unfitted_auroc,
        fitted_auroc: fitted.fitted_auroc,
        bias: fitted.scales.bias,
        scales: kinds.into_iter().map(|(kind, index)| (kind.into(), fitted.scales.scales[index])).collect(),
        terms: weights
            .map(|((term, rarity), weight)| (term, TermWeight { rarity, weight: *weight }))
            .collect(),
        inputs,
    })
}

fn rarities(labelled: &[Mined]) -> BTreeMap<u16, f64> {
    let mut sources = BTreeMap::<u16, BTreeSet<_>>::new();
    for Mined { fingerprint, side, .. } in labelled {
        fingerprint
            .terms
            .iter()
            .for_each(|term| _ = sources.entry(*term).or_default().insert(&side.split_key));
    }
    sources.retain(|_, own| own.len() >= FEWEST_SOURCES);
    let all = BTreeSet::from_iter(labelled.iter().map(|it| &it.side.split_key)).len() as f64;
    sources.into_iter().map(|(term, own)| (term, ((all + 1.0) / own.len() as f64).ln())).collect()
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
        terms: Vec::new(),
        fixed,
        failed: mined.label.is_some_and(|label| label.failed),
        group: number(groups, &mined.side.split_key),
    }
}
