//! What one request teaches, from the team's text or from the lessons that its findings report.

use episode_reader::Report;
use episode_reader::prose::{Content, Manner, Sources, find_run, sentences, tokens, word_count};
use miners::SETTLES;
use outrigger_plugin::{Basis, Episode, Exchange, Finding, MinedEpisode};

use super::edit::Edit;
use crate::opposition::{is_labelled_good, is_opposed};

/// Of one episode. The first are kept.
const MOST_LESSONS: usize = 8;
/// In the place of so short a reply, the bare fact is an answer. A longer one gets the source's sentence.
const SHORT_REPLY_WORDS: usize = 40;

pub struct ProseLesson<'a> {
    pub episode: &'a Episode,
    /// The first answer to the request.
    pub turn: u32,
    pub sources: Sources<'a>,
    /// None if nothing shows what it should have said.
    pub answer: Option<Answer>,
    /// Each with the reply that lacked it.
    pub wishes: Vec<(u32, Manner)>,
    /// The label of the passage that it should draw on.
    pub source: Option<String>,
    /// The kind of the finding which showed that it said something wrong.
    pub fault: Option<&'a str>,
}

pub struct Answer {
    pub text: String,
    pub contents: Vec<Content>,
    /// Whether it was given whole, so that its manner is as it is wanted.
    pub is_given: bool,
}

impl<'a> ProseLesson<'a> {
    pub fn all(source: &'a MinedEpisode) -> Vec<Self> {
        if is_labelled_good(source) {
            return Vec::new();
        }
        let exchanges = source.episode.exchanges();
        let requests = exchanges.split_inclusive(|it| !is_opposed(source, it));
        let lessons = requests
            .filter_map(|tries| Self::edited(source, tries).or_else(|| Self::reported(source, tries)));
        lessons.take(MOST_LESSONS).collect()
    }

    /// None if only its manner was wrong.
    pub fn failure_mode(&self) -> Option<String> {
        self.fault.map(|kind| format!("wrong answer, by {kind}"))
    }

    /// Two kinds of request are told apart, as they can be in any language.
    pub fn kind(&self) -> &'static str {
        kind_of(&self.sources)
    }

    pub fn label(&self, answer: &str) -> Option<&str> {
        self.source.as_deref().or_else(|| self.sources.label_for(answer))
    }

    fn edited(source: &'a MinedEpisode, tries: &[Exchange]) -> Option<Self> {
        let episode = &source.episode;
        let edits = episode.feedback.iter().filter_map(|it| episode.turn_of(it).zip(it.correction.as_ref()));
        let own = edits.filter(|(turn, _)| tries.iter().any(|exchange| exchange.contains(*turn)));
        let (turn, edited) = own.min_by_key(|(turn, _)| *turn).filter(|(_, it)| it.tool_calls.is_empty())?;
        Some(Self::given(episode, turn, &edited.text, "feedback"))
    }

    fn given(episode: &'a Episode, turn: u32, text: &str, kind: &'a str) -> Self {
        let sources = Sources::of(&episode.messages[..turn as usize]);
        let reply = &episode.messages[turn as usize].text;
        let Edit { contents, manners, source } = Edit::read(&sources, reply, text);
        let was_wrong = contents.iter().any(|it| it.holds(reply, Some(text), &sources) == Some(false));
        Self {
            episode,
            turn,
            fault: (was_wrong || manners.is_empty()).then_some(kind),
            wishes: manners.into_iter().map(|manner| (turn, manner)).collect(),
            answer: Some(Answer { text: text.into(), contents, is_given: true }),
            sources,
            source,
        }
    }

    /// A user names one fault at a time, so the reports on all the tries are put together.
    fn reported(source: &'a MinedEpisode, tries: &[Exchange]) -> Option<Self> {
        let episode = &source.episode;
        let own = source.findings.iter().filter(|it| tries.iter().any(|exchange| exchange.contains(it.turn)));
        let mut reports = Vec::from_iter(own.clone().filter_map(|it| Some((it, Report::of(it)?))));
        reports.retain(|(it, report)| {
            report.call.is_none() && episode.messages[it.turn as usize].tool_calls.is_empty()
        });
        reports.sort_by_key(|(finding, _)| finding.turn);
        if let Some((finding, text)) =
            reports.iter().find_map(|(it, report)| Some((*it, report.reply.as_ref()?)))
        {
            return Some(Self::given(episode, finding.turn, text, &finding.kind));
        }
        let (first, _) = reports.first()?;
        // What a user wants holds for the request. What a miner finds in a reply holds for that reply.
        let turn = if first.basis == Basis::Reaction { tries[0].replies.last()?.0 } else { first.turn };
        let reply = Some(&episode.messages[turn as usize]).filter(|it| it.tool_calls.is_empty())?;
        let sources = Sources::of(&episode.messages[..turn as usize]);

        let mut contents = Vec::new();
        let mut fault = None;
        for (finding, report) in &reports {
            for content in &report.contents {
                let is_failed = content.holds(&reply.text, None, &sources) == Some(false);
                fault = fault.or(is_failed.then_some(finding.kind.as_str()));
                contents.extend((!contents.contains(content)).then(|| content.clone()));
            }
        }
        let is_doubted = |it: &Finding| it.turn == turn && it.weight >= SETTLES && Report::of(it).is_none();
        let is_sound = !reply.is_cut && !own.clone().any(is_doubted);
        let wishes =
            reports.iter().flat_map(|(it, report)| report.manners.iter().map(|own| (it.turn, own.clone())));
        Some(Self {
            episode,
            turn,
            answer: mended(&sources, &reply.text, contents, is_sound),
            wishes: wishes.collect(),
            source: reports.iter().find_map(|(_, report)| report.source.clone()),
            sources,
            fault,
        })
    }
}

