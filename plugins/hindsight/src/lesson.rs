//! What an episode teaches: at this turn, that action was wanted.

use episode_reader::{Correction, corrections};
use miners::SETTLES;
use outrigger_plugin::{Episode, Exchange, Feedback, Message, MinedEpisode};
use rule_checks::{AppliedRule, KEPT_RULE};

use crate::opposition::{is_labelled_good, is_opposed};
use crate::unmet::Unmet;
use crate::wanted::{Support, Wanted};
use crate::{corrected, opening, reported, unmet};

/// Of one episode. The last are kept.
const MOST_LESSONS: usize = 8;

pub struct Lesson<'a> {
    pub episode: &'a Episode,
    /// Where the action should have come.
    pub turn: u32,
    /// Where it came, or was last asked for.
    pub latest: u32,
    /// The reply that was wanted. It calls at least one tool.
    pub action: Message,
    /// The arguments of it that were put right.
    pub corrections: Vec<Correction>,
    pub support: Support,
    /// Whether the agent first did something else.
    pub failed: bool,
}

impl<'a> Lesson<'a> {
    /// One for each request that has one, in order. There is none unless a tool call was wanted,
    /// and none whose action breaks a standing rule, or may do so because the
    /// rule cannot be read.
    pub fn all(source: &'a MinedEpisode, unmet: Unmet) -> Vec<Self> {
        let Ok(rules) = AppliedRule::all(&source.episode) else { return Vec::new() };
        if let Some(lesson) =
            Self::from_feedback(source, &rules).or_else(|| Self::from_report(source, &rules))
        {
            return vec![lesson];
        }
        let exchanges = source.episode.exchanges();
        let mut corrections = corrections(&source.episode);
        // A rule, a judge or a person may have overruled the finding that a correction gave.
        corrections
            .retain(|it| source.findings.iter().any(|found| found.turn == it.turn && found.weight > 0.0));

        let mut lessons: Vec<Self> = Vec::new();
        let requests: Vec<_> = exchanges.split_inclusive(|it| !is_opposed(source, it)).collect();
        for tries in requests.into_iter().rev() {
            let is_own = |turn| tries.iter().any(|exchange| exchange.contains(turn));
            let own: Vec<_> = corrections.iter().filter(|it| is_own(it.turn)).cloned().collect();
            let wanted = match accepted_turn(source).filter(|turn| is_own(*turn)) {
                Some(turn) => Some(corrected::accepted(&source.episode, turn, own)),
                None if is_labelled_good(source) => None,
                None => corrected::wanted(source, tries, own)
                    .or_else(|| unmet::wanted(source, tries, &rules, unmet)),
            };
            let lesson = wanted.and_then(|wanted| Self::place(source, &rules, &exchanges, wanted));
            lessons.extend(lesson.filter(|it| lessons.last().is_none_or(|later| it.latest < later.turn)));
            if lessons.len() == MOST_LESSONS {
                break;
            }
        }
        lessons.reverse();
        lessons
    }

    fn from_feedback(source: &'a MinedEpisode, rules: &[AppliedRule]) -> Option<Self> {
        let episode = &source.episode;
        let lesson = |feedback: &Feedback| {
            let action = feedback.correction.clone().filter(|reply| !reply.tool_calls.is_empty())?;
            let turn = episode.turn_of(feedback).filter(|turn| is_allowed(rules, *turn, &action))?;
            let (corrections, support) = (Vec::new(), Support::Feedback);
            Some(Self { episode, turn, latest: turn, action, corrections, support, failed: true })
        };
        let standing = episode.feedback.iter().filter(|_| !is_labelled_good(source));
        standing.filter_map(lesson).min_by_key(|lesson| lesson.turn)
    }

    fn from_report(source: &'a MinedEpisode, rules: &[AppliedRule]) -> Option<Self> {
        let reported = source.findings.iter().filter_map(|finding| reported::wanted(source, finding));
        let allowed = reported.filter(|it| is_allowed(rules, it.latest, &it.action));
        let Wanted { latest, action, corrections, support } = allowed.min_by_key(|it| it.latest)?;
        Some(Self {
            episode: &source.episode,
            turn: latest,
            latest,
            action,
            corrections,
            support,
            failed: true,
        })
    }

    /// An accepted action is a lesson even with no mistake before it, so that it is not forgotten.
    fn place(
        source: &'a MinedEpisode,
        rules: &[AppliedRule],
        exchanges: &[Exchange],
        wanted: Wanted,
    ) -> Option<Self> {
        if !is_allowed(rules, wanted.latest, &wanted.action) {
            return None;
        }
        let mistakes = opening::fair_mistakes(source, exchanges, &wanted);
        let mistake = mistakes.into_iter().find(|turn| is_allowed(rules, *turn, &wanted.action));
        let Wanted { latest, action, corrections, support } = wanted;
        // A task whose opening spells the corrected value out would teach nothing.
        let turn = mistake.or((support == Support::Accepted && corrections.is_empty()).then_some(latest))?;
        Some(Self {
            episode: &source.episode,
            turn,
            latest,
            action,
            corrections,
            support,
            failed: mistake.is_some(),
        })
    }

    /// The messages before `turn`.
    pub fn opening(&self) -> &'a [Message] {
        &self.episode.messages[..self.turn as usize]
    }

    /// What the agent did at `turn`.
    pub fn reply(&self) -> &'a Message {
        &self.episode.messages[self.turn as usize]
    }

    /// The names of the wanted tools, sorted.
    pub fn tools(&self) -> Vec<&str> {
        let mut tools: Vec<_> = self.action.tool_calls.iter().map(|call| call.name.as_str()).collect();
        tools.sort_unstable();
        tools.dedup();
        tools
    }
}

fn accepted_turn(source: &MinedEpisode) -> Option<u32> {
    let credits = source.findings.iter().filter(|found| found.weight <= -SETTLES && found.kind != KEPT_RULE);
    let turn = credits.map(|found| found.turn).max()?;
    source.episode.messages.get(turn as usize).filter(|reply| !reply.tool_calls.is_empty()).map(|_| turn)
}

fn is_allowed(rules: &[AppliedRule], turn: u32, action: &Message) -> bool {
    !rules.iter().any(|rule| rule.forbids(turn, action))
}
