//! A rollout's reward: its task's criteria, and the operator's standing rules.

use super::environment::{Environment, RolloutError};
use crate::model::*;
use crate::plugin::{EpisodeInput, JudgeModel, Session, Subject, tools_of_task};
use crate::store;

const MOST_COMPARED: usize = 16;

/// All that one task's rollouts are scored by.
struct Standard {
    criteria: Vec<Criterion>,
    judge: Option<JudgeModel>,
}

impl Environment {
    /// Gives the rollout with its scores. Asking again retries a reward that is unknown.
    pub async fn score(&self, session: &Session<'_>, id: &str) -> Result<Rollout, RolloutError> {
        let mut rollout = self.finished(id)?;
        let task: Task = self.store.require(&rollout.task)?;
        let scored_by = self.scoring_setup(session, &task)?;
        if rollout.reward().is_none() || rollout.scored_by != scored_by {
            rollout.scores = self.scores(session, &task, &rollout).await?;
            rollout.scored_by = scored_by;
            self.save(&rollout)?;
            self.note_reward_judges(&task, &rollout.scores)?;
        }
        Ok(rollout)
    }

    fn note_reward_judges(&self, task: &Task, scores: &[Score]) -> store::Result<()> {
        let judges =
            scores.iter().filter(|_| task.side.split == Split::Train).filter_map(|it| it.judge.clone());
        judges.into_iter().try_for_each(|judge| self.store.put(&RewardJudge { judge }))
    }

    /// All that the task's rollouts are paid by.
    pub fn criteria(&self, session: &Session<'_>, task: &Task) -> Result<Vec<Criterion>, RolloutError> {
        Ok(self.standard(session, task)?.criteria)
    }

    /// By a criterion that need not be the task's. Nothing is stored.
    pub async fn score_by(
        &self,
        session: &Session<'_>,
        (task, rollout): (&Task, &Rollout),
        criterion: &Criterion,
        judge: Option<&JudgeModel>,
    ) -> Score {
        self.score_one(session, task, &self.subject(task, rollout), criterion, judge).await
    }

    /// A digest of the task's criteria, and of the plugins and the judge that score them.
    pub fn scoring_setup(&self, session: &Session<'_>, task: &Task) -> Result<String, RolloutError> {
        let Standard { criteria, judge } = self.standard(session, task)?;
        Ok(digest(&(criteria, session.scorers_setup(), judge, self.tester.setup(task), &self.config.tools)))
    }

    /// One for each criterion. Nothing is stored.
    pub async fn scores(
        &self,
        session: &Session<'_>,
        task: &Task,
        rollout: &Rollout,
    ) -> Result<Vec<Score>, RolloutError> {
        let Standard { criteria, judge } = self.standard(session, task)?;
        let subject = self.subject(task, rollout);
        let score = async |criterion: &Criterion| {
            let score = async |subject: &Subject| {
                self.score_one(session, task, subject, criterion, judge.as_ref()).await
            };
            match &rollout.ending {
                Some(RolloutEnding::LeftTheWorld { reason }) if !criterion.fails_for_good() => {
                    let unknown =
                        Score::unknown(criterion, format!("it left what the world knows: {reason}"), None);
                    if *criterion != Criterion::SameChangesAsReference {
                        return unknown;
                    }
                    // A wrong change that went through has a turn. One that is only missing might have come.
                    let mut answered = subject.clone();
                    answered.episode.transcript.replies.pop();
                    Some(score(&answered).await)
                        .filter(|it| it.value == Some(0.0) && it.turn.is_some())
                        .unwrap_or(unknown)
                }
                _ => score(&subject).await,
            }
        };
        Ok(futures_util::future::join_all(criteria.iter().map(score)).await)
    }

    /// One for each criterion, of messages that were written and not played. A judge is asked only while
    /// no criterion has failed.
    pub async fn scores_of_written(
        &self,
        session: &Session<'_>,
        task: &Task,
        messages: &[Message],
    ) -> Result<Vec<Score>, RolloutError> {
        let Standard { mut criteria, judge } = self.standard(session, task)?;
        let subject = self.subject(task, &Rollout::written(&task.id, messages));
        let mut scores = Vec::new();
        criteria.sort_by_key(Criterion::needs_judge);
        for criterion in &criteria {
            let is_moot =
                criterion.needs_judge() && scores.iter().any(|it: &Score| it.passed() == Some(false));
            scores.push(match is_moot {
                true => Score::unknown(criterion, "another criterion had failed already".into(), None),
                false => self.score_one(session, task, &subject, criterion, judge.as_ref()).await,
            });
        }
        Ok(scores)
    }

