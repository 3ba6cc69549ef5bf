//! Which words are nobody's own. It goes by who has written them, so it needs no list for any language.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ops::RangeInclusive;

use crate::train::pieces::{Case, Piece, Shape, pieces};

/// A word is common once this many users have written it.
pub(super) const COMMON_USERS: usize = 3;
/// Or this many sources of any kind. One person who is not named may have had several conversations.
const COMMON_SOURCES: usize = 10;
/// And this share of all sources. Among thousands, a few have any name.
pub(super) const COMMON_SHARE: f64 = 0.01;
/// A word that is written as names are is common only if this many users, and this share of all, write it so.
const WIDESPREAD_USERS: usize = 10;
const WIDESPREAD_SHARE: f64 = 0.05;
/// A word is the agent's own if this share of the prompts and tools have it. The rest may have been filled in.
const AGENTS_SHARE: f64 = 0.9;

const YEARS: RangeInclusive<u16> = 2000..=2099;

/// How many have written something.
#[derive(Clone, Copy, Default)]
struct Writers {
    users: usize,
    /// Those, and the conversations and documents that name no user.
    sources: usize,
}

impl Writers {
    fn add(&mut self, is_user: bool) {
        self.users += usize::from(is_user);
        self.sources += 1;
    }

    fn are_many(self) -> bool {
        self.users >= COMMON_USERS || self.sources >= COMMON_SOURCES
    }
}

#[derive(Clone, Copy, Default)]
struct Usage {
    lower: Writers,
    opening: Writers,
    capital: Writers,
    capital_in_arguments: Writers,
    in_preambles: Writers,
    has_capital_in_a_prompt: bool,
    has_capital_in_a_tool: bool,
}

#[derive(Default)]
pub(super) struct Vocabulary {
    usage: HashMap<String, Usage>,
    meanings: BTreeMap<String, Vec<String>>,
    sources: usize,
    preambles: usize,
}

