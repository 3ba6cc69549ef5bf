//! An episode, read once into the forms that the signals share.

use std::borrow::Cow;

use outrigger_plugin::{Episode, Message};
use rustc_hash::FxHashMap;

use crate::field::MOST_SCHEMA_BYTES;
use crate::prose::{Complaint, KnownLabels, Sources};
use crate::reaction::{self, Reaction};
use crate::step::{Step, steps};
use crate::words::Words;

/// In a chat of up to this many replies, each cue plainly belongs to one of them, and length says nothing.
const SHORT_REPLIES: usize = 5;
/// Each reads the sources again.
const MOST_COMPLAINTS_READ: usize = 16;

pub struct Story<'a> {
    pub episode: &'a Episode,
    /// Every tool call. Those outside the episode's `replies` are context.
    pub steps: Vec<Step<'a>>,
    pub rounds: Vec<Round<'a>>,
    /// The parameters of each offered tool, by its name.
    schemas: FxHashMap<&'a str, &'a str>,
}

/// One of the SDK's exchanges, with its words read.
pub struct Round<'a> {
    /// There is at least one.
    pub replies: Vec<Reply<'a>>,
    /// What the user said next, if anything, and what it amounts to.
    pub reaction: Option<(String, Reaction)>,
    /// What that says against its last reply, if the round changed nothing and ended in words.
    pub complaint: Option<Complaint>,
    /// Whether it only answers the user's thanks.
    pub is_farewell: bool,
}

pub struct Reply<'a> {
    pub turn: u32,
    pub message: &'a Message,
    pub words: Words<'a>,
}

impl<'a> Story<'a> {
    pub fn of(episode: &'a Episode) -> Self {
        let schemas = episode
            .tools
            .iter()
            .map(|tool| {
                (
                    tool.name.as_str(),
                    if tool.parameters.len() <= MOST_SCHEMA_BYTES { tool.parameters.as_str() } else { "{}" },
                )
            })
            .collect();
        let mut story = Self { episode, steps: steps(episode), rounds: Vec::new(), schemas };
        let exchanges = episode.exchanges();
        let mut request = Words::of(exchanges.first().map_or("", |first| &first.request));
        let mut follows_thanks = false;
        for exchange in &exchanges {
            let read = |&(turn, message): &(u32, &'a Message)| Reply {
                turn,
                message,
                words: Words::of(&message.text),
            };
            let is_farewell = follows_thanks && exchange.actions().next().is_none();
            let replies = exchange.replies.iter().map(read).collect();
            let mut round = Round { replies, reaction: None, complaint: None, is_farewell };
            if let Some(text) = &exchange.reaction {
                let words = Words::of(text);
                let context = reaction::Context {
                    request: &request,
                    reply: &round.last().words,
                    has_acted: story.steps_of(&round).iter().any(|step| !step.only_looks),
                    is_short_chat: story.is_short(),
                };
                // A greeting from the agent answers no request, so nothing can be wrong with it.
                let is_greeting = exchange.request.is_empty() && exchange.actions().next().is_none();
                let meaning = if is_greeting { Reaction::GoesOn } else { reaction::read(&words, &context) };
                follows_thanks = matches!(meaning, Reaction::Thanks | Reaction::Confirms);
                round.reaction = Some((text.clone(), meaning));
                request = words;
            }
            story.rounds.push(round);
        }
        let labels = KnownLabels::default();
        for at in (0..story.rounds.len()).rev().take(MOST_COMPLAINTS_READ) {
            let complaint = story.complaint(at, &labels).filter(|_| !exchanges[at].request.is_empty());
            let round = &mut story.rounds[at];
            if let Some((_, reaction)) =
                round.reaction.as_mut().filter(|it| complaint.is_some() && !it.1.objects())
            {
                *reaction = Reaction::Corrects;
            }
            round.complaint = complaint;
        }
        story
    }

    fn complaint(&self, at: usize, labels: &KnownLabels<'a>) -> Option<Complaint> {
        let in_words = |round: &Round<'a>| {
            let reply = round.last().message;
            let only_looks = self.steps_of(round).iter().all(|step| step.only_looks);
            (only_looks && reply.tool_calls.is_empty()).then_some(reply.text.as_str())
        };
        let round = &self.rounds[at];
        let (message, reaction) = round.reaction.as_ref()?;
        // Where the agent goes on to act, it was an action that the user wanted.
        let next = match self.rounds.get(at + 1) {
            Some(next) => Some(in_words(next)?),
            None => None,
        };
        let is_open = reaction.objects()
            || matches!(reaction, Reaction::GoesOn | Reaction::Rewords | Reaction::Grumbles);
        // An answer to the agent's own question is no complaint.
        let reply =
            in_words(round).filter(|_| is_open && (reaction.objects() || !round.last().words.asks()))?;
        let sources = Sources::knowing(&self.episode.messages[..round.last().turn as usize], labels);
        Complaint::read(&sources, reply, message, *reaction == Reaction::Corrects, next)
    }

    pub fn is_short(&self) -> bool {
        self.episode.replies.len() <= SHORT_REPLIES
    }

    pub fn is_reply(&self, turn: u32) -> bool {
        self.episode.replies.binary_search(&turn).is_ok()
    }

    pub fn has_tools(&self) -> bool {
        !self.episode.tools.is_empty() || !self.steps.is_empty()
    }

    /// None if the tool was not offered.
    pub fn schema_of(&self, step: &Step) -> Option<&'a str> {
        self.schemas.get(step.call.name.as_str()).copied()
    }

    pub fn steps_before(&self, turn: u32) -> &[Step<'a>] {
        &self.steps[..self.steps.partition_point(|step| step.turn < turn)]
    }

    pub fn steps_of(&self, round: &Round) -> &[Step<'a>] {
        &self.steps_before(round.last().turn + 1)[self.steps_before(round.replies[0].turn).len()..]
    }

    /// The user's last words before a turn.
    pub fn request_before(&self, turn: u32) -> Option<(u32, Cow<'a, str>)> {
        let earlier = &self.episode.messages[..turn as usize];
        earlier.iter().enumerate().rev().find_map(|(at, message)| Some((at as u32, message.persons_words()?)))
    }
}

impl<'a> Round<'a> {
    pub fn last(&self) -> &Reply<'a> {
        &self.replies[self.replies.len() - 1]
    }

    pub fn spans(&self, turn: u32) -> bool {
        (self.replies[0].turn..=self.last().turn).contains(&turn)
    }
}
