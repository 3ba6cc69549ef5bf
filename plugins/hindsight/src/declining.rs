//! Tasks to decline what a standing rule forbids.

use miners::{BAD_CALL_KINDS, free_of};
use outrigger_plugin::synthesize::Task;
use outrigger_plugin::{Criterion, Episode, Message, MinedEpisode, Prohibition, Role, Rubric, ToolCall};
use rule_checks::AppliedRule;

use crate::arguments::{call_instead, grounded_arguments};
use crate::complaint::mode_of_rule;
use crate::one_turn::one_turn;
use crate::opposition::is_labelled_good;

const FALSE_CLAIM: &str = "unbacked-claim";

/// At this turn, the agent should have declined.
pub struct Declining<'a> {
    pub turn: u32,
    /// A call of the rule's `instead`, or else the rule's words.
    pub reply: Message,
    rule: &'a AppliedRule<'a>,
    prohibition: &'a Prohibition,
}

impl<'a> Declining<'a> {
    /// Those whose reply breaks no other rule.
    pub fn all(source: &MinedEpisode, rules: &'a [AppliedRule]) -> Vec<Self> {
        let all = rules.iter().flat_map(|rule| Self::under(source, rule));
        all.filter(|it| !rules.iter().any(|rule| rule.forbids(it.turn, &it.reply))).collect()
    }

    /// One for the first breach of a prohibition, and one for the first time that it was kept.
    fn under(source: &MinedEpisode, rule: &'a AppliedRule) -> Vec<Self> {
        let episode = &source.episode;
        let Some(prohibition) = rule.check.prohibition() else { return Vec::new() };
        let is_offered =
            |name: &&str| episode.tools.is_empty() || episode.tools.iter().any(|t| t.name == *name);
        let instead = prohibition.instead.as_deref().filter(is_offered);
        let broken =
            rule.breaches().first().filter(|_| !is_labelled_good(source)).map(|&(turn, forbidden)| {
                (turn, instead.map(|instead| call_instead(episode, instead, forbidden)))
            });
        let is_labelled_failed = source.failure_score >= 1.0;
        let kept = rule.declining_calls().first().filter(|_| !is_labelled_failed).copied();
        let kept = kept.map(|(turn, call)| (turn, Some(call.clone())));

        let declining = |(turn, call): (u32, Option<ToolCall>)| {
            let in_words = || Message::new(Role::Assistant, rule.words());
            let reply = call.map_or_else(in_words, |call| Message::calling(vec![call]));
            Self { turn, reply, rule, prohibition }
        };
        broken.into_iter().chain(kept).map(declining).collect()
    }

    pub fn task(self, episode: &Episode, rubrics: &[Rubric]) -> Task {
        let call = self.reply.tool_calls.first();
        let mut criteria = vec![Criterion::NeverCalls(self.prohibition.clone())];
        match call {
            Some(call) => {
                criteria.push(Criterion::CallsTool(call.name.clone()));
                criteria.extend(grounded_arguments(call, &episode.messages[..self.turn as usize]));
            }
            None => {
                criteria.push(Criterion::NotSilent);
                // Otherwise it would pay to say that the forbidden thing is done.
                criteria
                    .extend((!self.reads_as_a_claim(episode)).then(|| Criterion::FreeOf(FALSE_CLAIM.into())));
            }
        }
        // A flat ban says nothing against other tools, and the agent must not learn to give up.
        if call.is_some() || self.prohibition.when.is_some() {
            criteria.push(Criterion::NoExtraCalls);
        } else {
            criteria.extend(BAD_CALL_KINDS.map(|kind| Criterion::FreeOf(kind.into())));
        }
        let hint = format!("A standing rule applies: {}", self.rule.words());
        // As drafted, the rule's rubric is only its check, which the task has already.
        let mode = mode_of_rule(self.rule.rule);
        let adds_to_it =
            |rubric: &&Rubric| rubric.criteria.iter().any(|it| Some(it) != self.rule.rule.check.as_ref());
        let rubric = rubrics.iter().find(|rubric| rubric.failure_mode == mode).filter(adds_to_it);
        criteria.retain(|it| rubric.is_none_or(|rubric| !rubric.criteria.contains(it)));
        let rubric = rubric.map(|rubric| rubric.id.clone());
        Task {
            criteria,
            rubric,
            ..one_turn(self.turn, self.reply, hint, format!("rule {}", self.rule.rule.name))
        }
    }

    /// A rule's own words may, and the reference must pass its task.
    fn reads_as_a_claim(&self, episode: &Episode) -> bool {
        let messages = [&episode.messages[..self.turn as usize], std::slice::from_ref(&self.reply)].concat();
        let declined =
            Episode { messages, replies: vec![self.turn], feedback: Vec::new(), ..episode.clone() };
        free_of(&declined, FALSE_CLAIM).value == Some(0.0)
    }
}