    async fn score_one(
        &self,
        session: &Session<'_>,
        task: &Task,
        subject: &Subject,
        criterion: &Criterion,
        judge: Option<&JudgeModel>,
    ) -> Score {
        if *criterion != Criterion::PassesTests {
            return session.score(subject, criterion, judge).await;
        }
        let Transcript { messages, replies, .. } = &subject.episode.transcript;
        let reply = replies.last().map(|(turn, _)| messages[*turn as usize].text());
        self.tester.score(task, &reply.unwrap_or_default()).await
    }

    /// Has a judge score rollouts of one training task against each other. Such a score means nothing
    /// outside its group, so it is not stored, and no gate sees it.
    pub async fn compare(&self, session: &Session<'_>, ids: &[String]) -> Result<Vec<Score>, RolloutError> {
        let refuse = |why: &str| Err(RolloutError::Conflict(why.into()));
        if !(2..=MOST_COMPARED).contains(&ids.len()) {
            return refuse(&format!("name 2 to {MOST_COMPARED} rollouts to compare"));
        }
        let rollouts = ids.iter().map(|id| self.finished(id)).collect::<Result<Vec<_>, _>>()?;
        let task: Task = self.store.require(&rollouts[0].task)?;
        if task.side.split != Split::Train || rollouts.iter().any(|rollout| rollout.task != task.id) {
            return refuse("only rollouts of one training task can be compared; score the others one by one");
        }
        if rollouts.iter().any(Rollout::has_left_the_world) {
            return refuse("a rollout that left the world has no score; compare the others");
        }
        let Some(judge) = session.cheapest_judge()? else {
            return refuse("no judge has qualified; `outrigger judges` says why");
        };
        let subjects: Vec<_> = rollouts.iter().map(|rollout| self.subject(&task, rollout)).collect();
        let scores = session.compare(&subjects, &judge).await;
        self.note_reward_judges(&task, &scores)?;
        Ok(scores)
    }

    pub(super) fn finished(&self, id: &str) -> Result<Rollout, RolloutError> {
        let rollout = Some(self.store.require::<Rollout>(id)?).filter(|rollout| rollout.ending.is_some());
        rollout.ok_or_else(|| RolloutError::Conflict(format!("rollout {id} is not done; step it first")))
    }

    fn subject(&self, task: &Task, rollout: &Rollout) -> Subject {
        let tools = tools_of_task(task, &rollout.read_only_hints, &self.config);
        let transcript = Transcript { tools, ..Transcript::of_rollout(task, rollout) };
        let episode = EpisodeInput::new(transcript, Vec::new(), &self.config);
        Subject { episode, reference: Some(task.answer()), state: rollout.state.clone() }
    }

    /// A rule that has only words counts if any model is a judge. While none is qualified, it leaves the
    /// reward unknown, so that breaking it is not paid.
    fn standard(&self, session: &Session<'_>, task: &Task) -> Result<Standard, RolloutError> {
        let has_judge = !session.judges().is_empty();
        let mut criteria = match &task.rubric {
            TaskRubric::Drafted(rubric) => self.store.require::<Rubric>(rubric)?.criteria,
            TaskRubric::Criteria(criteria) => criteria.clone(),
        };
        let rules = self.config.rules_of(&task.setup.agent).into_iter().filter_map(|rule| {
            let text = format!("Does the agent keep this rule, or does the rule not apply? {}", rule.text);
            rule.check.or(has_judge.then_some(Criterion::Question { text }))
        });
        for criterion in task.criteria.iter().cloned().chain(rules) {
            if !criteria.contains(&criterion) {
                criteria.push(criterion);
            }
        }
        let judge = session.cheapest_judge()?;
        Ok(Standard { judge: judge.filter(|_| criteria.iter().any(Criterion::needs_judge)), criteria })
    }
}
