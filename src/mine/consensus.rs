//! What the judges agree on.

use std::collections::BTreeMap;

use crate::config::Config;
use crate::model::{Basis, Finding, Judged, Score, digest};
use crate::plugin::JudgeModel;

const WRONG_STEP: f64 = 2.5;
const REFUSED_BY_RULE: f64 = -1.5;
/// Too light to settle a turn, since none was agreed on.
const SOMEWHERE: f64 = 0.9;

/// By judge, the `setup` that a current opinion has.
pub(super) type Setups = BTreeMap<String, String>;

pub(super) fn opinion_setups(config: &Config, agent: &str, panel: &[JudgeModel]) -> Setups {
    let rules = config.rules_of(agent);
    panel.iter().map(|judge| (judge.name.clone(), digest(&(&judge.setup, &rules)))).collect()
}

/// The current opinions in which a judge did not abstain.
pub(super) fn answers<'a>(judged: &'a Judged, setups: &Setups) -> BTreeMap<&'a str, &'a Score> {
    let opinions =
        judged.opinions.iter().filter(|(judge, opinion)| setups.get(*judge) == Some(&opinion.setup));
    opinions
        .filter(|(_, it)| it.score.value.is_some())
        .map(|(judge, it)| (judge.as_str(), &it.score))
        .collect()
}

/// The panel's finding, and why a person should look. Over half must answer, and none may dissent.
pub(super) fn consensus(judged: &Judged, setups: &Setups) -> (Option<Finding>, Option<String>) {
    let answers = answers(judged, setups);
    let said = || {
        let said = answers.iter().map(|(judge, score)| match (score.passed(), score.turn) {
            (Some(true), _) => format!("{judge} finds no wrong step"),
            (_, Some(turn)) => format!("{judge} blames turn {turn}"),
            (_, None) => format!("{judge} finds it wrong"),
        });
        format!("the judges disagree: {}", said.collect::<Vec<_>>().join(", "))
    };
    let Some(first) = answers.values().min_by_key(|score| score.turn.unwrap_or(u32::MAX)) else {
        return (None, None);
    };
    if answers.values().any(|score| score.passed() != first.passed()) {
        return (None, Some(said()));
    }
    let Some(plugin) = first.plugin.clone().filter(|_| 2 * answers.len() > setups.len()) else {
        return (None, None);
    };
    let failed = first.passed() == Some(false);
    let is_one_turn = answers.values().all(|score| score.turn == first.turn);
    let is_placed = is_one_turn && first.turn.is_some();
    let by_rule = is_placed && answers.values().all(|score| score.by_rule);
    let (kind, weight) = match (failed, is_placed) {
        (true, true) => ("wrong-step", WRONG_STEP),
        (true, false) => ("judged-failed", SOMEWHERE),
        (false, _) if by_rule => ("right-refusal", REFUSED_BY_RULE),
        (false, _) => ("judged-good", -SOMEWHERE),
    };
    let finding = Finding {
        turn: first.turn.unwrap_or(judged.last_reply),
        kind: kind.into(),
        weight,
        quote: first.quote.clone(),
        basis: if by_rule { Basis::Rule } else { Basis::Judge },
        advice: failed.then(|| first.reason.clone()),
        overruled: None,
        plugin,
    };
    (Some(finding), (failed && !is_one_turn).then(said))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{CallId, Criterion, EpisodeId, Id, Opinion, PluginRef};

    /// Each judge gives a value and a turn. The result is the finding's kind and turn, and whether there is doubt.
    fn agreed(said: &[(Option<f64>, Option<u32>)]) -> (Option<(String, u32)>, bool) {
        let plugin = PluginRef { name: "judge".into(), hash: String::new() };
        let opinion = |(index, &(value, turn)): (usize, _)| {
            let score = Score {
                value,
                turn,
                ..Score::unknown(&Criterion::NoWrongStep, String::new(), Some(plugin.clone()))
            };
            (index.to_string(), Opinion { setup: "now".into(), score })
        };
        let opinions: BTreeMap<_, _> = said.iter().enumerate().map(opinion).collect();
        let setups = opinions.keys().map(|judge| (judge.clone(), "now".into())).collect();
        let judged = Judged {
            episode: EpisodeId::fresh(),
            last_call: CallId::fresh(),
            opinions,
            last_reply: 9,
            attempts: 1,
            draw: None,
        };
        assert!(consensus(&judged, &[("0".into(), "later".into())].into()).0.is_none());
        let (finding, doubt) = consensus(&judged, &setups);
        (finding.map(|finding| (finding.kind, finding.turn)), doubt.is_some())
    }

    #[test]
    fn only_what_all_who_answered_agree_on_is_kept() {
        let good = (Some(1.0), None);
        let silent = (None, None);
        let wrong = |turn| (Some(0.0), Some(turn));
        assert_eq!(agreed(&[wrong(3), wrong(3), silent]), (Some(("wrong-step".into(), 3)), false));
        assert_eq!(agreed(&[wrong(5), wrong(3)]), (Some(("judged-failed".into(), 3)), true));
        assert_eq!(agreed(&[good, good]), (Some(("judged-good".into(), 9)), false));
        assert_eq!(agreed(&[wrong(3), wrong(3), good]), (None, true));
        assert_eq!(agreed(&[wrong(3), silent]), (None, false));
    }
}
