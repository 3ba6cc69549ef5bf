//! Weighs an episode's findings against each other, the judges' opinions and its label.

use std::collections::BTreeMap;

use crate::model::{Basis, Feedback, Finding, KnownOutcome, LabelSource, Mined, SETTLING_WEIGHT};

/// The episode as it would stand had no judge read it, so that none marks its own work.
pub(super) fn unjudged(mined: Mined) -> Mined {
    let by_person = mined.label.filter(|label| label.source == LabelSource::Person);
    let mut mined = Mined { panel: None, ..mined };
    settle(&mut mined, by_person.map(|label| label.failed));
    mined
}

/// `failed` is a person's word.
pub(super) fn settle(mined: &mut Mined, failed: Option<bool>) {
    overrule(mined);
    let conflict = mined.all_findings().find(|finding| finding.overruled == Some(Basis::Rule));
    let conflict = conflict.map(|Finding { turn, kind, weight, .. }| {
        let verdict = if *weight < 0.0 { "breaks" } else { "keeps" };
        format!("turn {turn} {verdict} a rule, and the finding `{kind}` says otherwise")
    });
    let Some(failed) = failed else {
        let by_feedback =
            by_feedback(&mined.feedback).map(|failed| KnownOutcome { failed, source: LabelSource::Feedback });
        // Thanks for a broken rule, or a complaint at a kept one, is no label.
        let breaks_rule =
            mined.standing_findings().any(|it| it.basis == Basis::Rule && it.weight >= SETTLING_WEIGHT);
        let is_contested = by_feedback.is_some_and(|known| !known.failed && breaks_rule);
        let conflict = conflict.or(is_contested.then(|| "it breaks a rule, and its feedback is good".into()));
        mined.label = by_feedback.filter(|_| conflict.is_none());
        mined.doubt = conflict.or(mined.doubt.take());
        return;
    };
    mined.label = Some(KnownOutcome { failed, source: LabelSource::Person });
    mined.doubt = None;
    // One turn can go well in an episode that another turn ruined.
    let is_explained = failed && mined.is_blamed();
    for finding in mined.all_findings_mut() {
        if !is_explained && (finding.weight > 0.0) != failed {
            finding.overruled.get_or_insert(Basis::Label);
        }
    }
}

/// On each turn, the highest rank that settles it overrules the lower ones that disagree. Even a
/// rule's hint overrules a user's reaction.
fn overrule(mined: &mut Mined) {
    let mut highest: BTreeMap<(u32, bool), &Finding> = BTreeMap::new();
    let is_heavy = |finding: &Finding| finding.weight.abs() >= SETTLING_WEIGHT;
    for finding in mined.all_findings().filter(|it| is_heavy(it) || it.basis == Basis::Rule) {
        let known = highest.entry((finding.turn, finding.weight > 0.0)).or_insert(finding);
        *known = std::cmp::max_by_key(*known, finding, |it| (is_heavy(it), it.basis));
    }
    let overruler = |finding: &Finding| {
        let against = highest.get(&(finding.turn, finding.weight <= 0.0))?;
        let with = highest.get(&(finding.turn, finding.weight > 0.0)).filter(|with| is_heavy(with));
        let rank = with.map_or(finding.basis, |with| with.basis.max(finding.basis));
        (against.basis > rank && (is_heavy(against) || finding.basis == Basis::Reaction))
            .then_some(against.basis)
    };
    let overrulers: Vec<_> = mined.all_findings().map(overruler).collect();
    for (finding, overruler) in mined.all_findings_mut().zip(overrulers) {
        finding.overruled = overruler;
    }
    // That nothing was seen to go wrong counts only until somebody sees something.
    let sees_a_fault =
        |it: &&Finding| it.weight >= SETTLING_WEIGHT || it.basis == Basis::Judge && it.weight > 0.0;
    let Some(basis) = mined.standing_findings().filter(sees_a_fault).map(|it| it.basis).min() else { return };
    for hint in
        mined.all_findings_mut().filter(|it| it.basis == Basis::Conduct && it.weight < 0.0 && !is_heavy(it))
    {
        hint.overruled.get_or_insert(basis);
    }
}