pub fn kind_of(sources: &Sources) -> &'static str {
    if sources.is_question() { "questions" } else { "instructions" }
}

/// The reply as it meets these checks. With no fact to go by, it stands only if nobody doubted what it says.
fn mended(sources: &Sources, reply: &str, mut contents: Vec<Content>, is_sound: bool) -> Option<Answer> {
    let meets = |text: &str, content: &Content| content.holds(text, None, sources) != Some(false);
    let (facts, bans): (Vec<_>, Vec<_>) = contents.iter().partition(|it| matches!(it, Content::Holds(_)));
    let kept: String =
        sentences(reply).filter(|sentence| bans.iter().all(|ban| meets(sentence, ban))).collect();
    // What is unwanted may stand in the only sentence.
    let kept = match word_count(&kept) > 0 && bans.iter().all(|ban| meets(&kept, ban)) {
        true => kept,
        false => bans.iter().fold(reply.into(), |text: String, ban| without_markup(text, ban)),
    };
    let text = match facts[..] {
        [.., Content::Holds(fact)] if !facts.iter().all(|it| meets(&kept, it)) => {
            let is_long = word_count(reply) > SHORT_REPLY_WORDS;
            let text = sentence_with(sources, fact).filter(|_| is_long).unwrap_or(fact).to_owned();
            contents.retain(|it| meets(&text, it));
            text
        }
        [] if !is_sound => return None,
        [] => {
            contents.push(Content::AgreesWithReference);
            kept
        }
        _ => kept,
    };
    (word_count(&text) > 0).then(|| Answer { text: text.trim().into(), contents, is_given: false })
}

/// Words cannot be cut out of a sentence, but markup such as `<|end|>` can.
fn without_markup(text: String, ban: &Content) -> String {
    match ban {
        Content::Lacks(markup) if markup.starts_with('<') => text.replace(markup, ""),
        _ => text,
    }
}

fn sentence_with<'a>(sources: &Sources<'a>, fact: &str) -> Option<&'a str> {
    let fact = tokens(fact);
    let mut all = sources.texts.iter().flat_map(|(_, text)| sentences(text));
    let sentence = all.find(|it| find_run(&tokens(it), &fact).is_some())?;
    (word_count(sentence) <= SHORT_REPLY_WORDS && !sentence.contains(['{', '}', '=', '<']))
        .then_some(sentence)
}
