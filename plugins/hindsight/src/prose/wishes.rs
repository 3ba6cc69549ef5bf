//! A wish about manner as a failure mode. It gets a rubric once enough users share it.

use episode_reader::prose::{Manner, word_count};
use outrigger_plugin::{Criterion, Message, MinedEpisode, Role};

use super::lesson::ProseLesson;
use crate::limits::{KEY_BYTES, clip};

const KEY_START: &str = "wish for ";
/// A limit is rounded up to this many words, so that a few new episodes do not make a new rubric.
const LIMIT_STEP: usize = 5;

/// An example of a mode.
pub struct Wish<'a> {
    pub key: String,
    pub manner: &'a Manner,
    pub turn: u32,
    pub reference: Message,
}

impl ProseLesson<'_> {
    pub fn wishes(&self) -> impl Iterator<Item = Wish<'_>> {
        self.wishes.iter().map(|(turn, manner)| {
            let text = match &self.answer {
                Some(answer) if answer.is_given => answer.text.clone(),
                _ => self.in_manner(&self.episode.messages[*turn as usize].text, manner),
            };
            // Each user has a limit of their own, and all of them want the same.
            let wanted =
                if let Manner::AtMostWords(_) = manner { "shorter".into() } else { manner.to_string() };
            let key = clip(&format!("{KEY_START}{}: {wanted}", self.kind()), KEY_BYTES).into();
            Wish { key, manner, turn: *turn, reference: Message::new(Role::Assistant, text) }
        })
    }

    /// Only to try a criterion on, so a sentence that is too long may be broken off.
    fn in_manner(&self, reply: &str, manner: &Manner) -> String {
        let mut text =
            Manner::give_all(std::slice::from_ref(manner), reply, self.label(reply).unwrap_or_default());
        if let Manner::AtMostWords(most) = manner {
            while word_count(&text) > *most {
                text.truncate(text.floor_char_boundary(text.len() * 3 / 4));
            }
        }
        text
    }
}

/// The kind of request that drew it, if the key is that of a wish.
pub fn wished_kind(key: &str) -> Option<&str> {
    Some(key.strip_prefix(KEY_START)?.split_once(": ")?.0)
}

/// Of several limits on length, the middle one.
pub fn wish_criteria(key: &str, failed: &[MinedEpisode]) -> Vec<Criterion> {
    let lessons = Vec::from_iter(failed.iter().flat_map(ProseLesson::all));
    let wishes = lessons.iter().flat_map(ProseLesson::wishes).filter(|wish| wish.key == key);
    let mut manners = Vec::from_iter(wishes.map(|wish| wish.manner));
    manners.sort();
    let criterion = |manner: &&Manner| match manner {
        Manner::AtMostWords(count) => Manner::AtMostWords(count.next_multiple_of(LIMIT_STEP)).criterion(),
        other => other.criterion(),
    };
    manners.get(manners.len() / 2).map(criterion).into_iter().collect()
}
