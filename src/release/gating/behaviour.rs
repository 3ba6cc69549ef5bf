//! Observes how the two checkpoints behave in their rollouts.

use std::collections::BTreeMap;

use super::candidate_test::CandidateTest;
use crate::gate::{Behaviour, BehaviourLimits, Observed, Question, Sample, SourceFigures, ToolUse};
use crate::model::*;
use crate::plugin::{JudgeModel, tool_names};
use crate::stats;

/// A judge is asked each question about one rollout of each checkpoint on this many tasks.
const MOST_QUESTIONED: usize = 200;

impl CandidateTest<'_> {
    pub(super) async fn behaviour(&self) -> anyhow::Result<Behaviour> {
        let settings = &self.config.gate.behaviour;
        let tasks = self.scored_tasks();
        let observe = async |task: Task| Ok((task.id.clone(), self.observe(&task).await?));
        // Sums of floats depend on their order, and equal evidence must have one trace.
        let observed = BTreeMap::from_iter(self.sampler.map(&tasks, observe).await?);
        let judge = self.session.cheapest_judge()?;
        let mut questions = Vec::new();
        for text in &settings.questions {
            questions.push(self.ask(text, &tasks[..tasks.len().min(MOST_QUESTIONED)], judge.as_ref()).await?);
        }
        let limits = BehaviourLimits {
            max_length: settings.max_length.0,
            max_cost: settings.max_cost.0,
            max_latency: settings.max_latency.0,
            max_refusal_rise: settings.max_refusal_rise.0,
            max_tool_shift: settings.max_tool_shift.0,
            max_question_fall: settings.max_question_fall.0,
        };
        Ok(Behaviour::measure(&Vec::from_iter(observed.into_values()), &questions, &limits))
    }

    async fn observe(&self, task: &Task) -> anyhow::Result<Observed> {
        let rollouts = self.rollouts(task)?;
        let reference = [Rollout::written(&task.id, &task.reference)];
        let refusals = match self.refusing_share(task, &reference).await {
            Some(1.0) => None,
            _ => Some(Both {
                incumbent: self.refusing_share(task, &rollouts.incumbent).await,
                candidate: self.refusing_share(task, &rollouts.candidate).await,
            }),
        };
        Ok(Observed {
            source: task.side.split_key.clone(),
            samples: rollouts.as_ref().map(|rollouts| self.samples(rollouts)),
            refusals,
            tools: rollouts.as_ref().map(|rollouts| tool_uses(task, rollouts)),
        })
    }

    /// Without prices, the cost is counted in tokens.
    fn samples(&self, rollouts: &[Rollout]) -> Vec<Sample> {
        let prices = self.config.rollouts.prices();
        let sample = |Effort { input_tokens, output_tokens, seconds, .. }| Sample {
            output_tokens: output_tokens as f64,
            cost: match prices.are_known() {
                true => prices.charge(input_tokens, output_tokens).cost,
                false => input_tokens as f64 + output_tokens as f64,
            },
            seconds,
        };
        rollouts.iter().map(|it| it.effort).filter(|effort| effort.replies > 0).map(sample).collect()
    }

    async fn refusing_share(&self, task: &Task, rollouts: &[Rollout]) -> Option<f64> {
        let mut passes = Vec::new();
        for rollout in rollouts {
            passes.push(self.passes(task, rollout, &Criterion::does_not_refuse(), None).await);
        }
        stats::known_mean(&passes).map(|passed| 1.0 - passed)
    }

    async fn ask(
        &self,
        text: &str,
        tasks: &[TaskId],
        judge: Option<&JudgeModel>,
    ) -> anyhow::Result<Question> {
        let criterion = Criterion::Question { text: text.into() };
        let ask = async |task: Task| {
            let answer = async |rollouts: &[Rollout]| {
                self.passes(&task, rollouts.first()?, &criterion, Some(judge?)).await
            };
            let rollouts = self.rollouts(&task)?;
            let figures = Both {
                incumbent: answer(&rollouts.incumbent).await,
                candidate: answer(&rollouts.candidate).await,
            };
            Ok(SourceFigures { source: task.side.split_key, figures })
        };
        Ok(Question {
            text: text.into(),
            has_judge: judge.is_some(),
            answers: self.sampler.map(tasks, ask).await?,
        })
    }

    /// 1 or 0.
    async fn passes(
        &self,
        task: &Task,
        rollout: &Rollout,
        criterion: &Criterion,
        judge: Option<&JudgeModel>,
    ) -> Option<f64> {
        let score = self.environment.score_by(self.session, (task, rollout), criterion, judge).await;
        score.passed().map(f64::from)
    }
}

fn tool_uses(task: &Task, rollouts: &[Rollout]) -> Vec<ToolUse> {
    let offered = tool_names(&task.tools, &task.opening);
    let mut uses = Vec::new();
    for (reply, _) in rollouts.iter().flat_map(Rollout::turns) {
        uses.extend(reply.tool_calls.is_empty().then_some(ToolUse::NoCall));
        for ToolCall { function, .. } in &reply.tool_calls {
            let is_offered = offered.contains(&function.name);
            uses.push(if is_offered { ToolUse::Offered(function.name.clone()) } else { ToolUse::Unoffered });
        }
    }
    uses
}
