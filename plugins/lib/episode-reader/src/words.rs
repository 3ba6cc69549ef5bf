//! Text as hashed words, and lists of cues to look for in it.
//!
//! Each call of a plugin gets a new instance, so a regular expression or an automaton would be built
//! again for every episode. Cues are hashed at compile time instead.

use std::ops::Range;

/// Anything longer is pasted material, whose start is enough.
const MOST_BYTES: usize = 4000;
const MOST_NAME_BYTES: usize = 128;
const MOST_CUE_WORDS: usize = 5;

/// Each ASCII letter or digit in lower case, and 0 for any other byte.
static ASCII_LETTERS: [u8; 256] = {
    let mut letters = [0; 256];
    let mut byte = 0_u8;
    while byte.is_ascii() {
        if byte.is_ascii_alphanumeric() {
            letters[byte as usize] = byte.to_ascii_lowercase();
        }
        byte += 1;
    }
    letters
};

/// FNV-1a.
const EMPTY_HASH: u64 = 0xcbf2_9ce4_8422_2325;

const fn extend_hash(hash: u64, letter: u32) -> u64 {
    (hash ^ letter as u64).wrapping_mul(0x100_0000_01b3)
}

/// A phrase of whole words.
#[derive(Clone, Copy)]
pub struct Cue {
    words: [u64; MOST_CUE_WORDS],
    length: usize,
}

pub type Cues = &'static [Cue];

/// Takes phrases in lower case, with apostrophes dropped, and `|` between them. In a script with no spaces, a
/// cue is two letters.
#[macro_export]
macro_rules! cues {
    ($list:literal) => {
        const { &$crate::parse_cues::<{ $crate::count_cues($list) }>($list) }
    };
}
pub(crate) use cues;

pub const fn count_cues(list: &str) -> usize {
    let mut count = 1;
    let mut at = 0;
    while at < list.len() {
        count += (list.as_bytes()[at] == b'|') as usize;
        at += 1;
    }
    count
}

pub const fn parse_cues<const COUNT: usize>(list: &str) -> [Cue; COUNT] {
    let mut cues = [Cue { words: [EMPTY_HASH; MOST_CUE_WORDS], length: 1 }; COUNT];
    let mut index = 0;
    let mut at = 0;
    while at < list.len() {
        let cue = &mut cues[index];
        match list.as_bytes()[at] {
            b'|' => index += 1,
            b' ' => cue.length += 1,
            first => {
                // `str::chars` cannot be called at compile time.
                let mut letter = (first & (0x7f >> first.leading_ones())) as u32;
                while !list.is_char_boundary(at + 1) {
                    at += 1;
                    letter = letter << 6 | (list.as_bytes()[at] & 0x3f) as u32;
                }
                cue.words[cue.length - 1] = extend_hash(cue.words[cue.length - 1], letter);
            }
        }
        at += 1;
    }
    cues
}

pub struct Word<'a> {
    /// Of its letters in lower case.
    pub hash: u64,
    pub text: &'a str,
    start: usize,
}

impl Word<'_> {
    pub fn is(&self, cues: Cues) -> bool {
        cues.iter().any(|cue| cue.words[0] == self.hash && cue.length == 1)
    }
}

pub struct Words<'a> {
    pub text: &'a str,
    pub list: Vec<Word<'a>>,
    /// A bit for each word, which rules most cues out at once.
    present: [u64; 16],
}

impl<'a> Words<'a> {
    pub fn of(text: &'a str) -> Self {
        let text = &text[..text.floor_char_boundary(MOST_BYTES)];
        let mut words = Self { text, list: Vec::with_capacity(text.len() / 5), present: [0; 16] };
        let mut start = 0;
        let mut at = 0;
        let mut hash = EMPTY_HASH;
        while let Some(&byte) = text.as_bytes().get(at) {
            match ASCII_LETTERS[usize::from(byte)] {
                0 if byte.is_ascii() => {
                    if byte != b'\'' {
                        words.push(start..at, hash);
                        (start, hash) = (at + 1, EMPTY_HASH);
                    }
                    at += 1;
                }
                0 => {
                    let mut rest = text[at..].chars();
                    let letter = rest.next().unwrap_or_default();
                    let end = at + letter.len_utf8();
                    if letter.is_alphanumeric() && !is_unspaced(letter) {
                        hash = letter.to_lowercase().map(u32::from).fold(hash, extend_hash);
                    } else if letter != '’' {
                        words.push(start..at, hash);
                        (start, hash) = (end, EMPTY_HASH);
                    }
                    // With no spaces to go by, each pair of neighbours stands for a word.
                    if is_unspaced(letter)
                        && let Some(next) = rest.next().filter(|next| is_unspaced(*next))
                    {
                        words.push(at..end, extend_hash(extend_hash(EMPTY_HASH, letter.into()), next.into()));
                    }
                    at = end;
                }
                letter => (at, hash) = (at + 1, extend_hash(hash, letter.into())),
            }
        }
        words.push(start..text.len(), hash);
        words
    }

