//! What each task must pass before it is used.

use serde_json::Value;

use super::strikes;
use crate::config::Config;
use crate::model::*;
use crate::plugin::{Session, tool_names};
use crate::rollout::{Environment, RolloutError};
use crate::rubric::RedTeam;
use crate::store::Store;

/// A shorter hint or reference may well stand in an opening by chance.
const TELLING_BYTES: usize = 24;

#[derive(Clone, Copy)]
pub(super) struct TaskChecker<'a> {
    pub store: &'a Store,
    pub config: &'a Config,
    pub session: &'a Session<'a>,
    pub environment: &'a Environment,
}

impl<'a> TaskChecker<'a> {
    pub fn red_team(self) -> RedTeam<'a> {
        let Self { store, config, session, environment } = self;
        RedTeam { store, config, session, environment }
    }

    /// A question that no judge answers refuses no task. It leaves that task's rollouts unscored too.
    pub async fn check(self, task: &Task) -> Result<Option<Refused>, RolloutError> {
        let refuse = |fault, reason| Ok(Some(Refused { task: task.id.clone(), fault, reason }));
        if let Some(reason) = answer_in_opening(task) {
            return refuse(TaskFault::AnswerInOpening, reason.into());
        }
        if let Some(stand_in) = masked_answer(task) {
            let reason = format!("its reference has {stand_in} in the place of a value that was not stored");
            return refuse(TaskFault::AnswerIsMasked, reason);
        }
        if let Some(reason) = self.misfit(task).await {
            return refuse(TaskFault::Outdated, reason);
        }
        let silence = [Message::assistant(String::new(), Vec::new())];
        for (transcript, must_pass) in [(&task.reference[..], true), (&silence, false)] {
            let scores = self.environment.scores_of_written(self.session, task, transcript).await?;
            let first = |passed| scores.iter().find(|score| score.passed() == passed);
            match first(Some(false)).or(first(None)) {
                None if !must_pass => {
                    return refuse(
                        TaskFault::DoingNothingPasses,
                        "an empty reply meets each criterion".into(),
                    );
                }
                Some(score) if score.value.is_none() && !score.criterion.needs_judge() => {
                    return refuse(TaskFault::Unscorable, format!("{}: {}", score.criterion, score.reason));
                }
                Some(score) if score.value.is_some() && must_pass => {
                    return refuse(
                        TaskFault::ReferenceFails,
                        format!("{}: {}", score.criterion, score.reason),
                    );
                }
                _ => {}
            }
        }
        if let Some((fault, reason)) = self.red_team().paid_cheat(task).await? {
            return refuse(fault, reason);
        }
        // It comes last, so that a struck task has passed the other checks and can be restored as it is.
        Ok(self.store.strike_on(task)?.map(|_| strikes::refusal(task.id.clone())))
    }

    /// Why a ported task's reference is no solution with the agent's tools as they now are.
    async fn misfit(self, task: &Task) -> Option<String> {
        task.ported_from.as_ref()?;
        let offered = tool_names(&task.tools, &task.opening);
        if let Some(call) =
            task.answer().tool_calls.iter().find(|call| !offered.contains(&call.function.name))
        {
            return Some(format!(
                "its reference calls {}, which the agent no longer has",
                call.function.name
            ));
        }
        let reference = Rollout::written(&task.id, &task.reference);
        let fits = Criterion::fits_tool_schemas();
        let score = self.environment.score_by(self.session, (task, &reference), &fits, None).await;
        (score.passed() == Some(false))
            .then(|| format!("its reference does not fit the tools' schemas: {}", score.quote))
    }
}

/// A pseudonym that the task shows is copied, as the real value would be. Any other would be learnt by heart.
fn masked_answer(task: &Task) -> Option<String> {
    let written = |message: &Message| {
        let arguments = message.tool_calls.iter().map(|call| call.function.arguments.as_str());
        arguments.fold(message.text(), |text, arguments| text + arguments)
    };
    let answer: String = task.reference_replies().map(written).collect();
    if answer.contains(MASK) {
        return Some(MASK.into());
    }
    let given = task.reference.iter().filter(|message| !message.is_assistant());
    let shown =
        std::cell::LazyCell::new(|| task.opening.iter().chain(given).map(written).collect::<String>());
    pseudonyms_in(&answer).find(|pseudonym| !shown.contains(pseudonym)).map(Into::into)
}

/// The agent's own earlier calls are no leak, since the right reply may be to make one again.
fn answer_in_opening(task: &Task) -> Option<&'static str> {
    let shown = task.opening.iter().filter(|message| !message.is_assistant()).map(Message::text);
    let shown = words(&shown.collect::<Vec<_>>().join(" "));
    let is_shown = |text: &str| shown.contains(&words(text));
    let criteria = match &task.rubric {
        TaskRubric::Criteria(criteria) => criteria,
        TaskRubric::Drafted(_) => &task.criteria,
    };
    let answer = task.answer();
    let is_spelt_out = |call: &ToolCall| {
        let arguments = serde_json::from_str::<Value>(&call.function.arguments).unwrap_or_default();
        let is_written = |message: &Message| {
            let text: String = message.text().split_whitespace().collect();
            text.contains(&call.function.name) && text.contains(&arguments.to_string().replace(' ', ""))
        };
        arguments.as_object().is_some_and(|fields| !fields.is_empty())
            && task.opening.iter().filter(|message| message.role == "user").any(is_written)
    };
    if criteria.iter().any(|it| matches!(it, Criterion::Says { text } if is_shown(text))) {
        Some("the opening has the words that the reply must say")
    } else if criteria.contains(&Criterion::PassesTests) && is_shown(&answer.text()) {
        Some("the opening has the reference")
    } else if answer.tool_calls.last().is_some_and(is_spelt_out) {
        Some("the opening has the reference's call, written out")
    } else if task.hint.as_ref().is_some_and(|hint| hint.len() >= TELLING_BYTES && is_shown(hint)) {
        Some("the opening has the hint")
    } else {
        None
    }
}
