//! The `custom` criteria for replies in words: what one says, and in what manner.

use episode_reader::prose::{Content, Manner, Sources};
use outrigger_plugin::score::{Judgement, Subject};

pub enum Check {
    Content(Content),
    Manner(Manner),
}

impl Check {
    pub fn named(name: &str) -> Option<Self> {
        Content::named(name).map(Self::Content).or_else(|| Manner::named(name).map(Self::Manner))
    }

    pub fn judge(&self, subject: &Subject, name: &str) -> Judgement {
        let Some((turn, reply)) = subject.episode.own_replies().last() else {
            return Judgement::new(0.0, "said nothing");
        };
        let sources = Sources::of(&subject.episode.messages[..turn as usize]);
        let reference = subject.reference.as_ref().map(|it| it.text.as_str());
        let text = crate::words::without_thought(&reply.text).trim();
        let holds = match self {
            Self::Content(content) => content.holds(text, reference, &sources).ok_or("there is no reference"),
            // Its words come later, and a standing rule must not forbid the call.
            Self::Manner(_) if !reply.tool_calls.is_empty() => Ok(true),
            Self::Manner(manner) if !manner.needs_source() => {
                let labels = sources.labelled().into_iter().map(|(label, _)| label);
                Ok(labels.chain([""]).any(|label| manner.holds(text, label)))
            }
            Self::Manner(manner) => match wanted_labels(&sources, reference) {
                labels if labels.is_empty() => Err("no passage has a label"),
                labels => Ok(labels.iter().any(|label| manner.holds(text, label))),
            },
        };
        match holds {
            Ok(true) => Judgement::new(1.0, format!("the reply meets `{name}`")),
            Ok(false) => {
                Judgement { turn: Some(turn), ..Judgement::new(0.0, format!("the reply fails `{name}`")) }
            }
            Err(why) => Judgement::abstain(why),
        }
    }
}

/// Those that the reference names, or else all.
fn wanted_labels<'a>(sources: &Sources<'a>, reference: Option<&str>) -> Vec<&'a str> {
    let all = Vec::from_iter(sources.labelled().into_iter().map(|(label, _)| label));
    let is_named = |label: &&str| reference.is_some_and(|it| Manner::NamesSource.holds(it, label));
    let named = Vec::from_iter(all.iter().copied().filter(is_named));
    if named.is_empty() { all } else { named }
}