    /// The parts of a name in `snake_case`, `kebab-case` or `camelCase`.
    pub fn of_name(name: &'a str) -> Self {
        let name = &name[..name.floor_char_boundary(MOST_NAME_BYTES)];
        let mut words = Self { text: name, list: Vec::new(), present: [0; 16] };
        let mut start = 0;
        let mut hash = EMPTY_HASH;
        let mut follows_lower_case = false;
        for (at, letter) in name.char_indices() {
            if !letter.is_alphanumeric() || (follows_lower_case && letter.is_uppercase()) {
                words.push(start..at, hash);
                (start, hash) = (at, EMPTY_HASH);
            }
            if letter.is_alphanumeric() {
                hash = extend_hash(hash, letter.to_ascii_lowercase().into());
            } else {
                start = at + letter.len_utf8();
            }
            follows_lower_case = letter.is_lowercase();
        }
        words.push(start..name.len(), hash);
        words
    }

    #[inline(always)]
    fn push(&mut self, span: Range<usize>, hash: u64) {
        if hash != EMPTY_HASH {
            let (slot, bit) = place(hash);
            self.present[slot] |= bit;
            self.list.push(Word { hash, start: span.start, text: &self.text[span] });
        }
    }

    /// Where the cues stand, as ranges of `list`, cue by cue.
    pub fn matches(&self, cues: Cues) -> impl Iterator<Item = Range<usize>> {
        let may_hold = |hash: &u64| self.present[place(*hash).0] & place(*hash).1 != 0;
        let possible = cues.iter().filter(move |cue| cue.words[..cue.length].iter().all(may_hold));
        possible.flat_map(move |cue| {
            (0..self.list.len()).filter(move |&at| self.holds_at(at, cue)).map(|at| at..at + cue.length)
        })
    }

    pub fn has(&self, cues: Cues) -> bool {
        self.matches(cues).next().is_some()
    }

    pub fn has_at(&self, at: usize, cues: Cues) -> bool {
        cues.iter().any(|cue| self.holds_at(at, cue))
    }

    fn holds_at(&self, at: usize, cue: &Cue) -> bool {
        let found = self.list.get(at..at + cue.length);
        found.is_some_and(|found| found.iter().zip(&cue.words).all(|(word, hash)| word.hash == *hash))
    }

    /// The sentence around the word at this place in `list`, with its closing mark.
    pub fn sentence(&self, at: usize) -> &'a str {
        const ENDS: [char; 4] = ['.', '!', '?', '\n'];
        let inside = self.list[at].start;
        let start = self.text[..inside].rfind(ENDS).map_or(0, |end| end + 1);
        let end = self.text[inside..].find(ENDS).map_or(self.text.len(), |end| inside + end + 1);
        self.text[start..end].trim()
    }

    pub fn asks(&self) -> bool {
        self.text.contains('?') || (!self.text.is_ascii() && self.text.contains(['？', '؟']))
    }
}

/// The words of a text or a name, in lower case, with `camelCase` taken apart. "Don't" is "don" and "t".
pub fn lower_case_words(text: &str) -> impl Iterator<Item = String> {
    let runs = text.split(|letter: char| !letter.is_alphanumeric());
    runs.flat_map(|run| Words::of_name(run).list).map(|word| word.text.to_lowercase())
}

fn place(hash: u64) -> (usize, u64) {
    ((hash >> 6) as usize % 16, 1 << (hash % 64))
}

/// Thai, Lao, kana and Han.
pub fn is_unspaced(letter: char) -> bool {
    matches!(letter, '\u{e00}'..='\u{eff}' | '\u{3040}'..='\u{30ff}' | '\u{3400}'..='\u{9fff}')
}
