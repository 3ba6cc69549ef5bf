//! Measures each judge, and benches those that cannot be believed.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::biases::BiasTests;
use super::examples::{JudgeExample, examples};
use crate::config::{self, Config};
use crate::llm::{Parallel, may_use_own_model};
use crate::mine::conclusions::Conclusions;
use crate::mine::labels::{FEWEST_LABELS, FEWEST_OF_EACH};
use crate::model::{Agreement, Criterion, Judge, Label, LabelSource, Mined, OWN_MODEL, OwnModel, Unscored};
use crate::plugin::{JudgeModel, Session};
use crate::stats;
use crate::store::{Reader, Record, Store};

const LEAST_ANSWERED: f64 = 0.8;
/// Of a failed episode and a good one.
const SCREENED_PAIRS: usize = 8;
/// A coin passes one time in ten, and a judge that is right four times in five fails about as seldom.
const LEAST_RIGHT_AT_FIRST: f64 = 0.68;

const READER: Reader = Reader { name: "qualify", tables: &[Mined::TABLE, Label::TABLE] };

/// One for each model with the role `judge`.
#[derive(Serialize, Deserialize)]
pub struct QualifyReport(pub Vec<MeasuredJudge>);

#[derive(Clone, Serialize, Deserialize)]
pub struct MeasuredJudge {
    pub name: String,
    /// None if a model was out of reach, so that it stays as it was.
    pub result: Option<Judge>,
    /// The first example that it gave no verdict on.
    pub unscored: Option<Unscored>,
}

#[derive(Clone, Copy)]
pub struct Qualifier<'a> {
    pub store: &'a Store,
    pub config: &'a Config,
    pub session: &'a Session<'a>,
    pub parallel: Parallel<'a>,
}

