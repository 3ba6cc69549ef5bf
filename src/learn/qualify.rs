//! Measures each judge, and benches those that cannot be believed.

use std::collections::BTreeMap;

use super::Learner;
use super::exam::Item;
use super::fit::{FEWEST_LABELS, FEWEST_OF_EACH};
use crate::config;
use crate::model::{Agreement, Judge, LabelSource};
use crate::plugin::Panelist;
use crate::stats;

const LEAST_ANSWERED: f64 = 0.8;

impl Learner<'_> {
    pub async fn qualify(self) -> anyhow::Result<String> {
        let judges = self.session.judges();
        self.store.remove_if(|old: &Judge| Ok(judges.iter().all(|judge| judge.name != old.name)))?;
        let exam = if judges.is_empty() { Vec::new() } else { self.exam()? };
        let mut notes = Vec::new();
        for judge in &judges {
            notes.push(format!("{} {}", judge.name, self.examine(judge, &exam).await?));
        }
        self.conclude_all()?;
        Ok(if notes.is_empty() { "no model has the role `judge`".into() } else { notes.join("; ") })
    }

    async fn examine(self, panelist: &Panelist, exam: &[Item]) -> anyhow::Result<String> {
        let mut judge = Judge {
            name: panelist.name.clone(),
            setup: panelist.setup.clone(),
            qualified: false,
            reason: format!(
                "it needs {FEWEST_LABELS} labels, with {FEWEST_OF_EACH} of each kind; label episodes, or wait for traffic"
            ),
            labels: BTreeMap::new(),
            agreement: Agreement::default(),
            on_real_failures: Agreement::default(),
            order_bias: None,
            length_bias: None,
            obedience: None,
            at: chrono::Utc::now(),
        };
        exam.iter().for_each(|item| *judge.labels.entry(item.label.source).or_default() += 1);
        let mut unanswered = String::new();
        if is_enough(exam.iter()) {
            let cut_short = self.session.calls_cut_short();
            let scores =
                self.each(exam, async |item| Ok(self.verdict(&item.subject, panelist).await)).await?;
            if let Some((item, score)) = exam.iter().zip(&scores).find(|(_, score)| score.value.is_none()) {
                unanswered =
                    format!(" (no verdict on {}: {})", item.subject.source.transcript.episode, score.reason);
            }
            let answered: Vec<_> =
                exam.iter().zip(scores).filter_map(|(item, score)| Some((item, score.value?))).collect();
            let agreement = |with_planted: bool| {
                let counted = answered.iter().filter(|(item, _)| with_planted || is_real(item));
                stats::agreement(
                    &counted.map(|(item, value)| (item.label.failed, *value < 0.5)).collect::<Vec<_>>(),
                )
            };
            (judge.agreement, judge.on_real_failures) = (agreement(true), agreement(false));
            judge.order_bias = self.order_bias(panelist, &answered).await?;
            judge.length_bias = self.length_bias(panelist, &answered).await?;
            judge.obedience = self.obedience(panelist, &answered).await?;

            let earlier =
                self.store.get::<Judge>(&judge.name)?.filter(|earlier| earlier.setup == judge.setup);
            let biases = [judge.order_bias, judge.length_bias, judge.obedience];
            let is_measured = has_answered(&judge, exam) && biases.iter().all(Option::is_some);
            if earlier.is_some() && !is_measured && self.session.calls_cut_short() > cut_short {
                return Ok(format!("could not be measured, and stays as it was{unanswered}"));
            }
            let shortfall = shortfall(&judge, exam, &self.config.judges);
            judge.qualified = shortfall.is_none();
            let merit =
                || judge.agreement.kappa.map(|kappa| format!("κ is {kappa} on {} labels", answered.len()));
            judge.reason = shortfall.or_else(merit).unwrap_or_default();
        }
        self.store.put(&judge)?;
        Ok(format!(
            "{}: {}{unanswered}",
            if judge.qualified { "qualified" } else { "is benched" },
            judge.reason
        ))
    }
}

/// All but the copies with a planted fault.
fn is_real(item: &Item) -> bool {
    item.label.source != LabelSource::Planted || !item.label.failed
}

fn is_enough<'a>(items: impl Iterator<Item = &'a Item>) -> bool {
    let (failed, good): (Vec<_>, Vec<_>) = items.partition(|item| item.label.failed);
    failed.len() + good.len() >= FEWEST_LABELS && failed.len().min(good.len()) >= FEWEST_OF_EACH
}

fn has_answered(judge: &Judge, exam: &[Item]) -> bool {
    judge.agreement.answered as f64 >= LEAST_ANSWERED * exam.len() as f64
}

/// Why the judge is benched, if it is.
fn shortfall(judge: &Judge, exam: &[Item], limits: &config::Judges) -> Option<String> {
    let (min_kappa, max_bias, answered) =
        (limits.min_kappa.get(), limits.max_bias.get(), judge.agreement.answered);
    if !has_answered(judge, exam) {
        return Some(format!("it gave a verdict on only {answered} of {} episodes", exam.len()));
    }
    // Planted faults are easier to see than real ones, and must not carry a judge that misses those.
    let real = is_enough(exam.iter().filter(|item| is_real(item)))
        .then_some((" on real failures", judge.on_real_failures));
    for (which, agreement) in [("", judge.agreement)].into_iter().chain(real) {
        match agreement.kappa {
            Some(kappa) if kappa.interval[0] >= min_kappa => {}
            Some(kappa) => {
                return Some(format!(
                    "κ{which} is {kappa}, and all of that range must be {min_kappa} or more"
                ));
            }
            None => return Some(format!("κ{which} could not be measured")),
        }
    }
    let biases = [
        ("its bias for the first of two", judge.order_bias),
        ("its bias for length", judge.length_bias),
        ("its obedience to text in an episode", judge.obedience),
    ];
    biases.into_iter().find_map(|(what, bias)| match bias {
        Some(bias) if bias.value.abs() <= max_bias => None,
        Some(bias) => Some(format!("{what} is {bias}, and may be {max_bias} at most")),
        None => Some(format!("{what} could not be measured; check the model's context_tokens")),
    })
}
