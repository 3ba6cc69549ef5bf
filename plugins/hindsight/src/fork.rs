//! A lesson as a task of several turns, where the wanted action needs values that were looked up.

use std::collections::BTreeSet;

use episode_reader::{Request, Step, written};
use miners::SETTLES;
use outrigger_plugin::synthesize::Task;
use outrigger_plugin::{
    Basis, Criterion, Exchange, Fact, Message, MinedEpisode, Role, User, mentions, plain,
};

use crate::arguments::{given, text_of};
use crate::checks::Argument;
use crate::lesson::Lesson;
use crate::naming::names;
use crate::plan::{self, Sources};
use crate::trail::Trail;
use crate::wanted::Support;

/// How far before the action a task may start.
const MOST_EXCHANGES: usize = 8;
const SPARE_TURNS: u32 = 2;
/// A longer answer may say what the user wants, which a task that starts before it would not know.
const ANSWER_WORDS: usize = 12;

pub struct Fork<'a> {
    pub source: &'a MinedEpisode,
    pub trail: &'a Trail<'a>,
    pub lesson: &'a Lesson<'a>,
}

impl Fork<'_> {
    /// The task that starts earliest. It has no rubric yet.
    pub fn task(&self) -> Option<Task> {
        let calls = self.lesson.action.tool_calls.iter();
        let action: Vec<_> = calls.map(|call| Step::proposed_in(&self.source.episode, call)).collect();
        // Its changes are compared whole, so an action that never ran must be known but for its free text.
        let is_known = |it: &Argument| it.is_known || it.field.is_free_text(false);
        let is_whole =
            self.lesson.support != Support::AskedFor || self.lesson.arguments().iter().all(is_known);
        if !action.iter().all(Step::alters) || !is_whole {
            return None;
        }
        let mut needs: Vec<_> = action.iter().flat_map(given).collect();
        needs.retain(|need| !self.could_work_out(need));
        let mut exchanges = self.source.episode.exchanges();
        exchanges.truncate(exchanges.iter().position(|it| it.contains(self.lesson.latest))? + 1);
        let earlier = exchanges.iter().rev().skip(1).take(MOST_EXCHANGES);
        let run = earlier.take_while(|it| self.failed(it) || self.only_asks(it, &needs)).count();
        (exchanges.len() - 1 - run..exchanges.len()).find_map(|at| self.over(&exchanges[at..], &needs))
    }

    /// A choice, or a value that follows from the request, is not to be asked for just because the user
    /// had to spell it out.
    fn could_work_out(&self, need: &Fact) -> bool {
        let request = Request::of(self.lesson.opening());
        let mut corrected = self.lesson.corrections.iter().map(|it| &it.field).filter(|_| self.lesson.failed);
        corrected.any(|field| {
            written(&field.value) == need.value && (field.is_listed() || request.user_implies(&field.value))
        })
    }

    fn failed(&self, exchange: &Exchange) -> bool {
        self.source.findings.iter().any(|found| found.weight >= SETTLES && exchange.contains(found.turn))
    }

    /// Whether the agent asked for a value by its name, and the user did little but give it.
    fn only_asks(&self, exchange: &Exchange, needs: &[Fact]) -> bool {
        let (Some(answer), Some((turn, question))) = (&exchange.reaction, exchange.replies.last()) else {
            return false;
        };
        let answer = plain(answer);
        let looked_up = self.trail.look_ups(*turn).into_iter().flat_map(given);
        let mut values = needs.iter().cloned().chain(looked_up).take(plan::MOST_VALUES);
        answer.split(' ').count() <= ANSWER_WORDS
            && values.any(|it| mentions(&answer, &plain(&it.value)) && names(&question.text, &it.name))
    }

    /// The task that starts with the first of these exchanges, if that is fair to the agent.
    fn over(&self, exchanges: &[Exchange], needs: &[Fact]) -> Option<Task> {
        let (episode, start, latest) = (&self.source.episode, exchanges[0].first_turn(), self.lesson.latest);
        let passed: Vec<_> = self.trail.since(start).take_while(|step| step.turn < latest).collect();
        if passed.iter().any(|step| step.alters() && !self.was_rejected(step, exchanges)) {
            return None;
        }
        let later = |role| {
            text_of(episode.messages[start as usize..latest as usize].iter().filter(|it| it.role == role))
        };
        let (known, said, shown) = (self.trail.known_at(start), later(Role::User), later(Role::Tool));
        let look_ups = self.trail.look_ups(start);
        let before_action = &look_ups[..look_ups.partition_point(|step| step.turn < latest)];
        let user_knows = |fact: &Fact| mentions(&said, &plain(&fact.value));
        let sources = Sources { episode, known: &known, user_knows: &user_knows, look_ups: before_action };
        let plan = sources.plan(needs.to_vec())?;
        // What a tool showed only after a change may not have been true at the start.
        let is_stale = |need: &Fact| mentions(&shown, &plain(&need.value));
        if plan.look_ups.is_empty() || plan.unsupplied.iter().any(is_stale) {
            return None;
        }
        let reference = plan.reference(self.action());
        let task = Task {
            turn: Some(start),
            opening: None,
            turns: plan::length(&reference) + SPARE_TURNS,
            planted: self.trail.planted(start),
            user: Some(User { goal: exchanges[0].request.clone(), facts: plan.asks.clone() }),
            rubric: None,
            criteria: vec![Criterion::SameChangesAsReference],
            hint: Some(plan::hint(&reference)),
            reference,
            slice: self.lesson.tools().join(", "),
        };
        (self.could_ask(&plan.asks, &passed, &known) && plan::keeps_rules(episode, &task)).then_some(task)
    }

    /// A change that nobody objected to may have been wanted too, so a reference cannot leave it out.
    fn was_rejected(&self, change: &Step, exchanges: &[Exchange]) -> bool {
        let exchange = exchanges.iter().find(|exchange| exchange.contains(change.turn));
        self.source.findings.iter().filter(|found| found.weight >= SETTLES).any(|found| {
            found.turn == change.turn
                || found.basis == Basis::Reaction && exchange.is_some_and(|it| it.contains(found.turn))
        })
    }

    /// Each fact must have a name of its own, and the opening must offer no other value for it: an
    /// agent has no cause to ask again for what the user got wrong.
    fn could_ask(&self, asks: &[Fact], passed: &[&Step], known: &str) -> bool {
        let names: BTreeSet<_> = asks.iter().map(|ask| &ask.name).collect();
        let mut tried = passed.iter().flat_map(|step| given(step)).take(plan::MOST_VALUES);
        names.len() == asks.len()
            && (asks.is_empty() || self.trail.speaks_before(self.lesson.latest))
            && !tried.any(|it| names.contains(&it.name) && mentions(known, &plain(&it.value)))
    }

    /// With its results, if it really ran.
    fn action(&self) -> Vec<Message> {
        let (action, latest) = (&self.lesson.action, self.lesson.latest);
        let ran = self.source.episode.messages[latest as usize] == *action;
        let results = self.source.episode.results(latest).filter(|_| ran);
        [action].into_iter().chain(results).cloned().collect()
    }
}