impl Vocabulary {
    /// All that was said in one source's conversations.
    pub fn add_dialogues<'a>(&mut self, is_user: bool, texts: impl Iterator<Item = &'a str>) {
        self.sources += 1;
        let mut lower = BTreeSet::new();
        let mut opening = BTreeSet::new();
        let mut capital = BTreeSet::new();
        for piece in texts.flat_map(pieces) {
            match &piece.shape {
                Shape::Word(Case::Lower) => lower.extend([piece.key()]),
                Shape::Word(Case::Opening) => opening.extend([piece.key()]),
                Shape::Word(Case::Capital) => capital.extend([piece.key()]),
                Shape::Letter(pairs) => lower.extend(pairs.iter().cloned()),
                _ => {}
            }
        }
        lower.into_iter().for_each(|word| self.usage.entry(word).or_default().lower.add(is_user));
        opening.into_iter().for_each(|word| self.usage.entry(word).or_default().opening.add(is_user));
        capital.into_iter().for_each(|word| self.usage.entry(word).or_default().capital.add(is_user));
    }

    /// The texts in the arguments of one source's right replies.
    pub fn add_arguments(&mut self, is_user: bool, texts: &[String]) {
        let names = texts.iter().flat_map(|text| pieces(text)).filter(Piece::has_capital);
        for key in BTreeSet::from_iter(names.map(|piece| piece.key())) {
            self.usage.entry(key).or_default().capital_in_arguments.add(is_user);
        }
    }

    /// Each term's key, with the keys of what it means.
    pub fn set_terms(&mut self, meanings: BTreeMap<String, Vec<String>>) {
        self.meanings = meanings;
    }

    /// Empty unless it is a term.
    pub fn meaning_of(&self, key: &str) -> &[String] {
        self.meanings.get(key).map_or(&[], Vec::as_slice)
    }

    /// The system prompt and the tools of one source.
    pub fn add_preamble(&mut self, is_user: bool, prompt: &str, tools: &str) {
        self.preambles += 1;
        let [prompt, tools] = [prompt, tools].map(pieces);
        let has_capital = |piece: &&Piece| piece.shape == Shape::Word(Case::Capital);
        for piece in prompt.iter().filter(has_capital) {
            self.usage.entry(piece.key()).or_default().has_capital_in_a_prompt = true;
        }
        // The first word of a description has one anyway.
        let opens_a_text = |near: &[Piece]| near[0].text == "\"" && near[2].text == " ";
        for piece in
            tools.windows(3).filter(|near| !opens_a_text(near)).map(|near| &near[1]).filter(has_capital)
        {
            self.usage.entry(piece.key()).or_default().has_capital_in_a_tool = true;
        }
        let keys = prompt.into_iter().chain(tools).flat_map(|piece| match piece.shape {
            Shape::Letter(pairs) => pairs,
            _ => vec![piece.key()],
        });
        for key in BTreeSet::from_iter(keys) {
            self.usage.entry(key).or_default().in_preambles.add(is_user);
        }
    }

    pub fn is_the_agents(&self, key: &str) -> bool {
        let writers = self.usage_of(key).in_preambles;
        writers.are_many() && writers.sources as f64 >= AGENTS_SHARE * self.preambles as f64
    }

    pub fn is_common(&self, piece: &Piece) -> bool {
        let key = piece.key();
        let usage = self.usage_of(&key);
        let share = |count: usize| count as f64 / self.sources as f64;
        let is_usual = |writers: Writers| writers.are_many() && share(writers.sources) >= COMMON_SHARE;
        let is_widespread =
            |Writers { users, .. }| users >= WIDESPREAD_USERS && share(users) >= WIDESPREAD_SHARE;
        let is_the_agents = self.is_the_agents(&key);
        // Conversations that name no user may all be one person's, whose name and account the prompt has.
        let is_for_many_users = is_the_agents && usage.in_preambles.users >= COMMON_USERS;
        let is_agents_name = is_for_many_users && usage.has_capital_in_a_prompt
            || is_the_agents && usage.has_capital_in_a_tool;
        let is_agents_word = is_the_agents && !usage.has_capital_in_a_prompt;
        let is_a_term = self.meanings.contains_key(&key);
        match &piece.shape {
            Shape::Mark | Shape::Count => true,
            Shape::Digits if key.parse().is_ok_and(|year| YEARS.contains(&year)) => is_the_agents,
            // A schema's few digits would spell any number.
            Shape::Digits => key.len() > 2 && is_for_many_users,
            Shape::Address => is_for_many_users,
            Shape::Letter(pairs) => {
                pairs.iter().any(|it| self.is_the_agents(it) || is_usual(self.usage_of(it).lower))
            }
            Shape::Word(_) if is_agents_name || key.chars().count() == 1 => true,
            Shape::Word(Case::Lower) if is_a_term => true,
            Shape::Word(_) if is_a_term && usage.capital.users >= COMMON_USERS => true,
            // The stop was taken for a title's, as after "Sure."
            Shape::Word(_) if piece.follows_a_stop && is_widespread(usage.opening) => true,
            // A prompt's "mark" and "price" may be someone's name, where few write them so.
            Shape::Word(case) if is_agents_word => match case {
                Case::Lower => true,
                Case::Opening => is_usual(usage.lower) || is_usual(usage.opening),
                Case::Capital => {
                    is_usual(usage.capital) && (usage.capital.users >= COMMON_USERS || is_usual(usage.lower))
                }
            },
            Shape::Word(_) if is_widespread(usage.capital_in_arguments) => true,
            Shape::Word(_) if self.is_like_a_name(piece) => is_widespread(usage.capital),
            Shape::Word(_) if is_widespread(usage.opening) => true,
            Shape::Word(Case::Lower) => is_usual(usage.lower),
            // A name under a message opens its line.
            Shape::Word(_) => is_usual(usage.lower) && is_usual(usage.opening),
        }
    }

    /// If it has a capital within a sentence, here or as a rule.
    pub fn is_like_a_name(&self, piece: &Piece) -> bool {
        let usage = self.usage_of(&piece.key());
        match piece.shape {
            Shape::Word(Case::Capital) => true,
            Shape::Word(_) => usage.capital.sources > usage.lower.sources,
            _ => false,
        }
    }

    fn usage_of(&self, key: &str) -> Usage {
        self.usage.get(key).copied().unwrap_or_default()
    }
}