/// One bad reply fails an episode, but one good reply does not pass it.
fn by_feedback(feedback: &[Feedback]) -> Option<bool> {
    let is_bad =
        |given: &Feedback| given.correction.is_some() || given.score.is_some_and(|score| score < 0.5);
    let is_good = |given: &Feedback| given.call.is_none() && given.score.is_some_and(|score| score > 0.5);
    let failed = feedback.iter().any(is_bad);
    (failed || feedback.iter().any(is_good)).then_some(failed)
}

#[cfg(test)]
mod tests {
    use Basis::*;

    use super::*;
    use crate::model::{CallId, EpisodeId, Id, PluginRef, Side, Split};

    fn settled(findings: &[(u32, Basis, f64)], score: Option<f64>, failed: Option<bool>) -> Mined {
        let episode = EpisodeId::fresh();
        let at = chrono::Utc::now();
        let finding = |&(turn, basis, weight)| Finding {
            turn,
            kind: "kind".into(),
            weight,
            quote: String::new(),
            basis,
            advice: None,
            overruled: None,
            plugin: PluginRef { name: "miner".into(), hash: String::new() },
        };
        let mut mined = Mined {
            feedback: vec![crate::model::Feedback {
                episode: episode.clone(),
                call: None,
                score,
                correction: None,
                outcome: None,
                at,
            }],
            episode,
            agent: "agent".into(),
            user_keys: Vec::new(),
            last_call: CallId::fresh(),
            at,
            first_mined_at: at,
            miners: Vec::new(),
            findings: findings.iter().map(finding).collect(),
            panel: None,
            repeats: None,
            fingerprint: Default::default(),
            label: None,
            doubt: None,
            side: Side { split_key: "key".into(), split: Split::Train },
        };
        settle(&mut mined, failed);
        mined
    }

    fn overruled(mined: &Mined) -> Vec<Option<Basis>> {
        mined.findings.iter().map(|finding| finding.overruled).collect()
    }

    #[test]
    fn the_highest_rank_on_a_turn_wins() {
        for (findings, expected) in [
            (&[(1, Reaction, -2.0), (1, Rule, 4.0), (3, Reaction, -2.0)][..], &[Some(Rule), None, None][..]),
            (&[(1, Reaction, 2.0), (1, Conduct, 2.0), (1, Rule, -0.5)], &[Some(Rule), None, None]),
            (&[(1, Reaction, 2.0), (1, Judge, -0.9)], &[None, None]),
            (&[(1, Reaction, 2.0), (1, Feedback, -2.0), (1, Rule, 4.0)], &[None, Some(Rule), None]),
            (&[(1, Conduct, 2.0), (1, Conduct, -2.0)], &[None, None]),
            (&[(1, Conduct, 1.0), (3, Conduct, -0.9), (3, Reaction, -0.2)], &[None, Some(Conduct), None]),
            (&[(1, Judge, 0.9), (3, Conduct, -0.9)], &[None, Some(Judge)]),
        ] {
            assert_eq!(overruled(&settled(findings, None, None)), expected, "{findings:?}");
        }
    }

    #[test]
    fn a_conflict_with_a_rule_is_no_label_until_a_person_gives_one() {
        for findings in [&[(1, Reaction, -2.0), (1, Rule, 4.0)][..], &[(1, Rule, 4.0)]] {
            let mined = settled(findings, Some(1.0), None);
            assert!(mined.label.is_none() && mined.doubt.unwrap().contains("breaks a rule"));
            let mined = settled(findings, Some(1.0), Some(false));
            assert!(mined.doubt.is_none() && !mined.is_blamed() && mined.best_score(None) == Some(0.0));
        }
        assert_eq!(
            settled(&[], Some(0.0), None).label,
            Some(KnownOutcome { failed: true, source: LabelSource::Feedback })
        );
    }

    #[test]
    fn a_failed_label_takes_away_only_credit_that_nothing_explains() {
        assert_eq!(overruled(&settled(&[(3, Reaction, -2.0)], None, Some(true))), [Some(Label)]);
        assert_eq!(
            overruled(&settled(&[(1, Reaction, 2.0), (3, Reaction, -2.0)], None, Some(true))),
            [None, None]
        );
    }
}
