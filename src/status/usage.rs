//! What the agents' own calls took over time, by who answered them.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::periods::{period_of, periods};
use crate::config::{Config, Prices};
use crate::model::*;
use crate::stats;
use crate::store::{Result, Store};

#[derive(Serialize, ToSchema)]
pub struct UsageReport {
    #[schema(value_type = String, format = DateTime)]
    counted_at: Time,
    agents: Vec<AgentUsage>,
}

#[derive(Clone, Serialize, ToSchema)]
struct AgentUsage {
    agent: String,
    period_seconds: i64,
    /// In the order of their first calls.
    answerers: Vec<AnswererUsage>,
}

/// The stored calls that one base model or one checkpoint answered.
#[derive(Clone, Serialize, ToSchema)]
struct AnswererUsage {
    /// Null for imported calls that name none.
    model: Option<String>,
    /// Null for the base model.
    checkpoint: Option<CheckpointId>,
    /// The table of the config whose prices give the costs.
    priced_by: Option<String>,
    total: CallFigures,
    /// One for each period in which it answered.
    periods: Vec<CallFigures>,
}

/// A figure is of the calls for which it is known, and null if there are none.
#[derive(Clone, Serialize, ToSchema)]
struct CallFigures {
    /// That of the middle call.
    #[schema(value_type = String, format = DateTime)]
    at: Time,
    calls: usize,
    errors: usize,
    /// Those for which the server gave both counts of tokens. Only they have a cost.
    calls_with_tokens: usize,
    mean_input_tokens: Option<f64>,
    mean_output_tokens: Option<f64>,
    mean_cost: Option<f64>,
    /// Of the calls that succeeded, from the request to the end of the reply.
    median_milliseconds: Option<u32>,
    p95_milliseconds: Option<u32>,
}

/// The fields of a call that are counted.
#[derive(Deserialize)]
struct CallHead {
    at: Time,
    setup: Asker,
    checkpoint: Option<CheckpointId>,
    outcome: Outcome,
    usage: Usage,
    milliseconds: Option<u32>,
}

#[derive(Deserialize)]
struct Asker {
    agent: String,
    model: Option<String>,
}

/// There is one for each call, so it holds no text.
struct Sample {
    at: Time,
    outcome: Outcome,
    tokens: Option<(u64, u64)>,
    milliseconds: Option<u32>,
}

type ByAnswerer = BTreeMap<(Option<String>, Option<CheckpointId>), Vec<Sample>>;

impl UsageReport {
    pub(super) fn count(store: &Store, config: &Config) -> Result<Self> {
        let counted_at = chrono::Utc::now();
        let mut by_agent = BTreeMap::<String, ByAnswerer>::new();
        for call in store.archive().parts_of_calls() {
            let CallHead { at, setup, checkpoint, outcome, usage, milliseconds } = call?;
            let sample =
                Sample { at, outcome, tokens: usage.input_tokens.zip(usage.output_tokens), milliseconds };
            by_agent
                .entry(setup.agent)
                .or_default()
                .entry((setup.model, checkpoint))
                .or_default()
                .push(sample);
        }
        let agents = by_agent.into_iter().map(|(agent, own)| AgentUsage::new(agent, own, config)).collect();
        Ok(Self { counted_at, agents })
    }

    /// Of one agent, or of all.
    pub fn of(&self, agent: Option<&str>) -> Self {
        let shown = self.agents.iter().filter(|it| agent.is_none_or(|agent| agent == it.agent));
        Self { counted_at: self.counted_at, agents: shown.cloned().collect() }
    }
}

impl AgentUsage {
    fn new(agent: String, by_answerer: ByAnswerer, config: &Config) -> Self {
        let mut groups = Vec::from_iter(by_answerer);
        groups.iter_mut().for_each(|(_, samples)| samples.sort_by_key(|it| it.at));
        groups.sort_by_key(|(_, samples)| samples[0].at);
        let times = groups.iter().flat_map(|(_, samples)| samples).map(|it| it.at);
        let (period, starts) =
            periods(times.clone().min().unwrap_or_default(), times.max().unwrap_or_default());
        let mut answerers = Vec::new();
        for ((model, checkpoint), samples) in groups {
            let (priced_by, prices) = prices_of(config, model.as_deref()).unzip();
            let period = |sample: &Sample| period_of(&starts, sample.at);
            let by_period =
                samples.chunk_by(|a, b| period(a) == period(b)).filter(|it| period(&it[0]).is_some());
            answerers.push(AnswererUsage {
                model,
                checkpoint,
                priced_by,
                total: CallFigures::of(&samples, prices),
                periods: by_period.map(|samples| CallFigures::of(samples, prices)).collect(),
            });
        }
        Self { agent, period_seconds: period.num_seconds(), answerers }
    }
}

/// Those of a `[models]` table for the same model. Otherwise those of rollouts, if they go to the agent's own server.
fn prices_of(config: &Config, model: Option<&str>) -> Option<(String, Prices)> {
    let same = config.models.iter().filter(|(_, it)| Some(it.model.as_str()) == model);
    let of_rollouts = config.rollouts.server.is_none().then(|| ("rollouts".into(), config.rollouts.prices()));
    let mut tables = same.map(|(name, it)| (format!("models.{name}"), it.prices())).chain(of_rollouts);
    tables.find(|(_, prices)| prices.are_known())
}

impl CallFigures {
    /// There is at least one sample, and the oldest is first.
    fn of(samples: &[Sample], prices: Option<Prices>) -> Self {
        let tokens = Vec::from_iter(samples.iter().filter_map(|it| it.tokens));
        let mean =
            |figure: &dyn Fn(&(u64, u64)) -> f64| stats::mean(&Vec::from_iter(tokens.iter().map(figure)));
        let successes = samples.iter().filter(|it| it.outcome == Outcome::Ok);
        let mut waits = Vec::from_iter(successes.filter_map(|it| it.milliseconds));
        waits.sort_unstable();
        let percentile =
            |rank: usize| waits.get((rank * waits.len()).div_ceil(100).saturating_sub(1)).copied();
        Self {
            at: samples[samples.len() / 2].at,
            calls: samples.len(),
            errors: samples.iter().filter(|it| it.outcome == Outcome::Error).count(),
            calls_with_tokens: tokens.len(),
            mean_input_tokens: mean(&|(input, _)| *input as f64),
            mean_output_tokens: mean(&|(_, output)| *output as f64),
            mean_cost: prices.and_then(|prices| mean(&|(input, output)| prices.charge(*input, *output).cost)),
            median_milliseconds: percentile(50),
            p95_milliseconds: percentile(95),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_unknown_count_or_price_is_not_zero_and_a_quick_error_is_no_quick_reply() {
        let sample =
            |outcome, tokens, milliseconds| Sample { at: Time::default(), outcome, tokens, milliseconds };
        let mut samples =
            Vec::from_iter((1..=20).map(|rank| sample(Outcome::Ok, Some((100, 10)), Some(100 * rank))));
        samples.extend([sample(Outcome::Error, None, Some(1)), sample(Outcome::Cancelled, None, None)]);
        let figures = CallFigures::of(&samples, None);
        assert_eq!((figures.calls, figures.errors, figures.calls_with_tokens), (22, 1, 20));
        assert_eq!((figures.mean_input_tokens, figures.mean_cost), (Some(100.0), None));
        assert_eq!((figures.median_milliseconds, figures.p95_milliseconds), (Some(1000), Some(1900)));
        let unknown = CallFigures::of(&samples[20..], None);
        assert_eq!((unknown.mean_output_tokens, unknown.median_milliseconds), (None, None));
    }
}