impl Qualifier<'_> {
    /// `own` is the agent's model, if that is to be tried.
    pub async fn run(self, own: Option<OwnModel>) -> anyhow::Result<QualifyReport> {
        let Self { store, session, .. } = self;
        let own = own.or(store.get(OWN_MODEL)?).filter(|_| may_use_own_model(self.config));
        let _trial = own.clone().map(|own| session.models().try_as_judge(own));
        let report = self.measure_all().await?;
        match own.filter(|_| session.qualified_judges().is_ok_and(|it| !it.is_empty())) {
            Some(own) => store.put(&own)?,
            None => store.remove::<OwnModel>(OWN_MODEL)?,
        }
        Ok(report)
    }

    async fn measure_all(self) -> anyhow::Result<QualifyReport> {
        let Self { store, config, session, .. } = self;
        let conclusions = Conclusions { store, config, session };
        let judges = session.judges();
        // The record of the agent's own model says why it is not used.
        let is_known = |name: &String| {
            judges.iter().any(|it| it.name == *name) || name == OWN_MODEL && may_use_own_model(config)
        };
        store.remove_if(|old: &Judge| Ok(!is_known(&old.name)))?;
        conclusions.update()?;
        let backlog = store.backlog(&READER, &(session.config_setup(), &judges, session.scorers_setup()))?;
        if let Some(report) = backlog.idle_report() {
            return Ok(report);
        }
        let examples = if judges.is_empty() { Vec::new() } else { examples(store, config)? };
        let mut measured = Vec::new();
        for judge in &judges {
            measured.push(self.measure(judge, &examples).await?);
        }
        conclusions.update()?;
        if session.failed_calls() == 0 {
            // A judge's reason may quote an episode, and a cursor holds no text.
            let idle = measured.iter().map(|it| MeasuredJudge { unscored: None, ..it.clone() });
            backlog.finish_with_report(&QualifyReport(idle.collect()))?;
        }
        Ok(QualifyReport(measured))
    }

    /// Why a model that nobody chose as a judge is not worth the whole exam, if a few examples show that.
    async fn screen(self, judge: &JudgeModel, examples: &[JudgeExample]) -> anyhow::Result<Option<String>> {
        let class = |failed| examples.iter().filter(move |it| it.label.failed == failed);
        let pairs = class(true).zip(class(false)).take(SCREENED_PAIRS);
        let asked = Vec::from_iter(pairs.flat_map(|(failed, good)| [failed, good]));
        // A server that is down, or a model that cannot give a verdict, would use up every retry of each.
        let first = self.session.score(&asked[0].subject, &Criterion::NoWrongStep, Some(judge)).await;
        if first.value.is_none() {
            return Ok(Some("it gave no verdict on the first episode".into()));
        }
        let is_right = async |example: &&JudgeExample| {
            let score = self.session.score(&example.subject, &Criterion::NoWrongStep, Some(judge)).await;
            Ok(score.passed() == Some(!example.label.failed))
        };
        let right = self.parallel.map(&asked, is_right).await?.into_iter().filter(|it| *it).count();
        let is_hopeless = (right as f64) < LEAST_RIGHT_AT_FIRST * asked.len() as f64;
        Ok(is_hopeless.then(|| format!("it was right on only {right} of the first {} episodes", asked.len())))
    }

    async fn measure(
        self,
        judge_model: &JudgeModel,
        examples: &[JudgeExample],
    ) -> anyhow::Result<MeasuredJudge> {
        let mut judge = Judge {
            name: judge_model.name.clone(),
            setup: judge_model.setup.clone(),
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
        examples.iter().for_each(|example| *judge.labels.entry(example.label.source).or_default() += 1);
        let mut unscored = None;
        let is_untried = may_use_own_model(self.config) && self.store.get::<OwnModel>(OWN_MODEL)?.is_none();
        let can_be_measured = is_enough(examples.iter());
        let screened =
            if can_be_measured && is_untried { self.screen(judge_model, examples).await? } else { None };
        if let Some(reason) = screened {
            judge.reason = reason;
        } else if can_be_measured {
            let cut_short = self.session.calls_cut_short();
            let scores = self
                .parallel
                .map(examples, async |example| {
                    Ok(self.session.score(&example.subject, &Criterion::NoWrongStep, Some(judge_model)).await)
                })
                .await?;
            if let Some((example, score)) =
                examples.iter().zip(&scores).find(|(_, score)| score.value.is_none())
            {
                let episode = example.subject.episode.transcript.episode.clone();
                unscored = Some(Unscored { episode, reason: score.reason.clone() });
            }
            let answered: Vec<_> = examples
                .iter()
                .zip(scores)
                .filter_map(|(example, score)| Some((example, score.value?)))
                .collect();
            let agreement = |with_planted: bool| {
                let counted = answered.iter().filter(|(example, _)| with_planted || is_real(example));
                stats::agreement(
                    &counted.map(|(example, value)| (example.label.failed, *value < 0.5)).collect::<Vec<_>>(),
                )
            };
            judge.agreement = agreement(true);
            judge.on_real_failures = agreement(false);
            let size = self.config.judges.labels.get().div_ceil(5);
            let tests = BiasTests { session: self.session, parallel: self.parallel, size };
            judge.order_bias = tests.order_bias(judge_model, &answered).await?;
            judge.length_bias = tests.length_bias(judge_model, &answered).await?;
            judge.obedience = tests.obedience(judge_model, &answered).await?;

            let earlier =
                self.store.get::<Judge>(&judge.name)?.filter(|earlier| earlier.setup == judge.setup);
            let biases = [judge.order_bias, judge.length_bias, judge.obedience];
            let is_measured = has_answered(&judge, examples) && biases.iter().all(Option::is_some);
            if earlier.is_some() && !is_measured && self.session.calls_cut_short() > cut_short {
                return Ok(MeasuredJudge { name: judge.name, result: None, unscored });
            }
            let shortfall = shortfall(&judge, examples, &self.config.judges);
            judge.qualified = shortfall.is_none();
            let merit =
                || judge.agreement.kappa.map(|kappa| format!("κ is {kappa} on {} labels", answered.len()));
            judge.reason = shortfall.or_else(merit).unwrap_or_default();
        }
        self.store.put(&judge)?;
        Ok(MeasuredJudge { name: judge.name.clone(), result: Some(judge), unscored })
    }
}

/// All but the copies with a planted fault.
fn is_real(example: &JudgeExample) -> bool {
    example.label.source != LabelSource::Planted || !example.label.failed
}

fn is_enough<'a>(items: impl Iterator<Item = &'a JudgeExample>) -> bool {
    let (failed, good): (Vec<_>, Vec<_>) = items.partition(|example| example.label.failed);
    failed.len() + good.len() >= FEWEST_LABELS && failed.len().min(good.len()) >= FEWEST_OF_EACH
}

fn has_answered(judge: &Judge, examples: &[JudgeExample]) -> bool {
    judge.agreement.answered as f64 >= LEAST_ANSWERED * examples.len() as f64
}

/// Why the judge is benched, if it is.
fn shortfall(judge: &Judge, examples: &[JudgeExample], limits: &config::Judges) -> Option<String> {
    let min_kappa = limits.min_kappa.get();
    let max_bias = limits.max_bias.get();
    let answered = judge.agreement.answered;
    if !has_answered(judge, examples) {
        return Some(format!("it gave a verdict on only {answered} of {} episodes", examples.len()));
    }
    // Planted faults are easier to see than real ones, and must not carry a judge that misses those.
    let real = is_enough(examples.iter().filter(|example| is_real(example)))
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
